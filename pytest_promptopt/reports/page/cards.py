"""The tests as the page's script takes them."""

from typing import Any

from pytest_promptopt.reports import wording
from pytest_promptopt.reports.summary import Change, Side, TestChange
from pytest_promptopt.reports.text import clip, printable


def rows(groups: dict[Change, list[TestChange]]) -> list[dict[str, Any]]:
    return [
        {
            "id": printable(test.id),
            "change": test.change,
            "label": wording.LABELS[test.change],
            "holdout": test.holdout,
            "sides": [_side(title, side) for title, side in _sides(test) if side],
        }
        for tests in groups.values()
        for test in tests
    ]


def _sides(test: TestChange) -> list[tuple[str, Side | None]]:
    old, new = test.old, test.new
    if old and new and (old.status, old.score, old.replies) == (new.status, new.score, new.replies):
        return [("Before and after", new)]
    return [("Before", old), ("After", new)]


def _side(title: str, side: Side) -> dict[str, Any]:
    return {
        "title": f"{title}: {wording.state(side)}",
        "status": side.status,
        "replies": [printable(clip(reply, 6_000)) for reply in side.replies],
        "message": printable(clip(side.message, 2_000)),
    }
