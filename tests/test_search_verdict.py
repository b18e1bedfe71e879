"""The holdout, its verdict, and the tests that a proposal may not break."""

import math

import pytest
from scripted_search import START, Scripted, add_a_rule, cases, current, knows_rule, shown

from pytest_promptopt.outcomes import Outcome
from pytest_promptopt.search.candidates import value
from pytest_promptopt.search.interface import Case, Target
from pytest_promptopt.search.splits import make_groups
from pytest_promptopt.search.statistics import compare


def holdout(tests):
    [group] = make_groups([Target("p", "p", START)], tests, 0.2)
    return [case.id for case in group.holdout]


def test_adding_tests_moves_none_and_small_suites_hold_none_out():
    few, many = holdout(cases(100)), holdout(cases(1000))
    assert set(few) == {test for test in many if int(test[4:]) < 100}
    assert 170 < len(many) < 230
    assert holdout(cases(19)) == holdout(cases(99, parametrized=False)) == []
    assert holdout(cases(99, required=True)) == holdout(cases(99, split="train")) == []


@pytest.mark.parametrize(
    ("wins", "losses", "verdict"), [(6, 0, "better"), (3, 1, "unproven"), (1, 2, "kept")]
)
def test_the_holdout_gives_the_verdict_and_has_no_say_in_the_search(wins, losses, verdict):
    held = holdout(cases(60))

    def judge(texts, test):
        if test not in held:
            return knows_rule(texts, test)
        return test in (held[:losses] if texts["p"] == START else held[losses : losses + wins])

    suite, plain = Scripted(judge), Scripted()
    finding = suite.search(cases(60))
    assert (finding.verdict, finding.holdout.wins, finding.holdout.losses) == (
        verdict,
        wins,
        losses,
    )
    assert bool(finding.proposed) == (verdict != "kept")
    assert bool(finding.holdout.more_cases) == (verdict == "unproven")
    assert len({job.texts.get("p") for job in suite.jobs if job.test in held}) == 2
    plain.search(cases(60))
    assert plain.requests == suite.requests


def test_copies_on_several_models_share_a_split_and_count_once():
    tests = [Case(f"case{n}-{m}", ("p",), family=f"case{n}") for n in range(40) for m in "abc"]
    finding = Scripted().search(tests)
    assert len(finding.holdout_tests) == 3 * finding.holdout.cases == 3 * len(holdout(cases(40)))


@pytest.mark.parametrize(
    "fields",
    [{"required": True}, {"parametrized": False}, {"required": True, "split": "holdout"}],
)
def test_a_protected_test_is_never_traded(fields):
    def judge(texts, test):
        return "Bills" not in texts["p"] if test == "vital1" else knows_rule(texts, test)

    suite = Scripted(judge)
    finding = suite.search([*cases(48), Case("vital1", ("p",), **fields)])
    assert any("Bills" in text for text in suite.tried())
    assert "Bills" not in finding.proposed["p"] and finding.after["vital1"].passed
    assert "split" not in fields or not any("vital1" in request for request in suite.requests)


@pytest.mark.parametrize(("score", "proposed"), [(0.1, False), (0.8, True)])
def test_a_protected_tests_score_may_not_fall_past_the_tolerance(score, proposed):
    def judge(texts, test):
        if test == "vital0":
            return Outcome("passed", score=0.9 if texts["p"] == START else score)
        return knows_rule(texts, test)

    finding = Scripted(judge).search([*cases(12), Case("vital0", ("p",), parametrized=False)])
    assert bool(finding.proposed) == proposed


def test_a_leader_that_breaks_a_protected_test_is_repaired():
    def judge(texts, test):
        if test == "vital0":
            return texts["p"] == START or "Be polite." in texts["p"]
        return knows_rule(texts, test)

    def rewrite(request):
        return (
            f"{current(request)} Be polite." if "vital0" in shown(request) else add_a_rule(request)
        )

    finding = Scripted(judge, rewrite).search([*cases(18), Case("vital0", ("p",), required=True)])
    assert "Be polite." in finding.proposed["p"]


def test_nothing_is_proposed_while_a_required_test_fails():
    suite = Scripted(lambda texts, test: test != "vital0" and knows_rule(texts, test))
    finding = suite.search([*cases(10), Case("vital0", ("p",), required=True)])
    assert not finding.proposed
    assert finding.ending.endswith("No candidate passed the required test vital0.")


def test_a_parametrized_case_may_be_traded():
    suite = Scripted(lambda texts, test: (texts["p"] == START) == (test == "case0"))
    finding = suite.search(cases(8))
    assert [test for test, outcome in finding.after.items() if not outcome.passed] == ["case0"]


def test_a_skip_is_no_gain():
    def judge(texts, test):
        return test == "case0" or (texts["p"] != START and Outcome("skipped"))

    assert Scripted(judge).search(cases(8)).verdict == "kept"


def test_tests_skipped_today_are_left_out():
    def judge(texts, test):
        return Outcome("skipped") if int(test[4:]) % 2 else knows_rule(texts, test)

    finding = Scripted(judge).search(cases(100))
    assert finding.holdout.cases == sum(int(t[4:]) % 2 == 0 for t in finding.holdout_tests)
    assert (finding.holdout.after, finding.verdict) == (1, "better")
    assert finding.tree[finding.winner].quality > 0.9


def test_scores_steer_a_search_where_every_test_passes():
    def judge(texts, test):
        return Outcome("passed", score=0.9 if "Be brief." in texts["p"] else 0.4)

    suite = Scripted(judge, lambda request: f"{START} Be brief.")
    assert suite.search(cases(60)).verdict == "better"
    assert "It passed, but scored only 0.40 of 1." in suite.requests[0]
    assert value(Outcome("passed", score=0)) > value(Outcome("failed", score=1))


def test_equal_scores_go_to_the_shorter_text():
    texts = iter(["Sort the mail with the greatest of care.", "Sort it well."])
    suite = Scripted(lambda texts, test: texts["p"] != START, lambda request: next(texts))
    assert suite.search(cases(5), budget=100).proposed == {"p": "Sort it well."}


@pytest.mark.parametrize(("wins", "losses"), [(5, 0), (4, 0), (9, 3), (2, 7), (600, 550)])
def test_on_passes_and_failures_the_test_is_mcnemars(wins, losses):
    result = compare([0] * wins + [1] * losses + [1] * 9, [1] * wins + [0] * losses + [1] * 9)
    n = wins + losses
    assert result.p == pytest.approx(sum(math.comb(n, k) for k in range(wins, n + 1)) / 2**n)
    assert result.interval[0] < result.after - result.before < result.interval[1]


def test_many_slight_gains_do_not_outweigh_real_losses():
    result = compare([0.9] * 20 + [1] * 5, [0.91] * 20 + [0] * 5)
    assert result.wins > result.losses and result.p > 0.5


def test_no_difference_proves_nothing():
    assert compare([], []).p == compare([1, 0], [1, 0]).p == 1
    assert compare([0, 0, 2 / 3], [1 / 3, 1 / 3, 0]).more_cases is None
