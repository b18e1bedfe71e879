"""A worker's model calls, made through the main process's one cache and one budget."""

from functools import partial
from typing import Any

from pytest_promptopt import errors
from pytest_promptopt.errors import CallError
from pytest_promptopt.models import intercept
from pytest_promptopt.models.call import Answer, Send
from pytest_promptopt.models.client import Fetch, Order
from pytest_promptopt.rollouts.link import CLOSED, Conversation, Letter, Link

STALLED = "Stalled"  # An outcome's exception, and its message:
STALLED_MESSAGE = (
    "The test timed out or was cancelled while it waited for a model, so it has no result. "
    "Raise its timeout, or run it again: replies so far are cached."
)


def fetch_over(link: Link, order: Order, send: Send | None) -> tuple[Answer, bool]:
    """The worker's side. It makes an attempt itself when asked: the app's key stays here."""
    with link.conversation() as talk:
        try:
            letter = talk.ask("fetch", [order, send is not None])
            while send and letter.kind == "send":
                letter = talk.ask(*_attempt(send))
        except BaseException:
            # The main process would wait for the attempt for ever, and hold the request's turn.
            talk.tell("fault", _describe(CallError(STALLED_MESSAGE)))
            raise
    _raise_fault(letter)
    return letter.read(tuple[Answer, bool])


def _attempt(send: Send) -> tuple[str, Any]:
    try:
        with intercept.paying():
            return "answer", send()
    except Exception as error:
        return "fault", _describe(error)


def answer(link: Link, letter: Letter, fetch: Fetch) -> None:
    """The main process's side."""
    order, worker_sends = letter.read(tuple[Order, bool])
    with link.conversation(letter.number) as talk:
        try:
            talk.tell("answer", fetch(order, partial(_send, talk) if worker_sends else None))
        except Exception as error:
            talk.tell("fault", _describe(error))


def _send(talk: Conversation) -> Answer:
    letter = talk.ask("send")
    _raise_fault(letter)
    return letter.read(Answer)


def _describe(error: Exception) -> tuple[str, str, dict[str, Any]]:
    if isinstance(error, CallError) and hasattr(errors, type(error).__name__):
        return type(error).__name__, str(error), vars(error)
    return "CallError", f"The model call failed: {type(error).__name__}: {error}", {}


def _raise_fault(letter: Letter) -> None:
    if letter is CLOSED:
        raise CallError("The other pytest process has ended.")
    if letter.kind == "fault":
        name, message, details = letter.read(tuple[str, str, dict[str, Any]])
        raise getattr(errors, name)(message, **details)
