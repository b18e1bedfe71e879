"""A bounded ReAct loop over plain Python functions."""

import inspect
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

import anyio
import anyio.from_thread
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from pytest_promptopt.errors import BadReply, PromptoptError
from pytest_promptopt.models import intercept
from pytest_promptopt.models.call import Message
from pytest_promptopt.models.reply import Reply
from pytest_promptopt.models.schemas import explain

MAX_STEPS = 10


def converse(ask: Callable[..., Reply], messages: list[Message], tools: Sequence[Any]) -> Reply:
    """Return the final reply, with the usage, cost and tool calls of all the steps.

    A tool given as a dict has no code, so a call to one is handed back to the caller.
    """
    __tracebackhide__ = True
    functions = {tool.__name__: tool for tool in tools if callable(tool)}
    described = [_describe(tool) if callable(tool) else tool for tool in tools]
    foreign = {tool["function"]["name"] for tool in described} - functions.keys()
    steps: list[Reply] = []
    while len(steps) < MAX_STEPS:
        steps.append(reply := ask(messages, tools=described))
        wanted = {call["function"]["name"] for call in reply.tool_calls}
        if not wanted or wanted & foreign:
            return _total(steps)
        turn = {"role": "assistant", "content": str(reply) or None, "tool_calls": reply.tool_calls}
        results = [
            {"role": "tool", "tool_call_id": call["id"], "content": _run(functions, call)}
            for call in reply.tool_calls
        ]
        messages = [*messages, turn, *results]
    raise BadReply(f"The model was still calling tools after {MAX_STEPS} steps, with no answer.")


def _describe(function: Any) -> dict[str, Any]:
    described = {
        "name": function.__name__,
        "description": inspect.getdoc(function) or "",
        "parameters": TypeAdapter(function).json_schema(),
    }
    return {"type": "function", "function": described}


def _run(functions: Mapping[str, Any], call: Mapping[str, Any]) -> str:
    """A mistake goes back to the model as the tool's result, so that it can try again."""
    name, arguments = call["function"]["name"], call["function"].get("arguments") or "{}"
    if name not in functions:
        return f"Error: there is no tool named {name}. Use one of: {', '.join(functions)}."
    try:
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        result = TypeAdapter(functions[name]).validate_json(text)
        if inspect.isawaitable(result):
            run: Any = anyio.from_thread.run if intercept.async_task.get() else anyio.run
            result = run(_wait, result)
    except ValidationError as error:
        return f"Error: {explain(error)}"
    except (AssertionError, ConnectionError, PromptoptError):
        raise
    except Exception as error:
        return f"Error: {type(error).__name__}: {error}"
    return result if isinstance(result, str) else to_json(result, fallback=str).decode()


async def _wait(result: Awaitable[Any]) -> Any:
    return await result


def _total(steps: Sequence[Reply]) -> Reply:
    costs = [step.cost for step in steps if step.cost is not None]
    return Reply(
        steps[-1],
        finish_reason=steps[-1].finish_reason,
        usage={name: sum(step.usage[name] for step in steps) for name in steps[-1].usage},
        cost=sum(costs) if len(costs) == len(steps) else None,
        tool_calls=[call for step in steps for call in step.tool_calls],
    )
