"""Projected Newton's method with a line search, for a log density with edges and corners.

With gradient g and curvature H (minus the Hessian), each step s maximises

    g·s − s·H·s/2

within the box on which the density is smooth. A coordinate that presses on a face of the box stays out of
the step, and crosses a corner only if the other side leads uphill. The `decrement` g·s is the square of
Newton's decrement, which near the mode is the squared distance to it in posterior standard deviations.
"""

from collections.abc import Iterator
from enum import Enum, auto
from itertools import chain, count
from typing import TypeAlias

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from conjucheck.map_estimation.breakpoints import Breakpoints, Mask, beside, is_beside
from conjucheck.map_estimation.objective import Objective
from conjucheck_arguments import EPS, Array, PastLimit

_Matrix: TypeAlias = "Array | sparse.csr_array"

FLAT = 1e-14
"""Below this, an eigenvalue of a curvature matrix with a unit diagonal may be rounding error."""
_SMALL_DECREMENT = 1e-10
"""From here on, full steps are taken for as long as the decrement falls."""
_MOST_SHORT_STEPS = 40
"""So many short steps in a row mean a corner or an edge that Newton's model knows nothing of."""
_MOST_COUPLED = 2_000
"""Coordinates that depend on one another. A step takes time in the cube of their number."""
_DENSE_SIZE = 100
"""So many coordinates are quickest as one dense matrix."""


class Ending(Enum):
    LEVEL = auto()
    """No free coordinate has a slope left, to rounding error."""
    RAN_OFF = auto()
    """Some coordinate heads for infinity."""
    STUCK = auto()
    """No step leads uphill, or the iterations ran out."""


