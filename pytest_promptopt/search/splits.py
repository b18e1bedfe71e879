"""Which prompts are searched together, on which tests, and with what share of the budget."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_promptopt.search.interface import Case, Target

LEAST_FOR_HOLDOUT = 20
_LEAST_TO_SEARCH = 8  # Rollouts: enough to find a failure and to try a rewrite on it.


@dataclass(frozen=True)
class Group:
    """Prompts that share tests. Both lists of cases are in the order of their hashes."""

    targets: tuple[Target, ...]
    train: tuple[Case, ...]
    holdout: tuple[Case, ...]

    @property
    def cases(self) -> tuple[Case, ...]:
        return self.train + self.holdout

    @property
    def guarded(self) -> list[Case]:
        """The tests that a proposal may have to pass."""
        return [case for case in self.cases if case.required or not case.parametrized]

    @property
    def least_budget(self) -> int:
        """The current text and a winner must each run the guarded tests and some holdout."""
        least = 2 * len(self.guarded) + min(_LEAST_TO_SEARCH, 2 * len(self.train))
        return least + 2 * len(next(iter(families(self.holdout)), []))

    @property
    def default_budget(self) -> int:
        return min(40 + 6 * len(self.cases), 2000 + 2 * len(self.guarded))


def make_groups(
    targets: Sequence[Target], cases: Sequence[Case], holdout: float, least: int = LEAST_FOR_HOLDOUT
) -> list[Group]:
    """Join the prompts that share a test. A prompt with no test is in no group."""
    known = {target.id for target in targets}
    joined: list[set[str]] = []
    for prompts in sorted({case.prompts for case in cases}):
        if ids := known.intersection(prompts):
            apart = [other for other in joined if not other & ids]
            joined = [*apart, ids.union(*(other for other in joined if other & ids))]
    return [
        _split(
            sorted((target for target in targets if target.id in ids), key=lambda t: t.id),
            [case for case in cases if ids.intersection(case.prompts)],
            holdout,
            least,
        )
        for ids in sorted(joined, key=min)
    ]


def families(cases: Sequence[Case]) -> list[list[str]]:
    """Test ids, with those that count as one case together."""
    found: dict[str, list[str]] = {}
    for case in cases:
        found.setdefault(case.family or case.id, []).append(case.id)
    return list(found.values())


def _split(targets: list[Target], cases: list[Case], fraction: float, least: int) -> Group:
    if len(families([case for case in cases if case.parametrized])) < least:
        fraction = 0
    train: list[Case] = []
    holdout: list[Case] = []
    for place, _, case in sorted((_place(case), case.id, case) for case in cases):
        drawn = case.parametrized and not case.required and place < fraction
        held = case.split == "holdout" if case.split else drawn
        (holdout if held else train).append(case)
    return Group(tuple(targets), tuple(train), tuple(holdout))


def _place(case: Case) -> float:
    """A point in [0, 1) that depends on the id alone, so that adding tests moves none."""
    digest = hashlib.sha256((case.family or case.id).encode(errors="replace")).digest()
    return int.from_bytes(digest[:8]) / 2**64
