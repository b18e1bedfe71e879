"""From a search's findings to proposals, and from proposals to the prompts' own files."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_promptopt import files
from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.outcomes import Job
from pytest_promptopt.prompts import proposals
from pytest_promptopt.prompts.proposals import Proposal
from pytest_promptopt.reports import changes
from pytest_promptopt.reports.summary import TestChange
from pytest_promptopt.search.interface import Case, SearchResult
from pytest_promptopt.suite.inventory import Inventory, LivePrompt
from pytest_promptopt.suite.results import Results

if TYPE_CHECKING:
    from pytest_promptopt.suite.leader import Leader


def keep(
    root: Path, result: SearchResult, cases: Sequence[Case], trade: Sequence[TestChange]
) -> list[Proposal]:
    """Save what the search proposes, in place of any earlier proposal for the same prompts."""
    kept = []
    shown = {test.id: test.change for test in trade}
    for finding in result.findings:
        traded = tuple(
            case.id
            for case in cases
            if finding.proposed.keys() & case.prompts
            and case.parametrized
            and shown.get(case.id, "broken") == "broken"
        )
        for target in finding.targets:
            if (new := finding.proposed.get(target.id)) is not None:
                held = finding.holdout_tests
                kept.append(Proposal(target.id, target.text, new, finding.verdict, traded, held))
                proposals.save(root, kept[-1])
            elif finding.proposed:  # The new texts were not tested with its earlier one.
                proposals.discard(root, target.id)
    return kept


def check_distinct(prompts: Iterable[LivePrompt]) -> None:
    """Each declaration is searched on its own tests, so two must not share one text."""
    seen: dict[object, LivePrompt] = {}
    for prompt in (prompt for prompt in prompts if prompt.declaration.text is None):
        told, source = prompt.declaration, prompt.source
        part = str(told.file).partition("#")[2] if told.file else (told.attr or "").split(".")[-1]
        first = seen.setdefault((source.path.resolve(), part, source.text), prompt)
        if first is not prompt:
            raise PromptoptError(
                f"{first.id} and {prompt.id} are the same text in {source.path.name}. Declare it "
                "once, in a conftest.py, so that it is searched with all of its tests."
            )


def pending(root: Path, inventory: Inventory) -> list[Proposal]:
    """The saved proposals for the prompts of this run."""
    check_distinct(inventory.prompts.values())
    found = [proposal for proposal in proposals.load(root) if proposal.prompt in inventory.prompts]
    if not found:
        raise PromptoptError(
            "There is no proposal to apply for these tests. Search first: pytest --promptopt=gepa"
        )
    for proposal in found:
        prompt = inventory.prompts[proposal.prompt]
        if prompt.source.text not in (proposal.old, proposal.new):
            raise PromptoptError(
                f"{prompt.name} has been edited since the proposal was made, so applying it would "
                "lose that edit. Search again: pytest --promptopt=gepa"
            )
    return found


def half_applied(leader: "Leader") -> bool:
    """Whether a run was stopped after it wrote a saved proposal to its source."""
    root, prompts = leader.config.rootpath, leader.inventory.prompts
    return any(
        p.prompt in prompts and prompts[p.prompt].source.text == p.new for p in proposals.load(root)
    )


def compare_unaccepted(leader: "Leader", results: Results) -> None:
    """A test with no accepted result may pass today too, so run it with the old texts."""
    old = {proposal.prompt: proposal.old for proposal in leader.proposals}
    unaccepted = [test for test in results.of("new") if not leader.accepted.result(test)]
    tests = [test for test in unaccepted if old.keys() & results.ran[test].prompts]

    def compare(chosen: Sequence[str], *, stored_only: bool) -> None:
        jobs = [Job(test, old, stored_only=stored_only) for test in chosen]
        for test, before in zip(chosen, leader.runner.run(jobs), strict=True):
            if before.status in ("passed", "failed"):
                sides = changes.side(before), changes.side(results.ran[test].outcome)
                results.before[test] = before
                results.changes[test] = changes.classify(*sides, leader.settings.tolerance)

    now = {test: results.ran[test].outcome for test in tests}
    compare([t for t in tests if not now[t].passed or now[t].score is not None], stored_only=False)
    # The rest cannot be broken. They are paid for only if breaks must be weighed against them.
    compare([t for t in tests if t not in results.before], stored_only=not results.of("broken"))


def compare_renamed(leader: "Leader", results: Results) -> None:
    """A new name must not hide a break: see if a new failure passes on the accepted replies."""
    accepted, prompts = leader.accepted, leader.inventory.prompts.values()
    old = {
        p.id: accepted.text(p.id) or "" for p in prompts if accepted.differs(p.id, p.source.text)
    }
    jobs = [
        Job(test, old, stored_only=True)
        for test in results.of("new")
        if old.keys() & results.ran[test].prompts
        and not (results.ran[test].outcome.passed or accepted.result(test))
    ]
    for job, before in zip(jobs, leader.runner.run(jobs) if jobs else [], strict=True):
        if before.passed and before.calls:
            results.before[job.test], results.changes[job.test] = before, "broken"


def write(inventory: Inventory, applied: Sequence[Proposal]) -> None:
    """An earlier attempt may have been stopped after writing some of them."""
    edits = [(inventory.prompts[proposal.prompt].source, proposal.new) for proposal in applied]
    edits = [(source, text) for source, text in edits if source.text != text]
    for source, text in edits:
        source.edited(text)  # Refuse them all before writing any.
    for source, text in edits:
        files.write(source.path, source.edited(text))
        # Python's bytecode is told stale only by its source's size and second.
        for compiled in source.path.parent.glob(f"__pycache__/{source.path.stem}.*.pyc"):
            compiled.unlink(missing_ok=True)
