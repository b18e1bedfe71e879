"""A simulated suite as a project on disk, searched by the real `pytest` command."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.simulator.harness import Simulated
from benchmarks.simulator.world import SEED_PROMPT

TESTS = """\
import pytest

import pytest_promptopt as promptopt
from benchmarks.simulator.world import World

world = {world!r}
route = promptopt.prompt({text!r})


@pytest.mark.parametrize("number", range({tests}))
def test_route(route, llm, number):
    assert llm(world.ticket(number), system=route) == world.expected(number)
"""
HOOK = """\
from collections import Counter

from benchmarks.simulator.server import reflect, request_text
from benchmarks.simulator.world import World

world = {world!r}
repeats = Counter()


def pytest_promptopt_complete(model, messages, params):
    request = request_text(messages)
    if not model.endswith("reflect"):
        return world.answer(request)
    repeats[request] += 1
    return reflect(world, request, repeats[request])
"""


def search(world, *flags, url=None, tests=160):
    """Return the JSON report, the seconds taken and the peak memory in bytes.

    The models are served by the `pytest_promptopt_complete` hook, or else from `url`.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "pytest.ini").write_text("[pytest]\n")
        source = TESTS.format(world=world, text=SEED_PROMPT, tests=tests)
        (folder / "test_route.py").write_text(source)
        if not url:
            (folder / "conftest.py").write_text(HOOK.format(world=world))
        command = [
            *(sys.executable, "-m", "pytest", "-q", "-p", "promptopt", *flags),
            "--promptopt-model=openai/task",
            "--promptopt-reflection-model=openai/reflect",
            f"--promptopt-seed={world.seed}",
            "--promptopt-report=report.json",
            *([f"--promptopt-api-base={url}"] if url else []),
        ]
        environment = os.environ | {
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "OPENAI_API_KEY": "simulated",
        }
        with (folder / "output").open("w") as output:
            started = time.monotonic()
            process = subprocess.Popen(
                command, cwd=folder, env=environment, stdout=output, stderr=output
            )
            memory = _peak_memory(process)
        seconds = time.monotonic() - started
        if process.returncode:
            sys.exit((folder / "output").read_text())
        return json.loads((folder / "report.json").read_bytes()), seconds, memory


def _peak_memory(process):
    """Wait for it. Pages that its processes share count once, where the system can tell."""
    peak, parent = 0, psutil.Process(process.pid)
    while True:
        try:
            process.wait(timeout=5)
            return peak
        except subprocess.TimeoutExpired:
            try:
                sizes = [p.memory_full_info() for p in [parent, *parent.children(recursive=True)]]
            except psutil.NoSuchProcess:
                continue
            peak = max(peak, sum(getattr(size, "pss", size.rss) for size in sizes))


def run(world, optimizer="gepa", budget=None, holdout=0.2, *, through_pytest=False):
    """Return the text that a search ends with, its verdict and its reflection calls.

    With `through_pytest`, also make it by the real command, and say if the result is the same.
    """
    result, text = Simulated(world).search(optimizer, budget=budget, holdout=holdout)
    verdict = result.findings[0].verdict
    if through_pytest:
        flags = [f"--promptopt={optimizer}", f"--promptopt-holdout={holdout}"]
        flags += [f"--promptopt-budget={budget}"] if budget else []
        report, _, _ = search(world, *flags, "--promptopt-workers=1")
        route = report["prompts"]["route"]
        real = route["proposed"] or SEED_PROMPT, route["verdict"], report["rollouts"]
        same = real == (text, verdict, result.rollouts)
        print("pytest", *flags, "agrees" if same else "DISAGREES", file=sys.stderr)
    return text, verdict, result.reflections
