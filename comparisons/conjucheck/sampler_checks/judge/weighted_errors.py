"""The standard error of a weighted mean, from independent runs.

To first order that error is the sum of the terms w·(f − mean). So whatever links the terms of a plain mean,
be it a chain or copies, is found in these by the same estimator.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conjucheck.sampler_checks.judge.errors import Averages, ChainEstimator
from conjucheck.sampler_checks.judge.probes import ROOT_2, Scores
from conjucheck.sampler_checks.judge.weights import Weights, average
from conjucheck_arguments import Array

_COMPARED_ROWS = 4


@dataclass(frozen=True)
class WeightedEstimator:
    weights: Weights
    along: ChainEstimator
    hidden: float = 1.0
    """How many times more the runs vary than each of them shows."""

    def __call__(self, series: NDArray[Any], least_time: Array) -> Averages:
        shares, runs = self.weights.shares, len(self.weights.shares)
        mean = average(series, self.weights)
        centred = series - mean[:, None, None]
        terms = centred * shares
        spread = np.maximum(np.einsum("srd,srd->s", terms, centred), 1)
        variance, freedom, rhat = self._within_runs(terms, spread * least_time / shares.size)
        if runs > 1:
            variance = np.maximum(self.hidden * variance, self._between_runs(terms))
        if self.hidden > 1:
            freedom = np.minimum(freedom, 2 * (runs - 1) * (self.hidden / (self.hidden - 1)) ** 2)
        # A run's mean is biased by about its variance, and more runs do not average that away.
        error = np.sqrt(variance) + runs * variance / np.sqrt(spread) / 2
        return Averages(mean, error, spread / variance, np.maximum(freedom, 1), rhat)

    def _within_runs(self, terms: Array, least: Array) -> tuple[Array, Array, Array]:
        """The variance of the mean, its degrees of freedom, and R-hat."""
        size = terms[0].size
        squares = np.square(terms).reshape(len(terms), -1)
        total = squares.sum(axis=1)
        independent = np.maximum(total, 1 / self.weights.ess)
        # A sum that a few terms make up is itself uncertain, and most often too small.
        freedom = 2 * independent**2 / np.maximum(np.einsum("sd,sd->s", squares, squares), 1e-300)
        least = np.maximum(least, self._copied(terms))
        if (shrinkage := self.weights.shrinkage) is not None:
            variance = np.maximum(independent, self._with_volumes(terms, shrinkage)) * self.along.copies
            return np.maximum(variance, least), freedom, np.ones(len(terms))
        scaled = (terms * np.sqrt(size / independent)[:, None, None]).astype(np.float32)
        found = replace(self.along, points=None)(scaled, least / independent / self.along.copies)
        return found.error**2 * size * independent, np.minimum(freedom, found.freedom), found.rhat

    def _copied(self, terms: Array) -> Any:
        """The variance when all copies of a point are one draw, with all their weight."""
        if (points := self.along.points) is None:
            return 0
        sums = [np.square(np.bincount(points, each.ravel())).sum() for each in (self.weights.shares, *terms)]
        return np.maximum(sums[1:], sums[0])

    def _with_volumes(self, terms: Array, shrinkage: Array) -> Array:
        """A step that shrinks the volume more than was assumed takes weight from all later draws."""
        shares = self.weights.shares
        own = terms - shares * (terms.sum(axis=2) / shares.sum(axis=1))[..., None]
        return np.square(own + shrinkage[:, None] * np.cumsum(own, axis=2)).sum(axis=(1, 2))

    def _between_runs(self, terms: Array) -> Array:
        return np.square(terms.sum(axis=2)).sum(axis=1) / (
            1 - np.square(self.weights.shares.sum(axis=1)).sum()
        )


def weighted_estimator(scores: Scores, weights: Weights, along: ChainEstimator) -> WeightedEstimator:
    """A few runs say little of one probe's error, so what they show of several is laid on all."""
    estimator = WeightedEstimator(weights, along)
    if len(weights.shares) == 1:
        return estimator
    rows = scores[:_COMPARED_ROWS]
    series = np.concatenate([rows, rows**2 / ROOT_2])
    terms = (series - average(series, weights)[:, None, None]) * weights.shares
    within = estimator._within_runs(terms, np.zeros(len(terms)))[0]
    return replace(estimator, hidden=max(float(np.mean(estimator._between_runs(terms) / within)), 1))
