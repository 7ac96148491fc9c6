"""Posteriors that are known only up to a constant, as distributions. Quadrature supplies the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.quadrature.cubature import Cubature
from conjucheck_analytic.quadrature.table import DEPTH, Density, PolynomialTable, require_accuracy, tabulate
from conjucheck_arguments import Array
from conjucheck_arguments.integrals import LogDensity, from_line, integrate, locate, to_line

_SMOOTH_CELLS = 120
"""A smooth density with one peak needs a few dozen, and each of its nodes may cost an integral."""


@dataclass(frozen=True, eq=False, repr=False)
class Integrated(Scalar):
    """One variable, whose table is built when it is first needed. Small tails keep their digits.

    `log_f` is its log density, up to a constant, once it is mapped from `ends` onto the line. `breaks` holds
    the peaks and kinks there, and `width` is the finest scale. `normalised` is the log density in the
    variable's own units, where that is known without the table.
    """

    log_f: Density
    breaks: Any
    width: float
    ends: tuple[float, float] = (-np.inf, np.inf)
    normalised: Density | None = None
    most_cells: int = 2_000
    depth: float = DEPTH

    @classmethod
    def around_peak(cls, log_f: Density, start: float = 0.0, step: float = 1.0, **more: Any) -> "Integrated":
        """For a smooth density with one peak, which is sought from `start`."""
        span = locate(lambda t: log_f(t.ravel()).reshape(t.shape), start, step)
        return cls(log_f, span.centre, span.width[0], most_cells=_SMOOTH_CELLS, **more)

    @cached_property
    def table(self) -> PolynomialTable:
        return tabulate(self.log_f, self.breaks, self.width, self.most_cells, self.depth)

    @property
    def shape(self) -> Size:
        return ()

    def support(self) -> tuple[Any, Any]:
        return self.ends

    def _logpdf(self, x: Array) -> Any:
        t = to_line(x, *self.ends)
        usable, result = np.isfinite(t), np.full(x.shape, -np.inf)
        if not usable.any():
            return result
        if self.normalised:
            result[usable] = self.normalised(x[usable])
        else:
            slope = from_line(t[usable], *self.ends)[1]
            result[usable] = self.log_f(t[usable]) - slope - self.table.log_mass
        return np.where(np.isnan(result), -np.inf, result)

    def _tail(self, x: Array, upper: bool) -> Any:
        return self.table.tail(to_line(x, *self.ends), upper)

    def _quantile(self, q: Array, upper: bool) -> Any:
        return from_line(self.table.quantile(q, upper), *self.ends)[0]

    def _moments(self) -> tuple[Any, Any]:
        has_mass = self.table.weights > 0
        x, weights = from_line(self.table.nodes[has_mass], *self.ends)[0], self.table.weights[has_mass]
        below, above = np.cumsum(weights), np.cumsum(weights[::-1])[::-1]
        distance = np.abs(x - x[np.argmax(below > 0.5)])

        def diverges(power: int, tail: Array) -> bool:
            """A moment that still grows where almost no mass is left has no limit."""
            terms = weights * distance**power
            return not terms[tail < np.exp(-0.7 * self.depth)].sum() < 0.02 * terms.sum()

        mean = weights @ x + (np.inf if diverges(1, above) else 0) - (np.inf if diverges(1, below) else 0)
        return mean, np.inf if diverges(2, np.minimum(below, above)) else weights @ (x - mean) ** 2


class SmoothMarginals(NamedTuple):
    entries: list[Integrated]
    log_mass: float
    error: float


def smooth_marginals(
    log_f: LogDensity, start: Array, step: Array, ranges: Sequence[tuple[float, float]]
) -> SmoothMarginals:
    """The marginals of a smooth density of one or two entries with one peak, and its mass.

    `log_f(*t)` takes the entries once they are mapped from `ranges` onto the line. The search for the peak
    begins at `start`, with strides of `step`. At each node of one entry's table, the other is integrated out.
    """

    inner_error = 0.0

    def integrated(axis: int, t: Array) -> Array:
        nonlocal inner_error
        across = log_f if axis else lambda second, first: log_f(first, second)
        inner = integrate(across, start[1 - axis], step[1 - axis], [t], tolerance=1e-10)
        # Shorter calls only search for the peak and the ends, and may see no part of the bulk.
        if len(t) > 20:
            inner_error = inner.error[inner.log_mass > inner.log_mass.max() - 20].max(initial=inner_error)
            require_accuracy(inner_error)
        return inner.log_mass

    log_fs = [log_f] if len(ranges) == 1 else [partial(integrated, 0), partial(integrated, 1)]
    marginals = [
        Integrated.around_peak(log_fs[axis], start[axis], step[axis], ends=ends)
        for axis, ends in enumerate(ranges)
    ]
    tables = [each.table for each in marginals]
    # The two orders of integration check each other.
    error = inner_error + max(each.error for each in tables) + np.ptp([each.log_mass for each in tables])
    require_accuracy(error)
    return SmoothMarginals(marginals, tables[0].log_mass, error)


@dataclass(frozen=True, eq=False, repr=False)
class CubatureMarginal(Scalar):
    """One entry of a cubature, with the others integrated out. Its tails are good to the absolute `error`."""

    cubature: Cubature
    axis: int

    @cached_property
    def _grid(self) -> tuple[Cubature, int, PolynomialTable]:
        """A grid with this entry as an axis. A sheared entry needs a new one, in which it comes first."""
        cubature, axis = self.cubature, self.axis
        if cubature.frame.is_sheared(axis):
            order = [axis, *(other for other in range(cubature.size) if other != axis)]
            peaks = cubature.integrand.from_line(np.array([peak.place for peak in cubature.survey.peaks]))
            cubature, axis = Cubature(cubature.integrand.reordered(order), peaks[:, order]), 0
        return cubature, axis, cubature.rosenblatt.marginal_table(axis)

    @property
    def shape(self) -> Size:
        return ()

    def support(self) -> tuple[Any, Any]:
        return self.cubature.integrand.ends[self.axis]

    def _logpdf(self, x: Array) -> Any:
        cubature, axis, _ = self._grid
        low, high = self.support()
        flat = np.clip(np.nan_to_num(x), np.nextafter(low, high), np.nextafter(high, low)).ravel()
        if cubature.size == 1:
            logs = cubature.integrand.in_own_units(flat[:, None]) - cubature.log_mass
            return np.where(np.isnan(logs), -np.inf, logs).reshape(x.shape)
        t = np.outer(to_line(flat, low, high), np.ones(cubature.size))
        u = cubature.frame.along(axis, t)
        slopes = cubature.integrand.log_slopes(t) + cubature.frame.log_slopes(u)
        return (np.log(cubature.rosenblatt.marginal_density(axis, u[:, axis])) - slopes[:, axis]).reshape(
            x.shape
        )

    def _tail(self, x: Array, upper: bool) -> Any:
        cubature, axis, table = self._grid
        return table.tail(cubature.frame.along(axis, to_line(x, *self.support())), upper)

    def _quantile(self, q: Array, upper: bool) -> Any:
        cubature, axis, table = self._grid
        u = np.outer(table.quantile(q, upper), np.eye(cubature.size)[axis])
        return cubature.to_points(u)[:, axis].reshape(q.shape)

    def _moments(self) -> tuple[Any, Any]:
        mean, variance = self.cubature.moments
        return mean[self.axis], variance[self.axis]
