"""Where a density stops being smooth: the edges of its range, and corners such as a Laplace prior's.

The search never stands on an edge or a corner, where the gradient may be NaN or either of two values. It
stands one ulp to one side, and the mode is moved onto the exact spot at the end.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from conjucheck.map_estimation.objective import Objective
from conjucheck_arguments import Array

Mask = NDArray[np.bool_]
FARTHER = 1024.0
"""How many ulps away a second look is taken, to see how the density changes towards a spot."""


def beside(spot: Array, side: float | Array) -> Array:
    """The point `side` ulps above `spot`."""
    return spot + side * np.fmax(1e-30, np.spacing(np.abs(spot)))


@dataclass(frozen=True)
class Breakpoints:
    """For each coordinate: its range, its corner (NaN if none), and whether curvature is infinite there."""

    lower: Array
    upper: Array
    corner: Array
    sharp: Mask

    def enter(self, x: Array) -> Array:
        """The nearest point at which the search can stand."""
        x = np.where(x == self.corner, beside(self.corner, 1), x)
        return np.clip(x, beside(self.lower, 1), beside(self.upper, -1))

    def settle(self, x: Array) -> Array:
        """Each coordinate that stands beside an edge or a corner, moved onto it."""
        for spot in (self.lower, self.upper, self.corner):
            x = np.where(is_beside(x, spot), spot, x)
        return x

    def smooth_box(self, x: Array) -> tuple[Array, Array]:
        """The box around `x` that holds no edge and no corner."""
        lower = np.where(x > self.corner, self.corner, self.lower)
        upper = np.where(x < self.corner, self.corner, self.upper)
        return beside(lower, 1), beside(upper, -1)

    def on_edge(self, x: Array) -> Mask:
        return is_beside(x, self.lower) | is_beside(x, self.upper)


def is_beside(x: Array, spot: Array) -> Mask:
    return (beside(spot, -1) <= x) & (x <= beside(spot, 1))


def find_breakpoints(objective: Objective) -> Breakpoints:
    """Look for a corner at 0 and at the initial point, which for a Laplace prior is its centre."""
    lower, upper = objective.bounds()
    smooth = Breakpoints(lower, upper, np.full_like(lower, np.nan), np.zeros(len(lower), dtype=bool))
    start = smooth.enter(objective.start())
    corner, sharp = smooth.corner.copy(), smooth.sharp.copy()
    # One variable at a time: another's being 0 may leave no finite gradient at all.
    for block in objective.blocks.values():
        for spot in (start, np.zeros_like(start))[: 1 + start[block].any()]:
            chosen = np.zeros_like(sharp)
            chosen[block] = True
            chosen &= (lower < beside(spot, -1)) & (beside(spot, 1) < upper)
            if chosen.any():
                jumps, bends = _singularities(objective, np.where(chosen, spot, start), chosen)
                corner[jumps | bends], sharp[bends] = spot[jumps | bends], True
    return Breakpoints(lower, upper, corner, sharp)


def _singularities(objective: Objective, spot: Array, chosen: Mask) -> tuple[Mask, Mask]:
    """Where the gradient jumps across `spot`, and where the curvature grows without limit towards it."""
    ones = chosen.astype(np.float64)
    below, above, farther = (beside(spot, side * ones) for side in (-1.0, 1.0, FARTHER))
    left, right, right_farther = (objective(x)[1] for x in (below, above, farther))
    near, far = (objective.curvature(x, ones) for x in (above, farther))
    bends = np.abs(near) > 1.01 * np.abs(far)
    jumps = np.abs(left - right) > 1e-14 * np.abs(right) + np.abs(right_farther - right)
    return chosen & jumps, chosen & bends
