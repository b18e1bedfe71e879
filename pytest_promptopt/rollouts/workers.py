"""The main process's handle on one worker: a child process or an xdist node."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from pytest_promptopt.models.call import Answer, Send
from pytest_promptopt.models.client import Fetch, Order
from pytest_promptopt.rollouts import calls
from pytest_promptopt.rollouts.link import Letter, Link

_serial_turn = threading.Lock()


class Worker:
    """Serves the worker's model calls, and passes its other letters to `on_letter`."""

    def __init__(self, link: Link, fetch: Fetch, on_letter: "OnLetter") -> None:
        self.link = link
        self.ready = False
        self.holds_fixtures = False
        self.longest_silence = 0.0  # In its last job,
        self.model_seconds = 0.0  # and how long that job waited for replies.
        self.cut_off = False  # It ended during a model call.
        self._fetch = fetch
        self._on_letter = on_letter
        self._waiting: set[int] = set()
        self._heard = time.monotonic()
        link.listen(self._receive)

    def start_clock(self) -> None:
        self._heard, self.longest_silence = time.monotonic(), 0
        self.model_seconds = 0

    @property
    def has_open_calls(self) -> bool:
        return bool(self._waiting)

    def silence(self) -> float:
        """Seconds that the test has now run for without waiting on a model."""
        return 0 if self._waiting else time.monotonic() - self._heard

    def kill(self) -> None:
        self.link.tell("die")

    def close(self, deadline: float) -> None:
        """Wait for it to end, once it has been told to."""

    def last_words(self) -> str:
        return ""

    def _receive(self, letter: Letter) -> None:
        self.longest_silence = max(self.longest_silence, self.silence())
        if letter.kind == "fetch":
            self._waiting.add(letter.number)
            threading.Thread(target=self._answer, args=[letter], daemon=True).start()
        elif letter.kind == "serial":
            threading.Thread(target=self._give_turn, args=[letter], daemon=True).start()
        else:
            self._on_letter(self, letter)

    def _answer(self, letter: Letter) -> None:
        calls.answer(self.link, letter, self._timed_fetch)
        self._heard = time.monotonic()
        self.cut_off = self.link.closed
        self._waiting.discard(letter.number)

    def _timed_fetch(self, order: Order, send: Send | None) -> tuple[Answer, bool]:
        started = time.monotonic()
        try:
            return self._fetch(order, send)
        finally:
            self.model_seconds += time.monotonic() - started

    def _give_turn(self, letter: Letter) -> None:
        with _serial_turn, self.link.conversation(letter.number) as talk:
            talk.ask("go")


OnLetter = Callable[[Worker, Letter], None]


class Child(Worker):
    def __init__(
        self, config: pytest.Config, folder: Path, fetch: Fetch, on_letter: OnLetter
    ) -> None:
        self._log = folder.with_suffix(".log")
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "pytest_promptopt.rollouts.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=config.invocation_params.dir,
                env={
                    "PYTHONHASHSEED": "0",
                    **os.environ,
                },  # The order of a set may reach a request.
            )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        super().__init__(Link(self._write, self._read), fetch, on_letter)
        arguments = list(map(str, config.invocation_params.args))
        if config.pluginmanager.has_plugin("_cov"):
            arguments.insert(0, "--no-cov")
        start = [arguments, list(map(str, sys.path)), str(folder)]
        with suppress(OSError):
            self._write(json.dumps(start).encode() + b"\n")

    def memory(self) -> int:
        with suppress(psutil.Error):
            return psutil.Process(self._process.pid).memory_info().rss
        return 0

    def kill(self) -> None:
        """With whatever its tests started."""
        if self._process.poll() is None:
            with suppress(psutil.Error):
                process = psutil.Process(self._process.pid)
                for each in [*process.children(recursive=True), process]:
                    with suppress(psutil.Error):
                        each.kill()

    def close(self, deadline: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(max(0, deadline - time.monotonic()))
        self.kill()
        self._process.wait()
        with suppress(OSError):
            self._input.close()

    def last_words(self) -> str:
        return self._log.read_text("utf-8", "replace")[-2000:]

    def _write(self, line: bytes) -> None:
        self._input.write(line)
        self._input.flush()

    def _read(self) -> bytes:
        if not (line := self._output.readline()):
            self._output.close()
        return line
