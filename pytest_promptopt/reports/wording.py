"""The sentences that every report shares, so that they all say the same thing."""

from collections import Counter
from collections.abc import Iterator

from pytest_promptopt.reports.summary import (
    Change,
    PromptChange,
    Side,
    Spending,
    Summary,
    TestChange,
)
from pytest_promptopt.search.interface import Finding

# In the order of a reviewer's attention.
LABELS: dict[Change, str] = {
    "broken": "broken",
    "error": "in error",
    "stale": "stale",
    "removed": "removed",
    "flaky": "flaky",
    "fixed": "fixed",
    "new": "new",
    "known": "still failing",
    "same": "still passing",
}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if 0 < amount < 0.1 and (digits := float(f"{amount:.2g}")) != round(amount, 2):
        return f"${digits:.12f}".rstrip("0")
    return f"${amount:,.2f}"


def by_change(summary: Summary) -> dict[Change, list[TestChange]]:
    groups: dict[Change, list[TestChange]] = {change: [] for change in LABELS}
    for test in summary.tests:
        groups[test.change].append(test)
    return {change: tests for change, tests in groups.items() if tests}


def tally(summary: Summary) -> str:
    counts = Counter(test.change for test in summary.tests)
    return ", ".join(f"{counts[c]:,} {label}" for c, label in LABELS.items() if counts[c])


def names(summary: Summary, finding: Finding) -> str:
    ids = {target.id for target in finding.targets}
    return ", ".join(prompt.name for prompt in summary.prompts if prompt.id in ids)


def facts(summary: Summary) -> Iterator[str]:
    """What a reader wants after the verdict: the change in size and price, and the search."""
    proposed = any(prompt.proposed for prompt in summary.prompts)
    changed = any(prompt.changed for prompt in summary.prompts)
    if changed or summary.kind == "diff" or summary.fresh:
        yield from _usage(summary)
    if summary.revisions:
        base, head = summary.revisions
        yield f"Compared the snapshots of {base} with those of {head or 'the working tree'}."
    if summary.search is None:
        return
    search = summary.search
    total = sum(finding.tests for finding in search.findings)
    if len(summary.tests) < total and proposed and summary.kind == "search":
        yield f"{len(summary.tests):,} of {total:,} tests were compared; applying runs the rest."
    for finding in search.findings:
        prefix = f"{names(summary, finding)}: " if len(search.findings) > 1 else ""
        if finding.demonstrations:
            yield f"{prefix}The proposal quotes {', '.join(finding.demonstrations)}."
        if finding.dropped:
            reasons = "; ".join(f"{why} ({n})" for why, n in finding.dropped.items())
            refused = count(sum(finding.dropped.values()), "rewrite")
            yield f"{prefix}Guards refused {refused}: {reasons}."
        if finding.ending and not (search.error or search.interrupted):
            yield prefix + finding.ending
    candidates = sum(max(0, len(finding.tree) - 1) for finding in search.findings)
    yield (
        f"{search.optimizer} tried {count(candidates, 'candidate')} in "
        f"{search.rollouts:,} of {search.budget:,} rollouts."
    )


def _usage(summary: Summary) -> Iterator[str]:
    # Only tests that have both sides, so that adding a test does not look like a dearer prompt.
    pairs = [(t.old, t.new) for t in summary.tests if t.old and t.new and t.old.calls * t.new.calls]
    if not pairs:
        return
    (old_calls, old_tokens, old_cost), (calls, tokens, cost) = map(_means, zip(*pairs, strict=True))
    if old_tokens and tokens:
        yield _moved("Tokens", f"{old_tokens:,.0f}", f"{tokens:,.0f}", tokens / old_tokens)
    if old_cost and cost is not None:
        yield _moved("Cost", dollars(old_cost), dollars(cost), cost / old_cost)
    if f"{old_calls:.1f}" != f"{calls:.1f}":
        yield f"Calls a test went from {old_calls:.1f} to {calls:.1f}."


def _moved(what: str, old: str, new: str, ratio: float) -> str:
    if old == new:
        return f"{what} a call stayed at {new}."
    return f"{what} a call went from {old} to {new} ({ratio - 1:+.0%})."


def _means(sides: tuple[Side, ...]) -> tuple[float, float, float | None]:
    calls = sum(side.calls for side in sides)
    costs = [side.cost for side in sides if side.cost is not None]
    cost = sum(costs) / calls if len(costs) == len(sides) else None
    return calls / len(sides), sum(side.tokens for side in sides) / calls, cost


def spent(spending: Spending) -> str:
    if not spending.calls:
        said = "no paid calls"
    elif spending.unpriced == spending.calls:
        said = f"{count(spending.calls, 'paid call')} of unknown price"
    else:
        unpriced = f" and {spending.unpriced:,} of unknown price" if spending.unpriced else ""
        priced = count(spending.calls - spending.unpriced, "paid call")
        said = f"{priced} for {dollars(spending.cost)}{unpriced}"
    return f"{said}, {spending.stored:,} replayed" if spending.stored else said


def state(side: Side) -> str:
    return side.status if side.score is None else f"{side.status}, score {side.score:.2f}"


def fate(summary: Summary, prompt: PromptChange) -> str:
    if prompt.old is None or prompt.new is None:
        return "new" if prompt.old is None else "removed"
    if not prompt.proposed:
        return "changed"
    return "applied" if summary.kind == "accept" and summary.ok else "proposed"
