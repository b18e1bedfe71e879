"""Keeping one case's input out of another's rollout, when a wide fixture answers them all."""

from collections.abc import Iterable

from msgspec.structs import replace

from pytest_promptopt.models.call import Call, message_text
from pytest_promptopt.outcomes import Outcome
from pytest_promptopt.suite.attempt import Attempt
from pytest_promptopt.suite.inventory import Tracked


class SharedCalls:
    """The rewriting model reads a rollout's calls, and must never read a held-out case."""

    def __init__(self, tests: Iterable[Tracked]) -> None:
        cases = (test for test in tests if test.wide_fixtures and test.parameters)
        self._inputs = {test.id: _longest_text(test.parameters) for test in cases}
        self._quoted: dict[str, set[str]] = {}

    def own_part(self, test: Tracked, attempt: Attempt) -> Outcome:
        """Of the fixtures' calls, keep those that quote this case alone, and any that failed."""
        outcome = attempt.outcome()
        if not (self._inputs and test.wide_fixtures):
            return outcome
        own, text = {call.key for call in attempt.trace.calls}, self._inputs.get(test.id)
        calls = [
            call
            for call in outcome.calls
            if call.key in own or not call.answer or self._inputs_in(call) == {text}
        ]
        return replace(outcome, calls=calls)

    def _inputs_in(self, call: Call) -> set[str]:
        if call.key not in self._quoted:
            sent = "\n".join(map(message_text, call.request.messages))
            self._quoted[call.key] = {t for t in self._inputs.values() if t and t in sent}
        return self._quoted[call.key]


def _longest_text(value: object) -> str:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return max(map(_longest_text, value), key=len, default="")
    return value if isinstance(value, str) else ""
