"""The Action's own steps, run on a real shallow checkout against a loopback GitHub.

The mock follows GitHub's OpenAPI description of issues/list-comments, issues/create-comment and
issues/update-comment.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import checkouts
import pytest
import yaml

ROOT = Path(__file__).parents[1]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text("utf-8"))
ISSUES = "/repos/octo/app/issues"
BOT, PERSON = {"login": "github-actions[bot]", "type": "Bot"}, {"login": "ada", "type": "User"}

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="the Action's steps need bash")


class GitHub(BaseHTTPRequestHandler):
    def respond(self):
        comments, url = self.server.comments, urlsplit(self.path)
        token = self.headers["Authorization"].removeprefix("Bearer ")
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        if token == "outage":
            return 503, {"message": "Service Unavailable"}
        if (self.command, url.path) == ("GET", f"{ISSUES}/7/comments"):
            query = {"per_page": 30, "page": 1} | {k: int(v) for k, v in parse_qsl(url.query)}
            size = min(query["per_page"], 100)
            return 200, comments[(query["page"] - 1) * size :][:size]
        if url.path == "/user" and token == "personal":
            return 200, PERSON
        if url.path == "/user" or token == "read-only":
            return 403, {"message": "Resource not accessible by integration"}
        if len(sent["body"]) > 65_536:
            return 422, {"message": "Validation Failed"}
        if (self.command, url.path) == ("POST", f"{ISSUES}/7/comments"):
            author = PERSON if token == "personal" else BOT
            comments.append({"id": len(comments), "user": author, "body": sent["body"]})
            return 201, comments[-1]
        if self.command == "PATCH" and (
            found := re.fullmatch(rf"{ISSUES}/comments/(\d+)", url.path)
        ):
            comments[int(found[1])]["body"] = sent["body"]
            return 200, comments[int(found[1])]
        return 404, {"message": "Not Found"}

    def do_GET(self):
        status, body = self.respond()
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_POST = do_PATCH = do_GET

    def log_message(self, *arguments):
        pass


class Job:
    """As much of a runner as the two steps need."""

    def __init__(self, origin, scratch, server):
        self.origin, self.scratch, self.comments = origin, scratch, server.comments
        self.api = f"http://127.0.0.1:{server.server_port}"
        self.context = {f"inputs.{name}": i["default"] for name, i in ACTION["inputs"].items()}
        self.context |= {"inputs.python": sys.executable, "inputs.token": "write"}

    def check_out(self, branch):
        """Clone a branch's merge into main, one commit deep, as actions/checkout would."""
        base, head = self.origin.git("rev-parse", "main", branch).split()
        self.origin.git("switch", "-C", "merge", "main")
        self.origin.git("merge", "--no-ff", "--no-edit", branch)
        self.work = self.scratch / branch
        self.origin.git("clone", "--depth=1", self.origin.path.as_uri(), self.work)
        pull = {"number": 7, "base": {"sha": base}, "head": {"sha": head}}
        (self.scratch / "event").write_text(json.dumps({"pull_request": pull}))

    def step(self, number, **inputs):
        step = ACTION["runs"]["steps"][number]
        context = self.context | {f"inputs.{name}": value for name, value in inputs.items()}
        environment = {
            **os.environ,
            **checkouts.LEAN,
            **{name: context[value.strip("${ }")] for name, value in step["env"].items()},
            "CI": "true",
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_API_URL": self.api,
            "GITHUB_EVENT_PATH": str(self.scratch / "event"),
            "GITHUB_OUTPUT": str(self.scratch / "output"),
            "GITHUB_REPOSITORY": "octo/app",
            "GITHUB_STEP_SUMMARY": str(self.scratch / "summary"),
            "RUNNER_TEMP": str(self.scratch),
            "no_proxy": "127.0.0.1",
        }
        command, folder = ["bash", "-e", "-c", step["run"]], self.work
        run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert "Traceback" not in run.stderr
        return run

    def propose(self, files):
        self.origin.git("switch", "-c", "topic", "main")
        self.origin.write(files)
        self.origin.commit()
        return "topic"

    def gate(self, branch, **inputs):
        self.check_out(branch)
        run = self.step(0, **inputs)
        for line in (self.scratch / "output").read_text().splitlines():
            name, _, value = line.partition("=")
            self.context[f"steps.gate.outputs.{name}"] = value
        return run

    def comment(self, **inputs):
        run = self.step(1, **inputs)
        assert run.returncode == 0
        return run.stdout


@pytest.fixture
def job(tmp_path_factory, tmp_path):
    with HTTPServer(("127.0.0.1", 0), GitHub) as server:
        server.comments = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield Job(checkouts.copy(tmp_path_factory), tmp_path, server)
        finally:
            server.shutdown()


def test_one_comment_follows_the_pull_request_from_red_to_green(job):
    quoted = "<!-- pytest-promptopt . --> Ada's own copy"
    job.comments += [{"id": n, "user": None, "body": "Thanks"} for n in range(120)]
    job.comments.append({"id": 120, "user": PERSON, "body": quoted})
    assert job.gate(job.propose(checkouts.BRANCHES["trade"])).returncode == 1
    job.comment()
    assert "The gate failed" in job.comments[121]["body"]
    assert "pytest --promptopt-accept" in job.comments[121]["body"]

    assert job.gate("trade").returncode == 0
    job.comment()
    assert [job.comments[120]["body"], len(job.comments)] == [quoted, 122]
    pytest.LineMatcher(job.comments[121]["body"].splitlines()).fnmatch_lines(
        ["## * 1 prompt changed*", "+Route: refund crash", "### Broken (1)", "The gate passed."]
    )
    assert Path(job.context["steps.gate.outputs.reports"], "change.html").exists()


def test_any_token_gives_the_job_summary(job):
    assert job.gate("trade").returncode == 0
    assert "+Route: refund crash" in (job.scratch / "summary").read_text("utf-8")
    assert job.comment(token="read-only").startswith("::notice::No comment was posted")
    assert job.comment(token="outage").startswith("::warning::No comment was posted")
    assert not job.comments
    job.comment(token="personal")
    job.comment(token="personal")
    assert len(job.comments) == 1


def test_a_pull_request_that_touches_no_prompt_gets_no_comment(job):
    branch = job.propose({"notes.md": "Unrelated"})
    assert job.gate(branch, **{"pytest-args": "-k 'refund or login'"}).returncode == 0
    job.comment()
    assert not job.comments
    assert "The gate passed" in (job.scratch / "summary").read_text("utf-8")


def test_a_run_that_cannot_start_is_never_reported_green(job):
    assert job.gate(job.propose({"tests/conftest.py": "import missing_module"})).returncode != 0
    job.comment()
    assert "❌ pytest exited with status" in job.comments[0]["body"]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on the PATH")
def test_actionlint_accepts_the_action_and_the_documented_workflows(tmp_path):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text("utf-8"), re.DOTALL)
    workflows = [block for block in blocks if block.startswith("# .github/workflows/")]
    assert len(workflows) == 2
    checkouts.Checkout(tmp_path).git("init")
    shutil.copy(ROOT / "action.yml", tmp_path)
    (tmp_path / ".github/workflows").mkdir(parents=True)
    for workflow in workflows:
        local = re.sub(r"uses: \S+/pytest-promptopt@\S+", "uses: ./", workflow)
        (tmp_path / workflow.split()[1]).write_text(local)
    # actionlint reads an action's inputs and outputs, but checks steps only in a workflow.
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    as_workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    (tmp_path / ".github/workflows/steps.yml").write_text(yaml.safe_dump(as_workflow))
    run = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, "")
