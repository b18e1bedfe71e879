"""`promptopt export`, after a real run of a suite with scripted replies."""

import json
import sys

import pytest
import sklearn  # noqa: F401  (pytester unloads what a test imports, and numpy cannot load twice.)

from pytest_promptopt import strategies

MODEL = """
votes = iter(["Answer: 4", "Answer: 5", "So.\\nAnswer: 4"])

def pytest_promptopt_complete(model, messages, params):
    last = messages[-1]["content"]
    if last == "vote":
        return next(votes)
    if last.startswith("Go on"):
        return " 6.\\nAnswer: 6"
    return "It is [calculator(2 * 3)]" if last == "tool" else last.upper()
"""
SUITE = """
import pytest
import pytest_promptopt as promptopt
from pytest_promptopt import strategies

system = promptopt.prompt("Shout.")
private = pytest.param("private", "PRIVATE", marks=pytest.mark.promptopt(split="holdout"))

@pytest.mark.parametrize(("text", "expected"), [("ça", "ÇA"), ("wrong", "?"), private])
def test_shout(system, llm, text, expected):
    assert llm(text, system=system) == expected

def test_vote(system, llm):
    assert strategies.solve(llm, "vote", samples=3) == "4"

def test_tool(system, llm):
    assert strategies.toolformer(llm, "tool") == "6"
"""


@pytest.fixture
def export(pytester):
    pytester.makeconftest(MODEL)
    pytester.makepyfile(test_all=SUITE)
    command = sys.executable, "-m", "pytest_promptopt.cli", "export", "-o", "out"
    return lambda *arguments: pytester.run(*command, *arguments)


def test_it_writes_what_the_tests_know_and_no_holdout(pytester, export):
    assert pytester.runpytest("--promptopt-accept").ret == 0
    result = export()
    assert result.ret == 0
    result.stdout.fnmatch_lines(["*traces.jsonl: 3 rows", "*Left out as holdout: 1."])
    texts = {path.stem: path.read_text("utf-8") for path in (pytester.path / "out").iterdir()}
    assert "private" not in "".join(texts.values()).lower()
    rows = {name: list(map(json.loads, text.splitlines())) for name, text in texts.items()}
    assert [row["messages"][-1]["content"] for row in rows["traces"]] == [
        "ÇA",
        "Answer: 4",
        "So.\nAnswer: 4",
    ]
    [tool] = rows["tools"]
    assert tool["messages"][-1]["content"] == "It is [calculator(2 * 3) -> 6] 6.\nAnswer: 6"
    assert {row["completion"][0]["content"] for row in rows["samples"] if not row["label"]} == {
        "WRONG",
        "Answer: 5",
    }
    assert [row["rejected"][0]["content"] for row in rows["preferences"]] == ["Answer: 5"] * 2
    reward = strategies.RewardModel(pytester.path / "out" / "samples.jsonl")
    assert reward("wrong", "WRONG") < reward("ça", "ÇA")


def test_it_makes_no_calls_and_says_how_to_record_them(pytester, export):
    result = export()
    assert result.ret != 0
    assert "Nothing was exported" in result.stderr.str()
    assert "--promptopt-accept" in result.stderr.str()
    assert not (pytester.path / "out").exists()


def test_a_narrow_selection_leaves_out_the_whole_suites_holdout(pytester, export):
    pytester.makepyfile(
        test_all="""
        import pytest
        import pytest_promptopt as promptopt

        system = promptopt.prompt("Shout.")

        @pytest.mark.parametrize("text", [f"{k}{n}" for k in ("cat", "dog") for n in range(15)])
        def test_shout(system, llm, text):
            assert llm(text, system=system) == text.upper()
        """
    )
    assert pytester.runpytest("--promptopt-accept").ret == 0

    def cats(*arguments):
        assert export(*arguments).ret == 0
        lines = (pytester.path / "out" / "traces.jsonl").read_text().splitlines()
        return [line for line in lines if "CAT" in line]

    whole = cats()
    assert 0 < len(whole) < 15 and cats("-k", "cat") == whole
