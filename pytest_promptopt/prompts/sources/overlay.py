"""Other contents for a file, seen by this process's `open` and `os.stat` alone."""

import builtins
import io
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Identity = tuple[int, int]  # Device and inode, the same however a path is spelled or linked.


@dataclass(frozen=True)
class _Shown:
    data: bytes
    seconds: int  # Added to the file's time, so that a cache which checks it reads again.


_shown: dict[Identity, _Shown] = {}
_ticks = itertools.count(1)
_real_stat = os.stat


def contents(path: Path) -> bytes | None:
    """What is being shown for the file, if anything."""
    shown = _shown.get(_identity(path))
    return shown.data if shown else None


@contextmanager
def showing(path: Path, data: bytes) -> Iterator[None]:
    identity = _identity(path)
    outer = _shown.get(identity)
    before = builtins.open, io.open, os.stat
    if not _shown:
        builtins.open = io.open = _opener(io.open)
        os.stat = _stat
    _shown[identity] = _Shown(data, next(_ticks))
    try:
        yield
    finally:
        builtins.open, io.open, os.stat = before
        if outer:
            _shown[identity] = outer
        else:
            del _shown[identity]


def _identity(path: Any) -> Identity:
    try:
        status = _real_stat(path)
    except (OSError, TypeError, ValueError):
        return -1, -1
    return status.st_dev, status.st_ino


def _opener(real_open: Any) -> Any:
    def open(
        file: Any,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        *others: Any,
        **options: Any,
    ) -> Any:
        reading = not isinstance(file, int) and set(mode) <= set("rbt")
        if not reading or not (shown := _shown.get(_identity(file))):
            return real_open(file, mode, buffering, encoding, errors, newline, *others, **options)
        stream = io.BytesIO(shown.data)
        stream.name = os.fspath(file)
        return stream if "b" in mode else io.TextIOWrapper(stream, encoding, errors, newline)

    return open


def _stat(*arguments: Any, **options: Any) -> os.stat_result:
    status = _real_stat(*arguments, **options)
    if not (shown := _shown.get((status.st_dev, status.st_ino))):
        return status
    fields = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}
    fields["st_mtime"] += shown.seconds
    fields["st_mtime_ns"] += shown.seconds * 10**9
    sequence = [*status[:6], len(shown.data), status[7], status[8] + shown.seconds, status[9]]
    unnamed = ("mode", "ino", "dev", "nlink", "uid", "gid", "size")
    return os.stat_result(sequence, {n: v for n, v in fields.items() if n[3:] not in unnamed})


# `shutil` asks these sets what `os.stat` can do.
for _able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
    if _real_stat in _able:
        _able.add(_stat)
