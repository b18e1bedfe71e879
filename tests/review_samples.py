"""Summaries for the tests of reports."""

from msgspec.structs import replace

from pytest_promptopt.models.call import Answer, Call, Request
from pytest_promptopt.outcomes import Outcome
from pytest_promptopt.reports import changes, summary
from pytest_promptopt.reports.summary import PromptChange, Side, Spending, Summary
from pytest_promptopt.search.interface import Comparison, Finding, Node, SearchResult, Target

PROMPT = "conftest.py::triage"
OLD, NEW = "Route this ticket to a queue.\n", "Route this ticket to billing or support.\n"
AWKWARD = (
    "<script>document.title = 'ran'</script><img src=x onerror=alert(1)>\n```\n````\n| a | b |\n"
    "@octocat #12 </details> <!-- \x1b[31mred\x1b]0;title\x07\r\x9b2J \u202e\ud800\n"
    "::error::boom\n  ::warning::boom\nsee ##[error]boom `x` a\\|b **bold** [link](/elsewhere)"
)


def outcome(status, reply, *, tokens=100, cost=0.001, **fields):
    request = Request("model", [{"role": "user", "content": "a private ticket"}])
    call = Call(request, "key", Answer(reply, "stop", tokens, 0, cost))
    return Outcome(status, calls=[call], **fields)


def node(number, parents, text, **fields):
    usual = Node(number, parents, {PROMPT: text}, "reflection", (), True, "outranked", 0.5, 4, 0)
    return replace(usual, rollouts=10 * number, **fields)


def searched(**fields):
    """A search that fixed one test and broke another."""
    longer = {"tokens": 150, "cost": 0.002}
    prompted_by = {"shown": ("t[crash]",), "failures": ("expected support",)}
    finding = Finding(
        targets=(Target(PROMPT, "triage", OLD),),
        proposed={PROMPT: NEW},
        verdict="better",
        holdout=Comparison(32, 0.25, 0.75, 17, 1, 0.0001, (0.29, 0.66)),
        holdout_tests=("t[refund]",),
        before={
            "t[refund]": outcome("failed", "Sure!"),
            "t[login]": outcome("passed", "support"),
            "t[invoice]": outcome("passed", "billing"),
            "t[crash]": outcome("failed", "Oh no"),
        },
        after={
            "t[refund]": outcome("passed", "billing", **longer),
            "t[login]": outcome("failed", "sales", message="wrong queue", **longer),
            "t[invoice]": outcome("passed", "billing", **longer),
        },
        tests=5,
        tree=(
            node(0, (), OLD, reason="the current text"),
            node(1, (0,), "Route it.\n", kept=False, reason="lost its race", **prompted_by),
            node(2, (0,), NEW, quality=0.8, reason="proposed"),
        ),
        winner=2,
        curve=((4, 0.5), (24, 0.8)),
    )
    result = SearchResult("gepa", (replace(finding, **fields),), 40, 50, 2)
    return changes.from_search(result, Spending(42, 0.25), next_command="pytest --promptopt-apply")


def many(reply="reply", **counts):
    """A failed gate with so many tests of each kind."""
    passed, failed = Side("passed", replies=(reply,)), Side("failed", replies=(reply + "!",))
    sides = {
        "broken": (passed, failed),
        "fixed": (failed, passed),
        "same": (passed, passed),
        "removed": (passed, None),
    }
    tests = [
        summary.TestChange(f"tests/test_triage.py::test_{change}[{n}]", change, *sides[change])
        for change, count in counts.items()
        for n in range(count)
    ]
    prompts = (PromptChange(PROMPT, "triage", OLD, NEW),)
    return Summary(kind="gate", ok=False, prompts=prompts, tests=tuple(tests))


def awkward():
    """A search with markup, escapes and commands in every text that a user or model supplies."""
    found = searched(
        targets=(Target(PROMPT, AWKWARD, AWKWARD),),
        proposed={PROMPT: AWKWARD + "\n::error::new"},
        before={AWKWARD: outcome("passed", AWKWARD)},
        after={AWKWARD: outcome("failed", AWKWARD, message=AWKWARD)},
        tree=(node(0, (), AWKWARD), node(1, (0,), "x", reason=AWKWARD, shown=(AWKWARD,))),
        winner=1,
        demonstrations=(AWKWARD,),
        dropped={AWKWARD: 1},
        ending=AWKWARD,
    )
    return replace(
        found,
        ok=False,
        search=replace(found.search, error=AWKWARD),
        prompts=(replace(found.prompts[0], id=AWKWARD, name=AWKWARD),),
        models=(summary.ModelRow(AWKWARD, 1, 1, None, None),),
        notes=(AWKWARD,),
        next_command=AWKWARD,
    )
