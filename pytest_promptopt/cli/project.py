"""Finding a project's snapshots without pytest, and whose they are."""

import os
from pathlib import Path, PurePosixPath

from pytest_promptopt import files
from pytest_promptopt.prompts import snapshots

# What marks pytest's rootdir, and failing those the top of the checkout.
_SETTINGS = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "pyproject.toml")
_MARKS = (files.STATE, *_SETTINGS, "tox.ini", "setup.cfg", "setup.py", ".git")
_NOT_SOURCE = ("build", "dist", "node_modules", "site-packages", "venv")


def find_root(start: Path) -> Path:
    marked = (f for f in (start, *start.parents) if any((f / mark).exists() for mark in _MARKS))
    return next(marked, start)


def is_snapshot(path: PurePosixPath) -> bool:
    ours = path.name in (snapshots.RESULTS, snapshots.CALLS) or path.suffix == ".txt"
    return ours and path.parent.parent.name == snapshots.FOLDER


def find_snapshots(root: Path) -> list[PurePosixPath]:
    found = []
    for folder, children, names in os.walk(root):
        children[:] = [c for c in children if c not in _NOT_SOURCE and not c.startswith(".")]
        if Path(folder).parent.name == snapshots.FOLDER:
            inside = PurePosixPath(Path(folder).relative_to(root).as_posix())
            found += [inside / name for name in names]
    return sorted(filter(is_snapshot, found))


def owner(path: PurePosixPath) -> PurePosixPath:
    """The Python file that a snapshot belongs to."""
    return path.parents[2] / f"{path.parent.name}.py"


def prompt_id(text: PurePosixPath) -> str:
    return f"{owner(text)}::{text.stem}"
