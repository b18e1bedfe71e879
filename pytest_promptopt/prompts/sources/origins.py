"""The assignment that a constant's value comes from."""

import ast
import sys
from collections.abc import Mapping
from importlib.util import resolve_name
from types import ModuleType

from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.prompts.sources import documents, python_file
from pytest_promptopt.prompts.sources.constants import MISSING, Constant


def is_literal(constant: Constant) -> bool:
    values = python_file.assignments(_tree(constant), constant.name)
    return any(isinstance(value, ast.Constant) for value in values)


def uses(built: Constant, constant: Constant, hops: int = 5) -> bool:
    """Whether one constant's assignment refers to another, directly or not."""
    home = origin(built)
    if home == origin(constant):
        return True
    names = {
        Constant(home.module, tuple(ast.unparse(node).split(".")))
        for value in python_file.assignments(_tree(home), home.name)
        for node in ast.walk(value)
        if isinstance(node, ast.Name | ast.Attribute)
    }
    texts = (name for name in names if type(name.value) is str)
    return hops > 0 and any(uses(name, constant, hops - 1) for name in texts)


def origin(constant: Constant, hops: int = 20) -> Constant:
    """Follow imports, aliases and base classes to where the value is first assigned."""
    step = _step_back(constant) if hops else None
    # Pydantic takes a field's default out of its class.
    same = step and (step.value is constant.value or step.value is MISSING)
    return origin(step, hops - 1) if step and same else constant


def _step_back(constant: Constant) -> Constant | None:
    holder, (first, *rest) = constant.holder, constant.names
    if rest and isinstance(holder, ModuleType):
        return Constant(holder, (rest[-1],))
    if rest and not isinstance(holder, Mapping):
        bases = (holder if isinstance(holder, type) else type(holder)).__mro__
        base = next((base for base in bases if rest[-1] in _declared(base)), None)
        if base and base.__module__ in sys.modules and "<" not in base.__qualname__:
            step = Constant(sys.modules[base.__module__], (*base.__qualname__.split("."), rest[-1]))
            if step != constant:
                return step
    tree = _tree(constant)
    if values := list(python_file.assignments(tree, constant.name)):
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


def _declared(kind: type) -> set[str]:
    return {*vars(kind), *vars(kind).get("__pydantic_fields__", ())}


def _tree(constant: Constant) -> ast.Module:
    try:
        return python_file.parse(documents.decode(constant.path.read_bytes(), constant.path))
    except (OSError, ValueError, PromptoptError):
        return ast.Module([], [])
