"""Describing a failure in the same words on every run and every machine."""

import ast
import hashlib
import json
import re
import socket
import traceback
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.models.faults import redact
from pytest_promptopt.models.reply import Reply

MAX_MESSAGE = 4000
_ADDRESS = re.compile(r"(?<= at )0x[0-9a-fA-F]+|(?<= id=')\d+")
_ESCAPE = re.compile(r"\x1b\[[0-9;]*m")
# pytest's notes on how a value came about quote the call, and with it the whole prompt.
_EXPLAINS_CALL = re.compile(r"^ \+( +)(?:where|and) .*= llm\b.*(?:\n \+\1 +.*)*\n?", re.MULTILINE)
_CLIENT_ERRORS = re.compile(r"ConnectError|ConnectTimeout|ReadTimeout|APIConnectionError")
_NO_KEY = re.compile(r"api_key|Could not resolve authentication|AuthenticationError|credentials")
_PACKAGE = str(Path(__file__).parent.parent)


def message_of(error: BaseException) -> str:
    if isinstance(error, PromptoptError):
        return str(error)
    try:
        text = str(error)
    except Exception:
        text = ""
    if isinstance(error, AssertionError) and text:
        return _EXPLAINS_CALL.sub("", text).rstrip()
    return f"{type(error).__name__}: {text}".removesuffix(": ")


def steady(text: str, root: Path, base_temp: str | None) -> str:
    if base_temp:
        text = re.sub(re.escape(base_temp) + r"[/\\][\w.-]+", "<tmp>", text)
    if root.name:
        text = text.replace(str(root), "<root>")
    text = _ADDRESS.sub("...", _ESCAPE.sub("", redact(text)))
    return text[:MAX_MESSAGE].encode("utf-8", "replace").decode()


def is_unreachable(error: BaseException) -> bool:
    """A network or sign-in error from a client that we do not see into."""
    for cause in [] if isinstance(error, AssertionError) else _chain(error):
        kind = type(cause)
        if isinstance(cause, ConnectionError | socket.gaierror):
            return True
        if _CLIENT_ERRORS.fullmatch(kind.__name__):
            return True
        frames = [frame for frame, _ in traceback.walk_tb(cause.__traceback__)]
        raised_in = frames[-1].f_globals.get("__name__", "").partition(".")[0] if frames else ""
        if raised_in in ("openai", "anthropic", "litellm") and _NO_KEY.search(repr(cause)):
            return True
    return False


def is_timeout(error: BaseException) -> bool:
    """Python's own, or pytest-timeout's."""
    return any(
        isinstance(cause, TimeoutError) or message_of(cause).startswith("Failed: Timeout")
        for cause in _chain(error)
    )


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def fingerprint(error: BaseException, test_file: Path, root: Path) -> str:
    """Names the failing statement by its code, so that moving or reformatting it changes nothing.

    It covers the test's own statement and the innermost one in the project, such as a helper's.
    """
    places = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)]
    own = [place for place in places if _is_own(place[0], test_file, root)]
    return digest([_statement(*place) for place in own[:1] + own[-1:]])


def forget_sources() -> None:
    _statement.cache_clear()
    _statements.cache_clear()


def digest(parts: list[str]) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:8]


@cache
def _is_own(filename: str, test_file: Path, root: Path) -> bool:
    path = Path(filename)
    foreign = "site-packages" in path.parts or filename.startswith(_PACKAGE)
    return path == test_file or (path.is_relative_to(root) and not foreign)


@cache
def _statement(filename: str, line: int) -> str:
    around = [n for n in _statements(filename) if n.lineno <= line <= (n.end_lineno or n.lineno)]
    if not around:
        return ""
    functions = [n for n in around if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)]
    code = _code(around[-1])
    scope = ast.walk(functions[-1]) if functions else iter(())
    earlier = (n for n in scope if isinstance(n, ast.stmt) and n.lineno < around[-1].lineno)
    return f"{code}#{sum(_code(n) == code for n in earlier)}"


def _code(statement: ast.stmt) -> str:
    """Only the words: each Python version quotes and brackets in its own way."""
    node = statement.test if isinstance(statement, ast.Assert) else statement
    return re.sub(r"""[\s'"()\\]""", "", ast.unparse(node).partition("\n")[0])


@cache
def _statements(filename: str) -> list[ast.stmt]:
    try:
        tree = ast.parse(Path(filename).read_bytes())
    except (OSError, SyntaxError):
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]


def expected_reply(left: object, right: object, reply: str) -> str | None:
    """The side of a failed `==` that does not come from the reply."""

    def is_from_reply(side: object) -> bool:
        return isinstance(side, str) and side.strip().casefold() in reply.casefold()

    swapped = isinstance(right, Reply) or (is_from_reply(right) and not is_from_reply(left))
    expected = left if swapped else right
    try:
        return (
            str(expected) if isinstance(expected, str) else json.dumps(expected, ensure_ascii=False)
        )
    except (TypeError, ValueError):
        return None
