"""After the ordinary run: the verdicts that concern the whole suite, accepting, and the summary."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING

import msgspec
import pytest

from pytest_promptopt import files
from pytest_promptopt.errors import CallError
from pytest_promptopt.models.recordings import ACCEPT
from pytest_promptopt.outcomes import Outcome
from pytest_promptopt.prompts import project, snapshots
from pytest_promptopt.reports import changes
from pytest_promptopt.reports.summary import ModelRow, PromptChange, Side, Summary, TestChange
from pytest_promptopt.reports.text import diff
from pytest_promptopt.reports.wording import count
from pytest_promptopt.search.interface import Comparison
from pytest_promptopt.suite.inventory import listing
from pytest_promptopt.suite.results import Results

if TYPE_CHECKING:
    from pytest_promptopt.suite.leader import Leader


class Conclusion:
    def __init__(self, leader: "Leader") -> None:
        self._leader = leader
        self._settings = leader.settings
        self._accepted = leader.accepted
        self._results = results = Results(leader.checked)
        self._ran, self._changes = results.ran, results.changes
        self._held_out = {test for proposal in leader.proposals for test in proposal.holdout}
        self._removed: list[str] = []
        self._notes: list[str] = []
        self._fresh: Comparison | None = None
        self._ok = not results.of("broken", "stale", "error")

    def summary(self, complete: bool) -> Summary:
        leader, settings = self._leader, self._settings
        prompts = self._prompts()
        trouble = None if complete else "The run stopped early."
        if complete and not self._results.of("error"):
            try:
                self._run_more()
            except CallError as error:
                self._fail("promptopt::more_rollouts", trouble := str(error))
        skipped = [test for test in leader.checked if test not in self._ran]
        if required := list(filter(leader.is_required, skipped)):
            self._notes.append(f"Required, but skipped:{listing(required)}")
        if unchecked := len(list(filter(self._accepted.result, skipped))):
            self._notes.append(
                f"Skipped, and so not checked: {count(unchecked, 'accepted test')}. "
                "Replaying needs no key, so no test need be skipped for want of one."
            )
        if settings.accept:
            self._accept(trouble)
        else:
            self._fail_edited(prompts)
        if settings.traces:
            self._write_traces()
        tests = [*map(self._test_change, self._ran)]
        tests += [TestChange(test, "removed", self._old(test), None) for test in self._removed]
        searched = leader.searched
        return Summary(
            kind="accept" if settings.accept else "gate",
            ok=self._ok and (settings.accept or not leader.session.testsfailed),
            prompts=tuple(prompts),
            tests=tuple(tests),
            search=searched.search if searched else None,
            fresh=self._fresh,
            models=self._models(),
            spending=leader.spending(),
            notes=tuple(self._notes),
            next_command=self._next_command(prompts),
        )

    def _test_change(self, test: str) -> TestChange:
        checked, held_out = self._ran[test], test in self._held_out
        return TestChange(
            test,
            self._changes[test],
            self._old(test),
            changes.side(checked.outcome),
            holdout=held_out,
            family=project.family(test, checked.model, by_row=held_out),
        )

    def _old(self, test: str) -> Side | None:
        if before := self._results.before.get(test):
            return changes.side(before)
        result = self._accepted.result(test)
        return changes.accepted_side(result, self._accepted.calls_of(test)) if result else None

    def _prompts(self) -> list[PromptChange]:
        leader = self._leader
        applied = {proposal.prompt: proposal for proposal in leader.proposals}
        prompts = []
        for id_, name in changes.prompt_names(sorted(leader.inventory.prompts)).items():
            old, new = (
                self._accepted.text(id_),
                leader.tracer.text_of(leader.inventory.prompts[id_]),
            )
            if proposal := applied.get(id_):
                prompts.append(PromptChange(id_, name, proposal.old, new, True, proposal.verdict))
            else:
                same = old is not None and not self._accepted.differs(id_, new)
                prompts.append(PromptChange(id_, name, new if same else old, new))
        return prompts

    def _fail(self, name: str, message: str) -> None:
        self._ok = False
        self._leader.display.fail(name, message)

    def _fail_edited(self, prompts: Sequence[PromptChange]) -> None:
        for prompt in (prompt for prompt in prompts if prompt.changed):
            tests = [test for test, checked in self._ran.items() if prompt.id in checked.prompts]
            if prompt.old is None and not any(self._was_accepted_with(t, prompt.id) for t in tests):
                continue
            lines = [f"The prompt {prompt.name} differs from {snapshots.text_path(prompt.id)}:"]
            lines.append(diff(prompt.old, prompt.new))
            for change in ("fixed", "broken"):
                if moved := [test for test in tests if self._changes[test] == change]:
                    lines.append(f"{change.capitalize()} ({len(moved)}):{listing(moved)}")
            command = self._next_command(prompts) or ACCEPT
            self._fail(prompt.id, "\n".join([*lines, f"If that is intended: {command}"]))

    def _was_accepted_with(self, test: str, prompt: str) -> bool:
        result = self._accepted.result(test)
        return result is not None and prompt in project.prompts_of(test, result)

    def _run_more(self) -> None:
        if self._settings.accept:
            from pytest_promptopt.suite import applying

            applied = self._leader.proposals
            compare = applying.compare_unaccepted if applied else applying.compare_renamed
            compare(self._leader, self._results)
        if self._settings.fresh:
            from pytest_promptopt.suite import fresh

            found = fresh.weigh(self._leader, self._results)
            self._fresh = found.change if found.change.cases else None
            if not self._settings.accept:
                for name, message in fresh.failures(self._leader, self._results, found):
                    self._fail(name, message)

    def _next_command(self, prompts: Sequence[PromptChange]) -> str | None:
        settings, results = self._settings, self._results
        edited = any(prompt.changed for prompt in prompts)
        unsettled = not settings.fresh and results.of("new", "fixed", "stale")
        blocked = results.of("error") and not settings.offline
        if settings.accept or blocked or not (edited or unsettled):
            return None
        breaks = " --promptopt-allow-broken" * bool(results.of("broken"))
        return self._leader.command("accept") + breaks

    def _accept(self, trouble: str | None) -> None:
        from pytest_promptopt.suite.accepting import Acceptance
        from pytest_promptopt.suite.refusals import refusal_of

        leader = self._leader
        acceptance = Acceptance(leader, self._results)
        refusal = trouble or refusal_of(acceptance)
        self._ok = refusal is None
        if refusal is None:
            self._removed = acceptance.removed()
            self._notes += acceptance.write()
            leader.display.exit_code = pytest.ExitCode.OK
        else:
            self._notes.append(refusal)
            if not leader.session.testsfailed:
                self._fail("promptopt::accept", f"Nothing was written. {refusal.splitlines()[0]}")

    def _models(self) -> tuple[ModelRow, ...]:
        by_model = defaultdict(list)
        for test, checked in self._ran.items() if len(self._settings.models) > 1 else ():
            if checked.outcome.replies:
                by_model[checked.model].append(self._results.samples[test])
        return tuple(_row(model, tests) for model, tests in by_model.items())

    def _write_traces(self) -> None:
        from pytest_promptopt.suite.optimize import held_out

        assert self._settings.traces
        held = held_out(self._leader)
        lines = [
            {"test": t, "holdout": t in held, "outcome": c.outcome} for t, c in self._ran.items()
        ]
        files.write(self._settings.traces, msgspec.json.Encoder().encode_lines(lines))


def _row(model: str, tests: Sequence[Sequence[Outcome]]) -> ModelRow:
    outcomes = [outcome for samples in tests for outcome in samples]
    calls = [call for outcome in outcomes for call in outcome.calls]
    answers = [call.answer for call in calls if call.answer and call.request.purpose == "task"]
    costs = [answer.cost for answer in answers if answer.cost is not None]
    times = [answer.seconds for answer in answers if answer.seconds is not None]
    passes = fmean(outcome.passed for outcome in outcomes)
    return ModelRow(
        model, len(tests), passes, fmean(costs) if costs else None, fmean(times) if times else None
    )
