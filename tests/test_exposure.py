"""The app sees a candidate wherever it keeps its prompt, and the original afterwards."""

import os
import shutil
from importlib import import_module
from pathlib import Path

import pytest
import yaml

from pytest_promptopt.prompts.exposure import expose, is_shared
from pytest_promptopt.prompts.sources import open_source

OLD = "You answer questions about parcels, briefly."
NEW = "You answer questions about parcels in one line."


@pytest.fixture
def source(pytester):
    pytester.syspathinsert()
    pytester.makepyfile(bot=f"SYSTEM = {OLD!r}\nTWIN = {OLD!r}\nSTYLE = 'concise'")
    pytester.path.joinpath("p.txt").write_text(OLD + "\n")
    return lambda **home: open_source(pytester.path / "conftest.py", "p", **home)


def seen(found, look):
    """What the app sees before, under two candidates in turn, twice, and after."""
    views = [look()]
    for text in [NEW, NEW + "!"] * 2:
        with expose(found, found.text.replace(OLD, text)):
            views.append(look())
        assert look() == views[0]
    assert [view.strip() for view in views] == [OLD, *[NEW, NEW + "!"] * 2]


@pytest.mark.parametrize(
    "code",
    [
        "def look(): return SYSTEM",
        "from bot import SYSTEM as S\ndef look(): return S",
        "def look(system=SYSTEM): return system",
        "def look(*, system=SYSTEM): return system",
        "class Bot:\n    system = SYSTEM\ndef look(): return Bot().system",
        "class Bot:\n    @staticmethod\n    def look(s=SYSTEM): return s\nlook = Bot.look",
        "import types\nagent = types.SimpleNamespace(s=SYSTEM)\ndef look(): return agent.s",
        "START = [{'content': SYSTEM}]\ndef look(): return START[0]['content']",
        "A = f'<{SYSTEM}'\nB = A + '>'\ndef look(): return B[1:-1]",
        "look = (lambda system: lambda: system)(SYSTEM)",
        "import functools\n@functools.cache\ndef look(): return SYSTEM + ' '",
    ],
)
def test_copies_of_a_constant(pytester, source, code):
    pytester.makepyfile(chain=f"from bot import SYSTEM\n{code}")
    seen(source(attr="bot.SYSTEM"), import_module("chain").look)


def test_equal_strings_are_left_alone(pytester, source):
    pytester.makepyfile(
        other="MODE = 'concise'\nMODES = ['concise']",
        chain="import bot\nfrom bot import STYLE, TWIN\nfrom other import MODE, MODES",
    )
    chain = import_module("chain")
    with expose(source(attr="bot.STYLE"), "long"), expose(source(attr="bot.SYSTEM"), NEW):
        assert (chain.STYLE, chain.MODE, chain.MODES) == ("long", "concise", ["concise"])
        assert (chain.TWIN, chain.bot.SYSTEM) == (OLD, NEW)


@pytest.mark.parametrize(
    ("home", "code"),
    [
        ({"attr": "bot.SYSTEM"}, "from bot import SYSTEM"),
        ({"attr": "bot.SYSTEM"}, "import bot\nSYSTEM = bot.SYSTEM + ' '"),
        ({"file": "p.txt"}, "import pathlib\nSYSTEM = pathlib.Path('p.txt').read_text().strip()"),
    ],
)
def test_a_module_first_imported_under_a_candidate(pytester, source, home, code):
    pytester.makepyfile(late=code)
    found = source(**home)
    with expose(found, NEW):
        late = import_module("late")
        assert late.SYSTEM.strip() == NEW
    seen(found, lambda: late.SYSTEM)


def test_a_text_built_from_two_prompts(pytester, source):
    pytester.makepyfile(
        chain="import bot\nFULL = f'{bot.SYSTEM} Be {bot.STYLE}.'\nOWN = 'Be concise.'"
    )
    chain = import_module("chain")
    with expose(source(attr="bot.SYSTEM"), NEW), expose(source(attr="bot.STYLE"), "kind"):
        assert (f"{NEW} Be kind.", "Be concise.") == (chain.FULL, chain.OWN)
    assert chain.FULL.startswith(f"{OLD} Be concise.")


