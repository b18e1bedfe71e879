"""From a search's findings to proposals, and from proposals to the prompts' own files."""

from collections.abc import Sequence
from pathlib import Path

from pytest_promptopt import files
from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.prompts import proposals
from pytest_promptopt.prompts.proposals import Proposal
from pytest_promptopt.reports import changes
from pytest_promptopt.search.interface import Case, SearchResult
from pytest_promptopt.suite.inventory import Inventory


def keep(
    root: Path, result: SearchResult, cases: Sequence[Case], tolerance: float
) -> list[Proposal]:
    """Save what the search proposes, in place of any earlier proposal for the same prompts."""
    kept = []
    for finding in result.findings:
        shown = {test.id: test.change for test in changes.compared(finding, tolerance)}
        traded = tuple(
            case.id
            for case in cases
            if finding.proposed.keys() & case.prompts
            and (shown[case.id] == "broken" if case.id in shown else case.parametrized)
        )
        for target in finding.targets:
            if (new := finding.proposed.get(target.id)) is not None:
                held = finding.holdout_tests
                kept.append(Proposal(target.id, target.text, new, finding.verdict, traded, held))
                proposals.save(root, kept[-1])
            elif finding.proposed or not (result.error or result.interrupted):
                proposals.discard(root, target.id)
    return kept


def pending(root: Path, inventory: Inventory) -> list[Proposal]:
    """The saved proposals for the prompts of this run."""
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