class Ascent:
    """One ascent from `x`, with the `held` coordinates left where they are."""

    def __init__(self, objective: Objective, breaks: Breakpoints, x: Array, held: Mask | None = None) -> None:
        self.objective, self.breaks = objective, breaks
        self.x = self._origin = breaks.enter(x)
        self.logp, self.gradient = objective(self.x)
        self._held = np.zeros(len(x), dtype=bool) if held is None else held
        self._curvature = _Curvature(objective)
        self._short_steps = 0
        self.moving = ~self._held
        """The coordinates that are to blame if the ascent ends badly."""

    def run(self, iterations: int = 600) -> Ending:
        previous = np.inf
        for _ in range(iterations):
            free = self._free_coordinates()
            curvature = self.curvature(free)
            if not (np.isfinite(self.logp + self.gradient.sum()) and np.isfinite(abs(curvature).sum())):
                return Ending.STUCK
            target = self._target(free, curvature)
            step = target - self.x
            decrement = abs(float(self.gradient @ step))
            # Where curvature is infinite, steps away from the spot start tiny and grow.
            crawling = (self.breaks.sharp & (np.abs(step) > 1e-3 * np.abs(self.x - self.breaks.corner))).any()
            if self._runs_off(step, decrement):
                return Ending.RAN_OFF
            sizes = EPS * np.abs(self.x[free])
            is_close = decrement <= _SMALL_DECREMENT + min(1e-4, 100 * float(sizes @ abs(curvature) @ sizes))
            arrives = (self.breaks.settle(target) != target) & (step != 0)
            is_settled = is_close and not (crawling or arrives.any())
            if is_settled and (decrement >= previous or np.all(np.abs(step) <= 4 * EPS * np.abs(self.x))):
                return Ending.LEVEL
            if not self._advance(target, free, curvature, is_close) or self._short_steps > _MOST_SHORT_STEPS:
                self.moving = step != 0
                return Ending.STUCK
            previous = decrement if is_settled else np.inf
        return Ending.STUCK

    def curvature(self, chosen: Mask) -> _Matrix:
        return self._curvature.among(self.x, chosen)

    def _free_coordinates(self) -> Mask:
        """Step across each corner whose other side leads uphill, and say which coordinates can move."""
        corner = self.breaks.corner
        cornered = is_beside(self.x, corner) & ~self._held
        if cornered.any():
            other_side = np.where(self.x > corner, -1.0, 1.0)
            across = np.where(cornered, beside(corner, other_side), self.x)
            rise_across = self.objective(across)[1] * other_side
            crosses = cornered & (rise_across > np.maximum(0, -other_side * self.gradient))
            if crosses.any():
                self.x = np.where(crosses, across, self.x)
                self.logp, self.gradient = self.objective(self.x)
        low, high = self.breaks.smooth_box(self.x)
        leaving = ((self.x <= low) & (self.gradient > 0)) | ((self.x >= high) & (self.gradient < 0))
        inside = (low < self.x) & (self.x < high) & ~self._held
        # The steepest go first, so that a sparse mode never needs the whole Hessian.
        steepest = np.argsort(np.where(leaving, -np.abs(self.gradient), np.inf))[: max(16, inside.sum() // 2)]
        return inside | (leaving & ~self._held & np.isin(np.arange(len(low)), steepest))

    def _target(self, free: Mask, curvature: _Matrix) -> Array:
        """Where Newton's step leads. A coordinate that it takes to a face of the box lands exactly there."""
        low, high = (bound[free] for bound in self.breaks.smooth_box(self.x))
        x, gradient = self.x[free], self.gradient[free]
        # Along a straight line, Newton's step is infinite. Go about as far again as the point is from 0.
        stand_in = np.where(curvature.diagonal() == 0, np.abs(gradient) / (1 + np.abs(x)), 0.0)
        step = np.zeros_like(x)
        for part, matrix in diagonal_blocks(curvature):
            room = (bound[part] - x[part] for bound in (low, high))
            step[part] = _best_step(matrix + np.diag(stand_in[part]), gradient[part], *room)
        target = self.x.copy()
        target[free] = np.select(
            [step <= low - x, step >= high - x], [low, high], np.clip(x + step, low, high)
        )
        return target

    def _runs_off(self, step: Array, decrement: float) -> bool:
        """Whether the density levels out on the way to infinity, or rises for ever."""
        size = np.abs(self.x)
        growing = (np.abs(self.x + step) > 1.001 * size) & (size > np.abs(self._origin)) & ~self.breaks.sharp
        if not growing.any() or not (size[growing].max() > 1e60 or 1e-15 < decrement < _SMALL_DECREMENT):
            return False
        self.moving = growing
        if decrement >= _SMALL_DECREMENT:
            return True
        # Past a true mode, the slope at 1,000 steps is about −1,000 times what it is here.
        slopes = (self.objective(self.x + steps * step)[1] @ step for steps in (1000, 30, 5))
        return next((bool(slope > -decrement) for slope in slopes if np.isfinite(slope)), False)

    def _advance(self, target: Array, free: Mask, curvature: _Matrix, is_close: bool) -> bool:
        """Move to `target`, or as far towards it as goes uphill."""
        step = target - self.x
        decrement = self.gradient @ step
        for length in _step_lengths():
            x = target if length == 1 else self.x + length * step
            if np.array_equal(x, self.x):
                break
            logp, gradient = self.objective(x)
            # An edge that pushes back may be a log barrier, which is slow to leave.
            repelled = self.breaks.on_edge(x) & (gradient * step < 0) & ~self.breaks.on_edge(self.x)
            if not np.isfinite(logp + gradient.sum()) or repelled.any():
                continue
            # Small gains drown in the rounding of a large log density, but show in its slope.
            is_flatter = decrement < 1e-2 and abs(gradient @ step) < 0.9 * decrement and logp > self.logp - 1
            # The last test is Armijo's rule.
            if is_close or is_flatter or logp - self.logp > 1e-4 * length * decrement:
                if not self._curvature_holds(x, gradient, free, curvature):
                    self._curvature.clear()
                self.x, self.logp, self.gradient = x, logp, gradient
                self._short_steps = self._short_steps + 1 if length < 0.5 else 0
                return True
        return False

    def _curvature_holds(self, x: Array, gradient: Array, free: Mask, curvature: _Matrix) -> bool:
        """Whether the step to `x` was too small to change the curvature, or shows a quadratic density."""
        step = (x - self.x)[free]
        model_error = np.abs((gradient - self.gradient)[free] + curvature @ step)
        is_negligible = (
            np.all(np.abs(step) <= 1e-10 * np.abs(x[free])) and step @ curvature @ step < _SMALL_DECREMENT
        )
        is_quadratic = np.all(model_error <= 1e-8 * (abs(curvature) @ np.abs(step)))
        return bool(is_negligible or (is_quadratic and not self.breaks.sharp.any()))


def _step_lengths() -> Iterator[float]:
    """As shares of a full step. They end at 0, by underflow."""
    return chain((1.0, 0.9, 0.5, 0.25), (0.1**power for power in count(1)))


def _best_step(curvature: Array, gradient: Array, low: Array, high: Array) -> Array:
    """Maximise gradient·step − step·curvature·step/2, for `low` ≤ step ≤ `high`.

    A coordinate that meets a bound stays there. The next Newton iteration frees it if it should be free.
    """
    matrix, scale = with_unit_diagonal(curvature)
    matrix = _definite(matrix)
    slope, floor, ceiling = gradient / scale, low * scale, high * scale
    step = np.zeros_like(slope)
    free = np.ones(len(slope), dtype=bool)
    while free.any():
        move = np.zeros_like(step)
        factor = linalg.cho_factor(matrix[np.ix_(free, free)], check_finite=False)
        residual = slope - matrix @ step
        move[free] = linalg.cho_solve(factor, residual[free], check_finite=False)
        limit = np.where(move > 0, ceiling, floor)
        room = np.where(move != 0, (limit - step) / move, np.inf)
        # Going past the first bound in the way fixes many coordinates at once, if the model gains by it.
        length = 1.0
        while length > max(room.min(), 1e-3):
            change = np.clip(step + length * move, floor, ceiling) - step
            if change @ (residual - matrix @ change / 2) > 0:
                break
            length /= 2
        else:
            length = min(room.min(), 1.0)
        stopped = room <= length
        step = np.where(stopped, limit, step + length * move)
        if not stopped.any():
            break
        free &= ~stopped
    return np.select([step <= floor, step >= ceiling], [low, high], step / scale)


def with_unit_diagonal(curvature: Array) -> tuple[Array, Array]:
    """The matrix in the coordinates x·scale, in which each has curvature ±1 or none, and that scale."""
    scale = np.sqrt(np.abs(np.diag(curvature)))
    scale = np.where(scale > 0, scale, 1.0)
    return curvature / scale / scale[:, None], scale


def _definite(matrix: Array) -> Array:
    """The matrix itself if it is safely positive definite, else one that still leads uphill."""
    identity = np.eye(len(matrix))
    try:
        linalg.cholesky(matrix - FLAT * identity, check_finite=False)
    except linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrix)
        sizes = np.abs(values)
        return (vectors * np.maximum(sizes, FLAT * len(matrix) * max(1.0, sizes.max()))) @ vectors.T
    return matrix


class _Curvature:
    """Minus the Hessian, at a cost that follows how many entries depend on one another.

    Its columns are kept until `clear` is called, so a quadratic density needs them only once.
    """

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._columns: dict[int, Array] = {}
        self._groups: np.ndarray | None = None
        """A label for each coordinate, shared by those that were last seen to depend on one another."""

    def clear(self) -> None:
        self._columns = {}

    def among(self, x: Array, chosen: Mask) -> _Matrix:
        """A dense matrix for a few coordinates, and a sparse one for many."""
        if chosen.sum() <= _DENSE_SIZE:
            return self._dense(x, chosen)
        # Where a row has nothing off the diagonal, any two products with the Hessian give the same ratio.
        probes = np.random.default_rng(0).uniform(1, 2, (2, len(x))) * chosen
        first, second = (self._objective.curvature(x, probe) for probe in probes)
        diagonal = first / probes[0]
        coupled = chosen & (np.abs(second / probes[1] - diagonal) > 1e-10 * np.abs(diagonal))
        if coupled.sum() > _MOST_COUPLED:
            raise PastLimit(
                f"{coupled.sum():,} entries of {self._objective.name(coupled)} depend on other entries, and "
                f"the search for a mode takes at most {_MOST_COUPLED:,} such"
            )
        block = (
            self._by_groups(x, coupled, self._groups) if self._groups is not None and coupled.any() else None
        )
        if block is None or not np.allclose(block @ probes[0][coupled], first[coupled], rtol=1e-6, atol=0):
            block = sparse.csr_array(self._dense(x, coupled))
            count, labels = connected_components(block, directed=False)
            self._groups = -1 - np.arange(len(x)) if count > 1 else None
            if self._groups is not None:
                self._groups[coupled] = labels
        placing = sparse.eye_array(chosen.sum(), format="csr")[coupled[chosen]]
        return placing.T @ block @ placing + sparse.diags_array(np.where(coupled, 0, diagonal)[chosen])

    def _dense(self, x: Array, chosen: Mask) -> Array:
        matrix = np.empty((chosen.sum(),) * 2)
        for row, i in enumerate(np.flatnonzero(chosen).tolist()):
            if i not in self._columns:
                self._columns[i] = self._objective.curvature(x, np.eye(1, len(x), i)[0])
            matrix[row] = self._columns[i][chosen]
        return (matrix + matrix.T) / 2

    def _by_groups(self, x: Array, chosen: Mask, groups: np.ndarray) -> _Matrix:
        """One product with the Hessian gives a column of every group."""
        places, labels = np.flatnonzero(chosen), groups[chosen]
        together = labels[:, None] == labels
        ranks = np.tril(together, -1).sum(axis=1)
        directions = (np.isin(np.arange(len(x)), places[ranks == rank]) for rank in np.unique(ranks))
        products = np.array([self._objective.curvature(x, each.astype(float))[chosen] for each in directions])
        rows, columns = np.nonzero(together)
        matrix = sparse.csr_array((products[ranks[columns], rows], (rows, columns)), shape=together.shape)
        return (matrix + matrix.T) / 2


def diagonal_blocks(curvature: _Matrix) -> Iterator[tuple[np.ndarray, Array]]:
    """Sets of coordinates that depend on no others, each with its dense matrix."""
    if isinstance(curvature, np.ndarray):
        yield np.arange(len(curvature)), curvature
        return
    _, labels = connected_components(curvature, directed=False)
    batches = (np.cumsum(np.bincount(labels)) // _DENSE_SIZE)[labels]
    for batch in np.unique(batches):
        places = np.flatnonzero(batches == batch)
        yield places, curvature[places][:, places].toarray()
