"""Sampling the tests again, and saying what their fresh replies show."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pytest_promptopt.outcomes import Job, Outcome
from pytest_promptopt.suite import noise
from pytest_promptopt.suite.gate import is_replayed
from pytest_promptopt.suite.inventory import listing
from pytest_promptopt.suite.results import Results

if TYPE_CHECKING:
    from pytest_promptopt.suite.leader import Leader


def weigh(leader: "Leader", results: Results) -> noise.Noise:
    """Add the other samples to the results, and settle which tests are broken and which flaky."""

    def sample(tests: Sequence[str], number: int) -> list[Outcome]:
        return leader.runner.run([Job(test, leader.tracer.job.texts, number) for test in tests])

    samples = {test: results.samples[test] for test in results.that_call_models()}
    for number in range(1, leader.settings.repeat):
        for outcomes, outcome in zip(samples.values(), sample([*samples], number), strict=True):
            outcomes.append(outcome)
    # A test that only replays its recordings has had its exact verdict.
    fresh = [test for test, outcomes in samples.items() if not all(map(is_replayed, outcomes))]
    accepted = {test: result for test in fresh if (result := leader.accepted.result(test))}
    found = noise.weigh(accepted, samples, sample, leader.settings.tolerance)
    for test in found.flaky:
        if results.changes[test] != "broken":
            results.changes[test] = "flaky"
    for test in found.broken:
        results.changes[test] = "broken"
    return found


def failures(leader: "Leader", results: Results, found: noise.Noise) -> Iterator[tuple[str, str]]:
    """A name and a message for each reason to fail the run."""
    required = [
        test
        for test, (first, *others) in results.samples.items()
        if leader.is_required(test) and first.passed and not all(o.passed for o in others)
    ]
    if required:
        yield "promptopt::required", f"Required, and failed in some sample:{listing(required)}"
    if found.fell:
        low, high = found.change.interval
        message = (
            "Regression: the suite does worse on fresh replies than chance explains. "
            f"It passes {found.change.after:.0%}, from {found.change.before:.0%} "
            f"(95% interval of the change: {low:+.0%} to {high:+.0%})."
        )
        yield "promptopt::fresh_replies", message
        return
    for test in found.broken:
        message = "Regression: it passed when accepted, and now fails every time it is sampled."
        yield f"{test} (sampled again)", f"{message}\n{results.ran[test].outcome.message}"
