"""The search for a mode, which makes sure of a point before it is called one.

An ascent by Newton's method may end on something else, and each case has its test:

    a saddle or a level ridge  the curvature has an eigenvalue that is not positive
    a cusp, as of −√|x|        it is always a peak, so the ascent starts again on either side
    a pole or a funnel         each halving of the distance to an edge gains as much as the last
    a hidden bound             the ascent sticks at one value of a coordinate, which then becomes a bound

A hidden bound is an edge or a corner that the data sets, as the largest value does under Uniform(0, upper).
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import pymc as pm

from conjucheck.map_estimation.breakpoints import (
    FARTHER,
    Breakpoints,
    Mask,
    beside,
    find_breakpoints,
    is_beside,
)
from conjucheck.map_estimation.newton import FLAT, Ascent, Ending, diagonal_blocks, with_unit_diagonal
from conjucheck.map_estimation.objective import Objective
from conjucheck_arguments import Array, PastLimit

_RESTARTS = 20
"""Of the ascent, besides one for each coordinate, any of which may have a hidden bound."""
_REACHES = np.logspace(-12, 0, 7)
"""How far ahead of a stuck ascent a hidden bound is looked for, relative to the coordinate's size."""
_DEPTHS = ((1e-9, 1e-11, 1e-13), (1e-20, 1e-22, 1e-24))
"""Shares of the distance to an edge at which to look for a funnel.

Strong data hides one at the first depths. At the second, rounding hides one that is not centred on 0.
"""


def find_map(model: pm.Model) -> dict[str, Any]:
    """The mode of the posterior as `{variable: value}`, in the model's own variables with no Jacobian.

    Newton's method runs on the model's own density until only rounding is left, and compiles nothing.

    a corner at 0 or at a prior's centre (Laplace, an abs in a potential)       exactly that value
    a finite density on the edge of a range, a simplex or an ordering           exactly the edge
    an edge or corner that the data puts on one variable (a uniform, a median)  that value, to the last digit
    an unbounded density (the horseshoe, a centred hierarchy)                   ValueError: no finite mode
    a density that rises for ever (separable data under a flat prior)           ValueError: no finite mode
    a level ridge (collinear columns under a flat prior)                        ValueError: no single mode
    discrete variables, or a random part such as pm.Minibatch                   ValueError that names them
    a jump, or a corner in several variables (the fused LASSO)                  ValueError: did not converge

    The search is local: of several peaks, it finds the one that the initial point leads to. It looks for a
    pole by pushing one bounded variable at a time to its edge, so it may miss a far one. Edges that the data
    sets are found one entry at a time. For entries that depend on one another, time grows with the cube of
    their number, and more than 2,000 are refused. On PyMC 5, give hyperparameters as `np.float64`, since it
    rounds a Python float to float32.
    """
    objective = Objective(model)
    return objective.variables(_find_mode(objective))


def modes_along(model: pm.Model, variable: str, settings: Iterable[Mapping[str, Any]]) -> Array:
    """A row for each setting of the model's `pm.Data`: the entries of `variable` at the mode."""
    objective, found, mode = Objective(model), [], None
    for setting in settings:
        for name, value in setting.items():
            model[name].set_value(np.asarray(value, dtype=np.float64))
        mode = _find_mode(objective, mode)
        found.append(np.ravel(objective.variables(mode)[variable]))
    return np.array(found)


def _find_mode(objective: Objective, start: Array | None = None) -> Array:
    """The coordinates of the mode.

    `start` may be the mode under a nearby prior. That one has shown that the model has no funnel.
    """
    is_first = start is None
    with np.errstate(all="ignore"):
        breaks = find_breakpoints(objective)
        start = breaks.enter(objective.start() if start is None else start)
        logp, gradient = objective(start)
        if not np.isfinite(logp + gradient.sum()):
            raise ValueError(
                f"the model's {'gradient' if np.isfinite(logp) else 'log density'} is not finite at its "
                "initial point. Check the data, or give the variables an initval inside their support"
            )
        try:
            top = _local_maximum(objective, breaks, start)
        except PastLimit:
            raise
        except ValueError:
            # A search that was on its way down a funnel deserves the better message.
            _refuse_funnels(objective, breaks, start)
            raise
        for other_start in _starts_beyond_cusps(top):
            top = max(top, _local_maximum(objective, breaks, other_start), key=lambda ascent: ascent.logp)
        if is_first:
            _refuse_funnels(objective, breaks, top.x)
        return top.breaks.settle(top.x)


