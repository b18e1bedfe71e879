"""Every Python example in docs/strategies.md runs, on a scripted model."""

import re
import sys
from pathlib import Path

import pytest
import sklearn  # noqa: F401  (pytester unloads what a test imports, and numpy cannot load twice.)

import pytest_promptopt

PAGE = (Path(__file__).parent.parent / "docs/strategies.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"```python\n(?:# (\S+\.py)\n)?(.*?)```", PAGE, re.DOTALL)
MODEL = r"""
import re

def pytest_promptopt_complete(messages):
    first, *examples, last = (message["content"] for message in messages)
    if "Python" in first:
        return "def solution():\n    return " + ("3 * 14" if "boxes" in last else "12")
    if last.startswith("Go on"):
        return "\nAnswer: " + "".join(re.findall(r"-> (.*)\]", examples[-1]))
    if "order_status" in first and (examples or "at least one tool" in first):
        return f"It is [order_status({re.findall('[0-9]+', last)[0]})]"
    return "Answer: unknown"
"""


@pytest.fixture
def project(pytester):
    pytester.makeconftest(MODEL)
    pytester.mkdir("tests")
    for name, code in BLOCKS:
        if name:
            (pytester.path / name).write_text(code, encoding="utf-8")
    return pytester


@pytest.mark.parametrize(
    ("optimizer", "file"),
    [("choose", "tests/test_sums.py"), ("toolformer", "tests/test_orders.py")],
)
def test_a_search_fixes_the_example_suite(project, optimizer, file):
    project.runpytest(file).assert_outcomes(failed=2)
    project.runpytest(file, f"--promptopt={optimizer}", "--promptopt-workers=1")
    assert project.runpytest(file, "--promptopt-apply").ret == 0
    project.runpytest(file, "--promptopt-offline").assert_outcomes(passed=2)


def test_the_snippets_run_in_order_on_an_export(project, monkeypatch):
    suite = project.path / "tests/test_sums.py"
    # A vote with one wrong sample gives the reward model both labels.
    suite.write_text(suite.read_text().replace('"direct"', '"self-describing,direct"'))
    project.runpytest(suite).assert_outcomes(passed=2)
    assert project.run(sys.executable, "-m", "pytest_promptopt.cli", "export", suite).ret == 0

    def llm(messages, **params):
        return pytest_promptopt.Reply(names["pytest_promptopt_complete"](messages))

    monkeypatch.setattr(pytest_promptopt, "LLM", lambda model: llm)
    names = {"question": "What do 3 boxes at $14 cost?"}
    exec("\n".join([MODEL, *(code for name, code in BLOCKS if not name)]), names)
    assert names["total"] == "42"
    assert names["demos"][-1].question == "What is 15% of 80?"
