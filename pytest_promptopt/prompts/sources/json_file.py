"""One value in a JSON file."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pytest_promptopt.prompts.sources import syntax
from pytest_promptopt.prompts.sources.syntax import Keys, Span

_PUNCTUATION = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class JsonFile:
    def load(self, document: str, keys: Keys) -> Any:
        return syntax.dig(json.loads(document), keys)

    def drafts(self, document: str, keys: Keys, text: str) -> Iterator[str]:
        escaped = document.isascii() and "\\u" in document
        yield syntax.splice(document, span(document, keys), json.dumps(text, ensure_ascii=escaped))

    def insert(self, document: str, keys: Keys, index: int, role: str) -> str:
        return syntax.insert_item(document, items(document, keys), index, role)

    def remove(self, document: str, keys: Keys, index: int) -> str:
        return syntax.remove_item(document, items(document, keys), index)


def span(document: str, keys: Keys) -> Span:
    """Where a value stands in a valid document."""
    if not keys:
        return len(document) - len(document.lstrip()), len(document.rstrip())
    inside = items(document, keys[:-1])
    if isinstance(keys[-1], int):
        return inside[keys[-1]]
    names = [json.loads(document[start:end]) for start, end in inside[::2]]
    return dict(zip(names, inside[1::2], strict=True))[keys[-1]]


def items(document: str, keys: Keys) -> list[Span]:
    """The items of a list, or an object's names and values in turn."""
    position = span(document, keys)[0] + 1
    found = []
    while (gap := _PUNCTUATION.match(document, position)) and document[gap.end()] not in "]}":
        position = _DECODER.raw_decode(document, gap.end())[1]
        found.append((gap.end(), position))
    return found
