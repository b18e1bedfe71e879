"""Accepting: the reasons to refuse, and the snapshots to write."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_promptopt.models.recordings import ACCEPT, Recorded, format_calls
from pytest_promptopt.outcomes import Job, Outcome
from pytest_promptopt.prompts import proposals, snapshots
from pytest_promptopt.prompts.snapshots import Result
from pytest_promptopt.reports.summary import Change
from pytest_promptopt.suite import applying, volatile
from pytest_promptopt.suite.gate import Checked
from pytest_promptopt.suite.inventory import absolute_id, listing, relative_id
from pytest_promptopt.suite.selection import Selection

if TYPE_CHECKING:
    from pytest_promptopt.suite.leader import Leader

_NOT_TESTS = {"__pycache__", "node_modules", "site-packages"}


class Acceptance:
    def __init__(
        self,
        leader: "Leader",
        changes: Mapping[str, Change],
        samples: Mapping[str, Sequence[Outcome]],
    ) -> None:
        """`changes` and `samples` cover the tests that ran and were not skipped."""
        self._leader = leader
        self._accepted = leader.accepted
        self._inventory = inventory = leader.inventory
        self._changes = changes
        self._samples = samples
        selection = leader.config.pluginmanager.get_plugin(Selection.NAME)
        assert isinstance(selection, Selection)
        self._collected = {inventory.id_of(item): item for item in selection.items}
        self._whole_files = set(map(inventory.file_id, selection.whole_files(leader.config)))
        self._partial = len(selection.items) > len(leader.session.items)
        self._texts = {p.id: leader.tracer.text_of(p) for p in inventory.prompts.values()}
        self._edited = {p for p, text in self._texts.items() if self._accepted.differs(p, text)}
        self._edited |= {proposal.prompt for proposal in leader.proposals}

    def refusal(self) -> str | None:
        """The cheap reasons come first: the last one runs every test again."""
        return self._errors() or self._broken() or self._left_out() or self._unrepeatable()

    def removed(self) -> list[str]:
        """Accepted tests that no longer exist or use a model. A partial run knows of none."""
        ran = {self._inventory.id_of(item) for item in self._leader.session.items}
        return [
            test
            for file in ([] if self._partial else sorted(self._whole_files))
            for test in (f"{file}::{name}" for name in self._accepted.results(file))
            if test not in ran or test not in self._leader.checked
        ]

    def write(self) -> None:
        """The texts go last, so that until all is written the gate still sees them as edited."""
        leader, root = self._leader, self._accepted.root
        applying.write(self._inventory, leader.proposals)
        touched: dict[str, dict[str, Checked | None]] = defaultdict(dict)
        for test in [*self.removed(), *self._changes]:
            file, _, name = test.partition("::")
            touched[file][name] = leader.checked[test] if test in self._changes else None
        for file, tests in touched.items():
            self._write_results(file, tests)
        used = {prompt for test in self._changes for prompt in leader.checked[test].prompts}
        for prompt in sorted(used & self._texts.keys()):
            snapshots.update(root / snapshots.text_path(prompt), self._texts[prompt].encode())
        for proposal in leader.proposals:
            proposals.discard(root, proposal.prompt)

    def _errors(self) -> str | None:
        tests, checked = self._inventory.tests, self._leader.checked
        if self._leader.collection_failed:
            return "Some tests could not be collected."
        if errors := [test for test, change in self._changes.items() if change == "error"]:
            return f"An error is not a result, and these ended in one:{listing(errors)}"
        if unfinished := [test for test in tests if test not in checked]:
            return f"These tests did not finish:{listing(unfinished)}"
        required = [
            test
            for test, samples in self._samples.items()
            if test in tests and tests[test].required and not all(s.passed for s in samples)
        ]
        return f"These required tests fail:{listing(required)}" if required else None

    def _broken(self) -> str | None:
        leader, changes = self._leader, list(self._changes.values())
        traded = {test for proposal in leader.proposals for test in proposal.traded}
        if changes.count("broken") > changes.count("fixed"):
            traded.clear()  # The search had not run every case, and showed no such net loss.
        broken = [
            t for t, change in self._changes.items() if change == "broken" and t not in traded
        ]
        broken += [
            f"{test} (now skipped)"
            for test, checked in leader.checked.items()
            if test not in self._changes
            and self._edited.intersection(checked.prompts)
            and (old := self._accepted.result(test))
            and old.passed
        ]
        if not broken or leader.settings.allow_broken:
            return None
        return (
            f"These tests passed when last accepted, and no longer do:{listing(broken)}\n"
            "To accept them as they are now, add --promptopt-allow-broken."
        )

    def _left_out(self) -> str | None:
        if not self._edited:
            return None
        inventory, ran = self._inventory, self._leader.checked
        edited = {inventory.prompts[prompt].declaration for prompt in self._edited}
        missing = {
            test
            for test, item in self._collected.items()
            if test not in ran and edited.intersection(inventory.markings(item))
        }
        for file in _files_with_results(self._accepted.root):
            for name, result in self._accepted.results(file).items():
                test = f"{file}::{name}"
                exists = test in self._collected or file not in self._whole_files
                uses = any(absolute_id(prompt, file) in self._edited for prompt in result.prompts)
                if uses and exists and test not in ran and not self._is_untracked(test):
                    missing.add(test)
        if not missing:
            return None
        command = "pytest --promptopt-apply" if self._leader.proposals else ACCEPT
        return (
            "A changed prompt needs all the tests that use it, and these did not run:"
            f"{listing(sorted(missing))}\nRun them all: {command}"
        )

    def _is_untracked(self, test: str) -> bool:
        return test in self._collected and not self._inventory.markings(self._collected[test])

    def _unrepeatable(self) -> str | None:
        leader, keys = self._leader, self._leader.tracer.keys
        asking = [t for t in self._changes if leader.checked[t].outcome.calls]
        prompts = "\n".join(self._texts.values())
        for test in asking:
            tracked = self._inventory.tests.get(test)
            written = prompts + repr(tracked and tracked.parameters)
            for call in leader.checked[test].outcome.calls:
                for text in volatile.texts(call.request, keys):
                    if found := volatile.present_time(text, written):
                        return self._advice(f"A request of {test} holds the present time", *found)
        # In a new process, since a module may draw its id or its seed just once.
        jobs = [Job(test, leader.tracer.job.texts, stored_only=True) for test in asking]
        jobs = [job for job in jobs if job.test in self._inventory.tests]
        for job, again in zip(jobs, leader.runner.pool.run(jobs, alone=True), strict=True):
            first = leader.checked[job.test].outcome.calls
            for call in (call for call in again.calls if not call.answer) if again else ():
                news = volatile.texts(call.request, keys)
                olds = [volatile.texts(old.request, keys) for old in first]
                differences = [
                    [p for p in zip(o, news, strict=False) if p[0] != p[1]] for o in olds
                ]
                cause = f"A request of {job.test} changes from run to run"
                if pairs := min(filter(None, differences), key=len, default=None):
                    return self._advice(cause, *volatile.difference(*pairs[0]))
                return f"{cause}. Make the test send the same requests every time."
        return None

    def _advice(self, cause: str, example: str, pattern: str) -> str:
        ini = self._leader.config.inipath
        value = f"['{pattern}']" if ini and ini.suffix == ".toml" else pattern
        return (
            f"{cause} ({example}), so its recording could not be replayed. "
            f"Add this to {ini.name if ini else 'pytest.ini'}, and accept again:\n"
            f"promptopt_volatile = {value}"
        )

    def _write_results(self, file: str, tests: Mapping[str, Checked | None]) -> None:
        results, calls = dict(self._accepted.results(file)), dict(self._accepted.calls(file))
        for name, checked in tests.items():
            if checked is None:
                del results[name]
                continue
            results[name] = self._result(file, checked)
            made = {c.key: c for outcome in self._samples[checked.test] for c in outcome.calls}
            calls[name] = [
                Recorded(
                    test=name,
                    step=step,
                    purpose=call.request.purpose,
                    key=call.key,
                    parts=self._leader.tracer.keys.parts(call.request),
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
        outcome, samples = checked.outcome, self._samples[checked.test]
        models = defaultdict(list)
        for call in outcome.calls:
            models[call.request.purpose].append(call.request.model)
        old = self._accepted.result(checked.test)
        held_out = any(checked.test in proposal.holdout for proposal in self._leader.proposals)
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
            or bool(old and old.holdout and self._edited.isdisjoint(checked.prompts)),
        )


def _files_with_results(root: Path) -> Iterator[str]:
    """The project's test files that have been accepted, and still exist."""
    for folder, children, files in os.walk(root):
        for results in Path(folder).glob(f"{snapshots.FOLDER}/*/{snapshots.RESULTS}"):
            if (name := f"{results.parent.name}.py") in files:
                yield Path(folder, name).relative_to(root).as_posix()
        is_environment = "pyvenv.cfg" in files
        children[:] = [
            c for c in children if c[0] != "." and c not in _NOT_TESTS and not is_environment
        ]
