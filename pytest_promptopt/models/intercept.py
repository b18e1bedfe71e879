"""The one slot through which a running test sees every model call that it causes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

from pytest_promptopt.models.call import Answer, Request, Send

T = TypeVar("T")


class Listener(Protocol):
    offline: bool
    interrupted: bool  # A caller stopped waiting for a reply.
    mode: str  # See `Job.mode`,
    notes: list[dict[str, Any]]  # and `Outcome.notes`.

    def ask(self, request: Request, send: Send | None = None) -> Answer:
        """Return a stored reply, or pay for one through `send` or else the configured provider.

        `send` is called on the asking thread, once for each attempt: it raises `Transient` to ask
        for another, and `CallError` to give up. Raises `CallError`, after noting it for the test.
        """

    def fail(self, message: str) -> None:
        """Make the test an error, even if the app swallows what is raised next."""


# Not a context variable: the threads that an app starts must see it too.
listener: Listener | None = None
_paying: ContextVar[bool] = ContextVar("paying", default=False)
async_task: ContextVar[int | None] = ContextVar("async_task", default=None)


def current() -> Listener | None:
    """The running test's listener; None outside a test, and inside a call that it already saw."""
    return None if _paying.get() else listener


@contextmanager
def paying() -> Iterator[None]:
    """Hide a provider's own traffic, so that a call is not counted twice."""
    token = _paying.set(True)
    try:
        yield
    finally:
        _paying.reset(token)


async def in_thread(work: Callable[[], T]) -> T:
    """Run blocking calls for an async caller. `work` may use `anyio.from_thread.run`."""
    import anyio.to_thread

    async_task.set(anyio.get_current_task().id)
    listening = current()
    try:
        # A limiter of its own: calls that wait for a model must not use up the app's threads.
        return await anyio.to_thread.run_sync(work, limiter=anyio.CapacityLimiter(1))
    except anyio.get_cancelled_exc_class():
        if listening:
            listening.interrupted = True
        raise
