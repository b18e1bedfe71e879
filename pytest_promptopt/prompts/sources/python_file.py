"""A literal in a Python file: the text given to `prompt(...)`, or a constant's value."""

import ast
import inspect
import re
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pytest_promptopt.prompts.sources import python_strings, syntax
from pytest_promptopt.prompts.sources.syntax import Keys, Span

_FUNCTIONS = {"dedent": textwrap.dedent, "cleandoc": inspect.cleandoc}
_METHODS = {"strip", "lstrip", "rstrip"}


@dataclass(frozen=True)
class PythonFile:
    name: str  # Dotted, inside a class.
    declaration: bool  # The name is assigned `prompt(literal)`, not the literal itself.

    def load(self, document: str, keys: Keys) -> Any:
        return evaluate(self._node(document, keys))

    def drafts(self, document: str, keys: Keys, text: str) -> Iterator[str]:
        node = inner = self._node(document, keys)
        while wrapped := _wrapped(inner):
            inner = wrapped
        span = _span(document, inner)
        old = document[span[0] : span[1]]
        lead = syntax.line_before(document, span[0])
        if inner is not node:
            for spelling in python_strings.padded(text, evaluate(inner), old):
                yield syntax.splice(document, span, spelling)
        # Where `dedent` or `strip` would change the text, they go too.
        for target in (span, _span(document, node)):
            for spelling in python_strings.spellings(text, old, lead):
                yield syntax.splice(document, target, spelling)

    def insert(self, document: str, keys: Keys, index: int, role: str) -> str:
        return syntax.insert_item(document, self._items(document, keys), index, role)

    def remove(self, document: str, keys: Keys, index: int) -> str:
        return syntax.remove_item(document, self._items(document, keys), index)

    def _items(self, document: str, keys: Keys) -> list[Span]:
        return [_span(document, item) for item in _parts(self._node(document, keys)).values()]

    def _node(self, document: str, keys: Keys) -> ast.expr:
        found = list(assignments(parse(document), self.name, in_classes=self.declaration))
        if self.declaration:
            found = [text for call in found if (text := _text_argument(call))]
        if len(found) != 1:
            raise ValueError(
                f"{self.name} is assigned more than once"
                if found
                else f"there is no plain assignment to {self.name}"
            )
        node = found[0]
        for key in keys:
            node = _parts(node)[key]
        return node


@lru_cache(maxsize=32)
def parse(document: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # Such as "\d" elsewhere in the file.
            return ast.parse(document.encode())  # As bytes, a coding comment is obeyed.
    except SyntaxError as error:
        raise ValueError(f"line {error.lineno}: {error.msg}") from None


def statements(scope: ast.AST) -> Iterator[ast.AST]:
    """The statements of a module or class, with those under `if`, `try` and `with`."""
    for node in ast.iter_child_nodes(scope):
        if not isinstance(node, ast.expr):
            yield node
            if not isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
                yield from statements(node)


def assignments(scope: ast.AST, name: str, *, in_classes: bool = False) -> Iterator[ast.expr]:
    first, _, rest = name.partition(".")
    for node in statements(scope):
        if isinstance(node, ast.ClassDef):
            if rest and node.name == first:
                yield from assignments(node, rest)
            elif in_classes:
                yield from assignments(node, name, in_classes=True)
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if any(isinstance(target, ast.Name) and target.id == name for target in targets):
                yield node.value


def evaluate(node: ast.expr) -> Any:
    """The value of a literal, without running any of the file's code."""
    match node:
        case ast.Constant(value):
            return value
        case ast.BinOp(left, ast.Add(), right):
            parts = evaluate(left), evaluate(right)
            if all(isinstance(part, str) for part in parts):
                return "".join(parts)
        case ast.Call(function, arguments) if inner := _wrapped(node):
            if (name := _last_name(function)) in _FUNCTIONS:
                return _FUNCTIONS[name](evaluate(inner))
            return getattr(evaluate(inner), name)(*map(evaluate, arguments))
    values = {key: evaluate(part) for key, part in _parts(node).items()}
    return list(values.values()) if isinstance(node, ast.List | ast.Tuple) else values


def _parts(node: ast.expr) -> dict[Any, ast.expr]:
    match node:
        case ast.List(items) | ast.Tuple(items):
            return dict(enumerate(items))
        case ast.Dict(keys, values):
            return {evaluate(key): value for key, value in zip(keys, values, strict=True) if key}
        case ast.Call(ast.Name("dict"), [], keywords):
            return {keyword.arg: keyword.value for keyword in keywords}
    kind = "an f-string" if isinstance(node, ast.JoinedStr) else "a computed value"
    shown = textwrap.shorten(ast.unparse(node), 60, placeholder=" ...")
    raise ValueError(f"line {node.lineno} holds {kind}, {shown}")


def _wrapped(node: ast.expr) -> ast.expr | None:
    """What `dedent(...)` or `.strip()` is applied to."""
    match node:
        case ast.Call(function, [argument], []) if _last_name(function) in _FUNCTIONS:
            return argument
        case ast.Call(ast.Attribute(value, method), _, []) if method in _METHODS:
            return value
    return None


def _last_name(node: ast.expr) -> str:
    return ast.unparse(node).rpartition(".")[2]


def _text_argument(node: ast.expr) -> ast.expr | None:
    if not isinstance(node, ast.Call):
        return None
    return next(iter(node.args + [k.value for k in node.keywords if k.arg == "text"]), None)


def _span(document: str, node: ast.expr) -> Span:
    starts = [0, *(match.end() for match in re.finditer("\n", document))]

    def position(line: int, byte: int) -> int:
        start = starts[line - 1]
        return start + len(document[start : start + byte].encode()[:byte].decode())

    assert node.end_lineno and node.end_col_offset
    return position(node.lineno, node.col_offset), position(node.end_lineno, node.end_col_offset)
