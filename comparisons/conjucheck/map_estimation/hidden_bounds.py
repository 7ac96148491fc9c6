"""Edges and corners that only the data puts there, such as the largest value under Uniform(0, upper).

An ascent sticks near one. If it lies at a fixed value of one coordinate, it becomes a bound.
"""

from dataclasses import replace

import numpy as np

from conjucheck.map_estimation.breakpoints import Breakpoints, beside, is_beside
from conjucheck.map_estimation.newton import Ascent
from conjucheck_arguments import Array

_REACHES = np.logspace(-12, 0, 7)


def with_hidden_bound(ascent: Ascent) -> Breakpoints | None:
    """The breakpoints with a bound where the ascent is stuck, or None if no bound describes the spot."""
    for i in np.flatnonzero(ascent.moving).tolist():
        side = np.sign(ascent.gradient[i])
        near = ascent.x[i]
        ahead = near + side * _REACHES * (1 + abs(near))
        far = next((value for value in ahead if _is_past(ascent, ascent.x, i, value, side)), None)
        if far is None:
            continue
        while (middle := (near + far) / 2) not in (near, far):
            near, far = (near, middle) if _is_past(ascent, ascent.x, i, middle, side) else (middle, far)
        is_new = ascent.breaks.lower[i] < near < ascent.breaks.upper[i]
        if is_new and _blocks(ascent, i, near, side):
            bound = "upper" if side > 0 else "lower"
            values = np.where(np.arange(len(ascent.x)) == i, near, getattr(ascent.breaks, bound))
            return replace(ascent.breaks, **{bound: values})
    return None


def hidden_bounds_hold(ascent: Ascent, declared: Breakpoints) -> bool:
    """Whether each added bound that the ascent ended on is still in the way, now that the rest has moved."""
    ends = ((-1, ascent.breaks.lower, declared.lower), (1, ascent.breaks.upper, declared.upper))
    return all(
        _blocks(ascent, i, bounds[i], side)
        for side, bounds, natural in ends
        for i in np.flatnonzero((bounds != natural) & is_beside(ascent.x, bounds)).tolist()
    )


def _blocks(ascent: Ascent, i: int, spot: Array, side: float) -> bool:
    """An edge that moves with the other coordinates is slanted, and a search could slide along it."""
    loose = ascent.breaks.settle(ascent.x) == ascent.x
    nudge = 1e-7 * loose * np.fmax(np.abs(ascent.x), 1e-3) * np.sin(1 + np.arange(len(loose)))
    return all(
        _is_past(ascent, x, i, beside(spot, 2 * side), side)
        and not _is_past(ascent, x, i, beside(spot, -2 * side), side)
        for x in (ascent.x + nudge, ascent.x - nudge)
    )


def _is_past(ascent: Ascent, x: Array, i: int, value: Array, side: float) -> bool:
    logp, gradient = ascent.density(np.where(np.arange(len(x)) == i, value, x))
    return not (np.isfinite(logp) and side * gradient[i] >= 0)
