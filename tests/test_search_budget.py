"""What a search spends, and how it ends."""

import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted_search import RULES, START, Scripted, add_a_rule, cases, knows_rule, rule_of

from benchmarks.simulator.world import unit
from pytest_promptopt.errors import CallError, CapReached, PromptoptError
from pytest_promptopt.outcomes import Job, Outcome
from pytest_promptopt.search import run
from pytest_promptopt.search.interface import Case, Plan, Target
from pytest_promptopt.search.optimizers import BUILT_IN, Optimizer

KINDS = st.tuples(
    st.sampled_from([True, True, True, False]),
    st.sampled_from([False] * 7 + [True]),
    st.sampled_from([None] * 5 + ["holdout"]),
)


def check(tests, optimizer="gepa", target=None, **plan):
    targets = [target or Target("p", "p", START)]
    return run.check(optimizer, BUILT_IN[optimizer], targets, tests, Plan(**plan))


@settings(derandomize=True, max_examples=120, deadline=None)
@given(
    kinds=st.lists(KINDS, max_size=45),
    spare=st.integers(0, 150),
    optimizer=st.sampled_from(["gepa", "protegi"]),
    cap=st.integers(1, 400),
    seed=st.integers(0, 99),
)
def test_any_search_keeps_to_its_budget_and_its_promises(kinds, spare, optimizer, cap, seed):
    tests = [Case("case99", ("p",))] + [Case(f"case{n}", ("p",), *k) for n, k in enumerate(kinds)]
    calls = count()

    def truth(texts, test):
        luck = unit(seed, texts["p"], test)
        return Outcome("skipped") if luck < 0.03 else luck < 0.4 + 0.5 * knows_rule(texts, test)

    def judge(texts, test):
        if next(calls) == cap:
            raise CapReached("The cap is reached.")
        return truth(texts, test)

    with pytest.raises(PromptoptError) as refusal:
        check(tests, budget=0)
    budget = int(str(refusal.value).rpartition("=")[2].rstrip(".")) + spare
    suite = Scripted(judge)
    finding = suite.search(tests, optimizer, budget=budget, seed=seed)
    assert len(suite.jobs) == suite.result.rollouts <= budget
    assert len({(job.test, job.texts.get("p")) for job in suite.jobs}) == len(suite.jobs)
    held = {f"letter {test}\n" for test in finding.holdout_tests}
    assert not any(letter in request for letter in held for request in suite.requests)
    for case in tests if finding.proposed else ():
        before = truth({"p": START}, case.id)
        if (case.required and isinstance(before, bool)) or (
            before is True and not case.parametrized
        ):
            assert finding.after[case.id].passed


@pytest.mark.parametrize("optimizer", ["gepa", "protegi"])
@pytest.mark.parametrize("budget", [20, 60, None])
@pytest.mark.parametrize("size", [1, 3, 8, 20])
def test_tiny_suites_and_small_budgets_improve(size, budget, optimizer):
    finding = Scripted().search(cases(size), optimizer, budget=budget, holdout=0)
    assert any(rule in finding.proposed["p"] for rule in RULES)
    assert finding.verdict == "unchecked"
    if 2 * size + 10 <= (budget or 99):
        assert len(finding.before) == len(finding.after) == size


def test_the_default_budget_follows_the_suite():
    assert [check(cases(size)) for size in (1, 20, 160, 10_000)] == [46, 160, 1000, 2000]


@pytest.mark.parametrize("optimizer", ["gepa", "protegi"])
@pytest.mark.parametrize(("size", "least"), [(1, 2), (3, 6), (15, 8), (45, 10)])
def test_the_least_budget_tries_a_rewrite(size, least, optimizer):
    with pytest.raises(PromptoptError, match=f"--promptopt-budget={least}"):
        check(cases(size), budget=least - 1)
    suite = Scripted(lambda texts, test: texts["p"] != START)
    assert suite.search(cases(size), optimizer, budget=least).proposed


def test_a_budget_too_small_names_the_least_that_works():
    tests = cases(10, parametrized=False)
    with pytest.raises(PromptoptError, match=r"10 required or unparam.*--promptopt-budget=28"):
        check(tests, budget=12)
    assert Scripted().search(tests, budget=28).proposed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"options": {"colour": "red"}},
            "no setting 'colour'. Its settings: failures, trim, merge",
        ),
        ({"options": {"failures": "0"}}, "failures=0 is not valid. Expected `int` >= 1"),
        ({"optimizer": "protegi", "options": {"selector": "x"}}, "Use one of: .*ucb-e"),
        ({"target": Target("p", "p", START, keep=("Be kind.",))}, "to keep 'Be kind.', but its"),
        ({"target": Target("p", "p", "a", options=("a", "b"))}, "none .*--promptopt=choose"),
    ],
)
def test_a_search_that_cannot_work_is_refused(arguments, message):
    with pytest.raises(PromptoptError, match=message):
        check(cases(5), **arguments)


