"""The step that defines each of bootstrap, mipro, opro and simba, on the simulator."""

import re
from statistics import fmean

import pytest
from msgspec.structs import replace

from benchmarks.simulator.examples_suite import ExamplesSuite
from benchmarks.simulator.examples_world import ExamplesWorld
from benchmarks.simulator.harness import PROMPT
from benchmarks.simulator.world import SEED_PROMPT
from pytest_promptopt.outcomes import Outcome
from pytest_promptopt.search import run
from pytest_promptopt.search.demonstrations import layout
from pytest_promptopt.search.interface import Case, Plan, Target
from pytest_promptopt.search.optimizers import BUILT_IN

NAMES = ["bootstrap", "mipro", "opro", "simba"]


class Watched(ExamplesSuite):
    def __init__(self, world=None, tests=160):
        super().__init__(world or ExamplesWorld(), tests)
        self.jobs, self.asked = [], []

    def run(self, jobs):
        self.jobs += [job for job in jobs if not job.stored_only]
        return super().run(jobs)

    def reflect(self, messages, **options):
        self.asked.append(messages[-1]["content"])
        return super().reflect(messages, **options)


@pytest.mark.parametrize("name", NAMES)
def test_it_improves_within_its_budget_repeatably_and_blind_to_the_holdout(name, capfd):
    suite = Watched()
    result, text = suite.search(name, budget=300)
    assert suite.world.quality(text) > suite.world.quality(SEED_PROMPT) + 0.05
    assert len(suite.jobs) == result.rollouts <= 300
    assert Watched().search(name, budget=300) == (result, text)
    finding = result.findings[0]
    seen = "".join([*suite.asked, *(node.texts[PROMPT] for node in finding.tree)])
    assert not any(suite.world.ticket(suite.numbers[t]) in seen for t in finding.holdout_tests)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("tests", "budget"), [(1, 2), (2, 4), (3, 40), (160, 8), (160, 16)])
def test_the_smallest_searches_end_cleanly(name, tests, budget):
    result, _ = Watched(tests=tests).search(name, budget=budget, holdout=0)
    assert result.rollouts <= budget and result.error is None


def test_bootstrap_picks_a_better_set_than_its_average_without_a_rewrite():
    leads = []
    for suite in (Watched(ExamplesWorld(seed)) for seed in range(3)):
        result, text = suite.search("bootstrap", budget=600, holdout=0, options={"sets": "8"})
        drawn = [suite.world.quality(node.texts[PROMPT]) for node in result.findings[0].tree[1:]]
        leads.append(suite.world.quality(text) - fmean(drawn))
        assert len(drawn) == 8 and layout.without(text) == SEED_PROMPT and not suite.asked
    assert fmean(leads) > 0.03


def test_mipro_grounds_each_instruction():
    suite = Watched()
    cases = [Case(test, (PROMPT,), source="def test_route(): ...") for test in suite.numbers]
    targets = [Target(PROMPT, "route", SEED_PROMPT)]
    run.search("mipro", BUILT_IN["mipro"], targets, cases, suite, Plan(200), lambda _: None)
    requests = [text for text in suite.asked if "<prompt>" in text]
    for text in requests:
        assert "def test_route()" in text and "About the data: These are tickets." in text
        assert len(re.findall(r"Input: Ticket #\d+\nReply: queue-\d+", text)) == 3
    assert len({text.split("\n")[-2] for text in requests}) == len(requests) > 1  # The hints.


class OneGoodInstruction(Watched):
    """Only the first instruction that is written ever passes, and that on half of the tests."""

    good = None

    def rollout(self, job):
        outcome, text = super().rollout(job), layout.without(job.texts.get(PROMPT, SEED_PROMPT))
        if job.stored_only:
            return outcome
        self.good = self.good or (text != SEED_PROMPT and text)
        passed = text == self.good and self.numbers[job.test] % 2
        return replace(outcome, status="passed" if passed else "failed")


def test_mipro_spends_its_later_trials_on_what_did_well():
    suite = OneGoodInstruction()
    result, _ = suite.search("mipro", budget=1200, holdout=0, options={"minibatch": "10"})
    trials = [node.texts[PROMPT] for node in result.findings[0].tree if node.origin == "trial"]
    assert len(set(map(layout.without, trials))) > 4
    late = suite.jobs[300:700]  # After the random trials, and before the final race.
    share = fmean(layout.without(job.texts.get(PROMPT, "")) == suite.good for job in late)
    assert share > 0.2  # By chance, one in twelve.


def test_opro_shows_the_scored_history_worst_first():
    suite = Watched()
    suite.search("opro", budget=400, holdout=0, options={"history": "5"})
    histories = [list(map(int, re.findall(r"Score: (\d+)", text))) for text in suite.asked]
    assert len(histories[0]) == 1 and len(histories[-1]) == 5
    assert all(scores == sorted(scores) for scores in histories)
    assert histories[-1][-1] > histories[0][0]


class FewVary(Watched):
    """Every other test passes in odd samples. The rest always fail."""

    def rollout(self, job):
        outcome = super().rollout(job)
        passed = job.forced or (self.numbers[job.test] % 2 == 0 and job.sample % 2)
        return Outcome("passed" if passed else "failed", calls=outcome.calls)


def test_simba_learns_first_from_the_tests_whose_samples_vary():
    suite = FewVary()
    options = {"steps": "1", "samples": "2"}
    result, _ = suite.search("simba", budget=400, holdout=0, options=options)
    tree = result.findings[0].tree
    assert {"rule", "demonstration"} <= {node.origin for node in tree}
    used = re.findall(r"Ticket #(\d+)", "".join(suite.asked + [n.texts[PROMPT] for n in tree]))
    assert all(int(number) % 2 == 0 for number in used)
    assert all("The worse run" in text and "The better run" in text for text in suite.asked)


class NoTemperature(Watched):
    def rollout(self, job):
        outcome = super().rollout(job)
        calls = [replace(c, request=replace(c.request, params={})) for c in outcome.calls]
        return replace(outcome, calls=calls)


@pytest.mark.parametrize(("kind", "sent"), [(Watched, {1}), (NoTemperature, {None})])
def test_simba_sends_a_temperature_only_to_a_model_that_takes_one(kind, sent):
    suite = kind()
    suite.search("simba", budget=100)
    assert {job.params.get("temperature") for job in suite.jobs if job.sample} == sent
