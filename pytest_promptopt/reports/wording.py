"""The sentences that every report shares, so that they all say the same thing."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from pytest_promptopt.reports.summary import (
    Change,
    PromptChange,
    Side,
    Spending,
    Summary,
    TestChange,
)
from pytest_promptopt.search.interface import Comparison, Finding

Tone = Literal["good", "bad", "unsure"]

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


class Verdict(NamedTuple):
    tone: Tone
    title: str
    evidence: str = ""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if 0 < amount < 0.01:
        return f"${float(f'{amount:.2g}'):.10f}".rstrip("0")
    return f"${amount:,.2f}"


def by_change(summary: Summary) -> dict[Change, list[TestChange]]:
    groups: dict[Change, list[TestChange]] = {change: [] for change in LABELS}
    for test in summary.tests:
        groups[test.change].append(test)
    return {change: tests for change, tests in groups.items() if tests}


def tally(summary: Summary) -> str:
    counts = Counter(test.change for test in summary.tests)
    return ", ".join(f"{counts[c]:,} {label}" for c, label in LABELS.items() if counts[c])


def verdicts(summary: Summary) -> list[Verdict]:
    """One for the run, or one for each group of prompts that a search worked on."""
    if summary.search is None:
        return [_run_verdict(summary)]
    found = [_search_verdict(summary, finding) for finding in summary.search.findings]
    if not summary.ok:
        cause = summary.search.error or "It was interrupted. The same command resumes it for free."
        found.insert(0, Verdict("bad", "The search was cut short", cause))
    return found or [Verdict("unsure", "Nothing to search")]


def _run_verdict(summary: Summary) -> Verdict:
    evidence = comparison(summary.fresh, "freshly sampled test") if summary.fresh else ""
    if summary.kind == "gate":
        title = "The gate passed" if summary.ok else "The gate failed"
    elif summary.kind == "accept":
        title = "Accepted" if summary.ok else "Not accepted"
    else:
        changed = sum(prompt.changed for prompt in summary.prompts)
        title = f"{count(changed, 'prompt')} changed" if changed else "No prompt changed"
    costly = any(test.change in ("broken", "removed") for test in summary.tests)
    return Verdict("bad" if not summary.ok else "unsure" if costly else "good", title, evidence)


def names(summary: Summary, finding: Finding) -> str:
    ids = {target.id for target in finding.targets}
    return ", ".join(prompt.name for prompt in summary.prompts if prompt.id in ids)


def _search_verdict(summary: Summary, finding: Finding) -> Verdict:
    holdout = finding.holdout
    said = [comparison(holdout, "holdout case")] if holdout else []
    if finding.verdict == "better":
        said.append("The search never saw these cases, so the gain is confirmed.")
    elif finding.verdict == "unproven":
        said.append("That could be chance.")
        if holdout and holdout.more_cases:
            said.append(f"About {count(holdout.more_cases, 'more case')} would settle it.")
    elif finding.verdict == "unchecked":
        said.append("No holdout checked it, so the gain may not carry over to new inputs.")
    else:
        said.append("Nothing beat the current text, so there is no proposal.")
    tone: Tone = "good" if finding.verdict == "better" else "unsure"
    return Verdict(tone, f"{names(summary, finding)}: {finding.verdict}", " ".join(said))


def comparison(paired: Comparison, noun: str) -> str:
    low, high, gain = (round(100 * x) for x in (*paired.interval, paired.after - paired.before))
    p = "p < 0.001" if paired.p < 0.001 else f"p = {paired.p:.2g}"
    return (
        f"On {count(paired.cases, noun)} the pass rate went from {paired.before:.0%} to "
        f"{paired.after:.0%}: {gain:+} points (95% interval {low:+} to {high:+}; "
        f"{count(paired.wins, 'win')}, {count(paired.losses, 'loss')}, {p})."
    )


def facts(summary: Summary) -> Iterator[str]:
    """What a reader wants after the verdict: the change in size and price, and the search."""
    yield from _usage(summary)
    if summary.search is None:
        return
    search = summary.search
    total = sum(finding.tests for finding in search.findings)
    if len(summary.tests) < total and any(prompt.proposed for prompt in summary.prompts):
        yield f"{len(summary.tests):,} of {total:,} tests were compared; applying runs the rest."
    for finding in search.findings:
        prefix = f"{names(summary, finding)}: " if len(search.findings) > 1 else ""
        if finding.demonstrations:
            yield f"{prefix}The proposal quotes {', '.join(finding.demonstrations)}."
        if finding.dropped:
            reasons = "; ".join(f"{why} ({n})" for why, n in finding.dropped.items())
            refused = count(sum(finding.dropped.values()), "rewrite")
            yield f"{prefix}Guards refused {refused}: {reasons}."
        if finding.ending:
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
    if old_tokens and tokens and round(old_tokens) != round(tokens):
        growth = tokens / old_tokens - 1
        yield f"Tokens a call went from {old_tokens:,.0f} to {tokens:,.0f} ({growth:+.0%})."
    if old_cost and cost is not None and dollars(old_cost) != dollars(cost):
        growth = cost / old_cost - 1
        yield f"Cost a call went from {dollars(old_cost)} to {dollars(cost)} ({growth:+.0%})."
    if f"{old_calls:.1f}" != f"{calls:.1f}":
        yield f"Calls a test went from {old_calls:.1f} to {calls:.1f}."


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


def fate(prompt: PromptChange) -> str:
    if prompt.old is None or prompt.new is None:
        return "new" if prompt.old is None else "removed"
    return "proposed" if prompt.proposed else "changed"
