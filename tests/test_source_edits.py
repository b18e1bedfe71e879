"""What an edit looks like in a diff, and what is refused."""

import subprocess
import sys

import pytest

from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.prompts import chat
from pytest_promptopt.prompts.sources import open_source

NEW = 'Say "hi".\n簡潔に。\n'


@pytest.fixture
def source(pytester):
    pytester.syspathinsert()

    def source(files, **home):
        for name, content in files.items():
            (pytester.path / name).parent.mkdir(exist_ok=True)
            data = content if isinstance(content, bytes) else content.encode()
            (pytester.path / name).write_bytes(data)
        return open_source(pytester.path / "owner.py", "p", **home)

    return source


@pytest.mark.parametrize(
    ("old", "text", "new"),
    [
        ("S = 'old'  # why\n", "new", "S = 'new'  # why\n"),
        ('S: str = "old"\n', NEW, 'S: str = """\\\nSay "hi".\n簡潔に。\n"""\n'),
        (
            'S = (\n    "a "\n    "b"\n)\n',
            NEW,
            """S = (\n    'Say "hi".\\n'\n    "簡潔に。\\n"\n)\n""",
        ),
        ('S = """\nold\n""".strip()\n', "a\nb", 'S = """\na\nb\n""".strip()\n'),
        ('S = r"""\\d"""\n', "\\w\n", 'S = r"""\\w\n"""\n'),
        (
            'import textwrap\nS = textwrap.dedent("""\\\n    old\n    """)\n',
            "a\n\n  b\n",
            'import textwrap\nS = textwrap.dedent("""\\\n    a\n\n      b\n    """)\n',
        ),
        (
            'from inspect import cleandoc\nS = cleandoc("""\n    old\n""")\n',
            "a\nb",
            'from inspect import cleandoc\nS = cleandoc("""\n    a\n    b\n""")\n',
        ),
        ('S = "old".strip()\n', "new", 'S = "new".strip()\n'),
        ('S = "old".strip()\n', " new", 'S = " new"\n'),
        ('A = 1\r\nS = "old"\r\nB = 2\n', "new", 'A = 1\r\nS = "new"\r\nB = 2\n'),
        ('\ufeffS = "old"', "new", '\ufeffS = "new"'),
    ],
)
def test_a_constant_keeps_its_style(source, old, text, new):
    assert source({"bot.py": old}, attr="bot.S").edited(text).decode() == new


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        (
            "p.yaml",
            "a:\n  b: old  # why\nc: 1\n",
            'a:\n  b: |  # why\n    Say "hi".\n    簡潔に。\nc: 1\n',
        ),
        ("p.yml", "a.b: >\n    old\n\n# c\n", 'a.b: |\n    Say "hi".\n    簡潔に。\n\n# c\n'),
        (
            "p.yaml",
            "x: &x {b: old}\na: {<<: *x, c: !env C}",
            'x: &x {b: "Say \\"hi\\".\\n簡潔に。\\n"}\na: {<<: *x, c: !env C}',
        ),
        ("p.toml", '[a]\nb = "old"  # why\n', '[a]\nb = """\nSay "hi".\n簡潔に。\n"""  # why\n'),
        ("p.toml", 'a.b = "old"\na.c = 1\n', 'a.b = """\nSay "hi".\n簡潔に。\n"""\na.c = 1\n'),
        (
            "p.JSON",
            '{"a":{ "b":"old" },"c":1.50}',
            '{"a":{ "b":"Say \\"hi\\".\\n簡潔に。\\n" },"c":1.50}',
        ),
    ],
)
def test_a_value_changes_alone(source, name, old, new):
    assert source({name: old}, file=f"{name}#a.b").edited(NEW).decode() == new


def test_added_messages_leave_the_others_as_they_were(source):
    system = "# Tone\n- role: system  # first\n  content: 'Be brief.'\n"
    user = "# The input\n- role: user\n  content: '{{ q }}'\n"
    found = source({"chat.yaml": system + user}, file="chat.yaml")
    messages = chat.to_messages(found.text)
    messages[1:1] = [{"role": "user", "content": "1+1"}, {"role": "assistant", "content": "2"}]
    added = '- role: user\n  content: "1+1"\n- role: assistant\n  content: "2"\n'
    assert found.chat
    assert found.edited(chat.to_text(messages)).decode() == system + added + user


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("---\n# note\nmodel: x\ntags:\n  - a\n---\nBody\n---\nMore", "Body\n---\nMore"),
        ('+++\nmodel = "x"\n+++\nBody', "Body"),
        ("---\n---\nBody", "Body"),
        ("---\nYou are brief.\n---\nBody", "---\nYou are brief.\n---\nBody"),
    ],
)
def test_front_matter_is_told_from_a_rule(source, content, text):
    assert source({"p.md": content}, file="p.md").text == text


def test_prompts_in_one_file_are_applied_in_turn(source, pytester):
    owner = pytester.path / "owner.py"
    owner.write_text('p = prompt("same")\nclass TestA:\n    q = prompt("same")\n')
    for found in [open_source(owner, name, text="same") for name in "pq"]:
        owner.write_bytes(found.edited(f"new {found.name}"))
    assert owner.read_text() == 'p = prompt("new p")\nclass TestA:\n    q = prompt("new q")\n'


