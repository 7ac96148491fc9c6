"""Special functions that keep their digits where SciPy's overflow or cancel.

Differences of `gammaln` lose about log10(a·log a) digits. Splitting off Stirling's formula, as in
Loader's algorithm for binomial probabilities, lets the large terms cancel on paper instead. The Bessel
function K is given relative to the peak of its integrand, for the same reason.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike
from scipy.special import erfcx, gammainc, gammaincc, gammaln, kve, ndtri, xlogy

from conjucheck_arguments import Array

LOG_2PI = float(np.log(2 * np.pi))
TINY = float(np.finfo(np.float64).tiny)
HUGE = float(np.finfo(np.float64).max)
UNDERFLOW = 1e-290
"""Below this, a product may have lost digits to underflow."""

_SERIES_FROM = 20.0
"""From here on, five terms of Stirling's series are right to rounding."""


def _stirling_series(a: Array) -> Array:
    s = (1 / a) ** 2
    return (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s / 1188)))) / a


def _stirling_error(a: Any) -> Array:
    """log Γ(a) less Stirling's formula."""
    small = np.minimum(a, _SERIES_FROM)
    direct = gammaln(small) - (small - 0.5) * np.log(small) + small - LOG_2PI / 2
    return np.where(a < _SERIES_FROM, direct, _stirling_series(np.maximum(a, _SERIES_FROM)))


def log_rising(a: Any, step: Any) -> Array:
    """log Γ(a + step) − log Γ(a)."""
    stirling = (a - 0.5) * np.log1p(step / a) + step * (np.log(a + step) - 1)
    return stirling + (_stirling_error(a + step) - _stirling_error(a))


def log_ratio(x: Any, unit: Any) -> Array:
    """log(x / unit), accurate also where the two nearly agree."""
    with np.errstate(all="ignore"):
        excess = (x - unit) / unit
        return np.where((excess > -0.5) & (excess < HUGE), np.log1p(excess), np.log(x) - np.log(unit))


def _deviance(k: Any, mean: Any) -> Array:
    return (mean - k) - k * log_ratio(mean, k)


def log_poisson(k: Any, mean: Any) -> Array:
    """log(mean^k · exp(−mean) / Γ(k + 1)) for real k ≥ 0: the piece of which the densities are made."""
    small = np.less(k, _SERIES_FROM)
    with np.errstate(all="ignore"):
        direct = xlogy(k, mean) - mean - gammaln(k + 1) if small.any() else np.nan
        if small.all():
            return np.asarray(direct)
        return np.where(small, direct, -_deviance(k, mean) - _stirling_series(k) - (LOG_2PI + np.log(k)) / 2)


def log_multinomial(counts: Array, p: Array) -> Array:
    """The multinomial log probability of real counts along the last axis."""
    total = counts.sum(axis=-1)
    means = np.multiply(total[..., None], p, order="F")
    return log_poisson(counts, means).sum(axis=-1) - log_poisson(total, total)


def log_negative_binomial(failures: Any, r: Any, p: Array) -> Array:
    """The log probability of so many failures before the r-th success, given the pair of their chances."""
    return log_multinomial(pair(r, failures), p) - log_ratio(r + failures, r)


def log_dirichlet(p: Array, alpha: Array) -> Array:
    """The Dirichlet log density along the last axis."""
    with np.errstate(all="ignore"):
        # Near an edge the density is a pure power, which carries it the rest of the way.
        total = alpha.sum(axis=-1)
        inner = np.maximum(p, np.maximum(UNDERFLOW / total, np.nextafter(0, 1))[..., None])
        powers = np.log(alpha) - np.log(inner) + xlogy(alpha - 1, p / inner)
        return log_multinomial(alpha, inner) + powers.sum(axis=-1) - np.log(total)


def pair(first: Any, second: Any) -> Array:
    """Two arrays as the two categories of a last axis. Each stays contiguous, which keeps sums fast."""
    return np.moveaxis(np.stack(np.broadcast_arrays(first, second)), 0, -1)


def shares(weights: Array) -> Array:
    return weights / weights.sum(axis=-1, keepdims=True)


def sum_of_others(values: Array) -> Array:
    """For each entry, the sum of the rest of its row. Subtracting from the total would lose a small rest."""
    return sum_of_later(values[..., ::-1])[..., ::-1] + sum_of_later(values)


