"""Writing files so that a crash leaves each one wholly old or wholly new."""

import glob
import os
import shutil
from pathlib import Path

from pytest_promptopt.errors import PromptoptError

STATE = ".promptopt"


def write(path: Path, data: bytes) -> None:
    """Replace the file in one step, keeping its permissions and any link to it."""
    target = path.resolve()
    scratch = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _sweep(target)
        try:
            with scratch.open("wb") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise PromptoptError(
            f"Could not write {path}: {error.strerror}. The file is unchanged; "
            "fix that and run the same command again."
        ) from None


def _sweep(target: Path) -> None:
    """Remove what a killed run left half written."""
    for scratch in target.parent.glob(f".{glob.escape(target.name)}.*.tmp"):
        import psutil

        writer = scratch.suffixes[-2][1:]
        if writer.isdecimal() and not psutil.pid_exists(int(writer)):
            scratch.unlink(missing_ok=True)


def state_folder(root: Path) -> Path:
    """Create the project's folder for the cache and proposals, which ignores itself in git."""
    folder = root / STATE
    if not (folder / ".gitignore").exists():
        write(folder / ".gitignore", b"*\n")
    return folder
