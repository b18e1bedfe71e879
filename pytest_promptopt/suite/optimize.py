"""Running a search on the collected tests, and keeping what it proposes."""

import inspect
import textwrap
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

import pytest

from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.models import keys, prices
from pytest_promptopt.models.call import NO_MODEL, Answer, Message, Request
from pytest_promptopt.models.client import Order
from pytest_promptopt.outcomes import Job, Outcome
from pytest_promptopt.prompts import project
from pytest_promptopt.prompts.proposals import Proposal
from pytest_promptopt.reports import changes, terminal
from pytest_promptopt.reports.summary import Side
from pytest_promptopt.reports.wording import count
from pytest_promptopt.search import run
from pytest_promptopt.search.interface import Case, Plan, Progress, SearchResult, Target
from pytest_promptopt.search.splits import LEAST_FOR_HOLDOUT, make_groups
from pytest_promptopt.suite import applying
from pytest_promptopt.suite.idle import is_narrowed
from pytest_promptopt.suite.inventory import NO_TESTS, LivePrompt, Tracked
from pytest_promptopt.suite.reach import Reach
from pytest_promptopt.suite.settings import Settings

if TYPE_CHECKING:
    from pytest_promptopt.suite.leader import Leader


class Suite:
    """The search's environment."""

    def __init__(self, leader: "Leader", rewriter: str, reach: Reach) -> None:
        self._leader = leader
        self._rewriter = rewriter
        self._reach = reach

    def run(self, jobs: Sequence[Job]) -> list[Outcome]:
        return self._reach.run(jobs)

    def reflect(
        self, messages: list[Message], *, sample: int = 0, max_tokens: int | None = None
    ) -> Future[Answer]:
        leader, local = self._leader, self._rewriter.startswith("local/")
        # A local model is greedy and may ramble. A hosted one samples by default, and may spend
        # any limit on hidden reasoning.
        params = {"temperature": 0.7, "seed": sample} if local else {}
        if local and max_tokens:
            params["max_tokens"] = max_tokens
        endpoint = None if local else leader.settings.api_base
        request = Request(self._rewriter, messages, params, endpoint, "reflection")
        key = keys.key(leader.tracer.keys.digest(keys.without_secrets(request)), sample)
        future: Future[Answer] = Future()

        def call() -> None:
            try:
                future.set_result(leader.fetch(Order(request, key))[0])
            except Exception as error:
                future.set_exception(error)

        future.set_running_or_notify_cancel()
        threading.Thread(target=call, daemon=True).start()  # Ctrl-C must not wait for it.
        return future


def search(leader: "Leader") -> list[Proposal]:
    """Return the proposals that are fit to apply, and leave the summary with the leader."""
    settings, display, name = leader.settings, leader.display, leader.settings.optimizer or ""
    optimizer = _optimizer(leader.config, name)
    tests = [test for test in leader.inventory.tests.values() if test.prompts]
    if not tests:
        raise PromptoptError(NO_TESTS)
    prompts = sorted({prompt for test in tests for prompt in test.prompts}, key=lambda p: p.id)
    targets = list(map(_target, prompts))
    cases = sorted((case_of(test, settings) for test in tests), key=lambda case: case.id)
    accepted = (leader.accepted.result(case.id) for case in cases)
    model = next(iter(settings.models), None) or next((r.model for r in accepted if r), None)
    rewriter = settings.reflection_model or model or NO_MODEL
    teacher = rewriter if rewriter != (model or NO_MODEL) else None
    plan = Plan(
        budget=settings.budget,
        holdout=settings.holdout,
        seed=settings.seed,
        options=settings.optimizer_options,
        teacher=teacher,
        tolerance=settings.tolerance,
    )
    budget = run.check(name, optimizer, targets, cases, plan)
    changing = [p for p, t in zip(prompts, targets, strict=True) if optimizer.changes(t)]
    applying.check_distinct(prompts)
    for prompt in changing:
        prompt.source.check_writable()
    if any(not prompt.declaration.options for prompt in changing):
        if rewriter == NO_MODEL and not leader.provider.has_user_hooks:
            raise PromptoptError(
                "No model is set to rewrite the prompt. Pass --promptopt-model=NAME: a litellm "
                "name such as openai/gpt-4o-mini, or local/... for one that needs no key."
            )
        leader.provider.needed_later = [rewriter]
    names = ", ".join(prompt.name for prompt in changing)
    display.say(
        f"promptopt: {name} on {names}, {count(len(cases), 'test')}, up to {budget:,} rollouts"
    )
    display.say(_price_line(leader, model or rewriter, rewriter, targets, budget))

    def on_progress(progress: Progress) -> None:
        leader.runner.pool.on_wait = lambda: display.progress(
            terminal.progress(progress, leader.spending())
        )

    on_progress(Progress(0, budget, 1, None, None))
    suite = Suite(leader, rewriter, Reach(leader.runner, changing, tests))
    try:
        result = run.search(name, optimizer, targets, cases, suite, plan, on_progress)
    finally:
        leader.runner.pool.on_wait = lambda: None
        display.clear_progress()
    proposed = any(finding.proposed for finding in result.findings)
    leader.searched = changes.from_search(
        result,
        leader.spending(),
        accepted=_accepted_sides(leader, result),
        next_command=leader.command("apply") if proposed else None,
        tolerance=settings.tolerance,
    )
    proposals = applying.keep(leader.config.rootpath, result, cases, leader.searched.tests)
    display.count("rollouts", result.rollouts)
    codes = pytest.ExitCode
    if result.error or result.interrupted:
        display.exit_code = codes.INTERRUPTED if result.interrupted else codes.TESTS_FAILED
        return []
    return proposals


