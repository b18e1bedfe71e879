"""The tables that every report shares: models side by side, and a choice's options."""

from collections.abc import Iterator
from typing import NamedTuple

from pytest_promptopt.reports.summary import Summary
from pytest_promptopt.reports.text import clip
from pytest_promptopt.reports.wording import dollars, names
from pytest_promptopt.search.interface import Finding, Node


class Table(NamedTuple):
    """The first column is text, and the others are figures."""

    header: tuple[str, ...]
    rows: list[tuple[str, ...]]


def tables(summary: Summary) -> Iterator[Table]:
    if summary.models:
        yield Table(
            ("model", "tests", "passing", "cost a call", "seconds a call"),
            [
                (
                    row.model,
                    f"{row.tests:,}",
                    f"{row.pass_rate:.0%}",
                    dollars(row.cost),
                    "unknown" if row.seconds is None else f"{row.seconds:.2f}",
                )
                for row in summary.models
            ],
        )
    for finding in summary.search.findings if summary.search else ():
        rows = _options(finding)
        if len(rows) > 1:
            title = f"options for {names(summary, finding)}"
            yield Table((title, "quality", "tests", "cost a test", "tokens a test"), rows)


def _options(finding: Finding) -> list[tuple[str, ...]]:
    """A row for the best candidate with each combination of options, best first."""
    choices = [target for target in finding.targets if target.options]

    def rank(node: Node) -> tuple[bool, float]:
        return node.number != finding.winner, -(node.quality or 0)

    rows: dict[tuple[str, ...], tuple[str, ...]] = {}
    for node in sorted(finding.tree, key=rank):
        options = tuple(node.texts.get(choice.id, choice.text) for choice in choices)
        label = " + ".join(clip(" ".join(option.split()), 60) for option in options)
        if options == tuple(choice.text for choice in choices):
            label += " (current)"
        elif node.number == finding.winner and finding.proposed:
            label += " (proposed)"
        quality = "not run" if node.quality is None else f"{node.quality:.0%}"
        row = (label, quality, f"{node.tests:,}", dollars(node.cost), f"{node.tokens:,.0f}")
        rows.setdefault(options, row)
    return list(rows.values())
