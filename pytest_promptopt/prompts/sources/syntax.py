"""What each kind of file provides, so that one value in it can be read and replaced."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, runtime_checkable

Keys = tuple[str | int, ...]
Span = tuple[int, int]


class Syntax(Protocol):
    """Documents have LF line ends. One that cannot be read raises ValueError."""

    def load(self, document: str, keys: Keys) -> Any:
        """The value that the keys lead to."""

    def drafts(self, document: str, keys: Keys, text: str) -> Iterator[str]:
        """The document with that string replaced, in each spelling that may hold the text.

        The most pleasant comes first. The caller takes the first that reads back exactly.
        """


@runtime_checkable
class Lists(Syntax, Protocol):
    """A kind of file that can also hold a list of messages."""

    def insert(self, document: str, keys: Keys, index: int, role: str) -> str:
        """Add an empty message to a list that has some."""

    def remove(self, document: str, keys: Keys, index: int) -> str:
        """Remove a message from a list that has others."""


def dig(value: Any, keys: Keys) -> Any:
    for key in keys:
        value = value[key]
    return value


def splice(document: str, span: Span, text: str) -> str:
    return document[: span[0]] + text + document[span[1] :]


def line_before(document: str, position: int) -> str:
    return document[document.rfind("\n", 0, position) + 1 : position]


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def insert_item(document: str, items: Sequence[Span], index: int, role: str) -> str:
    """Add a message to a list in brackets, which JSON, Python and YAML all spell alike."""
    item = json.dumps({"role": role, "content": ""})
    lead = line_before(document, items[-1][0])
    comma = ", " if lead.strip() else ",\n" + lead
    if index < len(items):
        return splice(document, (items[index][0],) * 2, item + comma)
    return splice(document, (items[-1][1],) * 2, comma + item)


def remove_item(document: str, items: Sequence[Span], index: int) -> str:
    if index + 1 < len(items):
        return splice(document, (items[index][0], items[index + 1][0]), "")
    return splice(document, (items[index - 1][1], items[index][1]), "")
