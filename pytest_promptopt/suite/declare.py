"""`prompt` and `choice`: declaring the texts that the tests depend on."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from pytest_promptopt.rollouts import internals

Text = str | Sequence[Mapping[str, Any]]
File = str | os.PathLike[str]


@dataclass(eq=False, kw_only=True)
class Declaration:
    text: Text | None
    file: File | None
    attr: str | None
    keep: tuple[str, ...] = ()
    guidance: str = ""
    max_chars: int | None = None
    tests: str | None = None
    options: tuple[str, ...] = ()
    owner: Path = Path()  # The Python file that declares it,
    scope: Mapping[str, Any] | None = None  # and the variables of that module or class.
    fixture: object = None

    def variable(self) -> str | None:
        return next((n for n, value in (self.scope or {}).items() if value is self.fixture), None)


def prompt(
    text: Text | None = None,
    *,
    file: File | None = None,
    attr: str | None = None,
    keep: str | Sequence[str] = (),
    guidance: str = "",
    max_chars: int | None = None,
    tests: str | None = None,
) -> Any:
    """Return a fixture, named by the variable it is assigned to, whose value is a `Prompt`.

    The prompt is `text`, or lives in `file` (relative to this file) or in the constant `attr`.
    A rewrite keeps each phrase in `keep`, follows `guidance` and stays within `max_chars`.
    `tests` is a glob of the ids of tests that use the prompt without asking for the fixture.
    """
    __tracebackhide__ = True
    phrases = (keep,) if isinstance(keep, str) else tuple(keep)
    if max_chars is not None and (not isinstance(max_chars, int) or max_chars < 1):
        _refuse(f"max_chars must be a positive whole number, not {max_chars!r}.")
    if not isinstance(tests, str | None):
        _refuse(f"tests must be one glob of test ids, such as 'tests/test_bot.py::*': {tests!r}")
    return _fixture(
        Declaration(
            text=text,
            file=file,
            attr=attr,
            keep=phrases,
            guidance=guidance,
            max_chars=max_chars,
            tests=tests,
        )
    )


def choice(
    text: str | None = None,
    *,
    file: File | None = None,
    attr: str | None = None,
    options: Sequence[str],
    tests: str | None = None,
) -> Any:
    """Like `prompt`, for a text that is one of a few `options`: see `--promptopt=choose`."""
    __tracebackhide__ = True
    texts = not isinstance(options, str) and all(isinstance(option, str) for option in options)
    if not texts or len(set(options)) < 2:
        _refuse(f"options must be two or more different strings, such as ['1', '5']: {options!r}")
    distinct = tuple(dict.fromkeys(options))
    return _fixture(Declaration(text=text, file=file, attr=attr, options=distinct, tests=tests))


def _fixture(declaration: Declaration) -> Any:
    __tracebackhide__ = True
    if (declaration.text is None) == (declaration.file is None and declaration.attr is None):
        _refuse("Give the text itself, or else where it lives with file= or attr=.")
    caller = sys._getframe(2)
    declaration.owner = Path(caller.f_globals["__file__"]).absolute()
    declaration.scope = caller.f_locals

    def in_module() -> Any:
        """A prompt under test."""
        from pytest_promptopt.suite.tracer import ACTIVE

        return ACTIVE[-1].prompt_for(declaration) if ACTIVE else None

    def in_class(self: object) -> Any:
        """A prompt under test."""
        return in_module()

    function: Any = in_class if "__qualname__" in caller.f_locals else in_module
    declaration.fixture = pytest.fixture(internals.ours(function, declaration))
    return declaration.fixture


def _refuse(message: str) -> None:
    __tracebackhide__ = True
    raise pytest.Collector.CollectError(message)
