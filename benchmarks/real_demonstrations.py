"""`bootstrap` on SmolLM2-1.7B, through the pytest command, with a prompt kept as chat messages.

Usage: python -m benchmarks.real_demonstrations DATA_FOLDER WORK_FOLDER    (the `local` extra)

Replies are cached in WORK_FOLDER, so a stopped run carries on where it was.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from benchmarks.real_tasks import MODEL, SCORED_ROWS, TASKS, chat
from pytest_promptopt.prompts.chat import to_messages

SEARCH_ROWS = 100
TASK = TASKS["snips_intent"]
CONFTEST = """\
import pytest_promptopt as promptopt

intent = promptopt.prompt(file="prompt.json#intent")
"""
TESTS = """\
import pytest_promptopt as promptopt


@promptopt.cases("{name}.json")
def test_intent(intent, llm, case):
    reply = llm(intent.render(request=case["input"]), max_tokens={max_tokens})
    assert reply == case["expected"]
"""


def pytest(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", f"--promptopt-model={MODEL}"]
    subprocess.run([*command, *arguments], cwd=folder, stdout=sys.stderr, check=False)


def accuracy(folder):
    pytest(folder, "test_unseen.py", "--junitxml=unseen.xml", "-rN")
    suite = ElementTree.parse(folder / "unseen.xml").find("testsuite").attrib
    assert suite["errors"] == suite["skipped"] == "0" and int(suite["tests"]) == SCORED_ROWS
    return 1 - int(suite["failures"]) / SCORED_ROWS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds snips_intent.jsonl")
    parser.add_argument("work", type=Path)
    parser.add_argument("--optimizer", default="bootstrap")
    parser.add_argument("--budget", type=int, default=200)
    args = parser.parse_args()
    lines = (args.data / "snips_intent.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [{key: row[key] for key in ("input", "expected")} for row in map(json.loads, lines)]
    draft = json.dumps({"intent": chat(TASK.seed_prompt, "{{ request }}")}, indent=2)
    files = {"pytest.ini": "[pytest]\n", "conftest.py": CONFTEST, "prompt.json": draft}
    for name, own in {"search": rows[:SEARCH_ROWS], "unseen": rows[-SCORED_ROWS:]}.items():
        files[f"{name}.json"] = json.dumps(own)
        files[f"test_{name}.py"] = TESTS.format(name=name, max_tokens=TASK.max_tokens)
    args.work.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (args.work / name).write_text(text, encoding="utf-8")

    options = f"--promptopt={args.optimizer} --promptopt-budget={args.budget}"
    pytest(args.work, "test_search.py", *options.split(), "--promptopt-report=report.json")
    report = json.loads((args.work / "report.json").read_bytes())
    found = report["prompts"]["intent"]
    print(f"{report['rollouts']} rollouts, {report['calls']} paid calls, {found['verdict']}")
    if found["proposed"]:
        proposal = json.dumps({"intent": to_messages(found["proposed"])})
        (args.work / "prompt.json").write_text(proposal, encoding="utf-8")
        print(f"proposal: {accuracy(args.work):.0%} of {SCORED_ROWS} unseen rows", flush=True)
        (args.work / "prompt.json").write_text(draft, encoding="utf-8")
    print(f"draft: {accuracy(args.work):.0%}")


if __name__ == "__main__":
    main()
