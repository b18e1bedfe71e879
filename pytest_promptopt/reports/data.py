"""The JSON report, for programs."""

import json
from collections import Counter
from typing import Any

import msgspec

from pytest_promptopt.reports.summary import PromptChange, Summary
from pytest_promptopt.reports.wording import LABELS
from pytest_promptopt.search.interface import Finding

FORMAT = 1


def render(summary: Summary) -> str:
    search = summary.search
    findings = search.findings if search else ()
    counts = Counter(test.change for test in summary.tests)
    ran = len(summary.tests) - counts["removed"] if summary.kind != "diff" else 0
    report = {
        "format": FORMAT,
        "kind": summary.kind,
        "ok": summary.ok,
        "rollouts": search.rollouts if search else ran,
        **msgspec.structs.asdict(summary.spending),
        "prompts": {prompt.name: _prompt(prompt, findings) for prompt in summary.prompts},
        "counts": {change: counts[change] for change in LABELS},
        "fresh": summary.fresh,
        "models": summary.models,
        "notes": summary.notes,
        "next_command": summary.next_command,
        "search": search
        and msgspec.structs.asdict(search) | {"findings": [*map(_finding, findings)]},
        "tests": summary.tests,
    }
    # ASCII, so that it reads the same whatever encoding a program opens it with.
    return json.dumps(msgspec.to_builtins(report), indent=2) + "\n"


def _prompt(prompt: PromptChange, findings: tuple[Finding, ...]) -> dict[str, Any]:
    holdouts = (f.holdout for f in findings if any(t.id == prompt.id for t in f.targets))
    return {
        "id": prompt.id,
        "old": prompt.old,
        "new": prompt.new,
        "proposed": prompt.new if prompt.proposed else None,
        "verdict": prompt.verdict,
        "holdout": next(holdouts, None),
    }


def _finding(finding: Finding) -> dict[str, Any]:
    # Outcomes hold whole requests, which may be private. `tests` has their replies.
    fields = msgspec.structs.asdict(finding)
    return {"prompts": [target.id for target in finding.targets]} | {
        name: value for name, value in fields.items() if name not in ("targets", "before", "after")
    }
