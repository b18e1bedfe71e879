"""The committed files under `__prompts__`: accepted texts, and how each test did with them."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Literal

import msgspec
import tomli  # Compiled, and three times as fast as tomllib: the gate reads every result.
from msgspec import Struct

from pytest_promptopt import files
from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.models.recordings import ACCEPT, FORMAT, Damaged, check_format

FOLDER = "__prompts__"
RESULTS = "results.toml"
CALLS = "calls.jsonl"
# Every line stands alone, so a union merge of two branches' new tests is right.
ATTRIBUTES = f"{CALLS} linguist-generated gitlab-generated merge=union\n{RESULTS} merge=union\n"
_WINDOWS_DEVICE = re.compile(r"(?i)con|prn|aux|nul|(com|lpt)\d")  # No file may have these names.


class Result(Struct, frozen=True, omit_defaults=True, gc=False):
    """How one test did when it was accepted."""

    result: Literal["passed", "failed"]
    score: float | None = None
    exception: str | None = None
    statement: str | None = None
    passes: int | None = None  # Of `samples`, when it was accepted with repeats.
    samples: int = 1
    prompts: tuple[str, ...] = ()  # Their ids, relative to the test's folder.
    model: str | None = None
    judge: str | None = None
    holdout: bool = False  # The search that wrote the accepted text never saw this test.

    @property
    def passed(self) -> bool:
        return self.result == "passed"


class _ResultsFile(Struct):
    tests: dict[str, Result]


def folder_of(python_file: str) -> PurePosixPath:
    """The folder that a Python file owns: `tests/__prompts__/test_a` for `tests/test_a.py`."""
    path = PurePosixPath(python_file)
    return path.parent / FOLDER / path.stem


def text_path(prompt_id: str) -> PurePosixPath:
    """Where `tests/conftest.py::triage` keeps its accepted text."""
    owner, _, name = prompt_id.rpartition("::")
    return folder_of(owner) / f"{name}{'-' * bool(_WINDOWS_DEVICE.fullmatch(name))}.txt"


def parse_text(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def parse_results(data: bytes, where: object) -> dict[str, Result]:
    """Results by test name: a test's id without its file."""
    try:
        document = tomli.loads(data.decode("utf-8-sig"))
        check_format(document.get("format"), where)
        return msgspec.convert(document, _ResultsFile).tests
    except ValueError as error:
        raise Damaged(
            f"{where} is damaged or badly merged ({error}). Repair it: {ACCEPT}"
        ) from None


def salvage_results(data: bytes) -> dict[str, Result]:
    """Every line that still reads. Where two branches disagree, the pass must still be met."""
    results: dict[str, Result] = {}
    for line in parse_text(data).split("\n"):
        try:
            found = msgspec.convert(tomli.loads(line), dict[str, Result])
        except ValueError:
            continue
        results |= {n: r for n, r in found.items() if r.passed or n not in results}
    return results


def format_results(results: Mapping[str, Result]) -> bytes:
    lines = [f"format = {FORMAT}", "", "[tests]"]
    for name, result in sorted(results.items()):
        fields = msgspec.to_builtins(result).items()
        lines.append(f"{_toml(name)} = {{ {', '.join(f'{k} = {_toml(v)}' for k, v in fields)} }}")
    return "\n".join([*lines, ""]).encode()


def _toml(value: object) -> str:
    # JSON's strings, numbers and lists are TOML's, but for this one control character.
    return msgspec.json.encode(value).decode().replace("\x7f", "\\u007f")


def read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise PromptoptError(f"Could not read {path}: {error.strerror}.") from None


def update(path: Path, data: bytes) -> bool:
    """Write a snapshot unless it differs only in line ends. Return whether it was written."""
    old = read(path)
    if old is not None and parse_text(old) == parse_text(data):
        return False
    files.write(path, data)
    return True
