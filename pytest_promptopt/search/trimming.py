"""Cut a rewrite down to the edits that fix something.

A rewrite often brings a good rule together with a needless one, or loses a sentence on the way.
A race needs dozens of tests to notice. Trying each edit alone on the tests that the rewrite
fixed needs one or two.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pytest_promptopt.outcomes import Job
from pytest_promptopt.search import guards, merging
from pytest_promptopt.search.candidates import Candidate, value
from pytest_promptopt.search.core import Search
from pytest_promptopt.search.interface import Target

_MOST_EDITS = 6  # More than this is a new text, whose sentences do not stand alone.


class _Trial(NamedTuple):
    child: Candidate
    target: Target
    edit: merging.Edit
    job: Job


def trim(search: Search, children: Sequence[Candidate], rollouts: int) -> list[Candidate]:
    """The children, each replaced by a smaller one where `rollouts` are enough to find it."""
    trials: list[_Trial] = []
    for child in children:
        if len(trials) + len(own := _trials(search, child)) <= rollouts:
            trials += own
    fixers: dict[tuple[Candidate, str], list[_Trial]] = {}
    for trial, outcome in zip(trials, search.probe([t.job for t in trials]), strict=True):
        if value(outcome) > trial.child.parents[0].values[trial.job.test]:
            fixers.setdefault((trial.child, trial.job.test), []).append(trial)
    # A test that several edits fix is one that any change might, so it proves nothing.
    proofs = [found[0] for found in fixers.values() if len(found) == 1]
    return [_smaller(search, c, [p for p in proofs if p.child is c]) or c for c in children]


def _trials(search: Search, child: Candidate) -> list[_Trial]:
    parent = child.parents[0]
    fixed = [test for test in child.shown if child.values.get(test, 0) > parent.values[test]]
    if len(fixed) == len(child.shown):  # It works as a whole.
        return []
    trials = []
    for target in search.targets:
        base = parent.texts[target.id]
        edits = merging.edits(base, child.texts[target.id])
        for edit in edits if 1 < len(edits) <= _MOST_EDITS else ():
            texts = {**parent.texts, target.id: merging.apply(base, [edit])}
            if not guards.refusal(target, texts[target.id]):
                trials += [_Trial(child, target, edit, Job(test, texts)) for test in fixed]
    return trials


def _smaller(search: Search, child: Candidate, proofs: list[_Trial]) -> Candidate | None:
    if not proofs:
        return None
    parent, target = child.parents[0], proofs[0].target
    edits = list(dict.fromkeys(proof.edit for proof in proofs))
    text = merging.apply(parent.texts[target.id], edits)
    if guards.refusal(target, text):
        return None
    smaller = search.add({target.id: text}, parent, origin="trim", shown=child.shown)
    if smaller:
        smaller.proven = True
        child.dropped = f"trimmed to candidate {smaller.number}"
    return smaller
