"""One run of one test: what is asked for, and what came of it."""

from typing import Any, Literal

from msgspec import Struct

from pytest_promptopt.models.call import Call

Status = Literal["passed", "failed", "skipped", "error"]
UNREACHABLE = "Unreachable"  # An outcome's exception, for a network or key error that we never saw.


class Job(Struct, frozen=True, omit_defaults=True):
    """A rollout to make."""

    test: str  # The test's id.
    texts: dict[str, str] = {}  # By prompt id. A prompt that is left out keeps its current text.
    sample: int = 0
    model: str | None = None  # Answers in place of the task model, as a teacher does.
    params: dict[str, Any] = {}  # Laid over those of each task call, such as a temperature.
    stored_only: bool = False  # Free: a call with no stored reply makes the outcome an error.
    forced: dict[str, str] = {}  # By call key: a text to give in place of the model's reply.
    mode: str = ""  # For a way of answering, which reads it from the listener.


class Outcome(Struct, frozen=True, omit_defaults=True, gc=False):
    """`message` and `feedback` never vary with verbosity, colour, addresses or paths."""

    status: Status
    score: float | None = None  # The mean of the scores given to `feedback`.
    message: str = ""  # The assertion message, or the cause of an error.
    feedback: list[str] = []
    calls: list[Call] = []
    expected: str | None = None  # The other side of a failed `reply == expected`.
    statement: str | None = None  # A fingerprint of the statement that failed.
    exception: str | None = None  # The name of the failure's type.
    notes: list[dict[str, Any]] = []  # What a way of answering left with the listener.

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def gist(self) -> object:
        """What two runs of one job on the same replies must agree on."""
        return self.status, self.score, self.statement, sorted(call.key for call in self.calls)

    @property
    def replies(self) -> list[str]:
        return [c.answer.text for c in self.calls if c.answer and c.request.purpose == "task"]


def function_of(test: str) -> str:
    """A test's id without its parameters."""
    file, separator, name = test.partition("::")
    return file + separator + name.partition("[")[0]


def score_fell(old: float | None, new: float | None, tolerance: float) -> bool:
    """Whether a test that still passes counts as broken."""
    return old is not None and new is not None and round(old - new, 9) > tolerance
