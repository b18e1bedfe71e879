"""OPRO (Yang et al., 2023): show the prompts so far with their scores, and ask for a better one."""

from typing import Annotated

from msgspec import Meta

from pytest_promptopt.search.core import Optimizer, Search
from pytest_promptopt.search.demonstrations import layout
from pytest_promptopt.search.interface import Target
from pytest_promptopt.search.optimizers.selectors import successive_halving

_EXEMPLARS = 3
_HISTORY_LENGTH = 12_000  # Characters, beyond which the worst are left out.


class Opro(Optimizer, frozen=True):
    history: Annotated[int, Meta(ge=1)] = 20  # The most prompts shown.
    proposals: Annotated[int, Meta(ge=1)] = 8  # The most in a step.

    def run(self, search: Search) -> None:
        playoff = search.left // 5
        subset = search.tests[: max(2, round(search.left**0.5))]
        affordable = (search.left - playoff) // len(subset)
        width = min(self.proposals, max(1, round(affordable**0.5 / 2)))
        search.run({search.start: subset})
        step = 0
        while search.left - playoff >= len(subset) or not step:
            target = search.targets[step % len(search.targets)]
            best, history = search.ranked()[0], self._history(search, target)
            if all(best.values.get(test) == 1 for test in search.tests):
                return
            own = [test for test in search.tests if target.id in search.cases[test].prompts]
            count = max(1, min(width, (search.left - playoff) // len(subset)))
            exemplars = [search.random.sample(own, min(_EXEMPLARS, len(own))) for _ in range(count)]
            search.run({best: [test for tests in exemplars for test in tests]})
            drafts = [
                search.rewrite(
                    best,
                    target,
                    [test for test in tests if test in best.values],
                    template="history.j2",
                    origin="proposal",
                    history=history,
                )
                for tests in exemplars
            ]
            search.run(dict.fromkeys(search.collect(drafts), subset))
            step += 1
        successive_halving(search, search.ranked()[:4], 1, search.left)

    def _history(self, search: Search, target: Target) -> list[tuple[str, int]]:
        """The best texts of one prompt, each with its score out of 100, the worst first."""
        scores: dict[str, int] = {}
        for candidate in search.ranked():
            if len(scores) < self.history and sum(map(len, scores)) < _HISTORY_LENGTH:
                text = layout.without(candidate.texts[target.id]).strip()
                scores.setdefault(text, round(100 * search.quality(candidate)))
        return list(scores.items())[::-1]
