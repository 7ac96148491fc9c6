"""Normal scores of scalar values: N(0, 1) exactly when the values follow the distribution.

A distribution here is anything with SciPy's frozen `cdf`, `sf` and `support`.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from conjucheck_analytic.distributions.interpolation import interpolate
from conjucheck_analytic.numerics.special import TINY, from_tails
from conjucheck_arguments import Array

PINNED_TO_ZERO = 1e-300
_PINNED_TO_BOUND = 2.0**-45
_FEW_VALUES = 512


def is_discrete(distribution: Any) -> bool:
    return bool(getattr(distribution, "discrete", hasattr(distribution, "logpmf")))


def within_tail(mass: Any, size: Any, rng: np.random.Generator) -> Array:
    """Scores spread evenly over a lower tail of this mass."""
    return ndtri(np.clip(mass * rng.random(size), TINY, None))


def normal_scores(
    distribution: Any, values: Array, rng: np.random.Generator, *, scalar: bool, atoms: bool = False
) -> Array:
    """Scores shaped like `values`, NaN outside the support.

    `scalar` says that one set of parameters holds for all the values, so that work can be shared. `atoms`
    says that a distribution which is not discrete may yet have mass at single points, as a censored one has.
    """
    with np.errstate(all="ignore"):
        low, high = distribution.support()
        inside = np.isfinite(values) & (values >= low) & (values <= high)
        if is_discrete(distribution):
            return np.where(inside, _discrete(distribution, values, inside, rng, scalar), np.nan)
        scores = np.full(values.shape, np.nan)
        rest: Any = ...
        if scalar and inside.sum() > _FEW_VALUES:
            scores = _interpolated(distribution, values, inside)
            rest = inside & np.isnan(scores)
        if atoms:
            share = rng.random(values.shape)
            scores[rest] = _spread(*jump_at(distribution, values[rest], scalar), share[rest])
        else:
            scores[rest] = from_tails(*_tails(distribution, values[rest], scalar))
        return np.where(inside, _unpin(distribution, values, scores, rng), np.nan)


def jump_at(distribution: Any, values: Array, scalar: bool) -> tuple[Array, Array, Array]:
    """The mass below each value, at it and above it. An atom that rounding has moved a little counts."""
    margin = _unresolved(values)
    # Below the first atom a formula may be undefined, as a square root is.
    below = np.nan_to_num(distribution.cdf(values - margin))
    through, above = _tails(distribution, values + margin, scalar)
    return below, np.maximum(through - below, 0), above


def _unresolved(x: Array) -> Array:
    """The distance within which a computed value cannot be told from x."""
    return np.maximum(np.abs(x) * _PINNED_TO_BOUND, PINNED_TO_ZERO)


def _spread(below: Array, mass: Array, above: Array, share: Array) -> Array:
    """The randomised probability integral transform: a uniform `share` of a value's mass counts as below."""
    return from_tails(below + share * mass, above + (1 - share) * mass)


def _tails(distribution: Any, values: Array, scalar: bool) -> tuple[Array, Array]:
    """Survival functions are often the slower, and needed only where 1 − cdf would lose digits."""
    below = distribution.cdf(values)
    above, far = 1 - below, below > (0.999 if scalar else 1 - 1e-6)
    if far.any():
        above[far] = (
            distribution.sf(values[far]) if scalar else distribution.sf(np.where(far, values, np.nan))[far]
        )
    return below, above


def _interpolated(distribution: Any, values: Array, inside: Any) -> Array:
    """NaN where the scores are too rough to interpolate."""
    usable = values[inside]
    cells = min(max(len(usable) // 16, 64), 2048)
    start, stop = np.quantile(usable[:: 1 + len(usable) // 4096], [0.001, 0.999])
    step = (stop - start) / cells
    if not stop - start > 1e-4 * max(abs(start), abs(stop)):
        # So narrow a grid is uneven after rounding, unless its step is a power of two.
        step = 2 ** np.ceil(np.log2(step))
    knots = from_tails(*_tails(distribution, start + step * np.arange(-3, cells + 5), scalar=True))
    return interpolate(knots, 3 + (values - start) / step)


def _unpin(distribution: Any, values: Array, scores: Array, rng: np.random.Generator) -> Array:
    """Floats cannot resolve the last stretch before a bound, which may hold much of the mass.

    All that such a value tells is that it fell in that stretch, so its score is spread over it.
    """
    for bound, inward, tail in zip(
        distribution.support(), (1, -1), (distribution.cdf, distribution.sf), strict=True
    ):
        edge = np.where(np.isfinite(bound), bound + inward * _unresolved(bound), -inward / PINNED_TO_ZERO)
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
    log_mass, (through, above) = distribution.logpmf(points), _tails(distribution, points, scalar)
    mass = np.exp(log_mass)
    below = np.maximum(through - mass, 0)
    overflowed = points == 1 / PINNED_TO_ZERO
    mass, above = np.where(overflowed, above, mass), np.where(overflowed, 0, above)
    scores = _spread(below[back], mass[back], above[back], rng.random(values.shape))
    possible = (log_mass > -np.inf) | (mass > 0)
    return np.where(possible[back], scores, np.nan)
