"""`promptopt diff`: the review of a change, from the snapshots of two revisions alone."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pytest_promptopt.cli.git import Files, Repository
from pytest_promptopt.models.recordings import Damaged, parse_calls
from pytest_promptopt.prompts import snapshots
from pytest_promptopt.prompts.project import family, owner, prompt_id, prompts_of
from pytest_promptopt.reports.changes import accepted_side, classify, prompt_names
from pytest_promptopt.reports.summary import PromptChange, Side, Summary, TestChange
from pytest_promptopt.reports.wording import count


class _Test(NamedTuple):
    result: snapshots.Result
    side: Side


def review(root: Path, base: str | None, head: str | None) -> Summary:
    """As in git, `A B` and `A..B` compare two commits, and `A...B` starts where B left A."""
    git = Repository(root)
    base = base or git.main_branch()
    exact = bool(head)
    if not head and ".." in base:
        exact = "..." not in base
        base, head = (name or "HEAD" for name in base.split(".." if exact else "...", 1))
    start = git.resolve(base) if exact else git.fork_point(base, head or "HEAD")
    old_files = git.committed(start)
    new_files = git.committed(git.resolve(head)) if head else git.working_tree()

    notes: list[str] = []
    try:
        old = _tests(old_files)
    except Damaged:
        # The change under review may be the very repair.
        old = _tests(old_files, salvage=True)
        notes.append(f"The snapshots in {base} are damaged: only the lines that read are compared.")
    new = _tests(new_files)
    if not old_files and not new_files:
        notes.append("Neither revision has snapshots. To make them: pytest --promptopt-accept")
    prompts = tuple(_prompts(old_files, new_files))
    changed = {prompt.id for prompt in prompts if prompt.changed}
    tests = []
    for test in sorted(old.keys() | new.keys()):
        before, after = (side[test].side if test in side else None for side in (old, new))
        result = (new.get(test) or old[test]).result
        unseen = result.holdout and not changed.isdisjoint(prompts_of(test, result))
        change = classify(before, after)
        case = family(test, result.model, by_row=unseen)
        tests.append(TestChange(test, change, before, after, unseen, case))
    return Summary(
        kind="diff",
        ok=True,
        prompts=prompts,
        tests=tuple(tests),
        notes=(*notes, *_changes_of_model(old, new)),
        revisions=(start[:7] if start.startswith(base) else f"{base} at {start[:7]}", head),
    )


def _prompts(*revisions: Files) -> Iterator[PromptChange]:
    old, new = (
        {
            prompt_id(p): snapshots.parse_text(data)
            for p, data in files.items()
            if p.suffix == ".txt"
        }
        for files in revisions
    )
    for prompt, name in prompt_names(sorted(old.keys() | new.keys())).items():
        yield PromptChange(prompt, name, old.get(prompt), new.get(prompt))


def _tests(files: Files, *, salvage: bool = False) -> dict[str, _Test]:
    tests = {}
    for path, data in files.items():
        if path.name != snapshots.RESULTS:
            continue
        results = (
            snapshots.salvage_results(data) if salvage else snapshots.parse_results(data, path)
        )
        calls = defaultdict(list)
        if (recording := path.with_name(snapshots.CALLS)) in files:
            for call in parse_calls(files[recording], recording, salvage=salvage):
                calls[call.test].append(call)
        file = str(owner(path))
        for name, result in results.items():
            tests[f"{file}::{name}"] = _Test(result, accepted_side(result, calls[name]))
    return tests


def _changes_of_model(old: dict[str, _Test], new: dict[str, _Test]) -> Iterator[str]:
    """Results can change with no change to a prompt, and then the reviewer needs the cause."""
    changes: dict[tuple[str, str, str], int] = defaultdict(int)
    for test in old.keys() & new.keys():
        for role in ("model", "judge"):
            before, after = getattr(old[test].result, role), getattr(new[test].result, role)
            if before and after and before != after:
                changes[role, before, after] += 1
    for (role, before, after), tests in sorted(changes.items()):
        yield f"The {role} changed from {before} to {after} in {count(tests, 'test')}."
