"""What changed, as plain data. Every report is a rendering of one `Summary`."""

from typing import Literal

from msgspec import Struct

from pytest_promptopt.search.interface import Comparison, SearchResult, Verdict

Status = Literal["passed", "failed", "error"]


class Side(Struct, frozen=True, gc=False):
    """How a test did, before or after the change."""

    status: Status
    score: float | None = None
    replies: tuple[str, ...] = ()
    message: str = ""
    calls: int = 0  # Task calls, and their totals:
    tokens: int = 0
    cost: float | None = None


# A test is `broken` when it passed and now fails or scores too much less, and `known` when it
# fails as it did. One that is `stale` needs a reply that its recordings lack.
Change = Literal["fixed", "broken", "same", "known", "new", "removed", "flaky", "stale", "error"]


class TestChange(Struct, frozen=True, gc=False):
    id: str
    change: Change
    old: Side | None
    new: Side | None
    holdout: bool = False
    family: str = ""  # The id that its copies on other models share: they count as one case.


class PromptChange(Struct, frozen=True):
    id: str
    name: str  # Unique in the summary: the variable's name, or the id where two share it.
    old: str | None  # None: never accepted.
    new: str | None  # None: removed.
    proposed: bool = False  # `new` is what a search proposes.
    verdict: Verdict = "kept"

    @property
    def changed(self) -> bool:
        return self.old != self.new


class ModelRow(Struct, frozen=True):
    model: str
    tests: int
    pass_rate: float
    cost: float | None  # Means for a call; None when unknown.
    seconds: float | None


class Spending(Struct, frozen=True):
    calls: int = 0  # Paid, of every kind.
    cost: float = 0
    unpriced: int = 0  # Paid calls whose price is unknown, and so not in `cost`.
    stored: int = 0  # Replies that came from a recording or the cache.


class Summary(Struct, frozen=True, kw_only=True):
    kind: Literal["gate", "accept", "search", "diff"]
    ok: bool  # False when the gate failed, accepting was refused or the search was cut short.
    prompts: tuple[PromptChange, ...] = ()
    tests: tuple[TestChange, ...] = ()
    search: SearchResult | None = None
    fresh: Comparison | None = None  # Fresh replies against the accepted results.
    models: tuple[ModelRow, ...] = ()  # Only when several were given.
    spending: Spending = Spending()
    notes: tuple[str, ...] = ()  # Sentences that the reader must see.
    next_command: str | None = None
    revisions: tuple[str, str | None] | None = None  # Of a diff. None is the working tree.
