"""`cases(path)`: one test for each row of a file."""

import hashlib
import os
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
import pytest

from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.prompts.sources import documents
from pytest_promptopt.suite import cases_records, cases_tables
from pytest_promptopt.suite.cases_rows import BadRow, Case, Row, fold

MAX_FILE = 50 * documents.MB
MAX_CASES = 200_000
_READERS = {
    ".csv": cases_tables.read,
    ".tsv": cases_tables.read,
    ".json": cases_records.read_json,
    ".jsonl": cases_records.read_json_lines,
    ".ndjson": cases_records.read_json_lines,
    ".yaml": cases_records.read_yaml,
    ".yml": cases_records.read_yaml,
}
# Whole words of letters alone, so that no address or number reaches a log through an id.
_WORD = re.compile(r"(?<!\S)[\"(]?([a-z]{1,12})(?:'[a-z]+)?[.,:;!?\")]*(?=\s)")
_UNSAFE = re.compile(r"[^A-Za-z0-9_.-]+")


def cases(path: str | os.PathLike[str]) -> pytest.MarkDecorator:
    """Parametrize `case` with each row of a CSV, TSV, JSON, JSON Lines or YAML file.

    The path is relative to the calling file. A row is a dictionary from column to value.
    """
    caller = Path(sys._getframe(1).f_globals.get("__file__", ""))
    try:
        found = load(Path(os.path.normpath(caller.parent / path)))
    except PromptoptError as error:
        raise pytest.Collector.CollectError(str(error)) from None  # Shown without a traceback.
    return pytest.mark.parametrize("case", list(found.values()), ids=list(found))


def load(path: Path) -> dict[str, Case]:
    """The cases in a file, by id."""
    if not (reader := _READERS.get(path.suffix.lower())):
        raise PromptoptError(f"{path}: save the cases as one of {', '.join(_READERS)}.")
    document = documents.decode(documents.read(path, MAX_FILE), path)
    try:
        found = _identified(reader(document), path)
    except (ValueError, RecursionError) as error:
        raise PromptoptError(f"{path}, {error}.") from None
    if not found:
        raise PromptoptError(f"{path} holds no cases. Add a row.")
    return found


def _identified(rows: Iterable[Row], path: Path) -> dict[str, Case]:
    found: dict[str, Case] = {}
    lines: dict[str, int] = {}
    repeats: Counter[str] = Counter()
    for line, row in rows:
        if not isinstance(row, dict):
            raise BadRow(line, "a case must have named values, such as text and expected")
        if len(found) == MAX_CASES:
            raise BadRow(line, f"this is over the limit of {MAX_CASES:,} cases. Split the file")
        values = {fold(key): value for key, value in row.items() if value not in ("", None)}
        if not values:
            continue
        if "id" in values:
            name = _given_id(str(values["id"]).strip())
            if lines.setdefault(name, line) != line or name in found:
                raise BadRow(line, f"the id '{name}' is also on line {lines[name]}. Change one")
        else:
            name = _derived_id(values)
            if name in found:
                repeats[name] += 1
                name += f"-{repeats[name] + 1}"
        found[name] = case = Case(row)
        case.file = path
    return found


def _given_id(given: str) -> str:
    safe = _UNSAFE.sub("-", _unaccented(given))
    if given.isascii() and len(given) <= 60:
        return safe
    return f"{safe[:24].strip('-') or 'case'}-{_digest(given.encode())}"


def _derived_id(values: dict[str, Any]) -> str:
    texts = sorted(value for value in values.values() if isinstance(value, str))
    longest = max(texts, key=len, default="")
    words = _WORD.findall(_unaccented((longest + " ")[:40]).lower())[:3]
    try:
        content = msgspec.json.encode(values, order="sorted")
    except (TypeError, UnicodeError):  # A nested key that is not text, or half an emoji.
        content = ascii(values).encode()
    return f"{'-'.join(words) or 'case'}-{_digest(content)}"


def _unaccented(text: str) -> str:
    return (
        text
        if text.isascii()
        else re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))
    )


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=4).hexdigest()