@pytest.mark.parametrize(
    ("bot", "attr"),
    [
        ("from .texts import BASE as S", "S"),
        ("from app.texts import *", "BASE"),
        ("from app import texts\nS = texts.BASE", "S"),
        ("from .texts import Base\nclass Bot(Base): pass\nbot = Bot()", "bot.system"),
        ("from .texts import ALL", "ALL.triage"),
    ],
)
def test_a_constant_is_edited_where_it_is_assigned(source, bot, attr):
    texts = 'BASE = "BASE."\nclass Base:\n    system = "system."\nALL = {"triage": "triage."}\n'
    files = {"app/__init__.py": "", "app/texts.py": texts, "app/bot.py": bot}
    found = source(files, attr=f"app.bot.{attr}")
    assert found.path.name == "texts.py"
    assert found.edited("new").decode() == texts.replace(found.text, "new")


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ('N = 1\nS = f"old {N}"', "line 2 holds an f-string"),
        ('S = " ".join(["a", "b"])', "line 1 holds a computed value"),
        ('S = "a {}".format(1)', "line 1 holds a computed value"),
        ('S = "a"\nS += "b"', "S is assigned more than once"),
        ('S, T = "a", "b"', "no plain assignment to S"),
    ],
)
def test_a_computed_constant_is_read_but_not_written(source, code, cause):
    found = source({"bot.py": code}, attr="bot.S")
    assert found.text == sys.modules["bot"].S
    with pytest.raises(PromptoptError, match=f"{cause}.*Make it one string literal"):
        found.check_writable()


def test_the_default_of_a_pydantic_field(source):
    code = 'from pydantic import BaseModel\nclass S(BaseModel):\n    s: str = "old"\nit = S()'
    assert source({"bot.py": code}, attr="bot.it.s").edited("new").decode() == code.replace(
        "old", "new"
    )


def test_an_enum_member_is_not_searched(source):
    found = source({"bot.py": "import enum\nclass P(enum.StrEnum):\n    A = 'a'"}, attr="bot.P.A")
    with pytest.raises(PromptoptError, match=r"Make bot\.P\.A a plain constant"):
        found.check_writable()


def test_an_installed_package_is_not_written(source):
    with pytest.raises(PromptoptError, match=r"installed package.*pip install -e"):
        source({}, attr="jinja2.defaults.BLOCK_START_STRING").check_writable()


def test_an_edit_made_meanwhile_is_not_overwritten(source):
    found = source({"p.json": '{"a": "old", "b": 1}'}, file="p.json#a")
    found.path.write_text('{"a": "old", "b": 2}')
    assert found.edited("new") == b'{"a": "new", "b": 2}'
    found.path.write_text('{"a": "mine"}')
    with pytest.raises(PromptoptError, match="edited since"):
        found.edited("new")


def test_a_text_that_would_become_front_matter_is_refused(source):
    with pytest.raises(PromptoptError, match="would not read back"):
        source({"p.md": "old"}, file="p.md").edited("---\na: 1\n---\nnew")


@pytest.mark.parametrize(
    ("files", "home", "message"),
    [
        ({}, {}, "needs one home"),
        ({}, {"text": "a", "file": "p.txt"}, "needs one home"),
        ({}, {"text": 3}, "of type int"),
        ({}, {"text": "x" * 1_000_001}, "limit of 1 MB"),
        ({}, {"text": [{"role": "user", "content": "a", "name": "b"}]}, "message 1 has 'name'"),
        ({}, {"text": [{"role": "tool", "content": "a"}]}, "role of message 1"),
        ({}, {"file": "p.txt"}, "p.txt: No such file.*relative path"),
        ({"p.txt": b"a\ncaf\xe9"}, {"file": "p.txt"}, "line 2: this is not UTF-8"),
        ({"p.txt": "a"}, {"file": "p.txt#a"}, "needs a YAML, TOML or JSON file"),
        ({"p.yaml": "a: {b: x}"}, {"file": "p.yaml#a.c"}, "no prompt at '#a.c'.*texts: a.b"),
        ({"p.yaml": "a: x\na: y"}, {"file": "p.yaml#a"}, "line 2: 'a' is given twice"),
        ({"p.toml": "a = "}, {"file": "p.toml#a"}, "Could not read .*p.toml"),
        ({}, {"attr": "nowhere.S"}, "No module named 'nowhere'.*pythonpath"),
        ({"bot.py": "S = 'a'"}, {"attr": "bot.T"}, "bot has no T"),
        ({"bot.py": "S = 'a'", "p.txt": "b"}, {"attr": "bot.S", "file": "p.txt"}, "does not hold"),
    ],
)
def test_a_bad_declaration_names_the_cause(source, files, home, message):
    with pytest.raises(PromptoptError, match=message):
        source(files, **home)


def test_reading_imports_no_parser_that_it_does_not_need(tmp_path):
    (tmp_path / "p.txt").write_text("text")
    code = """
import pathlib, sys
from pytest_promptopt.prompts.sources import open_source
for home in {"text": "a"}, {"file": "p.txt"}, {"attr": "string.digits"}:
    open_source(pathlib.Path("owner.py"), "p", **home)
print([name for name in sys.modules if name.endswith(("yaml", "tomlkit", "python_file"))])
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).strip() == b"[]"
