"""The caps and the throttle, under many threads."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_promptopt.errors import CallError, Transient
from pytest_promptopt.models import retries
from pytest_promptopt.models.budget import Budget
from pytest_promptopt.models.call import Answer, Request

REQUEST = Request("unlisted", [{"role": "user", "content": "x"}])


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    calls=st.lists(st.tuples(st.sampled_from([0, 0.0005, 0.002]), st.booleans()), max_size=30),
    max_calls=st.integers(0, 20),
    dimes=st.integers(1, 20),
    threads=st.integers(1, 12),
)
def test_no_interleaving_passes_a_cap_or_stops_short_of_it(calls, max_calls, dimes, threads):
    budget, answered = Budget(max_calls, dimes / 10), []

    def pay(seconds, fails):
        def call():
            time.sleep(seconds)
            if fails:
                raise CallError("down")
            answered.append(seconds)
            return Answer("", cost=0.1)

        with suppress(CallError):
            budget.pay(REQUEST, call)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda call: pay(*call), calls))
    possible = sum(not fails for _, fails in calls)
    assert len(answered) == budget.calls == min(possible, max_calls, dimes)


def test_the_default_cap_is_five_dollars(toy):
    toy.conftest("def scripted(messages): return promptopt.Reply('x', cost=2)")
    toy.run().assert_outcomes(failed=2, errors=2)
    assert len(toy.paid()) == 2


def test_a_rate_limit_lowers_the_number_in_flight(monkeypatch):
    monkeypatch.setattr(retries, "_backoff", lambda state: 0.02)
    throttle, room, refused = retries.Throttle(16), threading.Semaphore(4), []

    def send():
        if not room.acquire(blocking=False):
            refused.append(1)
            raise Transient("busy", rate_limit=True)
        time.sleep(0.005)
        room.release()
        return Answer("ok")

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda _: throttle.call(send, "model"), range(200)))
    assert len(answers) == 200 and throttle._limit < 12 and len(refused) < 100