def test_only_caches_that_hold_the_prompt_are_emptied(pytester, source):
    pytester.makepyfile(
        chain="from functools import cache\nimport bot\n"
        "client, system = cache(object), cache(lambda: {'system': bot.SYSTEM.strip() + '!'})"
    )
    chain, found = import_module("chain"), source(attr="bot.SYSTEM")
    client = chain.client()
    with expose(found, NEW):
        pass
    with expose(found, NEW):
        assert chain.system() == {"system": NEW + "!"}
    assert (chain.client(), chain.system()) == (client, {"system": OLD + "!"})


def test_the_apps_history_is_not_rewritten(pytester, source):
    pytester.makepyfile(log="SENT = []")
    found, sent = source(attr="bot.SYSTEM"), import_module("log").SENT
    for text in "one two", "three four":
        with expose(found, text):
            sent.append(import_module("bot").SYSTEM)
    assert sent == ["one two", "three four"]


def test_a_list_of_messages(pytester, source):
    pytester.makepyfile(
        turns=f"TURNS = [dict(role='system', content={OLD!r})]", chain="from turns import TURNS"
    )
    chain = import_module("chain")
    seen(source(attr="turns.TURNS"), lambda: chain.TURNS[0]["content"])


@pytest.mark.parametrize(
    "code",
    [
        "def look():\n    with open('p.txt', encoding='utf-8') as f: return f.read()",
        "def look(): return Path('p.txt').resolve().read_bytes().decode()",
        "@functools.lru_cache\ndef look(): return Path('p.txt').read_text()",
        "env = Environment(loader=FileSystemLoader('.'))\n"
        "def look(): return env.get_template('p.txt').render()",
        "env = Environment(loader=FileSystemLoader('.'), auto_reload=False)\n"
        "def look(): return env.get_template('p.txt').render()",
    ],
)
def test_an_app_that_reads_the_file(pytester, source, code):
    imports = "import functools\nfrom pathlib import Path\nfrom jinja2 import *\n"
    pytester.makepyfile(chain=imports + code)
    before = os.stat("p.txt").st_mtime_ns
    seen(source(file="p.txt"), import_module("chain").look)
    assert os.stat("p.txt").st_mtime_ns == before


def test_two_prompts_in_one_file_and_the_rest_of_the_disk(source):
    Path("p.yaml").write_text("a: one\nb: two\n")
    with expose(source(file="p.yaml#a"), "1st"), expose(source(file="p.yaml#b"), "2nd"):
        assert yaml.safe_load(Path("p.yaml").read_text()) == {"a": "1st", "b": "2nd"}
        shutil.copy2("p.yaml", "copy.yaml", follow_symlinks=False)
        assert Path("p.txt").read_text() == OLD + "\n"
    assert Path("p.yaml").read_text() == "a: one\nb: two\n"
    assert Path("copy.yaml").read_text() == 'a: "1st"\nb: "2nd"\n'


@pytest.mark.parametrize(
    ("file", "loaded", "look"),
    [
        ("p.txt", "Path('p.txt').read_text().strip()", "S"),
        ("p.md", "Path('p.md').read_text()", "S.split('---')[2]"),
        ("p.txt", "jinja2.Template(Path('p.txt').read_text())", "S.render()"),
        ("p.yaml#a.b", "yaml.safe_load(Path('p.yaml').read_text())", "S['a']['b']"),
        ("p.yaml#a.b", "yaml.safe_load(Path('p.yaml').read_text())['a']", "S['b']"),
    ],
)
def test_a_file_loaded_at_import(pytester, source, file, loaded, look):
    Path("p.yaml").write_text(f"a:\n  b: {OLD}\n")
    Path("p.md").write_text(f"---\na: 1\n---\n{OLD}\n")
    pytester.makepyfile(
        texts=f"import jinja2, yaml\nfrom pathlib import Path\nS = {loaded}",
        chain=f"from texts import S\ndef look(): return {look}",
    )
    seen(source(file=file, attr="texts.S"), import_module("chain").look)


def test_a_failing_test_leaves_nothing_behind(source):
    found = source(attr="bot.SYSTEM")
    with pytest.raises(ZeroDivisionError), expose(found, NEW):
        _ = 1 / 0
    assert import_module("bot").SYSTEM == OLD


def test_only_a_literal_is_private_to_its_fixture(source):
    homes = {"text": OLD}, {"file": "p.txt"}, {"attr": "bot.SYSTEM"}
    assert [is_shared(source(**home)) for home in homes] == [False, True, True]
