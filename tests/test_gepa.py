"""Each step that makes GEPA what it is."""

from statistics import fmean

from scripted_search import (
    RULES,
    START,
    Scripted,
    add_a_rule,
    cases,
    current,
    knows_rule,
    rule_of,
    shown,
)

from benchmarks.simulator.harness import Simulated
from benchmarks.simulator.world import World
from pytest_promptopt.search.candidates import Candidate
from pytest_promptopt.search.estimates import Estimates
from pytest_promptopt.search.interface import Target


def test_it_reflects_on_the_parents_own_failures():
    suite = Scripted()
    finding = suite.search(cases(60))
    assert all(rule in finding.proposed["p"] for rule in RULES)
    for node in finding.tree:
        assert not any(knows_rule(finding.tree[node.parents[0]].texts, t) for t in node.shown)
    assert "Input: letter case" in suite.requests[0] and "Problem: misfiled" in suite.requests[0]


def test_a_child_that_fixes_nothing_costs_only_the_failures_shown():
    def rewrite(request):
        return f"{current(request)} Try harder." if len(suite.requests) > 4 else add_a_rule(request)

    suite = Scripted(rewrite=rewrite)
    idle = [node for node in suite.search(cases(60)).tree if "harder" in node.texts["p"]]
    assert {node.reason for node in idle} == {"fixed none of the failures shown"}
    assert all(node.tests == len(node.shown) for node in idle)


def test_a_rewrite_that_was_unlucky_gets_a_second_look():
    def judge(texts, test):
        return texts["p"] != START and test not in shown(suite.requests[0])

    suite = Scripted(judge, lambda request: "Sort it well.")
    assert suite.search(cases(60)).verdict == "better"


def test_a_per_test_winner_leads_out_of_a_dead_end():
    """The best first step cannot be improved. One that wins other tests can."""
    steps = {"Guess.": range(30), "Read.": range(30, 58), "Read twice.": range(60), START: ()}

    def rewrite(request):
        if current(request) == START:
            return "Guess." if len(suite.requests) % 2 else "Read."
        return "Read twice." if current(request) == "Read." else f"Guess. #{len(suite.requests)}"

    def judge(texts, test):
        return int(test[4:]) in steps.get(texts["p"], ())

    found = 0
    for seed in range(4):
        suite = Scripted(judge, rewrite)
        finding = suite.search(cases(60), budget=1500, holdout=0, seed=seed)
        found += finding.proposed == {"p": "Read twice."}
    assert found >= 3


def test_merging_joins_what_siblings_learnt():
    def rewrite(request):  # Only the first text can be improved, by one rule.
        return add_a_rule(request) if current(request) == START else current(request)

    def rules(**options):
        finding = Scripted(rewrite=rewrite).search(cases(60), budget=1000, options=options)
        return sum(rule in finding.proposed["p"] for rule in RULES)

    assert rules(merge="false") == 1 < rules()


def test_trimming_sheds_a_sentence_that_fixes_nothing():
    def rewrite(request):
        return f"{add_a_rule(request)}\nFiller number {len(suite.requests)}."

    fillers = []
    for trim in ("true", "false"):
        suite = Scripted(rewrite=rewrite)
        finding = suite.search(cases(60), budget=1000, options={"trim": trim})
        fillers.append(finding.proposed["p"].count("Filler"))
    assert fillers[0] < fillers[1]


def test_each_prompt_of_a_pipeline_is_improved():
    def judge(texts, test):
        return rule_of(test) in texts["pq"[int(test[4:]) % 2]]

    suite = Scripted(
        judge, targets=[Target("p", "sort", START), Target("q", "file", "File it now.")]
    )
    finding = suite.search(cases(60, ("p", "q")), budget=1000)
    assert set(finding.proposed) == {"p", "q"} and finding.verdict == "better"
    assert 'This prompt, "sort", works together with: file' in suite.requests[0]
    assert "Reply: by p\nFinal reply, after later steps: by q" in suite.requests[0]


def test_it_raises_true_quality_on_the_simulator():
    worlds = [World(seed) for seed in range(3)]
    assert fmean(w.quality(Simulated(w).search("gepa", budget=600)[1]) for w in worlds) > 0.6


def test_edits_that_proved_themselves_outrank_a_twin_with_the_same_results():
    start = Candidate(0, {"p": "Sort it."}, values={"a": 0, "b": 1})
    twins = [
        Candidate(n, {"p": f"Sort it. Rule {n}."}, (start,), proven=n == 2, values={"a": 1})
        for n in (1, 2)
    ]
    quality = Estimates([start, *twins], list("abcd")).quality
    assert quality[2] > quality[1] > quality[0]


def test_a_child_that_fixed_nothing_is_tried_again_when_offered_for_other_failures():
    """This rewriter ignores the failures, and always adds the next rule."""

    def rewrite(request):
        missing = [rule for rule in RULES if rule not in current(request)]
        return " ".join([current(request), *missing[:1]])

    for seed in range(6):
        finding = Scripted(rewrite=rewrite).search(cases(60), budget=1000, holdout=0, seed=seed)
        assert all(rule in finding.proposed["p"] for rule in RULES)
