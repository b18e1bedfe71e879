"""The public face of the search: what an optimizer is, and what it is handed."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from msgspec import Struct

from pytest_promptopt.models.call import Answer
from pytest_promptopt.outcomes import Job, Outcome
from pytest_promptopt.search import evidence, guards, merging, racing, rewriting
from pytest_promptopt.search.candidates import FIXED_NONE, Candidate
from pytest_promptopt.search.guards import Refusal
from pytest_promptopt.search.interface import Case, Target
from pytest_promptopt.search.ledger import Finished
from pytest_promptopt.search.pool import BUDGET_SPENT, Pool
from pytest_promptopt.search.rewriting import Draft, Rewriter

_PATIENCE = 10


class Optimizer(Struct, frozen=True):
    """Subclass this. Its fields are its settings, which `--promptopt-set` can change."""

    def changes(self, target: Target) -> bool:
        """Whether it can change this prompt. By default: any but a choice."""
        return not target.options

    def run(self, search: "Search") -> Candidate | None:
        """Add and run candidates, until done or until `search` raises `Finished`.

        The best of them is then proposed, if it beats the current text. Return a candidate to
        have that one proposed instead, so long as it is no worse.
        """
        raise NotImplementedError


class Search:
    """One group of prompts and its training tests. The holdout is out of reach.

    Draw all randomness from `random`, so that the same seed and replies give the same result.
    """

    def __init__(
        self, pool: Pool, rewriter: Rewriter, targets: Sequence[Target], teacher: str | None
    ) -> None:
        self.targets = targets  # The prompts that this optimizer may change.
        self.teacher = teacher  # For `Job.model`: the rewriting model, if it is another.
        self.start = pool.start  # The current texts.
        self.candidates: Sequence[Candidate] = pool.candidates
        self.tests: Sequence[str] = pool.tests  # Shuffled. One that is skipped today drops out.
        self.cases: Mapping[str, Case] = pool.cases
        self.random = pool.random
        self.rewrites = 0  # How many have been started.
        self.refused: Counter[str] = Counter()  # Rewrites that a guard dropped, by reason.
        self._pool = pool
        self._rewriter = rewriter
        self._shown: Counter[str] = Counter()
        self._fruitless = 0
        self._verified_at = 0

    @property
    def left(self) -> int:
        """Rollouts that the optimizer may still spend."""
        return self._pool.left

    def add(
        self,
        changes: Mapping[str, str],
        *parents: Candidate,
        origin: str,
        shown: Sequence[str] = (),
        demonstrations: Sequence[str] | None = None,
    ) -> Candidate | None:
        """The first parent with these texts, by prompt id. None if that is nothing new.

        No guard is applied. `demonstrations` are the tests that the texts quote.
        """
        parents = parents or (self.start,)
        texts = {**parents[0].texts, **changes}
        if any(texts == candidate.texts for candidate in self.candidates):
            return None
        quoted = parents[0].demonstrations if demonstrations is None else tuple(demonstrations)
        number, born = len(self.candidates), self._pool.ledger.spent
        candidate = Candidate(number, texts, parents, origin, tuple(shown), quoted, born)
        self._pool.add(candidate)
        return candidate

    def run(self, work: Mapping[Candidate, Sequence[str]]) -> None:
        """Run each candidate on its tests, as one batch. What it has run before is free."""
        pool = self._pool
        work = {c: [test for test in tests if test in self.cases] for c, tests in work.items()}
        for candidate, tests in work.items():
            if tests and candidate.values:  # It has survived a first look.
                work[candidate] = [*pool.tripwires[-2:], *tests]
        pool.run(work)
        # Verify as we go, since a cap or Ctrl-C may come at any time, but not at any price.
        leader = pool.ranked()[0]
        pool.latest = pool.reported(self.start), pool.reported(leader)
        pool.curve.append((pool.ledger.spent, pool.latest[1] or 0))
        price = len(unverified := pool.unverified(leader))
        if 0 < price <= min(self.left, max(2, (pool.ledger.spent - self._verified_at) // 3)):
            pool.run({leader: unverified})
            self._verified_at = pool.ledger.spent

    def probe(self, jobs: Sequence[Job]) -> list[Outcome]:
        """Make rollouts that count for no candidate: a teacher's, or further samples.

        They come out of the budget, unless `stored_only`.
        """
        for job in jobs:
            if job.test not in self.cases and job.test not in self.start.outcomes:
                raise ValueError(f"{job.test} is not a training test")
        outcomes = self._pool.ledger.run(jobs, reserve=self._pool.reserve)
        if len(outcomes) < len(jobs):
            raise Finished(BUDGET_SPENT)
        return outcomes

    def quality(self, candidate: Candidate) -> float:
        """Its mean value over all training tests, those that it has not run being estimated."""
        return self._pool.estimates.quality[candidate.number]

    def ranked(self, among: Iterable[Candidate] | None = None) -> list[Candidate]:
        """Best first, and of equals the shorter. By default, all that ran and are not dropped."""
        return self._pool.ranked(among)

    def telling_tests(self, rivals: Sequence[Candidate], count: int) -> list[str]:
        """The next tests on which to race these candidates."""
        return racing.telling_tests(self._pool, rivals, count)

    def failures(self, parents: Sequence[Candidate], count: int) -> list[list[str]]:
        """Up to `count` failing tests for each, running more tests if too few are known.

        Protected tests come first, then those shown least. A parent listed twice gets other ones.
        """
        wanted = {parent: count * times for parent, times in Counter(parents).items()}
        racing.find_failures(self._pool, wanted, self._shown)
        chosen = []
        for parent in parents:
            urgent = self._pool.broken(parent)
            failing = [test for test in parent.values if parent.fails(test)]
            self.random.shuffle(failing)
            failing.sort(key=lambda test: (test not in urgent, self._shown[test]))
            chosen.append(failing[:count])
            self._shown.update(chosen[-1])
        return chosen

    def ask(self, template: str, **variables: Any) -> Future[Answer]:
        """Start a call to the rewriting model. `template` is Jinja source, or one of our files."""
        return self._rewriter.send(rewriting.render(template, **variables))

    def describe(self, parent: Candidate, target: Target, tests: Sequence[str]) -> dict[str, Any]:
        """Template variables: the `text`, its `target`, and `examples` of how it did on `tests`."""
        others = [other.name for other in self._pool.group.targets if other is not target]
        seen = (pair for candidate in self.candidates for pair in candidate.outcomes.items())
        examples = evidence.examples([parent.outcomes[t] for t in tests], parent.texts, target.id)
        return rewriting.describe(target, parent.texts[target.id], others) | {
            "examples": examples,
            "labels": evidence.labels(seen) if any(e.expected for e in examples) else [],
        }

    def rewrite(
        self,
        parent: Candidate,
        target: Target,
        tests: Sequence[str] = (),
        *,
        template: str = "reflect.j2",
        origin: str = "reflection",
        **variables: Any,
    ) -> Draft:
        """Start a rewrite of one prompt, in the light of tests that the parent has run."""
        if self._fruitless >= _PATIENCE:
            raise Finished(f"{_PATIENCE} rewrites in a row gave nothing new.")
        if not self.left:
            raise Finished(BUDGET_SPENT)
        variables = self.describe(parent, target, tests) | variables
        messages = rewriting.render(template, **variables)
        inputs = [text for example in variables["examples"] for text, _ in example.exchanges]
        reply = self._rewriter.send(messages, parent.texts[target.id])
        self.rewrites += 1
        return Draft(parent, target, origin, tuple(tests), inputs, messages, reply)

    def collect(self, drafts: Sequence[Draft]) -> list[Candidate]:
        """Wait for rewrites, and return those that are new and pass the guards.

        One that a guard refuses is asked for once more, with the reason.
        """
        replies = []
        for draft in drafts:
            text = rewriting.read_rewrite(draft, draft.reply.result())
            replies.append(
                draft.reply if isinstance(text, str) else self._rewriter.send_again(draft, text)
            )
        children = []
        for draft, reply in zip(drafts, replies, strict=True):
            text = rewriting.read_rewrite(draft, reply.result())
            self._fruitless += 1
            if isinstance(text, Refusal):
                self.refused[text.kind] += 1
            elif child := self.add(
                {draft.target.id: text}, draft.parent, origin=draft.origin, shown=draft.shown
            ):
                self._fruitless = 0
                children.append(child)
            elif (twin := self._second_chance(draft, text)) and twin not in children:
                children.append(twin)
        return children

    def _second_chance(self, draft: Draft, text: str) -> Candidate | None:
        """A child that has fixed nothing yet, now offered again for other failures."""
        texts = {**draft.parent.texts, draft.target.id: text}
        twin = next(candidate for candidate in self.candidates if candidate.texts == texts)
        unseen = tuple(t for t in draft.shown if t not in twin.shown and t not in twin.outcomes)
        unproven = twin.dropped == FIXED_NONE or not (twin.dropped or twin.outcomes)
        if unseen and unproven and twin.parents[:1] == (draft.parent,):
            twin.dropped, twin.shown = "", twin.shown + unseen
            return twin
        return None

    def merge(self, first: Candidate, others: Sequence[Candidate]) -> Candidate | None:
        """`first` with the edits that each of the others made to its parent. No model is called.

        The earlier wins a conflict, and one whose edits would upset a guard is left out.
        """
        texts, parents = dict(first.texts), [first]
        for other in others:
            for target in self.targets:
                base, ours = other.parents[0].texts[target.id], texts[target.id]
                text = merging.merge(base, ours, other.texts[target.id])
                if text != ours and not guards.refusal(target, text):
                    texts[target.id] = text
                    parents.append(other)
        return self.add(texts, *dict.fromkeys(parents), origin="merge")
