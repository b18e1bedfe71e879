"""A simulated suite as the search's environment, in process, with a virtual clock."""

import heapq
from collections import Counter
from concurrent.futures import Future

from benchmarks.simulator.server import reflect, request_text
from benchmarks.simulator.world import SEED_PROMPT
from pytest_promptopt.models.call import Answer, Call, Request
from pytest_promptopt.outcomes import Outcome
from pytest_promptopt.search.interface import Case, Plan, Target
from pytest_promptopt.search.optimizers import BUILT_IN
from pytest_promptopt.search.run import search

PROMPT = "test_route.py::route"
ANSWER_SECONDS, REWRITE_SECONDS = 0.5, 5


class Clock:
    """When calls would end, with so many in flight at most."""

    def __init__(self, slots):
        self.now = 0.0
        self.free = [0.0] * slots

    def start(self, seconds):
        end = max(self.now, heapq.heappop(self.free)) + seconds
        heapq.heappush(self.free, end)
        return end

    def wait(self, end):
        self.now = max(self.now, end)

    def batch(self, calls, seconds):
        self.wait(max((self.start(seconds) for _ in range(calls)), default=0))


class Pending(Future):
    def __init__(self, clock, answer):
        super().__init__()
        self.clock, self.end = clock, clock.start(REWRITE_SECONDS)
        self.set_result(answer)

    def result(self, timeout=None):
        self.clock.wait(self.end)
        return super().result()


class Simulated:
    def __init__(self, world, tests=160, slots=32):
        self.world = world
        self.clock = Clock(slots)
        self.numbers = {f"test_route.py::test_route[{n}]": n for n in range(tests)}
        self.repeats = Counter()

    def run(self, jobs):
        self.clock.batch(len(jobs), ANSWER_SECONDS)
        return [self.rollout(job) for job in jobs]

    def rollout(self, job):
        number = self.numbers[job.test]
        messages = [
            {"role": "system", "content": job.texts.get(PROMPT, SEED_PROMPT)},
            {"role": "user", "content": self.world.ticket(number)},
        ]
        reply, expected = self.world.answer(request_text(messages)), self.world.expected(number)
        calls = [Call(Request("task", messages), "", Answer(reply))]
        if reply == expected:
            return Outcome("passed", calls=calls)
        message = f"assert {reply!r} == {expected!r}"
        return Outcome("failed", message=message, calls=calls, expected=expected)

    def reflect(self, messages, *, sample=0, max_tokens=None):
        request = request_text(messages)
        self.repeats[request] += 1
        return Pending(self.clock, Answer(reflect(self.world, request, self.repeats[request])))

    def search(self, optimizer="gepa", **plan):
        """Return the result, and the text that it ends with."""
        targets = [Target(PROMPT, "route", SEED_PROMPT)]
        plan = Plan(seed=self.world.seed, **plan)
        cases = [
            Case(test, (PROMPT,), family=f"[{number}]" if plan.holdout else "")
            for test, number in self.numbers.items()
        ]
        result = search(optimizer, BUILT_IN[optimizer], targets, cases, self, plan, lambda _: None)
        return result, result.findings[0].proposed.get(PROMPT, SEED_PROMPT)
