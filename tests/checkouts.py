"""A git checkout with accepted snapshots, and branches that each accept one more change."""

import os
import shutil
import subprocess
import sys
from functools import cache

import pytest

# Only this plugin is loaded, since each inner run would pay for importing the others.
LEAN = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "pytest_promptopt.plugin"}
PROMPT, TESTS = "tests/triage.txt", "tests/test_triage.py"
# The scripted model routes the tickets that its prompt names.
CONFTEST = """
import pytest_promptopt as promptopt

triage = promptopt.prompt(file="triage.txt")

def pytest_promptopt_complete(model, messages, params):
    known, _, ticket = messages[-1]["content"].rpartition("\\n")
    return f"queue for {ticket}" if ticket in known.split() else "no idea"
"""


def routing_test(name, tickets):
    return f"""
import pytest

@pytest.mark.parametrize("ticket", {tickets!r})
def {name}(triage, llm, ticket):
    assert llm(f"{name} {{triage}}\\n{{ticket}}") == f"queue for {{ticket}}"
"""


SUITE = routing_test("test_route", ["refund", "login", "crash"])
BRANCHES = {
    "main": {
        ".gitignore": "__pycache__\n.pytest_cache\n",
        "pytest.ini": "[pytest]\n",
        "tests/conftest.py": CONFTEST,
        PROMPT: "Route: refund login\n",
        TESTS: SUITE,
    },
    "trade": {PROMPT: "Route: refund crash\n"},
    "reword": {PROMPT: "Please route: refund login\n"},
    "add-a": {TESTS: routing_test("test_a", ["login"]) + SUITE},
    "add-b": {TESTS: SUITE + routing_test("test_b", ["login"])},
    "add-z": {TESTS: SUITE + routing_test("test_z", ["login"])},
}


class Checkout:
    def __init__(self, path):
        self.path = path

    def run(self, *command, code=0):
        """What it printed, once it has exited with that code."""
        environment = {**os.environ, **LEAN, "CI": "", "PYTEST_ADDOPTS": ""}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        run = subprocess.run(command, cwd=self.path, env=environment, **pipes)
        assert run.returncode == code or (code is None and run.returncode), run.stdout
        return pytest.LineMatcher(run.stdout.splitlines())

    def git(self, *arguments, code=0):
        settings = ("user.name=Test", "user.email=test@example.com", "commit.gpgsign=false")
        options = (word for setting in settings for word in ("-c", setting))
        return str(self.run("git", *options, *arguments, code=code))

    def pytest(self, *arguments, code=0):
        """A `code` of None stands for any failure."""
        return self.run(sys.executable, "-m", "pytest", *arguments, code=code)

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-qm", "A change")


@cache
def _original(folder):
    original = Checkout(folder)
    folder.mkdir()
    original.git("init", "-b", "main")
    for branch, files in BRANCHES.items():
        if branch != "main":
            original.git("switch", "-c", branch, "main")
        original.write(files)
        original.pytest("--promptopt-accept", "--promptopt-allow-broken")
        original.commit()
    original.git("switch", "main")
    return folder


def copy(tmp_path_factory):
    original = _original(tmp_path_factory.getbasetemp() / "original-checkout")
    folder = tmp_path_factory.mktemp("checkout") / "app"
    return Checkout(shutil.copytree(original, folder, ignore=shutil.ignore_patterns("__pycache__")))
