"""Where demonstrations are written, and that taking them out gives back the author's text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_promptopt.prompts import chat
from pytest_promptopt.search.demonstrations import layout

PIECES = ["word", " ", "\n", "\n\n", "{{ x }}", "{y}", ":", "</examples>", "--- user ---", "日本"]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
contents = texts.map(lambda text: f"a{text}z")
pairs = st.lists(st.tuples(contents, contents), min_size=1, max_size=3)
roles = st.sampled_from(["system", "user", "assistant"])
chats = st.lists(st.fixed_dictionaries({"role": roles, "content": texts}), min_size=1, max_size=4)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(texts | chats.map(chat.to_text), pairs, pairs)
def test_writing_again_replaces_and_the_authors_text_comes_back(text, first, second):
    written = layout.write(text, first)
    assert layout.without(written) == text
    assert layout.write(written, second) == layout.write(text, second)
    assert layout.carry(written, text) == written


@pytest.mark.parametrize(
    ("text", "before", "after"),
    [
        ("Sort it.\n", "Sort it.\n\n", "\n"),
        ("Sort it.\n\nItem:\n{{ x }}", "Sort it.\n\n", "\n\nItem:\n{{ x }}"),
        ("Be brief.\n\nSort this: ", "Be brief.\n\n", "\n\nSort this: "),
        ("{% if a %}\nA\n\n{{ x }}{% endif %}", "", "\n\n{% if a %}\nA\n\n{{ x }}{% endif %}"),
    ],
)
def test_a_block_stands_before_the_input(text, before, after):
    written = layout.write(text, [("q", "a")])
    assert written.startswith(f"{before}<examples ")
    assert written.endswith(f">\nInput: q\nOutput: a\n</examples>{after}")


@pytest.mark.parametrize(
    ("turns", "at"),
    [
        ([("system", "Sort it.")], 1),
        ([("system", "Sort it."), ("user", "ant"), ("assistant", "ANT")], 3),
        ([("system", "Sort it."), ("user", "{{ x }}"), ("assistant", "Kind:")], 1),
        ([("user", "Sort {{ x }}")], 0),
    ],
)
def test_turns_stand_before_the_real_one(turns, at):
    text = chat.to_text([{"role": role, "content": content} for role, content in turns])
    written = chat.to_messages(layout.write(text, [("q", "a")]))
    assert written[at]["content"].endswith("q")
    assert written[at + 1] == {"role": "assistant", "content": "a"}
    assert len(written) == len(turns) + 2


@pytest.mark.parametrize("text", ["Sort it.", "--- system ---\nSort it."])
def test_examples_that_the_author_has_edited_are_kept(text):
    edited = layout.write(text, [("ant", "ANT"), ("bee", "BEE")]).replace("BEE", "WASP")
    again = layout.write(edited, [("cat", "CAT")])
    assert "WASP" in again and layout.without(again) == edited
