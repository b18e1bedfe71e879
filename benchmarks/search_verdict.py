"""How often the holdout's verdict is `better`, with default settings and 160 simulated tests.

Usage: python -m benchmarks.search_verdict [SEEDS]

The first two seeds of each row are also searched by the real pytest command.
"""

import sys
from collections import Counter

from benchmarks.simulator import suite
from benchmarks.simulator.world import World

ROWS = {
    "no rewrite helps: each only changes the wording": {"learn": 0, "spoil": 0, "luck": 0},
    "few-rules": {},
}


def main(seeds):
    verdicts = ("better", "unproven", "kept")
    print(f"| world | {' | '.join(verdicts)} |\n|---|---|---|---|")
    for name, shape in ROWS.items():
        runs = [suite.run(World(seed, **shape), through_pytest=seed < 2) for seed in range(seeds)]
        counts = Counter(verdict for _, verdict, _ in runs)
        print(f"| {name} | {' | '.join(str(counts[verdict]) for verdict in verdicts)} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
