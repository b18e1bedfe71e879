"""Paired comparisons of two prompts on the same cases."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

from pytest_promptopt.search.interface import Comparison

ALPHA = 0.05
_LEVELS = 20  # Sizes of difference that the exact test tells apart.
_NORMAL = NormalDist()


def compare(before: Sequence[float], after: Sequence[float]) -> Comparison:
    """Compare each case's value in [0, 1]. Swap the arguments to test for a loss."""
    differences = [round(new - old, 9) for old, new in zip(before, after, strict=True)]
    if not differences:
        return Comparison(0, 0, 0, 0, 0, 1, (-1, 1))
    changes = [difference for difference in differences if difference]
    wins = sum(change > 0 for change in changes)
    p = _sign_flip_test(changes)
    return Comparison(
        cases=len(differences),
        before=fmean(before),
        after=fmean(after),
        wins=wins,
        losses=len(changes) - wins,
        p=p,
        interval=_interval(differences),
        more_cases=_more_cases(differences) if p > ALPHA and sum(changes) > 1e-6 else None,
    )


def _sign_flip_test(changes: list[float]) -> float:
    """The exact chance of so large a gain, were each change as likely to be its opposite.

    On passes and failures this is McNemar's exact test.
    """
    import numpy as np

    if not changes:
        return 1
    largest = max(map(abs, changes))
    sizes = [math.ceil(abs(change) / largest * _LEVELS) for change in changes]
    unit = math.gcd(*sizes)
    chances = np.ones(1)  # Of each total size of the gains.
    for size in sizes:
        gap = np.zeros(size // unit)
        chances = (np.concatenate([chances, gap]) + np.concatenate([gap, chances])) / 2
    gained = sum(size for size, change in zip(sizes, changes, strict=True) if change > 0)
    return min(1, float(chances[gained // unit :].sum()))


def _interval(differences: list[float]) -> tuple[float, float]:
    """Bonett and Price's interval: one more win and one more loss keep a small sample honest."""
    padded = [*differences, 1, -1]
    mean = fmean(padded)
    error = math.sqrt((fmean(d * d for d in padded) - mean**2) / len(padded))
    margin = _NORMAL.inv_cdf(1 - ALPHA / 2) * error
    return max(-1, mean - margin), min(1, mean + margin)


def _more_cases(differences: list[float]) -> int:
    """How many more cases would prove a gain of this size four times in five."""
    spread = fmean(d * d for d in differences)
    needed = (_NORMAL.inv_cdf(1 - ALPHA) + _NORMAL.inv_cdf(0.8)) ** 2 * spread
    return max(1, math.ceil(needed / fmean(differences) ** 2) - len(differences))
