"""A summary as lines for a terminal, each with its markup as pytest's writer takes it."""

from collections.abc import Iterator

from pytest_promptopt.reports import wording
from pytest_promptopt.reports.summary import Change, Side, Spending, Summary, TestChange
from pytest_promptopt.reports.tables import Table, tables
from pytest_promptopt.reports.text import diff, plain
from pytest_promptopt.reports.verdicts import verdicts
from pytest_promptopt.search.interface import Progress

__all__ = ["Line", "coloured_diff", "diff", "lines", "plain", "progress"]

Line = tuple[str, dict[str, bool]]

_LISTED = 8  # Tests of each kind. Those that need action are listed up to `_URGENT`.
_URGENT = 50
_TONES = {"good": "green", "bad": "red", "unsure": "yellow"}
_COLOURS = {
    "fixed": "green",
    "broken": "red",
    "error": "red",
    "+": "green",
    "-": "red",
    "@": "cyan",
}


def lines(summary: Summary) -> Iterator[Line]:
    """The verdict and the next command come last, where a terminal leaves them in sight."""
    blocks = [*_diffs(summary), *_tests(summary), *map(_table, tables(summary))]
    ending = list(_ending(summary, brief=not blocks and summary.search is None))
    for index, block in enumerate([*blocks, ending]):
        if index:
            yield "", {}
        for text, markup in block:
            yield plain(text), markup


def progress(progress: Progress, spending: Spending) -> str:
    done = min(10, 10 * progress.rollouts // max(1, progress.budget))
    parts = [f"[{'#' * done:.<10}] {progress.rollouts:,}/{progress.budget:,} rollouts"]
    if progress.start is not None and progress.best is not None:
        best = f"best {progress.best:.0%} of {progress.candidates}"
        parts.append(f"{best} (from {progress.start:.0%})")
    paid = wording.count(spending.calls, "call")
    priced = spending.calls > spending.unpriced
    parts.append(f"{paid}, {wording.dollars(spending.cost)}" if priced else paid)
    return " | ".join(parts)


def coloured_diff(old: str | None, new: str | None) -> Iterator[Line]:
    for line in diff(old, new).splitlines():
        yield f"  {line}", {_COLOURS[line[0]]: True} if line[0] in "+-@" else {}


def _diffs(summary: Summary) -> Iterator[list[Line]]:
    for prompt in summary.prompts:
        if not prompt.changed:
            continue
        block: list[Line] = [(f"{prompt.id} ({wording.fate(summary, prompt)})", {"bold": True})]
        # A text that is all new, or gone, is in front of whoever runs the tests.
        if summary.kind == "diff" or None not in (prompt.old, prompt.new):
            block += coloured_diff(prompt.old, prompt.new)
        yield block


def _tests(summary: Summary) -> Iterator[list[Line]]:
    for change, tests in reversed(wording.by_change(summary).items()):
        if change not in ("same", "known", "new"):
            yield list(_listing(change, tests))


def _listing(change: Change, tests: list[TestChange]) -> Iterator[Line]:
    title = f"{wording.LABELS[change].capitalize()} ({len(tests):,})"
    yield title, {"bold": True, _COLOURS.get(change, "yellow"): True}
    limit = _URGENT if change in ("broken", "removed") else _LISTED
    labels = [f"{test.id}{' (holdout)' if test.holdout else ''}" for test in tests[:limit]]
    width = min(70, max(map(len, labels)))
    for label, test in zip(labels, tests, strict=False):
        said = ""
        if change in ("fixed", "broken") and test.old and test.new:
            scored = test.old.status == test.new.status
            old, new = map(wording.state if scored else _last_reply, (test.old, test.new))
            said = f"  {old} -> {new}" if old != new else ""
        yield f"  {label:{width}}{said}".rstrip(), {}
    if len(tests) > limit:
        yield f"  and {len(tests) - limit:,} more", {"light": True}


def _last_reply(side: Side) -> str:
    if not side.replies:
        return side.status
    reply = side.replies[-1]
    return repr(reply if len(reply) <= 32 else f"{reply[:29]}...")


def _table(table: Table) -> list[Line]:
    rows = [table.header, *table.rows]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        ("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]), {"bold": not index})
        for index, row in enumerate(rows)
    ]


def _ending(summary: Summary, *, brief: bool) -> Iterator[Line]:
    totals = [wording.tally(summary)]
    if summary.kind != "diff":
        totals.append(wording.spent(summary.spending))
    total = "; ".join(filter(None, totals))
    if not brief:
        yield from ((fact, {}) for fact in wording.facts(summary))
        if total:
            yield f"{'Tests: ' if summary.tests else 'Calls: '}{total}.", {}
    yield from ((note, {"yellow": True}) for note in summary.notes)
    for verdict in verdicts(summary):
        title = f"{verdict.title}: {total}." if brief and total else verdict.title
        if not brief:
            yield "", {}
        yield title, {"bold": True, _TONES[verdict.tone]: True}
        yield from ((line, {}) for line in verdict.evidence.splitlines())
    if summary.next_command:
        yield f"Next: {summary.next_command}", {"bold": True}
