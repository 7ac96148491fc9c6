"""The distribution of each coordinate given the earlier ones, read off the boxes of a partition."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from conjucheck_analytic.quadrature.box import Box
from conjucheck_analytic.quadrature.partition import Partition
from conjucheck_analytic.quadrature.polynomials import Indices, gauss
from conjucheck_analytic.quadrature.table import Cells
from conjucheck_arguments import Array

_POINTS_AT_ONCE = 2**14
_CELLS_IN_A_BOX = 8
_LOG_NEGLIGIBLE = -32.0
_NEWTON_STEPS = 4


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

    def marginal_cells(self, axis: int) -> Cells:
        edges = [np.linspace(box.low[axis], box.high[axis], _CELLS_IN_A_BOX + 1) for box in self._boxes]
        return Cells.of(lambda u: self.marginal_density(axis, u), np.unique(edges))

    @cached_property
    def _first(self) -> Cells:
        return self.marginal_cells(0)

    def _lines(self, earlier: Array) -> Iterator[tuple[Box, Indices, Array]]:
        """Each box that lies along the next axis from some points, their rows, and its density there."""
        for box in sorted(self._boxes, key=lambda box: box.low[earlier.shape[1]]):
            inside = np.flatnonzero(box.holds(earlier))
            for start in range(0, len(inside), _POINTS_AT_ONCE):
                rows = inside[start : start + _POINTS_AT_ONCE]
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
            partial, height = _integral_and_value(line[within] @ nodes.to_series.T, place[within])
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
            place = _inverse(line[within], left[rows[within]] / box.half[axis])
            result[rows[within]] = box.low[axis] + box.half[axis] * (place + 1)
            left[rows] -= masses
        return result


def _integral_and_value(series: Array, x: Array) -> tuple[Array, Array]:
    """Of each row's Legendre series: its integral from −1 to x, and its value there."""
    terms = series.shape[1]
    basis = legendre.legvander(x, terms)
    integrals = (basis[:, 2:] - basis[:, :-2]) / (2 * np.arange(1, terms) + 1)
    return series[:, 0] * (x + 1) + np.einsum("ij,ij->i", series[:, 1:], integrals), np.einsum(
        "ij,ij->i", series, basis[:, :-1]
    )


def _inverse(line: Array, masses: Array) -> Array:
    """Where the integral of each row's density reaches its mass."""
    nodes, rows = gauss(line.shape[1]), np.arange(len(line))
    # The sums of Gauss weights interlace the nodes, which brackets the root.
    sums = np.cumsum(line * nodes.weights, axis=1)
    cell = np.minimum(np.sum(sums < masses[:, None], axis=1), line.shape[1] - 1)
    places, ends = np.r_[-1, nodes.places, 1], np.cumsum(nodes.weights) - 1
    low, high = places[cell], places[cell + 2]
    x, series = ends[cell] - (sums[rows, cell] - masses) / line[rows, cell], line @ nodes.to_series.T
    for _ in range(_NEWTON_STEPS):
        x = np.clip(np.nan_to_num(x), low, high)
        reached, height = _integral_and_value(series, x)
        x = np.where(height > 0, x - (reached - masses) / height, x)
    return np.clip(x, low, high)
