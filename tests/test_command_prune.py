import shutil
import sys
from textwrap import indent

import checkouts
import pytest
from checkouts import SUITE, TESTS


@pytest.fixture
def project(tmp_path_factory):
    return checkouts.copy(tmp_path_factory)


def prune(project, *arguments, code=0):
    return project.run(sys.executable, "-m", "pytest_promptopt.cli", "prune", *arguments, code=code)


def changed_snapshots(project, since="HEAD"):
    return project.git("diff", since, "tests/__prompts__")


def test_a_test_that_is_gone_leaves_no_trace(project):
    project.git("switch", "add-a")
    project.write({TESTS: SUITE})
    assert prune(project, "--dry-run").lines == [f"Would remove {TESTS}::test_a[login]"]
    assert not changed_snapshots(project)
    assert prune(project).lines == [f"Removed {TESTS}::test_a[login]"]
    assert not changed_snapshots(project, since="main")


def test_a_case_that_is_gone_goes(project):
    project.write({TESTS: SUITE.replace("'login', ", "")})
    assert prune(project).lines == [f"Removed {TESTS}::test_route[login]"]


def test_a_file_and_a_prompt_that_are_gone_leave_no_folder(project):
    (project.path / TESTS).unlink()
    project.write({"tests/conftest.py": "# triage was here"})
    prune(project).fnmatch_lines(["Removed tests/conftest.py::triage", "Removed *route?crash?"])
    assert [path.name for path in project.path.glob("tests/__prompts__/*")] == [".gitattributes"]


def test_only_proof_removes_anything(project):
    today = {
        "unimportable": "import missing_module" + SUITE,
        "unparsable": "def (" + SUITE,
        "skipped_whole": "import pytest\npytest.importorskip('missing_module')" + SUITE,
        "skipped": SUITE + "pytestmark = pytest.mark.skip",
        "conditional": "if False:" + indent(SUITE, "    "),
        "no_data": checkouts.routing_test("test_route", []),
        "deselected": SUITE,
    }
    snapshots = project.path / "tests/__prompts__"
    for name in today:
        shutil.copytree(snapshots / "test_triage", snapshots / f"test_{name}")
    project.pytest("--promptopt-accept", "--promptopt-model=a", "--promptopt-model=b", TESTS)
    project.commit()
    project.write({f"tests/test_{name}.py": source for name, source in today.items()})
    said = prune(project, "-x", "-k", "not deselected")
    said.fnmatch_lines(["Kept all results of tests/test_unimportable.py*", "Nothing to prune."])
    assert not changed_snapshots(project)


@pytest.mark.parametrize(
    "files", [{"tests/conftest.py": "raise RuntimeError"}, {TESTS: "raise KeyboardInterrupt"}]
)
def test_nothing_goes_when_pytest_cannot_collect(project, files):
    project.write(files)
    prune(project, code=1).fnmatch_lines(["promptopt: Nothing was pruned*"])
    assert not changed_snapshots(project)
