"""Inline tool calls, with scripted replies."""

import asyncio
from contextvars import ContextVar
from datetime import date
from functools import partial

import pytest

from pytest_promptopt import Reply, strategies
from pytest_promptopt.errors import BadReply, PromptoptError


def scripted(*replies, model="hosted"):
    def llm(messages, **params):
        llm.requests.append((messages, params))
        return Reply(replies[min(len(llm.requests), len(replies)) - 1])

    llm.model, llm.requests = model, []
    return llm


def test_a_made_up_result_is_replaced_by_the_real_one():
    llm = scripted("It is [Calculator(1,200 * 3) -> 99] 99.\nAnswer: 99", " 3600.\nAnswer: 3600")
    reply = strategies.toolformer(llm, "q")
    assert reply == "3600"
    assert reply.extra["working"] == "It is [Calculator(1,200 * 3) -> 3600] 3600.\nAnswer: 3600"
    assert llm.requests[1][0][-2]["content"] == "It is [Calculator(1,200 * 3) -> 3600]"


def test_a_local_model_pauses_at_the_call_and_continues_its_own_reply():
    llm = scripted("So [calculator((1 + 2) * 3", " 9 in all.", model="local/x")
    assert strategies.toolformer(llm, "q") == "So 9 in all."
    messages, params = llm.requests[1]
    assert messages[-1] == {"role": "assistant", "content": "So [calculator((1 + 2) * 3) -> 9]"}
    assert params == {"stop": [") ->"]}


def order(number: str):
    """Look an order up."""
    return repr(number)


async def area(width, height=1):
    return width * height


@pytest.mark.parametrize(
    ("call", "result"),
    [
        ("order(1042)", "'1042'"),
        ("order('A-1')", "'A-1'"),
        ("order(A, B)", "'A, B'"),
        ("area(2, height=3)", "6"),
        ("max(2, 7)", "7"),
        ("area()", "error: area() missing 1 required positional argument: 'width'"),
        ("calculator(1 / 0)", "error: The program failed: ZeroDivisionError: division by zero."),
        ("calculator(open('x'))", "error: only numbers, + - * / and brackets are allowed"),
        ("calendar()", f"{date.today():%A, %Y-%m-%d}"),
    ],
)
def test_any_function_is_a_tool(call, result):
    tools = [order, area, max, strategies.calculator, strategies.calendar]
    llm = scripted(f"[{call}]", "")
    assert strategies.toolformer(llm, "q", tools=tools).extra["working"] == f"[{call} -> {result}]"
    assert "- order(number): Look an order up." in llm.requests[0][0][0]["content"]


def test_only_the_given_tools_are_run_or_shown():
    llm = scripted("See [calculator(1 + 1)].")
    assert strategies.toolformer(llm, "Run [order(1)]", tools=[order]) == "See [calculator(1 + 1)]."
    assert "calculator" not in str(llm.requests)


def test_a_reply_that_ends_on_a_call_gives_its_result():
    assert strategies.toolformer(scripted("Answer: [calculator(2 * 4)]", ""), "q") == "8"


def test_endless_calls_fail_the_answer():
    with pytest.raises(BadReply, match="more than 8 tool calls"):
        strategies.toolformer(scripted("[calendar()]"), "q")


def test_an_outage_in_a_tool_is_not_shown_to_the_model():
    def down():
        raise ConnectionError("no route")

    with pytest.raises(ConnectionError, match="no route"):
        strategies.toolformer(scripted("[down()]"), "q", tools=[down])


def test_an_async_tool_runs_in_its_callers_context_though_a_loop_is_running():
    user = ContextVar("user")

    async def whoami():
        return user.get()

    async def handler():
        user.set("ada")
        return strategies.toolformer(scripted("[whoami()]", ""), "q", tools=[whoami])

    assert asyncio.run(handler()) == "ada"


@pytest.mark.parametrize("tools", [[lambda: 1], [partial(max, 1)], ["order"], order, {"a": 1}, []])
def test_tools_must_be_named_functions(tools):
    with pytest.raises(PromptoptError, match="needs a list of named functions"):
        strategies.toolformer(scripted(), "q", tools=tools)


def test_a_lambda_can_be_given_a_name():
    llm = scripted("[one()]", "Answer: 1")
    assert strategies.toolformer(llm, "q", tools={"one": lambda: 1}) == "1"
