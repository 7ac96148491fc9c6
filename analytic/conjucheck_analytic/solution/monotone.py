"""The distribution of a monotone function of one entry, exactly, by a change of variable.

    quantile(q) = f(quantile of x at q, or at 1 − q if f falls),      density(f(x)) = density(x) / |f′(x)|

Its moments are those of the sampled marginal, which knows where they diverge.
"""

from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
from scipy.special import ndtr

from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.solution.sampled import Quantity, Sampled
from conjucheck_arguments import Array

_MOST_ENTRIES = 32
"""Each entry calls the function for all of them."""
_SCORES = np.arange(-7.0, 8)
"""f is found to be monotone between the quantiles with these normal scores, at `_BETWEEN` points a step."""
_BETWEEN = 256
_HALVINGS = 50
_STEP = 1e-3
"""Of the grid's spacing. A central difference over it has about ten digits."""


class _Change:
    """One entry of a quantity, as a function of the entry of its parent whose flat index is `column`."""

    @np.errstate(all="ignore")
    def __init__(self, quantity: Quantity, parent: Scalar, point: Array, column: int) -> None:
        self._quantity, self._point, self._column = quantity, point, column
        self.source = parent.entry(tuple(map(int, np.unravel_index(column, point.shape))))
        knots = self.source.ppf(ndtr(_SCORES))
        self._grid = np.unique(np.linspace(knots[:-1], knots[1:], _BETWEEN))
        values = self.forward(self._grid)
        self.rises = bool(values[-1] > values[0])
        self._table = values if self.rises else -values
        # Far out, f may be level in floating point, as a sigmoid is.
        steps, is_central = np.diff(self._table), (self._grid > knots[5]) & (self._grid < knots[-6])
        self.is_monotone = bool(np.all(steps >= 0) and np.all(steps[is_central[1:]] > 0))
        self.unseen = self.source.cdf(knots[0]) + self.source.sf(knots[-1])

    def forward(self, x: Array) -> Array:
        rows = np.tile(self._point.ravel(), (x.size, 1))
        rows[:, self._column] = x.ravel()
        points = {self._quantity.parents[0]: rows.reshape(-1, *self._point.shape)}
        return self._quantity.function(points).reshape(x.shape)

    def backward(self, y: Array) -> tuple[Array, Array]:
        """By bisection in a cell of the grid. Also the cell's width, which is NaN past the ends."""
        sign = 1 if self.rises else -1
        place = np.searchsorted(self._table, sign * y, "right" if self.rises else "left")
        cell = np.clip(place, 1, len(self._grid) - 1)
        low, width = self._grid[cell - 1], np.diff(self._grid)[cell - 1]
        for halving in range(_HALVINGS):
            middle = low + width * 0.5 ** (halving + 1)
            low = np.where(sign * self.forward(middle) <= sign * y, middle, low)
        return np.where(place == cell, low, np.where(place, np.inf, -np.inf)), width

    def tail(self, y: Array, upper: bool) -> Array:
        return self.source._probability(self.backward(y)[0], upper == self.rises)

    def quantile(self, q: Array, upper: bool) -> Array:
        return self.forward(np.asarray(self.source._inverse(q, upper == self.rises)))

    def logpdf(self, y: Array) -> Array:
        (x, width), (low, high) = self.backward(y), self.source.support()
        step = _STEP * np.minimum(width, np.minimum(x - low, high - x) / 100)
        slope = (self.forward(x + step) - self.forward(x - step)) / (2 * step)
        return np.where(np.isfinite(x), self.source.logpdf(x) - np.log(np.abs(slope)), -np.inf)


@dataclass(frozen=True, eq=False, repr=False)
class ChangedVariable(Sampled):
    changes: Any = field(default=None)
    """An array with a `_Change` for each entry."""

    @classmethod
    def if_monotone(cls, sampled: Sampled, parent: Scalar) -> Sampled:
        """`parent` is the exact marginal of the one variable that the sampled quantity depends on."""
        quantity = sampled.points.quantity
        columns = quantity.sources() if prod(quantity.shape) <= _MOST_ENTRIES else None
        if columns is None or columns.min(initial=0) < 0 or parent.discrete:
            return sampled
        (name,) = quantity.parents
        point = sampled.points.net.marginal([name]).sample(1, np.random.default_rng(0))[name][0]
        changes = [
            _Change(quantity.entry(index), parent, np.asarray(point), column)
            for index, column in zip(np.ndindex(quantity.shape), columns, strict=True)
        ]
        if not all(each.is_monotone for each in changes):
            return sampled
        return cls(sampled.points, sampled.rows, np.array(changes, dtype=object))

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return False

    def _cdf_error(self) -> Any:
        changes = np.ravel(self._own(self.changes))
        return self.points.net_error + max(each.unseen + getattr(each.source, "error", 0) for each in changes)

    def _by_entry(self, method: Any, x: Array, *more: bool) -> Array:
        x = np.broadcast_to(x, np.broadcast_shapes(np.shape(x), self.shape))
        result = np.empty(x.shape)
        for index in np.ndindex(self.shape) if x.size else ():
            where: Any = (..., *(i if n > 1 else slice(None) for i, n in zip(index, self.shape, strict=True)))
            result[where] = method(self.changes[self.rows[index]], x[where], *more)
        return result

    def _tail(self, x: Array, upper: bool) -> Any:
        return self._by_entry(_Change.tail, x, upper)

    def _quantile(self, q: Array, upper: bool) -> Any:
        return self._by_entry(_Change.quantile, q, upper)

    def _logpdf(self, x: Array) -> Any:
        return self._by_entry(_Change.logpdf, x)

    interval, hdi = Scalar.interval, Scalar.hdi
