"""The weights of draws: what they are worth, and when they are too uneven to judge by."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from conjucheck.judge.errors import MIN_ESS
from conjucheck_arguments import Array

MAX_PARETO_K = 0.7

_MIN_RUN_ESS = 10
_NEGLIGIBLE = 1e-16
"""Of a run's largest weight. Such a draw changes no sum, and floating point may have pinned it to a bound."""
_EQUAL_WITHIN = 1e-9
_SHORTEST_TAIL = 5
_FLAT_TAIL = 2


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

        A fit knows no scale, and would find a heavy tail in rounding noise. So weights whose largest are
        all much alike have none.
        """
        distinct = np.unique(self.shares[self.shares > 0])
        length = int(min(len(distinct) / 5, 3 * len(distinct) ** 0.5))
        if length < _SHORTEST_TAIL or distinct[-1] < _FLAT_TAIL * distinct[-length - 1]:
            return None
        return pareto_shape(distinct[-length:] - distinct[-length - 1])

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


def pareto_shape(excess: Array) -> float:
    """Zhang and Stephens' (2009) estimate from sorted values, drawn towards 0.5 as Vehtari et al. do."""
    count = len(excess)
    grid = 30 + int(count**0.5)
    spacing = np.sqrt(grid / (np.arange(grid) + 0.5)) - 1
    rates = spacing / (3 * excess[int(count / 4 + 0.5) - 1]) - 1 / excess[-1]
    shapes = np.log1p(rates[:, None] * excess).mean(axis=1)
    rate = special.softmax(count * (np.log(rates / shapes) - shapes)) @ rates
    return float((np.log1p(rate * excess).sum() + 5) / (count + 10))
