"""A box's mass and errors as they count towards one integral, and the box or boxes that would do better."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from conjucheck_analytic.quadrature import polynomials as poly
from conjucheck_analytic.quadrature.box import Box, nodes_of
from conjucheck_analytic.quadrature.survey import Spots
from conjucheck_arguments import Array

LogWeight = Callable[[Array], Array]

_LOG_LEAST_WEIGHT = -55.0


class Draft(NamedTuple):
    """A box to be fitted. `logs` has +inf at the nodes that are still to be evaluated."""

    low: Array
    high: Array
    logs: Array
    log_weight: float

    @classmethod
    def between(cls, low: Array, high: Array, log_weight: float = 0.0) -> "Draft":
        return cls(low, high, np.full((9 if len(low) < 3 else 5,) * len(low), np.inf), log_weight)

    def missing(self) -> Array:
        return nodes_of(self.low, self.high, self.logs.shape)[self.logs.ravel() == np.inf]


class Graded(NamedTuple):
    box: Box
    log_weight: float
    """Of the mean of the weight over the box. The errors and the faces have it in them."""
    log_errors: Array
    log_faces: Array
    can_double: Array

    def improved(self, breaks: list[Array]) -> list[Draft]:
        """More nodes where the polynomial is converging, and otherwise cuts across the worst axis."""
        box, axis = self.box, int(self.log_errors.argmax())
        if self.can_double[axis]:
            steps = 1 + (self.can_double & (self.log_errors > self.log_errors[axis] - 3))
            logs = np.full((np.array(box.logs.shape) - 1) * steps + 1, np.inf)
            logs[*(slice(None, None, step) for step in steps)] = box.logs
            return [Draft(box.low, box.high, logs, self.log_weight)]
        middle, half = box.low[axis] + box.half[axis], box.half[axis]
        cuts = breaks[axis][np.abs(breaks[axis] - middle) < 0.999 * half][:1]
        if box.ridge and box.ridge[0] == axis:
            cuts = box.ridge[1] + np.array([-0.1, 0.1]) * half
            cuts = cuts[np.abs(cuts - middle) < 0.98 * half]
        edges = [box.low[axis], *(cuts if len(cuts) else [middle]), box.high[axis]]
        is_cut = np.arange(box.size) == axis
        return [
            Draft.between(np.where(is_cut, start, box.low), np.where(is_cut, stop, box.high), self.log_weight)
            for start, stop in pairwise(edges)
        ]

    def held_to(self, spots: Spots, spot_weights: Array) -> "Graded":
        """The mass of a spot that the box has missed is its error, until cuts bring the spot into view."""
        box = self.box
        inside = np.flatnonzero(box.holds(spots.points))
        if not len(inside):
            return self
        points, logs, widths = spots.take(inside)
        masses = logs + np.log(np.minimum(widths, box.half)).sum(axis=1) + spot_weights[inside]
        missed = np.fmax(masses + np.log(box.surprise(points, logs)), -np.inf)
        if missed.max() <= self.log_errors.max():
            return self
        return self.to_be_cut(np.argmax(box.half / widths[missed.argmax()]), missed.max())

    def to_be_cut(self, axis: np.intp, log_error: float) -> "Graded":
        log_errors = np.where(np.arange(self.box.size) == axis, log_error, -np.inf)
        return self._replace(log_errors=log_errors, can_double=np.zeros(self.box.size, dtype=bool))


def graded(boxes: list[Box], log_weight: LogWeight | None) -> list[Graded]:
    """The weight may be costly, so it is taken at the corners and the middles, and is straight between."""
    if not log_weight:
        return [Graded(box, 0.0, box.log_errors, box.log_faces, box.can_double) for box in boxes]
    counts = (3,) * boxes[0].size
    weights = log_weight(np.concatenate([nodes_of(box.low, box.high, counts) for box in boxes]))
    return [_weighted(*pair) for pair in zip(boxes, weights.reshape(-1, *counts), strict=True)]


def _weighted(box: Box, log_weights: Array) -> Graded:
    spread = poly.transformed(log_weights, [poly.between_three(count) for count in box.logs.shape])

    def on_face(end: int, axis: int) -> float:
        return _log_mean(spread.take([end], axis), box.shares.take([end], axis))

    log_weight = _log_mean(spread, box.shares)
    log_faces = box.log_faces + [[on_face(end, axis) for axis in range(box.size)] for end in (0, -1)]
    result = Graded(box, log_weight, box.log_errors + log_weight, log_faces, box.can_double)
    # The least weights of a Gauss rule are lost to rounding, so a box must not span too great a range.
    log_lost = box.log_mass + spread.max() + _LOG_LEAST_WEIGHT
    if log_lost > result.log_errors.max():
        steepest = np.argmax([np.ptp(log_weights, axis=axis).max() for axis in range(box.size)])
        return result.to_be_cut(steepest, log_lost)
    return result


def _log_mean(logs: Array, weights: Array) -> float:
    return logs.max() + np.log(np.sum(np.exp(logs - logs.max()) * weights) / np.sum(weights))
