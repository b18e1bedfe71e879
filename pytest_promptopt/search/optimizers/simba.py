"""SIMBA (DSPy, 2025): find the tests whose samples vary most, and add a rule or a demonstration."""

import math
from itertools import cycle, islice
from statistics import fmean
from typing import Annotated

from msgspec import Meta

from pytest_promptopt.outcomes import Job, Outcome
from pytest_promptopt.search import evidence
from pytest_promptopt.search.candidates import Candidate, value
from pytest_promptopt.search.core import Optimizer, Search
from pytest_promptopt.search.demonstrations.stock import Stock
from pytest_promptopt.search.optimizers.selectors import successive_halving
from pytest_promptopt.search.rewriting import Draft

Run = tuple[Job, Outcome]

_BATCH, _CHILDREN = 32, 7  # The most in a step.
_CLOSE = 0.03  # A gap in quality that makes a parent a third as likely.


class Simba(Optimizer, frozen=True):
    steps: Annotated[int, Meta(ge=1)] = 8  # The most.
    samples: Annotated[int, Meta(ge=2)] = 3  # Of each test in a step.
    demos: Annotated[int, Meta(ge=0, le=64)] = 4  # The most in one prompt.

    def run(self, search: Search) -> None:
        stock, playoff = Stock(search), search.left // 6
        steps = min(self.steps, max(1, round(search.left**0.5 / 3)))
        pool, tests = [stock.base], cycle(search.tests[::-1])
        for step in range(steps):
            allowance = (search.left - playoff) // (steps - step)
            floor, size = search.left - allowance, max(2, allowance // 3 // self.samples)
            batch = list(dict.fromkeys(islice(tests, min(_BATCH, size))))
            buckets = self._sample(search, pool, batch, step)[:_CHILDREN]
            children = [c for c in self._improve(search, stock, pool, buckets) if c not in pool]
            if children:
                pool += _score(search, children, search.ranked(pool)[0], search.left - floor)
        successive_halving(search, search.ranked()[:4], 1, search.left)

    def _sample(
        self, search: Search, pool: list[Candidate], tests: list[str], step: int
    ) -> list[list[Run]]:
        """For each test that is not solved, its runs from worst to best. The most varied first."""
        first = {test: _draw(search, pool) for test in tests}
        search.run({c: [t for t in tests if first[t] is c] for c in dict.fromkeys(first.values())})
        runs, jobs = {}, []
        for test in filter(search.cases.__contains__, tests):
            outcome = first[test].outcomes[test]
            runs[test] = [(Job(test, first[test].texts), outcome)]
            # A model that is sent no temperature samples already, and may refuse to be sent one.
            tuned = {"temperature" in c.request.params for c in evidence.task_calls(outcome)}
            params = {"temperature": 1} if tuned == {True} else {}
            for sample in range(1, self.samples):
                texts = _draw(search, pool).texts
                jobs.append(Job(test, texts, step * self.samples + sample, params=params))
        for job, outcome in zip(jobs, search.probe(jobs), strict=True):
            runs[job.test].append((job, outcome))
        buckets = [sorted(own, key=lambda run: value(run[1])) for own in runs.values()]
        return sorted((b for b in buckets if value(b[0][1]) < 1), key=_variety, reverse=True)

    def _improve(
        self, search: Search, stock: Stock, pool: list[Candidate], buckets: list[list[Run]]
    ) -> list[Candidate]:
        """For each test a child: with its best run as a demonstration, or a rule learnt from it."""
        children, drafts = [], []
        for turn, (worst, *_, best) in enumerate(buckets, search.random.randrange(2)):
            parent, test = _draw(search, pool), best[0].test
            if self.demos and turn % 2 and (new := stock.take(*best)):
                old = stock.shown_by(parent)
                others = list(dict.fromkeys(one.test for one in old if one.test != test))
                kept = search.random.sample(others, min(len(others), self.demos - 1))
                shown = [*new, *(one for one in old if one.test in kept)]
                children.append(stock.candidate(parent, shown, origin="demonstration"))
            else:
                drafts.append(_advise(search, parent, worst, best))
        return list(dict.fromkeys(children + search.collect(drafts)))


def _score(
    search: Search, children: list[Candidate], leader: Candidate, rollouts: int
) -> list[Candidate]:
    """Run the children beside the leader, and give the best of them the rules that did no harm."""
    rivals = [*children, leader]
    tests = search.telling_tests(rivals, max(1, rollouts // (len(rivals) + 1)))
    search.run(dict.fromkeys(rivals, tests))
    children = search.ranked(child for child in children if not child.dropped)
    best = search.ranked([*children, leader])[0]
    rules = [c for c in children if c.origin == "rule" and c.gain_over(leader) >= 0]
    if merged := search.merge(best, [child for child in rules if child is not best]):
        search.run({merged: tests})
        children.append(merged)
    return [child for child in children if not child.dropped]


def _advise(search: Search, parent: Candidate, worst: Run, best: Run) -> Draft:
    """Ask for a rule from the contrast between two runs of a test, or from one if they tie."""
    own = [t for t in search.targets if t.id in search.cases[best[0].test].prompts]
    target = search.random.choice(own or search.targets)
    runs = [worst, best] if value(best[1]) > value(worst[1]) else [worst]
    examples = [evidence.examples([outcome], job.texts, target.id)[0] for job, outcome in runs]
    return search.rewrite(parent, target, template="advise.j2", origin="rule", examples=examples)


def _variety(runs: list[Run]) -> tuple[float, ...]:
    values = [value(outcome) for _, outcome in runs]
    return max(values) - min(values), max(values), max(values) - fmean(values)


def _draw(search: Search, pool: list[Candidate]) -> Candidate:
    """One of the six best, the better the likelier."""
    best = search.ranked(pool)[:6]
    return search.random.choices(best, [math.exp(search.quality(c) / _CLOSE) for c in best])[0]