def _accepted_sides(leader: "Leader", result: SearchResult) -> dict[str, Side]:
    """The accepted results that are of the current texts and model, for what proposals ran."""
    accepted, models, sides = leader.accepted, leader.settings.models, {}
    for finding in result.findings:
        if not any(accepted.differs(target.id, target.text) for target in finding.targets):
            for test in finding.after:
                if (old := accepted.result(test)) and (not models or old.model in models):
                    sides[test] = changes.accepted_side(old, accepted.calls_of(test))
    return sides


def _optimizer(config: pytest.Config, name: str) -> Any:
    known = {
        k: v for each in config.hook.pytest_promptopt_optimizers()[::-1] for k, v in each.items()
    }
    if name not in known:
        raise PromptoptError(f"No optimizer is named {name!r}. Use one of: {', '.join(known)}.")
    return known[name]


def _target(prompt: LivePrompt) -> Target:
    told, source = prompt.declaration, prompt.source
    return Target(
        prompt.id,
        prompt.name,
        source.text,
        source.chat,
        told.keep,
        told.guidance,
        told.max_chars,
        prompt.options,
    )


def case_of(test: Tracked, settings: Settings) -> Case:
    model = test.parameters.get("llm") if len(settings.models) > 1 else None
    return Case(
        test.id,
        tuple(prompt.id for prompt in test.prompts),
        parametrized=bool(test.parameters.keys() - {"anyio_backend", model and "llm"}),
        required=test.required,
        split=test.split,
        family=project.family(test.id, model, by_row=settings.holdout > 0),
        source=_code(getattr(getattr(test.item, "function", None), "__code__", None)),
    )


@cache
def _code(function: Any) -> str:
    with suppress(OSError, TypeError):
        code = textwrap.dedent(inspect.getsource(function))
        # Its decorators may list the cases, the held-out ones too.
        lines = code.splitlines(keepends=True)
        start = next(n for n, line in enumerate(lines) if line.startswith(("def ", "async def ")))
        return "".join(lines[start:])
    return ""


def _price_line(
    leader: "Leader", model: str, rewriter: str, targets: Sequence[Target], budget: int
) -> str:
    settings = leader.settings
    if settings.replay and not settings.live:
        files = ", ".join(path.name for path in settings.replay)
        leader.display.say(f"Replaying a recording of {model}: {files}")
    if settings.offline:
        return "Offline: no model is called, and nothing is spent."
    prompt = sum(len(target.text) for target in targets) // 3
    answers = prices.cost(model, budget * (2 * prompt + 200), budget * 150)
    rewrites = prices.cost(rewriter, budget // 25 * (prompt + 2000), budget // 25 * (prompt + 500))
    if answers is None or not prices.is_known(rewriter):
        unknown = model if answers is None else rewriter
        unknown = "the model" if unknown == NO_MODEL else unknown
        return f"The price of {unknown} is unknown; --promptopt-max-calls can cap the calls."
    return (
        f"Estimated cost: ${answers + (rewrites or 0):.2f}, for one short call a test. "
        f"The cap is ${leader.client.budget.max_cost:g}."
    )


def held_out(leader: "Leader") -> set[str]:
    """A few selected tests may come from a suite that is large enough for a holdout."""
    least = 0 if is_narrowed(leader.config) else LEAST_FOR_HOLDOUT
    cases = [case_of(test, leader.settings) for test in leader.inventory.tests.values()]
    targets = list(map(_target, leader.inventory.prompts.values()))
    prompted = [case for case in cases if case.prompts]
    groups = make_groups(targets, prompted, leader.settings.holdout, least)
    marked = {case.id for case in cases if case.split == "holdout"}
    marked |= {c.id for c in cases if (result := leader.accepted.result(c.id)) and result.holdout}
    return marked | {case.id for group in groups for case in group.holdout}