def _local_maximum(objective: Objective, breaks: Breakpoints, x: Array) -> Ascent:
    """Ascends again for as long as that ends on a saddle, or the hidden bounds change."""
    declared = breaks
    for _ in range(_RESTARTS + len(x)):
        ascent = Ascent(objective, breaks, x)
        ending = ascent.run()
        _refuse_poles(objective, breaks, ascent.x)
        if ending is Ending.RAN_OFF:
            raise ValueError(
                f"there is no finite mode: the density keeps rising as {objective.name(ascent.moving)} "
                "runs off to infinity or to an open end of its range, as it does for separable data under a "
                "flat prior. Give it a proper prior"
            )
        if ending is Ending.STUCK:
            if (bounded := _with_hidden_bound(ascent)) is None:
                break
            breaks, x = bounded, ascent.x
        elif not _hidden_bounds_hold(ascent, declared):
            breaks, x = declared, ascent.x
        elif (higher := _above_saddle(ascent)) is not None:
            x = higher
        else:
            return ascent
    raise ValueError(
        f"the search for the mode did not converge in {objective.name(ascent.moving)}. The density may "
        "have no mode, or a jump, or a corner that depends on several variables at once. If it has none of "
        "these, try another initval"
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
    """The same within one block of the curvature, along its eigenvectors that do not bend down."""
    objective, breaks = ascent.objective, ascent.breaks
    matrix, scale = with_unit_diagonal(curvature)
    values, vectors = np.linalg.eigh(matrix)
    noise = 1e-12 * (1 + abs(ascent.logp))
    for value, vector in zip(values, vectors.T, strict=True):
        if value > FLAT:
            break
        direction = np.zeros_like(ascent.x)
        direction[free] = vector / scale
        points = [breaks.enter(ascent.x + length * direction) for length in (1, -1, 0.1, -0.1, 1e-3, -1e-3)]
        gains = np.nan_to_num([objective(x)[0] - ascent.logp for x in points], nan=-np.inf)
        if gains.max() > noise:
            return points[gains.argmax()]
        # A peak such as that of −x⁴ has no curvature at all, and yet falls away on both sides.
        involved = np.abs(vector) > 1e-3
        if np.diag(curvature)[involved].any() or gains[:2].max() > -noise:
            free[free] = involved
            raise ValueError(
                f"there is no single mode: the density is level along a direction in {objective.name(free)}, "
                "to rounding error. Drop what the data cannot tell apart, or give it a stronger prior"
            )
    return None


def _starts_beyond_cusps(top: Ascent) -> Iterator[Array]:
    """A cusp, such as that of −√|x|, is always a peak. A higher one may lie along its axis."""
    corner = top.breaks.corner
    distances = np.geomspace(1e12, 1e-12, 145)
    for i in np.flatnonzero(top.breaks.sharp & is_beside(top.x, corner)):
        axis = np.eye(1, len(corner), i)[0]
        if top.objective.curvature(top.x, axis)[i] >= 0:
            continue
        for side in (1, -1):
            for distance in distances:
                x = top.breaks.enter(top.x + side * distance * axis)
                if side * top.objective(x)[1][i] > 0:
                    yield x
                    break


def _with_hidden_bound(ascent: Ascent) -> Breakpoints | None:
    """The breakpoints with a bound where the ascent is stuck, or None if no bound describes the spot."""
    for i in np.flatnonzero(ascent.moving).tolist():
        side = np.sign(ascent.gradient[i])
        near = ascent.x[i]
        ahead = near + side * _REACHES * (1 + abs(near))
        far = next((value for value in ahead if _is_past(ascent, ascent.x, i, value, side)), None)
        if far is None:
            continue
        # Bisection down to adjacent floats, as the bound is often a data value that must come out exactly.
        while (middle := (near + far) / 2) not in (near, far):
            near, far = (near, middle) if _is_past(ascent, ascent.x, i, middle, side) else (middle, far)
        is_new = ascent.breaks.lower[i] < near < ascent.breaks.upper[i]
        if is_new and _is_fixed_bound(ascent, i, near, side):
            bound = "upper" if side > 0 else "lower"
            values = np.where(np.arange(len(ascent.x)) == i, near, getattr(ascent.breaks, bound))
            return replace(ascent.breaks, **{bound: values})
    return None


def _hidden_bounds_hold(ascent: Ascent, declared: Breakpoints) -> bool:
    """Whether each added bound that the ascent ended on is still in the way, now that the rest has moved."""
    ends = ((-1, ascent.breaks.lower, declared.lower), (1, ascent.breaks.upper, declared.upper))
    return all(
        _is_fixed_bound(ascent, i, bounds[i], side)
        for side, bounds, natural in ends
        for i in np.flatnonzero((bounds != natural) & is_beside(ascent.x, bounds)).tolist()
    )


def _is_fixed_bound(ascent: Ascent, i: int, spot: Array, side: float) -> bool:
    """Whether `spot` stays in the way as the rest is nudged. A search could slide along a slanted edge."""
    loose = ascent.breaks.settle(ascent.x) == ascent.x
    nudge = 1e-7 * loose * np.fmax(np.abs(ascent.x), 1e-3) * np.sin(1 + np.arange(len(loose)))
    return all(
        _is_past(ascent, x, i, beside(spot, 2 * side), side)
        and not _is_past(ascent, x, i, beside(spot, -2 * side), side)
        for x in (ascent.x + nudge, ascent.x - nudge)
    )


def _is_past(ascent: Ascent, x: Array, i: int, value: Array, side: float) -> bool:
    """Whether, with `value` for coordinate i, the density is zero or falls towards `side`."""
    logp, gradient = ascent.objective(np.where(np.arange(len(x)) == i, value, x))
    return not (np.isfinite(logp) and side * gradient[i] >= 0)


def _refuse_poles(objective: Objective, breaks: Breakpoints, x: Array) -> None:
    """Refuse a point beside a pole, where each halving of the distance gains as much as the last."""
    spot = breaks.settle(x)
    offset = x - spot
    if offset.any():
        near, far = (-times * offset * objective(spot + times * offset)[1] for times in (1.0, FARTHER))
        pole = (near > 0) & (near > far / 2) & (far > 0)
        if pole.any():
            _refuse_unbounded(objective, pole, spot)


def _refuse_funnels(objective: Objective, breaks: Breakpoints, x: Array) -> None:
    """Push each bounded variable towards its edge while the unbounded ones follow it.

    Other scales and shapes stay put. Many useful models, such as a Student-t regression, have a pole that
    takes two of them at extreme values to reach, and their ordinary peak is the one that people mean.
    """
    for block in objective.blocks.values():
        for edge in (breaks.lower, breaks.upper):
            held = np.zeros(len(x), dtype=bool)
            held[block] = np.isfinite(edge[block])
            if held.any() and any(_is_funnel(objective, breaks, x, held, edge, depths) for depths in _DEPTHS):
                _refuse_unbounded(objective, held, edge)


def _is_funnel(
    objective: Objective, breaks: Breakpoints, x: Array, held: Mask, edge: Array, depths: tuple[float, ...]
) -> bool:
    """Whether equal factors of nearness to the edge bring equal gains."""
    distance = x - edge
    bounded = np.isfinite(breaks.lower) | np.isfinite(breaks.upper)
    heights: list[float] = []
    for depth in depths:
        ascent = Ascent(objective, breaks, np.where(held, edge + depth * distance, x), bounded)
        ascent.run(iterations=12)
        if not ascent.logp > (heights[-1] + 1e-2 if heights else -np.inf):
            return False
        x = ascent.x
        heights.append(ascent.logp)
    gains = np.diff(heights)
    return bool(gains.max() < 2 * gains.min())


def _refuse_unbounded(objective: Objective, chosen: Mask, spot: Array) -> NoReturn:
    raise ValueError(
        f"there is no finite mode: the density is unbounded as {objective.name(chosen)} approaches "
        f"{spot[chosen][0]:g}. Use the posterior mean or median instead"
    ) from None
