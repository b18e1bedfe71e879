"""Caps on paid calls, checked before each one and held however many are in flight."""

import threading
from collections.abc import Callable

import msgspec

from pytest_promptopt.errors import CapReached, Outage
from pytest_promptopt.models import prices
from pytest_promptopt.models.call import Answer, Request, message_text

DEFAULT_MAX_COST = 5.0
_LONG_REPLY = 4096  # Tokens held back for a reply that has no limit of its own.
_REPLY_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


class Budget:
    def __init__(self, max_calls: int | None, max_cost: float | None) -> None:
        self._max_calls = max_calls
        self.cost_was_set = max_cost is not None
        self.max_cost = DEFAULT_MAX_COST if max_cost is None else max_cost
        self.calls = 0
        self.cost = 0.0
        self.unpriced = 0
        self._held: list[float] = []  # Dollars held back for each call in flight.
        self._dearest: dict[tuple[str, str], float] = {}
        self._changed = threading.Condition()

    def pay(self, request: Request, call: Callable[[], Answer]) -> Answer:
        """Make the call if it fits. One that fails is not counted."""
        listed = self._listed_cost(request)
        with self._changed:
            while (held := self._reserve(request, listed)) is None:
                self._changed.wait()
        answer = None
        try:
            answer = call()
            if answer.cost is None:
                cost = prices.cost(request.model, answer.input_tokens, answer.output_tokens)
                answer = msgspec.structs.replace(answer, cost=cost)
            return answer
        finally:
            with self._changed:
                self._held.remove(held)
                if answer:
                    self._count(request, answer, listed)
                self._changed.notify_all()

    def _reserve(self, request: Request, listed: float | None) -> float | None:
        """Hold back the call's likely cost, or return None to wait for the calls in flight."""
        dearest = self._dearest.get((request.model, request.purpose))
        unseen = dearest is None and (listed is None or not self.calls)
        if unseen and self._held and (self.cost_was_set or self.cost or not self.calls):
            return None  # Learn what one call costs, and that it works, before making many.
        held = max(listed or 0, dearest or 0)
        too_many = self._max_calls is not None and self.calls + len(self._held) >= self._max_calls
        too_dear = self.cost + sum(self._held) + held > self.max_cost + 1e-9
        if not (too_many or too_dear):
            self._held.append(held)
            return held
        if self._held:
            return None
        if too_many:
            raise CapReached(
                f"The cap of {self._max_calls} paid calls is reached. Raise --promptopt-max-calls."
            )
        raise CapReached(
            f"The next call could pass the cap of ${self.max_cost:g} (${self.cost:.4f} is spent). "
            "Raise --promptopt-max-cost."
        )

    def _count(self, request: Request, answer: Answer, listed: float | None) -> None:
        # A priced model that reports no usage is charged what it might have cost.
        cost = listed if answer.cost is None else answer.cost
        self.calls += 1
        self.cost += cost or 0
        self.unpriced += cost is None
        kind = request.model, request.purpose
        self._dearest[kind] = max(cost or 0, self._dearest.get(kind, 0))

    @staticmethod
    def _listed_cost(request: Request) -> float | None:
        """A high estimate: no language takes more than a token for two bytes."""
        sent = sum(len(message_text(message).encode()) // 2 + 8 for message in request.messages)
        sent += len(msgspec.json.encode(request.params)) // 2
        limits = [request.params[name] for name in _REPLY_LIMITS if request.params.get(name)]
        received = min(limits, default=_LONG_REPLY) * (request.params.get("n") or 1)
        return prices.cost(request.model, sent, received)


def require_price(model: str) -> None:
    """For a run with an explicit cap on cost."""
    if not prices.is_known(model):
        raise Outage(
            f"The price of {model} is unknown, so --promptopt-max-cost cannot hold. "
            "Use --promptopt-max-calls in its place."
        )
