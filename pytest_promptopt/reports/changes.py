"""Turning outcomes, snapshots and a search's result into the parts of a `Summary`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from pytest_promptopt.models.call import Answer
from pytest_promptopt.models.recordings import Recorded
from pytest_promptopt.outcomes import Outcome, score_fell
from pytest_promptopt.prompts.snapshots import Result
from pytest_promptopt.reports.summary import (
    Change,
    PromptChange,
    Side,
    Spending,
    Status,
    Summary,
    TestChange,
)
from pytest_promptopt.search.interface import Finding, SearchResult

TOLERANCE = 0.1


def side(outcome: Outcome) -> Side:
    """A skipped test has no result, and so counts as an error: leave it out of a summary."""
    answers = [c.answer for c in outcome.calls if c.answer and c.request.purpose == "task"]
    status = "error" if outcome.status == "skipped" else outcome.status
    message = "\n".join(filter(None, [outcome.message, *outcome.feedback]))
    return _side(status, outcome.score, message, answers)


def accepted_side(result: Result, calls: Sequence[Recorded]) -> Side:
    answers = [call.answer for call in calls if call.purpose == "task"]
    return _side(result.result, result.score, "", answers)


def _side(status: Status, score: float | None, message: str, answers: list[Answer]) -> Side:
    costs = [answer.cost for answer in answers if answer.cost is not None]
    return Side(
        status,
        score,
        tuple(map(_reply, answers)),
        message,
        len(answers),
        sum(answer.input_tokens + answer.output_tokens for answer in answers),
        sum(costs) if costs and len(costs) == len(answers) else None,
    )


def _reply(answer: Answer) -> str:
    if not answer.tool_calls:
        return answer.text
    functions = [call.get("function", {}) for call in answer.tool_calls]
    calls = [f"{function.get('name')}({function.get('arguments', '')})" for function in functions]
    return "\n".join(filter(None, [answer.text, *calls]))


def prompt_names(ids: Iterable[str]) -> dict[str, str]:
    """Each prompt's variable name, or its whole id where two share that name."""
    names = {prompt: prompt.rpartition("::")[2] for prompt in ids}
    uses = Counter(names.values())
    return {prompt: name if uses[name] == 1 else prompt for prompt, name in names.items()}


def classify(old: Side | None, new: Side | None, tolerance: float = TOLERANCE) -> Change:
    if old is None:
        return "new"
    if new is None:
        return "removed"
    if new.status == "error":
        return "error"
    if old.status != "passed":
        return "fixed" if new.status == "passed" else "known"
    fell = score_fell(old.score, new.score, tolerance)
    return "broken" if new.status == "failed" or fell else "same"


def from_search(
    result: SearchResult,
    spending: Spending,
    *,
    accepted: Mapping[str, Side] = {},
    next_command: str | None = None,
    tolerance: float = TOLERANCE,
) -> Summary:
    """`accepted` stands in for the current text on tests where the search did not run it."""
    names = prompt_names(target.id for found in result.findings for target in found.targets)
    return Summary(
        kind="search",
        ok=not (result.error or result.interrupted),
        prompts=tuple(
            PromptChange(
                target.id,
                names[target.id],
                target.text,
                found.proposed.get(target.id, target.text),
                proposed=target.id in found.proposed,
                verdict=found.verdict if target.id in found.proposed else "kept",
            )
            for found in result.findings
            for target in found.targets
        ),
        tests=tuple(t for found in result.findings for t in _compared(found, accepted, tolerance)),
        search=result,
        spending=spending,
        next_command=next_command,
    )


def _compared(
    finding: Finding, accepted: Mapping[str, Side], tolerance: float
) -> Iterable[TestChange]:
    """The tests with a result for both texts. With no proposal, the current text is both."""
    after = finding.after if finding.proposed else finding.before
    holdout = set(finding.holdout_tests)
    for test in sorted(after):
        old = side(finding.before[test]) if test in finding.before else accepted.get(test)
        new = side(after[test])
        if old and "error" not in (old.status, new.status):
            yield TestChange(test, classify(old, new, tolerance), old, new, test in holdout)
