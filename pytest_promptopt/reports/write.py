"""Writing a report in the format that its file's suffix names."""

from importlib import import_module
from pathlib import Path

from pytest_promptopt import files
from pytest_promptopt.reports.summary import Summary

# Each is imported only when it is asked for: a run with no report must start fast.
_MODULES = {".json": "data", ".md": "markdown", ".html": "page"}
FORMATS = tuple(_MODULES)


def render(summary: Summary, suffix: str) -> str:
    return str(import_module(f"{__package__}.{_MODULES[suffix.lower()]}").render(summary))


def write(summary: Summary, path: Path) -> None:
    files.write(path, render(summary, path.suffix).encode())
