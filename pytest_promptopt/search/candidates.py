"""A set of texts under trial, and how it has done."""

from dataclasses import dataclass, field

from pytest_promptopt.outcomes import Outcome

FIXED_NONE = "fixed none of the failures shown"  # The one reason to drop that is not final.


def value(outcome: Outcome) -> float:
    """An outcome in [0, 1]. Any pass outranks any failure, and a skip is worth nothing."""
    if outcome.status not in ("passed", "failed"):
        return 0
    score = outcome.passed if outcome.score is None else outcome.score
    return (2 * outcome.passed + score) / 3


@dataclass(eq=False, repr=False)
class Candidate:
    """Made by `Search.add`. Optimizers read it, and may set `dropped`."""

    number: int  # 0 is the current text.
    texts: dict[str, str]  # By prompt id.
    parents: tuple["Candidate", ...] = ()
    origin: str = "current"
    shown: tuple[str, ...] = ()  # The tests whose failures prompted it.
    demonstrations: tuple[str, ...] = ()  # The tests that it quotes, and gets no credit for.
    born: int = 0  # Rollouts spent by then.
    dropped: str = ""  # Why it can no longer be proposed.
    broke: bool = False  # It was dropped for a protected training test, and might be mended.
    proven: bool = False  # Each edit to its parent, tried alone, fixed a test.
    outcomes: dict[str, Outcome] = field(default_factory=dict)  # By training test.
    values: dict[str, float] = field(default_factory=dict)  # Of the outcomes that count.

    @property
    def length(self) -> int:
        return sum(map(len, self.texts.values()))

    def gain_over(self, other: "Candidate") -> float:
        """Its total lead on the tests that both ran."""
        shared = (v - other.values[test] for test, v in self.values.items() if test in other.values)
        return round(sum(shared), 9)

    def fails(self, test: str) -> bool:
        """Whether it is known to fall short there, by failing or by its score."""
        return self.values.get(test, 1) < 1
