"""Ascends to a level point, and makes sure that it is a mode before anyone is told so."""

from collections.abc import Iterator

import numpy as np

from conjucheck.map_estimation.breakpoints import Breakpoints, Mask, find_breakpoints, is_beside
from conjucheck.map_estimation.curvature import diagonal_blocks
from conjucheck.map_estimation.hidden_bounds import hidden_bounds_hold, with_hidden_bound
from conjucheck.map_estimation.newton import Ascent, End
from conjucheck.map_estimation.objective import Objective
from conjucheck.map_estimation.quadratic import FLAT, unit_scale
from conjucheck.map_estimation.unbounded import refuse_funnels, refuse_poles
from conjucheck_arguments import Array, PastLimit

_RESTARTS = 20


def find_mode(density: Objective, start: Array | None = None) -> Array:
    """The coordinates of the mode.

    `start` may be the mode under a nearby prior. That one has shown that the model has no funnel.
    """
    is_first = start is None
    with np.errstate(all="ignore"):
        breaks = find_breakpoints(density)
        start = breaks.enter(density.start() if start is None else start)
        logp, gradient = density(start)
        if not np.isfinite(logp + gradient.sum()):
            raise ValueError(
                f"the model's {'gradient' if np.isfinite(logp) else 'log density'} is not finite at its "
                "initial point. Check the data, or give the variables an initval inside their support"
            )
        try:
            top = _local_maximum(density, breaks, start)
        except PastLimit:
            raise
        except ValueError:
            # A search that was on its way down a funnel deserves the better message.
            refuse_funnels(density, breaks, start)
            raise
        for rival in _starts_beyond_cusps(top):
            top = max(top, _local_maximum(density, breaks, rival), key=lambda ascent: ascent.logp)
        if is_first:
            refuse_funnels(density, breaks, top.x)
        return top.breaks.settle(top.x)


def _local_maximum(density: Objective, breaks: Breakpoints, x: Array) -> Ascent:
    declared = breaks
    for _ in range(_RESTARTS + len(x)):
        ascent = Ascent(density, breaks, x)
        end = ascent.run()
        refuse_poles(density, breaks, ascent.x)
        if end is End.RAN_OFF:
            raise ValueError(
                f"there is no finite mode: the density keeps rising as {density.name(ascent.moving)} runs "
                "off to infinity or to an open end of its range, as it does for separable data under a flat "
                "prior. Give it a proper prior"
            )
        if end is End.STUCK:
            if (bounded := with_hidden_bound(ascent)) is None:
                break
            breaks, x = bounded, ascent.x
        elif not hidden_bounds_hold(ascent, declared):
            breaks, x = declared, ascent.x
        elif (higher := _above_saddle(ascent)) is not None:
            x = higher
        else:
            return ascent
    raise ValueError(
        f"the search for the mode did not converge in {density.name(ascent.moving)}. The density may have no "
        "mode, or a jump, or a corner that depends on several variables at once. If it has none of these, "
        "try another initval"
    )


def _above_saddle(ascent: Ascent) -> Array | None:
    """A higher point nearby, or None at a peak. A level ridge is refused."""
    free = (ascent.breaks.settle(ascent.x) == ascent.x) | (ascent.gradient == 0)
    for part, curvature in diagonal_blocks(ascent.curvature(free)) if free.any() else ():
        chosen = np.isin(np.arange(len(free)), np.flatnonzero(free)[part])
        if (higher := _above_saddle_in(ascent, chosen, curvature)) is not None:
            return higher
    return None


def _above_saddle_in(ascent: Ascent, free: Mask, curvature: Array) -> Array | None:
    density, breaks = ascent.density, ascent.breaks
    scale = unit_scale(curvature)
    values, vectors = np.linalg.eigh(curvature / scale / scale[:, None])
    noise = 1e-12 * (1 + abs(ascent.logp))
    for value, vector in zip(values, vectors.T, strict=True):
        if value > FLAT:
            break
        direction = np.zeros_like(ascent.x)
        direction[free] = vector / scale
        points = [breaks.enter(ascent.x + length * direction) for length in (1, -1, 0.1, -0.1, 1e-3, -1e-3)]
        gains = np.nan_to_num([density(x)[0] - ascent.logp for x in points], nan=-np.inf)
        if gains.max() > noise:
            return points[gains.argmax()]
        # A peak such as that of −x⁴ has no curvature at all, and yet falls away on both sides.
        involved = np.abs(vector) > 1e-3
        if np.diag(curvature)[involved].any() or gains[:2].max() > -noise:
            free[free] = involved
            raise ValueError(
                f"there is no single mode: the density is level along a direction in {density.name(free)}, "
                "to rounding error. Drop what the data cannot tell apart, or give it a stronger prior"
            )
    return None


def _starts_beyond_cusps(top: Ascent) -> Iterator[Array]:
    """A cusp, such as that of −√|x|, is always a peak. A higher one may lie along its axis."""
    corner = top.breaks.corner
    distances = np.geomspace(1e12, 1e-12, 145)
    for i in np.flatnonzero(top.breaks.sharp & is_beside(top.x, corner)):
        axis = np.eye(1, len(corner), i)[0]
        if top.density.curvature(top.x, axis)[i] >= 0:
            continue
        for side in (1, -1):
            for distance in distances:
                x = top.breaks.enter(top.x + side * distance * axis)
                if side * top.density(x)[1][i] > 0:
                    yield x
                    break
