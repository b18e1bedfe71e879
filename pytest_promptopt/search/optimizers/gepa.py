"""GEPA (Agrawal et al., 2025): reflect on failures, breed from per-test winners, and merge.

The paper scores each accepted child on every test. Here a wave of children race on a few.
"""

import math
from collections import Counter
from typing import Annotated

from msgspec import Meta

from pytest_promptopt.search.candidates import FIXED_NONE, Candidate
from pytest_promptopt.search.core import Optimizer, Search
from pytest_promptopt.search.trimming import trim

_ROLLOUTS_PER_REWRITE = 28
_LUCK = 0.04  # A gap in quality that a short race cannot tell from chance.


class Gepa(Optimizer, frozen=True):
    failures: Annotated[int, Meta(ge=1)] = 3  # Shown for each rewrite.
    trim: bool = True
    merge: bool = True

    def run(self, search: Search) -> None:
        # A large budget also buys longer races, since the last gains are the smallest.
        each = max(_ROLLOUTS_PER_REWRITE, math.isqrt(search.left) // 2)
        rewrites = max(8, search.left // min(each, len(search.tests) + 3))
        # More waves learn more from the same rollouts, and fewer finish sooner.
        waves = second_chances = max(min(6, rewrites // 2), round(rewrites**0.5))
        playoff = search.left // 8
        barren: Counter[Candidate] = Counter()
        while waves:
            share = (search.left - playoff) // waves
            floor = search.left - share
            width = max(1, min(rewrites // waves, share // (2 * self.failures)))
            parents = _parents(search, width, barren)
            failures = search.failures(parents, self.failures)
            if not failures[0]:
                return
            children = _reflect(search, parents, failures)
            barren.update(child.parents[0] for child in children if child.dropped)
            rivals = [child for child in children if not child.dropped]
            if not rivals and second_chances:  # This wave has hardly touched its share.
                second_chances -= 1
                continue
            if self.trim:
                rivals = trim(search, rivals, (search.left - floor) // 2)
            tests = _race(search, rivals, (search.left - floor) * 3 // 4, stages=2)
            if self.merge:
                _merge(search, parents[0], rivals, tests)
            rewrites -= width
            waves -= 1
        for finalists in (4, 3, 2):
            _race(search, search.ranked()[:finalists], search.left // (finalists - 1), stages=1)


def _parents(search: Search, count: int, barren: Counter[Candidate]) -> list[Candidate]:
    """The leader for half of the places, and members of the Pareto front for the rest.

    Each child that fixed nothing makes its parent less likely: that line may be a dead end.
    """
    front = _pareto_front(search.ranked())
    weights = [math.exp(search.quality(c) / _LUCK - min(barren[c], 50) / 2) for c in front]
    parents = [front[0]] * (count - count // 2)
    parents += search.random.choices(front, weights, k=count // 2)
    # One that would lead but for a protected test gets one attempt at repair.
    for flawed in search.ranked(c for c in search.candidates if c.broke and not barren[c])[:1]:
        if search.quality(flawed) > search.quality(front[0]):
            barren[flawed] += 1
            parents.append(flawed)
    return parents


def _pareto_front(ranked: list[Candidate]) -> list[Candidate]:
    """Each candidate that does better on some test than all those above it."""
    front: list[Candidate] = []
    best: dict[str, float] = {}
    for candidate in ranked:
        if not front or any(v > best.get(test, 1) for test, v in candidate.values.items()):
            front.append(candidate)
            best |= {t: v for t, v in candidate.values.items() if v >= best.get(t, 0)}
    return front


def _reflect(
    search: Search, parents: list[Candidate], failures: list[list[str]]
) -> list[Candidate]:
    """Rewrite the prompts of a pipeline in turn, and drop each child that fixes nothing."""
    drafts = []
    for parent, tests in zip(parents, failures, strict=True):
        if tests:
            focus, turn = divmod(search.rewrites, len(search.targets))
            drafts.append(search.rewrite(parent, search.targets[turn], tests, focus=focus))
    children = search.collect(drafts)
    search.run({child: child.shown for child in children})
    for child in children:
        if not child.dropped and child.gain_over(child.parents[0]) <= 0:
            child.dropped = FIXED_NONE
    return children


def _race(search: Search, rivals: list[Candidate], rollouts: int, stages: int) -> list[str]:
    """Run the rivals on the same tests, leaving the weaker behind at each stage."""
    tests: list[str] = []
    for _ in range(stages if rivals else 0):
        tests += search.telling_tests(rivals, max(1, rollouts // stages // len(rivals)))
        search.run(dict.fromkeys(rivals, tests))
        rivals = search.ranked(rivals)[: math.ceil(len(rivals) * 0.6)]
    return tests


def _merge(search: Search, leader: Candidate, rivals: list[Candidate], tests: list[str]) -> None:
    """Join the children that held their own. Edits that proved themselves get more slack."""
    winners = []
    for child in search.ranked(rivals):
        margin = 2 * _LUCK if child.origin == "trim" else _LUCK / 4
        if not child.dropped and search.quality(child) + margin > search.quality(child.parents[0]):
            winners.append(child)
    first = search.ranked([leader, *winners])[0]
    if merged := search.merge(first, [child for child in winners if child is not first]):
        search.run({merged: tests})
