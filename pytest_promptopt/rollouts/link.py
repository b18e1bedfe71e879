"""Conversations, several at once, between the main process and one worker."""

import itertools
import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
_decode = msgspec.json.Decoder(tuple[int, str, msgspec.Raw]).decode


class Letter:
    def __init__(self, number: int, kind: str, body: msgspec.Raw) -> None:
        self.number = number  # Of its conversation; 0 if it expects no answer.
        self.kind = kind
        self._body = body

    def read(self, shape: type[T]) -> T:
        return msgspec.json.decode(self._body, type=shape)


CLOSED = Letter(0, "closed", msgspec.Raw(b"null"))


class Link:
    """Letters are JSON, so a worker on another machine can never make us run code."""

    def __init__(self, send: Callable[[bytes], object], receive: Callable[[], bytes]) -> None:
        self._send = send
        self._receive = receive
        self._sending = threading.Lock()
        self._numbers = itertools.count(1)
        self._open: dict[int, queue.SimpleQueue[Letter]] = {}
        self.closed = False

    def listen(self, on_letter: Callable[[Letter], None]) -> None:
        """Pass on each letter that no open conversation waits for, and CLOSED at the end."""
        threading.Thread(target=self._read, args=[on_letter], daemon=True).start()

    def tell(self, kind: str, body: Any = None, number: int = 0) -> None:
        line = msgspec.json.encode([number, kind, body]) + b"\n"
        with self._sending, suppress(OSError, ValueError):  # The reader reports a dead peer.
            self._send(line)

    @contextmanager
    def conversation(self, number: int = 0) -> Iterator["Conversation"]:
        """Begin one, or with its number, join one that the other side began."""
        number = number or next(self._numbers)
        inbox = self._open[number] = queue.SimpleQueue()
        if self.closed:
            inbox.put(CLOSED)
        try:
            yield Conversation(self, number, inbox)
        finally:
            del self._open[number]

    def _read(self, on_letter: Callable[[Letter], None]) -> None:
        with suppress(EOFError, OSError, ValueError):
            while line := self._receive():
                letter = Letter(*_decode(line))
                inbox = self._open.get(letter.number)
                (inbox.put if inbox else on_letter)(letter)
        self.closed = True
        for inbox in list(self._open.values()):
            inbox.put(CLOSED)
        on_letter(CLOSED)


class Conversation:
    def __init__(self, link: Link, number: int, inbox: queue.SimpleQueue[Letter]) -> None:
        self._link = link
        self._number = number
        self._inbox = inbox

    def tell(self, kind: str, body: Any = None) -> None:
        self._link.tell(kind, body, self._number)

    def ask(self, kind: str, body: Any = None) -> Letter:
        self.tell(kind, body)
        return self._inbox.get()
