"""How fast a density falls far out along each axis, and how far out it can be computed."""

from typing import NamedTuple

import numpy as np

from conjucheck_analytic.quadrature.integrand import Integrand
from conjucheck_analytic.quadrature.peaks import Peak
from conjucheck_analytic.quadrature.polynomials import Indices
from conjucheck_arguments import Array

_LOG_DISTANCES = np.array([2.0, 4, 8, 12, 16, 20, 24, 28, 32, 40, 48, 64, 96, 128, 256, 512, 640])
_FARTHEST_JUDGED = 128
"""Past this squares overflow, and a density may vanish for that reason alone."""
_NEAREST_JUDGED = 12
_JITTER = 1e-4
FLAT = 5e-4
"""A tail that falls by no more than this power has no finite integral."""


class Tail(NamedTuple):
    axis: int
    side: int
    points: Array
    log_distances: Array
    logs: Array
    """The log density at the points."""
    log_masses: Array
    """The same for each unit of log distance."""

    def judged(self) -> Indices:
        """The last few points that tell the tail's power; none if the density has vanished before."""
        rows = np.flatnonzero(self.log_distances <= _FARTHEST_JUDGED)
        is_long = len(rows) and self.log_distances[rows[-1]] >= _NEAREST_JUDGED
        return rows[-4:] if is_long and self.logs[rows[-1]] > -np.inf else rows[:0]

    def power(self, log_factors: Array | float = 0.0) -> Array:
        """The power of the distance by which the mass falls, once multiplied by factors (points, m)."""
        terms = self.log_masses[:, None] + log_factors
        powers = np.full(terms.shape[1], np.inf)
        for k in self.judged()[1:]:
            with np.errstate(invalid="ignore"):
                fall = (terms[k - 1] - terms[k]) / (self.log_distances[k] - self.log_distances[k - 1])
            powers = np.where(terms[k] == -np.inf, np.inf, np.where(np.isfinite(fall), fall, powers))
        return powers


def follow_tails(integrand: Integrand, peak: Peak) -> list[Tail]:
    """Narrows the integrand's limits to where it can be computed, and refuses one that is improper."""
    tails = [_follow(integrand, peak, axis, side) for axis in range(integrand.size) for side in (0, 1)]
    # From a peak that has drifted far along a level tail, the way back looks level too.
    for tail in sorted(tails, key=lambda tail: tail.side != (peak.place[tail.axis] > 0)):
        if tail.power()[0] <= FLAT:
            raise integrand.improper(tail.axis, tail.side)
    return tails


@np.errstate(all="ignore")
def _follow(integrand: Integrand, peak: Peak, axis: int, side: int) -> Tail:
    # Off the peak, since a line through it may run down the neck of a funnel.
    start = peak.place + peak.widths * np.array([0.37, -0.23, 0.13])[: integrand.size]
    start[axis] = peak.place[axis]
    is_log = integrand.is_mapped[axis]

    def points_at(log_distances: Array) -> Array:
        distances = log_distances if is_log else peak.sd[axis] * np.exp(log_distances)
        return start + np.outer(distances * (2 * side - 1), np.eye(integrand.size)[axis])

    logs: list[float] = []
    for log_distance in _LOG_DISTANCES:
        before, value, after = integrand(points_at(log_distance + _JITTER * np.array([-1.0, 0.0, 1.0])))
        is_noisy = abs(before - 2 * value + after) > 0.02 + 1e-4 * abs(value - peak.height)
        if value < peak.height - 1e30 and log_distance <= _FARTHEST_JUDGED:
            logs.append(-np.inf)
            break
        if not np.isfinite(value) or is_noisy:
            if logs and np.isfinite(limit := points_at(_LOG_DISTANCES[len(logs) - 1 :])[0, axis]):
                integrand.limits[side, axis] = limit
            break
        logs.append(value)
    reached = _LOG_DISTANCES[: len(logs)]
    return Tail(
        axis, side, points_at(reached), reached, np.array(logs), logs + (0 if is_log else 1) * reached
    )
