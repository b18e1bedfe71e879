"""True quality against task calls on the simulator: our searches and the gepa package.

Usage: python -m benchmarks.search_quality [--seeds N] [--plot FILE]    (needs gepa==0.1.4)

Ten of the searches are also made by the real pytest command, which must end with the same
proposal as the in-process harness that makes the rest.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from benchmarks.simulator import peer, suite
from benchmarks.simulator.plot import plot
from benchmarks.simulator.world import WORLDS, World

BUDGETS = (500, 1000, 2000)
quality = cache(World.quality)


class Cell(NamedTuple):
    quality: float
    error: float
    reflections: float
    setting: str = ""


def cell(worlds, texts, reflections, setting=""):
    qualities = list(map(quality, worlds, texts))
    error = stdev(qualities) / len(qualities) ** 0.5
    return Cell(fmean(qualities), error, fmean(reflections), setting)


def ours(worlds, optimizer, budget, holdout, check):
    runs = [
        suite.run(world, optimizer, budget, holdout, through_pytest=check and world is worlds[0])
        for world in worlds
    ]
    return cell(worlds, [run[0] for run in runs], [run[2] for run in runs])


def theirs(worlds):
    """By setting and budget."""
    cells = {}
    for name, settings in peer.SETTINGS.items():
        runs = [peer.run(peer.InProcess(w), lambda s: s.calls >= 4000, **settings) for w in worlds]
        for budget in (*BUDGETS, 4000):
            ends = [next((s for s in steps if s.calls >= budget), steps[-1]) for steps in runs]
            texts, reflections = [end.best for end in ends], [end.reflections for end in ends]
            cells[name, budget] = cell(worlds, texts, reflections, name)
    return cells


def measure(name, seeds):
    """One world's column of every row."""
    worlds = [World(seed, **WORLDS[name]) for seed in range(seeds)]
    check = name in ("few-rules", "dead-ends")
    gepa = theirs(worlds)
    rows = {}
    for budget in (*BUDGETS, 4000):
        rows["gepa, best setting", budget] = max(gepa[s, budget] for s in peer.SETTINGS)
        rows["gepa, default", budget] = gepa["default", budget]._replace(setting="")
    for budget in BUDGETS:
        rows["ours", 2 * budget // 3] = ours(worlds, "gepa", 2 * budget // 3, 0, False)
        rows["ours", budget] = ours(worlds, "gepa", budget, 0, check)
        rows["ours, with holdout", budget] = ours(
            worlds, "gepa", budget, 0.2, check and budget == 1000
        )
        rows["our protegi", budget] = ours(worlds, "protegi", budget, 0, check and budget == 500)
    return rows


def table(columns, rows):
    print(f"\n| search | task calls | {' | '.join(columns)} | mean |")
    print("|---" * (len(columns) + 3) + "|")
    for label, calls in rows:
        cells = [column[label, calls] for column in columns.values()]
        texts = " | ".join(f"{c.quality:.3f} ({c.reflections:.0f})" for c in cells)
        print(f"| {label} | {calls:,} | {texts} | {fmean(c.quality for c in cells):.3f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    with ProcessPoolExecutor(len(WORLDS)) as pool:
        measured = pool.map(partial(measure, seeds=options.seeds), WORLDS)
        columns = dict(zip(WORLDS, measured, strict=True))
    print("Mean true quality (reflection calls)")
    against = [[("gepa, best setting", 2 * b), ("ours", b), ("ours", 2 * b // 3)] for b in BUDGETS]
    table(columns, [row for rows in against for row in rows])
    labels = ("ours, with holdout", "our protegi", "gepa, default")
    table(columns, [(label, budget) for budget in BUDGETS for label in labels])
    errors = [cell.error for column in columns.values() for cell in column.values()]
    print(f"\nStandard errors: {min(errors):.3f} to {max(errors):.3f}. gepa's best settings:")
    for name, column in columns.items():
        print(name, *(column["gepa, best setting", 2 * budget].setting for budget in BUDGETS))
    if options.plot:
        labels = ("ours", "gepa, best setting", "gepa, default")
        panels = {
            name: {
                label: sorted(
                    (calls, c.quality) for (of, calls), c in column.items() if of == label
                )
                for label in labels
            }
            for name, column in columns.items()
        }
        options.plot.write_text(plot(panels), encoding="utf-8")


if __name__ == "__main__":
    main()
