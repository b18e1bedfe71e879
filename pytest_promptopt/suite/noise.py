"""The gate for fresh replies, where any one failure may be chance."""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from pytest_promptopt.outcomes import Outcome
from pytest_promptopt.prompts.snapshots import Result
from pytest_promptopt.search.interface import Comparison
from pytest_promptopt.search.statistics import compare
from pytest_promptopt.suite import gate

# The chances of a false alarm, which add up to under 2%.
PASSES_ALPHA = 0.01
SCORES_ALPHA = 0.003
STREAK_ALPHA = 0.003
FLAKIEST = 0.25  # A test that passes less often than this counts as broken, not as flaky.

# Runs each test once more, given the number of that sample.
Resample = Callable[[Sequence[str], int], Sequence[Outcome]]


class Noise(NamedTuple):
    change: Comparison
    fell: bool  # The suite as a whole, beyond chance.
    broken: list[str]
    flaky: list[str]


def weigh(
    accepted: Mapping[str, Result],
    samples: Mapping[str, Sequence[Outcome]],
    resample: Resample,
    tolerance: float,
) -> Noise:
    """`accepted` holds the tests to compare. `samples` may also hold new ones."""

    def is_worse(test: str, outcome: Outcome) -> bool:
        return not outcome.passed or gate.compare(accepted[test], outcome, tolerance) == "broken"

    before = [_rate(result) for result in accepted.values()]
    after = [fmean(sample.passed for sample in samples[test]) for test in accepted]
    fell = compare(after, before).p <= PASSES_ALPHA or _scores_fell(accepted, samples, tolerance)
    reliable = [test for test, result in accepted.items() if _rate(result) > 0.5]
    suspects = [test for test in reliable if all(is_worse(test, s) for s in samples[test])]
    broken = suspects
    if suspects and not fell:
        streak = math.ceil(math.log(STREAK_ALPHA / len(reliable)) / math.log(1 - FLAKIEST))
        for number in range(len(samples[suspects[0]]), streak):
            again = zip(broken, resample(broken, number), strict=True)
            if not (broken := [test for test, outcome in again if is_worse(test, outcome)]):
                break
    mixed = [test for test, runs in samples.items() if len({run.passed for run in runs}) > 1]
    return Noise(compare(before, after), fell, broken, sorted({*mixed, *suspects} - {*broken}))


def _rate(result: Result) -> float:
    return float(result.passed) if result.passes is None else result.passes / result.samples


def _scores_fell(
    accepted: Mapping[str, Result], samples: Mapping[str, Sequence[Outcome]], tolerance: float
) -> bool:
    before, after = [], []
    for test, result in accepted.items():
        scores = [sample.score for sample in samples[test] if sample.score is not None]
        if scores and result.score is not None:
            before.append(result.score)
            after.append(fmean(scores))
    large = bool(before) and fmean(before) - fmean(after) > tolerance
    return large and compare(after, before).p <= SCORES_ALPHA
