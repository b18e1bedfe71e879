"""The docs' examples run, and the reference is whole."""

import re
import threading
from pathlib import Path

import pytest

from benchmarks.simulator.server import Server, request_text
from benchmarks.simulator.world import World
from pytest_promptopt import options

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
TEAMS = {"charged": "billing", "crashes": "technical", "parcel": "shipping"}


class Helpdesk(Server):
    """Scripted: it names the bare team only once the prompt asks for one word."""

    def complete(self, body):
        text = request_text(body["messages"])
        team = next((team for word, team in TEAMS.items() if word in text), "nobody")
        reply = team if "one word" in text else f"That is for {team}."
        if "<prompt>" in text:
            reply = "<prompt>Name the team in one word.</prompt>"
        choice = {"index": 0, "message": {"role": "assistant", "content": reply}}
        return 200, {"id": "1", "model": "m", "choices": [choice | {"finish_reason": "stop"}]}


def write_files(pytester, page):
    """A block that starts with a comment naming a file is that whole file."""
    text = (ROOT / page).read_text(encoding="utf-8")
    for name, code in re.findall(r"```\w+\n# (\S+\.\w+)\n(.*?)```", text, re.DOTALL):
        (pytester.path / name).parent.mkdir(exist_ok=True)
        (pytester.path / name).write_text(code, encoding="utf-8")
    return text


def test_the_five_minute_start(pytester, monkeypatch):
    text = write_files(pytester, "docs/start.md")
    *paid, gate = (line.split() for line in re.findall(r"^\$ pytest (.*)", text, re.MULTILINE))
    with Helpdesk(World()) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "for-the-loopback-server")
        codes = [pytester.runpytest_subprocess(*arguments).ret for arguments in paid]
        server.shutdown()
    assert codes == [0, 0, 0] and "in one word" in (pytester.path / "bot.py").read_text()
    monkeypatch.delenv("OPENAI_API_KEY")
    pytester.runpytest_subprocess(*gate).assert_outcomes(passed=3)


def test_calling_a_model(pytester):
    write_files(pytester, "docs/calling.md")
    pytester.makepyfile(judge="def pytest_promptopt_complete(): return '<verdict>pass</verdict>'")
    pytester.syspathinsert()
    models = "--promptopt-model=echo", "--promptopt-judge-model=other"
    pytester.runpytest("-p", "judge", *models).assert_outcomes(passed=1)


def test_the_reference_has_every_setting():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    names = [*options.SWITCHES, *options.VALUES, *options.LISTS]
    assert [name for name in names if f"| `--promptopt-{name}" not in reference] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere_and_python_compiles(page):
    text = page.read_text(encoding="utf-8")
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        compile(code, page.name, "exec")
