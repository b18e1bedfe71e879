"""The one place where calls are retried, and where their number in flight is bounded."""

import threading
import time

import tenacity

from pytest_promptopt.errors import CallError, Outage, Transient
from pytest_promptopt.models.call import Answer, Send

ATTEMPTS = 10  # With one request in five failing, ten lose a call in ten million.
PATIENCE = 40  # Seconds without any success after which the provider counts as dead.
LONGEST_RETRY_AFTER = 120
_backoff = tenacity.wait_random_exponential(multiplier=0.25, max=6)


class Throttle:
    """Halves the number of calls in flight on a rate limit, and wins it back slowly."""

    def __init__(self, ceiling: int) -> None:
        self._ceiling = ceiling
        self._limit = float(ceiling)
        self._in_flight = 0
        self._last_cut = self._last_success = 0.0
        self._changed = threading.Condition()
        self._outages: dict[str, str] = {}
        self._closed = threading.Event()

    def call(self, send: Send, model: str) -> Answer:
        """Once one call to a model gives up, the rest fail at once."""
        with self._changed:
            self._changed.wait_for(lambda: self._in_flight < int(self._limit))
            self._in_flight += 1
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Transient),
            wait=lambda state: max(_backoff(state), _fault(state).retry_after),
            stop=self._should_stop,
            sleep=self._sleep,
            reraise=True,
        )
        try:
            return retrying(self._attempt, send, model)
        except Transient as fault:
            asked = f" It asks for a wait of {fault.retry_after:.0f} s." * bool(fault.retry_after)
            self._outages[model] = (
                f"{model} keeps failing. {fault}{asked}\n"
                "Replies so far are cached: run the same command again when it is back."
            )
            raise Outage(self._outages[model]) from None
        except Outage as outage:
            self._outages[model] = str(outage)
            raise
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()

    def close(self) -> None:
        self._closed.set()

    def _sleep(self, seconds: float) -> None:
        self._closed.wait(seconds)

    def _attempt(self, send: Send, model: str) -> Answer:
        if self._closed.is_set():
            raise CallError("The run has ended.")
        if model in self._outages:
            raise Outage(self._outages[model])
        started = time.monotonic()
        try:
            answer = send()
        except Transient as fault:
            with self._changed:
                # Calls that were already in flight report the same overload: cut once for them.
                if fault.rate_limit and started >= self._last_cut:
                    self._limit = max(1, min(self._limit, self._in_flight) / 2)
                    self._last_cut = time.monotonic()
            raise
        with self._changed:
            self._limit = min(self._ceiling, self._limit + 1 / self._limit)
            self._last_success = time.monotonic()
        return answer

    def _should_stop(self, state: tenacity.RetryCallState) -> bool:
        fault = _fault(state)
        if fault.retry_after > LONGEST_RETRY_AFTER:
            return True
        if self._last_success > state.start_time:  # Busy, not dead.
            return state.attempt_number >= 3 * ATTEMPTS
        waited = time.monotonic() - state.start_time
        # A stated wait is honoured once, however long: per-minute limits are common.
        honoured = state.attempt_number > 1 or not fault.retry_after
        return state.attempt_number >= ATTEMPTS or (waited > PATIENCE and honoured)


def _fault(state: tenacity.RetryCallState) -> Transient:
    fault = state.outcome and state.outcome.exception()
    assert isinstance(fault, Transient)
    return fault
