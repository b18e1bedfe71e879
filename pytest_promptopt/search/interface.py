"""What a search is given, and what it gives back."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Literal, Protocol

from msgspec import Struct

from pytest_promptopt.models.call import Answer, Message
from pytest_promptopt.outcomes import Job, Outcome

Verdict = Literal["better", "unproven", "unchecked", "kept"]


class Target(Struct, frozen=True):
    """A prompt to improve."""

    id: str  # Unique, and the key in `Job.texts`: `tests/conftest.py::triage`.
    name: str  # For people and models: `triage`.
    text: str
    chat: bool = False  # `text` is a list of messages, in the form of `prompts.chat`.
    keep: tuple[str, ...] = ()
    guidance: str = ""
    max_chars: int | None = None
    options: tuple[str, ...] = ()  # Set for a choice, which is never rewritten.


class Case(Struct, frozen=True):
    """A test that uses some of the prompts."""

    id: str
    prompts: tuple[str, ...]
    parametrized: bool = True
    required: bool = False
    split: Literal["train", "holdout"] | None = None
    family: str = (
        ""  # Shared by tests that count as one case: a row's, or copies on several models.
    )
    source: str = ""  # The test function's code.


class Environment(Protocol):
    """The tests and the rewriting model. Both methods may raise `CallError`."""

    def run(self, jobs: Sequence[Job]) -> list[Outcome]:
        """Make these rollouts side by side, and return their outcomes in the same order.

        Only a `stored_only` job can come back as an error: any other error is raised.
        """

    def reflect(
        self, messages: list[Message], *, sample: int = 0, max_tokens: int | None = None
    ) -> Future[Answer]:
        """Start a call to the rewriting model. The same arguments give the same, stored, reply.

        `max_tokens` is the most that a useful reply could need, not counting hidden reasoning.
        """


class Plan(Struct, frozen=True):
    budget: int | None = None  # Rollouts. None: follow the suite's size.
    holdout: float = 0.2
    seed: int = 0
    options: dict[str, str] = {}  # The optimizer's own settings, as typed.
    teacher: str | None = None  # The rewriting model's name, if it is not the task model.
    tolerance: float = 0.1  # How far a protected test's score may fall.


class Progress(Struct, frozen=True):
    rollouts: int
    budget: int
    candidates: int
    start: float | None  # Estimated training quality in [0, 1] of the current text,
    best: float | None  # and of the best candidate so far.


class Node(Struct, frozen=True):
    """A candidate in the family tree. Number 0 is the current text."""

    number: int
    parents: tuple[int, ...]
    texts: dict[str, str]
    origin: str  # How it was made: "reflection", "merge", "paraphrase", ...
    shown: tuple[str, ...]  # The tests whose failures prompted it.
    kept: bool
    reason: str  # Why it was kept or dropped, in a few words.
    quality: float | None
    tests: int  # How many tests that estimate rests on.
    rollouts: int  # The search's count of rollouts when it was made.
    cost: float | None = None  # Mean dollars a rollout, where the price is known,
    tokens: float = 0  # and mean tokens.
    failures: tuple[str, ...] = ()  # Its parent's message on each test in `shown`.


class Comparison(Struct, frozen=True):
    """A paired comparison, new against old, on the same cases."""

    cases: int
    before: float  # Pass rates.
    after: float
    wins: int
    losses: int
    p: float  # One-sided, for a gain.
    interval: tuple[float, float]  # 95%, for `after - before`.
    more_cases: int | None = None  # How many more would settle an unproven gain.


class Finding(Struct, frozen=True):
    """The end of the search on one group of prompts that share tests."""

    targets: tuple[Target, ...]
    proposed: dict[str, str]  # By prompt id, only the texts that changed.
    verdict: Verdict
    holdout: Comparison | None
    holdout_tests: tuple[str, ...]
    before: dict[str, Outcome]  # By test: every one that the current text ran,
    after: dict[str, Outcome]  # and that the proposal ran.
    tests: int  # How many tests the group has.
    tree: tuple[Node, ...] = ()
    winner: int = 0
    curve: tuple[tuple[int, float], ...] = ()  # Rollouts, and the best quality by then.
    demonstrations: tuple[str, ...] = ()  # Tests whose content the proposal quotes.
    dropped: dict[str, int] = {}  # Rewrites that a guard refused, by reason.
    ending: str = ""  # Why it stopped, as a sentence.


class SearchResult(Struct, frozen=True):
    optimizer: str
    findings: tuple[Finding, ...]
    rollouts: int
    budget: int
    reflections: int
    error: str | None = None  # What cut it short, other than a cap: an outage or an offline miss.
    interrupted: bool = False  # By Ctrl-C.
