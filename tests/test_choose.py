"""`--promptopt=choose`, with scripted models of known quality and price."""

import json

import pytest

SUITE = """
import pytest
import pytest_promptopt as promptopt

model = promptopt.choice({current!r}, options={options})

@pytest.mark.parametrize("n", range(40))
def test_echo(model, llm, n):
    assert llm(str(n), model=model) == str(n)
"""
MODELS = """
from pytest_promptopt import Reply

def pytest_promptopt_complete(model, messages, params):
    right_in_ten, cost = model.split("@")
    n = int(messages[-1]["content"])
    return Reply(str(n) if n % 10 < int(right_in_ten) else "?", cost=float(cost))
"""


@pytest.fixture
def choose(pytester):
    def run(options, *flags):
        pytester.makeconftest(MODELS)
        pytester.makepyfile(test_echo=SUITE.format(current=options[0], options=options))
        result = pytester.runpytest(
            "--promptopt=choose", "--promptopt-report=r.json", "--promptopt-workers=1", *flags
        )
        assert result.ret == 0
        return result, json.loads((pytester.path / "r.json").read_text())

    return run


def test_the_best_wins_and_clear_losers_leave_early(choose, pytester):
    result, report = choose(["2@0.001", "1@0.001", "3@0.001", "10@0.004"], "--promptopt-apply")
    assert report["prompts"]["model"]["proposed"] == "10@0.004"
    assert report["rollouts"] < 4 * 30
    result.stdout.fnmatch_lines(["*10@0.004*100%*$0.004*"])
    assert "choice('10@0.004', options=" in (pytester.path / "test_echo.py").read_text()
    pytester.runpytest("--promptopt-offline").assert_outcomes(passed=40)


@pytest.mark.parametrize(
    ("options", "proposed"),
    [(["10@0.004", "10@0.001", "10@0.002"], "10@0.001"), (["10@0.001", "10@0.004"], None)],
)
def test_the_cheapest_among_equals(choose, options, proposed):
    assert choose(options)[1]["prompts"]["model"]["proposed"] == proposed


def test_a_small_budget_still_tries_every_option(choose):
    options = [f"0@0.00{n}" for n in range(1, 6)] + ["10@0.009"]
    _, report = choose(options, "--promptopt-budget=45", "--promptopt-holdout=0")
    assert report["prompts"]["model"]["proposed"] == "10@0.009"
    assert report["rollouts"] <= 45


def test_choices_that_only_work_together_are_found(pytester):
    pytester.makeconftest("""
        def pytest_promptopt_complete(model, messages, params):
            if "Python" not in messages[0]["content"]:
                return "Answer: 0"
            return "6 * 7" if params.get("temperature") else "1 / 0"
    """)
    pytester.makepyfile("""
        import pytest_promptopt as promptopt

        style = promptopt.choice("prose", options=["prose", "non-describing"])
        votes = promptopt.choice("1", options=["1", "2", "3"])

        def test_product(style, votes, llm):
            assert promptopt.strategies.solve(llm, "6 times 7", style=style, samples=votes) == "42"
    """)
    pytester.runpytest("--promptopt=choose", "--promptopt-report=r.json", "--promptopt-workers=1")
    prompts = json.loads((pytester.path / "r.json").read_text())["prompts"]
    assert (prompts["style"]["proposed"], prompts["votes"]["proposed"]) == ("non-describing", "2")


def test_an_option_that_never_passes_is_shown_so(choose):
    result, _ = choose(["9@0.001", "0@0.001", "10@0.001"])
    result.stdout.re_match_lines([r"0@0.001 +0% "])


def test_a_files_final_newline_is_kept_and_is_no_part_of_the_option(pytester):
    pytester.makeconftest(MODELS)
    suite = SUITE.format(current="model.txt", options=["2@0.1", "10@0.1"])
    suite = suite.replace("choice(", "choice(file=") + "    assert model == model.strip()"
    pytester.makepyfile(test_echo=suite)
    (pytester.path / "model.txt").write_text("2@0.1\n")
    result = pytester.runpytest(
        "--promptopt=choose", "--promptopt-apply", "--promptopt-max-cost=99"
    )
    result.stdout.fnmatch_lines(["choose tried 1 candidate *"])
    assert (pytester.path / "model.txt").read_text() == "10@0.1\n"
    pytester.runpytest("--promptopt-offline").assert_outcomes(passed=40)
