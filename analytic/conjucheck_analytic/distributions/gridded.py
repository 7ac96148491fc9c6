"""Many smooth densities at once, each known on the grid of the batched quadrature.

A density is carried onto the line, and its grid is uniform in v, where t = centre + width·sinh(v). The log of
the density of v is smooth and nearly quadratic, so a polynomial through six nodes gives it between them. Each
tail is summed from its own end, and keeps its digits out to where the grid stops, at e⁻⁵⁰ of the peak.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_arguments import Array
from conjucheck_arguments.integrals import Span, from_line, locate, to_line

ByRow = Callable[[Array, np.ndarray], Array]
"""Takes values (k, m) and the numbers (k, 1) of the densities that they are for, and gives log densities."""

_SIZES, _COARSE_SIZES = (129, 257, 513, 1025, 2049), (33, 65, 129, 257, 513)
GRID_TOLERANCE = 1e-9
"""The most by which a cdf may be off."""
_STENCIL = 6
_DEEPEST = -1500.0
"""A log density is cut off here, far below where its exponential underflows."""
_PLACES, _WEIGHTS = np.polynomial.legendre.leggauss(3)
_POWERS = np.linalg.inv(np.vander(np.arange(_STENCIL) - (_STENCIL - 1) / 2))
"""From the values at six nodes to the coefficients of the polynomial through them."""


@np.errstate(all="ignore")
def from_line_each(t: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """As `from_line`, with bounds that may differ from entry to entry."""
    x, log_slope = t, np.zeros(())
    for is_kind, ends, origin, scale in _kinds(low, high):
        standard, slope = from_line(t, *ends)
        x, log_slope = (
            np.where(is_kind, origin + scale * standard, x),
            np.where(is_kind, slope + np.log(scale), log_slope),
        )
    return x, log_slope


@np.errstate(all="ignore")
def to_line_each(x: Array, low: Array, high: Array) -> Array:
    t = x + np.zeros(low.shape)
    for is_kind, ends, origin, scale in _kinds(low, high):
        t = np.where(is_kind, to_line((x - origin) / scale, *ends), t)
    return t


def _kinds(low: Array, high: Array) -> list[tuple[Any, tuple[float, float], Any, Any]]:
    """The entries that each standard interval serves, with the shift and the stretch that fit it to them."""
    has_low, has_high = np.isfinite(low), np.isfinite(high)
    kinds: list[tuple[Any, tuple[float, float], Any, Any]] = [
        (has_low & has_high, (0.0, 1.0), low, high - low),
        (has_low & ~has_high, (0.0, np.inf), low, 1.0),
        (~has_low & has_high, (-np.inf, 0.0), high, 1.0),
    ]
    return [kind for kind in kinds if kind[0].any()]


def on_line(log_density: ByRow, low: Array, high: Array) -> ByRow:
    """The log densities of t. `low` and `high` are vectors, with an entry for each density."""

    def log_f(t: Array, rows: np.ndarray) -> Array:
        rows = rows.astype(int)
        x, log_slope = from_line_each(t, low[rows], high[rows])
        return log_density(x, rows) + log_slope

    return log_f


@dataclass(frozen=True, eq=False, repr=False)
class Gridded(Scalar):
    """`logs` has one more axis than the others, along the grid. A density that was not resolved has NaN."""

    low: Array
    high: Array
    centre: Array
    width: Array
    first: Array
    last: Array
    tolerance: Array
    logs: Array
    """Of the density of the position on the grid, in units of its step."""

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls,
        log_density: ByRow,
        low: Array,
        high: Array,
        start: Array,
        span: Span | None = None,
        tolerance: float = GRID_TOLERANCE,
    ) -> "Gridded":
        """The bounds and `start`, which lies between them, have an entry for each density.

        `span` is where they live on the line, if that is known.
        """
        shape, (low, high, start) = start.shape, (np.ravel(each) for each in (low, high, start))
        log_f, rows = on_line(log_density, low, high), np.arange(len(start))
        span = span or locate(log_f, to_line_each(start, low, high), args=[rows.astype(float)])
        for size in _SIZES if tolerance <= GRID_TOLERANCE else _COARSE_SIZES:
            t, log_rate = span.at(np.linspace(0, 1, size))
            logs = np.nan_to_num(
                log_f(t, rows[:, None]) + log_rate, nan=-np.inf, posinf=-np.inf, neginf=-np.inf
            )
            logs = np.maximum(logs - logsumexp(logs, axis=1, keepdims=True), _DEEPEST)
            # Twice the nodes leave a 2⁶th of the error that half of them show.
            between = _interpolated(logs[:, ::2], rows[:, None], np.arange(0.5, size // 2))
            errors = np.abs(np.exp(between) - np.exp(logs[:, 1::2])).sum(axis=1) / 2 ** (_STENCIL - 1)
            if not np.any(np.isfinite(span.top) & (errors > tolerance)):
                break
        logs[~(np.isfinite(span.top) & (errors <= tolerance))] = np.nan
        return cls(
            *[
                *(each.reshape(shape) for each in (low, high, *span[:4], np.full(len(low), tolerance))),
                logs.reshape(*shape, size),
            ]
        )

    @property
    def shape(self) -> Size:
        return self.low.shape

    def entry(self, index: Size) -> "Gridded":
        return type(self)(*(getattr(self, field.name)[(*index, ...)] for field in fields(self)))

    def support(self) -> tuple[Any, Any]:
        return self.low[()], self.high[()]

    @property
    def _cells(self) -> int:
        return self.logs.shape[-1] - 1

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.arange(prod(self.shape)).reshape(self.shape)

    def _value(self, position: Array) -> Array:
        v = self.first + (self.last - self.first) * position / self._cells
        return from_line_each(self.centre + self.width * np.sinh(v), self.low, self.high)[0]

    def _position(self, x: Array) -> tuple[Array, Array]:
        """On the grid, and the log of its slope."""
        t, rate = to_line_each(x, self.low, self.high), self._cells / (self.last - self.first)
        position = (np.arcsinh((t - self.centre) / self.width) - self.first) * rate
        return position, np.log(rate / np.hypot(self.width, t - self.centre)) - from_line_each(
            t, self.low, self.high
        )[1]

    @cached_property
    def nodes(self) -> tuple[Array, Array]:
        """The values and the weights of the trapezoid rule, along a first axis."""
        positions = np.arange(self._cells + 1.0).reshape(-1, *[1] * len(self.shape))
        return self._value(positions), np.moveaxis(softmax(self.logs, axis=-1), -1, 0)

    def _logpdf(self, x: Array) -> Any:
        position, log_slope = self._position(x)
        is_inside = (position >= 0) & (position <= self._cells)
        logs = _interpolated(self.logs, self._rows, np.where(is_inside, position, 0))
        return np.where(is_inside, logs + log_slope, -np.inf)

    def _mass(self, rows: np.ndarray, start: Array, stop: Array) -> Array:
        """Between two positions in one cell, by Gauss's rule."""
        places = ((start + stop)[..., None] + (stop - start)[..., None] * _PLACES) / 2
        return np.exp(_interpolated(self.logs, rows[..., None], places)) @ _WEIGHTS * np.abs(stop - start) / 2

    @cached_property
    def _tails(self) -> tuple[Array, Array]:
        """The masses below and above each node."""
        cells = np.arange(self._cells, dtype=float)
        masses = self._mass(self._rows.reshape(-1, 1), cells, cells + 1)
        below, above = (
            np.cumsum(np.pad(each, ((0, 0), (1, 0))), axis=1) for each in (masses, masses[:, ::-1])
        )
        return below, above[:, ::-1]

    def _tail_at(self, position: Array, rows: np.ndarray, upper: bool) -> Array:
        position, tails = np.clip(np.nan_to_num(position), 0, self._cells), self._tails[upper]
        node = np.ceil(position) if upper else np.floor(position)
        return (tails[rows, node.astype(int)] + self._mass(rows, node, position)) / self._tails[0][rows, -1]

    def _tail(self, x: Array, upper: bool) -> Any:
        return self._tail_at(self._position(x)[0], self._rows, upper)

    def _quantile(self, q: Array, upper: bool) -> Any:
        from scipy.optimize.elementwise import find_root  # slow to import, and few families need it

        def miss(position: Array, rows: np.ndarray, q: Array) -> Array:
            return self._tail_at(position, rows.astype(int), upper) - q

        tolerances = {"xatol": 1e-10, "fatol": 0.0}
        return self._value(
            find_root(miss, (0.0, float(self._cells)), args=(self._rows, q), tolerances=tolerances).x
        )

    def _moments(self) -> tuple[Any, Any]:
        """One to which the ends of the grid still add may diverge, and is taken to."""
        x, weights = self.nodes
        mean = np.sum(weights * x, axis=0, where=weights > 0)
        first, second = (np.where(weights > 0, weights * np.abs(x - mean) ** power, 0) for power in (1, 2))
        has_mean, has_variance = (
            each[[0, -1]].sum(axis=0) <= np.minimum(self.tolerance, 1e-4) * each.sum(axis=0)
            for each in (first, second)
        )
        return np.where(has_mean, mean, np.nan), np.where(has_variance, second.sum(axis=0), np.inf)


def _interpolated(logs: Array, rows: np.ndarray, positions: Array) -> Array:
    """The polynomial through the nearest nodes. It may swing beside a cut-off, so it is capped."""
    size, flat = logs.shape[-1], logs.ravel()
    cell = np.minimum(positions.astype(int), size - 2)
    first = np.clip(cell - (_STENCIL // 2 - 1), 0, size - _STENCIL)
    weights = np.vander((positions - first - (_STENCIL - 1) / 2).ravel(), _STENCIL) @ _POWERS
    weights = weights.T.reshape(_STENCIL, *positions.shape)
    found = sum(weight * flat[rows * size + first + k] for k, weight in enumerate(weights))
    return np.minimum(found, np.maximum(flat[rows * size + cell], flat[rows * size + cell + 1]) + 1)
