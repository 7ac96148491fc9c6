"""A log density of up to three entries, each mapped from its interval onto the whole line.

The map is a log for one bound and a logit for two. Floats run out beside a bound, though a pole there may
hold much of the mass. So a density that behaves as a power near a bound is continued as that power.
"""

from collections.abc import Callable, Sequence

import numpy as np

from conjucheck_analytic.numerics.chunks import chunks
from conjucheck_analytic.numerics.progress import Progress
from conjucheck_arguments import Array
from conjucheck_arguments.integrals import from_line, to_line

_NEAR_BOUND = 2.0**-30
"""Within this share of a bound, the distance from it has too few digits to evaluate the density."""
_LOG_HUGE = 700.0
"""The exponential of more would overflow."""


class ImproperPosterior(ValueError):
    """The density has no finite integral."""

    points: Array
    """Places on the line where its mass escapes, if a grid found them."""


class Integrand:
    """`log_f` takes points (n, d) in the entries' own units, and gives NaN where it cannot be computed.

    `cost` is the arithmetic of one point, and `breaks` holds each entry's known kinks and jumps.
    """

    def __init__(
        self,
        log_f: Callable[[Array], Array],
        names: Sequence[str],
        ends: Sequence[tuple[float, float]],
        cost: float = 1e4,
        breaks: Sequence[Sequence[float]] = (),
    ) -> None:
        self.log_f, self.names, self.ends, self.cost = log_f, list(names), list(ends), cost
        self.size = len(self.names)
        self.breaks = list(breaks) or [()] * self.size
        self.is_mapped = np.isfinite(self.ends).any(axis=1)
        self.evaluations = 0
        self.progress: Progress | None = None
        gaps = np.maximum(_NEAR_BOUND * np.abs(self.ends), 1e-100)
        near = self.to_line((self.ends + np.where(np.isfinite(gaps), gaps, 0) * [1, -1]).T)
        self._near = np.where(np.isfinite(near), near, [[-np.inf], [np.inf]])
        reach = np.where(self.is_mapped, np.where(np.isfinite(near), 1e6, _LOG_HUGE), 1e300)
        self.limits = reach * [[-1], [1]]
        """Two rows: how far down and up the line the density can be computed."""

    @np.errstate(all="ignore")
    def to_line(self, x: Array) -> Array:
        return np.column_stack([to_line(column, *ends) for column, ends in zip(x.T, self.ends, strict=True)])

    @np.errstate(all="ignore")
    def from_line(self, t: Array) -> Array:
        return np.column_stack(
            [_from_line(column, *ends) for column, ends in zip(t.T, self.ends, strict=True)]
        )

    @np.errstate(all="ignore")
    def log_slopes(self, t: Array) -> Array:
        """The log of dx/dt for each entry."""
        return np.column_stack(
            [from_line(column, *ends)[1] for column, ends in zip(t.T, self.ends, strict=True)]
        )

    def off_bounds(self, x: Array) -> Array:
        low, high = np.transpose(self.ends)
        return np.clip(x, np.nextafter(low, high), np.nextafter(high, low))

    def reordered(self, order: Sequence[int]) -> "Integrand":
        back = np.argsort(order)
        names, ends, breaks = ([part[k] for k in order] for part in (self.names, self.ends, self.breaks))
        return Integrand(lambda x: self.log_f(x[:, back]), names, ends, self.cost, breaks)  # type: ignore[arg-type]

    @np.errstate(all="ignore")
    def __call__(self, t: Array) -> Array:
        """The log density on the line."""
        result = np.full(len(t), np.nan)
        rows = np.flatnonzero(np.all((t >= self.limits[0]) & (t <= self.limits[1]), axis=1))
        result[rows] = self._continued(t[rows], self.size - 1)
        return np.where(result == np.inf, np.nan, result)

    def _continued(self, t: Array, axis: int) -> Array:
        """Beside a bound of the axes up to this one, a log density that is straight there is extended."""
        if axis < 0:
            return self.in_own_units(self.from_line(t)) + self.log_slopes(t).sum(axis=1)
        edge = np.clip(t[:, axis], *self._near[:, axis])
        past = np.flatnonzero(edge != t[:, axis])
        result = np.full(len(t), np.nan)
        if len(past):
            points = np.tile(t[past], (3, 1))
            inward = np.sign(edge - t[:, axis])[past]
            points[:, axis] = (edge[past] + np.arange(3)[:, None] * inward).ravel()
            places = points[:, axis] = self.to_line(self.from_line(points))[:, axis]
            values, places = self._continued(points, axis - 1).reshape(3, -1), places.reshape(3, -1)
            slopes = np.diff(values, axis=0) / np.diff(places, axis=0)
            # The slope differs from its limit in proportion to the distance from the bound.
            bend, distance = (slopes[1] - slopes[0]) / (np.e - 1), t[past, axis] - places[0]
            fading = inward * np.expm1(-np.abs(distance)) / (np.e - 1)
            extended = values[0] + (slopes[0] - bend) * distance + bend * fading
            is_straight = np.abs(slopes[1] - slopes[0]) < 1e-5 * (1 + np.abs(slopes[0]))
            result[past] = np.where(is_straight, extended, np.nan)
        rest = np.isnan(result)
        result[rest] = self._continued(t[rest], axis - 1)
        return result

    @np.errstate(all="ignore")
    def in_own_units(self, x: Array) -> Array:
        """The log density at points x. It is NaN on the bounds and outside them."""
        result = np.full(len(x), np.nan)
        low, high = np.transpose(self.ends)
        rows = np.flatnonzero(np.all((x > low) & (x < high), axis=1))
        for part in chunks(len(rows), self.cost):
            result[rows[part]] = self.log_f(x[rows[part]])
            self.evaluations += len(rows[part])
            if self.progress:
                self.progress.advance(len(rows[part]))
        return result

    def improper(self, axis: int, side: int) -> ImproperPosterior:
        return ImproperPosterior(
            f"the posterior is improper: its mass grows without limit as {self.approach(axis, side)}. "
            f"Give {self.names[axis]} a proper prior"
        )

    def approach(self, axis: int, side: int) -> str:
        return f"{self.names[axis]} goes to {self.ends[axis][side]:g}"

    def place(self, t: Array) -> str:
        return ", ".join(
            f"{name} = {x:.4g}" for name, x in zip(self.names, self.from_line(t[None])[0], strict=True)
        )


def _from_line(t: Array, low: float, high: float) -> Array:
    """Measured from the nearer bound, so that an upper bound of zero keeps its digits too."""
    if np.isfinite(low) and np.isfinite(high):
        return np.where(t > 0, -from_line(-t, -high, -low)[0], from_line(t, low, high)[0])
    return from_line(t, low, high)[0]
