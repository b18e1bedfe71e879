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
from pytest_promptopt.outcomes import Job, Outcome
from pytest_promptopt.prompts import snapshots
from pytest_promptopt.reports import changes
from pytest_promptopt.reports.summary import ModelRow, PromptChange, Side, Summary, TestChange
from pytest_promptopt.reports.text import diff
from pytest_promptopt.search.interface import Comparison
from pytest_promptopt.suite.gate import is_replayed
from pytest_promptopt.suite.inventory import absolute_id, listing

if TYPE_CHECKING:
    from pytest_promptopt.suite.leader import Leader


class Conclusion:
    def __init__(self, leader: "Leader") -> None:
        self._leader = leader
        self._settings = leader.settings
        self._accepted = leader.accepted
        self._ran = {
            t: c for t, c in sorted(leader.checked.items()) if c.outcome.status != "skipped"
        }
        self._changes = {test: checked.change for test, checked in self._ran.items()}
        self._samples = {test: [checked.outcome] for test, checked in self._ran.items()}
        self._removed: list[str] = []
        self._notes: list[str] = []
        self._fresh: Comparison | None = None
        self._ok = not {"broken", "stale", "error"} & set(self._changes.values())

    def summary(self, complete: bool) -> Summary:
        leader, settings = self._leader, self._settings
        prompts = self._prompts()
        trouble = None if complete else "The run stopped early."
        if settings.fresh and complete and "error" not in self._changes.values():
            try:
                self._weigh_fresh_replies()
            except CallError as error:
                self._fail("promptopt::fresh_replies", trouble := str(error))
        if settings.accept:
            self._accept(trouble)
        else:
            self._fail_edited(prompts)
        if settings.traces:
            self._write_traces()
        unsettled = {"new", "fixed", "stale"} & set(self._changes.values())
        to_accept = any(p.changed for p in prompts) or (unsettled and not settings.fresh)
        held_out = {test for proposal in leader.proposals for test in proposal.holdout}
        tests = [
            TestChange(test, change, self._old(test), changes.side(self._ran[test].outcome))
            for test, change in self._changes.items()
        ]
        tests += [TestChange(test, "removed", self._old(test), None) for test in self._removed]
        if held_out:
            tests = [msgspec.structs.replace(t, holdout=t.id in held_out) for t in tests]
        searched = leader.searched
        return Summary(
            kind="accept" if settings.accept else "gate",
            ok=self._ok and (settings.accept or not leader.session.testsfailed),
            prompts=tuple(prompts),
            tests=tuple(tests),
            search=searched and searched.search,
            fresh=self._fresh,
            models=self._models(),
            spending=leader.spending(),
            notes=tuple(self._notes),
            next_command=leader.command("accept") if to_accept and not settings.accept else None,
        )

    def _old(self, test: str) -> Side | None:
        result = self._accepted.result(test)
        return result and changes.accepted_side(result, self._accepted.calls_of(test))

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
            self._fail(prompt.id, "\n".join([*lines, f"If that is intended: {ACCEPT}"]))

    def _was_accepted_with(self, test: str, prompt: str) -> bool:
        result, file = self._accepted.result(test), test.partition("::")[0]
        return bool(result and any(absolute_id(each, file) == prompt for each in result.prompts))

    def _sample(self, tests: Sequence[str], number: int) -> list[Outcome]:
        texts = self._leader.tracer.job.texts
        return self._leader.runner.run([Job(test, texts, number) for test in tests])

    def _weigh_fresh_replies(self) -> None:
        from pytest_promptopt.suite import noise

        tracked = self._leader.inventory.tests
        asking = [test for test in self._ran if self._ran[test].outcome.calls and test in tracked]
        for number in range(1, self._settings.repeat):
            for test, outcome in zip(asking, self._sample(asking, number), strict=True):
                self._samples[test].append(outcome)
        samples = {test: self._samples[test] for test in asking}
        results = {test: self._accepted.result(test) for test in asking}
        # A test that only replays its recordings has had its exact verdict.
        compared = {t: r for t, r in results.items() if r and not all(map(is_replayed, samples[t]))}
        found = noise.weigh(compared, samples, self._sample, self._settings.tolerance)
        self._fresh = found.change if compared else None
        for test in asking:
            if self._changes[test] == "flaky":
                self._changes[test] = "known"
        self._changes |= dict.fromkeys(found.flaky, "flaky") | dict.fromkeys(found.broken, "broken")
        if self._settings.accept:
            return
        failing = [
            t for t in asking if tracked[t].required and not all(s.passed for s in samples[t])
        ]
        if failing := [test for test in failing if samples[test][0].passed]:
            self._fail("promptopt::required", f"Required, and failed a sample:{listing(failing)}")
        if found.fell:
            low, high = found.change.interval
            self._fail(
                "promptopt::fresh_replies",
                f"Regression: the suite does worse on fresh replies than chance explains. It passes "
                f"{found.change.after:.0%}, from {found.change.before:.0%} "
                f"(95% interval of the change: {low:+.0%} to {high:+.0%}).",
            )
        for test in [] if found.fell else found.broken:
            self._fail(
                f"{test} (sampled again)",
                "Regression: it passed when accepted, and now fails every time it is sampled.\n"
                + self._ran[test].outcome.message,
            )

    def _accept(self, trouble: str | None) -> None:
        from pytest_promptopt.suite.accepting import Acceptance

        leader = self._leader
        acceptance = Acceptance(leader, self._changes, self._samples)
        refusal = trouble or acceptance.refusal()
        self._ok = refusal is None
        if refusal is None:
            self._removed = acceptance.removed()
            acceptance.write()
            leader.display.exit_code = pytest.ExitCode.OK
        else:
            self._notes.append(refusal)
            if not leader.session.testsfailed:
                self._fail("promptopt::accept", f"Nothing was written. {refusal}")

    def _models(self) -> tuple[ModelRow, ...]:
        by_model = defaultdict(list)
        for test, checked in self._ran.items() if len(self._settings.models) > 1 else ():
            if checked.outcome.replies:
                by_model[checked.model].append(self._samples[test])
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
