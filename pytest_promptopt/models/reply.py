"""What a model said."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from pytest_promptopt.models.call import Answer


class Reply(str):
    """A reply's text, with its finish reason, usage, cost, tool calls and parsed value.

    `usage` has `prompt_tokens`, `completion_tokens` and `total_tokens`. `cost` is in dollars, or
    None when the price is unknown. `parsed` is set when the call gave a `schema`. `extra` holds
    what only some providers give, such as token scores.
    """

    finish_reason: str
    usage: dict[str, int]
    cost: float | None
    tool_calls: list[dict[str, Any]]
    parsed: Any
    extra: dict[str, Any]

    def __new__(
        cls,
        text: str = "",
        *,
        finish_reason: str = "stop",
        usage: Mapping[str, int] | None = None,
        cost: float | None = None,
        tool_calls: Sequence[dict[str, Any]] = (),
        parsed: Any = None,
        extra: Mapping[str, Any] | None = None,
    ) -> Self:
        reply = super().__new__(cls, text)
        sent, received = ((usage or {}).get(f"{n}_tokens", 0) for n in ("prompt", "completion"))
        reply.finish_reason = finish_reason
        reply.usage = {
            "prompt_tokens": sent,
            "completion_tokens": received,
            "total_tokens": sent + received,
        }
        reply.cost = cost
        reply.tool_calls = list(tool_calls)
        reply.parsed = parsed
        reply.extra = dict(extra or {})
        return reply


def to_reply(answer: Answer) -> Reply:
    return Reply(
        answer.text,
        finish_reason=answer.finish_reason,
        usage={"prompt_tokens": answer.input_tokens, "completion_tokens": answer.output_tokens},
        cost=answer.cost,
        tool_calls=answer.tool_calls,
        extra=answer.extra,
    )


def to_answer(text: str) -> Answer:
    reply = text if isinstance(text, Reply) else Reply(text)
    return Answer(
        str(reply),
        reply.finish_reason,
        reply.usage["prompt_tokens"],
        reply.usage["completion_tokens"],
        reply.cost,
        reply.tool_calls,
        reply.extra,
    )
