"""`promptopt status`: prompts, pending proposals and known failures, with no test run."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from pytest_promptopt.models.recordings import ACCEPT
from pytest_promptopt.prompts import proposals, snapshots
from pytest_promptopt.prompts.project import find_snapshots, owner, prompt_id, prompts_of
from pytest_promptopt.reports import terminal
from pytest_promptopt.reports.terminal import Line
from pytest_promptopt.reports.wording import count


def lines(root: Path) -> Iterator[Line]:
    paths = find_snapshots(root)
    passes: dict[str, list[bool]] = defaultdict(list)
    failures = []
    for path in paths:
        if path.name == snapshots.RESULTS:
            file = owner(path)
            results = snapshots.parse_results(snapshots.read(root / path) or b"", path)
            for name, result in results.items():
                for prompt in prompts_of(f"{file}::{name}", result):
                    passes[prompt].append(result.passed)
                if not result.passed:
                    failures.append(f"{file}::{name}")

    prompts = [prompt_id(path) for path in paths if path.suffix == ".txt"]
    yield f"Accepted prompts ({len(prompts)})", {"bold": True}
    for prompt in prompts:
        record = f"passes {sum(passes[prompt]):,} of {count(len(passes[prompt]), 'test')}"
        yield terminal.plain(f"  {prompt}  {record}"), {}
    if not prompts:
        yield f"  None yet. To accept them as they are: {ACCEPT}", {}

    yield "", {}
    yield f"Known failures ({len(failures):,})", {"bold": True}
    yield from ((terminal.plain(f"  {test}"), {}) for test in failures)

    pending = proposals.load(root)
    yield "", {}
    yield f"Pending proposals ({len(pending)})", {"bold": True}
    for proposal in pending:
        yield terminal.plain(f"  {proposal.prompt}  {proposal.verdict}"), {}
        yield from terminal.coloured_diff(proposal.old, proposal.new)
    if pending:
        yield "Next: pytest --promptopt-apply", {"bold": True}
