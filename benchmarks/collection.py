"""Collecting cases from a file, against a plain `parametrize`; and the cost of a candidate.

Run as `python -m benchmarks.collection`.
"""

import argparse
import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import yaml

from pytest_promptopt.prompts.exposure import expose
from pytest_promptopt.prompts.sources import open_source

WORDS = "my parcel card was charged twice never arrived please refund the order app crashes".split()  # noqa: SIM905
PLAIN = """
import json, pathlib, pytest

@pytest.mark.parametrize("case", json.loads(pathlib.Path("cases.json").read_text()))
def test_it(case): pass
"""
OURS = """
import pytest_promptopt as promptopt

@promptopt.cases("cases.{}")
def test_it(case): pass
"""


def write_cases(folder, count):
    rng = random.Random(0)
    rows = [
        {"text": " ".join(rng.choices(WORDS, k=20)), "queue": rng.choice(WORDS), "code": f"{n:06}"}
        for n in range(count)
    ]
    for kind, separator in ("csv", ","), ("tsv", "\t"):
        with (folder / f"cases.{kind}").open("w", newline="") as stream:
            writer = csv.DictWriter(stream, rows[0], delimiter=separator)
            writer.writeheader()
            writer.writerows(rows)
    (folder / "cases.json").write_text(json.dumps(rows, indent=2))
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "cases.yaml").write_text(yaml.safe_dump(rows))


def collect(folder, name, count):
    """The CPU seconds of the whole command, with no plugin but this one."""
    command = [sys.executable, "-m", "pytest", "-p", "promptopt", "--collect-only", "-qq", name]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    before = sum(psutil.Process().cpu_times()[2:4])
    output = subprocess.check_output(command, cwd=folder, env=environment, text=True)
    assert f"{name}: {count}" in output, output
    return sum(psutil.Process().cpu_times()[2:4]) - before


def compare_collection(folder, count, repeats):
    write_cases(folder, count)
    tests = {"plain": PLAIN} | {k: OURS.format(k) for k in ("csv", "tsv", "json", "jsonl", "yaml")}
    for kind, code in tests.items():
        (folder / f"test_{kind}.py").write_text(code)
    rounds = [{k: collect(folder, f"test_{k}.py", count) for k in tests} for _ in range(repeats)]
    best = {kind: min(times[kind] for times in rounds) for kind in tests}
    for kind, seconds in best.items():
        print(f"{count:,} cases, {kind:5}  {seconds:5.2f} s  {seconds / best['plain']:.2f}x")


def time_exposure(folder, modules=200):
    text = "You answer questions about parcels. " * 50
    (folder / "prompt.txt").write_text(text)
    (folder / "bot.py").write_text(f"SYSTEM = {text!r}")
    sys.path.insert(0, str(folder))
    for number in range(modules):
        functions = "".join(f"def f{n}(a=1): pass\n" for n in range(30))
        copy = "" if number % 20 else "from bot import SYSTEM\n"
        (folder / f"part{number}.py").write_text(copy + functions)
        __import__(f"part{number}")
    for home in {"attr": "bot.SYSTEM"}, {"file": "prompt.txt"}:
        source = open_source(folder / "conftest.py", "system", **home)
        for label, texts in (
            ("new", [f"{n} {text}" for n in range(10)]),
            ("again", ["0 " + text] * 1000),
        ):
            start = time.process_time()
            for candidate in texts:
                with expose(source, candidate):
                    pass
            each = (time.process_time() - start) / len(texts)
            print(f"showing a candidate, {next(iter(home))}=, {label:5}  {each * 1000:.3f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare_collection(Path(folder), options.cases, options.repeats)
        time_exposure(Path(folder))


if __name__ == "__main__":
    main()
