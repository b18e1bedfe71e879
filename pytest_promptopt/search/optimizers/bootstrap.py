"""Bootstrapped few-shot with random search (Khattab et al., 2023).

Keep the traces of tests that pass, draw random sets of them, and race the sets.
"""

import math
from typing import Annotated

from msgspec import Meta

from pytest_promptopt.search.core import Optimizer, Search
from pytest_promptopt.search.demonstrations.stock import NONE_FOUND, Stock
from pytest_promptopt.search.ledger import Finished
from pytest_promptopt.search.optimizers.selectors import successive_halving

_ROLLOUTS_PER_SET = 40


class Bootstrap(Optimizer, frozen=True):
    demos: Annotated[int, Meta(ge=1, le=64)] = 16  # The most in one prompt.
    sets: Annotated[int, Meta(ge=1, le=256)] = 32  # The most to try, if the budget allows.

    def run(self, search: Search) -> None:
        stock = Stock(search)
        stock.gather(max(2 * self.demos, search.left // 20), rollouts=search.left // 4)
        affordable = search.left // min(_ROLLOUTS_PER_SET, len(search.tests))
        sizes = [self.demos] + [
            search.random.randint(math.ceil(self.demos / 4), self.demos)
            for _ in range(min(self.sets, max(2, affordable)) - 1)
        ]
        sets = [stock.candidate(stock.base, stock.draw(n), origin="demonstrations") for n in sizes]
        if set(sets) == {stock.base}:
            raise Finished(NONE_FOUND)
        rivals = list(dict.fromkeys([*sets, stock.base, search.start]))
        successive_halving(search, rivals, 1, search.left)
