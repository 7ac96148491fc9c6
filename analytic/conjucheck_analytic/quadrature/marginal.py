"""One entry of a cubature, with the others integrated out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.quadrature.cubature import Cubature
from conjucheck_analytic.quadrature.table import Cells
from conjucheck_arguments import Array
from conjucheck_arguments.integrals import to_line


@dataclass(frozen=True, eq=False, repr=False)
class CubatureMarginal(Scalar):
    cubature: Cubature
    axis: int

    @cached_property
    def _grid(self) -> tuple[Cubature, int, Cells]:
        """A grid with this entry as an axis. A sheared entry needs a new one, in which it comes first."""
        cubature, axis = self.cubature, self.axis
        if cubature.frame.is_sheared(axis):
            order = [axis, *(other for other in range(cubature.size) if other != axis)]
            peaks = cubature.integrand.from_line(np.array([peak.place for peak in cubature.survey.peaks]))
            cubature, axis = Cubature(cubature.integrand.reordered(order), peaks[:, order]), 0
        return cubature, axis, cubature.rosenblatt.marginal_cells(axis)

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
        cubature, axis, cells = self._grid
        return cells.tail(cubature.frame.along(axis, to_line(x, *self.support())), upper)

    def _quantile(self, q: Array, upper: bool) -> Any:
        cubature, axis, cells = self._grid
        u = np.outer(cells.quantile(q, upper), np.eye(cubature.size)[axis])
        return cubature.to_points(u)[:, axis].reshape(q.shape)

    def _moments(self) -> tuple[Any, Any]:
        mean, variance = self.cubature.moments
        return mean[self.axis], variance[self.axis]
