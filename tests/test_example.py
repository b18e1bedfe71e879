"""The example's recording must replay with today's search. example_project/README.md renews it."""

import json
import re
import shutil
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[1] / "example_project"
NO_LOCAL_EXTRA = "import sys\nsys.modules['llama_cpp'] = None\n"


@pytest.fixture
def prompt(pytester):
    """The prompt's file, in a copy of the example that has no cache and no model."""
    leave = shutil.ignore_patterns(".*promptopt", ".pytest_cache", "__pycache__", "helpdesk")
    shutil.copytree(EXAMPLE, pytester.path, ignore=leave, dirs_exist_ok=True)
    pytester.makeconftest(NO_LOCAL_EXTRA)
    return pytester.path / "railbot" / "destination.j2"


def test_the_recorded_search_is_confirmed_applied_and_gated(pytester, prompt):
    draft = prompt.read_text(encoding="utf-8")
    before = pytester.runpytest_subprocess()
    assert before.ret == 0

    search = pytester.runpytest_subprocess(
        "--promptopt=gepa", "--promptopt-offline", "--promptopt-report=report.json"
    )
    assert search.ret == 0
    search.stdout.fnmatch_lines(["Replaying a recording of *SmolLM2-1.7B-Instruct*"])
    report = json.loads((pytester.path / "report.json").read_bytes())
    assert report["calls"] == 0
    assert report["prompts"]["destination"]["verdict"] == "better"
    assert prompt.read_text(encoding="utf-8") == draft
    # The search ran the draft on few tests, and its accepted results fill in the trade.
    compared = re.search(r"(\d+) of 160 tests were compared", search.stdout.str())
    assert not compared or int(compared[1]) > 120

    assert pytester.runpytest_subprocess("--promptopt-apply", "--promptopt-offline").ret == 0
    assert prompt.read_text(encoding="utf-8") == report["prompts"]["destination"]["proposed"]
    after = pytester.runpytest_subprocess()
    assert after.ret == 0
    assert after.parseoutcomes()["passed"] > before.parseoutcomes()["passed"]

    prompt.write_text(draft, encoding="utf-8")
    reverted = pytester.runpytest_subprocess("--promptopt-offline", "--tb=no")
    assert reverted.ret == 1
    reverted.stdout.fnmatch_lines(["*+*Be brief.", "Broken (*)"])
