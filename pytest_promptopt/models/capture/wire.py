"""What the providers' formats have in common."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import msgspec

from pytest_promptopt.models.call import Answer, Message

Json = dict[str, Any]
DONE: Json = {"type": "[DONE]"}  # Stands for the last line of a chat stream, which is not JSON.


class Api(Protocol):
    """One wire format. A response is stored whole, however it arrived."""

    def split(self, asked: Json, /) -> tuple[list[Message], Json]:
        """A request's conversation in OpenAI's chat shape, and the rest of its body."""

    def read(self, body: Json, /) -> Answer:
        """The readable part of a response."""

    def strip(self, body: Json, /) -> Json:
        """The response without times, or anything that it repeats from the request."""

    def restore(self, stored: Json, asked: Json, /) -> Json:
        """The inverse of `strip`."""


class Stream(Protocol):
    def fold(self, events: list[Json], /) -> Json | None:
        """The response that these events add up to, or None if they stop short."""

    def unfold(self, body: Json, /) -> Iterator[Json]:
        """Events that add up to this response."""


def omit(mapping: Json, *names: str) -> Json:
    return {name: value for name, value in mapping.items() if name not in names}


def tool_call(id: str, name: str, arguments: str) -> Json:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def words(text: str) -> list[str]:
    """Pieces to stream, since an app may count on getting more than one."""
    return re.findall(r"\s*\S{1,16}|\s+", text)


def parse_events(data: bytes) -> list[Json]:
    blocks = re.split(rb"\n\n+", b"\n".join(data.splitlines()))
    payloads = (b"\n".join(re.findall(rb"(?m)^data: ?(.*)", block)).strip() for block in blocks)
    return [DONE if text == b"[DONE]" else msgspec.json.decode(text) for text in payloads if text]


def format_events(events: Iterable[Json]) -> bytes:
    def lines(event: Json) -> bytes:
        if event is DONE:
            return b"data: [DONE]\n\n"
        name = f"event: {event['type']}\n" if "type" in event else ""
        return b"%bdata: %b\n\n" % (name.encode(), msgspec.json.encode(event))

    return b"".join(map(lines, events))
