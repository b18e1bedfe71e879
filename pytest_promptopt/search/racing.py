"""Spend rollouts where they tell the most: on finding failures, and on telling rivals apart."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count, islice

from pytest_promptopt.search.candidates import FIXED_NONE, Candidate
from pytest_promptopt.search.pool import Pool

_UNTRIED = 0.12  # The variance to expect of a test that nobody has run: half of the most.
_FLOOR = 0.02  # Even a test that always passed may be the one that a rewrite breaks.


def telling_tests(pool: Pool, rivals: Sequence[Candidate], size: int) -> list[str]:
    """Draw tests that some rival has yet to run, favouring those whose result is least sure."""
    chances = pool.estimates.chances(pool.ranked(rivals)[0])
    done = set.intersection(*(set(rival.outcomes) for rival in rivals))
    seen = {test for rival in rivals for test in rival.shown}
    weights = {test: p * (1 - p) + _FLOOR for test, p in chances.items() if test not in done}
    weights |= dict.fromkeys(_untried(pool, chances, size), _UNTRIED)
    draws = {t: (t in seen, pool.random.expovariate(weight**2)) for t, weight in weights.items()}
    return sorted(draws, key=draws.__getitem__)[:size]


def find_failures(pool: Pool, wanted: Mapping[Candidate, int], shown: Counter[str]) -> None:
    """Run each candidate on the tests likeliest to fail, for failures not yet shown.

    After two tries, go on only for one that has no known failure at all.
    """
    for attempt in count():
        work = {}
        for candidate, number in wanted.items():
            failures = list(filter(candidate.fails, candidate.values))
            missing = number - sum(not shown[test] for test in failures)
            if missing > 0 and (attempt < 2 or not failures):
                # Most of what is left must go to the children.
                affordable = pool.left // (4 * len(wanted)) or (not failures)
                size = min(affordable, round(missing * 1.5 ** max(1, attempt)))
                work[candidate] = _suspects(pool, candidate, size, shown)
        if not any(work.values()):
            return
        pool.run(work)


def second_look(pool: Pool) -> None:
    """Race the likeliest candidates against the current text, when none seems to beat it.

    A few failures are a small sample: a rewrite that fixed none of them may fix others.
    """
    doubted = pool.ranked(c for c in pool.candidates[1:] if c.dropped in ("", FIXED_NONE))[:4]
    tests = pool.tests[: min(40, pool.left // (2 * len(doubted) + 2))]
    pool.run(dict.fromkeys([pool.start, *doubted], tests if doubted else []))
    for candidate in doubted:
        if candidate.dropped == FIXED_NONE and candidate.gain_over(pool.start) > 0:
            candidate.dropped = ""


def _suspects(pool: Pool, candidate: Candidate, size: int, shown: Counter[str]) -> list[str]:
    chances = pool.estimates.chances(candidate)
    odds = {t: (1 - p) / (1 + shown[t]) for t, p in chances.items() if t not in candidate.outcomes}
    usual = 1 - pool.estimates.quality[candidate.number]
    odds |= {t: usual for t in _untried(pool, chances, size) if t not in candidate.outcomes}
    return sorted(odds, key=odds.__getitem__, reverse=True)[:size]


def _untried(pool: Pool, tried: Mapping[str, float], size: int) -> list[str]:
    return list(islice((test for test in pool.tests if test not in tried), size))
