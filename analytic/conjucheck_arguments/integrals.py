"""Integrals over the whole line of smooth densities with one peak, many at once.

`locate` finds each density's peak and width, and `integrate` applies the trapezoid rule in v, where

    t = centre + width · sinh(v)

The substitution shortens heavy tails, and for a smooth density the error falls exponentially with the number
of points (Trefethen and Weideman 2014). `log_f(t, *args)` gets t of shape (n, k) and each argument as (n, 1),
and returns (n, k).
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from conjucheck_arguments.values import Array

LogDensity = Callable[..., Array]

DEPTH = 50.0
"""A grid ends where the log density has fallen by so much."""
_MAX_STEPS, _FEW_STEPS = 150, 20
"""The second is for a shallower grid, which gives up sooner on a peak of an extreme width."""
POINTS = (65, 129, 257, 513, 1025, 2049)
"""The sizes of the grids, each with half the step of the one before."""


class Span(NamedTuple):
    """Where each density lives: at centre + width·sinh(v), for v from `first` to `last`."""

    centre: Array
    width: Array
    first: Array
    last: Array
    top: Array
    """The log density at the centre; +inf if the density never falls off."""

    def at(self, fractions: Array) -> tuple[Array, Array]:
        """The points that lie those fractions of the way along, and the log of their spacing's rate."""
        centre, width, first, last = (field[:, None] for field in self[:4])
        v = first + (last - first) * fractions
        return centre + width * np.sinh(v), np.log(width * (last - first) * np.cosh(v))


class Integral(NamedTuple):
    log_mass: Array
    error: Array
    """Relative, from the rule with half the points."""
    mean: Array
    sd: Array
    span: Span


def _evaluate(log_f: LogDensity, t: Array, args: Sequence[Array], rows: Any) -> Array:
    """Overflow, and rounding onto a bound, happen only where a density has no mass."""
    with np.errstate(all="ignore"):
        values = log_f(t, *(arg[rows, None] for arg in args))
    return np.where(np.isfinite(values), values, -np.inf)


@np.errstate(invalid="ignore")
def locate(
    log_f: LogDensity, start: Any, step: Any = 1.0, args: Sequence[Array] = (), depth: float = DEPTH
) -> Span:
    """Brackets each peak by doubling `step` from `start`, and then halves it down to about one sd.

    SciPy's bracketing gives no width, and this package uses NumPy alone.
    """
    centre, step = (np.array(a, dtype=float) for a in np.broadcast_arrays(np.ravel(start), step, *args)[:2])
    every = np.arange(len(centre))
    top = _evaluate(log_f, centre[:, None], args, every)[:, 0]

    def climb(rows: Any) -> Array:
        """Move to the best of three points, and return how far each side fell short of the centre."""
        t = centre[rows, None] + step[rows, None] * np.array([-1.0, 1.0])
        sides = _evaluate(log_f, t, args, rows)
        falls = top[rows, None] - sides
        better = sides.max(axis=1) > top[rows]
        best = sides[better].argmax(axis=1)
        centre[rows[better]], top[rows[better]] = t[better, best], sides[better, best]
        return falls

    def repeat(rows: Any, go_on: Callable[[Any], Any], lengths: Array, factor: float) -> Any:
        for _ in range(_MAX_STEPS if depth >= DEPTH else _FEW_STEPS):
            if not len(rows):
                break
            rows = rows[go_on(rows)]
            lengths[rows] *= factor
        return rows

    def is_open(rows: Any) -> Any:
        """Not yet bracketed. A density that is 0 all around the start is given up."""
        return ~(climb(rows).min(axis=1) > 1) & ((top[rows] > -np.inf) | (step[rows] < give_up[rows]))

    give_up = 1e3 * step
    top[repeat(every, is_open, step, 2.0)] = np.inf
    found = np.flatnonzero(np.isfinite(top))
    repeat(found, lambda rows: np.abs(climb(rows)).max(axis=1) > 1, step, 0.5)

    def reach(side: float) -> Array:
        def is_high(rows: Any) -> Any:
            t = centre[rows, None] + side * distance[rows, None]
            return _evaluate(log_f, t, args, rows)[:, 0] > top[rows] - depth

        distance = 12 * step * (depth / DEPTH) ** 0.5
        top[repeat(found, is_high, distance, 1.6)] = np.inf
        return side * np.arcsinh(distance / (2 * step))

    first, last = reach(-1.0), reach(1.0)
    return Span(centre, 2 * step, first, last, top)


