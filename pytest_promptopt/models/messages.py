"""Turning what a caller passes into plain JSON messages."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from pytest_promptopt.models.call import Message


def to_messages(given: str | Sequence[Mapping[str, Any]], role: str) -> list[Message]:
    """Copy the messages. A content list may hold strings and paths of images beside API parts."""
    if isinstance(given, str):
        return [{"role": role, "content": str(given)}]
    messages: Any = given
    if not isinstance(messages, Sequence) or not all(isinstance(m, Mapping) for m in messages):
        raise TypeError(
            "Pass a text, or a list of messages such as {'role': 'user', 'content': ...}, "
            f"not {given!r:.80}"
        )
    return [plain(_with_parts(message)) for message in given]


def plain(value: Any) -> Any:
    """A deep copy in JSON's own types."""
    return msgspec.to_builtins(value, enc_hook=_simplify, str_keys=True)


def _simplify(value: object) -> object:
    if isinstance(value, str):
        return str(value)
    raise TypeError(f"A request must be plain JSON, so that it can be stored: not {value!r:.80}")


def _with_parts(message: Mapping[str, Any]) -> Message:
    content = message.get("content")
    if isinstance(content, list):
        return {**message, "content": [_part(part) for part in content]}
    return dict(message)


def _part(part: object) -> object:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if isinstance(part, Path):
        import base64
        import mimetypes

        data = base64.b64encode(part.read_bytes()).decode()
        url = f"data:{mimetypes.guess_type(part)[0]};base64,{data}"
        return {"type": "image_url", "image_url": {"url": url}}
    return part
