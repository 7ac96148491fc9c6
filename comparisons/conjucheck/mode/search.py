"""Climbs to a level point, and makes sure that it is a mode before anyone is told so."""

from collections.abc import Iterator

import numpy as np

from conjucheck.mode.density import Density
from conjucheck.mode.newton import Climb, End
from conjucheck.mode.obstacles import fence, fences_hold
from conjucheck.mode.quadratic import FLAT, unit_scale
from conjucheck.mode.terrain import Terrain, is_beside, survey
from conjucheck.mode.unbounded import refuse_funnels, refuse_poles
from conjucheck_arguments import Array

_RESTARTS = 20


def find_mode(density: Density, start: Array | None = None) -> Array:
    """The coordinates of the mode.

    `start` may be the mode under a nearby prior. That one has shown that the model has no funnel.
    """
    is_first = start is None
    with np.errstate(all="ignore"):
        terrain = survey(density)
        start = terrain.enter(density.start() if start is None else start)
        logp, gradient = density(start)
        if not np.isfinite(logp + gradient.sum()):
            raise ValueError(
                f"the model's {'gradient' if np.isfinite(logp) else 'log density'} is not finite at its "
                "initial point. Check the data, or give the variables an initval inside their support"
            )
        try:
            top = _summit(density, terrain, start)
        except ValueError:
            # A search that was on its way down a funnel deserves the better message.
            refuse_funnels(density, terrain, start)
            raise
        for rival in _hills_beyond_cusps(top):
            top = max(top, _summit(density, terrain, rival), key=lambda climb: climb.logp)
        if is_first:
            refuse_funnels(density, terrain, top.x)
        return top.terrain.settle(top.x)


def _summit(density: Density, terrain: Terrain, x: Array) -> Climb:
    unfenced = terrain
    for _ in range(_RESTARTS + len(x)):
        climb = Climb(density, terrain, x)
        end = climb.run()
        refuse_poles(density, terrain, climb.x)
        if end is End.RAN_OFF:
            raise ValueError(
                f"there is no finite mode: the density keeps rising as {density.name(climb.moving)} runs off "
                "to infinity or to an open end of its range, as it does for separable data under a flat "
                "prior. Give it a proper prior"
            )
        if end is End.STUCK:
            if (fenced := fence(climb)) is None:
                break
            terrain, x = fenced, climb.x
        elif not fences_hold(climb, unfenced):
            terrain, x = unfenced, climb.x
        elif (higher := _way_off_saddle(climb)) is not None:
            x = higher
        else:
            return climb
    raise ValueError(
        f"the search for the mode did not converge in {density.name(climb.moving)}. The density may have no "
        "mode, or a jump, or a corner that depends on several variables at once. If it has none of these, "
        "try another initval"
    )


def _way_off_saddle(climb: Climb) -> Array | None:
    """A higher point nearby, or None at a peak. A level ridge is refused."""
    density, terrain = climb.density, climb.terrain
    free = (terrain.settle(climb.x) == climb.x) | (climb.gradient == 0)
    if not free.any():
        return None
    curvature = climb.curvature(free)
    scale = unit_scale(curvature)
    values, vectors = np.linalg.eigh(curvature / scale / scale[:, None])
    noise = 1e-12 * (1 + abs(climb.logp))
    for value, vector in zip(values, vectors.T, strict=True):
        if value > FLAT:
            break
        direction = np.zeros_like(climb.x)
        direction[free] = vector / scale
        points = [terrain.enter(climb.x + length * direction) for length in (1, -1, 0.1, -0.1, 1e-3, -1e-3)]
        gains = np.nan_to_num([density(x)[0] - climb.logp for x in points], nan=-np.inf)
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


def _hills_beyond_cusps(top: Climb) -> Iterator[Array]:
    """A cusp, such as that of −√|x|, is always a peak. A higher one may lie along its axis."""
    corner = top.terrain.corner
    distances = np.geomspace(1e12, 1e-12, 145)
    for i in np.flatnonzero(top.terrain.sharp & is_beside(top.x, corner)):
        axis = np.eye(1, len(corner), i)[0]
        if top.density.curvature(top.x, axis)[i] >= 0:
            continue
        for side in (1, -1):
            for distance in distances:
                x = top.terrain.enter(top.x + side * distance * axis)
                if side * top.density(x)[1][i] > 0:
                    yield x
                    break
