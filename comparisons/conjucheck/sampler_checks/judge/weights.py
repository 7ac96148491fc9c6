"""The weights of draws: what they are worth, and when they are too uneven to judge by."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from conjucheck.sampler_checks.judge.autocorrelation import geyer
from conjucheck.sampler_checks.judge.errors import MIN_ESS
from conjucheck_arguments import Array

MAX_PARETO_K = 0.7

_MIN_RUN_ESS = 10
_NEGLIGIBLE = 1e-16
"""Of a run's largest weight. Such a draw changes no sum, and floating point may have pinned it to a bound."""
_EQUAL_WITHIN = 1e-9
_SHORTEST_TAIL = 5
_FLAT_TAIL = 1.5
_UNLUCKY = 10
"""So many weights beyond the largest may have been due, and none drawn."""
_BLOCKS = 16
_TREND = 5
_STEEPEST = 0.02


@dataclass(frozen=True, eq=False)
class Weights:
    shares: Array
    """(run, draw), with sum 1."""

    @cached_property
    def ess(self) -> float:
        """Kish's: what the draws are worth if they are independent."""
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
        threshold, tail = _tail(np.unique(self._sorted))
        if len(tail) < _SHORTEST_TAIL:
            return None
        k = pareto_shape(tail - threshold)
        return k if k <= MAX_PARETO_K or tail.mean() > _FLAT_TAIL * threshold else None

    @cached_property
    def unseen(self) -> float:
        """The posterior mass that may lie where the weights are larger than any that was drawn.

        Most samples from a narrow proposal lack their largest weights. They look too narrow, with a small
        error and a harmless k. Under a Pareto tail each missing weight exceeds the largest by k / (1 − k)
        of it; Hill's k is too low in just such a sample, hence the square. It is 0 for bounded weights.
        """
        threshold, tail = _tail(self._sorted)
        k = min(np.log(tail / threshold).mean(), 0.9)
        # Each run is normalised without its own missing weights, however many runs there are.
        largest = _UNLUCKY * tail[-1] + 2 * self.shares.max(axis=1).sum()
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
            trends = [np.sign(each).sum() ** 2 / max(len(each), 1) for each in np.array_split(steps, _BLOCKS)]
            if np.mean(trends) < _TREND or kept.max() < np.e * kept.min():
                return None
            found.append(max(-np.quantile(steps, _STEEPEST, weights=kept[1:], method="inverted_cdf"), 0))
        return np.array(found)

    @cached_property
    def _sorted(self) -> Array:
        return np.sort(self.shares[self.shares > 0])

    @cached_property
    def doubt(self) -> str:
        """Why no error can be trusted, if that is so."""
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


def average(values: NDArray[Any], weights: Weights | None) -> Any:
    """Over the last two axes, which are (chain, draw)."""
    if weights is None:
        return values.mean(axis=(-2, -1))
    return values.reshape(*values.shape[:-2], -1) @ weights.shares.ravel()


def _tail(ordered: Array) -> tuple[float, Array]:
    """A threshold, and the largest values, which lie above it."""
    start = len(ordered) - int(min(len(ordered) / 5, 3 * len(ordered) ** 0.5))
    return ordered[start - 1], ordered[start:]


def pareto_shape(excess: Array) -> float:
    """Zhang and Stephens' (2009) estimate from sorted values, drawn towards 0.5 as Vehtari et al. do."""
    count = len(excess)
    grid = 30 + int(count**0.5)
    spacing = np.sqrt(grid / (np.arange(grid) + 0.5)) - 1
    rates = spacing / (3 * excess[int(count / 4 + 0.5) - 1]) - 1 / excess[-1]
    shapes = np.log1p(rates[:, None] * excess).mean(axis=1)
    rate = special.softmax(count * (np.log(rates / shapes) - shapes)) @ rates
    return float((np.log1p(rate * excess).sum() + 5) / (count + 10))
