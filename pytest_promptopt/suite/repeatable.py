"""Refusing to record requests that will not be sent again tomorrow."""

from collections.abc import Sequence

from pytest_promptopt.models.call import Call
from pytest_promptopt.models.keys import Keys
from pytest_promptopt.outcomes import Job
from pytest_promptopt.suite import volatile
from pytest_promptopt.suite.accepting import Acceptance


def unrepeatable(run: Acceptance) -> str | None:
    leader, keys = run.leader, run.leader.tracer.keys
    calls = {test: run.results.ran[test].outcome.calls for test in run.results.that_call_models()}
    prompts = "\n".join(run.texts.values())
    spots: dict[str, volatile.Spot] = {}
    for test, made in calls.items():
        tracked = leader.inventory.tests.get(test)
        written = prompts + repr(tracked and tracked.parameters)
        texts = (text for call in made for text in volatile.texts(call.request, keys))
        if spot := next(filter(None, (volatile.present_time(t, written) for t in texts)), None):
            spots[test] = spot
    if spots:
        return _advice(run, "holds the present time", spots)
    # In a new process, since a module may draw its id or its seed just once.
    jobs = [Job(test, leader.tracer.job.texts, stored_only=True) for test in calls]
    for test, again in zip(calls, leader.runner.pool.run(jobs, alone=True), strict=True):
        if again and (missed := next((call for call in again.calls if not call.answer), None)):
            if any(call.key == missed.key for call in calls[test]):
                return f"{test} does not wait for a reply that it asks for. Raise its timeout."
            if not (pair := _first_difference(calls[test], missed, keys)):
                return f"{test} makes other calls from run to run. Make it send the same ones."
            spots[test] = volatile.difference(*pair)
    return _advice(run, "changes from run to run", spots) if spots else None


def _first_difference(made: Sequence[Call], missed: Call, keys: Keys) -> tuple[str, str] | None:
    """Between the missed request and the one most like it."""
    new = volatile.texts(missed.request, keys)
    pairs = (zip(volatile.texts(call.request, keys), new, strict=False) for call in made)
    differences = [[(a, b) for a, b in each if a != b] for each in pairs]
    nearest = min(differences, key=len)
    return nearest[0] if nearest else None


def _advice(run: Acceptance, fault: str, spots: dict[str, volatile.Spot]) -> str:
    test, pattern = next(iter(spots)), volatile.pattern(list(spots.values()))
    ini = run.leader.config.inipath
    value = f"['{pattern}']" if ini and ini.suffix == ".toml" else pattern
    where = "the patterns in " * bool(run.leader.settings.volatile)
    where += ini.name if ini else "pytest.ini"
    return (
        f"A request of {test} {fault} ({spots[test].example}), so its recording "
        f"could not be replayed. Add this to {where}, and accept again:\n"
        f"promptopt_volatile = {value}"
    )
