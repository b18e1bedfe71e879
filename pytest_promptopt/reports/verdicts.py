"""The first thing that a report says: how it ended, and whether the gain is real."""

from collections import defaultdict
from typing import Literal, NamedTuple

from pytest_promptopt.reports.summary import Summary, TestChange
from pytest_promptopt.reports.wording import count, names
from pytest_promptopt.search.interface import Comparison, Finding

Tone = Literal["good", "bad", "unsure"]

_MEANINGS = {
    "better": "The search never saw these cases, so the gain is confirmed.",
    "unproven": "That could be chance.",
    "unchecked": "No holdout checked it, so the gain may not carry over to new inputs.",
}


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
    costly = any(test.change in ("broken", "removed") for test in summary.tests)
    tone: Tone = "bad" if not summary.ok else "unsure" if costly else "good"
    title = _title(summary)
    if summary.fresh:
        return Verdict(tone, title, _figures(summary.fresh, "freshly sampled test"), summary.fresh)
    unseen = any(test.holdout for test in summary.tests)
    paired = _compare([test for test in summary.tests if test.holdout == unseen], always=unseen)
    if paired is None:
        return Verdict(tone, title)
    word = _judge(paired, unseen)
    said = [_figures(paired, "holdout case" if unseen else "test")]
    if word in _MEANINGS:
        said.append(_MEANINGS[word])
    if summary.kind == "diff":
        title, tone = f"{title}: {word}", tone if word == "better" else "unsure"
    return Verdict(tone, title, "\n".join(said), paired)


def _title(summary: Summary) -> str:
    if summary.kind == "gate" and summary.ok and not summary.tests:
        return "The gate ran no test"
    if summary.kind == "gate":
        return "The gate passed" if summary.ok else "The gate failed"
    if summary.kind == "diff":
        changed = sum(prompt.changed for prompt in summary.prompts)
        return f"{count(changed, 'prompt')} changed" if changed else "No prompt changed"
    if not summary.ok:
        return "Not accepted"
    applied = [f"{prompt.name}: {prompt.verdict}" for prompt in summary.prompts if prompt.proposed]
    return f"Accepted ({', '.join(applied)})" if applied and not summary.search else "Accepted"


def _compare(tests: list[TestChange], *, always: bool) -> Comparison | None:
    """Pass rates on the tests that have both sides. Unless `always`, None when none changed."""
    cases = defaultdict(list)
    for test in tests:
        if test.old and test.new and test.new.status != "error":
            passes = test.old.status == "passed", test.new.status == "passed"
            cases[test.family or test.id].append(passes)
    if not any(always or old != new for case in cases.values() for old, new in case):
        return None
    # A green gate must not wait for these.
    from statistics import fmean

    from pytest_promptopt.search.statistics import compare

    return compare(*([fmean(p[side] for p in case) for case in cases.values()] for side in (0, 1)))


def _judge(paired: Comparison, unseen: bool) -> str:
    from pytest_promptopt.search.statistics import ALPHA

    if paired.wins <= paired.losses:
        return "no gain" if paired.wins == paired.losses else "worse"
    if paired.p > ALPHA:
        return "unproven"
    return "better" if unseen else "unchecked"


def _of_finding(summary: Summary, finding: Finding) -> Verdict:
    holdout = finding.holdout
    said = [_figures(holdout, "holdout case")] if holdout else []
    if finding.verdict in _MEANINGS:
        said.append(_MEANINGS[finding.verdict])
        if holdout and holdout.more_cases:
            said[-1] += f" About {count(holdout.more_cases, 'more holdout case')} would settle it."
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
