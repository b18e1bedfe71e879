"""Where a run's replies come from: the recordings, then the cache, then a provider."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from pytest_promptopt.errors import CallError, NotStored
from pytest_promptopt.models import intercept, keys
from pytest_promptopt.models.budget import Budget, require_price
from pytest_promptopt.models.call import Answer, Request, Send
from pytest_promptopt.models.recordings import Recorded

if TYPE_CHECKING:
    from pytest_promptopt.models.cache import Cache
    from pytest_promptopt.models.retries import Throttle

MAX_REPLY_CHARS = 1_000_000


class Order(Struct, frozen=True, omit_defaults=True):
    request: Request
    key: str
    test: str = ""
    stored_only: bool = False


# Gives the reply, and whether a committed recording holds it.
Fetch = Callable[[Order, Send | None], tuple[Answer, bool]]


class Client:
    """One for a whole run, shared by its threads and worker processes."""

    def __init__(
        self,
        root: Path,
        provider: Callable[[Order], Answer],
        *,
        budget: Budget,
        workers: int,
        explain_miss: Callable[[Order], str] | None = None,
        live: bool = False,
    ) -> None:
        """With `explain_miss` the client is offline. If `live`, it ignores earlier runs."""
        self.budget = budget
        self.used: dict[str, Recorded] = {}  # Every reply that this run was given, by key.
        self._root = root
        self._provider = provider
        self._workers = workers
        self._explain_miss = explain_miss
        self._live = live
        self._recorded: dict[str, Answer] = {}
        self._recorded_by_file: dict[str, dict[str, Answer]] = {}
        self._lock = threading.Lock()
        self._asking: dict[str, threading.Lock] = {}

    def replay(self, calls: Iterable[Recorded], test_file: str = "") -> None:
        """Add a recording. Tests in `test_file` prefer it to any other."""
        if not self._live:
            answers = {call.key: call.answer for call in calls}
            self._recorded_by_file[test_file] = answers
            self._recorded.update(answers)

    def fetch(self, order: Order, send: Send | None = None) -> tuple[Answer, bool]:
        own: Mapping[str, Answer] = self._recorded_by_file.get(order.test.partition("::")[0], {})
        if answer := own.get(order.key) or self._recorded.get(order.key):
            self._note(order, answer)
            return answer, True
        with self._lock:
            cache = self._cache
            asking = self._asking.setdefault(order.key, threading.Lock())
        # Two tests that send the same request at once pay once. A look-up never waits for that.
        with nullcontext() if order.stored_only else asking:
            if seen := self.used.get(order.key):
                return seen.answer, False
            cache_key = order.key + _ambient_endpoint(order.request) * (send is None)
            stored = cache.get(cache_key)
            if (answer := None if self._live else stored) is None:
                answer = self._buy(order, send)
                if stored is None:
                    cache.add(cache_key, answer)
            self._note(order, answer)
            return answer, False

    def close(self) -> Sequence[str]:
        """Stop making calls. Return what the user should know about the cache."""
        self._explain_miss = lambda order: "The run has ended."
        if "_throttle" in vars(self):
            self._throttle.close()
        if "_cache" not in vars(self):
            return []
        self._cache.close()
        return [self._cache.trouble] if self._cache.trouble else []

    def _note(self, order: Order, answer: Answer) -> None:
        self.used[order.key] = Recorded(key=order.key, purpose=order.request.purpose, answer=answer)

    def _buy(self, order: Order, send: Send | None) -> Answer:
        if order.stored_only:
            raise NotStored("This request has no stored reply.")
        if self._explain_miss:
            raise NotStored(self._explain_miss(order))
        request = keys.without_secrets(order.request)
        if send is None:
            send = partial(self._provider, order)  # It checks the price, unless a hook answers.
        elif self.budget.cost_was_set:
            require_price(request.model)
        with self._lock:
            throttle = self._throttle
        name = request.model + (f" at {request.endpoint}" if request.endpoint else "")
        answer = self.budget.pay(request, partial(throttle.call, partial(_timed, send), name))
        if len(answer.text) > MAX_REPLY_CHARS:
            raise CallError(
                f"{request.model} sent {len(answer.text):,} characters, and the limit for a reply "
                f"is {MAX_REPLY_CHARS:,}. Pass max_tokens."
            )
        if request.purpose == "judge":
            from pytest_promptopt.models.judge import read_judgement

            read_judgement(answer.text)  # An unreadable verdict is an error, so it is not cached.
        return answer

    # A run that its recordings cover imports neither of these.
    @cached_property
    def _cache(self) -> "Cache":
        from pytest_promptopt.models.cache import Cache

        return Cache(self._root)

    @cached_property
    def _throttle(self) -> "Throttle":
        from pytest_promptopt.models.retries import Throttle

        return Throttle(self._workers)


def _timed(send: Send) -> Answer:
    started = time.perf_counter()
    with intercept.paying():
        answer = send()
    return msgspec.structs.replace(answer, seconds=time.perf_counter() - started)


def _ambient_endpoint(request: Request) -> str:
    """litellm also takes an endpoint from the environment, and two must not share a cache entry."""
    if request.endpoint:
        return ""
    provider = request.model.partition("/")[0].upper() if "/" in request.model else ""
    names = [provider] if provider else ["OPENAI", "ANTHROPIC"]
    urls = [os.environ.get(f"{n}_{end}") for n in names for end in ("BASE_URL", "API_BASE")]
    return keys.Keys().digest(Request("", [], {"urls": urls})) if any(urls) else ""
