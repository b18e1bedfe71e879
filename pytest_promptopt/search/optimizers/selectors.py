"""ProTeGi's bandits. Each spends about `budget` rollouts, and returns the `keep` best, ranked.

All arms take the tests in one order, so that every comparison is paired, and a pull that an
arm made in an earlier round is free.
"""

import math
from collections.abc import Callable, Sequence

from pytest_promptopt.search.candidates import Candidate
from pytest_promptopt.search.core import Search

Selector = Callable[[Search, list[Candidate], int, int], list[Candidate]]
_ROUNDS = 4


def ucb(search: Search, arms: list[Candidate], keep: int, budget: int) -> list[Candidate]:
    return _optimistic(search, arms, keep, budget, lambda pulls: math.log(pulls) / 4)


def ucb_e(search: Search, arms: list[Candidate], keep: int, budget: int) -> list[Candidate]:
    """Explores by the whole budget from the start, since only the final choice matters."""
    return _optimistic(search, arms, keep, budget, lambda _: budget / len(arms) / 16)


def successive_rejects(
    search: Search, arms: list[Candidate], keep: int, budget: int
) -> list[Candidate]:
    weight = keep / (keep + 1) + sum(1 / size for size in range(keep + 1, len(arms) + 1))
    while len(arms) > keep:
        depth = math.ceil(budget / (weight * len(arms)))
        search.run(dict.fromkeys(arms, search.tests[:depth]))
        arms = search.ranked(arms)[:-1]
    return search.ranked(arms)


def successive_halving(
    search: Search, arms: list[Candidate], keep: int, budget: int
) -> list[Candidate]:
    rounds, depth = math.ceil(math.log2(max(2, len(arms) / keep))), 0
    while len(arms) > keep:
        depth += max(1, budget // (rounds * len(arms)))
        search.run(dict.fromkeys(arms, search.tests[:depth]))
        arms = search.ranked(arms)[: max(keep, math.ceil(len(arms) / 2))]
    return search.ranked(arms)


def _optimistic(
    search: Search, arms: list[Candidate], keep: int, budget: int, boldness: Callable[[int], float]
) -> list[Candidate]:
    """Pull every arm once, then the half with the highest upper bounds, a block at a time."""
    pulled: Sequence[Candidate] = arms
    for _ in range(_ROUNDS):
        block = max(1, budget // (_ROUNDS * len(pulled)))
        search.run({a: [t for t in search.tests if t not in a.outcomes][:block] for a in pulled})
        bonus = boldness(1 + sum(len(arm.values) for arm in arms))
        bounds = {a: search.quality(a) + math.sqrt(bonus / (len(a.values) or 1)) for a in arms}
        pulled = sorted(arms, key=lambda arm: -bounds[arm])[: math.ceil(len(arms) / 2)]
    return search.ranked(arms)[:keep]


SELECTORS: dict[str, Selector] = {
    "ucb": ucb,
    "ucb-e": ucb_e,
    "successive-rejects": successive_rejects,
    "successive-halving": successive_halving,
}
