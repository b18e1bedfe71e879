"""Spend rollouts where they tell the most: on finding failures, and on telling rivals apart."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

from pytest_promptopt.search import merging
from pytest_promptopt.search.candidates import Candidate
from pytest_promptopt.search.pool import Pool


def telling_tests(pool: Pool, rivals: Sequence[Candidate], count: int) -> list[str]:
    """Tests that no rival has run, favouring those whose result is least certain."""
    chances = pool.estimates.chances(pool.ranked(rivals)[0])
    done = {test for rival in rivals for test in rival.shown + rival.demonstrations}
    done |= set.intersection(*(set(rival.outcomes) for rival in rivals))
    weights = {t: p * (1 - p) + 0.02 for t, p in chances.items() if t not in done}
    fresh = (test for test in pool.tests if test not in chances and test not in done)
    weights |= dict.fromkeys(islice(fresh, count), 0.12)
    keys = {test: pool.random.expovariate(weight**2) for test, weight in weights.items()}
    return sorted(keys, key=keys.__getitem__)[:count]


def find_failures(pool: Pool, wanted: Mapping[Candidate, int], shown: Counter[str]) -> None:
    """Run each candidate on the tests likeliest to fail, until it has enough that are new."""
    for attempt in range(1_000):
        work = {}
        for candidate, count in wanted.items():
            failures = [test for test in candidate.values if candidate.fails(test)]
            missing = count - sum(not shown[test] for test in failures)
            if missing > 0 and not (attempt and len(failures) >= min(count, 3)):
                work[candidate] = _suspects(pool, candidate, missing << attempt + 1, shown)
        if not any(work.values()) or (not pool.left and attempt):
            return
        share = max(1, pool.left // (3 * len(work)))
        if not any(c.fails(t) for c in work for t in c.values) or attempt < 3:
            pool.run({candidate: tests[:share] for candidate, tests in work.items()})
        else:
            return


def _suspects(pool: Pool, candidate: Candidate, count: int, shown: Counter[str]) -> list[str]:
    chances = pool.estimates.chances(candidate)
    usual = 1 - pool.estimates.quality[candidate.number]
    odds = {t: (1 - p) / (1 + shown[t]) for t, p in chances.items() if t not in candidate.outcomes}
    fresh = (t for t in pool.tests if t not in chances and t not in candidate.outcomes)
    odds |= dict.fromkeys(islice(fresh, count), usual)
    return sorted(odds, key=odds.__getitem__, reverse=True)[:count]


def merged_texts(pool: Pool, rivals: Sequence[Candidate]) -> dict[str, str]:
    lines = [_ancestors(rival) for rival in rivals]
    base = pool.candidates[max(set.intersection(*lines))]
    return {
        prompt: merging.apply(
            text, [e for r in rivals for e in merging.edits(text, r.texts[prompt])]
        )
        for prompt, text in base.texts.items()
    }


def _ancestors(candidate: Candidate) -> set[int]:
    found, waiting = set(), [candidate]
    while waiting:
        if (one := waiting.pop()).number not in found:
            found.add(one.number)
            waiting += one.parents
    return found
