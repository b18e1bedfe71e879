"""An app and its tests, unchanged but for one `prompt(...)` line, from search to gate."""

import runpy

import numpy  # noqa: F401  (pytester forgets what an inner run imports, and numpy loads only once)
import pytest

OLD = "You route the customer's tickets."
RULE = "Reply with the queue only."
NEW = f'{OLD}\n{RULE} 簡潔に "x" \\n'
CONFTEST = f"""
import pytest_promptopt as promptopt

system = promptopt.prompt(HOME, tests="test_bot.py")

def pytest_promptopt_complete(model, messages, params):
    if model == "rewriter":
        return '<reason>Too chatty.</reason><prompt>' + {NEW!r} + '</prompt>'
    return "billing" if {RULE!r} in messages[0]["content"] else "I think billing"
"""
TESTS = """
import pytest, bot

@pytest.mark.parametrize("ticket", ["a", "b", "c"])
def test_route(llm, ticket):
    assert llm(ticket, system=bot.system()) == "billing"
"""
HERE = "from pathlib import Path\nHERE = Path(__file__).parent\n"
APPS = {
    "imported constant": (
        'attr="bot.SYSTEM"',
        {
            "texts.py": f"# Ours.\nSYSTEM = {OLD!r}\n",
            "bot.py": "from texts import SYSTEM\ndef system(text=SYSTEM): return text",
        },
    ),
    "template read by the app": (
        'file="p.j2"',
        {
            "p.j2": OLD,
            "bot.py": HERE + "import jinja2\n"
            "env = jinja2.Environment(loader=jinja2.FileSystemLoader(HERE))\n"
            "def system(): return env.get_template('p.j2').render()",
        },
    ),
    "yaml loaded at import": (
        'file="p.yaml#bot.system", attr="bot.ALL"',
        {
            "p.yaml": f"# Ours.\nbot:\n  system: {OLD}\n",
            "bot.py": HERE + "import yaml\n"
            "ALL = yaml.safe_load((HERE / 'p.yaml').read_bytes())\n"
            "def system(): return ALL['bot']['system']",
        },
    ),
}
MODELS = "--promptopt-model=task", "--promptopt-reflection-model=rewriter"


def make_app(pytester, home, files):
    files = files | {"conftest.py": CONFTEST.replace("HOME", home), "test_bot.py": TESTS}
    for name, content in files.items():
        (pytester.path / name).write_text(content, encoding="utf-8")


@pytest.mark.parametrize("app", APPS)
def test_search_apply_and_gate(pytester, app):
    home, files = APPS[app]
    make_app(pytester, home, files)

    assert pytester.runpytest("--promptopt=gepa", "--promptopt-budget=30", *MODELS).ret == 0
    assert {name: (pytester.path / name).read_text() for name in files} == files

    assert pytester.runpytest("--promptopt-apply", *MODELS).ret == 0
    pytester.makepyfile(test_text=f"import bot\ndef test_it(): assert bot.system() == {NEW!r}")
    result = pytester.runpytest("--promptopt-offline")
    result.assert_outcomes(passed=4)
    assert result.ret == 0


def test_a_wide_fixture_sees_each_candidate_and_one_command_applies(pytester):
    make_app(pytester, 'attr="bot.SYSTEM"', {"bot.py": f"SYSTEM = {OLD!r}"})
    fixture = "@pytest.fixture(scope='session')\ndef app(): return bot.SYSTEM + ' '\n"
    tests = TESTS.replace("(llm, ", "(llm, app, ").replace("bot.system()", "app")
    pytester.makepyfile(test_bot=tests + fixture)

    assert pytester.runpytest("--promptopt=gepa", "--promptopt-apply", *MODELS).ret == 0

    assert runpy.run_path("bot.py")["SYSTEM"] == NEW
    result = pytester.runpytest("--promptopt-offline")
    result.assert_outcomes(passed=3)
    assert result.ret == 0


def test_a_search_refuses_an_f_string_before_any_call(pytester):
    bot = 'WHO = "us"\nSYSTEM = f"Route for {WHO}."\ndef system(): raise SystemExit'
    make_app(pytester, 'attr="bot.SYSTEM"', {"bot.py": bot})
    result = pytester.runpytest("--promptopt=gepa", *MODELS)
    output = " ".join((result.stdout.str() + result.stderr.str()).split())
    assert result.ret != 0
    assert "line 2 holds an f-string" in output
    assert "SystemExit" not in output and "Traceback" not in output
