"""The distribution of each coordinate given the earlier ones (Rosenblatt 1952), read off a partition.

Fixing the earlier coordinates leaves a line through the boxes. On each box's part of that line the density is
a Legendre series, whose integral is known. So draws and normal scores never call the density itself.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from conjucheck_analytic.numerics.chunks import in_chunks
from conjucheck_analytic.quadrature.box import Box
from conjucheck_analytic.quadrature.partition import Partition
from conjucheck_analytic.quadrature.polynomials import Indices, gauss, integral_and_value, invert_integral
from conjucheck_analytic.quadrature.table import PolynomialTable
from conjucheck_arguments import Array

_CELLS_IN_A_BOX = 8
"""Of a marginal's table: 160 nodes, against at most 128 on an axis of the box."""
_MOST_HALVINGS = 5
"""The box's nodes crowd at its faces, so it may hold a peak there that even cells miss."""
_LOG_NEGLIGIBLE = -32.0
"""A box with less of the mass is left out."""


class Rosenblatt:
    """Points are in the coordinates of the partition. `earlier` holds those before the one asked about."""

    def __init__(self, partition: Partition) -> None:
        self._log_mass = partition.log_mass
        self._boxes = [box for box in partition.boxes if box.log_mass > self._log_mass + _LOG_NEGLIGIBLE]

    def marginal_density(self, axis: int, u: Array) -> Array:
        total = np.zeros(len(u))
        for box in self._boxes:
            rows = np.flatnonzero((u >= box.low[axis]) & (u < box.high[axis]))
            total[rows] += box.marginal(axis, u[rows], self._log_mass)
        return np.maximum(total, 0)

    def marginal_table(self, axis: int) -> PolynomialTable:
        edges = [np.linspace(box.low[axis], box.high[axis], _CELLS_IN_A_BOX + 1) for box in self._boxes]
        return PolynomialTable.of(lambda u: self.marginal_density(axis, u), np.unique(edges), _MOST_HALVINGS)

    @cached_property
    def _first(self) -> PolynomialTable:
        return self.marginal_table(0)

    def _lines(self, earlier: Array) -> Iterator[tuple[Box, Indices, Array]]:
        """Each box that lies along the next axis from some points, their rows, and its density there."""
        for box in sorted(self._boxes, key=lambda box: box.low[earlier.shape[1]]):
            inside = np.flatnonzero(box.holds(earlier))
            for part in in_chunks(len(inside), max(box.counts)):
                rows = inside[part]
                yield box, rows, np.maximum(box.line(earlier[rows], self._log_mass), 0)

    @np.errstate(all="ignore")
    def at(self, earlier: Array, u: Array) -> tuple[Array, Array, Array]:
        """The mass below u, the mass above it, and the density. Off the grid they are ½, ½ and 0."""
        axis = earlier.shape[1]
        if not axis:
            return (
                self._first.tail(u, upper=False),
                self._first.tail(u, upper=True),
                self.marginal_density(0, u),
            )
        below, above, density = np.zeros((3, len(u)))
        for box, rows, line in self._lines(earlier):
            nodes, half = gauss(line.shape[1]), box.half[axis]
            masses, place = line @ nodes.weights * half, (u[rows] - box.low[axis]) / half - 1
            before, within = np.where(place >= 1, masses, 0), np.flatnonzero((place >= -1) & (place < 1))
            partial, height = integral_and_value(line[within] @ nodes.to_series.T, place[within])
            before[within] = np.clip(partial * half, 0, masses[within])
            density[rows[within]] += np.maximum(height, 0)
            below[rows] += before
            above[rows] += masses - before
        total = below + above
        return (
            np.where(total > 0, below / total, 0.5),
            np.where(total > 0, above / total, 0.5),
            np.where(total > 0, density / total, 0),
        )

    @np.errstate(all="ignore")
    def quantile(self, earlier: Array, shares: Array) -> Array:
        """The boxes take the shares in turn. They overlap only for the second of three coordinates,
        where the result has the right distribution but is not in order.
        """
        axis = earlier.shape[1]
        if not axis:
            return self._first.quantile(shares, upper=False)
        left, result = np.zeros((2, len(shares)))
        for box, rows, line in self._lines(earlier):
            left[rows] += line @ gauss(line.shape[1]).weights * box.half[axis]
        left *= np.clip(shares, 1e-14, 1 - 1e-14)
        for box, rows, line in self._lines(earlier):
            masses = line @ gauss(line.shape[1]).weights * box.half[axis]
            within = (left[rows] >= 0) & (left[rows] < masses)
            place = invert_integral(line[within], left[rows[within]] / box.half[axis])
            result[rows[within]] = box.low[axis] + box.half[axis] * (place + 1)
            left[rows] -= masses
        return result
