"""The world in which demonstrations matter, as a suite for the search to run on."""

from benchmarks.simulator.harness import PROMPT, Pending, Simulated
from benchmarks.simulator.server import request_text
from benchmarks.simulator.world import SEED_PROMPT
from pytest_promptopt.models.call import Answer, Call, Request
from pytest_promptopt.outcomes import Outcome


class ExamplesSuite(Simulated):
    """Its tests call at temperature 0, as the peer's do, and `calls` counts the paid ones."""

    calls = 0

    def rollout(self, job):
        number, params = self.numbers[job.test], {"temperature": 0} | job.params
        messages = [
            {"role": "system", "content": job.texts.get(PROMPT, SEED_PROMPT)},
            {"role": "user", "content": self.world.ticket(number)},
        ]
        request, expected = Request("task", messages, params), self.world.expected(number)
        if job.stored_only and not job.forced:
            return Outcome("error", calls=[Call(request, "key")])
        self.calls += not job.forced
        sample = job.sample if params["temperature"] else None
        reply = job.forced.get("key") or self.world.answer(request_text(messages), sample)
        calls = [Call(request, "key", Answer(reply))]
        if reply == expected:
            return Outcome("passed", calls=calls)
        message = f"assert {reply!r} == {expected!r}"
        return Outcome("failed", message=message, calls=calls, expected=expected)

    def reflect(self, messages, *, sample=0, **_):
        return Pending(self.clock, Answer(self.world.reflect(request_text(messages), sample)))
