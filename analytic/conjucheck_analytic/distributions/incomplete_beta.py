"""The tails of a Beta variable. SciPy's lose their digits, and then turn NaN, as both shapes grow."""

from typing import Any

import numpy as np
from scipy.special import betainc, betaincc, gammaln, ndtr

from conjucheck_analytic.numerics.special import UNDERFLOW, gamma_tail, log_rising
from conjucheck_arguments import Array

_LARGE = 1e8
_DWARFS = 1e20
_KEEPS_DIGITS = 0.05
_REMAINDER = [2 * (-1) ** k / (k + 2) for k in range(9, 0, -1)] + [0]
"""The series of 2·(t − log(1 + t)) / t² − 1."""


def beta_tail(a: Any, b: Any, part: Any, rest: Any, *, upper: bool) -> Array:
    """A tail of Beta(a, b) at part / (part + rest). The smaller of the two shares keeps its digits."""
    flip = part > rest
    a, b, smaller, whole, upper_of_smaller = np.broadcast_arrays(
        np.where(flip, b, a), np.where(flip, a, b), np.minimum(part, rest), part + rest, flip != upper
    )
    tail = np.empty(a.shape)
    for side in (False, True):
        if (chosen := upper_of_smaller == side).any():
            tail[chosen] = _tail(a[chosen], b[chosen], smaller[chosen], whole[chosen], side)
    return tail


def from_log_tail(log_tail: Array, same_side: bool) -> Array:
    """That tail, or the other one."""
    return np.exp(log_tail) if same_side else -np.expm1(log_tail)


def _tail(a: Array, b: Array, part: Array, whole: Array, upper: bool) -> Array:
    x = part / whole
    large = np.minimum(a, b) >= _LARGE
    lopsided = ~large & (b >= _DWARFS)
    tail = betainc(a, b, np.where(large | lopsided, np.nan, x))
    if upper:
        # SciPy's own complement takes ten times as long, and only a small tail needs it.
        tail = 1 - tail
        small = ~(large | lopsided | (tail > _KEEPS_DIGITS))
        tail[small] = betaincc(a[small], b[small], x[small])
    if (lost := ~(large | lopsided) & (x < UNDERFLOW)).any():
        # Here the lower tail is a pure power.
        log_tail = a * (np.log(part) - np.log(whole)) + log_rising(b, a) - gammaln(a + 1)
        tail[lost] = from_log_tail(log_tail[lost], not upper)
    if large.any():
        tail[large] = ndtr((-1 if upper else 1) * _score(a[large], b[large], x[large]))
    if lopsided.any():
        # The variable is a Gamma(a, b) one, with a relative error of a³/b².
        a, b, x = a[lopsided], b[lopsided], x[lopsided]
        tail[lopsided] = gamma_tail(a, -(b + (a - 1) / 2) * np.log1p(-x), upper=upper)
    return tail


def _score(a: Array, b: Array, x: Array) -> Array:
    """The normal score, by Barndorff-Nielsen's r + log(u / r) / r. Its error is of order min(a, b)^−3/2.

    r is the signed root of the deviance, and u the distance from the mean in standard deviations.
    """
    mean, rest = 1 / (1 + b / a), 1 / (1 + a / b)
    unit = np.sqrt(a * rest)
    u = np.clip((x * b - (1 - x) * a) / unit, -50, 50)
    u = np.where(u == 0, 1e-30, u)
    excess = rest * np.polyval(_REMAINDER, u * unit / a) + mean * np.polyval(_REMAINDER, -u * unit / b)
    r = u * np.sqrt(1 + excess)
    return r - np.log1p(excess) / (2 * r)
