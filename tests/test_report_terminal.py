import json
import re

import pytest
from msgspec.structs import replace
from review_samples import AWKWARD, NEW, PROMPT, awkward, many, node, outcome, searched

from pytest_promptopt.reports import terminal, write
from pytest_promptopt.reports.summary import ModelRow, Spending, Summary
from pytest_promptopt.search.interface import Comparison, Progress, Target


def shown(summary):
    return pytest.LineMatcher([text for text, _ in terminal.lines(summary)])


def test_a_search_shows_the_diff_the_trade_the_verdict_and_the_next_command():
    shown(searched()).fnmatch_lines(
        [
            "conftest.py::triage (proposed)",
            "  -Route this ticket to a queue.",
            "  +Route this ticket to billing or support.",
            "Fixed (1)",
            "*refund? (holdout)  'Sure!' -> 'billing'",
            "Broken (1)",
            "*login?  'support' -> 'sales'",
            "Tokens a call went from 100 to 150 (+50%).",
            "Cost a call went from $0.001 to $0.002 (+100%).",
            "3 of 5 tests were compared*",
            "Tests: 1 broken, 1 fixed, 1 still passing; 42 paid calls for $0.25.",
            "triage: better",
            "On 32 holdout cases * 25% to 75%: +50 points (95% interval +29 to +66; *",
            "Next: pytest --promptopt-apply",
        ]
    )


def test_a_green_gate_is_one_line():
    tests = many(same=10_000).tests
    green = Summary(kind="gate", ok=True, tests=tests, spending=Spending(stored=10_000))
    assert shown(green).lines == [
        "The gate passed: 10,000 still passing; no paid calls, 10,000 replayed."
    ]


@pytest.mark.parametrize(
    ("verdict", "holdout", "said"),
    [
        ("unproven", Comparison(9, 0.3, 0.5, 2, 0, 0.25, (0, 0.4), 19), "* About 19 more holdout*"),
        ("unchecked", None, "No holdout checked it*"),
        ("kept", Comparison(9, 0.5, 0.3, 0, 2, 1, (-0.4, 0)), "The best candidate lost there*"),
    ],
)
def test_only_a_proven_gain_is_called_confirmed(verdict, holdout, said):
    lines = shown(searched(verdict=verdict, holdout=holdout))
    lines.fnmatch_lines([f"triage: {verdict}", said])
    lines.no_fnmatch_line("*confirmed*")


def test_a_gain_with_no_holdout_says_how_far_to_trust_it():
    shown(many(fixed=2, same=5)).fnmatch_lines(["On 7 tests *", "That could be chance."])
    shown(many(fixed=9, same=5)).fnmatch_lines(["No holdout checked it*"])


@pytest.mark.parametrize(
    ("counts", "holdout", "word", "colour"),
    [
        ({"fixed": 9}, True, "better", "green"),
        ({"fixed": 9}, False, "unchecked", "yellow"),
        ({"fixed": 2}, True, "unproven", "yellow"),
        ({"same": 9}, True, "no gain", "yellow"),
        ({"fixed": 1, "broken": 2}, False, "worse", "yellow"),
    ],
)
def test_a_diff_is_green_only_for_a_confirmed_gain(counts, holdout, word, colour):
    gate = many(**counts)
    tests = tuple(replace(test, holdout=holdout) for test in gate.tests)
    lines = dict(terminal.lines(replace(gate, kind="diff", ok=True, tests=tests)))
    assert lines[f"1 prompt changed: {word}"][colour]


def test_one_case_on_several_models_counts_once():
    gate = many(fixed=9)
    tests = tuple(replace(test, family="one case") for test in gate.tests)
    shown(replace(gate, tests=tests)).fnmatch_lines(["On 1 test *", "That could be chance."])


def test_a_fall_in_score_shows_both_scores():
    before, after = ({"t": outcome("passed", "x", score=score)} for score in (0.9, 0.5))
    lines = shown(searched(before=before, after=after))
    lines.fnmatch_lines(["Broken (1)", "  t  passed, score 0.90 -> passed, score 0.50"])


def test_long_lists_say_what_they_leave_out():
    shown(many(fixed=100, broken=20)).fnmatch_lines(["  and 92 more", "*test_broken?19?*"])


def test_models_and_options_are_set_against_their_cost():
    summary = searched(
        targets=(Target(PROMPT, "triage", "large", options=("large", "small")),),
        proposed={PROMPT: "small"},
        tree=(node(0, (), "large", cost=0.02, tokens=80), node(1, (0,), "small", cost=0.00031)),
        winner=1,
    )
    shown(replace(summary, models=(ModelRow("mini", 20, 0.85, None, 0.5),))).fnmatch_lines(
        [
            "mini * 20 * 85% * unknown * 0.50",
            "small (proposed) * 50% * $0.00031 *",
            "large (current) * 50% * $0.02 * 80",
        ]
    )


def test_progress_never_gives_an_unknown_price_as_free():
    progress = Progress(120, 400, 7, 0.34, 0.61)
    assert terminal.progress(progress, Spending(130, 0.12)) == (
        "[###.......] 120/400 rollouts | best 61% of 7 (from 34%) | 130 calls, $0.12"
    )
    assert "$" not in terminal.progress(progress, Spending(130, unpriced=130))


def test_a_diff_shows_a_change_to_the_last_newline():
    assert terminal.diff("a\n", "a") == " a\n-"


@pytest.mark.parametrize(
    "render",
    [
        lambda: terminal.plain(AWKWARD),
        lambda: terminal.diff(AWKWARD, AWKWARD + "\nchanged"),
        lambda: str(shown(awkward())),
        lambda: write.render(awkward(), ".md"),
    ],
)
def test_nothing_in_a_log_is_an_escape_or_a_command(render):
    text = render().encode().decode()
    assert "error::boom" in text
    assert not re.search(r"[\x1b\x07\r\x9b\u202e]|^\s*::|##\[", text, re.MULTILINE)


def test_json_has_the_proposal_and_no_request(tmp_path):
    write.write(searched(), tmp_path / "new" / "report.json")
    text = (tmp_path / "new" / "report.json").read_text()
    report = json.loads(text)
    assert (report["rollouts"], report["calls"]) == (40, 42)
    assert report["prompts"]["triage"]["proposed"] == NEW
    assert report["prompts"]["triage"]["verdict"] == "better"
    assert report["prompts"]["triage"]["holdout"]["interval"] == [0.29, 0.66]
    assert "a private ticket" not in text


def test_json_has_the_same_keys_without_a_search():
    report = json.loads(write.render(many(same=3, removed=1), ".json"))
    assert report.keys() == json.loads(write.render(searched(), ".json")).keys()
    assert (report["rollouts"], report["calls"]) == (3, 0)
    assert report["prompts"]["triage"]["proposed"] is None
    assert report["prompts"]["triage"]["verdict"] == "kept"


def test_json_keeps_any_text_exactly():
    assert json.loads(write.render(awkward(), ".json"))["tests"][0]["new"]["replies"] == [AWKWARD]
