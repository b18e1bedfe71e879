"""A user's file as text with LF line ends, and back with its own encoding and line ends."""

import json
import os
from pathlib import Path

from pytest_promptopt.errors import PromptoptError

MB = 1_000_000


def read(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as stream:
            data = stream.read(limit + 1)
    except OSError as error:
        raise PromptoptError(
            f"Could not read {os.path.normpath(path)}: {error.strerror}. "
            "A relative path starts at the Python file that names it."
        ) from None
    if len(data) > limit:
        raise PromptoptError(f"{path} is over the limit of {limit // MB} MB. Split it.")
    return data


def decode(data: bytes, path: Path) -> str:
    try:
        return unix(data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError as error:
        line = len(data[: error.start + 1].splitlines())
        raise PromptoptError(
            f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8 "
            '(in Excel, as "CSV UTF-8").'
        ) from None


def unix(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def encode(document: str, like: bytes) -> bytes:
    """The bytes of an edit of the file `like`. Lines around the edit keep their own ends."""
    encoding = json.detect_encoding(like)
    # Unlike str, bytes split at CR and LF alone.
    old = like.decode(encoding).encode().splitlines(keepends=True)
    new = document.encode().splitlines(keepends=True)
    ends = [line[len(line.rstrip(b"\r\n")) :] for line in old]
    usual = max((b"\n", b"\r\n", b"\r"), key=ends.count)
    plain = [line.replace(end, b"\n") if end else line for line, end in zip(old, ends, strict=True)]
    head, tail = shared_ends(plain, new)
    changed = b"".join(new[head : len(new) - tail]).replace(b"\n", usual)
    return b"".join([*old[:head], changed, *old[len(old) - tail :]]).decode().encode(encoding)


def shared_ends(old: list[bytes] | list[str], new: list[bytes] | list[str]) -> tuple[int, int]:
    """How many items two lists share at their start and, apart from those, at their end."""
    most = min(len(old), len(new))
    tail = next((n for n in range(most) if old[-1 - n] != new[-1 - n]), most)
    return next((n for n in range(most - tail) if old[n] != new[n]), most - tail), tail
