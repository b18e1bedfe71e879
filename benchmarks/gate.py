"""What the plugin itself costs: unused, in the offline gate, and for each rollout of a search.

Usage: python -m benchmarks.gate [unused] [gate] [rollouts] [--dspy PYTHON] [--promptfoo COMMAND]

Whole commands are timed in turn, and the best of several runs is kept. The replies are scripted.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from benchmarks.simulator.server import Server
from benchmarks.simulator.world import SEED_PROMPT, World

ROOT = Path(__file__).parent.parent
WORLD = World(0)
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
OURS = [*PYTEST, "-p", "pytest_promptopt.plugin"]
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"},
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTEST_ADDOPTS": "",
    "PYTHONPATH": str(ROOT),
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
TESTS = """
import json, pathlib, pytest

CASES = json.loads(pathlib.Path("cases.json").read_text())

@pytest.mark.parametrize("ticket", CASES)
def test_route(route, llm, ticket):
    assert llm(ticket, system=route) == CASES[ticket]
"""
PLUGIN = f"""
import pytest_promptopt as promptopt

route = promptopt.prompt({SEED_PROMPT!r})

def pytest_promptopt_complete(messages):
    from benchmarks.simulator import server, world

    text, simulated = server.request_text(messages), world.World(0)
    return server.reflect(simulated, text, 0) if "<prompt>" in text else simulated.answer(text)
"""
DICTIONARY = f"""
import json, pathlib, pytest

REPLIES = json.loads(pathlib.Path("cases.json").read_text())

@pytest.fixture
def route():
    return {SEED_PROMPT!r}

@pytest.fixture
def llm():
    return lambda text, system: REPLIES[text]
"""
DSPY = f"""
import json, sys, dspy

dspy.configure_cache(disk_cache_dir="dspy-cache")
lm = dspy.LM("openai/task", api_base=sys.argv[1], api_key="none", model_type="chat")

class Route(dspy.Module):
    def forward(self, ticket):
        return lm({SEED_PROMPT!r} + "\\n" + ticket)[0]

cases = json.load(open("cases.json")).items()
rows = [dspy.Example(ticket=t, queue=q).with_inputs("ticket") for t, q in cases]
evaluate = dspy.Evaluate(devset=rows, metric=lambda row, reply: reply == row.queue)
assert evaluate(Route()).score == 100
"""


def run(command, folder):
    """Wall seconds, and CPU seconds with those of the command's workers."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    environment = {**ENVIRONMENT, "PROMPTFOO_CONFIG_DIR": str(folder / "promptfoo")}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def best_times(commands, repeats):
    rounds = [{name: run(*each)[0] for name, each in commands.items()} for _ in range(repeats + 1)]
    return {name: min(times[name] for times in rounds[1:]) for name in commands}


def project(folder, conftest, cases):
    folder.mkdir()
    (folder / "pytest.ini").write_text("[pytest]\n")
    (folder / "conftest.py").write_text(conftest)
    (folder / "test_route.py").write_text(TESTS)
    (folder / "cases.json").write_text(json.dumps(cases))
    return folder


def unused(scratch, options):
    folder = project(scratch / "unused", "", {})
    (folder / "test_route.py").write_text("def test_a(): pass")
    times = best_times({"with": (OURS, folder), "without": (PYTEST, folder)}, repeats=20)
    added = (times["with"] - times["without"]) * 1000
    print(f"unused: {added:.0f} ms added to {times['without'] * 1000:.0f} ms")


def gate(scratch, options):
    with Server(WORLD) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for size in (1000, 10_000):
            tickets = map(WORLD.ticket, range(size))
            cases = {ticket: WORLD.answer(f"{SEED_PROMPT}\n{ticket}") for ticket in tickets}
            ours = project(scratch / f"ours-{size}", PLUGIN, cases)
            accept, _ = run([*OURS, "--promptopt-accept"], ours)
            commands = {
                "offline gate": ([*OURS, "--promptopt-offline"], ours),
                "dictionary": (PYTEST, project(scratch / f"plain-{size}", DICTIONARY, cases)),
                **peers(scratch / f"plain-{size}", cases, server.url, options),
            }
            times = best_times(commands, repeats=5 if size == 1000 else 2)
            print(f"{size:,} tests (accepting them took {accept:.1f} s)")
            for name, seconds in times.items():
                print(f"  {name}: {seconds:.2f} s; ours is {times['offline gate'] / seconds:.2f}x")
        server.shutdown()


def peers(folder, cases, url, options):
    """Their first, untimed, run fills their cache."""
    commands = {}
    if options.dspy:
        (folder / "evaluate.py").write_text(DSPY)
        commands["dspy.Evaluate"] = [options.dspy, "evaluate.py", url], folder
    if options.promptfoo:
        turns = [{"role": "system", "content": SEED_PROMPT}, {"role": "user", "content": "{{t}}"}]
        settings = {
            "prompts": [json.dumps(turns)],
            "providers": [{"id": "openai:chat:task", "config": {"apiBaseUrl": url, "apiKey": "x"}}],
            "tests": [
                {"vars": {"t": ticket}, "assert": [{"type": "equals", "value": reply}]}
                for ticket, reply in cases.items()
            ],
        }
        (folder / "promptfooconfig.json").write_text(json.dumps(settings))
        flags = "--no-table", "--no-progress-bar", "--no-write"
        commands["promptfoo"] = [options.promptfoo, "eval", *flags], folder
    return commands


def rollouts(scratch, options):
    """The CPU that a larger budget adds, on cached replies, which leaves out start-up."""
    for size in (100, 1000, 10_000):
        cases = {WORLD.ticket(n): WORLD.expected(n) for n in range(size)}
        folder, spent = project(scratch / f"search-{size}", PLUGIN, cases), []
        for budget in (200, 2000):
            search = [*OURS, "--promptopt=gepa", f"--promptopt-budget={budget}"]
            search.append("--promptopt-report=report.json")
            cpu = min(run(search, folder)[1] for _ in range(3))
            spent.append((json.loads((folder / "report.json").read_text())["rollouts"], cpu))
        (few, less), (many, more) = spent
        each = (more - less) / (many - few) * 1000
        print(f"{size:,} tests: {each:.2f} ms a rollout; {more:.1f} s in all for {many:,} rollouts")


if __name__ == "__main__":
    tables = {"unused": unused, "gate": gate, "rollouts": rollouts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--dspy", metavar="PYTHON", help="a Python that has dspy")
    parser.add_argument("--promptfoo", metavar="COMMAND")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for table in arguments.tables:
            tables[table](Path(temporary), arguments)
