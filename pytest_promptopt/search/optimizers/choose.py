"""Race the options of each choice, and take the best: among equals, the cheapest."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from math import prod

from pytest_promptopt.search.candidates import Candidate
from pytest_promptopt.search.core import Optimizer, Search
from pytest_promptopt.search.interface import Target
from pytest_promptopt.search.ledger import Finished
from pytest_promptopt.search.statistics import ALPHA, compare

_MOST_COMBINATIONS = 32  # Beyond this, the choices are settled one after another.
_ROUND = 8  # Tests.


class Choose(Optimizer, frozen=True):
    def changes(self, target: Target) -> bool:
        return bool(target.options)

    def run(self, search: Search) -> Candidate:
        together = prod(len(target.options) for target in search.targets) <= _MOST_COMBINATIONS
        heats = [search.targets] if together else [[target] for target in search.targets]
        best = search.start
        for done, targets in enumerate(heats):
            ids = [target.id for target in targets]
            entries = (
                search.add(dict(zip(ids, options, strict=True)), best, origin="option")
                for options in product(*(target.options for target in targets))
            )
            rivals = [best, *filter(None, entries)]
            best = _race(search, rivals, search.left // (len(heats) - done))
        return best


def _race(search: Search, rivals: list[Candidate], allowance: int) -> Candidate:
    """All meet the same tests. One leaves when it is clearly behind, or to fit the allowance."""
    cases, floor, first = search.cases, search.left - allowance, rivals[0]
    tests = sorted(search.tests, key=lambda t: cases[t].parametrized and not cases[t].required)
    met = 0
    with suppress(Finished):
        while met < len(tests) and len(rivals) > 1:
            share = (search.left - floor) // len(rivals)
            cramped = share < len(tests) - met
            size = (
                max(1, share // (len(rivals) - 1).bit_length())
                if cramped
                else max(_ROUND, met // 2)
            )
            search.run(dict.fromkeys(rivals, tests[: met + size]))
            met += size
            rivals = _ranked([rival for rival in rivals if not rival.dropped] or [first])
            for place, rival in enumerate(rivals):
                if _clearly_behind(rival, rivals[0]) or (cramped and 2 * place >= len(rivals)):
                    rivals = rivals[:place]
                    break
    return rivals[0]


def _clearly_behind(rival: Candidate, leader: Candidate) -> bool:
    tests = [test for test in rival.values if test in leader.values]
    return compare(*([side.values[test] for test in tests] for side in (rival, leader))).p <= ALPHA


def _ranked(rivals: Sequence[Candidate]) -> list[Candidate]:
    """By quality, then dollars where all prices are known, then tokens, on the shared tests."""
    tests = [test for test in rivals[0].values if all(test in rival.values for rival in rivals)]
    answers = {
        rival: [call.answer for test in tests for call in rival.outcomes[test].calls if call.answer]
        for rival in rivals
    }
    priced = all(answer.cost is not None for own in answers.values() for answer in own)
    return sorted(
        rivals,
        key=lambda rival: (
            -round(sum(rival.values[test] for test in tests), 9),
            round(sum(answer.cost or 0 for answer in answers[rival]), 12) if priced else 0,
            sum(answer.input_tokens + answer.output_tokens for answer in answers[rival]),
            rival.number,
        ),
    )
