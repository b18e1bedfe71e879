"""Everything that one run of one test asks of models, and says about their replies."""

import threading
import time
from dataclasses import dataclass, field
from statistics import fmean
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from pytest_promptopt.errors import BadReply, CallError, NotStored, PromptoptError
from pytest_promptopt.models import intercept, keys
from pytest_promptopt.models.call import CONTEXT_OVERFLOW, Answer, Call, Request, Send
from pytest_promptopt.models.client import Fetch, Order
from pytest_promptopt.models.llm import LLM
from pytest_promptopt.outcomes import Job

if TYPE_CHECKING:
    from pytest_promptopt.models.judge import Judgement

MAX_CALLS = 1000  # A candidate that sends an agent round in circles must not spend the whole cap.
_counting = threading.Lock()


@dataclass(eq=False)
class Trace:
    """The listener while a test, or a fixture of wider scope, runs."""

    job: Job
    fetch: Fetch
    keys: keys.Keys
    llm: LLM
    judge_model: str
    compares: bool  # Several models are being compared.
    offline: bool
    mode: str
    notes: list[dict[str, Any]] = field(default_factory=list)
    feedback: list[str] = field(default_factory=list)
    error: PromptoptError | None = None
    interrupted: bool = False
    _began: float = field(default_factory=time.monotonic)
    _waits: dict[str, float | None] = field(default_factory=dict)  # Seconds, by key of a paid call.
    _scores: list[float] = field(default_factory=list)
    _calls: list[Call] = field(default_factory=list)
    _sent: dict[str, int] = field(default_factory=dict)
    _lanes: set[object] = field(default_factory=set)

    def ask(self, request: Request, send: Send | None = None) -> Answer:
        __tracebackhide__ = True
        job = self.job
        if (
            self.compares
            and request.purpose == "task"
            and (send or request.model != self.llm.model)
        ):
            self.error = self.error or CallError(
                f"This test names its own model ({request.model}), so it cannot be run on several. "
                "Call `llm` without model=, or give one --promptopt-model."
            )
            raise self.error
        if (job.model or job.params) and request.purpose == "task" and send is None:
            params = request.params | job.params
            request = replace(request, model=job.model or request.model, params=params)
        public = keys.without_secrets(request)
        digest = self.keys.digest(public)
        with _counting:
            if len(self._calls) >= MAX_CALLS:
                raise BadReply(f"The test made {MAX_CALLS} model calls and had not finished.")
            occurrence = self._sent[digest] = self._sent.get(digest, -1) + 1
            key, place = keys.key(digest, job.sample, occurrence), len(self._calls)
            self._calls.append(Call(public, key))
            self._lanes.add(_lane(place))
        try:
            if key in job.forced:
                answer, recorded = Answer(job.forced[key]), False
            else:
                answer, recorded = self._fetch(Order(request, key, job.test), send)
        except CallError as error:
            self.error = self.error or error
            raise error from None
        self._calls[place] = Call(public, key, answer, recorded)
        if answer.finish_reason == CONTEXT_OVERFLOW:
            raise BadReply(f"The request is too long for {request.model}.")
        return answer

    def _fetch(self, order: Order, send: Send | None) -> tuple[Answer, bool]:
        """Looks for a stored reply first, to know whether the test is waiting for a provider."""
        __tracebackhide__ = True
        try:
            return self.fetch(replace(order, stored_only=True), send)
        except NotStored:
            if self.job.stored_only:
                raise
        started, self._waits[order.key] = time.monotonic(), None
        try:
            return self.fetch(order, send)
        except BaseException as error:
            self.interrupted |= not isinstance(error, CallError)
            raise
        finally:
            self._waits[order.key] = time.monotonic() - started

    def was_held_up(self, *, timed_out: bool) -> bool:
        """Whether a provider's slowness may be why the test did not pass."""
        waits = list(self._waits.values())
        # A timeout may also land just after the reply, as when a thread pool is joined.
        mostly_waited = sum(filter(None, waits)) > (time.monotonic() - self._began) / 2
        return bool(waits) and (self.interrupted or None in waits or (timed_out and mostly_waited))

    def fail(self, message: str) -> None:
        self.error = self.error or PromptoptError(message)

    def judge(self, output: object, criterion: str) -> "Judgement":
        __tracebackhide__ = True
        from pytest_promptopt.models.judge import judge

        try:
            judgement = judge(self.judge_model, self.llm.api_base, output, criterion)
        except CallError as error:
            self.error = self.error or error
            raise
        verdict = "Met" if judgement else "Not met"
        self.feedback.append(f"{verdict}: {criterion}. {judgement.reason}")
        return judgement

    def give_feedback(self, text: str, score: float | None = None) -> None:
        __tracebackhide__ = True
        if score is not None:
            if isinstance(score, str) or not 0 <= score <= 1:
                self.fail(f"feedback() takes a score from 0 to 1, not {score!r}.")
                raise self.error  # type: ignore[misc]
            self._scores.append(float(score))
        if text:
            self.feedback.append(str(text))

    @property
    def score(self) -> float | None:
        return round(fmean(self._scores), 6) if self._scores else None

    @property
    def calls(self) -> list[Call]:
        """In the order that they were made, unless timing had a part in that order."""
        return (
            sorted(self._calls, key=lambda call: call.key) if len(self._lanes) > 1 else self._calls
        )


def _lane(place: int) -> object:
    """The same for calls that can only follow one another."""
    if task := intercept.async_task.get():
        return "task", task
    return "main" if threading.current_thread() is threading.main_thread() else place
