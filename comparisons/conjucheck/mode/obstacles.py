"""Edges and corners that only the data puts there, such as the largest value under Uniform(0, upper).

A climb sticks near one. If it lies at a fixed value of one coordinate, it becomes a bound.
"""

from dataclasses import replace

import numpy as np

from conjucheck.mode.newton import Climb
from conjucheck.mode.terrain import Terrain, beside, is_beside
from conjucheck_arguments import Array

_REACHES = np.logspace(-12, 0, 7)


def fence(climb: Climb) -> Terrain | None:
    """The terrain with a bound at what the climb is stuck on, or None if it is not that kind of obstacle."""
    for i in np.flatnonzero(climb.moving).tolist():
        side = np.sign(climb.gradient[i])
        near = climb.x[i]
        ahead = near + side * _REACHES * (1 + abs(near))
        far = next((value for value in ahead if _is_past(climb, climb.x, i, value, side)), None)
        if far is None:
            continue
        while (middle := (near + far) / 2) not in (near, far):
            near, far = (near, middle) if _is_past(climb, climb.x, i, middle, side) else (middle, far)
        is_new = climb.terrain.lower[i] < near < climb.terrain.upper[i]
        if is_new and _blocks(climb, i, near, side):
            bound = "upper" if side > 0 else "lower"
            values = np.where(np.arange(len(climb.x)) == i, near, getattr(climb.terrain, bound))
            return replace(climb.terrain, **{bound: values})
    return None


def fences_hold(climb: Climb, unfenced: Terrain) -> bool:
    """Whether each added bound that the climb ended on is still in the way, now that the rest has moved."""
    ends = ((-1, climb.terrain.lower, unfenced.lower), (1, climb.terrain.upper, unfenced.upper))
    return all(
        _blocks(climb, i, bounds[i], side)
        for side, bounds, natural in ends
        for i in np.flatnonzero((bounds != natural) & is_beside(climb.x, bounds)).tolist()
    )


def _blocks(climb: Climb, i: int, spot: Array, side: float) -> bool:
    """An obstacle that moves with the other coordinates is slanted, and a search could slide along it."""
    loose = climb.terrain.settle(climb.x) == climb.x
    nudge = 1e-7 * loose * np.fmax(np.abs(climb.x), 1e-3) * np.sin(1 + np.arange(len(loose)))
    return all(
        _is_past(climb, x, i, beside(spot, 2 * side), side)
        and not _is_past(climb, x, i, beside(spot, -2 * side), side)
        for x in (climb.x + nudge, climb.x - nudge)
    )


def _is_past(climb: Climb, x: Array, i: int, value: Array, side: float) -> bool:
    logp, gradient = climb.density(np.where(np.arange(len(x)) == i, value, x))
    return not (np.isfinite(logp) and side * gradient[i] >= 0)
