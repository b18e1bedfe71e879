"""Recorded replies: JSON Lines that hold hashes of requests, never their text."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.models.call import Answer, Purpose

FORMAT = 1
ACCEPT = "pytest --promptopt-accept"


class Damaged(PromptoptError):
    """A snapshot that does not read, and that accepting repairs."""


class Recorded(Struct, frozen=True, omit_defaults=True, kw_only=True):
    test: str = ""  # The test's name within its file; empty in a recording of a whole run.
    step: int = 0
    purpose: Purpose = "task"
    key: str
    parts: str = ""  # Short hashes of the request's parts, to say which one differs on a miss.
    answer: Answer


class _Header(Struct):
    format: int


_decode = msgspec.json.Decoder(Recorded).decode


def check_format(version: object, where: object) -> None:
    if not isinstance(version, int):
        raise ValueError("it has no format version")
    if version > FORMAT:
        raise PromptoptError(
            f"{where} has format {version}, and this pytest-promptopt reads up to {FORMAT}. "
            "Upgrade pytest-promptopt."
        )


def parse_calls(data: bytes, where: object, *, salvage: bool = False) -> list[Recorded]:
    """Read a recording. With `salvage`, pass over the lines that do not read."""
    calls = []
    for number, line in enumerate(data.removeprefix(b"\xef\xbb\xbf").splitlines() or [b""], 1):
        try:
            if number == 1:
                check_format(msgspec.json.decode(line, type=_Header).format, where)
            elif line.strip():
                calls.append(_decode(line))
        except ValueError as error:
            if not salvage:
                raise Damaged(
                    f"{where}, line {number}, is damaged or badly merged ({error}). "
                    f"Repair it: {ACCEPT}"
                ) from None
    return calls


def format_calls(calls: Iterable[Recorded]) -> bytes:
    timeless = (
        msgspec.structs.replace(call, answer=msgspec.structs.replace(call.answer, seconds=None))
        for call in sorted(calls, key=lambda call: (call.test, call.step, call.key))
    )
    return msgspec.json.Encoder().encode_lines([_Header(FORMAT), *timeless])
