"""The three-way merge of prose."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_promptopt.search.merging import apply, edits, merge, sentences

BASE = "You answer emails. Be brief, e.g. two lines. Sign as Sam.\n\nEmail: {{ email }}\n"


@pytest.mark.parametrize(
    ("ours", "theirs", "both"),
    [
        (
            BASE.replace("emails.", "customer emails."),
            BASE.replace("Sam.", "Sam. Never promise dates."),
            BASE.replace("emails.", "customer emails.").replace(
                "Sam.", "Sam. Never promise dates."
            ),
        ),
        (
            BASE.replace(" Sign as Sam.", ""),
            BASE.replace("two lines", "three lines"),
            BASE.replace(" Sign as Sam.", "").replace("two", "three"),
        ),
        (BASE.replace("two", "four"), BASE.replace("two", "nine"), BASE.replace("two", "four")),
        (
            BASE.replace("Sam.", "Sam. No emoji."),
            f"No emoji!\n{BASE}",
            BASE.replace("Sam.", "Sam. No emoji."),
        ),
        (f"Hi. {BASE}", "Write back curtly, from Sam.\n\nEmail: {{ email }}\n", f"Hi. {BASE}"),
    ],
    ids=["same paragraph", "deletion", "conflict", "said twice", "written afresh"],
)
def test_merging_edits(ours, theirs, both):
    assert merge(BASE, ours, theirs) == both


def test_japanese_merges_by_sentence():
    base = "問い合わせを分類して。一語で答えて。"
    ours, theirs = base.replace("。一", "。返金は経理。一"), f"{base}配送は倉庫。"
    assert (
        merge(base, ours, theirs) == "問い合わせを分類して。返金は経理。一語で答えて。配送は倉庫。"
    )


def test_a_new_item_in_a_list_is_not_taken_for_a_rewording():
    base = "- Send tickets on bills to A\n- Send tickets on bugs to B"
    theirs = "- Send tickets on bills to A\n- Send tickets on jobs to C"
    assert [(bool(e.old), bool(e.new)) for e in edits(base, theirs)] == [
        (False, True),
        (True, False),
    ]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["a", "B.", " ", "\n", "。", "1.", "{{ x. y }}", "?", "\t"])))
def test_splitting_loses_nothing_and_cuts_no_tag(pieces):
    text = "".join(pieces)
    assert "".join(sentences(text)) == text.rstrip()
    assert all(s.count("{{") == s.count("}}") for s in sentences(text))
    assert not text.strip() or apply(text, []) == text
