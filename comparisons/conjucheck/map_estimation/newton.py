"""Newton's method for a log density with edges and corners."""

from collections.abc import Iterator
from enum import Enum, auto
from itertools import chain, count
from typing import Any

import numpy as np

from conjucheck.map_estimation.breakpoints import Breakpoints, Mask, beside, is_beside
from conjucheck.map_estimation.curvature import Curvature, diagonal_blocks
from conjucheck.map_estimation.objective import Objective
from conjucheck.map_estimation.quadratic import best_step
from conjucheck_arguments import Array

_EPS = np.finfo(np.float64).eps
_CLOSE = 1e-10
"""Twice the gain that Newton's step promises. It is the squared distance to the mode in posterior sds."""
_ZIGZAG = 40
"""So many short steps in a row mean a corner or an edge that Newton's model knows nothing of."""


class End(Enum):
    LEVEL = auto()
    """No free coordinate has a slope left, to rounding error."""
    RAN_OFF = auto()
    STUCK = auto()
    """Or out of iterations."""


class Ascent:
    """One ascent from `x`, with the `held` coordinates left where they are."""

    def __init__(self, density: Objective, breaks: Breakpoints, x: Array, held: Mask | None = None) -> None:
        self.density, self.breaks = density, breaks
        self.x = self._origin = breaks.enter(x)
        self.logp, self.gradient = density(self.x)
        self._held = np.zeros(len(x), dtype=bool) if held is None else held
        self._curvature = Curvature(density)
        self._short_steps = 0
        self.moving = ~self._held
        """The coordinates that are to blame if the ascent ends badly."""

    def run(self, iterations: int = 600) -> End:
        previous = np.inf
        for _ in range(iterations):
            free = self._free_coordinates()
            curvature = self.curvature(free)
            if not (np.isfinite(self.logp + self.gradient.sum()) and np.isfinite(abs(curvature).sum())):
                return End.STUCK
            target = self._target(free, curvature)
            step = target - self.x
            promise = abs(float(self.gradient @ step))
            # Where curvature is infinite, steps away from the spot start tiny and grow.
            crawling = (self.breaks.sharp & (np.abs(step) > 1e-3 * np.abs(self.x - self.breaks.corner))).any()
            if self._runs_off(step, promise):
                return End.RAN_OFF
            sizes = _EPS * np.abs(self.x[free])
            is_close = promise <= _CLOSE + min(1e-4, 100 * float(sizes @ abs(curvature) @ sizes))
            arrives = (self.breaks.settle(target) != target) & (step != 0)
            is_settled = is_close and not (crawling or arrives.any())
            if is_settled and (promise >= previous or np.all(np.abs(step) <= 4 * _EPS * np.abs(self.x))):
                return End.LEVEL
            if not self._advance(target, free, curvature, is_close) or self._short_steps > _ZIGZAG:
                self.moving = step != 0
                return End.STUCK
            previous = promise if is_settled else np.inf
        return End.STUCK

    def curvature(self, chosen: Mask) -> Any:
        return self._curvature.among(self.x, chosen)

    def _free_coordinates(self) -> Mask:
        """Step across each corner whose other side leads uphill, and say which coordinates can move."""
        corner = self.breaks.corner
        cornered = is_beside(self.x, corner) & ~self._held
        if cornered.any():
            other_side = np.where(self.x > corner, -1.0, 1.0)
            across = np.where(cornered, beside(corner, other_side), self.x)
            rise_across = self.density(across)[1] * other_side
            crosses = cornered & (rise_across > np.maximum(0, -other_side * self.gradient))
            if crosses.any():
                self.x = np.where(crosses, across, self.x)
                self.logp, self.gradient = self.density(self.x)
        low, high = self.breaks.smooth_box(self.x)
        leaving = ((self.x <= low) & (self.gradient > 0)) | ((self.x >= high) & (self.gradient < 0))
        inside = (low < self.x) & (self.x < high) & ~self._held
        # The steepest go first, so that a sparse mode never needs the whole Hessian.
        steepest = np.argsort(np.where(leaving, -np.abs(self.gradient), np.inf))[: max(16, inside.sum() // 2)]
        return inside | (leaving & ~self._held & np.isin(np.arange(len(low)), steepest))

    def _target(self, free: Mask, curvature: Any) -> Array:
        low, high = (bound[free] for bound in self.breaks.smooth_box(self.x))
        x, gradient = self.x[free], self.gradient[free]
        # Along a straight line, Newton's step is infinite. Go about as far again as the point is from 0.
        stand_in = np.where(curvature.diagonal() == 0, np.abs(gradient) / (1 + np.abs(x)), 0.0)
        step = np.zeros_like(x)
        for part, matrix in diagonal_blocks(curvature):
            room = (bound[part] - x[part] for bound in (low, high))
            step[part] = best_step(matrix + np.diag(stand_in[part]), gradient[part], *room)
        target = self.x.copy()
        target[free] = np.select(
            [step <= low - x, step >= high - x], [low, high], np.clip(x + step, low, high)
        )
        return target

    def _runs_off(self, step: Array, promise: float) -> bool:
        """Whether the density levels out on the way to infinity, or rises for ever."""
        size = np.abs(self.x)
        growing = (np.abs(self.x + step) > 1.001 * size) & (size > np.abs(self._origin)) & ~self.breaks.sharp
        if not growing.any() or not (size[growing].max() > 1e60 or 1e-15 < promise < _CLOSE):
            return False
        self.moving = growing
        if promise >= _CLOSE:
            return True
        # Past a true mode, the slope at 1,000 steps is about −1,000 times what it is here.
        slopes = (self.density(self.x + steps * step)[1] @ step for steps in (1000, 30, 5))
        return next((bool(slope > -promise) for slope in slopes if np.isfinite(slope)), False)

    def _advance(self, target: Array, free: Mask, curvature: Any, is_close: bool) -> bool:
        """Move to `target`, or as far towards it as goes uphill."""
        step = target - self.x
        promise = self.gradient @ step
        for share in _shares():
            x = target if share == 1 else self.x + share * step
            if np.array_equal(x, self.x):
                break
            logp, gradient = self.density(x)
            # An edge that pushes back may be a log barrier, which is slow to leave.
            repelled = self.breaks.on_edge(x) & (gradient * step < 0) & ~self.breaks.on_edge(self.x)
            if not np.isfinite(logp + gradient.sum()) or repelled.any():
                continue
            # Small gains drown in the rounding of a large log density, but show in its slope.
            is_flatter = promise < 1e-2 and abs(gradient @ step) < 0.9 * promise and logp > self.logp - 1
            if is_close or is_flatter or logp - self.logp > 1e-4 * share * promise:
                if not self._curvature_holds(x, gradient, free, curvature):
                    self._curvature.forget()
                self.x, self.logp, self.gradient = x, logp, gradient
                self._short_steps = self._short_steps + 1 if share < 0.5 else 0
                return True
        return False

    def _curvature_holds(self, x: Array, gradient: Array, free: Mask, curvature: Any) -> bool:
        step = (x - self.x)[free]
        surprise = np.abs((gradient - self.gradient)[free] + curvature @ step)
        is_negligible = np.all(np.abs(step) <= 1e-10 * np.abs(x[free])) and step @ curvature @ step < _CLOSE
        is_quadratic = np.all(surprise <= 1e-8 * (abs(curvature) @ np.abs(step)))
        return bool(is_negligible or (is_quadratic and not self.breaks.sharp.any()))


def _shares() -> Iterator[float]:
    """Of a full step. They end at 0, by underflow."""
    return chain((1.0, 0.9, 0.5, 0.25), (0.1**power for power in count(1)))