@np.errstate(all="ignore")
def _by_parabolas(log_f: LogDensity, start: Any, step: Any, args: Sequence[Array], depth: float) -> Span:
    """As `locate`, but sooner, by Newton's method on differences. It hands over where it fails."""
    centre, sd = (np.array(a, dtype=float) for a in np.broadcast_arrays(np.ravel(start), step, *args)[:2])
    rows, top = np.arange(len(centre)), np.empty(len(centre))
    for _ in range(_FEW_STEPS // 2):
        t = centre[rows, None] + sd[rows, None] * np.array([-0.5, 0, 0.5])
        left, top[rows], right = _evaluate(log_f, t, args, rows).T
        bend = np.clip(np.nan_to_num(4 * (2 * top[rows] - left - right)), 1 / 16, 1e4)
        move = np.clip(np.nan_to_num((right - left) / bend), -4, 4)
        centre[rows] += move * sd[rows]
        # Far from the peak, the curvature says little of its width.
        sd[rows] *= np.where(np.abs(move) * bend**0.5 < 3, bend**-0.5, np.maximum(bend**-0.5, 0.5))
        if not len(rows := rows[(np.abs(move) * bend**0.5 > 1) | (np.abs(np.log(bend)) > 1.5)]):
            break
    every, reach = np.arange(len(centre)), np.full(len(centre), np.arcsinh(depth / 4))
    span = Span(centre, 3 * sd, -reach, reach, top)
    is_lost = ~(_evaluate(log_f, span.at(np.array([0.0, 1.0]))[0], args, every).max(axis=1) < top - depth)
    if len(rows := np.union1d(rows, every[is_lost])):
        first, step = (np.broadcast_to(np.ravel(x), centre.shape)[rows] for x in (start, step))
        for field, found in zip(
            span, locate(log_f, first, step, [arg[rows] for arg in args], depth), strict=True
        ):
            field[rows] = found
    return span


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def integrate(
    log_f: LogDensity,
    start: Any,
    step: Any = 1.0,
    args: Sequence[Array] = (),
    tolerance: float = 1e-7,
    depth: float = DEPTH,
    sizes: Sequence[int] = POINTS,
) -> Integral:
    """Each density's mass over the whole line. The search for its peak begins at `start`.

    `tolerance` bounds the error of the rule with half the points; the full rule's is about its square.
    """
    span = (locate if depth >= DEPTH else _by_parabolas)(log_f, start, step, args, depth)
    log_mass, error = span.top.copy(), np.zeros_like(span.top)
    mean, sd = span.centre.copy(), span.width.copy()
    rows = np.flatnonzero(np.isfinite(span.top))
    for size in sizes:
        if not len(rows):
            break
        t, log_rate = Span(*(field[rows] for field in span)).at(np.linspace(0, 1, size))
        terms = _evaluate(log_f, t, args, rows) + log_rate
        largest = terms.max(axis=1)
        weights = np.exp(terms - largest[:, None])
        total = weights.sum(axis=1)
        log_mass[rows] = largest + np.log(total / (size - 1))
        error[rows] = np.abs(2 * weights[:, ::2].sum(axis=1) / total - 1)
        mean[rows] = (weights * t).sum(axis=1) / total
        sd[rows] = np.sqrt((weights * (t - mean[rows, None]) ** 2).sum(axis=1) / total)
        rows = rows[error[rows] > tolerance + 1e-15 * np.abs(largest)]
    return Integral(log_mass, error, mean, sd, span)


def nesting(ranges: Sequence[tuple[float, float]]) -> slice:
    """Puts one or two entries in the order outer, inner; applied again, it puts them back.

    A bounded entry goes outside a free one, because a location's marginal has a cusp and a scale's does not.
    """
    is_bounded = np.isfinite(ranges).any(axis=1)
    return slice(None, None, -1 if is_bounded[-1] > is_bounded[0] else 1)


def from_line(t: Any, low: float, high: float, math: Any = np) -> tuple[Any, Any]:
    """Map the whole line onto (low, high). Returns the values and the log of the map's slope."""
    if np.isfinite(low) and np.isfinite(high):
        log_share = -math.logaddexp(0.0, -t)
        return low + (high - low) * math.exp(log_share), np.log(high - low) + 2 * log_share - t
    if np.isfinite(low):
        return low + math.exp(t), t
    if np.isfinite(high):
        return high - math.exp(-t), -t
    return t, math.zeros_like(t)


def to_line(x: Any, low: float, high: float, math: Any = np) -> Any:
    """The inverse of `from_line`."""
    if not (np.isfinite(low) or np.isfinite(high)):
        return x
    above = math.log(x - low) if np.isfinite(low) else 0.0
    return above - math.log(high - x) if np.isfinite(high) else above
