"""The app's constant that `attr=` names, and the assignment that it comes from."""

import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_promptopt.errors import PromptoptError

MISSING = object()


@dataclass(frozen=True)
class Constant:
    module: ModuleType
    names: tuple[Any, ...]  # Attributes, or keys of a dictionary or list.

    @property
    def holder(self) -> Any:
        return Constant(self.module, self.names[:-1]).value

    @property
    def value(self) -> Any:
        value: Any = self.module
        for name in self.names:
            if isinstance(value, Mapping):
                value = value.get(name, MISSING)
            elif isinstance(value, list) and isinstance(name, int):
                value = value[name] if name < len(value) else MISSING
            else:
                value = getattr(value, str(name), MISSING)
        return value

    @property
    def path(self) -> Path:
        return Path(getattr(self.module, "__file__", None) or self.module.__name__)

    @property
    def name(self) -> str:
        return ".".join(map(str, self.names))

    def __str__(self) -> str:
        return f"{self.module.__name__}.{self.name}"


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
    if constant.value is MISSING:
        raise PromptoptError(
            f'attr="{attr}": {module.__name__} has no {".".join(names)}. Check the spelling.'
        )
    return constant


def is_installed(path: str) -> bool:
    return (
        "site-packages" in path or "dist-packages" in path or path.startswith(_standard_library())
    )


@cache
def _standard_library() -> str:
    return sysconfig.get_path("stdlib")
