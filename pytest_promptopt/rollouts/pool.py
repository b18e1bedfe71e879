"""Handing rollouts to workers, and starting more workers when the rollouts are slow."""

import os
import queue
import tempfile
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import pytest
from msgspec.structs import replace

from pytest_promptopt.errors import CALL_ERRORS, PromptoptError
from pytest_promptopt.models.client import Fetch
from pytest_promptopt.outcomes import Job, Outcome, function_of
from pytest_promptopt.rollouts import nodes
from pytest_promptopt.rollouts.calls import STALLED, STALLED_MESSAGE
from pytest_promptopt.rollouts.link import CLOSED, Letter, Link
from pytest_promptopt.rollouts.workers import Child, Worker

# Seconds from which more workers are worth their start.
SLOW_CALL = 0.03
SLOW_TEST = 0.3
LATE_REPLY = 40  # Seconds to wait for a reply that a test gave up on, before its second try.
HUNG = "Hung"
DIED = "Died"


class Running(NamedTuple):
    number: int
    job: Job
    since: float


class Pool:
    def __init__(self, config: pytest.Config, fetch: Fetch, size: int) -> None:
        self.on_wait: Callable[[], None] = lambda: None
        self.workers: list[Worker] = []
        self._config = config
        self._fetch = fetch
        self._size = size
        self._letters: queue.SimpleQueue[tuple[Worker, Letter]] = queue.SimpleQueue()
        self._running: dict[Worker, Running] = {}
        self._children: list[Child] = []
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._slow_in_a_row = 0
        self._slowest = 0.0
        self._finished: set[str] = set()  # Test functions that are known to end.

    def attach(self, channel: Any) -> Worker:
        """Take an xdist node as a worker."""
        worker = Worker(Link(channel.send, nodes.receiver(channel)), self._fetch, self._post)
        self.workers.append(worker)
        return worker

    def run(self, jobs: Sequence[Job], *, alone: bool = False) -> list[Outcome | None]:
        """After a failed model call no more jobs are started, and the rest come back as None.

        A job that gives up on a slow reply is tried once more, when that reply has been cached.
        """
        outcomes: list[Outcome | None] = [None] * len(jobs)
        waiting = deque(enumerate(jobs))
        stalled: set[int] = set()
        pause_ends, stopped = 0.0, False
        while waiting or self._running:
            paused = time.monotonic() < pause_ends and self._awaits_late_reply()
            ready = [worker for worker in self.workers if worker.ready and not paused]
            for worker in ready[:1] if alone else ready:
                if waiting and worker not in self._running and not (alone and self._running):
                    self._assign(worker, *waiting.popleft())
            self._grow(0 if alone or paused else len(waiting))
            for number, outcome in self._wait():
                if outcome.exception == STALLED and number not in stalled:
                    stalled.add(number)
                    waiting.appendleft((number, jobs[number]))
                    pause_ends = time.monotonic() + LATE_REPLY
                    continue
                if outcome.exception == STALLED:
                    message = f"{jobs[number].test}: {outcome.message}"
                    outcome = replace(outcome, exception="CallError", message=message)
                outcomes[number] = outcome
                if outcome.exception in CALL_ERRORS and not jobs[number].stored_only:
                    stopped = True
            if stopped:
                waiting.clear()
        return outcomes

    def isolate(self) -> None:
        """Have all workers let go of their fixtures, which may hold a port or a file."""
        for worker in self.workers:
            if worker.holds_fixtures:
                self._running[worker] = Running(-1, Job(""), time.monotonic())
                worker.start_clock()
                worker.link.tell("release")
                worker.holds_fixtures = False
        while self._running:
            self._wait()

    def close(self) -> None:
        for child in self._children:
            if child.ready:
                child.link.tell("stop")
            else:
                child.kill()
        deadline = time.monotonic() + (3 if self._running else 30)
        for child in self._children:
            child.close(deadline)
        self.workers = [worker for worker in self.workers if worker not in self._children]
        self._children = []
        if self._scratch:
            self._scratch.cleanup()
            self._scratch = None

    def _awaits_late_reply(self) -> bool:
        idle = {*self.workers, *self._children} - self._running.keys()
        return any(worker.has_open_calls for worker in idle)

    def _post(self, worker: Worker, letter: Letter) -> None:
        self._letters.put((worker, letter))

    def _assign(self, worker: Worker, number: int, job: Job) -> None:
        self._running[worker] = Running(number, job, time.monotonic())
        worker.holds_fixtures = True
        worker.start_clock()
        worker.link.tell("job", job)

    def _wait(self) -> list[tuple[int, Outcome]]:
        self.on_wait()
        with suppress(queue.Empty):
            return self._read(*self._letters.get(timeout=0.05))
        for worker, running in self._running.items():
            if worker.silence() > self._patience(running.job):
                worker.kill()
                return self._lose(worker, HUNG, "The test did not finish.")
        return []

    def _read(self, worker: Worker, letter: Letter) -> list[tuple[int, Outcome]]:
        if worker not in self.workers:
            return []
        if letter is CLOSED:
            if not worker.ready and isinstance(worker, Child):
                raise PromptoptError(
                    "The tests must also run in a second pytest process, and that one did not "
                    "start. If conftest.py takes a port or a lock at import, move that into a "
                    f"fixture. Its last output:\n{worker.last_words()}"
                )
            if worker.has_open_calls or worker.cut_off:  # As by pytest-timeout's thread method.
                return self._lose(worker, STALLED, STALLED_MESSAGE)
            return self._lose(worker, DIED, "The test ended the Python process.")
        if letter.kind == "ready":
            worker.ready = True
        if letter.kind != "outcome":
            return []
        number, job, since = self._running.pop(worker)
        slow = worker.model_seconds > SLOW_CALL or time.monotonic() - since > SLOW_TEST
        self._slow_in_a_row = self._slow_in_a_row + 1 if slow else 0
        self._slowest = max(self._slowest, worker.longest_silence)
        outcome = letter.read(Outcome)
        if outcome.status != "error":
            self._finished.add(function_of(job.test))
        return [(number, outcome)]

    def _lose(self, worker: Worker, exception: str, message: str) -> list[tuple[int, Outcome]]:
        self.workers.remove(worker)
        running = self._running.pop(worker, None)
        outcome = Outcome("error", message=message, exception=exception)
        return [(running.number, outcome)] if running else []

    def _patience(self, job: Job) -> float:
        return max(10, 10 * self._slowest) if function_of(job.test) in self._finished else 600

    def _grow(self, waiting: int) -> None:
        if not self.workers:
            return self._start_child()
        first = self.workers[0]
        if not (waiting and isinstance(first, Child) and len(self.workers) < self._size):
            return None
        stuck = any(
            not worker.silence() and time.monotonic() - run.since > SLOW_TEST
            for worker, run in self._running.items()
        )
        starting = sum(not worker.ready for worker in self.workers)
        wanted = (stuck or self._slow_in_a_row >= 3) and starting < min(
            waiting, os.cpu_count() or 1
        )
        if wanted and psutil.virtual_memory().available > 4 * (starting + 1) * first.memory():
            self._start_child()
        return None

    def _start_child(self) -> None:
        if self._scratch is None:
            self._scratch = tempfile.TemporaryDirectory("-promptopt", ignore_cleanup_errors=True)
        folder = Path(self._scratch.name, str(len(self._children)))
        self._children.append(Child(self._config, folder, self._fetch, self._post))
        self.workers.append(self._children[-1])
