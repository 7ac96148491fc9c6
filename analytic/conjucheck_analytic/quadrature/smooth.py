"""A smooth, single-peaked posterior of one or two variables."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from conjucheck_analytic.distributions.base import Distribution, Size
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.distributions.tabulated import Entrywise
from conjucheck_analytic.numerics.special import from_tails
from conjucheck_analytic.quadrature.conditional import ScoreMap, score_map
from conjucheck_analytic.quadrature.table import DensityTable, Integrated, require_accuracy
from conjucheck_arguments import Array
from conjucheck_arguments.integrals import LogDensity, from_line, integrate, locate, nesting, to_line

_LINE = (-np.inf, np.inf)
_MAX_CELLS = 120
"""A smooth density needs a few dozen, and here each node may cost an integral."""


def peak_table(log_f: Callable[[Array], Array], start: float = 0.0, step: float = 1.0) -> DensityTable:
    """The table of a density with one peak, which is sought from `start`."""
    span = locate(lambda t: log_f(t.ravel()).reshape(t.shape), start, step)
    return DensityTable(log_f, span.centre, span.width[0], _MAX_CELLS)


class SmoothDensity(Distribution):
    """`log_f(*t)` is the log density, up to a constant, of the entries mapped from `ends` onto the line.

    The search for its peak begins at `start`, with strides of `step`. `order` puts the outer entry first.
    """

    def __init__(
        self,
        log_f: LogDensity,
        shape: Size,
        start: Array,
        step: Array,
        ends: Sequence[tuple[float, float]] = (),
        order: slice | None = None,
    ) -> None:
        self._shape = shape
        ends = ends or [_LINE] * len(start)
        # Everything private holds the entries in the order of integration.
        order = self._order = order or nesting(ends)
        self._start, self._step, self._ends = start[order], step[order], ends[order]
        self._log_f: LogDensity = lambda *t: log_f(*t[order])
        self._inner_error = 0.0
        self._tables = [self._marginal_table(axis) for axis in range(len(start))]
        self.log_mass = self._tables[0].cells.log_mass
        self.error = self._tables[0].cells.error + self._inner_error
        require_accuracy(self.error)

    @property
    def shape(self) -> Size:
        return self._shape

    def _second_given_first(self, second: Array, first: Array) -> Array:
        return self._log_f(first, second)

    def _marginal_table(self, axis: int) -> DensityTable:
        def integrated(t: Array) -> Array:
            along = self._log_f if axis else self._second_given_first
            inner = integrate(along, self._start[1 - axis], self._step[1 - axis], [t], tolerance=1e-10)
            if len(t) > 20:
                in_bulk = inner.log_mass > inner.log_mass.max() - 20
                self._inner_error = max(self._inner_error, inner.error[in_bulk].max(initial=0))
                require_accuracy(self._inner_error)
            return inner.log_mass

        log_f = integrated if len(self._start) == 2 else self._log_f
        return peak_table(log_f, self._start[axis], self._step[axis])

    def marginal(self) -> Scalar:
        parts = [Integrated(table, ends) for table, ends in zip(self._tables, self._ends, strict=True)]
        return Entrywise.of(parts[self._order]) if self.shape else parts[0]

    def bulk(self) -> Array:
        """Two rows: where each entry's marginal peaks on the line, and how wide that peak is."""
        return np.transpose([(table.breaks[0], table.width) for table in self._tables[self._order]])

    @cached_property
    def _conditional(self) -> ScoreMap:
        return score_map(self._tables[0], self._second_given_first, self._start[1], self._step[1])

    def _on_line(self, values: Array) -> tuple[Array, Any]:
        """The entries on the line, with those of an impossible point replaced, and which are possible."""
        with np.errstate(all="ignore"):
            columns = np.reshape(values, (-1, len(self._ends))).T[self._order]
            t = np.array([to_line(column, *ends) for column, ends in zip(columns, self._ends, strict=True)])
        possible = np.isfinite(t).all(axis=0)
        return np.where(possible, t, self._start[:, None]), possible

    def _first_score(self, t: Array) -> Array:
        return from_tails(
            self._tables[0].cells.tail(t, upper=False), self._tables[0].cells.tail(t, upper=True)
        )

    def logpdf(self, values: Array) -> Array:
        t, possible = self._on_line(values)
        with np.errstate(all="ignore"):
            slope = sum(from_line(row, *ends)[1] for row, ends in zip(t, self._ends, strict=True))
            density = self._log_f(*t) - slope - self.log_mass
        return np.where(possible & ~np.isnan(density), density, -np.inf)

    def sample(self, size: Size, rng: np.random.Generator) -> Array:
        n = size[0]
        t = [self._tables[0].cells.quantile(rng.random(n), upper=False)]
        if len(self._tables) == 2:
            t.append(self._conditional.values(self._first_score(t[0]), rng.standard_normal(n)))
        columns = [from_line(row, *ends)[0] for row, ends in zip(t, self._ends, strict=True)]
        return np.transpose(columns[self._order]).reshape(n, *self.shape)

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        t, possible = self._on_line(values)
        z = [Integrated(self._tables[0]).to_normal(t[0], rng)[:, 0]]
        if len(t) == 2:
            z.append(self._conditional.to_normal(z[0], t[1]))
        return np.where(possible, z[self._order], np.nan).T

    def expect(self, weighted_sum: Callable[[Array, Array], Array]) -> Array:
        """Means over the posterior. `weighted_sum(t, weights)` adds up its terms at points t on the line."""
        first = self._tables[0]
        outer = locate(lambda t: first.log_f(t.ravel()).reshape(t.shape), first.breaks, first.width)
        previous: Any = np.inf
        for size in (33, 65, 129, 257, 513, 1025):
            t, log_rate = outer.at(np.linspace(0, 1, size if len(self._tables) == 2 else size**2 // 8))
            points: Sequence[Array] = [t.T]
            if len(self._tables) == 2:
                span = locate(self._second_given_first, self._start[1], self._step[1], [t[0]])
                second, inner_rate = span.at(np.linspace(0, 1, size))
                points, log_rate = np.broadcast_arrays(t.T, second), log_rate.T + inner_rate
            weights = np.exp(self._log_f(*points).ravel() + log_rate.ravel() - self.log_mass)
            result = weighted_sum(
                np.reshape(points, (len(points), -1))[self._order].T, weights / weights.sum()
            )
            error, previous = np.abs(result - previous).max(initial=0), result
            if error < 1e-8:
                break
        require_accuracy(error, 1e-5)
        return result
