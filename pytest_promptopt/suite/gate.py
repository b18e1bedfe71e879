"""The gate: how a test's outcome stands against its accepted result, and what pytest then says."""

from collections.abc import Generator
from contextlib import nullcontext

import msgspec
import pytest
from msgspec import Struct

from pytest_promptopt.models.recordings import ACCEPT
from pytest_promptopt.outcomes import Outcome, score_fell
from pytest_promptopt.prompts import snapshots
from pytest_promptopt.prompts.snapshots import Result
from pytest_promptopt.reports.summary import Change
from pytest_promptopt.reports.text import plain
from pytest_promptopt.rollouts import internals
from pytest_promptopt.suite.accepted import Accepted
from pytest_promptopt.suite.attempt import Attempt
from pytest_promptopt.suite.settings import Settings
from pytest_promptopt.suite.tracer import Tracer

Report = pytest.TestReport
IS_ERROR = "promptopt_error"  # Attributes of reports, which xdist carries along.
CHECKED = "promptopt_checked"


class Checked(Struct, frozen=True, gc=False):
    """A test of the ordinary run, once it has been torn down."""

    test: str
    outcome: Outcome
    change: Change
    prompts: list[str]
    model: str  # That its `llm` fixture calls.


def compare(old: Result | None, outcome: Outcome, tolerance: float) -> Change:
    if outcome.status == "error":
        return "error"
    if old is None or outcome.status == "skipped":
        return "new"
    if old.passed:
        fell = score_fell(old.score, outcome.score, tolerance)
        return "same" if outcome.passed and not fell else "broken"
    if outcome.passed:
        return "fixed"
    same_way = (old.exception, old.statement) == (outcome.exception, outcome.statement)
    return "known" if same_way else "new"


def is_replayed(outcome: Outcome) -> bool:
    return all(call.recorded for call in outcome.calls)


class Gate:
    def __init__(
        self, settings: Settings, accepted: Accepted, tracer: Tracer, remote: bool
    ) -> None:
        self.traded: frozenset[str] = frozenset()  # What the proposal being applied may break.
        self._settings = settings
        self._accepted = accepted
        self._tracer = tracer
        self._remote = remote
        self._said: Change | None = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Report, Report]:
        if (attempt := self._tracer.attempt) is None:
            return (yield)
        raised = call.excinfo
        attempt.note(raised and raised.value, call.when)
        unread = raised and call.when == "call" and self._excuse(attempt, attempt.outcome())
        with internals.without_traceback(item) if unread else nullcontext():
            report = yield
        if call.excinfo is not raised:  # unittest hands over its exception only now.
            attempt.note(call.excinfo and call.excinfo.value, call.when)
        if call.when == "setup" and not report.failed:
            self._said = None
            return report
        outcome = attempt.outcome()
        change = self._change(attempt, outcome)
        if attempt.in_call:
            old = self._accepted.result(attempt.test.id)
            # A subtest's failure is left for the verdict on the whole test.
            if report.failed and (old or self._settings.accept):
                report.outcome, report.wasxfail = "skipped", "see the whole test"
        elif call.when != "teardown" or change != self._said:
            self._said = change
            self._rule(report, attempt, outcome, change)
        if call.when == "teardown":
            self._finish(report, attempt, outcome, change)
        return report

    def _change(self, attempt: Attempt, outcome: Outcome) -> Change:
        settings, old = self._settings, self._accepted.result(attempt.test.id)
        change = compare(old, outcome, settings.tolerance)
        if old is None or change == "error" or outcome.status == "skipped" or is_replayed(outcome):
            return change
        if settings.fresh:
            noise = change == "broken" and not attempt.test.required
            return "flaky" if noise else "known" if change == "new" else change
        prompts = attempt.test.prompts
        edited = any(self._accepted.differs(p.id, self._tracer.text_of(p)) for p in prompts)
        return change if settings.accept or edited or change == "broken" else "stale"

    def _excuse(self, attempt: Attempt, outcome: Outcome) -> str | None:
        """Why this failure does not fail the run, if it does not."""
        if attempt.test.required or outcome.status != "failed":
            return None
        if attempt.test.item.config.option.runxfail:
            return None
        change = self._change(attempt, outcome)
        if change == "known":
            return "known failure (--runxfail shows why)"
        if change == "flaky":
            return "failed on a fresh reply, which may be noise"
        if self._settings.accept and (change != "broken" or self._may_break(attempt)):
            return "accepted as a known failure"
        return None

    def _may_break(self, attempt: Attempt) -> bool:
        return self._settings.allow_broken or attempt.test.id in self.traded

    def _rule(self, report: Report, attempt: Attempt, outcome: Outcome, change: Change) -> None:
        if change == "error":
            # A fixture's own exception keeps its traceback.
            if not report.failed or report.when == "call" or attempt.has_our_error():
                _fail(report, outcome.message)
                setattr(report, IS_ERROR, True)
        elif outcome.status == "skipped":
            return
        elif excuse := self._excuse(attempt, outcome):
            report.outcome, report.wasxfail = "skipped", excuse
        elif change == "stale":
            folder = snapshots.folder_of(attempt.test.id.partition("::")[0])
            _fail(
                report,
                f"Stale: the test needs a reply that {folder / snapshots.CALLS} lacks, so it would "
                f"fail in CI. The test, the app or the model changed. Record it: {ACCEPT}",
            )
        elif change == "broken" and not (outcome.passed and self._may_break(attempt)):
            _explain(report, outcome, self._regression(attempt, outcome))
        elif outcome.status == "failed" and (
            attempt.test.required or not hasattr(report, "wasxfail")
        ):
            other_way = ["It was accepted as failing, but in another way."]
            was_accepted = self._accepted.result(attempt.test.id) and change == "new"
            _explain(report, outcome, "\n".join(other_way * bool(was_accepted) + outcome.feedback))

    def _regression(self, attempt: Attempt, outcome: Outcome) -> str:
        old, calls = (
            self._accepted.result(attempt.test.id),
            self._accepted.calls_of(attempt.test.id),
        )
        assert old is not None
        what = f"its score fell from {old.score} to {outcome.score}"
        lines = [f"Regression: {what if outcome.passed else 'this test passed when accepted'}."]
        lines += [f"old reply: {c.answer.text[:2000]!r}" for c in calls if c.purpose == "task"]
        lines += [f"new reply: {reply[:2000]!r}" for reply in outcome.replies]
        return "\n".join([*lines, *outcome.feedback])

    def _finish(self, report: Report, attempt: Attempt, outcome: Outcome, change: Change) -> None:
        prompts = [prompt.id for prompt in attempt.test.prompts]
        checked = Checked(attempt.test.id, outcome, change, prompts, attempt.trace.llm.model)
        setattr(report, CHECKED, msgspec.json.encode(checked).decode() if self._remote else checked)
        self._tracer.end()


def _fail(report: Report, message: str) -> None:
    report.outcome, report.longrepr = "failed", plain(message)
    vars(report).pop("wasxfail", None)


def _explain(report: Report, outcome: Outcome, text: str) -> None:
    """Add to pytest's own account of the failure, where it has one."""
    if not report.failed:
        _fail(report, "\n".join(filter(None, [text, outcome.message])))
    elif text and hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("promptopt", plain(text))  # type: ignore[union-attr]
