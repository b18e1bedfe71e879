"""All six optimizers at equal calls, and DSPy's beside ours, on the simulator.

Usage: python -m benchmarks.optimizers [--dspy PYTHON]    (an interpreter that has dspy==3.5.1)
"""

import argparse
import json
import subprocess
from pathlib import Path
from statistics import fmean, stdev

from benchmarks.simulator.examples_suite import ExamplesSuite
from benchmarks.simulator.examples_world import ExamplesWorld
from benchmarks.simulator.world import SEED_PROMPT

NAMES = ("gepa", "protegi", "mipro", "bootstrap", "opro", "simba")
PEERS = {"bootstrap": "BootstrapFewShotWithRandomSearch", "mipro": "MIPROv2", "simba": "SIMBA"}
BUDGETS = (100, 400, 1600)


def ours(name, world, budget):
    """The true quality of the result, the task calls and the reflection calls."""
    suite = ExamplesSuite(world)
    result, text = suite.search(name, budget=budget, holdout=0)
    return world.quality(text), suite.calls, result.reflections


def theirs(name, seed, python, cache):
    file = cache / f"{name}-{seed}.json"
    if not file.exists():
        command = [python, "-m", "benchmarks.optimizers_peer", name, str(seed)]
        done = subprocess.run(command, capture_output=True, check=False)
        if done.returncode:
            raise SystemExit(done.stderr.decode(errors="replace")[-2000:])
        cache.mkdir(parents=True, exist_ok=True)
        file.write_bytes(done.stdout)
    found = json.loads(file.read_bytes())
    return found["quality"], found["task"], found.get("reflection", 0)


def mean(values):
    return f"{fmean(values):.3f} ± {stdev(values) / len(values) ** 0.5:.3f}"


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(worlds):
    print(f"\nThe starting prompt: {mean([world.quality(SEED_PROMPT) for world in worlds])}\n")
    row("optimizer", *(f"{budget} calls" for budget in BUDGETS), f"reflections at {BUDGETS[1]}")
    row(*["---"] * (len(BUDGETS) + 2))
    for name in NAMES:
        runs = [[ours(name, world, budget) for world in worlds] for budget in BUDGETS]
        qualities = (mean([run[0] for run in own]) for own in runs)
        row(f"`{name}`", *qualities, round(fmean(run[2] for run in runs[1])))


def against_dspy(seeds, python, cache):
    print()
    row("optimizer", "quality", "task calls", "reflection calls", "lead, paired")
    row(*["---"] * 5)
    for name, title in PEERS.items():
        peer = [theirs(name, seed, python, cache) for seed in range(seeds)]
        own = [ours(name, ExamplesWorld(seed), run[1] // 2) for seed, run in enumerate(peer)]
        lead = mean([a[0] - b[0] for a, b in zip(own, peer, strict=True)])
        for label, runs, last in ((f"DSPy's {title}", peer, ""), (f"`{name}`", own, lead)):
            quality, *calls = zip(*runs, strict=True)
            row(label, mean(quality), *(round(fmean(column)) for column in calls), last)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--dspy", metavar="PYTHON")
    parser.add_argument("--dspy-seeds", type=int, default=6)
    parser.add_argument("--cache", type=Path, default=Path(".promptopt/dspy"))
    args = parser.parse_args()
    table([ExamplesWorld(seed) for seed in range(args.seeds)])
    if args.dspy:
        against_dspy(args.dspy_seeds, args.dspy, args.cache)


if __name__ == "__main__":
    main()
