"""The Bessel function K, in a form that neither overflows nor cancels."""

from functools import lru_cache

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike
from scipy.special import kve

from conjucheck_arguments import Array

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
