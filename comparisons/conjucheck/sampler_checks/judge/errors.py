"""The standard error of the mean of a series, along Markov chains.

    error = √(v τ / n),    τ = 1 + 2 Σ ρ(lag)

for n draws with variance v and autocorrelations ρ. The effective sample size (ESS) is n / τ, and τ comes from
Geyer's (1992) initial monotone sequence. A chain that happens to miss a tail looks calm and quick, so v and τ
both have floors, and where several estimates apply the largest is taken.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, special

from conjucheck_arguments import Array

Floats = NDArray[Any]
"""In single or double precision."""

MIN_DRAWS = 4
"""Each half of a chain needs a variance."""
MIN_ESS = 100
"""Below this the estimate of an error is itself too noisy to support a pass."""
MANY_CHAINS = 64
"""From this many on, the spread between chains gives the error, however short they are."""

_MIN_CHAIN_ESS = 25
"""A chain that is worth fewer draws may not have shown its range yet."""
_ENSEMBLE = 8
"""This many chains may be the walkers of an ensemble, whose dependence need not show in single steps."""
_DEPENDENT = 2.5
"""In standard errors: chains whose moves are more correlated than this are taken to interact."""
_TYPICAL_CHANCE = 1e-4
"""A probe's usual share of alpha, at which errors with different degrees of freedom are compared."""
_BLOCK, _MIN_BLOCKS = 8, 64
"""The draws that are averaged into a block, and the fewest blocks in a chain that give an estimate."""
_DIRECT_LAGS = 48
"""So many lags cost about as much, one at a time, as all of them by Fourier transform."""
_SLOW = 0.85
"""A first autocorrelation that takes more lags than that to die away."""


class Averages(NamedTuple):
    """One figure for each series."""

    mean: Array
    error: Array
    ess: Array
    freedom: Array
    rhat: Array


Estimator = Callable[[Floats, Array], Averages]
"""Takes series (probe, chain, draw), whose right variance is 1, and their least autocorrelation times."""


class Mixing(NamedTuple):
    """One figure for each series."""

    time: Array
    """The integrated autocorrelation time: draws for one effective draw."""
    freedom: Array
    """The degrees of freedom of `time`, as an estimate of a variance."""
    rhat: Array
    variance: Array


@dataclass(frozen=True)
class ChainEstimator:
    """The Estimator for Markov chains. Each series gets the largest of the errors that could apply."""

    points: NDArray[np.intp] | None = None
    """For resampled draws, the point that each is a copy of."""
    least_time: float = 1.0
    most_freedom: float = np.inf
    copies: float = 1.0
    """How many times over the chains repeat one another, which no autocorrelation shows."""

    def __call__(self, series: Floats, least_time: Array) -> Averages:
        _, chains, draws = series.shape
        mean = series.mean(axis=(1, 2))
        time, freedom, rhat, variance = along_chains(series, np.maximum(least_time, self.least_time))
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


def along_chains(series: Floats, least_time: Array | float, min_blocks: int = _MIN_BLOCKS) -> Mixing:
    """`mixing` with its floors: a variance of 1, which is the right one, and a time of max(least_time, 1)."""
    _, chains, draws = series.shape
    found = mixing(series, min_blocks)
    time = np.maximum(np.maximum(found.time, least_time), 1)
    short = chains * draws / found.time < max(MIN_ESS, _MIN_CHAIN_ESS * chains)
    if short.any():
        time[short] = np.maximum(time[short], _time_from_steps(series[short]))
    ess = chains * draws / time
    # The number of lags summed is itself noisy, so it moves the degrees of freedom only so far.
    freedom = np.maximum(np.clip(found.freedom, ess / 24, ess / 4), 1)
    return Mixing(time, freedom, found.rhat, np.maximum(found.variance, 1))


def _time_from_steps(series: Floats) -> Array:
    """A lower bound on the time from the size of the steps, for chains too short to show their range.

    With variance 1 the steps give the first autocorrelation r, and a reversible chain's time is at least
    (1 + r) / (1 − r).
    """
    with np.errstate(divide="ignore", over="ignore"):
        return np.minimum(4 / np.square(np.diff(series)).mean(axis=(1, 2)) - 1, series.shape[2])


def _allow_for_ensemble(series: Floats, time: Array, freedom: Array) -> tuple[Array, Array]:
    """The time and its degrees of freedom, if the chains may be the walkers of one ensemble.

    Their mean at each step is then a single series, however they interact or are shuffled.
    """
    _, chains, draws = series.shape
    steps = series.sum(axis=1, keepdims=True) / chains**0.5
    dependent = np.abs(_dependence(series, steps)) > _DEPENDENT
    applies = dependent | (chains >= _ENSEMBLE)
    if not applies.any():
        return time, freedom
    # The walkers show the range that their mean has to cover, even where it is not the right one.
    sd = series.std(axis=(1, 2), keepdims=True)
    standardised = np.divide(steps, sd, out=np.zeros_like(steps), where=sd > 0)
    step_time, step_freedom, _, step_variance = along_chains(standardised, 1, min_blocks=4 * _MIN_BLOCKS)
    step_freedom = np.maximum(step_freedom, draws / step_time / 8)
    # The walkers of a right ensemble are independent at any one step, which bounds the time.
    longer = np.maximum(time, np.minimum(step_time * step_variance, draws))
    bounded = draws * _critical(chains - 1) ** 2 < longer * _critical(step_freedom) ** 2
    longer = np.where(dependent & bounded, np.maximum(time, draws), longer)
    fewer = np.where(bounded, chains - 1, np.minimum(freedom, step_freedom))
    return np.where(applies, longer, time), np.where(dependent, fewer, freedom)


