"""The Action's first step: run the offline gate, and write the review and the job summary."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from pytest_promptopt.cli.diff import review
from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.prompts.project import find_root
from pytest_promptopt.reports import markdown, terminal, write
from pytest_promptopt.reports.summary import Summary

GATE_REPORTS = ("gate.md", "gate.html", "gate.json")
COMMENT_LIMIT = 65_200  # Leaves room for the comment's marker.


def main() -> int:
    reports = Path(tempfile.mkdtemp(prefix="promptopt-", dir=os.environ["RUNNER_TEMP"]))
    flags = [f"--promptopt-report={reports / name}" for name in GATE_REPORTS]
    flags += shlex.split(os.environ["PROMPTOPT_PYTEST_ARGS"])
    code = subprocess.call([sys.executable, "-m", "pytest", "--promptopt-offline", *flags])

    parts, explained = [], False
    if all((reports / name).exists() for name in GATE_REPORTS):
        parts.append((reports / "gate.md").read_text("utf-8"))
        explained = not json.loads((reports / "gate.json").read_bytes())["ok"]
    if code and not explained:
        parts.insert(0, f"## ❌ pytest exited with status {code}\n\nThe job's log has the cause.\n")
    news = bool(code)
    if change := _review():
        write.write(change, reports / "change.html")
        if _is_news(change):
            news = True
            # With a green gate, the change is what the reviewer came for.
            text = markdown.render(change)
            parts = [*parts, text] if code else [text, "The gate passed.\n"]

    _append("GITHUB_STEP_SUMMARY", "\n".join(parts))
    while len("\n".join(parts).encode()) > COMMENT_LIMIT:
        parts[-1:] = []
    (reports / "comment.md").write_text("\n".join(parts), "utf-8")
    _append("GITHUB_OUTPUT", f"reports={reports}\nnews={json.dumps(news)}\n")
    return code


def _review() -> Summary | None:
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    if "pull_request" not in event:
        return None
    pull, root = event["pull_request"], find_root(Path.cwd())
    # The default checkout is one commit deep: a merge of the pull request into its base.
    header = _git("cat-file", "commit", "HEAD").partition("\n\n")[0].splitlines()
    parents = [line.split()[1] for line in header if line.startswith("parent ")]
    merged = parents[1:] == [pull["head"]["sha"]]
    base = parents[0] if merged else pull["base"]["sha"]
    if not _git("cat-file", "-t", base):
        _git("fetch", "--no-tags", "--depth=1", "origin", base)
    try:
        return review(root, base, "HEAD" if merged else None)
    except PromptoptError as error:
        said = " ".join(terminal.plain(str(error)).replace("%", "%25").split())
        print(f"::warning::The change was not reviewed. Try `fetch-depth: 0`. {said}")
        return None


def _is_news(change: Summary) -> bool:
    return any(p.changed for p in change.prompts) or any(t.old != t.new for t in change.tests)


def _git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], capture_output=True).stdout.decode(errors="replace")


def _append(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as stream:
        stream.write(text)


if __name__ == "__main__":
    sys.exit(main())
