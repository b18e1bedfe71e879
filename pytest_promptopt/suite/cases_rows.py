"""One row of a cases file."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from pytest_promptopt.errors import PromptoptError

Row = tuple[int, Any]  # The line on which it starts, and its values.


class BadRow(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


class NoColumn(PromptoptError, KeyError):
    """A mistake in the test or the file, so an error rather than the prompt's failure."""

    __str__ = PromptoptError.__str__


class Case(dict[str, Any]):
    """A row. `case["expected_queue"]` also finds the column "Expected Queue"."""

    __slots__ = ("file",)
    file: Path

    def __missing__(self, name: str) -> Any:
        for column, value in self.items():
            if fold(column) == fold(name):
                return value
        columns = ", ".join(map(repr, self))
        raise NoColumn(f"This case from {self.file} has no {name!r}, only {columns}.")

    def __contains__(self, name: object) -> bool:
        return fold(name) in map(fold, self)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


@cache
def fold(name: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(name).strip()).casefold()