def _dependence(series: Floats, steps: Floats) -> Array:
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


def _critical(freedom: Array | float) -> Array:
    return special.stdtrit(freedom, _TYPICAL_CHANCE)


def mixing(series: Floats, min_blocks: int = _MIN_BLOCKS) -> Mixing:
    """Geyer's estimate, checked on ever longer blocks of draws.

    A weak slow component under fast noise is lost in the noise of single lags, and would make the
    standard error far too small. Averaging over blocks brings it out.
    """
    time, freedom, rhat, variance = geyer(series)
    size = 1
    while (blocks := series.shape[2] // _BLOCK) >= min_blocks:
        blocked = series[..., : blocks * _BLOCK].reshape(*series.shape[:2], blocks, _BLOCK)
        series = blocked @ np.full(_BLOCK, 1 / _BLOCK, dtype=series.dtype)
        size *= _BLOCK
        coarse = geyer(series)
        coarse_time = size * coarse.time * coarse.variance / np.where(variance > 0, variance, np.inf)
        # Were there nothing slower, the estimate from blocks would sum about seven of them.
        noise = np.sqrt(2 * 7 / (blocks * series.shape[1]))
        slower = coarse_time > time * np.exp(2 * noise)
        time = np.where(slower, coarse_time, time)
        freedom = np.where(slower, coarse.freedom, freedom)
    return Mixing(time, freedom, rhat, variance)


def geyer(series: Floats) -> Mixing:
    """Geyer's initial monotone sequence on split chains, as Stan has it. `series` is (series, chain, draw).

    A series that is constant but for rounding says nothing of its own mixing: it gets time 1, an infinite
    R-hat and no variance.
    """
    count, chains, draws = series.shape
    half = draws // 2
    halves = series[..., draws % 2 :].reshape(count, 2 * chains, half)
    means = halves.mean(axis=2, keepdims=True)
    between = means.var(axis=1, ddof=1)
    covariance = _initial_autocovariance(halves - means, between[:, 0])
    within = covariance[:, :1] * half / (half - 1)
    variance = covariance[:, :1] + between
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = 1 - (within - covariance) / variance
        rhat = np.sqrt(variance / within)[:, 0]
    correlation[:, 0] = 1
    pairs = correlation[:, :-1:2] + correlation[:, 1::2]
    varies = variance > np.square(8 * np.finfo(series.dtype).eps * means[:, 0])
    kept = np.logical_and.accumulate(pairs > 0, axis=1) & varies
    lengths = kept.sum(axis=1)
    longest = lengths.max()
    monotone = np.minimum.accumulate(pairs[:, :longest], axis=1)
    time = 2 * monotone.sum(axis=1, where=kept[:, :longest], dtype=np.float64) - 1
    # A sum over 2M + 1 lags varies like a chi-square with N / (2M + 1) degrees.
    freedom = chains * draws / np.maximum(4 * lengths - 1, 1)
    return Mixing(
        np.where(lengths, time, 1), freedom, np.where(varies[:, 0], rhat, np.inf), (variance * varies)[:, 0]
    )


def _initial_autocovariance(centred: Floats, between: Floats) -> Floats:
    """At least as far as Geyer's sum reaches in any series. For chains that mix, that is a few lags."""
    _, chains, draws = centred.shape

    def at(lag: int) -> Floats:
        return np.vecdot(centred[..., lag:], centred[..., : draws - lag]).sum(axis=1) / (chains * draws)

    found = [at(0), at(1)]
    # The covariance at which the correlation is 0, once the spread between the chains is counted.
    zero = found[0] / (draws - 1) - between
    positive = found[0] > 0
    if draws > _DIRECT_LAGS and np.all(found[1] <= _SLOW * found[0]):
        for lag in range(2, _DIRECT_LAGS, 2):
            found += [at(lag), at(lag + 1)]
            positive &= found[-2] + found[-1] > 2 * zero
            if not positive.any():
                return np.stack(found, axis=1)
    return autocovariance(centred)


def autocovariance(centred: Floats) -> Floats:
    """Averaged over chains: (series, lag)."""
    _, chains, draws = centred.shape
    padded = 2 * fft.next_fast_len(draws, real=True)
    parts = fft.rfft(centred, padded).view(centred.dtype)
    squares = np.einsum("scf,scf->sf", parts, parts)
    return fft.irfft(squares[:, ::2] + squares[:, 1::2], padded)[:, :draws] / (chains * draws)
