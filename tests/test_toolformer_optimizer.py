"""`--promptopt=toolformer`, with a scripted model that calls a tool when shown or urged to."""

import json

import pytest

MODEL = """
import re
from pytest_promptopt import Reply

def pytest_promptopt_complete(model, messages, params):
    texts = [message["content"] for message in messages]
    if "score" in params:
        helps = "-> ]" not in texts[-1] and "->" in texts[-1]
        scores = [["x", -0.1 if helps and {useful} else -3]]
        return Reply(extra={{"scores": scores}} if {scores} else {{}})
    if messages[-2]["role"] == "assistant" and texts[-1].startswith("Go on"):
        result = re.findall(r"-> (.*)\\]", texts[-2])
        return f"\\nAnswer: {{result[0] if result and {useful} else 'shipped' * (not {useful})}}"
    if "at least one tool" in texts[0] or "[status(" in "".join(texts):
        return f"It is [status({{re.findall('[0-9]+', texts[-1])[-1]}})]"
    return "Answer: unknown"
"""
SUITE = """
import pytest
import pytest_promptopt as promptopt
from pytest_promptopt.strategies import toolformer

way = promptopt.prompt({text!r})

def status(order):
    return "shipped"

@pytest.mark.parametrize("n", range(12))
def test_status(way, llm, n):
    assert {call} == "shipped"
"""
AS_DEMOS = 'toolformer(llm, f"Order {n}?", tools=[status], demos=way)'


@pytest.fixture
def optimize(pytester):
    def run(call=AS_DEMOS, text="Be brief.", scores=False, useful=True):
        pytester.makeconftest(MODEL.format(scores=scores, useful=useful))
        pytester.makepyfile(test_status=SUITE.format(text=text, call=call))
        flags = [
            "--promptopt=toolformer",
            "--promptopt-apply",
            "--promptopt-report=r.json",
            "--promptopt-workers=1",
        ]
        output = " ".join(pytester.runpytest(*flags).stdout.str().split())
        report = json.loads((pytester.path / "r.json").read_text())
        return report["prompts"]["way"]["proposed"], output

    return run


@pytest.mark.parametrize("scores", [False, True])
def test_calls_that_help_become_demonstrations(optimize, pytester, scores):
    proposed, _ = optimize(scores=scores)
    assert proposed.startswith("--- system ---\nBe brief.\n")
    assert proposed.count("\n--- user ---\nOrder ") in range(1, 5)
    assert ") -> shipped]\nAnswer: shipped" in proposed
    pytester.runpytest("--promptopt-offline").assert_outcomes(passed=12)


@pytest.mark.parametrize("scores", [False, True])
def test_calls_whose_result_changes_nothing_are_dropped(optimize, scores):
    proposed, output = optimize(scores=scores, useful=False)
    assert proposed is None
    assert "No sampled tool call both passed its test and helped" in output


def test_a_template_takes_its_examples_as_text(optimize):
    proposed, _ = optimize("toolformer(llm, way.render(n=n), tools=[status])", "Order {{ n }}")
    assert proposed.startswith("<examples")
    assert proposed.endswith("Answer: shipped\n</examples>\n\nOrder {{ n }}")


def test_tests_without_tools_are_told_what_it_needs(optimize):
    proposed, output = optimize("llm('Order 1', system=way)")
    assert proposed is None
    assert "needs tests that answer through strategies.toolformer" in output
