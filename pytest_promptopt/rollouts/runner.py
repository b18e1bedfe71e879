"""Rollouts whose outcomes can be trusted, though they ran side by side."""

import time
from collections import Counter
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from pytest_promptopt import errors
from pytest_promptopt.errors import CALL_ERRORS, CallError
from pytest_promptopt.outcomes import UNREACHABLE, Job, Outcome, function_of
from pytest_promptopt.rollouts.pool import DIED, HUNG, Pool

_CHEAP = 0.05  # Seconds. A test that replays faster is checked every time; others one time in ten.


class Runner:
    """Checks each rollout by replaying it alone, which is free, and runs serially what differs."""

    def __init__(self, pool: Pool, serial: Collection[str]) -> None:
        self.disturbed: list[str] = []  # Test functions that were found to need running alone.
        self.pool = pool
        self._serial = serial
        self._unchecked: set[str] = set()
        self._replay_seconds: dict[str, float] = {}
        self._seen: Counter[str] = Counter()

    def run(self, jobs: Sequence[Job]) -> list[Outcome]:
        """Raises CallError for any error, unless the job is `stored_only`."""
        # A worker keeps its module's fixtures while the candidate and the file stay the same.
        candidates = {repr(job.texts): None for job in jobs}
        rank = {texts: place for place, texts in enumerate(candidates)}
        order = sorted(
            range(len(jobs)),
            key=lambda n: (rank[repr(jobs[n].texts)], jobs[n].test.partition("::")[0]),
        )
        together = [n for n in order if not self._is_serial(jobs[n])]
        outcomes = dict(zip(together, self._run([jobs[n] for n in together]), strict=True))
        if sum(worker.holds_fixtures for worker in self.pool.workers) > 1:
            for n in together:
                if not self._is_serial(jobs[n]):
                    self._check(jobs[n], outcomes[n])
        if alone := [n for n in order if self._is_serial(jobs[n])]:
            self.pool.isolate()
            outcomes.update(
                zip(alone, self._run([jobs[n] for n in alone], alone=True), strict=True)
            )
        return [self._settle(job, outcomes[n]) for n, job in enumerate(jobs)]

    def _is_serial(self, job: Job) -> bool:
        return job.test in self._serial or function_of(job.test) in self.disturbed

    def _run(self, jobs: Sequence[Job], *, alone: bool = False) -> list[Outcome]:
        outcomes = self.pool.run(jobs, alone=alone)
        for job, outcome in zip(jobs, outcomes, strict=True):
            if outcome and outcome.exception in CALL_ERRORS and not job.stored_only:
                raise getattr(errors, outcome.exception)(outcome.message)
        return [outcome for outcome in outcomes if outcome]

    def _replay(self, job: Job) -> Outcome:
        return self._run([replace(job, stored_only=True)], alone=True)[0]

    def _check(self, job: Job, outcome: Outcome) -> None:
        function = function_of(job.test)
        self._seen[function] += 1
        cheap = self._replay_seconds.get(function, 0) < _CHEAP
        due = cheap or self._seen[function] % 10 == 0 or outcome.status == "error"
        if not due or function in self._unchecked or outcome.exception in (DIED, HUNG):
            return
        started = time.monotonic()
        again = self._replay(job)
        seconds = time.monotonic() - started
        self._replay_seconds[function] = min(seconds, self._replay_seconds.get(function, seconds))
        # Two set-up errors may agree because another worker still holds the port.
        settled = again.status != "error" or again.exception in CALL_ERRORS
        if settled and again.gist == outcome.gist:
            return
        self.pool.isolate()
        alone = self._replay(job)
        if alone.exception in CALL_ERRORS and alone.gist != self._replay(job).gist:
            self._unchecked.add(function)  # Its requests never repeat, so a replay shows nothing.
        elif alone.gist != outcome.gist or again.gist != outcome.gist:
            self.disturbed.append(function)

    def _settle(self, job: Job, outcome: Outcome) -> Outcome:
        """An error is the candidate's failure only if it repeats, and not with the current text."""
        if outcome.status != "error" or job.stored_only:
            return outcome
        if outcome.exception != HUNG:
            self.pool.isolate()
            outcome = self._run([job], alone=True)[0]
            if outcome.status != "error":
                return outcome
        if job.texts and outcome.exception != UNREACHABLE:
            self.pool.isolate()
            current = self._replay(Job(job.test))
            if current.status != "error" or current.exception in CALL_ERRORS:
                return replace(outcome, status="failed")
        raise CallError(f"{job.test} is an error, not a result: {outcome.message}")
