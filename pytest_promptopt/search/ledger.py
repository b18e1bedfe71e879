"""Every rollout of a search: none is paid for twice, and none beyond the budget."""

from collections.abc import Callable, Sequence

import msgspec

from pytest_promptopt.outcomes import Job, Outcome
from pytest_promptopt.search.interface import Environment


class Finished(Exception):
    """The optimizer must stop, for the reason given. The core then picks the winner."""


class Ledger:
    def __init__(self, environment: Environment, budget: int, notify: Callable[[], None]) -> None:
        self.budget = budget
        self.spent = 0
        self._environment = environment
        self._notify = notify
        self._outcomes: dict[object, Outcome] = {}

    def find(self, job: Job) -> Outcome | None:
        return self._outcomes.get(_key(job))

    def run(self, jobs: Sequence[Job], *, reserve: int = 0) -> list[Outcome]:
        """Outcomes for the jobs, up to the first that would eat into `reserve`."""
        keys = []
        new: dict[object, Job] = {}
        price = 0
        for job in jobs:
            key = _key(job)
            if key not in self._outcomes and key not in new:
                if not job.stored_only and self.spent + price >= self.budget - reserve:
                    break
                price += not job.stored_only
                new[key] = job
            keys.append(key)
        if new:
            outcomes = self._environment.run(list(new.values()))
            self._outcomes.update(zip(new, outcomes, strict=True))
            self.spent += price
            self._notify()
        found = [self._outcomes[key] for key in keys]
        for key, job in new.items():
            if job.stored_only:  # Its replies may be stored later.
                del self._outcomes[key]
        return found


def _key(job: Job) -> object:
    """All that decides an outcome. The texts are shared, not copied, between keys."""
    rest = msgspec.structs.replace(job, test="", texts={}, stored_only=False)
    return job.test, tuple(sorted(job.texts.items())), msgspec.json.encode(rest, order="sorted")
