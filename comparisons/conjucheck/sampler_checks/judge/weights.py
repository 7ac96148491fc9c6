"""Weighted draws: what they are worth, when they are too uneven to judge, and the error of their mean.

With weights w that sum to 1, the error of Σ w f is to first order the sum of the terms w (f − mean). So
whatever links the terms of a plain mean, be it a chain or copies, is found in these by the same estimator.
The tail of the weights is measured as in Pareto-smoothed importance sampling (Vehtari et al.).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conjucheck.sampler_checks.judge.errors import MIN_ESS, Averages, ChainEstimator, Floats, geyer
from conjucheck_analytic.numerics.tails import largest_weights, pareto_shape
from conjucheck_arguments import Array

MAX_PARETO_K = 0.7
"""Past this shape, an importance-sampling mean converges too slowly for its error to be estimated."""

_MIN_RUN_ESS = 10
"""Each run is normalised on its own, which biases its mean by about one over its effective size."""
_NEGLIGIBLE = 1e-16
"""Of a run's largest weight. Such a draw changes no sum, and floating point may have pinned it to a bound."""
_EQUAL_WITHIN = 1e-9
"""The relative difference between weights that is put down to rounding."""
_SHORTEST_TAIL = 5
"""The fewest weights to fit a Pareto shape to."""
_FLAT_TAIL = 1.5
"""A tail whose mean is under this many times its threshold is harmless, whatever its shape."""
_MISSING_WEIGHTS = 10
"""So many weights beyond the largest may have been due, and none drawn: the chance of that is e⁻¹⁰."""
_STRETCHES, _TREND = 16, 5
"""Weights trend if, in so many stretches, (rises − falls)² / steps averages this. For a chain it is 1."""
_STEEPEST = 0.02
"""The quantile of the steps in log weight that stands for their steepest fall."""


@dataclass(frozen=True, eq=False)
class Weights:
    shares: Array
    """(run, draw), with sum 1."""

    @cached_property
    def ess(self) -> float:
        """Kish's effective sample size: what the draws are worth if they are independent."""
        return float(1 / np.square(self.shares).sum())

    @property
    def equal(self) -> bool:
        return bool(np.ptp(self.shares) <= _EQUAL_WITHIN * self.shares.max())

    @cached_property
    def pareto_k(self) -> float | None:
        """The shape of the largest weights, as in Pareto-smoothed importance sampling. Copies count once.

        A fit knows no scale, and would find a heavy tail in rounding noise, or in a few weights that stand
        a little above many equal ones. Such weights have no k.
        """
        threshold, tail = largest_weights(np.unique(self._sorted))
        if len(tail) < _SHORTEST_TAIL:
            return None
        k = pareto_shape(tail - threshold)
        return k if k <= MAX_PARETO_K or tail.mean() > _FLAT_TAIL * threshold else None

    @cached_property
    def unseen_mass(self) -> float:
        """The posterior mass that may lie where the weights are larger than any that was drawn.

        Most samples from a narrow proposal lack their largest weights. They look too narrow, with a small
        error and a harmless k. Under a Pareto tail each missing weight exceeds the largest by k / (1 − k)
        of it; Hill's k is too low in just such a sample, hence the square. It is 0 for bounded weights.
        """
        threshold, tail = largest_weights(self._sorted)
        k = min(np.log(tail / threshold).mean(), 0.9)
        # Each run is normalised without its own missing weights, however many runs there are.
        largest = _MISSING_WEIGHTS * tail[-1] + 2 * self.shares.max(axis=1).sum()
        stay = max(geyer(self.shares[None]).time[0], 1) if self.shrinkage is None else 1
        return float(min(largest * stay * k / (1 - k) ** 2, 1))

    @cached_property
    def shrinkage(self) -> Array | None:
        """One over the live points of each run, if the draws are in the order of nested sampling.

        There the weights rise for a long stretch and then fall, where a chain's do each as often. And as the
        likelihood never falls, their steepest fall is that of the volume.
        """
        found = []
        for shares in self.shares:
            kept = shares[shares > 0]
            steps = np.diff(np.log(kept))
            stretches = np.array_split(steps, _STRETCHES)
            trends = [np.sign(each).sum() ** 2 / max(len(each), 1) for each in stretches]
            if np.mean(trends) < _TREND or kept.max() < np.e * kept.min():
                return None
            found.append(max(-np.quantile(steps, _STEEPEST, weights=kept[1:], method="inverted_cdf"), 0))
        return np.array(found)

    @cached_property
    def _sorted(self) -> Array:
        return np.sort(self.shares[self.shares > 0])

    @cached_property
    def degeneracy(self) -> str:
        """Why no standard error can be trusted, or "" if one can."""
        runs, k = len(self.shares), self.pareto_k
        figures = f"an effective size of {int(self.ess):,} from {np.count_nonzero(self.shares):,} draws"
        if k is not None and k > MAX_PARETO_K:
            return (
                f"the weights are degenerate: their Pareto k is {np.ceil(100 * k) / 100:.2f}, over "
                f"{MAX_PARETO_K}, with {figures}. Widen the proposal, or move it nearer to the posterior"
            )
        if self.ess < self.least_ess:
            return (
                f"the weights are degenerate: they leave {figures}, and {runs:,} "
                f"{'run needs' if runs == 1 else 'runs need'} at least {self.least_ess:,}. "
                "Draw more in each run, or move the proposal nearer to the posterior"
            )
        return ""

    @property
    def summary(self) -> str:
        k = "" if self.pareto_k is None else f", Pareto k {self.pareto_k:z.2f}"
        return f"effective size {int(self.ess):,}{k}"

    @property
    def least_ess(self) -> int:
        return max(MIN_ESS, _MIN_RUN_ESS * len(self.shares))

    def filled(self, values: Array) -> Array:
        """`values` (run, draw, ...), in which a draw with no weight repeats its neighbour.

        That is how a rejected move looks, so nothing takes it for a fault or for a copy.
        """
        kept = self.shares > 0
        if kept.all():
            return values
        places = np.where(kept, np.arange(kept.shape[1]), kept.argmax(axis=1)[:, None])
        return values[np.arange(len(kept))[:, None], np.maximum.accumulate(places, axis=1)]

    def resampled(self, count: int) -> NDArray[np.intp]:
        """Places among all draws, each as often as its weight says."""
        return np.searchsorted(np.cumsum(self.shares), (np.arange(count) + 0.5) / count)


