"""Recorded replies: JSON Lines that hold hashes of requests, never their text."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.models.call import Answer, Purpose

FORMAT = 1
ACCEPT = "pytest --promptopt-accept"
# A large reply that many tests share, such as a fixture's embeddings, is written once a file.
_LARGE = 2000
_ELSEWHERE = Answer("", "see_other_line")


class Damaged(PromptoptError):
    """A snapshot that does not read, and that accepting repairs."""


class Recorded(Struct, frozen=True, omit_defaults=True, kw_only=True, gc=False):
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
    if any(call.answer == _ELSEWHERE for call in calls):
        answers = {call.key: call.answer for call in calls if call.answer != _ELSEWHERE}
        return [replace(call, answer=answers[call.key]) for call in calls if call.key in answers]
    return calls


def format_calls(calls: Iterable[Recorded]) -> bytes:
    lines: list[Struct] = [_Header(FORMAT)]
    large: set[str] = set()
    for call in sorted(calls, key=lambda call: (call.test, call.step, call.key)):
        answer = _ELSEWHERE if call.key in large else replace(call.answer, seconds=None)
        lines.append(replace(call, answer=answer))
        if len(msgspec.json.encode(answer)) > _LARGE:
            large.add(call.key)
    return msgspec.json.Encoder().encode_lines(lines)
