"""Cases in JSON, JSON Lines and YAML."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from pytest_promptopt.prompts.sources import json_file
from pytest_promptopt.suite.cases_rows import BadRow, Row, fold

_LIST_NAMES = {"cases", "data", "examples", "items", "records", "rows", "test_cases", "tests"}
_NEXT_VALUE = re.compile(r"[^\s\ufeff]")


def read_json_lines(document: str) -> Iterator[Row]:
    values = list(_json_values(document))
    if len(values) == 1 and isinstance(values[0][1], list):
        return read_json(document)
    return _numbered(document, values)


def read_json(document: str) -> Iterator[Row]:
    values = list(_json_values(document))
    if len(values) != 1:
        return _numbered(document, values)
    keys, rows = _unwrapped(values[0][1])
    spans = json_file.items(document, keys)[:: 1 if isinstance(rows, list) else 2]
    return _numbered(document, zip((start for start, _ in spans), _listed(rows), strict=True))


def read_yaml(document: str) -> Iterator[Row]:
    from pytest_promptopt.prompts.sources import yaml_loader

    stream = yaml_loader.Stream(document, tags=False)
    rows = _unwrapped(stream.documents[0])[1] if len(stream.documents) == 1 else stream.documents
    numbered = zip(stream.lines(rows), _listed(rows), strict=False)
    return ((line, row) for line, row in numbered if row is not None)


def _unwrapped(value: Any) -> tuple[tuple[str, ...], Any]:
    """The cases and the key that they are under: a list, or a mapping from id to case."""
    if isinstance(value, dict):
        lists = [key for key, child in value.items() if isinstance(child, list)]
        named = [key for key in lists if fold(key) in _LIST_NAMES or len(value) == 1]
        if len(named) == 1:
            return (named[0],), value[named[0]]
        if all(isinstance(child, dict) for child in value.values()):
            return (), value
    if not isinstance(value, list):
        raise BadRow(1, "the file must hold a list of cases, alone or under the key 'cases'")
    return (), value


def _listed(rows: Any) -> list[Any]:
    return rows if isinstance(rows, list) else [{"id": key} | row for key, row in rows.items()]


def _json_values(document: str) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    end = 0
    while found := _NEXT_VALUE.search(document, end):
        start = found.start()
        try:
            value, end = decoder.raw_decode(document, start)
        except ValueError as error:
            line = document.count("\n", 0, start) + 1
            # The parser notices a cut-off line only on the next one.
            whole_file = document[start] == "[" or document.startswith("{\n", start)
            line = getattr(error, "lineno", line) if whole_file else line
            raise BadRow(line, f"this is not valid JSON ({getattr(error, 'msg', error)})") from None
        yield start, value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(values := dict(pairs)) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"an object has '{max(names, key=names.count)}' twice")
    return values


def _numbered(document: str, values: Iterable[tuple[int, Any]]) -> Iterator[Row]:
    line, counted = 1, 0
    for position, value in values:
        line, counted = line + document.count("\n", counted, position), position
        yield line, value
