"""Accepting: turning a run's results into snapshots."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING

from filelock import FileLock

from pytest_promptopt import files
from pytest_promptopt.models.recordings import Recorded, format_calls
from pytest_promptopt.prompts import proposals, snapshots
from pytest_promptopt.prompts.snapshots import Result
from pytest_promptopt.reports.wording import count
from pytest_promptopt.suite import applying
from pytest_promptopt.suite.accepted import Accepted
from pytest_promptopt.suite.gate import Checked
from pytest_promptopt.suite.inventory import relative_id
from pytest_promptopt.suite.results import Results
from pytest_promptopt.suite.selection import Selection

if TYPE_CHECKING:
    from pytest_promptopt.suite.leader import Leader


class Acceptance:
    def __init__(self, leader: "Leader", results: Results) -> None:
        self.leader = leader
        self.results = results
        self._accepted = leader.accepted
        inventory = leader.inventory
        selection = leader.config.pluginmanager.get_plugin(Selection.NAME)
        assert isinstance(selection, Selection)
        self.collected = {inventory.id_of(item): item for item in selection.items}
        self.whole_files = set(map(inventory.file_id, selection.whole_files(leader.config)))
        self._partial = len(selection.items) > len(leader.session.items)
        self.texts = {p.id: leader.tracer.text_of(p) for p in inventory.prompts.values()}
        self.edited = {p for p, text in self.texts.items() if self._accepted.differs(p, text)}
        self.edited |= {proposal.prompt for proposal in leader.proposals}

    def removed(self) -> list[str]:
        """Accepted tests that no longer exist or use a model. A partial run knows of none."""
        return [
            test
            for file in ([] if self._partial else sorted(self.whole_files))
            for test in (f"{file}::{name}" for name in self._accepted.results(file))
            if test not in self.leader.checked
        ]

    def write(self) -> list[str]:
        """Return what to tell the user. The texts go last: until then they count as edited."""
        leader, root = self.leader, self._accepted.root
        applying.write(self.leader.inventory, leader.proposals)
        touched: dict[str, dict[str, Checked | None]] = defaultdict(dict)
        for test in [*self.removed(), *self.results.ran]:
            file, _, name = test.partition("::")
            touched[file][name] = leader.checked[test] if test in self.results.ran else None
        with FileLock(files.state_folder(root) / "accept.lock"):
            latest = Accepted(root, repair=True)  # Another run may have accepted other tests.
            for file, tests in touched.items():
                self._write_results(file, tests, latest)
        used = {prompt for test in self.results.ran for prompt in leader.checked[test].prompts}
        for prompt in sorted(used & self.texts.keys()):
            snapshots.update(root / snapshots.text_path(prompt), self.texts[prompt].encode())
        for proposal in leader.proposals:
            proposals.discard(root, proposal.prompt)
        sources = {leader.inventory.prompts[p.prompt].source.path for p in leader.proposals}
        folders = {str(snapshots.folder_of(file).parent) for file in touched}
        paths = sorted(map(leader.inventory.file_id, sources)) + sorted(folders)
        failing = sum(not checked.outcome.passed for checked in self.results.ran.values())
        known = f" They hold {count(failing, 'known failure')}." * bool(failing)
        return [f"Commit {', '.join(paths)}.{known}"] if paths else []

    def _write_results(
        self, file: str, tests: Mapping[str, Checked | None], latest: Accepted
    ) -> None:
        results, calls = latest.results(file), latest.calls(file)
        for name, checked in tests.items():
            if checked is None:
                results.pop(name, None)
                continue
            results[name] = self._result(file, checked)
            made = {
                c.key: c for outcome in self.results.samples[checked.test] for c in outcome.calls
            }
            calls[name] = [
                Recorded(
                    test=name,
                    step=step,
                    purpose=call.request.purpose,
                    key=call.key,
                    parts=self.leader.tracer.keys.parts(call.request),
                    answer=call.answer,
                )
                for step, call in enumerate(made.values())
                if call.answer
            ]
        folder = self._accepted.root / snapshots.folder_of(file)
        if not (folder.parent / ".gitattributes").exists():
            snapshots.update(folder.parent / ".gitattributes", snapshots.ATTRIBUTES.encode())
        kept = (call for name in results for call in calls.get(name, []))
        snapshots.update(folder / snapshots.CALLS, format_calls(kept))
        snapshots.update(folder / snapshots.RESULTS, snapshots.format_results(results))

    def _result(self, file: str, checked: Checked) -> Result:
        outcome, samples = checked.outcome, self.results.samples[checked.test]
        models = defaultdict(list)
        for call in outcome.calls:
            models[call.request.purpose].append(call.request.model)
        old = self._accepted.result(checked.test)
        held_out = any(checked.test in proposal.holdout for proposal in self.leader.proposals)
        return Result(
            "passed" if outcome.passed else "failed",
            outcome.score,
            outcome.exception,
            outcome.statement,
            passes=sum(sample.passed for sample in samples) if len(samples) > 1 else None,
            samples=len(samples),
            prompts=tuple(sorted(relative_id(prompt, file) for prompt in checked.prompts)),
            model=checked.model
            if checked.model in models["task"]
            else min(models["task"], default=None),
            judge=min(models["judge"], default=None),
            holdout=held_out
            or bool(old and old.holdout and self.edited.isdisjoint(checked.prompts)),
        )
