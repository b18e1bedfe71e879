"""The places where the project's modules keep values, found without running any of their code."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from pytest_promptopt.prompts.sources.constants import Constant, is_installed

_DEPTH = 5
_MOST_ITEMS = 1000  # Anything longer is data, not settings.
_TOOLS = {"_pytest", "logging", "pluggy", "pytest_promptopt", "unittest"}


@dataclass(frozen=True)
class Slot:
    holder: Any  # A dictionary, list or class, a function for its defaults, or a closure's cell.
    key: Any
    name: Constant | None = None  # Of a module's or a class's variable.

    def __hash__(self) -> int:
        return hash((id(self.holder), self.key))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Slot) and other.holder is self.holder and other.key == self.key

    def get(self) -> Any:
        try:
            if isinstance(self.holder, dict | list):
                return self.holder[self.key]
            if isinstance(self.key, int):
                return self.holder.__defaults__[self.key]
            return getattr(self.holder, self.key, None)
        except (LookupError, ValueError):
            return None

    def set(self, value: Any) -> None:
        if value is self.get():
            return
        if isinstance(self.holder, dict | list):
            self.holder[self.key] = value
        elif isinstance(self.key, int):
            old = self.holder.__defaults__
            self.holder.__defaults__ = (*old[: self.key], value, *old[self.key + 1 :])
        elif isinstance(self.holder, type):
            setattr(self.holder, self.key, value)
        else:
            object.__setattr__(self.holder, self.key, value)  # It may be frozen.


def project_modules(package: str) -> list[ModuleType]:
    """The modules that are not installed, and those of the app's package wherever it is."""
    return [
        module
        for name, module in sys.modules.copy().items()
        if type(module) is ModuleType
        and (top := name.partition(".")[0]) not in _TOOLS
        and (file := vars(module).get("__file__"))
        and (top == package or not is_installed(str(file)))
    ]


class Walk:
    """Calls `visit(value, make_slot)` for each value, going into each object once."""

    def __init__(self, visit: Callable[[Any, Callable[[], Slot]], None]) -> None:
        self._visit = visit
        self._seen: set[int] = set()

    def module(self, module: ModuleType, *, lists: bool) -> None:
        self._namespace(vars(module), module, (), 0, lists)

    def value(self, value: Any, depth: int = 0, lists: bool = True) -> None:
        if depth > _DEPTH or type(value) is str or id(value) in self._seen:
            return
        self._seen.add(id(value))
        for holder, key, child in _children(value, lists):
            self._visit(child, partial(Slot, holder, key))
            self.value(child, depth + 1, lists)

    def _namespace(
        self, holder: Any, module: ModuleType, path: tuple[str, ...], depth: int, lists: bool
    ) -> None:
        for name, value in list((vars(holder) if path else holder).items()):
            if name.startswith("__") and type(value) is not FunctionType:
                continue
            self._visit(value, partial(Slot, holder, name, Constant(module, (*path, name))))
            if not issubclass(type(value), type):
                self.value(value, depth, lists)
            elif value.__module__ == module.__name__ and id(value) not in self._seen:
                self._seen.add(id(value))
                self._namespace(value, module, (*path, name), depth, lists)


def _children(value: Any, lists: bool) -> Iterator[tuple[Any, Any, Any]]:
    kind = type(value)  # `isinstance` would wake lazy proxies, such as Django's settings.
    if issubclass(kind, dict):
        if dict.__len__(value) <= _MOST_ITEMS:
            yield from ((value, key, child) for key, child in list(dict.items(value)))
    elif kind is list:
        if lists and len(value) <= _MOST_ITEMS:
            yield from ((value, index, child) for index, child in enumerate(value))
    elif kind is FunctionType:
        yield from ((value, index, child) for index, child in enumerate(value.__defaults__ or ()))
        yield from _children(value.__kwdefaults__ or {}, lists)
        for cell in value.__closure__ or ():
            yield cell, "cell_contents", Slot(cell, "cell_contents").get()
    elif kind in (staticmethod, classmethod):
        yield from _children(value.__func__, lists)
    elif kind is partial:
        yield from _children(value.keywords, lists)
    elif not issubclass(kind, type | ModuleType) and _package(kind) not in _TOOLS:
        try:
            yield from _children(object.__getattribute__(value, "__dict__"), lists)
        except (AttributeError, TypeError):
            return


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]
