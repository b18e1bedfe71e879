"""The rewriting model never reads a held-out case, whatever shape the suite has."""

import json
import re

import pytest

SPY = """
answer = scripted

def scripted(messages):
    if "<prompt>" in str(messages):
        with open(HERE / "read.log", "a") as log:
            print(messages, file=log)
    return answer(messages)
"""
HEAD = """
import pytest, pytest_promptopt as promptopt

ROWS = [f"drum row{n:02}" for n in range(30)]
pytestmark = pytest.mark.parametrize("row", ROWS)
"""
SHARED_ROWS = """
def test_equal(naming, llm, row):
    assert llm(row, system=naming) == "DRUM"

def test_upper(naming, llm, row):
    assert llm(row, system=naming).isupper()
"""
ONE_FIXTURE_ANSWERS_ALL = """
@pytest.fixture(scope="module")
def replies():
    system = open("naming.txt").read()
    return {row: promptopt.LLM("toy")(row, system=system) for row in ROWS}

def test_equal(naming, replies, row):
    assert replies[row] == "DRUM"
"""


@pytest.mark.parametrize("tests", [SHARED_ROWS, ONE_FIXTURE_ANSWERS_ALL], ids=["rows", "fixture"])
def test_no_held_out_row_is_shown(toy, tests):
    toy.conftest(SPY)
    toy.tests(HEAD + tests)
    assert toy.search("--promptopt-holdout=0.4").proposed
    [proposal] = toy.path.glob(".promptopt/proposals/*.json")
    held = set(re.findall(r"row\d\d", str(json.loads(proposal.read_text())["holdout"])))
    shown = set(re.findall(r"row\d\d", toy.read("read.log")))
    assert held and shown and not held & shown
