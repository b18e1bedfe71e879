"""One run of one test, from its set-up to its outcome."""

from contextlib import ExitStack
from dataclasses import dataclass, field

import pytest

from pytest_promptopt.errors import CallError, PromptoptError
from pytest_promptopt.outcomes import UNREACHABLE, Outcome, Status
from pytest_promptopt.rollouts import internals
from pytest_promptopt.rollouts.calls import STALLED, STALLED_MESSAGE
from pytest_promptopt.suite import failures
from pytest_promptopt.suite.inventory import Tracked
from pytest_promptopt.suite.trace import Trace


@dataclass(eq=False)
class Attempt:
    test: Tracked
    trace: Trace
    fixture_traces: dict[object, Trace]  # Of the wide fixtures that are set up, by definition.
    exposures: ExitStack = field(default_factory=ExitStack)
    in_call: bool = False  # Reports that are made meanwhile are those of subtests.
    expected: str | None = None
    _status: Status = "passed"
    _exception: str | None = None
    _messages: list[str] = field(default_factory=list)
    _statements: list[str] = field(default_factory=list)

    def note(self, error: BaseException | None, when: str) -> None:
        """Take in how a phase or a subtest ended."""
        if error is None or self._status == "error":
            return
        name, message = type(error).__name__, failures.message_of(error)
        skips = name in ("Skipped", "SkipTest") or (name == "XFailed" and when != "call")
        timed_out = failures.is_timeout(error)
        if any(trace.was_held_up(timed_out=timed_out) for trace in self._traces()):
            self._status, self._exception = "error", STALLED
            self._messages = [STALLED_MESSAGE, message]
        elif skips:
            if self._status == "passed" and not self.in_call:
                self._status = "skipped"
        elif failures.is_unreachable(error):
            self._status, self._exception, self._messages = "error", UNREACHABLE, [message]
        elif when != "call" or isinstance(error, PromptoptError):
            self._status, self._exception, self._messages = "error", name, [message]
        else:
            item = self.test.item
            self._status, self._exception = "failed", self._exception or name
            self._messages.append(message)
            self._statements.append(failures.fingerprint(error, item.path, item.config.rootpath))

    def outcome(self) -> Outcome:
        """How it stands so far."""
        traces = self._traces()
        calls = [call for trace in traces for call in trace.calls]
        error = next((trace.error for trace in traces if trace.error), None)
        # A call that is cut off may break as a result.
        if error and not (self._exception == STALLED and type(error) is CallError):
            return Outcome("error", message=str(error), calls=calls, exception=type(error).__name__)
        failed = self._status == "failed"
        return Outcome(
            self._status,
            self.trace.score,
            self._steady("\n".join(self._messages)) if self._messages else "",
            list(map(self._steady, self.trace.feedback)),
            calls,
            self.expected if failed else None,
            failures.digest(self._statements) if failed else None,
            self._exception,
            self.trace.notes,
        )

    def has_our_error(self) -> bool:
        ours = self._exception in ("PromptoptError", STALLED)
        return ours or any(trace.error for trace in self._traces())

    def _traces(self) -> list[Trace]:
        return [*filter(None, map(self.fixture_traces.get, self.test.wide_fixtures)), self.trace]

    def _steady(self, text: str) -> str:
        config: pytest.Config = self.test.item.config
        return failures.steady(text, config.rootpath, internals.base_temp(config))
