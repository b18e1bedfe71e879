"""A model call as plain data, which crosses processes and is stored as JSON."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

Message = dict[str, Any]
Purpose = Literal["task", "judge", "reflection", "embedding"]

NO_MODEL = "default"  # What a hook is given when no model is configured.
CONTEXT_OVERFLOW = "context_overflow"  # The finish reason of a request too long for the model.


class Request(Struct, frozen=True, omit_defaults=True, gc=False):
    """All that decides a reply. `purpose` only labels it."""

    model: str
    messages: list[Message]
    params: dict[str, Any] = {}
    endpoint: str | None = None
    purpose: Purpose = "task"


class Answer(Struct, frozen=True, omit_defaults=True, gc=False):
    """A reply as it is cached and recorded."""

    text: str
    finish_reason: str = "stop"
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None  # Dollars; None when the price is unknown.
    tool_calls: list[dict[str, Any]] = []  # In OpenAI's shape.
    extra: dict[str, Any] = {}  # Token scores, or the body of a response to an app's SDK.
    seconds: float | None = None  # Cached, but never recorded.


# Makes one attempt at a call that only the caller can make, such as one through the app's SDK.
Send = Callable[[], Answer]


class Call(Struct, frozen=True, omit_defaults=True, gc=False):
    """One step of a test's trace. A call that got no reply has no `answer`."""

    request: Request
    key: str
    answer: Answer | None = None
    recorded: bool = False  # It came from the test's own recordings.


def message_text(message: Message) -> str:
    """The readable part of a message, with a short stand-in for each image or file."""
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text") or f"[{part.get('type', 'part')}]" for part in content)
