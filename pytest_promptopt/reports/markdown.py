"""A summary as GitHub Markdown, small enough for one pull request comment.

Text from users and models only ever appears as code, where GitHub reads no markup, mention or link.
"""

import html
import re
from collections.abc import Iterator
from itertools import islice

from pytest_promptopt.reports import wording
from pytest_promptopt.reports.summary import Change, Summary, TestChange
from pytest_promptopt.reports.tables import Table, tables
from pytest_promptopt.reports.text import clip, diff, plain
from pytest_promptopt.reports.verdicts import verdicts

# GitHub takes 65,536 characters. Counting bytes is safe however it counts them.
LIMIT = 65_000
_FRAME = 250  # The most that a group's heading and its count of tests left out can take.
_FIRST = 10  # Tests of a group that show their replies even if others then go unnamed.
_TIERS: list[list[Change]] = [["broken", "error", "stale", "removed", "flaky"], ["fixed"], ["new"]]
_ICONS = {"good": "✅", "bad": "❌", "unsure": "⚠️"}
_ORDINARY = re.compile(r"""[<=]|[("']*(?:[-+$]?\d[\d,.]*|[^\W_]+(?:['-][^\W_]+)*)[%)"'.,;:?!]*""")


def render(summary: Summary) -> str:
    blocks = _within(8_000, _verdicts(summary))
    blocks += _within(8_000, _remarks(summary))
    blocks += _within(24_000, _diffs(summary))
    ending = _within(8_000, _ending(summary))
    tests = _tests(summary, LIMIT - sum(map(_size, blocks + ending)))
    return "\n\n".join(blocks + tests + ending) + "\n"


def _size(block: str) -> int:
    return len(block.encode()) + 2


def _within(room: int, blocks: Iterator[str]) -> list[str]:
    kept: list[str] = []
    for block in blocks:
        room -= _size(block)
        if room < 0:
            return [*kept, "More is left out for size. The HTML report has everything."]
        kept.append(block)
    return kept


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _fence(text: str, language: str = "text") -> str:
    ticks = _ticks(text, 3)
    return f"{ticks}{language}\n{plain(text)}\n{ticks}"


def _one_line(text: str, limit: int = 300) -> str:
    return plain(clip(text, limit)).replace("\n", "\\n")


def _code(text: str) -> str:
    text = _one_line(text)
    ticks, pad = _ticks(text, 1), " " * ("`" in text)
    return f"{ticks}{pad}{text}{pad}{ticks}"


def _sentence(text: str) -> str:
    words = clip(text, 1_000).split()
    return " ".join(word if _ORDINARY.fullmatch(word) else _code(word) for word in words)


def _verdicts(summary: Summary) -> Iterator[str]:
    for verdict in verdicts(summary):
        yield f"## {_ICONS[verdict.tone]} {_sentence(verdict.title)}"
        if verdict.evidence:
            yield _sentence(verdict.evidence)
    if summary.tests:
        yield f"**Tests:** {wording.tally(summary)}."


def _remarks(summary: Summary) -> Iterator[str]:
    if summary.next_command:
        yield "Next:\n" + _fence(clip(summary.next_command, 1_000), "sh")
    yield from (f"> {_sentence(note)}" for note in summary.notes)


def _diffs(summary: Summary) -> Iterator[str]:
    changed = [prompt for prompt in summary.prompts if prompt.changed]
    for prompt in changed:
        whole = diff(prompt.old, prompt.new)
        share = max(1_000, 22_000 // len(changed)) - 400
        text = clip(whole, share * len(whole) // max(1, len(whole.encode())))
        yield f"### {_code(prompt.id)} ({wording.fate(summary, prompt)})\n\n{_fence(text, 'diff')}"


def _ending(summary: Summary) -> Iterator[str]:
    facts = list(wording.facts(summary))
    if summary.kind != "diff":
        facts.append(f"This run: {wording.spent(summary.spending)}.")
    if facts:
        yield "### Details\n\n" + "\n".join(f"- {_sentence(fact)}" for fact in islice(facts, 20))
    yield from map(_table, tables(summary))


def _table(table: Table) -> str:
    rows = [
        [_sentence(table.header[0]), *table.header[1:]],
        [":--", *["--:"] * (len(table.header) - 1)],
        *([_code(label), *figures] for label, *figures in table.rows[:40]),
    ]
    cells = (" | ".join(cell.replace("|", "\\|") for cell in row) for row in rows)
    return "\n".join(f"| {line} |" for line in cells)


def _tests(summary: Summary, room: int) -> list[str]:
    """Spend the room a tier at a time: first on naming its tests, then on their replies."""
    groups = wording.by_change(summary)
    entries: dict[Change, list[str]] = {c: [] for tier in _TIERS for c in tier if c in groups}
    room -= _FRAME * len(entries)
    for tier in _TIERS:
        changes = [change for change in tier if change in groups]
        for change in changes:
            for index, test in enumerate(groups[change]):
                entry = _folded(test) if index < _FIRST else _named(test)
                room -= _size(entry)
                if room < 0:
                    break
                entries[change].append(entry)
        for change in changes:
            for index, test in enumerate(groups[change][: len(entries[change])]):
                entry = _folded(test)
                room -= _size(entry) - _size(entries[change][index])
                if room < 0:
                    break
                entries[change][index] = entry
    return [_group(change, len(groups[change]), shown) for change, shown in entries.items()]


def _group(change: Change, total: int, entries: list[str]) -> str:
    title = f"{wording.LABELS[change].capitalize()} ({total:,})"
    if len(entries) < total:
        entries = [*entries, f"{total - len(entries):,} left out for size: see the HTML report."]
    body = "\n\n".join(entries)
    if change in _TIERS[0]:
        return f"### {title}\n\n{body}"
    return f"<details><summary><b>{title}</b></summary>\n\n{body}\n\n</details>"


def _named(test: TestChange) -> str:
    return f"- {_code(test.id)}{' (holdout)' if test.holdout else ''}"


def _folded(test: TestChange) -> str:
    if test.change in ("removed", "new") and (only := test.new or test.old):
        return f"{_named(test)}: {wording.state(only)}"
    title = f"<code>{html.escape(_one_line(test.id))}</code>{' (holdout)' if test.holdout else ''}"
    parts = [f"<details><summary>{title}</summary>"]
    for label, side in (("Before", test.old), ("After", test.new)):
        if side:
            parts.append(f"**{label}:** {wording.state(side)}")
            if side.replies:
                parts.append(_fence(clip("\n---\n".join(side.replies), 600)))
    if test.new and test.new.message:
        parts += ["**The test says:**", _fence(clip(test.new.message, 400))]
    return "\n\n".join([*parts, "</details>"])
