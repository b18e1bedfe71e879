"""The end of a search: pick the winner, verify it, and give the holdout's verdict."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from statistics import fmean

import msgspec

from pytest_promptopt.outcomes import Outcome
from pytest_promptopt.search.candidates import Candidate, value
from pytest_promptopt.search.interface import Comparison, Finding, Node, Verdict
from pytest_promptopt.search.ledger import Finished
from pytest_promptopt.search.pool import Pool
from pytest_promptopt.search.racing import second_look
from pytest_promptopt.search.splits import families
from pytest_promptopt.search.statistics import ALPHA, compare

_SMALL = 30  # Training tests.
_LEAST_TO_SEARCH = 9  # Rollouts: a look at three rewrites.
_LEAST_SHARED = 8  # Tests on which a winner must have met the current text.


class Conclusion:
    """Plans the last rollouts before the optimizer starts, so that they are always affordable."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.choice: Candidate | None = None  # The optimizer's own.
        self._floor = pool.reserve
        self._holdout: list[list[str]] = []
        self._holdout_price = 0
        self._winner: Candidate | None = None

    def prepare(self) -> None:
        pool, budget = self.pool, self.pool.left
        spare = budget - pool.group.least_budget
        for family in families(pool.group.holdout):
            if self._holdout and self._holdout_price + 2 * len(family) > min(budget // 3, spare):
                break
            self._holdout.append(family)
            self._holdout_price += 2 * len(family)
        pool.protect()
        held = [test for family in self._holdout for test in family]
        self._holdout_price -= sum(bool(pool.outcome(pool.start, test)) for test in held)
        self._holdout_price -= len(set(held).intersection(pool.protected))
        pool.reserve += self._holdout_price
        # The trade is shown whole where that is cheap, or the suite small and the budget enough.
        size, available = len(pool.tests), pool.left + len(pool.start.outcomes)
        if size <= budget // 20 or (size <= _SMALL and 2 * size + _LEAST_TO_SEARCH <= available):
            pool.run({pool.start: list(pool.tests)})
            pool.reserve += len({*pool.tests, *pool.protected})
        else:
            pool.reserve += len(pool.protected) + min(_LEAST_SHARED, pool.left // 8)

    def passes_already(self) -> str:
        """A sentence, if the current text leaves nothing to learn from."""
        pool, start = self.pool, self.pool.start
        reserve, pool.reserve = pool.reserve, self._floor
        with suppress(Finished):
            for doubling in range(2, 32):
                if not any(map(start.fails, start.values)):
                    rest = [
                        test for test in pool.tests[: 2**doubling] if test not in start.outcomes
                    ]
                    pool.run({start: rest[: max(1, pool.left // 4)]})
        if any(map(start.fails, start.values)):
            pool.reserve = min(reserve, self._floor + pool.left)
            return ""
        with suppress(Finished):
            pool.run({start: [case.id for case in pool.group.cases]})
        ran = [o for o in self._outcomes(start).values() if o.status != "skipped"]
        if not ran:
            return "Every test is skipped, so there is nothing to improve."
        if failing := sum(value(outcome) < 1 for outcome in ran):
            return f"Only holdout tests fail ({failing}), and a search may not learn from those."
        if len(self._outcomes(start)) < len(pool.group.cases):
            return f"The current text already passes all {len(ran)} tests that the budget allows."
        return "The current text already passes every test, so there is nothing to improve."

    def settle(self) -> None:
        """Spend what was kept back."""
        pool, start = self.pool, self.pool.start
        pool.reserve = self._floor + self._holdout_price
        with suppress(Finished):
            if not self.choice and not any(self._contenders()):
                second_look(pool)
            while leader := next(self._contenders(), None):
                work = self._checks(leader)
                if not any(work.values()):
                    break
                pool.run(work)
        self._winner = self._best_verified()
        pool.reserve = self._floor
        if self._winner is not start:
            held = [test for family in self._holdout for test in family]
            with suppress(Finished):
                pool.run({start: held, self._winner: held})
            rest = [case.id for case in pool.group.holdout]
            if 2 * (len(rest) - len(held)) <= pool.left:
                pool.run({start: rest, self._winner: rest})
                self._holdout = families(pool.group.holdout)

    def _checks(self, leader: Candidate) -> dict[Candidate, list[str]]:
        """What a leader must run next: protected tests, then all tests, or at least a few."""
        pool, start = self.pool, self.pool.start
        if 0 < len(unverified := pool.unverified(leader)) <= pool.left:
            return {leader: unverified}
        whole = {c: [t for t in pool.tests if t not in c.outcomes] for c in (start, leader)}
        if not any(whole.values()):
            return self._tie_break(leader)
        if sum(map(len, whole.values())) <= pool.left:
            return whole
        short = _LEAST_SHARED - sum(test in start.values for test in leader.values)
        return {start: [t for t in leader.values if t not in start.outcomes][: max(0, short)]}

    def _tie_break(self, leader: Candidate) -> dict[Candidate, list[str]]:
        """Finish a shorter rival that is level so far: equal scores go to the shorter text."""
        for rival in self.pool.ranked() if not self.choice else ():
            rest = [test for test in self.pool.tests if test not in rival.outcomes]
            level = rival.length < leader.length and rival.gain_over(leader) >= 0
            if level and 0 < len(rest) <= self.pool.left:
                return {rival: rest}
        return {}

    def _contenders(self) -> Iterator[Candidate]:
        """Those that may yet be proposed, best first."""
        pool = self.pool
        ranked = pool.ranked([self.choice]) if self.choice else pool.ranked()
        if not self.choice and not pool.broken(pool.start):
            ranked = ranked[: ranked.index(pool.start)]
        return (
            candidate
            for candidate in ranked
            if candidate is not pool.start
            and not pool.broken(candidate)
            and len(pool.unverified(candidate)) <= pool.left
            and (self._beats_start(candidate) or any(self._checks(candidate).values()))
        )

    def _beats_start(self, candidate: Candidate) -> bool:
        start = self.pool.start
        gain = candidate.gain_over(start)
        return gain > 0 or bool(self.pool.broken(start)) or (gain == 0 and candidate is self.choice)

    def _best_verified(self) -> Candidate:
        fit = (c for c in self._contenders() if not self.pool.unverified(c))
        return next(filter(self._beats_start, fit), self.pool.start)

    def finding(self, ending: str, refused: Mapping[str, int]) -> Finding:
        """Spends nothing, so it also serves when the search was cut short."""
        pool, start = self.pool, self.pool.start
        best = self._winner or self._best_verified()
        before, after = self._outcomes(start), self._outcomes(best)
        comparison = None if best is start else _compare(self._holdout, before, after)
        verdict = "kept" if best is start else _verdict(comparison)
        winner = start if verdict == "kept" else best
        if best is start and (failing := pool.broken(start)):
            ending += f" No candidate passed the required test {failing[0]}."
        return Finding(
            targets=pool.group.targets,
            proposed=pool.job(winner, "").texts,
            verdict=verdict,
            holdout=comparison,
            holdout_tests=tuple(sorted(case.id for case in pool.group.holdout)),
            before=before,
            after={} if winner is start else after,
            tests=len(pool.group.cases),
            tree=tuple(self._node(candidate, best, winner) for candidate in pool.candidates),
            winner=winner.number,
            curve=tuple(dict(pool.curve).items()),
            demonstrations=winner.demonstrations,
            dropped=dict(refused),
            ending=ending,
        )

    def _outcomes(self, candidate: Candidate) -> dict[str, Outcome]:
        tests = sorted(case.id for case in self.pool.group.cases)
        return {t: outcome for t in tests if (outcome := self.pool.outcome(candidate, t))}

    def _node(self, candidate: Candidate, best: Candidate, winner: Candidate) -> Node:
        if candidate is best and best.number:
            reason = "proposed" if best is winner else "lost on the holdout"
        elif candidate.number:
            reason = candidate.dropped or ("outranked" if candidate.values else "not run")
        else:
            reason = "the current text"
        runs = [[c.answer for c in o.calls if c.answer] for o in candidate.outcomes.values()]
        answers = [answer for run in runs for answer in run]
        costs = [answer.cost for answer in answers if answer.cost is not None]
        return Node(
            number=candidate.number,
            parents=tuple(parent.number for parent in candidate.parents),
            texts=candidate.texts,
            origin=candidate.origin,
            shown=candidate.shown,
            failures=tuple(_message(candidate.parents[0], test) for test in candidate.shown),
            kept=not candidate.number or bool(candidate.values and not candidate.dropped),
            reason=reason,
            quality=self.pool.reported(candidate),
            tests=len(candidate.values),
            rollouts=candidate.born,
            cost=sum(costs) / len(runs) if costs and len(costs) == len(answers) else None,
            tokens=sum(a.input_tokens + a.output_tokens for a in answers) / (len(runs) or 1),
        )


def _message(candidate: Candidate, test: str) -> str:
    return candidate.outcomes[test].message if test in candidate.outcomes else ""


def _compare(
    holdout: Sequence[list[str]], before: Mapping[str, Outcome], after: Mapping[str, Outcome]
) -> Comparison | None:
    """The test weighs scores too; the rates shown are of passes. A family counts once."""
    if not all(test in before and test in after for family in holdout for test in family):
        return None
    counted = [[t for t in family if before[t].status != "skipped"] for family in holdout]
    if not (counted := list(filter(None, counted))):
        return None
    values = ([fmean(value(side[t]) for t in f) for f in counted] for side in (before, after))
    passes = ([fmean(side[t].passed for t in f) for f in counted] for side in (before, after))
    rates = compare(*passes)
    return msgspec.structs.replace(
        compare(*values), before=rates.before, after=rates.after, interval=rates.interval
    )


def _verdict(holdout: Comparison | None) -> Verdict:
    if holdout is None:
        return "unchecked"
    if holdout.losses > holdout.wins or holdout.after < holdout.before:
        return "kept"
    return "better" if holdout.p <= ALPHA else "unproven"
