"""How often the gate for fresh replies fails, on a simulated noisy model.

Usage: python -m benchmarks.noisy_gate [RUNS]

100 tests with pass chances from 0.3 to 1 are accepted and then gated, with three samples each.
"""

import random
import sys

from pytest_promptopt.outcomes import Outcome
from pytest_promptopt.prompts.snapshots import Result
from pytest_promptopt.suite import noise

TESTS, REPEAT = 100, 3


def fails(seed, fall):
    rng = random.Random(seed)
    chances = {str(n): 0.3 + 0.7 * n / (TESTS - 1) for n in range(TESTS)}

    def draw(test, fall):
        return Outcome("passed" if rng.random() < chances[test] - fall else "failed")

    def accept(test):
        samples = [draw(test, 0) for _ in range(REPEAT)]
        return Result(samples[0].status, passes=sum(s.passed for s in samples), samples=REPEAT)

    found = noise.weigh(
        {test: accept(test) for test in chances},
        {test: [draw(test, fall) for _ in range(REPEAT)] for test in chances},
        lambda tests, number: [draw(test, fall) for test in tests],
        tolerance=0.1,
    )
    return found.fell or bool(found.broken)


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 200
    for fall in (0, 0.1, 0.15):
        failed = sum(fails(seed, fall) for seed in range(1000, 1000 + runs))
        print(f"a fall of {fall * 100:.0f} points fails the gate in {failed} of {runs} runs")
