"""What a rewrite must satisfy before any rollout is spent on it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jinja2 import Environment, StrictUndefined
from scripted_search import Scripted, cases

from pytest_promptopt.models.call import Answer
from pytest_promptopt.search.guards import refusal
from pytest_promptopt.search.interface import Target
from pytest_promptopt.search.rewriting import tagged

CHAT = "--- system ---\nBe brief.\n--- user ---\n{{ q }}"
PIECES = [
    "{",
    "}",
    "{{",
    "}}",
    "{%",
    "%}",
    "{#",
    "%",
    "%%",
    "$",
    " ",
    "\n",
    "q",
    "z",
    "答",
    '"a": 1',
]


def why(old, new, inputs=(), **fields):
    found = refusal(Target("p", "p", old, **fields), new, inputs)
    return found and found.reason


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("Answer {{ q }}", "Answer it", "it lost {{ q }}"),
        ("Answer {q}", "Answer {{q}}", "it lost {q}"),
        ("Answer ${q}", "Answer {q}", "it lost ${q}"),
        ("Answer %(q)s", "Answer", "it lost %(q)s"),
        ("質問：{質問}", "質問に答えて。", "it lost {質問}"),
        ("回答{{ 问题 }}", "请回答{{ 问题 }}和{{ 背景 }}", "it added {{ 背景 }}"),
        ("Answer.", "Answer {{ 9**(9**9) }}", "it added {{ 9**(9**9) }}"),
        ("{% if a %}x{% endif %}", "{% endif %}x{% if a %}", "repeated or reordered"),
        ("Answer {{ q }}", "Answer {{ q }} {# soon", "unclosed"),
        ("Answer {q}", 'Answer {q} as {"a": 1}', "write {{ and }}"),
        ("Answer {}", "Answer {} and {}", "number of {}"),
        ("Answer %(q)s", "Be 100% sure of %(q)s", "write %%"),
        ("Answer $q", "Answer", "it lost $q"),
        ("Answer %s", "Answer", "it lost %s"),
        ("Answer %s", "Answer %s or %s", "number of %s"),
        ("Answer.", " \n", "empty"),
        ("Answer.", "...\u200b", "empty"),
        ("Answer.", "a" * 4001, "the limit is 4000"),
        ("a" * 3000, "a" * 6001, "the limit is 6000"),
    ],
    ids=lambda text: text[:20],
)
def test_a_rewrite_that_code_could_not_use_is_refused(old, new, reason):
    assert reason in why(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Answer {{ q }}", "{{q}}\nAgain: {{ q }}"),
        ("Answer {{ q }}", 'Answer {{ q }} as {"a": {"b": 1}}, 100% of the time'),
        ('Give {"a": 1}.', 'Give {"a": 1, "b": []}.'),
        ('Answer {q} as {{"a": 1}}', 'Answer {q} as {{"b": {{"c": 2}}}}'),
        ('Answer {q} as {"a": 1}', 'Answer {q} as {"b": 2}'),
        ("Answer {q}", "Answer {q} as {{yes}} or {{no}}"),
        ("Solve it.", "Solve it for $x + 1$, and format with %s."),
        ("Pay ${amount}.", "Pay ${amount}, or $5."),
        ("{{ q }}에 답하세요.", "한 단어로 {{ q }}에 답하세요."),
    ],
)
def test_braces_that_are_not_placeholders_may_change(old, new):
    assert why(old, new) is None


@pytest.mark.parametrize(
    ("placeholder", "fill"),
    [
        ("{{ q }}", lambda t: Environment(undefined=StrictUndefined).from_string(t).render(q="Ω")),
        ("{q}", lambda text: text.format(q="Ω")),
        ("%(q)s", lambda text: text % {"q": "Ω"}),
    ],
    ids=["jinja", "format", "percent"],
)
@settings(derandomize=True, max_examples=250, deadline=None)
@given(before=st.lists(st.sampled_from(PIECES)), after=st.lists(st.sampled_from(PIECES)))
def test_whatever_passes_the_guards_still_takes_its_variable(placeholder, fill, before, after):
    text = "".join([*before, placeholder, *after])
    assert why(f"Answer {placeholder}", text) or "Ω" in fill(text)


def test_a_placeholder_cannot_be_commented_out():
    assert "lost {{ q }}" in why("Answer {{ q }}", "Answer {# {{ q }} #}")


def test_kept_phrases_and_the_authors_limit():
    assert "返金しない" in why("返金しない。", "丁寧に。", keep=("返金しない",))
    assert "the limit is 10" in why("Answer.", "Answer briefly.", max_chars=10)


def test_a_chat_prompt_stays_one():
    assert why(CHAT, CHAT.replace("brief", "kind"), chat=True) is None
    assert "role line" in why(CHAT, "Be brief. {{ q }}", chat=True)
    assert "last message" in why(CHAT, "--- system ---\nBe brief. {{ q }}", chat=True)


@pytest.mark.parametrize(
    ("seen", "copied"),
    [
        ("Write to ana@example.com soon", "ana@example.com"),
        ("Write to ana@example.com soon", "Ana@Example.com"),
        ("Order 4417-2210", "44172210"),
        ("Order ４４１７２２１０", "4417.2210"),
        ("連絡先はana@example.comです", "ana@example.com"),
        ("See https://example.com/a/7.", "https://example.com/a/7"),
        ("注文番号4417-2210が届かない", "4417-2210"),
        (2 * ("My blue kettle arrived on Tuesday with a cracked lid and no cable at all",)),
        (2 * ("先週注文した青いやかんが火曜日に届きましたが蓋が割れていました",)),
        (2 * ("지난주에 주문한 파란 주전자가 화요일에 도착했는데 뚜껑이 깨져 있었습니다",)),
    ],
)
def test_an_input_may_not_be_copied_unless_the_author_did(seen, copied):
    assert "from an input" in why("Route it.", f"Route it. {copied} is billing.", [seen])
    assert why(f"Route it. {copied}", f"Route it well. {copied}", [seen]) is None
    assert why("Route it.", "Route it. A kettle, or やかん, over 100 is billing.", [seen]) is None


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ("Do better.", "changed a placeholder"),
        (Answer("<prompt>Do better, {{ q }}"), "cut off"),
        (Answer("<prompt>Do better, {{ q }}</prompt>", "length"), "cut off"),
        (Answer(""), "no prompt in the reply"),
        ("<prompt></prompt>", "empty"),
    ],
)
def test_a_refused_rewrite_is_asked_for_once_more_then_dropped_and_counted(reply, kind):
    suite = Scripted(
        lambda t, test: "better" in t["p"], lambda _: reply, [Target("p", "p", "{{ q }}")]
    )
    finding = suite.search(cases(5), budget=100)
    again = [request for request in suite.requests if "An earlier attempt was refused" in request]
    assert finding.dropped == {kind: len(again)} and len(suite.requests) == 2 * len(again)
    assert not suite.tried() and not finding.proposed


def test_the_second_attempt_is_told_why_and_the_authors_final_newline_stays():
    def rewrite(request):
        return "正しく：{{ q }}" if "refused: it lost {{ q }}" in request else "正しく"

    suite = Scripted(
        lambda t, test: "正しく" in t["p"], rewrite, [Target("p", "p", "答え：{{ q }}\n")]
    )
    assert suite.search(cases(3)).proposed == {"p": "正しく：{{ q }}\n"}


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ("Sure! <prompt>\r\na\r\nb\r\n</prompt> Done.", "a\nb"),
        ("I will use <prompt> tags. <prompt>a</prompt>", "a"),
        ("<prompt>a</prompt> I wrapped it in <prompt> and </prompt> tags.", "a"),
        ("Old:\n<prompt>a b</prompt>\nNew:\n<prompt>a</prompt>", "a"),
        ("<think><prompt>draft</prompt></think><prompt>a</prompt>", "a"),
        (
            "<prompt>Rate <prompt>x</prompt> in ```json```</prompt>",
            "Rate <prompt>x</prompt> in ```json```",
        ),
    ],
)
def test_the_prompt_is_found_in_a_reply(reply, text):
    assert tagged(reply, "prompt") == text
