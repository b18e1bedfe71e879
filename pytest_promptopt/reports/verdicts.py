"""The first thing that a report says: how it ended, and whether the gain is real."""

from collections import defaultdict
from typing import Literal, NamedTuple

from pytest_promptopt.reports.summary import Summary
from pytest_promptopt.reports.wording import count, names
from pytest_promptopt.search.interface import Comparison, Finding

Tone = Literal["good", "bad", "unsure"]


class Verdict(NamedTuple):
    tone: Tone
    title: str
    evidence: str = ""
    paired: Comparison | None = None


def verdicts(summary: Summary) -> list[Verdict]:
    """One for the run, or one for each group of prompts that a search worked on."""
    if summary.search is None:
        return [_of_run(summary)]
    found = [_of_finding(summary, finding) for finding in summary.search.findings]
    if summary.kind != "search":
        found.append(Verdict(*_of_run(summary)[:2]))
    if summary.search.error or summary.search.interrupted:
        cause = summary.search.error or "It was interrupted. The same command resumes it for free."
        found.insert(0, Verdict("bad", "The search was cut short", cause))
    return found or [Verdict("unsure", "Nothing to search")]


def _of_run(summary: Summary) -> Verdict:
    if summary.kind == "gate":
        title = "The gate passed" if summary.ok else "The gate failed"
    elif summary.kind == "accept":
        title = "Accepted" if summary.ok else "Not accepted"
    else:
        changed = sum(prompt.changed for prompt in summary.prompts)
        title = f"{count(changed, 'prompt')} changed" if changed else "No prompt changed"
    costly = any(test.change in ("broken", "removed") for test in summary.tests)
    tone: Tone = "bad" if not summary.ok else "unsure" if costly else "good"
    if summary.fresh:
        return Verdict(tone, title, _figures(summary.fresh, "freshly sampled test"), summary.fresh)
    applied = [f"{prompt.name}: {prompt.verdict}" for prompt in summary.prompts if prompt.proposed]
    if applied and summary.ok and not summary.search:
        title += f" ({', '.join(applied)})"
    return Verdict(tone, title, *_accepted_against_new(summary))


def _accepted_against_new(summary: Summary) -> tuple[str, Comparison | None]:
    if not any(test.change in ("fixed", "broken") for test in summary.tests):
        return "", None
    # A green gate must not wait for these.
    from statistics import fmean

    from pytest_promptopt.search.statistics import ALPHA, compare

    unseen = any(test.holdout for test in summary.tests)
    cases = defaultdict(list)
    for test in summary.tests:
        if test.old and test.new and test.new.status != "error" and test.holdout == unseen:
            passes = test.old.status == "passed", test.new.status == "passed"
            cases[test.family or test.id].append(passes)
    before, after = ([fmean(p[side] for p in case) for case in cases.values()] for side in (0, 1))
    paired = compare(before, after)
    if not unseen and not paired.wins + paired.losses:
        return "", None
    said = _figures(paired, "holdout case" if unseen else "test")
    if paired.wins <= paired.losses:
        return said, paired
    if paired.p > ALPHA:
        return f"{said}\nThat could be chance.", paired
    if unseen:
        return f"{said}\nThe search never saw these cases, so the gain is confirmed.", paired
    return f"{said}\nIf the prompt was tuned on these tests, expect less on new inputs.", paired


def _of_finding(summary: Summary, finding: Finding) -> Verdict:
    holdout = finding.holdout
    said = [_figures(holdout, "holdout case")] if holdout else []
    if finding.verdict == "better":
        said.append("The search never saw these cases, so the gain is confirmed.")
    elif finding.verdict == "unproven":
        said.append("That could be chance.")
        if holdout and holdout.more_cases:
            said.append(f"About {count(holdout.more_cases, 'more holdout case')} would settle it.")
    elif finding.verdict == "unchecked":
        said.append("No holdout checked it, so the gain may not carry over to new inputs.")
    elif holdout:
        said.append("The best candidate lost there, so there is no proposal.")
    else:
        said.append("The current text stays: there is no proposal.")
    tone: Tone = "good" if finding.verdict == "better" else "unsure"
    return Verdict(tone, f"{names(summary, finding)}: {finding.verdict}", "\n".join(said), holdout)


def _figures(paired: Comparison, noun: str) -> str:
    low, high, gain = (round(100 * x) for x in (*paired.interval, paired.after - paired.before))
    games = f"{count(paired.wins, 'win')}, {count(paired.losses, 'loss')}"
    # `p` tests for a gain, and beside a loss would be misread.
    if paired.wins > paired.losses:
        games += ", p < 0.001" if paired.p < 0.001 else f", p = {paired.p:.2g}"
    return (
        f"On {count(paired.cases, noun)} the pass rate went from {paired.before:.0%} to "
        f"{paired.after:.0%}: {gain:+} points (95% interval {low:+} to {high:+}; {games})."
    )
