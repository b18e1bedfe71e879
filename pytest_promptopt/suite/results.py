"""The tests of an ordinary run that have a result, with every sample of each."""

from collections.abc import Mapping

from pytest_promptopt.outcomes import Outcome
from pytest_promptopt.suite.gate import Checked


class Results:
    def __init__(self, checked: Mapping[str, Checked]) -> None:
        self.ran = {t: c for t, c in sorted(checked.items()) if c.outcome.status != "skipped"}
        self.changes = {test: each.change for test, each in self.ran.items()}
        self.samples = {test: [each.outcome] for test, each in self.ran.items()}
        self.before: dict[str, Outcome] = {}  # With the old texts, for tests never accepted.

    def of(self, *changes: str) -> list[str]:
        return [test for test, change in self.changes.items() if change in changes]

    def that_call_models(self) -> list[str]:
        return [test for test, each in self.ran.items() if each.outcome.calls]
