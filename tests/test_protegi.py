"""Each step that makes ProTeGi what it is."""

import pytest
from scripted_search import RULES, START, Scripted, add_a_rule, cases, current

from benchmarks.simulator.world import unit
from pytest_promptopt.search.optimizers import Optimizer
from pytest_promptopt.search.optimizers.selectors import SELECTORS


def test_the_edit_follows_the_critique():
    def rewrite(request):
        if request.endswith("Write the cause inside <reason> tags."):
            return "<reason>It is too vague.</reason>"
        return "Be exact." if "The likely cause: It is too vague." in request else START

    suite = Scripted(lambda texts, test: texts["p"] == "Be exact.", rewrite)
    assert suite.search(cases(10), "protegi").proposed == {"p": "Be exact."}


def test_a_paraphrase_can_win():
    def rewrite(request):
        if "in other words" in request:
            return current(request).replace("Sort", "Route")
        return add_a_rule(request)

    suite = Scripted(lambda texts, test: texts["p"].startswith("Route"), rewrite)
    finding = suite.search(cases(10), "protegi")
    assert finding.tree[finding.winner].origin == "paraphrase"


def test_the_prefilter_drops_a_child_on_its_parents_errors():
    def rewrite(request):
        return add_a_rule(request) if len(suite.requests) < 5 else f"{current(request)} Try harder."

    suite = Scripted(rewrite=rewrite)
    tree = suite.search(cases(60), "protegi", options={"paraphrases": "0"}).tree
    idle = [node for node in tree if "harder" in node.texts["p"]]
    assert {node.reason for node in idle} == {"fixed none of the failures shown"}
    assert all(node.tests == len(node.shown) for node in idle)


def test_every_member_of_the_beam_is_expanded():
    def parents_in_second_round(beam):
        tree = Scripted().search(cases(60), "protegi", options={"beam": beam}).tree
        edits = [node for node in tree if node.origin == "edit" and node.parents != (0,)]
        return len({node.parents for node in edits if node.rollouts == edits[0].rollouts})

    assert parents_in_second_round("1") == 1 < parents_in_second_round("3")


@pytest.mark.parametrize("selector", SELECTORS)
def test_a_selector_finds_the_best_and_spends_less_on_the_worst(selector):
    class Race(Optimizer):
        def run(self, search):
            arms = [search.add({"p": f"{n}"}, origin="arm") for n in (3, 1, 9, 2, 0, 7, 4, 1.5)]
            left = search.left
            kept = SELECTORS[selector](search, arms, 2, 400)
            assert [arm.texts["p"] for arm in kept] == ["9", "7"]
            assert 300 <= left - search.left <= 410
            assert len(arms[4].values) < len(arms[2].values) * 0.7

    suite = Scripted(lambda t, test: t["p"] != START and unit(t["p"], test) < float(t["p"]) / 10)
    assert suite.search(cases(300), Race()).proposed == {"p": "9"}


@pytest.mark.parametrize("selector", SELECTORS)
def test_it_learns_with_each_selector(selector):
    finding = Scripted().search(cases(100), "protegi", options={"selector": selector})
    assert sum(rule in finding.proposed["p"] for rule in RULES) >= 4
    assert finding.verdict == "better"
