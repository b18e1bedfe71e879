"""The app's constant that `attr=` names, and the assignment that it comes from."""

import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_promptopt.errors import PromptoptError

_MISSING = object()


@dataclass(frozen=True)
class Constant:
    module: ModuleType
    names: tuple[str, ...]  # Attributes, or keys of a dictionary.

    @property
    def holder(self) -> Any:
        return Constant(self.module, self.names[:-1]).value

    @property
    def value(self) -> Any:
        value: Any = self.module
        for name in self.names:
            if isinstance(value, Mapping):
                value = value.get(name, _MISSING)
            else:
                value = getattr(value, name, _MISSING)
        return value

    @property
    def path(self) -> Path:
        return Path(getattr(self.module, "__file__", None) or self.module.__name__)

    def __str__(self) -> str:
        return ".".join([self.module.__name__, *self.names])


def find(attr: str) -> Constant:
    name, *names = attr.replace(":", ".").split(".")
    if not name or not names:
        raise PromptoptError(f'attr="{attr}" must name a module and a constant: "app.bot.SYSTEM".')
    try:
        module = import_module(name)
        while len(names) > 1 and hasattr(module, "__path__"):
            name = f"{module.__name__}.{names[0]}"
            try:
                module, names = import_module(name), names[1:]
            except ModuleNotFoundError as error:
                if error.name != name or not hasattr(module, names[0]):
                    raise
                break
    except Exception as error:
        raise PromptoptError(
            f'attr="{attr}": importing {name} failed with {type(error).__name__}: {error}. '
            "The tests must be able to import it; see pytest's `pythonpath` setting."
        ) from None
    constant = Constant(module, tuple(names))
    if constant.value is _MISSING:
        raise PromptoptError(
            f'attr="{attr}": {module.__name__} has no {".".join(names)}. Check the spelling.'
        )
    return constant


def origin(constant: Constant, hops: int = 20) -> Constant:
    """Follow imports, aliases and base classes to where the value is first assigned."""
    step = _step_back(constant) if hops else None
    return origin(step, hops - 1) if step and step.value is constant.value else constant


def _step_back(constant: Constant) -> Constant | None:
    import ast

    from pytest_promptopt.prompts.sources import documents, python_file

    holder, (first, *rest) = constant.holder, constant.names
    if rest and isinstance(holder, ModuleType):
        return Constant(holder, (rest[-1],))
    if rest and not isinstance(holder, Mapping):
        bases = (holder if isinstance(holder, type) else type(holder)).__mro__
        base = next((base for base in bases if rest[-1] in vars(base)), None)
        if base and base.__module__ in sys.modules:
            step = Constant(sys.modules[base.__module__], (*base.__qualname__.split("."), rest[-1]))
            if step != constant:
                return step
    try:
        tree = python_file.parse(documents.decode(constant.path.read_bytes(), constant.path))
    except (OSError, ValueError, PromptoptError):
        return None
    if values := list(python_file.assignments(tree, ".".join(constant.names))):
        alias = ast.unparse(values[-1]).split(".")
        return (
            Constant(constant.module, tuple(alias)) if all(map(str.isidentifier, alias)) else None
        )
    for node in python_file.statements(tree):
        if isinstance(node, ast.ImportFrom):
            relative = "." * node.level + (node.module or "")
            package = constant.module.__package__ or constant.module.__name__
            module = sys.modules.get(resolve_name(relative, package))
            for name in node.names:
                if module and (name.asname or name.name) in (first, "*"):
                    step = Constant(module, (first if name.name == "*" else name.name, *rest))
                    if step.value is constant.value:
                        return step
    return None


def is_installed(path: str) -> bool:
    return (
        "site-packages" in path or "dist-packages" in path or path.startswith(_standard_library())
    )


@cache
def _standard_library() -> str:
    return sysconfig.get_path("stdlib")
