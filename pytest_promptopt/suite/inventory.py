"""Which of the collected tests use a model, and which prompts they use."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import pytest

from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.prompts import sources
from pytest_promptopt.rollouts import internals
from pytest_promptopt.suite.declare import Declaration

_PLUMBING = ("_pytest.", "anyio.", "pytest_asyncio.", "xdist.")
NO_TESTS = (
    "No test uses a prompt. If -k, -m or a path did not leave them out, declare one in "
    "conftest.py, as in "
    '`triage = promptopt.prompt("...")`, and name it among the arguments of a test.'
)


@dataclass(eq=False)
class LivePrompt:
    id: str
    name: str
    declaration: Declaration
    source: sources.Source

    @property
    def ending(self) -> str:
        """What follows a choice in its file, and is no part of the option: a final newline."""
        text, options = self.source.text, self.declaration.options
        return text[len(text.rstrip()) :] if options and text not in options else ""

    @property
    def options(self) -> tuple[str, ...]:
        """Each as it would be written back."""
        return tuple(option + self.ending for option in self.declaration.options)


@dataclass(eq=False, slots=True)
class Tracked:
    id: str
    item: pytest.Item
    prompts: list[LivePrompt]
    wide_fixtures: list[pytest.FixtureDef[Any]]
    required: bool = False
    split: Literal["train", "holdout"] | None = None
    serial: bool = False

    @property
    def parameters(self) -> dict[str, Any]:
        callspec = getattr(self.item, "callspec", None)
        return callspec.params if callspec else {}


class Inventory:
    def __init__(self, session: pytest.Session) -> None:
        self.prompts: dict[str, LivePrompt] = {}
        self.tests: dict[str, Tracked] = {}
        self.by_item: dict[pytest.Item, Tracked] = {}
        self.file_id = cache(self._file_id)
        self._items = session.items
        self._root = session.config.rootpath
        self._opened: dict[Declaration, LivePrompt] = {}
        self.declared = names = dict(_declarations(session))
        self.attached = sorted((d for d in names if d.tests), key=names.__getitem__)
        for item in session.items:
            if markings := self.markings(item):
                self.track(item, markings)

    def id_of(self, item: pytest.Item) -> str:
        return f"{self.file_id(item.path)}::{item.nodeid.partition('::')[2]}"

    def find(self, test: str) -> Tracked | None:
        """Also one that asks for its fixtures only as it runs."""
        if test in self.tests:
            return self.tests[test]
        items = (item for item in self._items if self.id_of(item) == test)
        return next((self.track(item, []) for item in items), None)

    def markings(self, item: pytest.Item) -> list[object]:
        """Truthy if the test uses a model or a prompt. It holds the prompts' declarations."""
        asked = [
            m for each in internals.fixture_definitions(item) if (m := internals.marking(each))
        ]
        return asked + [d for d in self.attached if _matches(self.id_of(item), d.tests or "")]

    def track(self, item: pytest.Item, markings: list[object]) -> Tracked:
        declarations = dict.fromkeys(m for m in markings if isinstance(m, Declaration))
        wide = [each for each in internals.fixture_definitions(item) if _is_wide(each)]
        test = Tracked(self.id_of(item), item, list(map(self.open, declarations)), wide)
        for marker in reversed(list(item.iter_markers("promptopt"))):
            _mark(test, marker)
        self.tests[test.id] = self.by_item[item] = test
        return test

    def prompt_id(self, declaration: Declaration) -> str:
        name = declaration.variable() or self.declared.get(declaration, "prompt")
        return f"{self.file_id(declaration.owner)}::{name}"

    def open(self, declaration: Declaration) -> LivePrompt:
        if declaration not in self._opened:
            prompt_id = self.prompt_id(declaration)
            name = prompt_id.rpartition("::")[2]
            if any(prompt_id.casefold() == other.casefold() for other in self.prompts):
                raise PromptoptError(f"Two prompts share the name {prompt_id}. Rename one.")
            source = sources.open_source(
                declaration.owner,
                name,
                text=declaration.text,
                file=declaration.file and os.fspath(declaration.file),
                attr=declaration.attr,
            )
            prompt = LivePrompt(prompt_id, name, declaration, source)
            self._opened[declaration] = self.prompts[prompt_id] = prompt
        return self._opened[declaration]

    def _file_id(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._root)).as_posix()


def _declarations(session: pytest.Session) -> Iterator[tuple[Declaration, str]]:
    """Those that pytest can see, each with its fixture's name."""
    plugins = session.config.pluginmanager.get_plugins()
    parents = {item.parent for item in session.items if item.parent}
    holders = {getattr(node, "obj", None) for parent in parents for node in parent.listchain()}
    modules = [plugin for plugin in plugins if isinstance(plugin, ModuleType)]
    for holder in filter(None, {*modules, *holders}):
        for name, value in vars(holder).items():
            if isinstance(declaration := internals.marking_of_fixture(value), Declaration):
                yield declaration, name


def _is_wide(fixture: pytest.FixtureDef[Any]) -> bool:
    """It outlives a test, and is the project's own."""
    return fixture.scope != "function" and not fixture.func.__module__.startswith(_PLUMBING)


def _matches(test: str, glob: str) -> bool:
    """A glob may leave out the folders, the file, the test's name or its parameters."""
    return any(fnmatchcase(test, pattern) for pattern in _patterns(glob))


@cache
def _patterns(glob: str) -> list[str]:
    glob = re.sub(r"\[", "[[]", glob.rstrip("/"))  # In an id, a bracket starts the parameters.
    starts, ends = ("", "*/", "*::"), ("", "/*", "::*", "[[]*")
    return [start + glob + end for start in starts for end in ends]


def _mark(test: Tracked, marker: pytest.Mark) -> None:
    allowed = {"required": (True, False), "serial": (True, False), "split": ("train", "holdout")}
    for name, value in [*marker.kwargs.items(), *(("", arg) for arg in marker.args)]:
        if value not in allowed.get(name, ()):
            raise PromptoptError(
                f"{test.id}: the promptopt marker takes required=True, serial=True and "
                f"split='train' or 'holdout', not {f'{name}=' * bool(name)}{value!r}."
            )
        setattr(test, name, value)


@cache
def relative_id(prompt_id: str, test_file: str) -> str:
    """As results name a prompt, so that they hold wherever the root folder is."""
    return posixpath.relpath(prompt_id, posixpath.dirname(test_file) or ".")


def listing(tests: Sequence[str], limit: int = 20) -> str:
    more = [f"and {len(tests) - limit:,} more"] if len(tests) > limit else []
    return "".join(f"\n  {test}" for test in [*tests[:limit], *more])
