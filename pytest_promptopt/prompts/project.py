"""Finding a project's snapshots without pytest, and whose they are."""

import os
import posixpath
from pathlib import Path, PurePosixPath

from pytest_promptopt import files
from pytest_promptopt.prompts import snapshots

# What marks pytest's rootdir, and failing those the top of the checkout.
_SETTINGS = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "pyproject.toml")
_MARKS = (files.STATE, *_SETTINGS, "tox.ini", "setup.cfg", "setup.py", ".git")
_NOT_SOURCE = ("__pycache__", "node_modules", "site-packages")


def find_root(start: Path) -> Path:
    marked = (f for f in (start, *start.parents) if any((f / mark).exists() for mark in _MARKS))
    return next(marked, start)


def is_snapshot(path: PurePosixPath) -> bool:
    ours = path.name in (snapshots.RESULTS, snapshots.CALLS) or path.suffix == ".txt"
    return ours and path.parent.parent.name == snapshots.FOLDER


def find_snapshots(root: Path) -> list[PurePosixPath]:
    found = []
    for folder, children, names in os.walk(root):
        children[:] = [c for c in children if c[0] != "." and c not in _NOT_SOURCE]
        if Path(folder).parent.name == snapshots.FOLDER:
            inside = PurePosixPath(Path(folder).relative_to(root).as_posix())
            found += [inside / name for name in names]
    return sorted(filter(is_snapshot, found))


def owner(path: PurePosixPath) -> PurePosixPath:
    """The Python file that a snapshot belongs to."""
    return path.parents[2] / f"{path.parent.name}.py"


def prompt_id(text: PurePosixPath) -> str:
    return f"{owner(text)}::{text.stem.removesuffix('-')}"


def family(test: str, model: str | None, *, by_row: bool) -> str:
    """A name shared by tests that count as one case.

    Those are a test's copies on several models, its last parameter, and with `by_row` all tests
    with the same parameters: a row of data must be held out of every test, or of none.
    """
    if test.endswith(f"-{model}]"):
        test = test.removesuffix(f"-{model}]") + "]"
    test = test.removesuffix(f"[{model}]")
    row = test.partition("::")[2].partition("[")[2]
    return f"[{row}" if row and by_row else test


def prompts_of(test: str, result: snapshots.Result) -> list[str]:
    """The ids of the prompts that a test was accepted with."""
    folder = posixpath.dirname(test.partition("::")[0])
    return [posixpath.normpath(posixpath.join(folder, prompt)) for prompt in result.prompts]