def sum_of_later(values: Array) -> Array:
    """For each entry, the sum of those after it in its row."""
    sums = np.zeros(np.shape(values))
    sums[..., :-1] = np.cumsum(values[..., :0:-1], axis=-1, dtype=np.float64)[..., ::-1]
    return sums


def gamma_tail(a: Any, x: Any, *, upper: bool) -> Array:
    """The regularised incomplete gamma function.

    For a large shape, SciPy's series stops too early beyond 4.5 standard deviations, so there the
    first two terms of Temme's uniform expansion are used.
    """
    tail = (gammaincc if upper else gammainc)(a, x)
    if np.all(np.less(a, 3e4)):
        return tail
    with np.errstate(all="ignore"):
        t, deviance = (x - a) / a, _deviance(a, x)
        eta = np.sign(t) * np.sqrt(2 * deviance / a)
        series = 1 / t - 1 / eta + (1 / eta**3 - 1 / t**3 - 1 / t**2 - 1 / (12 * t)) / a
        scaled = erfcx(np.sqrt(deviance)) / 2 + np.sign(t) * series / np.sqrt(2 * np.pi * a)
        smaller = np.exp(-deviance) * scaled
        far = (a >= 3e4) & (deviance > 8) & (np.abs(t) < 1)
    return np.where(far, np.where((t > 0) == upper, smaller, 1 - smaller), tail)


def off_zero(draws: Array, rng: np.random.Generator) -> Array:
    """Draws that underflowed, put among the least floats: their density is finite, and they do not tie."""
    return np.maximum(draws, TINY * (1 + rng.random(np.shape(draws))))


def log_gamma_draws(a: Any, size: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Logs of Gamma(a, 1) draws, which for a tiny shape would themselves underflow."""
    return np.log(rng.standard_gamma(a + 1, size)) - rng.standard_exponential(size) / a


def from_tails(below: Any, above: Any) -> Array:
    """The normal score with these two tails. The smaller one keeps its digits, out to a score of 37."""
    size = ndtri(np.maximum(np.minimum(below, above), TINY))
    return np.where(below <= above, size, -size)


_DEBYE_TERMS, _DEBYE_FROM = 13, 30
"""So many terms of Debye's series are right to rounding from this curvature on."""


@np.errstate(all="ignore")
def log_peak_width(order: ArrayLike, z: ArrayLike) -> Array:
    """The log of ∫ exp(order·u − z·cosh u) du = 2·K(order, z), over the integrand's greatest value.

    K overflows just where Debye's series for it is accurate. That series takes a while to build, so among
    many orders it serves only where it must.
    """
    is_one_order = not np.ndim(order)
    orders, z = np.broadcast_arrays(np.asarray(order, dtype=float), np.asarray(z, dtype=float))
    curvature, width = np.hypot(orders, z), np.full(z.shape, np.nan)
    direct = (curvature < _DEBYE_FROM) | (not is_one_order)
    n, x, c = orders[direct], z[direct], curvature[direct]
    width[direct] = np.log(2 * kve(n, x)) + n * np.log(x / (n + c)) + n**2 / (c + x)
    by_series = ~np.isfinite(width) & (curvature >= _DEBYE_FROM) & (curvature < np.inf)
    for each in np.unique(orders[by_series]):
        which = by_series & (orders == each)
        series = _debye_series(float(each))(max(each, 1) / curvature[which])
        width[which] = np.log(series * np.sqrt(2 * np.pi / curvature[which]))
    return width


@lru_cache
def _debye_series(order: float) -> Polynomial:
    """Σ u_k(order / curvature) / (−order)^k, as a polynomial in max(order, 1) / curvature."""
    unit, p, u, series = max(order, 1), Polynomial([0, 1]), Polynomial([1]), Polynomial([0])
    for k in range(_DEBYE_TERMS):
        powers = np.maximum(np.arange(len(u.coef)) - k, 0)
        series += Polynomial(np.multiply(u.coef, (order / unit) ** powers) * (-1 / unit) ** k)
        u = p**2 * (1 - p**2) * u.deriv() / 2 + ((1 - 5 * p**2) * u).integ() / 8
    return series


def log_student(log_distance: Any, df: Any, dimension: int) -> Array:
    """The log density of a standard Student-t, from the log of the distance to its centre."""
    log_base = np.logaddexp(0, 2 * log_distance - np.log(df))
    constant = log_rising(df / 2, dimension / 2) - dimension / 2 * np.log(np.pi * df)
    return constant - (df + dimension) / 2 * log_base
