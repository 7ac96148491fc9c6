"""The box that holds all the others. It grows for as long as mass lies on its faces or beyond them."""

import numpy as np

from conjucheck_analytic.quadrature.frame import Frame
from conjucheck_analytic.quadrature.grading import Draft, Graded
from conjucheck_analytic.quadrature.integrand import Integrand
from conjucheck_analytic.quadrature.survey import Spots
from conjucheck_analytic.quadrature.tails import FLAT
from conjucheck_arguments import Array

_FAR = 46.0
"""A tail that is still level at e to this power times the peak's width has no end."""


class Domain:
    """Arrays over its faces have the shape (side, axis)."""

    def __init__(self, integrand: Integrand, frame: Frame, corners: Array) -> None:
        self._integrand, self._frame = integrand, frame
        self._limits = np.arcsinh((integrand.limits - frame.centre) / frame.scale)
        self.corners = np.clip(corners, *self._limits)
        self._distances_before, self._levels_before = np.zeros(corners.shape), np.full(corners.shape, np.inf)

    def _faces(self, boxes: list[Graded]) -> Array:
        """(box, side, axis): the log density over each box's part of each face."""
        corners = np.array([(each.box.low, each.box.high) for each in boxes])
        return np.where(corners == self.corners, [each.log_faces for each in boxes], -np.inf)

    def log_beyond(self, boxes: list[Graded], spots: Spots, spot_weights: Array) -> Array:
        """The mass past each face: the density on it for as far again, or that of a spot out there."""
        is_past = np.stack([spots.points < self.corners[0], spots.points > self.corners[1]], axis=1)
        masses = spots.logs + spot_weights + np.log(spots.widths).sum(axis=1)
        spotted = np.where(is_past & (self.corners != self._limits), masses[:, None, None], -np.inf)
        return np.fmax(
            np.logaddexp.reduce(self._faces(boxes)) + np.log(np.abs(self.corners)), spotted.max(axis=0)
        )

    @property
    def _distances(self) -> Array:
        """The log of each face's distance from the peak, in the entry's own units."""
        on_line = self._frame.scale * np.sinh(np.abs(self.corners))
        return np.where(self._integrand.is_mapped, on_line, np.log(on_line / self._frame.sd))

    def grow(self, boxes: list[Graded], beyond: Array, error: float, log_total: float) -> list[Draft]:
        """New boxes past the faces with more mass `beyond` than the `error` within.

        A face far out is first compared with the one before it, which needs both to be accurate.
        """
        is_last, distances, faces = self.corners == self._limits, self._distances, self._faces(boxes)
        is_wanted = beyond > error * np.where(beyond < 1e-2, 0.1, np.where(distances > _FAR / 3, 30, 3))
        log_faces = np.logaddexp.reduce(faces)
        levels = log_faces - np.log(np.where(self._integrand.is_mapped, np.cosh(self.corners), 1))
        is_level = levels > self._levels_before - 2 * FLAT * (distances - self._distances_before)
        is_far = distances > np.where(is_last, _FAR / 3, _FAR)
        for side, axis in np.argwhere(is_wanted & is_level & is_far & (log_faces > log_total - 10)):
            failure = self._integrand.improper(axis, side)
            failure.points = self._frame.to_line(boxes[faces[:, side, axis].argmax()].box.rule(3)[0])
            raise failure
        is_growing = is_wanted & ~is_last
        self._distances_before[is_growing], self._levels_before[is_growing] = (
            distances[is_growing],
            levels[is_growing],
        )
        return [self._slab(side, axis) for side, axis in np.argwhere(is_growing)]

    def _slab(self, side: int, axis: int) -> Draft:
        (low, high), edge = self.corners.copy(), self.corners[side, axis]
        # Either step about doubles the log of the distance, once that is large.
        farther = np.arcsinh(2 * np.sinh(edge)) if self._integrand.is_mapped[axis] else 2 * edge
        self.corners[side, axis] = np.clip(farther, *self._limits[:, axis])
        low[axis], high[axis] = sorted([edge, self.corners[side, axis]])
        return Draft.between(low, high)
