"""How much a batch of correlated series can say about their means."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, special

from conjucheck_arguments import Array

MIN_DRAWS = 4
"""Each half of a chain needs a variance."""

MIN_BLOCKS = 64
"""In a chain. Fewer say too little."""

_BLOCK = 8
_DIRECT_LAGS = 48
"""So many lags cost about as much, one at a time, as all of them by Fourier transform."""
_SLOW = 0.85
"""A first autocorrelation that takes more lags than that to die away."""
_STRETCHES = 8
"""Of a chain, in which to look for a drift. Each must be long, and there must be enough to compare."""
_QUICK_LAGS = 3
"""Times the lag at which the autocorrelation is down to a quarter. A steady decay has then left 1/64."""


class Mixing(NamedTuple):
    """One figure for each series."""

    time: Array
    """The integrated autocorrelation time: draws for one effective draw."""
    freedom: Array
    """The degrees of freedom of `time`, as an estimate of a variance."""
    rhat: Array
    variance: Array


def geyer(series: NDArray[Any]) -> Mixing:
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


def mixing(series: NDArray[Any], min_blocks: int = MIN_BLOCKS) -> Mixing:
    """Geyer's estimate, checked on ever longer blocks of draws.

    A weak slow component under fast noise is lost in the noise of single lags, and would make the
    standard error far too small. Averaging over blocks brings it out.
    """
    time, freedom, rhat, variance = geyer(series)
    size = 1
    while (blocks := series.shape[2] // _BLOCK) >= min_blocks:
        whole = series[..., : blocks * _BLOCK].reshape(*series.shape[:2], blocks, _BLOCK)
        series = whole @ np.full(_BLOCK, 1 / _BLOCK, dtype=series.dtype)
        size *= _BLOCK
        coarse = geyer(series)
        coarse_time = size * coarse.time * coarse.variance / np.where(variance > 0, variance, np.inf)
        # Were there nothing slower, the estimate from blocks would sum about seven of them.
        noise = np.sqrt(2 * 7 / (blocks * series.shape[1]))
        slower = coarse_time > time * np.exp(2 * noise)
        time = np.where(slower, coarse_time, time)
        freedom = np.where(slower, coarse.freedom, freedom)
    return Mixing(time, freedom, rhat, variance)


def drift_variance(series: NDArray[Any], chance: float) -> tuple[float, int]:
    """The variance of a slow drift under quick noise in `series` (chain, draw), and its degrees of freedom.

    It is what the means of long stretches vary by, beyond what the quick part explains; or 0, unless chains
    with no drift would vary so much with less than this `chance`.
    """
    stretches = np.array_split(series, min(_STRETCHES, series.shape[1]), axis=1)
    means = np.array([stretch.mean(axis=1, dtype=np.float64) for stretch in stretches])
    covariance = autocovariance((series - series.mean(dtype=np.float64))[None])[0]
    window = _QUICK_LAGS * np.argmax(covariance < covariance[0] / 4)
    quick = max(2 * covariance[: window + 1 if window else None].sum() - covariance[0], covariance[0])
    found, quick, freedom = means.var(ddof=1), quick * means.size / series.size, means.size - 1
    drifts = freedom * found > quick * special.chdtri(freedom, chance)
    return float(found - quick) * drifts, freedom


def _initial_autocovariance(centred: NDArray[Any], between: NDArray[Any]) -> NDArray[Any]:
    """At least as far as Geyer's sum reaches in any series. For chains that mix, that is a few lags."""
    _, chains, draws = centred.shape

    def at(lag: int) -> NDArray[Any]:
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


def autocovariance(centred: NDArray[Any]) -> NDArray[Any]:
    """Averaged over chains: (series, lag)."""
    _, chains, draws = centred.shape
    padded = 2 * fft.next_fast_len(draws, real=True)
    parts = fft.rfft(centred, padded).view(centred.dtype)
    squares = np.einsum("scf,scf->sf", parts, parts)
    return fft.irfft(squares[:, ::2] + squares[:, 1::2], padded)[:, :draws] / (chains * draws)
