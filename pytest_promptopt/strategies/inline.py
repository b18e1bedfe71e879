"""Toolformer (Schick et al., 2023): calls in the text, run and spliced in as it is written."""

import ast
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from anyio.from_thread import start_blocking_portal

from pytest_promptopt.errors import BadReply, PromptoptError
from pytest_promptopt.models import intercept
from pytest_promptopt.models.call import CONTEXT_OVERFLOW, Message
from pytest_promptopt.models.local import PREFIX
from pytest_promptopt.models.reply import Reply
from pytest_promptopt.strategies import answers
from pytest_promptopt.strategies.asking import Ask, Asker, note, refuse
from pytest_promptopt.strategies.demonstrations import Demos, Lesson, lesson
from pytest_promptopt.strategies.tools import calculator, calendar

Tool = Callable[..., object]

_MAX_CALLS = 8
_WEIGHTS = (5, 4, 3, 2, 1)  # For the loss on the tokens that follow a call.
_REST_OF_CALL = (
    r"(.*?)\)\s*(?:\]|(?:->|→)[^\]\n]*\]?|\Z)"  # With any result that the model made up.
)
_URGE = "\n\nUse at least one tool."
_GO_ON = "Go on from exactly where you stopped. Do not repeat what you wrote."


def toolformer(
    llm: Ask,
    text: str,
    *,
    tools: Iterable[Tool] | Mapping[str, Tool] = (calculator, calendar),
    demos: Demos | None = None,
    **params: Any,
) -> Reply:
    """Answer `text`, pausing at each `[tool(arguments)` to run the tool and add `-> result]`.

    Returns the final answer alone, with the whole text in `.extra["working"]`.
    """
    named = _named(tools)
    by_name = {name.casefold(): tool for name, tool in named.items()}
    opening = rf"(?i)\[({'|'.join(named)})\("
    # `--promptopt=toolformer` samples calls, then asks how the test does without them.
    mode = listener.mode if (listener := intercept.current()) else ""
    taught = _lesson(named, demos)
    messages = taught._replace(instruction=taught.instruction + _URGE * bool(mode)).messages(text)
    ask = Asker(llm, params)
    working = plain = ""
    calls: list[tuple[int, str, str]] = []  # Where in `plain`, the call, and its result.
    for _ in range(_MAX_CALLS + 1):
        more = _go_on(ask, messages, working, opening)
        call = re.search(opening + _REST_OF_CALL, more)
        before = more[: call.start()] if call else more
        working, plain = working + before, plain + before
        if not call:
            break
        if mode == "no-call":
            messages = Lesson(lesson("prose", demos).instruction, []).messages(text)
            continue
        result = "" if mode == "no-result" else _run(by_name[call[1].casefold()], call[2])
        calls.append((len(plain), f"{call[1]}({call[2]})", result))
        working += f"[{calls[-1][1]} -> {result}]"
    else:
        raise BadReply(f"The reply made more than {_MAX_CALLS} tool calls.")
    if calls:
        gains = [_gain(ask, text, plain, *call) for call in calls] if mode == "sample" else []
        facts = {"instruction": taught.instruction, "question": text, "working": working}
        note("tools", **facts, gains=gains, demos=str(demos) if isinstance(demos, str) else None)
    if calls and not plain[calls[-1][0] :].strip(" .\n"):  # It ended on a call: that result stands.
        plain = f"{plain[: calls[-1][0]]} {calls[-1][2]}"
    plain = re.sub(r"(?<=\S) {2,}", " ", plain).strip()
    answer = answers.marked(plain)
    return ask.total(answers.tidy(answer) if answer else plain, working=working)


def _named(tools: Iterable[Tool] | Mapping[str, Tool]) -> Mapping[str, Tool]:
    if not isinstance(tools, Mapping):
        listed = tools if isinstance(tools, Iterable) else ()
        tools = {getattr(tool, "__name__", ""): tool for tool in listed}
    if not tools or not all(str(name).isidentifier() and callable(tools[name]) for name in tools):
        refuse(
            "`tools` needs a list of named functions. "
            "Give a lambda or a partial a name: tools={'name': function}."
        )
    return tools


def _lesson(tools: Mapping[str, Tool], demos: Demos | None) -> Lesson:
    instruction, examples = lesson("toolformer", demos)
    if "calculator" not in tools:  # The built-in examples would teach a tool that is not there.
        examples = [demo for demo in examples if demo not in lesson("toolformer", None).demos]
    lines = [f"- {_signature(name, tool)}" for name, tool in tools.items()]
    return Lesson("\n".join([instruction, "", "Tools:", *lines]), examples)


def _parameters(tool: Tool) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(tool).parameters.values())
    except ValueError:  # Some built-in functions, such as max, declare none.
        return [inspect.Parameter("values", inspect.Parameter.VAR_POSITIONAL)]


def _signature(name: str, tool: Tool) -> str:
    summary = (inspect.getdoc(tool) or "").partition("\n")[0]
    return f"{name}({', '.join(p.name for p in _parameters(tool))}): {summary}".rstrip(": ")


def _go_on(ask: Asker, messages: list[Message], working: str, opening: str) -> str:
    begun = [{"role": "assistant", "content": working}] if working else []
    if ask.model.startswith(PREFIX):
        reply = ask([*messages, *begun], stop=[") ->"])
        more = reply + ")" * bool(re.search(opening + r".*\Z", reply))  # The stop took the bracket.
    else:  # Many hosted models refuse both stop strings and a reply that is already begun.
        reply = ask([*messages, *begun, *[{"role": "user", "content": _GO_ON} for _ in begun]])
        more = reply.removeprefix(working)
    cut_off = reply.finish_reason in ("length", CONTEXT_OVERFLOW)
    if cut_off and not re.search(opening + _REST_OF_CALL, reply):
        raise BadReply("The reply was cut off.")
    return more


def _run(tool: Tool, arguments: str) -> str:
    """Arguments are literals, or else one text. They are never evaluated."""
    parameters = _parameters(tool)
    try:
        call: Any = ast.parse(f"f({arguments})", mode="eval").body
        values = [ast.literal_eval(node) for node in call.args]
        keywords = {word.arg: ast.literal_eval(word.value) for word in call.keywords}
    except (SyntaxError, ValueError, AttributeError, TypeError):
        values, keywords = [part.strip() for part in arguments.split(",", len(parameters) - 1)], {}
    takes_text = len(parameters) == 1 and parameters[0].annotation in (str, "str")
    if takes_text and not keywords and [type(value) for value in values] != [str]:
        values = [arguments]
    try:
        result = tool(*values, **keywords)
        if inspect.iscoroutine(result):
            with start_blocking_portal() as portal:  # This thread may be running a loop already.
                return str(portal.call(lambda: result))
        return str(result)
    except (AssertionError, ConnectionError, PromptoptError):  # Not the model's mistakes.
        raise
    except Exception as error:  # The model reads it, and may try another way.
        return f"error: {error}"


def _gain(ask: Asker, text: str, plain: str, at: int, call: str, result: str) -> float | None:
    """How much the result lowers the weighted loss on what follows; None if scores are unknown."""
    losses = []
    for prefix in ("", f"[{call} -> ] ", f"[{call} -> {result}] "):
        begun = {"role": "assistant", "content": (prefix + plain[:at]).rstrip(" ")}
        scores = ask.scores([{"role": "user", "content": text}, begun], plain[at:][:40])
        if not scores:
            return None
        losses.append(-sum(w * s for w, s in zip(_WEIGHTS, scores, strict=False)) / sum(_WEIGHTS))
    return min(losses[:2]) - losses[2]
