"""Normal scores of scalar values: N(0, 1) exactly when the values follow the distribution.

A distribution here is anything with SciPy's frozen `cdf`, `sf` and `support`.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from conjucheck_analytic.numerics.special import TINY
from conjucheck_arguments import Array

PINNED_TO_ZERO = 1e-300
_PINNED_TO_BOUND = 2.0**-45
_CELLS = 2048
_STRAIGHT_ENOUGH = 1e-5


def is_discrete(distribution: Any) -> bool:
    return bool(getattr(distribution, "discrete", hasattr(distribution, "logpmf")))


def from_tails(below: Any, above: Any) -> Array:
    """The score with these two tails. The smaller one keeps its digits, out to 37 standard deviations."""
    size = ndtri(np.maximum(np.minimum(below, above), TINY))
    return np.where(below <= above, size, -size)


def within_tail(mass: Any, size: Any, rng: np.random.Generator) -> Array:
    """Scores spread evenly over a lower tail of this mass."""
    return ndtri(np.clip(mass * rng.random(size), TINY, None))


def normal_scores(distribution: Any, values: Array, rng: np.random.Generator, *, scalar: bool) -> Array:
    """Scores shaped like `values`, NaN outside the support.

    `scalar` says that one set of parameters holds for all the values, so that work can be shared.
    """
    with np.errstate(all="ignore"):
        low, high = distribution.support()
        inside = np.isfinite(values) & (values >= low) & (values <= high)
        if is_discrete(distribution):
            scores = _discrete(distribution, values, inside, rng, scalar)
        else:
            if scalar and inside.sum() > 8 * _CELLS:
                scores = _interpolated(distribution, values, inside)
            else:
                scores = from_tails(*_tails(distribution, values, scalar))
            scores = _unpin(distribution, values, scores, rng)
    return np.where(inside, scores, np.nan)


def _tails(distribution: Any, values: Array, scalar: bool) -> tuple[Array, Array]:
    """Survival functions are often the slower, and needed only where 1 − cdf would lose digits."""
    below = distribution.cdf(values)
    above, far = 1 - below, below > 0.999
    if far.any():
        above[far] = distribution.sf(values[far]) if scalar else distribution.sf(values)[far]
    return below, above


def _interpolated(distribution: Any, values: Array, inside: Any) -> Array:
    """Incomplete beta and gamma functions are slow, and the score is smooth in the value.

    A parabola stands in for it on each cell of a grid where it is all but straight.
    """
    usable = values[inside]
    start, stop = np.quantile(usable[:: len(usable) // 4096], [0.001, 0.999])
    grid = np.linspace(start, stop, 2 * _CELLS + 1)
    if not stop - start > 1e-4 * max(abs(start), abs(stop)):
        # So narrow a grid is uneven after rounding, unless its step is a power of two.
        grid = start + np.arange(2 * _CELLS + 1) * 2 ** np.ceil(np.log2((stop - start) / (2 * _CELLS)))
    knots = from_tails(*_tails(distribution, grid, scalar=True))
    left, rise = knots[:-1:2], np.diff(knots[::2])
    bulge = knots[1::2] - left - rise / 2
    straight = (np.abs(bulge) < _STRAIGHT_ENOUGH) & (rise < 0.05)

    position = (values - start) / (grid[-1] - start) * _CELLS
    on_grid = (position >= 0) & (position < _CELLS)
    cell = np.where(on_grid, position, 0).astype(np.intp)
    part = position - cell
    scores = left[cell] + part * (rise[cell] + 4 * (1 - part) * bulge[cell])
    rest = inside & ~(on_grid & straight[cell])
    scores[rest] = from_tails(*_tails(distribution, values[rest], scalar=True))
    return scores


def _unpin(distribution: Any, values: Array, scores: Array, rng: np.random.Generator) -> Array:
    """Floats cannot resolve the last stretch before a bound, which may hold much of the mass.

    All that such a value tells is that it fell in that stretch, so its score is spread over it.
    """
    for bound, inward, tail in zip(
        distribution.support(), (1, -1), (distribution.cdf, distribution.sf), strict=True
    ):
        margin = np.maximum(np.abs(bound) * _PINNED_TO_BOUND, PINNED_TO_ZERO)
        edge = np.where(np.isfinite(bound), bound + inward * margin, -inward / PINNED_TO_ZERO)
        pinned = inward * values < inward * edge
        if pinned.any():
            scores = np.where(pinned, inward * within_tail(tail(edge), values.shape, rng), scores)
    return scores


def _discrete(distribution: Any, values: Array, inside: Any, rng: np.random.Generator, scalar: bool) -> Array:
    """Each value is spread evenly over its step of the distribution function."""
    back: Any = ...
    points = values
    if scalar:
        points, back = np.unique(np.where(inside, values, 0.0), return_inverse=True)
    points = np.minimum(points, 1 / PINNED_TO_ZERO)
    mass, (through, above) = np.exp(distribution.logpmf(points)), _tails(distribution, points, scalar)
    below = np.maximum(through - mass, 0)
    overflowed = points == 1 / PINNED_TO_ZERO
    mass, above = np.where(overflowed, above, mass), np.where(overflowed, 0, above)
    share = rng.random(values.shape)
    scores = from_tails(below[back] + share * mass[back], above[back] + (1 - share) * mass[back])
    possible = (mass > 0) | (points == np.floor(points))
    return np.where(possible[back], scores, np.nan)
