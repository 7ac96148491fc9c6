"""The standard error of a probe. Kinds of draws differ only in how it is found."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from conjucheck.sampler_checks.judge.autocorrelation import MIN_BLOCKS, mixing
from conjucheck_arguments import Array

MIN_ESS = 100
MANY_CHAINS = 64
"""From this many on, the spread between chains gives the error, however short they are."""

_MIN_CHAIN_ESS = 25
_ENSEMBLE = 8
"""This many chains may be the walkers of an ensemble, whose dependence need not show in single steps."""
_DEPENDENT = 2.5
_TYPICAL_CHANCE = 1e-4


class Averages(NamedTuple):
    """One figure for each series."""

    mean: Array
    error: Array
    ess: Array
    freedom: Array
    rhat: Array


Estimator = Callable[[NDArray[Any], Array], Averages]
"""Takes series (probe, chain, draw), whose right variance is 1, and their least autocorrelation times."""


@dataclass(frozen=True)
class ChainEstimator:
    """Of all the estimates that could apply to these chains, each probe gets the least favourable."""

    points: NDArray[np.intp] | None = None
    """For resampled draws, the point that each is a copy of."""
    least_time: float = 1.0
    most_freedom: float = np.inf
    copies: float = 1.0
    """How many times over the chains repeat one another, which no autocorrelation shows."""

    def __call__(self, series: NDArray[Any], least_time: Array) -> Averages:
        _, chains, draws = series.shape
        mean = series.mean(axis=(1, 2))
        time, variance, freedom, rhat = along_chains(series, np.maximum(least_time, self.least_time))
        if chains >= MANY_CHAINS:
            time = np.maximum(time, draws * series.mean(axis=2).var(axis=1, ddof=1) / variance)
            freedom = np.minimum(freedom, chains - 1)
        if chains > 1:
            time, freedom = _allow_for_ensemble(series, time, freedom)
        if self.points is not None:
            sums = [np.bincount(self.points, each.ravel()) for each in series - mean[:, None, None]]
            time = np.maximum(time, np.square(sums).sum(axis=1) / len(self.points) / variance)
        ess = chains * draws / (time * self.copies)
        freedom = np.maximum(np.minimum(np.minimum(freedom, ess / 4), self.most_freedom), 1)
        return Averages(mean, np.sqrt(variance / ess), ess, freedom, rhat)


def along_chains(series: NDArray[Any], least_time: Any, min_blocks: int = MIN_BLOCKS) -> tuple[Array, ...]:
    """The autocorrelation time, the variance, the degrees of freedom and R-hat.

    A chain that happens to miss a tail also looks calm and quick. So the variance is never taken to be
    below its right value, nor the mixing faster than `least_time` or than independent draws.
    """
    _, chains, draws = series.shape
    found = mixing(series, min_blocks)
    time = np.maximum(np.maximum(found.time, least_time), 1)
    short = chains * draws / found.time < max(MIN_ESS, _MIN_CHAIN_ESS * chains)
    if short.any():
        time[short] = np.maximum(time[short], _time_from_steps(series[short]))
    ess = chains * draws / time
    # The number of lags summed is itself noisy, so it moves the degrees of freedom only so far.
    freedom = np.maximum(np.clip(found.freedom, ess / 24, ess / 4), 1)
    return time, np.maximum(found.variance, 1), freedom, found.rhat


def _time_from_steps(series: NDArray[Any]) -> Array:
    """Chains too short to have shown their range may have a long way to go, and small steps to go it in.

    With variance 1 the steps give the first autocorrelation r, and a reversible chain's time is at least
    (1 + r) / (1 − r).
    """
    with np.errstate(divide="ignore", over="ignore"):
        return np.minimum(4 / np.square(np.diff(series)).mean(axis=(1, 2)) - 1, series.shape[2])


def _allow_for_ensemble(series: NDArray[Any], time: Array, freedom: Array) -> tuple[Array, Array]:
    """The mean over the chains at each step is one chain, however they interact or are shuffled."""
    _, chains, draws = series.shape
    steps = series.sum(axis=1, keepdims=True) / chains**0.5
    dependent = np.abs(_dependence(series, steps)) > _DEPENDENT
    applies = dependent | (chains >= _ENSEMBLE)
    if not applies.any():
        return time, freedom
    # The walkers show the range that their mean has to cover, even where it is not the right one.
    sd = series.std(axis=(1, 2), keepdims=True)
    standardised = np.divide(steps, sd, out=np.zeros_like(steps), where=sd > 0)
    step_time, step_variance, step_freedom, _ = along_chains(standardised, 1, min_blocks=4 * MIN_BLOCKS)
    step_freedom = np.maximum(step_freedom, draws / step_time / 8)
    # The walkers of a right ensemble are independent at any one step, which bounds the time.
    longer = np.maximum(time, np.minimum(step_time * step_variance, draws))
    bounded = draws * _critical(chains - 1) ** 2 < longer * _critical(step_freedom) ** 2
    longer = np.where(dependent & bounded, np.maximum(time, draws), longer)
    fewer = np.where(bounded, chains - 1, np.minimum(freedom, step_freedom))
    return np.where(applies, longer, time), np.where(dependent, fewer, freedom)


def _dependence(series: NDArray[Any], steps: NDArray[Any]) -> Array:
    """About N(0, 1) for independent chains, whose mean moves as much as their own moves imply."""
    squares = np.square(np.diff(series))
    apart, together = squares.mean(axis=1), np.square(np.diff(steps[:, 0]))
    crossed = np.square(apart).sum(axis=1) - np.einsum("sct,sct->s", squares, squares) / series.shape[1] ** 2
    # Successive moves share a draw, which adds half to the variance. The cube root is Wilson and Hilferty's.
    with np.errstate(divide="ignore", invalid="ignore"):
        total = apart.sum(axis=1)
        return np.nan_to_num(
            (np.cbrt(together.sum(axis=1) / total) - 1) * total / np.sqrt(crossed / 3), posinf=0, neginf=0
        )


def _critical(freedom: Any) -> Any:
    return special.stdtrit(freedom, _TYPICAL_CHANCE)
