"""Snapshots across real git branches."""

import checkouts
import pytest

FOLDER = "tests/__prompts__/test_triage"


@pytest.fixture
def project(tmp_path_factory):
    return checkouts.copy(tmp_path_factory)


def merge(project, ours, theirs, *, conflict=False, union=True):
    if not union:  # As on GitHub's servers, which ignore .gitattributes.
        project.write({".git/info/attributes": "* merge=text\n"})
    project.git("switch", ours)
    project.git("merge", "--no-edit", theirs, code=int(conflict))


def assert_repaired_by_accepting(project, file):
    said = str(project.pytest("--promptopt-offline", code=None))
    assert file in said
    assert "pytest --promptopt-accept" in said
    assert "Traceback" not in said
    project.pytest("--promptopt-accept")
    return project.pytest("--promptopt-offline")


@pytest.mark.parametrize(("theirs", "union"), [("add-b", True), ("add-z", False)])
def test_two_new_tests_merge_cleanly(project, theirs, union):
    merge(project, "add-a", theirs, union=union)
    project.pytest("--promptopt-offline").fnmatch_lines(["*1 still failing, 4 still passing*"])


def test_conflict_markers_are_named_and_repaired(project):
    merge(project, "add-a", "add-b", conflict=True, union=False)
    assert_repaired_by_accepting(project, FOLDER).fnmatch_lines(["*4 still passing*"])


def test_a_clean_merge_that_leaves_results_stale_is_named_and_repaired(project):
    merge(project, "reword", "add-a")
    assert_repaired_by_accepting(project, f"{FOLDER}/calls.jsonl")


def test_two_edits_of_one_prompt_are_named_and_repaired(project):
    merge(project, "trade", "reword", conflict=True)
    project.write({checkouts.PROMPT: "Please route: refund login crash\n"})
    assert_repaired_by_accepting(project, "tests/__prompts__/")
    accepted = project.path / "tests/__prompts__/conftest/triage.txt"
    assert accepted.read_text() == "Please route: refund login crash\n"


def test_repairing_a_conflict_hides_no_broken_test(project):
    merge(project, "add-a", "add-b", conflict=True, union=False)
    project.write({checkouts.PROMPT: "Route: refund\n"})
    project.pytest("--promptopt-accept", code=None).fnmatch_lines(
        ["These tests passed, and no longer do:", "*test_a*", "*test_b*"]
    )
