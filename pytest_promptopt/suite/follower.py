"""A worker process or xdist node: it makes rollouts until it is told what comes next."""

import os
import queue
import threading
from collections import Counter
from collections.abc import Generator
from contextlib import ExitStack, nullcontext, suppress

import psutil
import pytest

from pytest_promptopt.models.call import Answer, Send
from pytest_promptopt.models.client import Order
from pytest_promptopt.outcomes import Job, Outcome, function_of
from pytest_promptopt.prompts.exposure import is_shared
from pytest_promptopt.rollouts import calls, internals
from pytest_promptopt.rollouts.link import CLOSED, Letter, Link
from pytest_promptopt.suite.inventory import Tracked
from pytest_promptopt.suite.role import Brief, Role
from pytest_promptopt.suite.shared_calls import SharedCalls

Report = pytest.TestReport


class Follower(Role):
    def __init__(self, session: pytest.Session, cleanup: ExitStack, link: Link) -> None:
        super().__init__(session, cleanup)
        self._link = link
        self._letters: queue.SimpleQueue[Letter] = queue.SimpleQueue()
        self._fixtures_saw: dict[str, str] = {}
        self._fixtures_served: set[str] = set()  # Tests that ran since the last full teardown.
        self._stateful: set[str] = set()  # Test functions that need one before they run again.
        self._checks: Counter[tuple[str, str]] = Counter()
        self._shared_calls = SharedCalls(self.inventory.tests.values())
        self._serving = True
        self.config.pluginmanager.register(self, "promptopt-follower")

    def fetch(self, order: Order, send: Send | None = None) -> tuple[Answer, bool]:
        return calls.fetch_over(self._link, order, send)

    def begin(self) -> None:
        self._link.listen(self._receive)
        self._link.tell("ready")
        with internals.rehearsal(self.config):
            while (letter := self._letters.get()).kind in ("job", "release"):
                if letter.kind == "release":
                    self._tear_down()
                job = letter.read(Job) if letter.kind == "job" else None
                self._link.tell("outcome", self._roll_out(job) if job else Outcome("skipped"))
            self._tear_down()
        self._serving = False
        if letter.kind == "run":
            self.run_tests(letter.read(Brief))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        if not self._serving:
            return None
        internals.run_protocol(item)
        return True

    @pytest.hookimpl(wrapper=True, specname="pytest_runtest_protocol")
    def pytest_runtest_in_turn(self, item: pytest.Item) -> Generator[None, object, object]:
        """Under xdist, a serial test of the ordinary run waits for any other to end."""
        test = self.inventory.by_item.get(item)
        waits = test and test.serial and not self._serving
        with self._link.conversation() if waits else nullcontext() as talk:
            if talk:
                talk.ask("serial")
            try:
                return (yield)
            finally:
                if talk:
                    talk.tell("done")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Report, Report]:
        if not (self._serving and self.tracer.attempt):
            return (yield)
        with internals.without_traceback(item):
            report = yield
        self.tracer.attempt.note(call.excinfo and call.excinfo.value, call.when)
        return report

    def _roll_out(self, job: Job) -> Outcome:
        if (test := self.inventory.find(job.test)) is None:
            message = (
                "A second pytest process does not collect it. Give it an id that never varies."
            )
            return Outcome("error", message=message, exception="CallError")
        function, repeat = function_of(job.test), job.test in self._fixtures_served
        if repeat and function in self._stateful:
            self._tear_down()
        outcome = self._run_once(test, job)
        if repeat and function not in self._stateful and self._checks[function, outcome.status] < 2:
            # An ordinary run never gives a test a fixture that holds its own leftovers.
            self._checks[function, outcome.status] += 1
            self._tear_down()
            used, outcome = outcome, self._run_once(test, job)
            if used.gist != outcome.gist:
                self._stateful.add(function)
        return outcome

    def _run_once(self, test: Tracked, job: Job) -> Outcome:
        self.tracer.job = job
        shared = [prompt for prompt in self.inventory.prompts.values() if is_shared(prompt.source)]
        texts = {prompt.id: self.tracer.text_of(prompt) for prompt in shared}
        # A wide fixture may have read the last candidate.
        self._tear_down(keep=test.item.parent if texts == self._fixtures_saw else None)
        self._fixtures_saw = texts
        with internals.restored(test.item):
            try:
                self.config.hook.pytest_runtest_protocol(item=test.item, nextitem=test.item.parent)
            except (pytest.exit.Exception, KeyboardInterrupt, Warning) as error:
                assert self.tracer.attempt
                self.tracer.attempt.note(error, "call")
                self._tear_down()
        assert self.tracer.attempt
        outcome = self._shared_calls.own_part(test, self.tracer.attempt)
        if test.wide_fixtures:
            self._fixtures_served.add(test.id)
        self.tracer.end()
        if outcome.status == "error" and (test.wide_fixtures or not outcome.calls):
            self._tear_down()  # A wide fixture would raise its old exception again.
        return outcome

    def _tear_down(self, keep: object = None) -> None:
        if keep is None:
            self._fixtures_served.clear()
        # The failure of a finished module's teardown is no test's result.
        with suppress(Exception, pytest.fail.Exception):
            internals.tear_down(self.session, keep)

    def _receive(self, letter: Letter) -> None:
        if letter.kind == "die":
            _die()
        if letter is CLOSED and self._serving:
            # The main process is gone. If the test does not return, nobody else will end us.
            timer = threading.Timer(5, _die)
            timer.daemon = True
            timer.start()
        if not letter.number:  # Else it answers a call that a test has given up on.
            self._letters.put(letter)


def _die() -> None:
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    os._exit(1)
