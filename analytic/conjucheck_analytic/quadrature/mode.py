"""The mode of a density in its entries' own units, which is not its peak on the line.

The climb starts from what a cubature has found. There is no mode if the density has a pole or a plateau,
rises without end along a tail, or is equally high at two places.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from conjucheck_analytic.quadrature.cubature import Cubature
from conjucheck_analytic.quadrature.integrand import Integrand
from conjucheck_analytic.quadrature.peaks import Peak, climb
from conjucheck_analytic.quadrature.polynomials import Mask
from conjucheck_arguments import Array

_MOST_STARTS = 8
_TIE = 1e-7
"""Log densities that are so close count as equal."""
_TOWARDS_BOUND = 20.0
"""A step on the line that stands for going all the way to a bound."""


class _UnboundedError(Exception):
    pass


@np.errstate(all="ignore")
def highest_point(cubature: Cubature, log_f: Callable[[Array], Array]) -> Array | None:
    """The search starts from the cubature's peaks. None if `log_f` is unbounded, or two places tie."""
    known = cubature.integrand

    def watched(x: Array) -> Array:
        logs = log_f(x)
        if np.any(logs == np.inf):
            raise _UnboundedError
        return logs

    integrand = Integrand(watched, known.names, known.ends, known.cost)
    integrand.limits = known.limits
    try:
        return _search(cubature, integrand)
    except _UnboundedError:
        return None


def _search(cubature: Cubature, integrand: Integrand) -> Array | None:
    def height(t: Array) -> Array:
        return integrand(t) - integrand.log_slopes(t).sum(axis=1)

    for tail in cubature.survey.tails:
        rows = tail.judged()[-2:]
        if len(rows) == 2 and np.diff(height(tail.points[rows]))[0] > 1e-3 * np.ptp(tail.log_distances[rows]):
            return None
    peaks = cubature.survey.peaks
    starts = peaks[:_MOST_STARTS] + cubature.summits(2)
    places, bases = np.array([peak.place for peak in starts]), np.array([peak.basis for peak in starts])
    # A bound may be higher than any peak of the mass.
    for tail in cubature.survey.tails:
        if (
            np.isfinite(integrand.ends[tail.axis][tail.side])
            and len(tail.logs) > 2
            and np.isfinite(tail.logs[2])
        ):
            places, bases = np.r_[places, tail.points[2:3]], np.r_[bases, bases[:1]]
    tops = climb(height, places, bases, integrand.is_mapped)
    highest = max((top.height for top in tops), default=np.inf)
    tops = [_sharpened(height, top, integrand.is_mapped) for top in tops if top.height > highest - 0.5]
    if not tops:
        return None
    best = max(tops, key=lambda top: top.height)
    points = integrand.from_line(np.array([top.place for top in tops if top.height > best.height - _TIE]))
    draws = cubature.from_normal(np.random.default_rng(0).standard_normal((16, cubature.size)))
    bulk = np.quantile(draws, [0.2, 0.8], axis=0)
    spread = np.ptp(bulk, axis=0)
    if np.any(np.ptp(points, axis=0) > 0.01 * spread):
        return None
    # A climb stops beside a pole, where the density halves on both sides within a few roundings.
    steps = np.diag(1e-14 * (np.abs(best.place) + np.where(integrand.is_mapped, 1, spread)))
    if np.any(np.maximum(height(best.place + steps), height(best.place - steps)) < best.height - 0.3):
        return None
    return _on_bounds(height, best, integrand, bulk)


def _sharpened(height: Callable[[Array], Array], top: Peak, is_log: Mask) -> Peak:
    """Multiplying the log density narrows its peak, and with it the steps of the climb."""

    def sharp(factor: float, t: Array) -> Array:
        return factor * (height(t) - top.height)

    place, basis = top.place, top.basis
    for factor in (1e4, 1e8):
        for peak in climb(partial(sharp, factor), place[None], basis / 100, is_log):
            place, basis = peak.place, peak.basis
    return Peak(place, height(place[None])[0], top.basis)


def _on_bounds(
    height: Callable[[Array], Array], top: Peak, integrand: Integrand, bulk: Array
) -> Array | None:
    """The peak, with each entry on its bound if the density is no lower there. None for a plateau."""
    point = integrand.from_line(top.place[None])[0]
    for axis, side in np.argwhere(np.isfinite(integrand.ends)):
        step = np.eye(integrand.size)[axis] * (2 * side - 1) * _TOWARDS_BOUND
        nearer = np.clip(top.place + step, *integrand.limits)
        if height(nearer[None])[0] > top.height - _TIE:
            if abs(point[axis] - integrand.ends[axis][side]) > 0.01 * np.ptp(bulk[:, axis]):
                return None
            point[axis] = integrand.ends[axis][side]
    free = np.flatnonzero(~np.any(point[:, None] == integrand.ends, axis=1))
    steps = np.diag(np.ptp(integrand.to_line(bulk), axis=0) / 100)[free]
    if np.any(height(top.place + np.r_[steps, -steps]) == top.height):
        return None
    # A climb that ran off along a funnel has found no top.
    return point if np.all(np.abs(top.place[integrand.is_mapped]) < 200) else None
