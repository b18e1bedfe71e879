"""Any text can be written to any kind of source, and the app's own parser reads exactly it."""

import json
import tomllib

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pytest_promptopt.prompts import chat
from pytest_promptopt.prompts.sources import open_source

AWKWARD = [
    *"\"'\\\n\n {}#:-|>%\t\x7f\x1b\x85\u2028\xa0\u3000",
    *['"""', "'''", "\\n", "{{ x }}", "\n  ", "\n---\n", ": ", "no", "007", "日本語", "한글", "😀"],
    *["Reply with one word. ", "--- user ---"],
]
CHARACTERS = st.characters(codec="utf-8", exclude_characters="\r\0")
TEXTS = st.lists(st.sampled_from(AWKWARD) | CHARACTERS, max_size=12).map("".join)
MESSAGES = st.lists(
    st.fixed_dictionaries(
        {"role": st.sampled_from(["system", "user", "assistant"]), "content": TEXTS}
    ),
    min_size=1,
    max_size=4,
)
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


def run_python(data):
    names = {}
    exec("from textwrap import dedent\ndef prompt(text, **options): return text", names)
    exec(data, names)
    return {name: names[name] for name in ("before", "p", "after") if name in names}


PARSERS = {
    "py": run_python,
    "yaml": yaml.safe_load,
    "json": json.loads,
    "toml": lambda data: tomllib.loads(data.decode()),
}
AROUND = {
    "py": "before = 'é'  # first\n{}\n# last\nafter = 2\n",
    "yaml": "before: é  # first\n{}\n# last\nafter: 2\n",
    "toml": "before = 'é'  # first\n{}\n# last\n[after]\nn = 2\n",
    "json": '{{"before": "é",\n  {},\n"after": 2}}',
}
STRINGS = [
    ("py", 'p = prompt("old", keep=["old"])'),
    ("py", "é = 1; p: object = prompt(text='old')"),
    ("py", 'p = prompt(\n    "one\\n"\n    "two"\n)'),
    ("py", 'p = prompt(r"""one\n\\two""")'),
    ("py", 'p = prompt(("one" +\n  "two"))'),
    ("py", 'p = prompt(dedent("""\\\n    one\n    two\n    """))'),
    ("py", 'p = prompt(dedent("""\n    one\n    two\n""").strip())'),
    ("yaml", "p: old  # note"),
    ("yaml", "p: 'old'"),
    ("yaml", "p:\n  one\n  two"),
    ("yaml", "p: &name |  # note\n    one\n    two\n"),
    ("yaml", "p: >-\n  one\n  two"),
    ("yaml", "p: |+\n  one\n"),
    ("toml", 'p = "old"  # note'),
    ("toml", "p = '''\nold\n'''"),
    ("json", '"p" : "old"'),
]
PAIR = '{"role": "system", "content": "a"},\n  {"content": "b", "role": "user"}'
LISTS = [
    ("py", f"p = prompt([\n  {PAIR},\n])"),
    ("py", "p = prompt([dict(role='user', content='a')])"),
    ("yaml", "p:\n- role: system\n  content: |\n    a\n\n- content: b\n  role: user"),
    ("yaml", "p:\n  - {role: system, content: a}\n  - role: user\n    content: b"),
    ("yaml", f"p: [{PAIR}]"),
    ("json", f'"p": [\n  {PAIR}\n]'),
    ("toml", 'p = [\n  {role = "system", content = "a"},\n  {role = "user", content = "b"},\n]'),
    ("toml", '[[p]]\nrole = "system"\ncontent = "a"\n\n[[p]]\nrole = "user"\ncontent = "b"'),
]


def check(folder, kind, entry, value, crlf):
    path = folder / f"home.{kind}"
    old = AROUND[kind].format(entry).replace("\n", "\r\n" if crlf else "\n").encode()
    path.write_bytes(old)
    was = PARSERS[kind](old)
    home = {"text": was["p"]} if kind == "py" else {"file": f"{path.name}#p"}
    text = value if isinstance(value, str) else chat.to_text(value)

    new = open_source(path, "p", **home).edited(text)

    assert PARSERS[kind](new) == was | {"p": value}
    assert all(note in new for note in (b"# first", b"# note", b"# last") if note in old)
    assert new.count(b"\r\n") == (new.count(b"\n") if crlf else 0)
    assert path.read_bytes() == old


@pytest.mark.parametrize(("kind", "entry"), STRINGS)
@seeded
@given(text=TEXTS, crlf=st.booleans())
def test_any_text_reads_back(tmp_path, kind, entry, text, crlf):
    check(tmp_path, kind, entry, text, crlf)


@pytest.mark.parametrize(("kind", "entry"), LISTS)
@seeded
@given(messages=MESSAGES, crlf=st.booleans())
def test_any_messages_read_back(tmp_path, kind, entry, messages, crlf):
    check(tmp_path, kind, entry, messages, crlf)


@seeded
@given(text=TEXTS, encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_text_follows_the_front_matter(tmp_path, text, encoding):
    front = "---\r\nmodel: é  # note\r\n---\r\n"
    (tmp_path / "p.md").write_bytes(f"{front}old\r\n".encode(encoding))
    new = open_source(tmp_path / "conftest.py", "p", file="p.md").edited(text)
    assert new == (front + text.replace("\n", "\r\n")).encode(encoding)
