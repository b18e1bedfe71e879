"""MIPROv2 (Opsahl-Ong et al., 2024): grounded instructions and demonstrations, searched by TPE."""

import warnings
from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from pytest_promptopt.search import evidence
from pytest_promptopt.search.candidates import Candidate
from pytest_promptopt.search.core import Optimizer, Search
from pytest_promptopt.search.demonstrations.stock import Demonstration, Stock
from pytest_promptopt.search.interface import Target
from pytest_promptopt.search.optimizers.selectors import successive_halving
from pytest_promptopt.search.rewriting import tagged

if TYPE_CHECKING:
    import optuna

_HINTS = (
    "Be clear and brief.",
    "Describe the task in detail.",
    "Be inventive.",
    "Give the model a role that suits the task.",
    "Say what is at stake if the reply is wrong.",
    "",
)
_SUMMARIZED, _SHOWN = 10, 3  # Tests for a summary, and for an instruction.
_WAVE = 3  # Trials that run side by side.


class Mipro(Optimizer, frozen=True):
    demos: Annotated[int, Meta(ge=0, le=64)] = 8  # The most in one prompt.
    candidates: Annotated[int, Meta(ge=2, le=64)] = 12  # The most instructions, and sets.
    minibatch: Annotated[int, Meta(ge=1)] = 35  # The most tests in a trial.

    def run(self, search: Search) -> None:
        count = min(self.candidates, max(3, round(search.left**0.5 / 3)))
        stock = Stock(search)
        stock.gather(max(3 * self.demos, 2 * _SUMMARIZED), rollouts=search.left // 6)
        sets = [[], *(stock.draw(self.demos) for _ in range(count - 1) if self.demos)]
        instructions = {t.id: _propose(search, stock, t, count - 1) for t in search.targets}

        allowance = search.left * 3 // 5
        size = min(self.minibatch, len(search.tests), max(2, round(allowance**0.5)))
        trials = max(2, allowance // size)
        study = _study(search.random.getrandbits(32), random_trials=min(10, trials // 2))
        for done in range(0, trials, _WAVE):
            asked = [study.ask() for _ in range(min(_WAVE, trials - done))]
            rivals = [_combine(trial, stock, instructions, sets) for trial in asked]
            search.run(dict.fromkeys(rivals, search.telling_tests(rivals, size)))
            for trial, rival in zip(asked, rivals, strict=True):
                study.tell(trial, 0 if rival.dropped else search.quality(rival))
        successive_halving(search, search.ranked()[:4], 1, search.left)


def _propose(search: Search, stock: Stock, target: Target, count: int) -> list[str]:
    """The author's instruction, and others grounded in the data, the test's code and a hint."""
    base, random = stock.base, search.random
    tests = [test for test in base.values if target.id in search.cases[test].prompts]
    examples = [found.example for found in stock.found if found.prompt == target.id]
    examples = examples or evidence.examples(
        map(base.outcomes.__getitem__, tests), base.texts, target.id
    )
    examples = examples[: 3 * _SUMMARIZED]
    replies = [
        search.ask("summarize.j2", examples=examples[at : at + _SUMMARIZED])
        for at in range(0, len(examples), _SUMMARIZED)
    ]
    texts = (reply.result().text for reply in replies)
    summary = [evidence.clip(tagged(text, "reason") or text, 600) for text in texts]
    sources = list(dict.fromkeys(search.cases[test].source for test in tests))[:2]
    drafts = [
        search.rewrite(
            base,
            target,
            template="propose.j2",
            origin="instruction",
            examples=random.sample(examples, len(examples)),  # The guards see them all.
            shown=_SHOWN,
            summary=summary,
            source=evidence.clip("\n".join(sources), 1500),
            hint=hint,
        )
        for _, hint in zip(range(count), cycle(_HINTS))
    ]
    return [candidate.texts[target.id] for candidate in [base, *search.collect(drafts)]]


def _combine(
    trial: "optuna.Trial",
    stock: Stock,
    instructions: dict[str, list[str]],
    sets: Sequence[list[Demonstration]],
) -> Candidate:
    texts, shown = {}, list[Demonstration]()
    for prompt, own in instructions.items():
        texts[prompt] = own[trial.suggest_categorical(f"{prompt} text", range(len(own)))]
        drawn = sets[trial.suggest_categorical(f"{prompt} set", range(len(sets)))]
        shown += [found for found in drawn if found.prompt == prompt]
    return stock.candidate(stock.base, shown, origin="trial", texts=texts)


def _study(seed: int, random_trials: int) -> "optuna.Study":
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):  # Optuna 4 calls `multivariate` a trial.
            sampler = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=random_trials, multivariate=True
            )
        return optuna.create_study(direction="maximize", sampler=sampler)
    finally:
        optuna.logging.set_verbosity(verbosity)
