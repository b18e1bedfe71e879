"""The pytest hooks that give a running test its prompts and watch what it does."""

from collections.abc import Generator
from typing import Any

import pytest

from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.models import intercept
from pytest_promptopt.models.call import NO_MODEL
from pytest_promptopt.models.client import Fetch
from pytest_promptopt.models.keys import Keys
from pytest_promptopt.models.llm import LLM
from pytest_promptopt.outcomes import Job
from pytest_promptopt.prompts.text import Prompt
from pytest_promptopt.suite import failures
from pytest_promptopt.suite.accepted import Accepted
from pytest_promptopt.suite.attempt import Attempt
from pytest_promptopt.suite.declare import Declaration
from pytest_promptopt.suite.inventory import Inventory, LivePrompt, Tracked
from pytest_promptopt.suite.settings import Settings
from pytest_promptopt.suite.trace import Trace

# Our fixtures find the tracer here. Asking pytest for `request` is slow, and every test would.
ACTIVE: list["Tracer"] = []


class Tracer:
    _item: pytest.Item  # The test under way.

    def __init__(
        self, settings: Settings, inventory: Inventory, accepted: Accepted, fetch: Fetch
    ) -> None:
        failures.forget_sources()  # An earlier session may have run in this process.
        self.keys = Keys(settings.volatile)
        self.job = Job("")  # How the next test is to run; its `test` is not read.
        self.attempt: Attempt | None = None
        self._settings = settings
        self._inventory = inventory
        self._accepted = accepted
        self._fetch = fetch
        self._fixture_traces: dict[object, Trace] = {}
        self._wide = {
            each: test for test in inventory.tests.values() for each in test.wide_fixtures
        }

    def text_of(self, prompt: LivePrompt) -> str:
        return self.job.texts.get(prompt.id, prompt.source.text)

    def trace(self) -> Trace:
        return self._attempt().trace

    def prompt_for(self, declaration: Declaration) -> Prompt:
        attempt, prompt = self._attempt(), self._inventory.open(declaration)
        if prompt not in attempt.test.prompts:
            attempt.test.prompts.append(prompt)
            self._expose(attempt, prompt)
        source, text = prompt.source, self.text_of(prompt).removesuffix(prompt.ending)
        return Prompt(text, name=prompt.name, chat=source.chat, folder=source.folder)

    def end(self) -> None:
        if self.attempt:
            self.attempt.exposures.close()
        self.attempt = intercept.listener = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        self.end()
        self._item = item
        if test := self._inventory.by_item.get(item):
            self._begin(test)
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        __tracebackhide__ = True
        if self.attempt:
            self.attempt.in_call = True
        try:
            return (yield)
        finally:
            if self.attempt:
                self.attempt.in_call = False

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, object, object]:
        """A wide fixture's calls belong to every test that uses it, whichever came first."""
        __tracebackhide__ = True
        if fixturedef not in self._wide:
            return (yield)
        outer = intercept.listener
        test = self.attempt.test if self.attempt else self._wide[fixturedef]
        intercept.listener = self._fixture_traces[fixturedef] = self._new_trace(test, sample=0)
        try:
            return (yield)
        finally:
            intercept.listener = outer

    def pytest_assertrepr_compare(self, op: str, left: object, right: object) -> None:
        if op == "==" and self.attempt:
            answers = [c.answer for c in self.attempt.trace.calls if c.request.purpose == "task"]
            if answers and answers[-1]:
                self.attempt.expected = failures.expected_reply(left, right, answers[-1].text)

    def _attempt(self) -> Attempt:
        """A test may also ask for a fixture as it runs."""
        return self.attempt or self._begin(self._inventory.track(self._item, []))

    def _begin(self, test: Tracked) -> Attempt:
        trace = intercept.listener = self._new_trace(test, self.job.sample)
        attempt = self.attempt = Attempt(test, trace, self._fixture_traces)
        for prompt in test.prompts:
            self._expose(attempt, prompt)
        return attempt

    def _expose(self, attempt: Attempt, prompt: LivePrompt) -> None:
        if (text := self.text_of(prompt)) != prompt.source.text:
            from pytest_promptopt.prompts.exposure import expose

            try:
                attempt.exposures.enter_context(expose(prompt.source, text))
            except PromptoptError as error:
                attempt.trace.fail(str(error))

    def _new_trace(self, test: Tracked, sample: int) -> Trace:
        settings, old, job = self._settings, self._accepted.result(test.id), self.job
        first = settings.models[0] if settings.models else (old and old.model) or NO_MODEL
        model = test.parameters.get("llm", first) if len(settings.models) > 1 else first
        return Trace(
            Job(test.id, job.texts, sample, job.model, job.params, job.stored_only, job.forced),
            self._fetch,
            self.keys,
            LLM(model, settings.api_base),
            judge_model=settings.judge_model or (old and old.judge) or first,
            compares=len(settings.models) > 1,
            offline=settings.offline or job.stored_only,
            mode=job.mode,
        )
