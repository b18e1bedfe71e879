"""A list of chat messages as one text, so that it can be diffed, rewritten and snapshotted."""

import re
from collections.abc import Mapping, Sequence

_ROLE = "--- (system|developer|user|assistant) ---"
_HEADER = re.compile(rf"(?:\A|\n){_ROLE}(?:\n|\Z)")
_TO_ESCAPE = re.compile(rf"^(?=\\*{_ROLE}$)", re.MULTILINE)
_TO_UNESCAPE = re.compile(rf"^\\(?=\\*{_ROLE}$)", re.MULTILINE)


def to_text(messages: Sequence[Mapping[str, str]]) -> str:
    return "\n".join(
        f"--- {message['role']} ---\n" + _TO_ESCAPE.sub(r"\\", message["content"])
        for message in messages
    )


def to_messages(text: str) -> list[dict[str, str]]:
    """The inverse of `to_text`. Raises ValueError unless the text starts with a role line."""
    lead, *parts = _HEADER.split(text)
    if lead or not parts:
        raise ValueError("a chat prompt must start with a role line, such as '--- system ---'")
    return [
        {"role": role, "content": _TO_UNESCAPE.sub("", content)}
        for role, content in zip(parts[::2], parts[1::2], strict=True)
    ]
