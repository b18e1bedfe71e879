"""Check a search before anything is spent, and run it."""

from collections.abc import Callable, Mapping, Sequence

import msgspec

from pytest_promptopt.errors import CallError, CapReached, PromptoptError
from pytest_promptopt.search.conclusion import Conclusion
from pytest_promptopt.search.core import Optimizer, Search
from pytest_promptopt.search.interface import (
    Case,
    Environment,
    Plan,
    Progress,
    SearchResult,
    Target,
)
from pytest_promptopt.search.ledger import Finished, Ledger
from pytest_promptopt.search.pool import Pool
from pytest_promptopt.search.rewriting import Rewriter
from pytest_promptopt.search.splits import Group, make_groups


def check(
    name: str, optimizer: Optimizer, targets: Sequence[Target], cases: Sequence[Case], plan: Plan
) -> int:
    """Raise `PromptoptError` if the search could not work. Return the budget in force."""
    optimizer = _configured(name, optimizer, plan.options)
    groups = _groups(optimizer, targets, cases, plan)
    if not groups:
        names = ", ".join(target.name for target in targets) or "none"
        choices = any(target.options for target in targets)
        way = "--promptopt=choose picks among a choice's options" if choices else "try gepa"
        raise PromptoptError(f"{name} can change none of these tests' prompts ({names}): {way}.")
    for group in groups:
        for target in filter(optimizer.changes, group.targets):
            _check_target(target)
        if not group.train:
            raise PromptoptError(
                f"Every test of {group.targets[0].name} is held out, so there is nothing to learn "
                'from. Lower --promptopt-holdout, or mark fewer tests split="holdout".'
            )
    least = sum(group.least_budget for group in groups)
    if plan.budget is None:
        return sum(group.default_budget for group in groups)
    if plan.budget < least:
        guarded = sum(len(group.guarded) for group in groups)
        why = f" and verify it on {guarded} required or unparametrized tests" if guarded else ""
        raise PromptoptError(
            f"A budget of {plan.budget} rollouts is too small to try a rewrite{why}. "
            f"The least that works is --promptopt-budget={least}."
        )
    return plan.budget


def search(
    name: str,
    optimizer: Optimizer,
    targets: Sequence[Target],
    cases: Sequence[Case],
    environment: Environment,
    plan: Plan,
    on_progress: Callable[[Progress], None],
) -> SearchResult:
    """Search each group of prompts in turn. A cap, an outage or Ctrl-C gives the best so far."""
    budget = check(name, optimizer, targets, cases, plan)
    optimizer = _configured(name, optimizer, plan.options)
    groups = _groups(optimizer, targets, cases, plan)
    ledger = Ledger(environment, budget, lambda: on_progress(_progress(pool)))
    rewriter = Rewriter(environment)
    findings = []
    stop: BaseException | None = None
    for at, group in enumerate(groups):
        pool = Pool(group, ledger, plan)
        pool.reserve = pool.left - _share(groups[at:], pool.left)
        conclusion = Conclusion(pool)
        changeable = list(filter(optimizer.changes, group.targets))
        handle = Search(pool, rewriter, changeable, plan.teacher)
        try:
            ending = "" if stop else _improve(optimizer, handle, conclusion)
        except (CallError, KeyboardInterrupt) as error:
            stop, ending = error, ""
        ending = ending or str(stop) or "Interrupted."
        findings.append(conclusion.finding(ending, handle.refused))
    failed = isinstance(stop, CallError) and not isinstance(stop, CapReached)
    return SearchResult(
        name,
        tuple(findings),
        ledger.spent,
        budget,
        rewriter.calls,
        error=str(stop) if failed else None,
        interrupted=isinstance(stop, KeyboardInterrupt),
    )


def _improve(optimizer: Optimizer, handle: Search, conclusion: Conclusion) -> str:
    """Return why it ended."""
    try:
        conclusion.prepare()
        # A choice can still be made cheaper when every test passes.
        choosing = any(target.options for target in handle.targets)
        if not choosing and (sentence := conclusion.passes_already()):
            return sentence
        conclusion.choice = optimizer.run(handle)
        values = (conclusion.choice or handle.ranked()[0]).values
        perfect = sum(values.values()) == len(handle.tests)
        ending = "Every training test passes." if perfect else "The search ran its course."
    except Finished as finished:
        ending = str(finished)
    conclusion.settle()
    return ending


def _configured(name: str, optimizer: Optimizer, options: Mapping[str, str]) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        raise PromptoptError(f"The optimizer {name} must be an instance of an Optimizer subclass.")
    settings = msgspec.structs.asdict(optimizer)
    for key, text in options.items():
        if (field := key.replace("-", "_")) not in settings:
            known = ", ".join(msgspec.structs.asdict(optimizer)) or "none"
            raise PromptoptError(f"{name} has no setting {key!r}. Its settings: {known}.")
        [kind] = (f.type for f in msgspec.structs.fields(optimizer) if f.name == field)
        try:
            settings[field] = msgspec.convert(text, kind, strict=False)
        except msgspec.ValidationError as error:
            allowed = getattr(msgspec.inspect.type_info(kind), "values", None)
            hint = f"Use one of: {', '.join(map(str, allowed))}" if allowed else error
            raise PromptoptError(f"--promptopt-set {key}={text} is not valid. {hint}.") from None
    return type(optimizer)(**settings)


def _groups(
    optimizer: Optimizer, targets: Sequence[Target], cases: Sequence[Case], plan: Plan
) -> list[Group]:
    groups = make_groups(targets, cases, plan.holdout)
    return [group for group in groups if any(map(optimizer.changes, group.targets))]


def _check_target(target: Target) -> None:
    for phrase in target.keep:
        if phrase not in target.text:
            raise PromptoptError(
                f"{target.name} is to keep {phrase!r}, but its text does not have those words. "
                "Add them to the text, or correct `keep`."
            )


def _share(groups: Sequence[Group], left: int) -> int:
    """The first group's part of what is left: its least, and the rest by size."""
    spare = left - sum(group.least_budget for group in groups)
    weights = [group.default_budget for group in groups]
    return groups[0].least_budget + spare * weights[0] // sum(weights)


def _progress(pool: Pool) -> Progress:
    start, best = pool.latest
    return Progress(pool.ledger.spent, pool.ledger.budget, len(pool.candidates), start, best)
