"""`promptopt prune`: remove snapshots, but only on proof that their test or prompt is gone."""

import ast
import io
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path, PurePosixPath

import pytest

from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.models.recordings import format_calls, parse_calls
from pytest_promptopt.prompts import snapshots
from pytest_promptopt.prompts.project import family, find_snapshots, owner, prompt_id
from pytest_promptopt.suite.selection import Selection

_COLLECT_ALL = ("--collect-only", "-qq", "--maxfail=0")


class _Census(Selection):
    def __init__(self) -> None:
        super().__init__()
        self.tests: dict[Path, set[str]] | None = None  # Of each file that was collected whole.
        self.stopped = False

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.stopped = not excinfo.errisinstance(pytest.Session.Interrupted)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.tests = {file: set() for file in self.whole_files(session.config)}
        for item in self.items:
            # pytest's stand-in for an empty list of cases, whose data may only be missing today.
            if item.path in self.tests and "NOTSET" not in item.name:
                self.tests[item.path].add(item.nodeid.partition("::")[2])


def prune(root: Path, pytest_arguments: Sequence[str], *, dry_run: bool) -> Iterator[str]:
    paths = find_snapshots(root)
    tested = [root / owner(path) for path in paths if path.name == snapshots.RESULTS]
    collected = _collect([file for file in tested if file.exists()], pytest_arguments)
    gone: list[str] = []
    edits: dict[Path, bytes | None] = {}  # None deletes the file.
    for path in paths:
        source = root / owner(path)
        if path.suffix == ".txt" and _is_gone(prompt_id(path).rpartition("::")[2], source):
            gone.append(prompt_id(path))
            edits[root / path] = None
        elif path.name == snapshots.RESULTS and source.exists() and source not in collected:
            yield f"Kept all results of {owner(path)}: it was skipped, or failed to collect."
        elif path.name == snapshots.RESULTS:
            names, changed = _without_gone_tests(root, path, collected.get(source, set()))
            gone += [f"{owner(path)}::{name}" for name in names]
            edits |= changed
    if not dry_run:
        _apply(edits)
    yield from (f"{'Would remove' if dry_run else 'Removed'} {name}" for name in gone)
    if not gone:
        yield "Nothing to prune."


def _collect(files: list[Path], arguments: Sequence[str]) -> dict[Path, set[str]]:
    if not files:
        return {}
    census, said = _Census(), io.StringIO()
    with redirect_stdout(said), redirect_stderr(said):
        code = pytest.main([*arguments, *_COLLECT_ALL, *map(str, files)], [census])
    # A test file that fails to import is an interruption too, but leaves the others whole.
    if census.tests is None or census.stopped or code == pytest.ExitCode.INTERNAL_ERROR:
        raise PromptoptError(f"Nothing was pruned: pytest could not collect.\n{said.getvalue()}")
    return census.tests


def _without_gone_tests(
    root: Path, path: PurePosixPath, collected: set[str]
) -> tuple[list[str], dict[Path, bytes | None]]:
    results = snapshots.parse_results(snapshots.read(root / path) or b"", path)
    # A test may have been accepted on several models, given as flags that are absent now.
    missing = {
        name
        for name, result in results.items()
        if collected.isdisjoint({name, family(name, result.model, by_row=False)})
    }
    # A function that gave no test but is still in the source may be defined on a condition.
    silent = set(map(_function, missing)) - set(map(_function, collected))
    dormant = {
        function
        for function in silent
        if not any(_is_gone(name, root / owner(path)) for name in function.split("::"))
    }
    gone = {name for name in missing if _function(name) not in dormant}
    if not gone:
        return [], {}
    kept = {name: result for name, result in results.items() if name not in gone}
    edits = {root / path: snapshots.format_results(kept) if kept else None}
    recording = path.with_name(snapshots.CALLS)
    if data := snapshots.read(root / recording):
        calls = [call for call in parse_calls(data, recording) if call.test not in gone]
        edits[root / recording] = format_calls(calls) if kept else None
    return sorted(gone), edits


def _function(test: str) -> str:
    return test.partition("[")[0]


def _is_gone(name: str, source: Path) -> bool:
    """Whether the file no longer defines or imports this name. One that does not parse may."""
    try:
        tree = ast.parse(snapshots.read(source) or b"")
    except SyntaxError:
        return False
    fields = ("name", "asname", "id")
    names = {getattr(node, field, None) for node in ast.walk(tree) for field in fields}
    return not names & {name, "*"}


def _apply(edits: dict[Path, bytes | None]) -> None:
    for path, data in edits.items():
        if data is not None:
            snapshots.update(path, data)
            continue
        try:
            path.unlink()
        except OSError as error:
            raise PromptoptError(f"Could not remove {path}: {error.strerror}.") from None
        with suppress(OSError):  # The folder has other files still.
            path.parent.rmdir()
