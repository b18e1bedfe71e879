"""The search through pytest itself."""

import pytest
from toy import WORDS, assert_one_clear_message, output

from benchmarks.simulator import suite
from benchmarks.simulator.harness import Simulated
from benchmarks.simulator.world import SEED_PROMPT, World


def test_pytest_proposes_what_the_benchmarks_harness_does(pytester):
    world = World(3)
    pytester.makeconftest(suite.HOOK.format(world=world))
    pytester.makepyfile(test_route=suite.TESTS.format(world=world, text=SEED_PROMPT, tests=160))
    flags = "=gepa", "-reflection-model=reflect", "-seed=3", "-budget=400", "-apply"
    assert pytester.runpytest(*(f"--promptopt{flag}" for flag in flags)).ret == 0
    _, text = Simulated(world).search(budget=400)
    accepted = pytester.path / "__prompts__/test_route/route.txt"
    assert accepted.read_text() == text != SEED_PROMPT


def test_a_setting_reaches_the_optimizer(toy):
    result = toy.search("--promptopt=protegi", "--promptopt-set=selector=successive-halving")
    assert all(f"Know {word}." in result.proposed for word in WORDS[1:])


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--promptopt-set=beam=3", "gepa has no setting 'beam'"),
        ("--promptopt-budget=2", "The least that works is --promptopt-budget=8"),
    ],
)
def test_a_bad_plan_is_refused_before_anything_is_spent(toy, flag, message):
    assert_one_clear_message(toy.run("--promptopt=gepa", flag), message)
    assert toy.paid() == []


def test_a_suite_that_passes_says_so(toy):
    toy.write("naming.txt", " ".join(f"Know {word}." for word in WORDS))
    result = toy.search()
    assert "already passes every test" in output(result)
    assert (result.ret, result.proposed, len(toy.paid())) == (0, None, len(WORDS))


@pytest.mark.parametrize(("tolerance", "proposes"), [(0.1, False), (0.5, True)])
def test_the_search_guards_scores_with_the_gates_tolerance(toy, tolerance, proposes):
    toy.ini(f"promptopt_tolerance = {tolerance}")
    toy.add_tests("""
        def test_length(naming, llm, feedback):
            llm("apple", system=naming)
            feedback("Shorter is better.", score=1 if naming.count("Know") == 1 else 0.7)
    """)
    result = toy.search()
    assert ("Know brick." in (result.proposed or "")) == proposes
