"""Running a model's program in Monty, which has no files, network, environment or clock."""

import re
from textwrap import dedent

from pytest_promptopt.errors import BadReply
from pytest_promptopt.strategies.answers import final, tidy
from pytest_promptopt.strategies.asking import need

_SECONDS = 1
_MEGABYTES = 64
_LONGEST = 10_000  # Characters in an answer.
_FENCED = re.compile(r"(?:^ *```[^\n]*|```python *)\n(.*?)(?:^ *```|\Z)", re.DOTALL | re.MULTILINE)
_FUNCTION = re.compile(r"^def (\w+)\(\)", re.MULTILINE)
_ANSWER = re.compile(r"^(answer|result) = [^\n]*\s*\Z", re.MULTILINE)
_OVER_A_LIMIT = {
    "TimeoutError": f"it ran for more than {_SECONDS} s",
    "MemoryError": "it used too much memory",
}


def run(reply: str) -> str:
    """What the program's function returns, or else its last value or print. Raises `BadReply`."""
    monty = need("pydantic_monty")
    code = dedent(fenced[1]) if (fenced := _FENCED.search(reply)) else reply
    if functions := [name for name in _FUNCTION.findall(code) if not _is_helper(name, code)]:
        code += f"\n{'solution' if 'solution' in functions else functions[-1]}()"
    elif names := _ANSWER.findall(code):
        code += f"\n{names[-1]}"
    printed = monty.CollectString(max_bytes=2**20)
    limits = {
        "max_feed_duration_secs": _SECONDS,
        "max_memory": _MEGABYTES * 2**20,
        "max_total_sleep_secs": 0,
    }
    # A replayed program must give the answer that it gave before.
    repeatable = {"datetime": "call_host", "random_start": {"seed": 0}}
    try:
        with (
            monty.Monty(request_timeout=2 * _SECONDS) as pool,
            pool.checkout(limits=limits, os_policy=repeatable) as session,
        ):
            value = session.feed_run(code, print_callback=printed)
        answer = final(printed.output) if value is None else tidy(value)
    except monty.MontyCrashedError as error:
        cause = _OVER_A_LIMIT["TimeoutError"] if error.timed_out else "it crashed"
        raise BadReply(f"The program failed: {cause}.") from None
    except (
        monty.MontySyntaxError,
        monty.MontyRuntimeError,
        monty.MontyConversionError,
        ValueError,
    ) as error:
        cause = _OVER_A_LIMIT.get(str(error).partition(":")[0], str(error)[:200])
        raise BadReply(f"The program failed: {cause}.") from None
    if not 0 < len(answer) <= _LONGEST:
        raise BadReply(f"The program gave no answer of 1 to {_LONGEST:,} characters.")
    return answer


def _is_helper(function: str, code: str) -> bool:
    """The program goes on to calculate with its result, which is then not the answer."""
    in_arithmetic = rf"[-+*/%] *{function}\(\)|\b{function}\(\) *[-+*/%]"
    return function != "solution" and bool(re.search(in_arithmetic, code))
