"""`promptopt prune`: remove snapshots, but only on proof that their test or prompt is gone."""

import ast
import io
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path, PurePosixPath

import pytest

from pytest_promptopt.cli.project import find_snapshots, owner, prompt_id
from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.models.recordings import format_calls, parse_calls
from pytest_promptopt.prompts import snapshots


class _Census:
    """A pytest plugin that sees each test as it is collected, before anything deselects it."""

    def __init__(self) -> None:
        self.tests: dict[Path, set[str]] = defaultdict(set)
        self.whole: dict[Path, bool] = {}

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        # A test with no cases today stands in for those that its missing data would give it.
        if not item.name.endswith("[NOTSET]"):
            self.tests[item.path].add(item.nodeid.partition("::")[2])

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        self.whole[collector.path] = report.passed and self.whole.get(collector.path, True)
        return report


def prune(root: Path, pytest_arguments: Sequence[str], *, dry_run: bool) -> Iterator[str]:
    paths = find_snapshots(root)
    tested = [root / owner(path) for path in paths if path.name == snapshots.RESULTS]
    census = _collect([file for file in tested if file.exists()], pytest_arguments)
    gone: list[str] = []
    edits: dict[Path, bytes | None] = {}  # None deletes the file.
    for path in paths:
        source = root / owner(path)
        if path.suffix == ".txt" and _is_gone(path.stem, source):
            gone.append(prompt_id(path))
            edits[root / path] = None
        elif path.name == snapshots.RESULTS and source.exists() and not census.whole.get(source):
            yield f"Kept all results of {owner(path)}: it was skipped, or failed to collect."
        elif path.name == snapshots.RESULTS:
            names, changed = _without_gone_tests(root, path, census.tests[source])
            gone += [f"{owner(path)}::{name}" for name in names]
            edits |= changed
    if not dry_run:
        _apply(edits)
    yield from (f"{'Would remove' if dry_run else 'Removed'} {name}" for name in gone)
    if not gone:
        yield "Nothing to prune."


def _collect(files: list[Path], arguments: Sequence[str]) -> _Census:
    census, said = _Census(), io.StringIO()
    if files:
        with redirect_stdout(said), redirect_stderr(said):
            code = pytest.main(["--collect-only", "-qq", *arguments, *map(str, files)], [census])
        if code == pytest.ExitCode.INTERNAL_ERROR or not census.whole:
            raise PromptoptError(f"Nothing was pruned: pytest could not start.\n{said.getvalue()}")
    return census


def _without_gone_tests(
    root: Path, path: PurePosixPath, collected: set[str]
) -> tuple[list[str], dict[Path, bytes | None]]:
    results = snapshots.parse_results(snapshots.read(root / path) or b"", path)
    missing = results.keys() - collected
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
