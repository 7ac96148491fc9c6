"""The shortest interval that holds a given mass, entry by entry, from the quantiles and the density.

An interval is fixed by how the mass that it leaves out is split between the two sides. A grid of splits finds
the dips in the width, and each is then refined.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from conjucheck_arguments import Array

_ODDS = np.sinh(np.linspace(-7, 7, 57))
"""The log odds of the mass left out below against that left out above, where the search starts."""
_HALVINGS = 16
"""Of a dip's bracket, before one secant step squares the error that is left."""
_ROUNDING = 1e-12
"""A discrete interval may fall short of its level by this share, which sums of probabilities lose."""


@np.errstate(all="ignore")
def shortest_interval(distribution: Any, level: float) -> tuple[Any, Any]:
    lower, upper = (_discrete if distribution.discrete else _continuous)(distribution, level)
    return lower[()], upper[()]


def _column(values: Any, distribution: Any) -> Array:
    return np.multiply.outer(values, np.ones(distribution.shape))


def _pick(values: Array, best: Any) -> Array:
    return np.take_along_axis(values, best[None], axis=0)[0]


def _continuous(distribution: Any, level: float) -> tuple[Array, Array]:
    """The width is least at an end of the support, or where the density is the same at both limits."""

    def limits(odds: Array) -> tuple[Array, Array]:
        return distribution.ppf((1 - level) * expit(odds)), distribution.isf((1 - level) * expit(-odds))

    def imbalance(odds: Array) -> Array:
        lower, upper = limits(odds)
        return distribution.logpdf(lower) - distribution.logpdf(upper)

    lower, upper = limits(_column(_ODDS, distribution))
    widths = upper - lower
    dips = (widths[1:-1] < widths[:-2]) & (widths[1:-1] <= widths[2:])
    # Two peaks give two dips, which the grid may rank wrongly.
    count = np.clip(dips.sum(axis=0).max(initial=0), 1, 3)
    best = np.argsort(np.where(dips, widths[1:-1], np.inf), axis=0, kind="stable")[:count]
    low, high, below, above = _ODDS[best], _ODDS[best + 2], np.nan, np.nan
    # SciPy's root finders drop the entries that have converged, which array parameters cannot follow.
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        at_middle = imbalance(middle)
        past = at_middle > 0
        low, below = np.where(past, (low, below + 0 * low), (middle, at_middle))
        high, above = np.where(past, (middle, at_middle), (high, above + 0 * high))
    secant = low + (high - low) * np.nan_to_num(below / (below - above), nan=0.5)

    # Among equals the central interval comes first, and then one at an end.
    lower, upper = limits(np.concatenate([_column([0, -np.inf, np.inf], distribution), secant]))
    widths = np.nan_to_num(upper - lower, nan=np.inf, posinf=np.inf)
    best = np.argmax(widths <= widths.min(axis=0) * (1 + 1e-14), axis=0)
    return _pick(lower, best), _pick(upper, best)


def _discrete(distribution: Any, level: float) -> tuple[Array, Array]:
    """Of the shortest intervals with at least that mass, the one with the most. The grid closes in on it."""
    level -= _ROUNDING * level
    low, high = _column([_ROUNDING * (1 - level), 1 - level], distribution)
    for _ in range(6):
        left_out = np.linspace(low, high, 129)
        lower = distribution.ppf(left_out)
        below = np.maximum(distribution.cdf(lower) - distribution.pmf(lower), 0)
        upper = distribution.ppf(below + level)
        best = np.lexsort((below - distribution.cdf(upper), upper - lower), axis=0)[0]
        if np.all(np.diff(lower, axis=0) <= 1):
            break
        low, high = _pick(left_out, np.maximum(best - 1, 0)), _pick(left_out, np.minimum(best + 1, 128))
    return _pick(lower, best), _pick(upper, best)