def test_a_suite_that_is_all_held_out_is_refused():
    with pytest.raises(PromptoptError, match="Every test of p is held out"):
        check(cases(5, split="holdout"))


@pytest.mark.parametrize("size", [1, 10, 160])
def test_a_suite_that_passes_asks_for_no_rewrite(size):
    suite = Scripted(lambda texts, test: True)
    finding = suite.search(cases(size))
    assert finding.ending.startswith("The current text already passes every test")
    assert (finding.verdict, suite.requests, len(suite.jobs)) == ("kept", [], size)


def test_a_rare_failure_is_found():
    finding = Scripted(lambda t, test: test != "case7" or knows_rule(t, test)).search(
        cases(200), holdout=0
    )
    assert finding.proposed == {"p": f"{START}\n{rule_of('case7')}"}


def test_a_search_stops_once_every_test_passes():
    suite = Scripted()
    finding = suite.search(cases(6), budget=5000)
    assert all(outcome.passed for outcome in finding.after.values())
    assert suite.result.rollouts < 500


@pytest.mark.parametrize("optimizer", ["gepa", "protegi"])
def test_ten_rewrites_that_give_nothing_new_end_it(optimizer):
    suite = Scripted(rewrite=lambda request: START)
    finding = suite.search(cases(100), optimizer, budget=3000)
    assert (finding.ending, finding.verdict) == ("10 rewrites in a row gave nothing new.", "kept")
    assert suite.result.reflections < 30 and not suite.tried()


@pytest.mark.parametrize(
    ("error", "fields"),
    [
        (CapReached("The cap is reached."), ("The cap is reached.", None, False)),
        (CallError("No answer."), ("No answer.", "No answer.", False)),
        (KeyboardInterrupt(), ("Interrupted.", None, True)),
    ],
)
def test_a_search_cut_short_gives_its_best_so_far(error, fields):
    def rewrite(request):
        if len(suite.requests) > 4:
            raise error
        return add_a_rule(request)

    suite = Scripted(lambda texts, test: test == "vital0" or knows_rule(texts, test), rewrite)
    finding = suite.search([*cases(60), Case("vital0", ("p",), required=True)])
    assert (finding.ending, suite.result.error, suite.result.interrupted) == fields
    assert finding.verdict == "unchecked" and finding.after["vital0"].passed


def test_other_errors_propagate():
    def judge(texts, test):
        raise PromptoptError("The template is broken.")

    with pytest.raises(PromptoptError, match="The template is broken"):
        Scripted(judge).search(cases(5))


def test_stored_only_jobs_are_free_and_the_holdout_cannot_be_probed():
    class Prober(Optimizer):
        def run(self, search):
            left = search.left
            search.probe([Job(test, sample=1, stored_only=True) for test in search.tests])
            assert search.left == left
            search.probe([Job(test, sample=1) for test in search.tests] * 2)
            assert search.left == left - len(search.tests)
            search.probe([Job("secret0")])

    with pytest.raises(ValueError, match="secret0 is not a training test"):
        Scripted().search([*cases(5), Case("secret0", ("p",), split="holdout")], Prober())


def test_unrelated_prompts_do_not_pay_for_each_other():
    def judge(texts, test):
        return rule_of(test) in texts["q" if test.startswith("other") else "p"]

    suite = Scripted(judge, targets=[Target("p", "p", START), Target("q", "q", "File it.")])
    suite.search([*cases(6), *(Case(f"other{n}", ("q",)) for n in range(6))], budget=120)
    assert [list(finding.proposed) for finding in suite.result.findings] == [["p"], ["q"]]
    assert not any("p" in job.texts for job in suite.jobs if job.test.startswith("other"))
    assert suite.progress[-1].rollouts == suite.result.rollouts <= 120


def test_the_result_does_not_depend_on_hash_order():
    code = (
        "from benchmarks.simulator.harness import Simulated\n"
        "from benchmarks.simulator.world import World\n"
        "print([Simulated(World(1)).search(name, budget=300) for name in ('gepa', 'protegi')])"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", code],
            cwd=Path(__file__).parents[1],
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for seed in "12"
    }
    assert len(outputs) == 1
