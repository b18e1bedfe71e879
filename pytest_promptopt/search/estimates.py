"""Compare candidates that met different tests.

An item-response model: a candidate passes a test with chance `sigmoid(ability + ease)`. Before
any evidence, two candidates differ in ability by as much as their sentences differ, so what is
learnt about one also tells about its relatives.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_promptopt.search.candidates import Candidate
from pytest_promptopt.search.merging import sentences

Array = NDArray[Any]

# Standard deviations before any evidence, in logits.
_EASE = 2.5
_SENTENCE = 0.3
_WORDING = 0.2  # What a text does beyond the sum of its sentences.
_NEWTON_STEPS = 6


class Estimates:
    """Fitted once to all that is known. Figures are rounded, so that machines agree on ties."""

    def __init__(self, candidates: Sequence[Candidate], tests: Sequence[str]) -> None:
        self._total = len(tests)
        seen = dict.fromkeys(test for candidate in candidates for test in candidate.values)
        self._column = {test: column for column, test in enumerate(seen)}
        values, weights = self._observations(candidates)
        parts = [_parts(candidate.texts) for candidate in candidates]
        names = {part: n for n, part in enumerate(dict.fromkeys(p for own in parts for p in own))}
        has = np.zeros((len(candidates), len(names)))
        for row, own in enumerate(parts):
            has[row, [names[part] for part in own]] = 1
        has -= has[0]
        prior = _EASE**2 + _SENTENCE**2 * has @ has.T + _WORDING**2 * np.eye(len(candidates))
        precision = np.linalg.inv(prior)
        ability, ease, covariance, doubt = _fit(values, weights, precision)
        effects = _SENTENCE**2 * has.T @ precision @ ability
        self._effects = dict(zip(names, effects.round(6).tolist(), strict=True))
        self._chances = _sigmoid((ability[:, None] + ease) / np.sqrt(1 + np.pi / 8 * doubt))
        self._covariance = covariance
        self.ability: list[float] = ability.round(6).tolist()
        known = np.where(weights > 0, values, self._chances).sum(axis=1)
        unseen = self._chances.mean(axis=1) * (self._total - len(seen)) if seen else 0
        self.quality: list[float] = ((known + unseen) / max(1, self._total)).round(6).tolist()

    def chances(self, candidate: Candidate) -> dict[str, float]:
        """Its chance of passing each test that any candidate has run."""
        row = self._chances[candidate.number].round(6).tolist()
        return dict(zip(self._column, row, strict=True))

    def doubt(self, one: Candidate, other: Candidate) -> float:
        """The standard deviation of the gap between two abilities."""
        a, b, c = one.number, other.number, self._covariance
        return round(float(max(0, c[a, a] + c[b, b] - 2 * c[a, b]) ** 0.5), 6)

    def effect(self, prompt: str, sentence: str) -> float:
        """How much ability the sentence seems to add."""
        return float(self._effects.get((prompt, sentence.strip()), 0))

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


def _fit(values: Array, weights: Array, precision: Array) -> tuple[Array, Array, Array, Array]:
    """The likeliest abilities and eases, the abilities' covariance and each ease's variance."""
    ability, ease = np.zeros(values.shape[0]), np.zeros(values.shape[1])
    for _ in range(_NEWTON_STEPS):
        chance = _sigmoid(ability[:, None] + ease)
        surprise, information = weights * (values - chance), weights * chance * (1 - chance)
        doubt = 1 / (information.sum(axis=0) + _EASE**-2)
        pull = surprise.sum(axis=0) - ease / _EASE**2
        shared = information * doubt
        curvature = precision + np.diag(information.sum(axis=1)) - shared @ information.T
        covariance = np.linalg.inv(curvature)
        step = covariance @ (surprise.sum(axis=1) - precision @ ability - shared @ pull)
        ability += step
        ease += np.clip(doubt * (pull - information.T @ step), -2, 2)
    return ability, ease, covariance, doubt


def _sigmoid(logit: Array) -> Array:
    return np.asarray((1 + np.tanh(logit / 2)) / 2)


def _parts(texts: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(prompt, part) for prompt, text in texts.items() for part in _stripped(text)]


@lru_cache(maxsize=1024)
def _stripped(text: str) -> list[str]:
    return [sentence.strip() for sentence in sentences(text)]
