"""The reasons for which accepting writes nothing."""

from pytest_promptopt.suite.accepting import Acceptance
from pytest_promptopt.suite.inventory import listing
from pytest_promptopt.suite.repeatable import unrepeatable


def refusal_of(run: Acceptance) -> str | None:
    """The cheap reasons come first: the last one runs every test again."""
    return _errors(run) or _broken(run) or _left_out(run) or unrepeatable(run)


def _errors(run: Acceptance) -> str | None:
    leader, samples = run.leader, run.results.samples
    if leader.collection_failed:
        return "Some tests could not be collected."
    if run.results.of("error"):
        return "An error is not a result: fix the errors above, then accept again."
    if unfinished := [test for test in leader.inventory.tests if test not in leader.checked]:
        return f"These tests did not finish:{listing(unfinished)}"
    required = filter(leader.is_required, samples)
    failing = [test for test in required if not all(sample.passed for sample in samples[test])]
    return f"These required tests fail:{listing(failing)}" if failing else None


def _broken(run: Acceptance) -> str | None:
    leader, broken = run.leader, run.results.of("broken")
    # A search on a small budget has not run every case, but it never showed a net loss.
    if len(broken) <= len(run.results.of("fixed")):
        traded = {test for proposal in leader.proposals for test in proposal.traded}
        broken = [test for test in broken if test not in traded]
    for test, checked in leader.checked.items():
        old, skipped = leader.accepted.result(test), test not in run.results.ran
        if skipped and old and old.passed and run.edited.intersection(checked.prompts):
            broken.append(f"{test} (now skipped)")
    if not broken or leader.settings.allow_broken:
        return None
    return (
        f"These tests passed, and no longer do:{listing(broken)}\n"
        "To accept them as they are now, add --promptopt-allow-broken."
    )


def _left_out(run: Acceptance) -> str | None:
    if not run.edited:
        return None
    inventory, accepted = run.leader.inventory, run.leader.accepted
    edited = {inventory.prompts[prompt].declaration for prompt in run.edited}
    users = {
        t for t, item in run.collected.items() if edited.intersection(inventory.markings(item))
    }
    users |= accepted.users(run.edited, outside=run.whole_files)
    if not (missing := sorted(users - run.leader.checked.keys())):
        return None
    return (
        "A changed prompt needs all the tests that use it, and these did not run:"
        f"{listing(missing)}\nRun the same command on all of them."
    )
