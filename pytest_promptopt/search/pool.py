"""The candidates of one group of prompts, and their results on the training tests."""

import random
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING

from pytest_promptopt.outcomes import Job, Outcome, score_fell
from pytest_promptopt.search.candidates import Candidate, value
from pytest_promptopt.search.evidence import is_demonstrated
from pytest_promptopt.search.interface import Plan
from pytest_promptopt.search.ledger import Finished, Ledger
from pytest_promptopt.search.splits import Group

if TYPE_CHECKING:
    from pytest_promptopt.search.estimates import Estimates

BUDGET_SPENT = "The budget is spent."


class Pool:
    def __init__(self, group: Group, ledger: Ledger, plan: Plan) -> None:
        self.group = group
        self.ledger = ledger
        self.random = random.Random(plan.seed)
        self.start = Candidate(0, {target.id: target.text for target in group.targets})
        self.candidates = [self.start]
        self.cases = {case.id: case for case in group.train}
        self.tests = self.random.sample(list(self.cases), len(self.cases))
        self.reserve = 0  # Rollouts that are kept back for the end, and for later groups.
        self.protected: dict[str, None] = {}  # The tests that a proposal must pass, in order.
        self.tripwires: list[str] = []  # Those of them that some candidate has failed.
        self.curve: list[tuple[int, float]] = []
        self.latest: tuple[float | None, float | None] = None, None  # Start's and best quality.
        self._tolerance = plan.tolerance
        self._estimates: Estimates | None = None

    @property
    def left(self) -> int:
        return max(0, self.ledger.budget - self.ledger.spent - self.reserve)

    @property
    def estimates(self) -> "Estimates":
        from pytest_promptopt.search.estimates import Estimates  # numpy is slow to import.

        if self._estimates is None:
            self._estimates = Estimates(self.candidates, self.tests)
        return self._estimates

    def add(self, candidate: Candidate) -> None:
        self.candidates.append(candidate)
        self._estimates = None

    def ranked(self, among: Iterable[Candidate] | None = None) -> list[Candidate]:
        """Best first, and of equals the shorter. By default, all that could be proposed."""
        if among is None:
            among = [c for c in self.candidates if c is self.start or (c.values and not c.dropped)]
        quality = self.estimates.quality
        return sorted(among, key=lambda c: (-quality[c.number], c.length, c.number))

    def reported(self, candidate: Candidate) -> float | None:
        """Its quality for people. Kinship would flatter the current text, or a bad option."""
        if not candidate.values:
            return None
        own = candidate is self.start or candidate.origin == "option"
        return fmean(candidate.values.values()) if own else self.estimates.quality[candidate.number]

    def job(self, candidate: Candidate, test: str) -> Job:
        current = self.start.texts
        return Job(test, {k: text for k, text in candidate.texts.items() if text != current[k]})

    def outcome(self, candidate: Candidate, test: str) -> Outcome | None:
        return self.ledger.find(self.job(candidate, test))

    def run(self, work: Mapping[Candidate, Sequence[str]]) -> None:
        """Make one batch. Raises `Finished`, after doing what it could, if the budget ends."""
        pairs = [(c, t) for c, tests in work.items() for t in tests if t not in c.outcomes]
        outcomes = self.ledger.run([self.job(*pair) for pair in pairs], reserve=self.reserve)
        done = list(zip(pairs, outcomes, strict=False))
        for (candidate, test), outcome in done:
            self._record(candidate, test, outcome)
        if len(done) < len(pairs):
            raise Finished(BUDGET_SPENT)
        # A skip counts against a candidate only if the current text is not skipped too.
        skipped = [t for (c, t), o in done if o.status == "skipped" and c is not self.start]
        if skipped:
            self.run({self.start: skipped})

    def unverified(self, candidate: Candidate) -> list[str]:
        return [test for test in self.protected if not self.outcome(candidate, test)]

    def broken(self, candidate: Candidate) -> list[str]:
        """The protected tests that it is known to fail, or to score too low on."""
        outcomes = ((test, self.outcome(candidate, test)) for test in self.protected)
        return [test for test, outcome in outcomes if outcome and self._breaks(test, outcome)]

    def protect(self) -> None:
        """Find the tests that no proposal may fail."""
        self.run({self.start: [case.id for case in self.group.guarded]})
        for case in self.group.guarded:
            outcome = self.outcome(self.start, case.id)
            if outcome and (outcome.passed or (case.required and outcome.status == "failed")):
                self.protected[case.id] = None
        self.tripwires = self.broken(self.start)

    def _breaks(self, test: str, outcome: Outcome) -> bool:
        before = self.outcome(self.start, test)
        score = before.score if before and before.passed else None
        return not outcome.passed or score_fell(score, outcome.score, self._tolerance)

    def _record(self, candidate: Candidate, test: str, outcome: Outcome) -> None:
        if test in self.protected and self._breaks(test, outcome):
            if test not in self.tripwires:
                self.tripwires.append(test)
            if test not in self.broken(self.start):
                candidate.broke = test in self.cases
                candidate.dropped = f"broke {test if candidate.broke else 'a holdout test'}"
        if test not in self.cases:  # Held out, or skipped under the current text.
            return
        self._estimates = None
        candidate.outcomes[test] = outcome
        if candidate is self.start and outcome.status == "skipped":
            del self.cases[test]
            self.tests.remove(test)
            for other in self.candidates:
                other.values.pop(test, None)
        elif not (test in candidate.demonstrations or is_demonstrated(outcome, candidate.texts)):
            candidate.values[test] = value(outcome)