def normalised(log_weights: Array) -> Weights:
    """Each run's weights are known up to a constant, so a run counts by its number of draws."""
    for bad, what in (np.isnan(log_weights), "NaN"), (log_weights == np.inf, "+inf"):
        if bad.any():
            chain, draw = np.argwhere(bad)[0]
            raise ValueError(
                f"log_weights holds {what} in {np.count_nonzero(bad):,} of {bad.size:,} places, first at "
                f"draw {draw} of chain {chain}. A weight of zero is written -inf"
            )
    lengths = np.isfinite(log_weights).sum(axis=1, keepdims=True)
    if not lengths.all():
        raise ValueError(
            f"the weights of chain {lengths.argmin()} are all zero: its log_weights are all -inf"
        )
    with np.errstate(over="ignore", under="ignore"):
        weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    weights[weights < _NEGLIGIBLE] = 0
    return Weights(weights / weights.sum(axis=1, keepdims=True) * (lengths / lengths.sum()))


def average(values: Floats, weights: Weights | None) -> Any:
    """Over the last two axes, which are (chain, draw)."""
    if weights is None:
        return values.mean(axis=(-2, -1))
    return values.reshape(*values.shape[:-2], -1) @ weights.shares.ravel()


@dataclass(frozen=True)
class WeightedEstimator:
    """The Estimator for independent runs of weighted draws."""

    weights: Weights
    along: ChainEstimator
    inflation: float = 1.0
    """How many times more the runs vary than each of them shows."""

    def inflated(self, scores: Floats) -> "WeightedEstimator":
        """With the inflation that these rows of scores show. A few runs say too little of any one probe's."""
        if len(self.weights.shares) == 1:
            return self
        series = np.concatenate([scores, scores**2 / 2**0.5])
        terms = (series - average(series, self.weights)[:, None, None]) * self.weights.shares
        within = self._within_runs(terms, np.zeros(len(terms)))[0]
        return replace(self, inflation=max(float(np.mean(self._between_runs(terms) / within)), 1))

    def __call__(self, series: Floats, least_time: Array) -> Averages:
        shares, runs = self.weights.shares, len(self.weights.shares)
        mean = average(series, self.weights)
        centred = series - mean[:, None, None]
        terms = centred * shares
        spread = np.maximum(np.einsum("srd,srd->s", terms, centred), 1)
        variance, freedom, rhat = self._within_runs(terms, spread * least_time / shares.size)
        if runs > 1:
            variance = np.maximum(self.inflation * variance, self._between_runs(terms))
        if self.inflation > 1:
            freedom = np.minimum(freedom, 2 * (runs - 1) * (self.inflation / (self.inflation - 1)) ** 2)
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

    def _copied(self, terms: Array) -> Array | float:
        """The variance when all copies of a point are one draw, with all their weight."""
        if (points := self.along.points) is None:
            return 0
        sums = [np.square(np.bincount(points, each.ravel())).sum() for each in (self.weights.shares, *terms)]
        return np.maximum(sums[1:], sums[0])

    def _with_volumes(self, terms: Array, shrinkage: Array) -> Array:
        """The variance for nested sampling, where a step's shrinkage reweights all later draws."""
        shares = self.weights.shares
        own = terms - shares * (terms.sum(axis=2) / shares.sum(axis=1))[..., None]
        return np.square(own + shrinkage[:, None] * np.cumsum(own, axis=2)).sum(axis=(1, 2))

    def _between_runs(self, terms: Array) -> Array:
        return np.square(terms.sum(axis=2)).sum(axis=1) / (
            1 - np.square(self.weights.shares.sum(axis=1)).sum()
        )
