"""Densities that grow without limit, where the highest point that a search can find is no mode."""

from typing import NoReturn

import numpy as np

from conjucheck.map_estimation.breakpoints import FARTHER, Breakpoints, Mask
from conjucheck.map_estimation.newton import Ascent
from conjucheck.map_estimation.objective import Objective
from conjucheck_arguments import Array

# Strong data hides a funnel at the first depths. At the second, rounding hides one that is not centred on 0.
_DEPTHS = ((1e-9, 1e-11, 1e-13), (1e-20, 1e-22, 1e-24))


def refuse_poles(density: Objective, breaks: Breakpoints, x: Array) -> None:
    """Refuse a point beside a pole, where each halving of the distance gains as much as the last."""
    spot = breaks.settle(x)
    offset = x - spot
    if offset.any():
        near, far = (-times * offset * density(spot + times * offset)[1] for times in (1.0, FARTHER))
        pole = (near > 0) & (near > far / 2) & (far > 0)
        if pole.any():
            _refuse(density, pole, spot)


def refuse_funnels(density: Objective, breaks: Breakpoints, x: Array) -> None:
    """Push each bounded variable towards its edge while the unbounded ones follow it.

    Other scales and shapes stay put. Many useful models, such as a Student-t regression, have a pole that
    takes two of them at extreme values to reach, and their ordinary peak is the one that people mean.
    """
    for block in density.blocks.values():
        for edge in (breaks.lower, breaks.upper):
            held = np.zeros(len(x), dtype=bool)
            held[block] = np.isfinite(edge[block])
            if held.any() and any(_rises(density, breaks, x, held, edge, depths) for depths in _DEPTHS):
                _refuse(density, held, edge)


def _rises(
    density: Objective, breaks: Breakpoints, x: Array, held: Mask, edge: Array, depths: tuple[float, ...]
) -> bool:
    """Whether equal factors of nearness to the edge bring equal gains."""
    distance = x - edge
    bounded = np.isfinite(breaks.lower) | np.isfinite(breaks.upper)
    heights: list[float] = []
    for depth in depths:
        ascent = Ascent(density, breaks, np.where(held, edge + depth * distance, x), bounded)
        ascent.run(iterations=12)
        if not ascent.logp > (heights[-1] + 1e-2 if heights else -np.inf):
            return False
        x = ascent.x
        heights.append(ascent.logp)
    gains = np.diff(heights)
    return bool(gains.max() < 2 * gains.min())


def _refuse(density: Objective, chosen: Mask, spot: Array) -> NoReturn:
    raise ValueError(
        f"there is no finite mode: the density is unbounded as {density.name(chosen)} approaches "
        f"{spot[chosen][0]:g}. Use the posterior mean or median instead"
    ) from None
