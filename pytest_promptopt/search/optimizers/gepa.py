"""GEPA (Agrawal et al., 2025): reflect on failures, breed from per-test winners, and merge."""

from typing import Annotated

from msgspec import Meta

from pytest_promptopt.search.candidates import Candidate
from pytest_promptopt.search.core import Optimizer, Search


class Gepa(Optimizer, frozen=True):
    failures: Annotated[int, Meta(ge=1)] = 5
    merge: bool = True

    def run(self, search: Search) -> None:
        rewrites = max(8, search.left // min(28, len(search.tests) + 3))
        width = max(2, round(rewrites**0.5 * 0.75))
        for waves in range(-(-rewrites // width), 0, -1):
            allowance = search.left // waves
            parents: list[Candidate] = [search.ranked()[0]] * width
            briefs = [
                (p, t)
                for p, t in zip(parents, search.failures(parents, self.failures), strict=True)
                if t
            ]
            if not briefs:
                return
            targets = search.targets
            children = search.collect(
                [
                    search.rewrite(p, targets[(waves + i) % len(targets)], t)
                    for i, (p, t) in enumerate(briefs)
                ]
            )
            search.run({child: child.shown for child in children})
            for child in children:
                if child.gain_over(child.parents[0]) <= 0:
                    child.dropped = "fixed none of the failures shown"
            if rivals := [child for child in children if not child.dropped]:
                rivals.append(parents[0])
                tests = search.telling_tests(rivals, allowance // 2 // len(rivals))
                search.run(dict.fromkeys(rivals, tests))
                ranked = search.ranked(rivals)
                winners = ranked[: ranked.index(parents[0])]
                if self.merge and len(winners) > 1 and (merged := search.merge(winners)):
                    search.run({merged: tests})
