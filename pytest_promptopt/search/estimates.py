"""Compare candidates that met different tests.

An item-response model: a candidate passes a test with chance `sigmoid(ability + ease)`. Before
any evidence, two candidates differ in ability by as much as their sentences differ, so what is
learnt about one also tells about its relatives. A short race is noisy, so the way that a candidate
came about counts too.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_promptopt.search.candidates import Candidate
from pytest_promptopt.search.merging import sentences

Array = NDArray[Any]

# Beliefs before any evidence, as standard deviations in logits.
_EASE = 3.0
_ABILITY = 1.1  # Among texts that have nothing in common.
_REACH = 20  # How many sentences two texts must differ by to have little in common.
_LUCK = 0.2  # Even between texts that differ in nothing that matters.
# And as gains over the parent.
_PROVEN, _DROPPED = 0.45, -0.2
_NEWTON_STEPS = 6


class Estimates:
    """Fitted once to all that is known. Figures are rounded, so that machines agree on ties."""

    def __init__(self, candidates: Sequence[Candidate], tests: Sequence[str]) -> None:
        self._total = len(tests)
        seen = dict.fromkeys(test for candidate in candidates for test in candidate.values)
        self._column = {test: column for column, test in enumerate(seen)}
        values, weights = self._observations(candidates)
        precision = np.linalg.inv(_kinship(candidates))
        ability, ease, doubt = _fit(values, weights, _expected(candidates), precision)
        self._chances = _sigmoid((ability[:, None] + ease) / np.sqrt(1 + np.pi / 8 * doubt))
        known = np.where(weights > 0, values, self._chances).sum(axis=1)
        unseen = self._chances.mean(axis=1) * (self._total - len(seen)) if seen else 0
        self.quality: list[float] = ((known + unseen) / max(1, self._total)).round(6).tolist()

    def chances(self, candidate: Candidate) -> dict[str, float]:
        """Its chance of passing each test that any candidate has run."""
        row = self._chances[candidate.number].round(6).tolist()
        return dict(zip(self._column, row, strict=True))

    def _observations(self, candidates: Sequence[Candidate]) -> tuple[Array, Array]:
        values = np.zeros((len(candidates), len(self._column)))
        weights = np.zeros_like(values)
        for row, candidate in enumerate(candidates):
            columns = [self._column[test] for test in candidate.values]
            values[row, columns] = list(candidate.values.values())
            weights[row, columns] = 1
            # A test that the rewriter saw speaks for itself, not for those that were not run.
            shown = [self._column[test] for test in candidate.shown if test in candidate.values]
            weights[row, shown] = len(columns) / max(1, self._total)
        return values, weights


def _expected(candidates: Sequence[Candidate]) -> Array:
    """The abilities, before any evidence. A merge has the gains of all that it joins."""
    gain, ability = np.zeros((2, len(candidates)))
    for child in candidates[1:]:
        first, *others = (parent.number for parent in child.parents)
        own = _PROVEN if child.proven else _DROPPED if child.dropped and not others else 0
        gain[child.number] = own + gain[others].sum()
        ability[child.number] = ability[first] + gain[child.number]
    return np.asarray(ability)


def _kinship(candidates: Sequence[Candidate]) -> Array:
    """The covariance of the abilities, before any evidence."""
    parts = [_parts(candidate.texts) for candidate in candidates]
    columns = {part: n for n, part in enumerate(dict.fromkeys(p for own in parts for p in own))}
    has = np.zeros((len(candidates), len(columns)))
    for row, own in enumerate(parts):
        has[row, [columns[part] for part in own]] = 1
    apart = has @ (1 - has).T
    alike = np.exp(-(apart + apart.T) / _REACH)
    return np.asarray(_EASE**2 + _ABILITY**2 * alike + _LUCK**2 * np.eye(len(candidates)))


def _fit(
    values: Array, weights: Array, expected: Array, precision: Array
) -> tuple[Array, Array, Array]:
    """The likeliest abilities and eases, by Newton's method, and each ease's variance."""
    ability, ease = expected.copy(), np.zeros(values.shape[1])
    for _ in range(_NEWTON_STEPS):
        chance = _sigmoid(ability[:, None] + ease)
        surprise, information = weights * (values - chance), weights * chance * (1 - chance)
        doubt = 1 / (information.sum(axis=0) + _EASE**-2)
        pull = surprise.sum(axis=0) - ease / _EASE**2
        shared = information * doubt
        curvature = precision + np.diag(information.sum(axis=1)) - shared @ information.T
        slope = surprise.sum(axis=1) - precision @ (ability - expected) - shared @ pull
        step = np.clip(np.linalg.solve(curvature, slope), -2, 2)
        ability += step
        ease += np.clip(doubt * (pull - information.T @ step), -2, 2)
    return ability, ease, doubt


def _sigmoid(logit: Array) -> Array:
    return np.asarray((1 + np.tanh(logit / 2)) / 2)


def _parts(texts: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(prompt, part) for prompt, text in texts.items() for part in _stripped(text)]


@lru_cache(maxsize=1024)
def _stripped(text: str) -> list[str]:
    return [sentence.strip() for sentence in sentences(text)]
