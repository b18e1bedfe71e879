"""Finding demonstrations in the training tests, and making candidates that show them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from statistics import median_low
from typing import NamedTuple

from msgspec.structs import replace

from pytest_promptopt.models.call import Call
from pytest_promptopt.outcomes import Job, Outcome
from pytest_promptopt.search import evidence, guards
from pytest_promptopt.search.candidates import Candidate, value
from pytest_promptopt.search.core import Search
from pytest_promptopt.search.demonstrations import inputs, layout
from pytest_promptopt.search.demonstrations.escaping import Escaper

NONE_FOUND = (
    "No test gave a demonstration. That takes two training tests that are not required, and one "
    "that passes or fails on `reply == expected`, with a request of plain text that fits in "
    "max_chars. Name a stronger --promptopt-reflection-model as the teacher, or try gepa."
)
_BATCH = 8  # Tests.


class Demonstration(NamedTuple):
    test: str
    prompt: str
    input: str  # Escaped for that prompt, as is the reply.
    reply: str
    value: float

    @property
    def example(self) -> evidence.Example:
        """As the rewriting model is shown it."""
        exchange = evidence.clip(self.input, 1200), evidence.clip(self.reply, 400)
        return evidence.Example([exchange], "", "", [])


class Stock:
    def __init__(self, search: Search) -> None:
        self.found: list[Demonstration] = []
        self._search = search
        self._escaper = Escaper(search)
        self._shown: dict[Candidate, list[Demonstration]] = {}
        # The author's texts, without an earlier search's demonstrations.
        self.base = self.candidate(search.start, [], origin="no demonstrations")

    def gather(self, wanted: int, rollouts: int) -> None:
        """Run tests until each prompt has `wanted` demonstrations, or `rollouts` are spent."""
        search, base = self._search, self.base
        floor, teacher = search.left - rollouts, search.teacher
        # Races start at the other end, since a candidate gets no credit for a test it quotes.
        tests = sorted(search.tests, key=base.outcomes.__contains__)[::-1]
        while tests and (tests[0] in base.outcomes or search.left > floor):
            counts = Counter(found.prompt for found in self.found)
            if min(counts[target.id] for target in search.targets) >= wanted:
                break
            size = min(_BATCH, max(1, search.left - floor))
            batch, tests = tests[:size], tests[size:]
            search.run({base: batch})
            jobs = {t: Job(t, base.texts) for t in batch if t in search.cases}
            own = {t: self.take(job, base.outcomes[t]) for t, job in jobs.items()}
            hard = [t for t in jobs if base.fails(t) and len(own[t]) < len(self._prompts(t))]
            if teacher and (hard := hard[: max(0, search.left - floor)]):
                lessons = [replace(jobs[test], model=teacher) for test in hard]
                outcomes = search.probe(lessons)
                for job, outcome in zip(lessons, outcomes, strict=True):
                    own[job.test] = self.take(job, outcome) if outcome.passed else own[job.test]
                if all(call.request.model != teacher for o in outcomes for call in o.calls):
                    teacher = None  # The app calls its own SDK, where no teacher can step in.
            self.found += [found for test in jobs for found in own[test]]

    def take(self, job: Job, outcome: Outcome) -> list[Demonstration]:
        """A demonstration for each prompt if the test passed, or one from the value it expected."""
        search, calls = self._search, evidence.task_calls(outcome)
        if search.cases[job.test].required:  # It must pass without being shown the answer.
            return []
        if not outcome.passed:
            if not outcome.expected or not calls:
                return []
            forced = {calls[-1].key: outcome.expected}
            [labelled] = search.probe([replace(job, forced=forced, stored_only=True)])
            # Whether a further call finds a stored reply would depend on the cache.
            if not labelled.passed or len(labelled.calls) > len(outcome.calls):
                return []
            outcome, calls = labelled, evidence.task_calls(labelled)[-1:]
        texts = search.start.texts | job.texts
        found = []
        for prompt in self._prompts(job.test):
            own = [c for c in evidence.calls_of(outcome, texts, prompt) if c in calls]
            if own := list(filter(inputs.is_plain, own)):
                calls.remove(own[-1])  # Where two prompts make one request, one shows it.
                asked, reply = self._pair(job, prompt, own[-1])
                if asked and reply:
                    found.append(Demonstration(job.test, prompt, asked, reply, value(outcome)))
        return [one for one in found if self._fitting(self.base.texts[one.prompt], [one])]

    def draw(self, size: int) -> list[Demonstration]:
        """Up to `size` for each prompt, at random from the better half, with varied replies."""
        random, drawn = self._search.random, list[Demonstration]()
        for target in self._search.targets:
            own = [found for found in self.found if found.prompt == target.id]
            least = median_low([found.value for found in own] or [0])
            own = [found for found in random.sample(own, len(own)) if found.value >= least]
            repeats: Counter[str] = Counter()
            places = {}
            for found in own:
                repeats[found.reply] += 1
                places[found] = repeats[found.reply], all(d.test != found.test for d in drawn)
            chosen = sorted(own, key=places.__getitem__)[: min(size, self._most)]
            drawn += random.sample(chosen, len(chosen))
        return drawn

    def candidate(
        self,
        parent: Candidate,
        demonstrations: Sequence[Demonstration],
        *,
        origin: str,
        texts: Mapping[str, str] | None = None,
    ) -> Candidate:
        """The parent, or else `texts`, showing as many of these as fit. It may exist already."""
        search, texts = self._search, parent.texts | dict(texts or {})
        allowed = list(dict.fromkeys(map(self._family, (d.test for d in demonstrations))))
        allowed = allowed[: self._most]
        shown = []
        for target in search.targets:
            own = [d for d in demonstrations if d.prompt == target.id]
            own = self._fitting(
                texts[target.id], [d for d in own if self._family(d.test) in allowed]
            )
            texts[target.id] = _written(texts[target.id], own)
            shown += own
        quoted = {self._family(one.test) for one in shown}
        tests = sorted(test for test in search.tests if self._family(test) in quoted)
        added = search.add(texts, parent, origin=origin, demonstrations=tests)
        candidate = added or next(known for known in search.candidates if known.texts == texts)
        self._shown[candidate] = shown
        return candidate

    def shown_by(self, candidate: Candidate) -> list[Demonstration]:
        """Those of a candidate that was made here, or rewritten from one."""
        while candidate not in self._shown:
            candidate = candidate.parents[0]
        return self._shown[candidate]

    def _pair(self, job: Job, prompt: str, call: Call) -> list[str | None]:
        """A call's input and reply, escaped for the prompt."""
        assert call.answer
        base, texts = self.base, self._search.start.texts | job.texts
        others = islice(base.outcomes.values(), _BATCH)
        peers = [peer for o in others for peer in evidence.calls_of(o, base.texts, prompt)]
        as_turn = layout.is_chat(texts[prompt])
        asked = inputs.input_of(call, texts.values(), [call, *peers], as_turn=as_turn)
        return [self._escaper.escape(part, prompt, job) for part in (asked, call.answer.text)]

    def _fitting(self, text: str, demonstrations: list[Demonstration]) -> list[Demonstration]:
        """Those that keep one prompt under its length cap, less any that repeats an input."""
        kept: list[Demonstration] = []
        for one in demonstrations:
            [target] = (t for t in self._search.targets if t.id == one.prompt)
            cap = guards.length_cap(replace(target, text=layout.without(target.text)))
            if all(one.input != k.input for k in kept) and len(_written(text, [*kept, one])) <= cap:
                kept.append(one)
        return kept

    @property
    def _most(self) -> int:
        """How many tests a candidate may quote: half are left to judge it by."""
        return len(set(map(self._family, self._search.tests))) // 2

    def _prompts(self, test: str) -> list[str]:
        """Lists of messages first, since models follow turns better than a block of text."""
        own = [t for t in self._search.targets if t.id in self._search.cases[test].prompts]
        return [target.id for target in sorted(own, key=lambda target: not target.chat)]

    def _family(self, test: str) -> str:
        return self._search.cases[test].family or test


def _written(text: str, demonstrations: Sequence[Demonstration]) -> str:
    return layout.write(text, [(one.input, one.reply) for one in demonstrations])
