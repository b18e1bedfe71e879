import sys

import checkouts
import pytest

from pytest_promptopt.cli import main
from pytest_promptopt.prompts import proposals

RESULTS = "tests/__prompts__/test_triage/results.toml"


@pytest.fixture
def project(tmp_path_factory, monkeypatch):
    project = checkouts.copy(tmp_path_factory)
    monkeypatch.chdir(project.path)
    return project


@pytest.fixture
def promptopt(capsys):
    def run(*arguments, code=0):
        assert main(arguments) == code
        said = capsys.readouterr()
        return pytest.LineMatcher((said.err if code else said.out).splitlines())

    return run


def test_diff_reviews_a_branch_from_where_it_left_main(project, promptopt):
    project.git("merge", "add-a")
    project.git("switch", "trade")
    for arguments in [(), ("main",), ("main...trade",)]:
        said = promptopt("diff", *arguments)
        said.fnmatch_lines(
            [
                "tests/conftest.py::triage (changed)",
                "  -Route: refund login",
                "  +Route: refund crash",
                "Fixed (1)",
                "  tests/test_triage.py::test_route?crash?  'no idea' -> 'queue for crash'",
                "Broken (1)",
                "  tests/test_triage.py::test_route?login?  'queue for login' -> 'no idea'",
                "1 prompt changed: no gain",
            ]
        )
        said.no_fnmatch_line("Removed*")
    for arguments in [("main", "trade"), ("main..trade",)]:
        promptopt("diff", *arguments).fnmatch_lines(["Removed (1)", "*::test_a?login?"])


def test_diff_reads_the_working_tree_and_writes_each_format(project, promptopt):
    project.git("restore", "--source=trade", ".")
    promptopt("diff", "--format", "markdown").fnmatch_lines(["## * 1 prompt changed: no gain"])
    promptopt("diff", "-o", "out/review.html")
    assert "<ins>crash</ins>" in (project.path / "out/review.html").read_text("utf-8")


def test_diff_needs_neither_pytest_nor_a_model(project):
    project.git("switch", "trade")
    below = checkouts.Checkout(project.path / "tests")
    said = below.run(sys.executable, "-X", "importtime", "-m", "pytest_promptopt.cli", "diff")
    said.fnmatch_lines(["tests/conftest.py::triage (changed)"])
    said.no_re_match_line(r"import time.* (pytest|litellm)$")


def test_diff_of_a_project_in_a_subfolder_with_crlf(project, promptopt, monkeypatch):
    (project.path / "app é").mkdir()
    project.git("mv", "tests", "pytest.ini", "app é")
    project.commit()
    for path in project.path.glob("*/tests/__prompts__/*/*"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    monkeypatch.chdir(project.path / "app é")
    assert promptopt("diff").lines == ["No prompt changed: 1 still failing, 2 still passing."]


def test_diff_names_a_change_of_model(project, promptopt):
    project.pytest("--promptopt-accept", "--promptopt-model=other")
    promptopt("diff").fnmatch_lines(["The model changed from default to other in 3 tests."])


def test_a_proposal_is_pending_and_once_applied_keeps_its_holdout(project, promptopt):
    tickets = [f"ticket{n}" for n in range(20)]
    project.write({"tests/test_many.py": checkouts.routing_test("test_many", tickets)})
    project.pytest("--promptopt-accept")
    project.commit()
    old = (project.path / checkouts.PROMPT).read_text()
    held = tuple(f"tests/test_many.py::test_many[{ticket}]" for ticket in tickets[:8])
    fields = ("tests/conftest.py::triage", old, old + " ".join(tickets), "better")
    proposals.save(project.path, proposals.Proposal(*fields, holdout=held))
    promptopt("status").fnmatch_lines(
        ["Pending proposals (1)", "*::triage  better", "  +ticket0 *", "Next: pytest *-apply"]
    )
    project.pytest("--promptopt-apply")
    promptopt("diff").fnmatch_lines(["On 8 holdout cases * 0% to 100%*", "*gain is confirmed."])


def test_diff_reads_past_damage_in_the_base_only(project, promptopt):
    sound = (project.path / RESULTS).read_text()
    project.write({RESULTS: sound + "<<<<<<< HEAD\n"})
    promptopt("diff", code=1).fnmatch_lines([f"promptopt: {RESULTS} is damaged*-accept"])
    project.commit()
    project.write({RESULTS: sound})
    promptopt("diff").fnmatch_lines(["The snapshots in main are damaged*", "No prompt changed*"])


def test_diff_explains_bad_input(project, promptopt):
    promptopt("diff", "nowhere", code=1).fnmatch_lines(["*no revision 'nowhere'*"])
    promptopt("diff", "-o", "x.pdf", code=1).fnmatch_lines(["*x.pdf does not end in*--format."])
    (project.path / ".git").rename(project.path / "not-git")
    promptopt("diff", code=1).fnmatch_lines(["*needs a git checkout*"])


def test_status_lists_prompts_and_known_failures(project, promptopt):
    promptopt("status").fnmatch_lines(
        [
            "  tests/conftest.py::triage  passes 2 of 3 tests",
            "Known failures (1)",
            "  tests/test_triage.py::test_route?crash?",
            "Pending proposals (0)",
        ]
    )


def test_clearing_the_cache_leaves_the_gate_green(project, promptopt):
    promptopt("cache").fnmatch_lines(["12 cached calls*promptopt cache clear"])
    promptopt("cache", "clear").fnmatch_lines(["Cleared 12 cached calls*"])
    promptopt("cache").fnmatch_lines(["0 cached calls*"])
    project.pytest("--promptopt-offline").fnmatch_lines(["The gate passed: *no paid calls*"])
