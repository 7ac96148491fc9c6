"""The search for all the mass of a density, before any box is trusted, and the coordinates that suit it.

Newton's method climbs from the hints and from points of every size. From the main peak, probes along each
axis find the power by which the tails fall, and rays in many directions look for other peaks. The points
seen on the way are kept, so that the boxes can be checked against them.
"""

from dataclasses import dataclass
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from conjucheck_analytic.quadrature.integrand import ImproperPosterior, Integrand
from conjucheck_analytic.quadrature.peaks import Peak, climb, distinct
from conjucheck_analytic.quadrature.polynomials import Indices, Mask
from conjucheck_arguments import Array

FLAT_POWER = 5e-4
"""A tail that falls by no more than this power has no finite integral."""

_SEARCH_WORK, _MOST_SEARCHED = (2e8, 8e8, 8e8), (40_000, 200_000, 200_000)
"""The operations and the points of one look around, for one, two and three entries."""
_MOST_KEPT = 500
"""Of the points that a bundle of rays has seen."""
_RADII = 48
"""The points on a ray in a random direction."""
_LOG_REACH = 30.0
"""How far a ray goes along an entry that is on a log scale."""
_LOG_FARTHEST_PEAK = 150.0
"""A climb that gets so far on a log scale has run off to a bound."""
_NARROWEST_RIDGE = 1e-7
"""Width over length. The square of less is lost to rounding, so such a ridge may be flat."""

_LOG_DISTANCES = np.array([2.0, 4, 8, 12, 16, 20, 24, 28, 32, 40, 48, 64, 96, 128, 256, 512, 640])
"""Where a tail is probed."""
_NEAREST_JUDGED, _FARTHEST_JUDGED = 12, 128
"""Those that tell its power. Farther out squares overflow, and a density may vanish for that reason alone."""
_JITTER = 1e-4
"""Probes this close together show whether the density has turned to noise."""

_WORTH_SHEARING = 0.5
"""An entry is sheared if the earlier ones leave less than this share of its sd."""
_DEPTH = 35.0
"""A point with so much less log mass than the main peak does not matter."""
_BULK = 7.0
"""An entry with a known break within so many sds is not sheared."""
_HEAVY_POWER = 30.0
"""A tail that falls by a lesser power is heavy."""
_FIRST_DEPTH = 26.0
"""The first box ends where the log density has fallen by so much."""


class KnownPoints(NamedTuple):
    """Points of known log density, which the boxes must agree with. Each stands for a cell of its widths."""

    points: Array
    logs: Array
    widths: Array

    def take(self, rows: Indices | Mask) -> "KnownPoints":
        return KnownPoints(*(field[rows] for field in self))

    @classmethod
    def joined(cls, parts: list["KnownPoints"]) -> "KnownPoints":
        return cls(*(np.concatenate(fields) for fields in zip(*parts, strict=True)))


class Tail(NamedTuple):
    """Probes from the main peak along one axis: downwards if `side` is 0, and upwards if it is 1."""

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


class Survey(NamedTuple):
    peaks: list[Peak]
    """The heaviest first."""
    tails: list[Tail]
    known: KnownPoints
    outliers: KnownPoints
    """The peaks and the points of the tails, which may matter to a moment though they have no mass."""


def search_budget(integrand: Integrand, has_one_peak: bool) -> int:
    """The points that one look around may take. It follows the stated cost, so that results repeat."""
    size = integrand.size
    least = 12 * 4**size
    most = 4 * least if has_one_peak else _MOST_SEARCHED[size - 1]
    return int(np.clip(_SEARCH_WORK[size - 1] / integrand.cost, least, most))


@np.errstate(all="ignore")
def survey(integrand: Integrand, hints: Array, budget: int, given: KnownPoints | None = None) -> Survey:
    """`hints` (n, d) are places on the line where a peak may be. `budget` is from `search_budget`.

    `given` are points that another search has found. A width of NaN is not known.
    """
    size, rng = integrand.size, np.random.default_rng(0)
    climbs = int(np.clip(budget / (100 * size), 2, 100))
    hints = hints[np.isfinite(hints).all(axis=1)][: budget // 3]
    if given:
        given = given.take(np.isfinite(given.points).all(axis=1) & ~np.isnan(given.logs))
        hints = np.r_[hints, given.points[np.argsort(-given.logs)[:1]]]
    trials = np.vstack([hints, np.zeros(size), _scattered(integrand, min(budget // 3, 300 * size**2), rng)])
    logs = integrand(trials)
    if not np.isfinite(logs).any():
        # The support may be a small part of the intervals.
        trials = _scattered(integrand, budget, rng)
        logs = integrand(trials)
    if not np.isfinite(logs).any():
        raise ValueError(
            f"the posterior of {', '.join(integrand.names)} is zero, or cannot be computed, at all of "
            f"{len(trials):,} points tried. The data may be impossible under this model"
        )
    trials, logs = trials[np.isfinite(logs)], logs[np.isfinite(logs)]
    best = trials[np.argsort(-logs)[: min(climbs // 2, 8)]]
    steps = np.where(integrand.is_mapped, 0.3, 0.1 * np.abs(best) + 1e-3)
    peaks = climb(integrand, best, steps[:, None] * np.eye(size), integrand.is_mapped)
    if not peaks:
        # An inner integral is checked more closely when it is asked for few points.
        raise ValueError(
            f"the density cannot be computed near {integrand.place(best[0])}, where it seems highest"
        )
    known = []
    for _ in range(3):
        main = peaks[0]
        _require_no_flat_ridge(integrand, main)
        for axis in np.flatnonzero(integrand.is_mapped & (np.abs(main.place) > _LOG_FARTHEST_PEAK)):
            raise integrand.improper(int(axis), int(main.place[axis] > 0))
        tails = _follow_tails(integrand, main)
        seen, starts = _look_around(integrand, main, trials, budget, climbs, rng)
        known.append(seen)
        if len(starts):
            peaks = distinct(peaks + climb(integrand, starts, np.diag(main.widths / 4), integrand.is_mapped))
        # The tails and the rays are only telling from a peak that has much of the mass.
        if peaks[0].log_mass < main.log_mass + 3:
            break
    tops = [KnownPoints(peak.place[None], np.array([peak.height]), 2.5 * peak.widths[None]) for peak in peaks]
    outliers = KnownPoints.joined(tops + [_seen_from(main, tail.points, tail.logs) for tail in tails])
    if given:
        widths = np.where(np.isnan(given.widths), peaks[0].widths, given.widths)
        known.append(given._replace(widths=widths))
        # A tail may have turned to noise on its way to another peak.
        far = given.points[given.logs + np.log(widths).sum(axis=1) > peaks[0].log_mass - _DEPTH]
        for side, (pick, step) in enumerate(((np.min, -1), (np.max, 1))):
            integrand.limits[side] = pick(np.vstack([integrand.limits[side], far + step]), axis=0)
    return Survey(peaks, tails, KnownPoints.joined([outliers, *known]), outliers)


def _scattered(integrand: Integrand, count: int, rng: np.random.Generator) -> Array:
    """Points of every sign and size."""
    signs, sizes = rng.random((2, count, integrand.size))
    return np.copysign(np.where(integrand.is_mapped, 16 * sizes**1.5, 10 ** (10 * sizes - 3)), signs - 0.5)


def _seen_from(peak: Peak, points: Array, logs: Array) -> KnownPoints:
    return KnownPoints(points, logs, np.maximum(np.abs(points - peak.place) / 10, peak.widths))


def _require_no_flat_ridge(integrand: Integrand, peak: Peak) -> None:
    tied = [
        name
        for name, ratio in zip(integrand.names, peak.widths / peak.sd, strict=True)
        if ratio < _NARROWEST_RIDGE
    ]
    if len(tied) > 1:
        raise ImproperPosterior(
            f"the posterior is improper, or as good as: it is flat along a combination of "
            f"{' and '.join(tied)} for over {1 / _NARROWEST_RIDGE:g} times its width. Give them proper priors"
        )


def _look_around(
    integrand: Integrand, peak: Peak, trials: Array, budget: int, climbs: int, rng: np.random.Generator
) -> tuple[KnownPoints, Array]:
    """What is seen from a peak, and the places where the density rises away from it, towards another."""
    size = integrand.size
    # Symmetries put peaks on the axes and the diagonals, and at mirror images.
    straight = np.array([step for step in product((-1.0, 0.0, 1.0), repeat=size) if any(step)])
    bundles = [
        _rays(integrand, peak, straight, max(budget // (3 if size > 1 else 1) // len(straight), 4), rng)
    ]
    if size > 1:
        directions = rng.standard_normal((max(2 * budget // 3 // _RADII, 1), size))
        directions[::2] = directions[::2] @ peak.basis.T
        bundles.append(_rays(integrand, peak, directions, _RADII, rng))
    images = np.array([*permutations(peak.place)])[:, None] * np.array([*product((1, -1), repeat=size)])
    singles = np.vstack([images.reshape(-1, size), trials[: budget // 4]])
    bundles.append(np.stack([singles + (peak.place - singles) / 20, singles], axis=1))

    seen, summits = [], []
    for points in bundles:
        logs = integrand(points.reshape(-1, size)).reshape(len(points), -1)
        logs[np.isnan(logs)] = -np.inf
        rises = np.diff(logs, axis=1)
        is_summit = (rises > 1e-6 * (1 + np.abs(logs[:, 1:]))) & ~(np.roll(rises, -1, axis=1) > 0)
        is_summit[:, -1] = rises[:, -1] > 1e-6 * (1 + np.abs(logs[:, -1]))
        summits.append(_seen_from(peak, points[:, 1:][is_summit], logs[:, 1:][is_summit]))
        known = _seen_from(peak, points.reshape(-1, size), logs.ravel())
        known = known.take(known.logs + np.log(known.widths).sum(axis=1) > peak.log_mass - _DEPTH)
        seen.append(known.take(rng.permutation(len(known.logs))[:_MOST_KEPT]))
    found = KnownPoints.joined(summits)
    order = np.argsort(-found.logs)
    # The foot of a narrow peak is low, so half of the starts are taken whatever their height.
    chosen = np.r_[order[: climbs // 2], rng.permutation(order[climbs // 2 :])[: climbs - climbs // 2]]
    return KnownPoints.joined([*seen, found.take(order[:_MOST_KEPT])]), found.points[chosen]


def _rays(integrand: Integrand, peak: Peak, directions: Array, count: int, rng: np.random.Generator) -> Array:
    """(ray, point, d): from one standard deviation to a million."""
    reach = np.where(
        integrand.is_mapped, _LOG_REACH, np.maximum(1e6 * peak.sd, 10 * np.abs(peak.place) + 1e3)
    )
    first = 1 / peak.distance(peak.place + directions * peak.sd.max()) * peak.sd.max()
    last = np.min(reach / np.abs(directions), axis=1)
    fractions = (np.arange(count) + rng.random((len(directions), 1))) / count
    # Other peaks lie near more often than far.
    fractions = (fractions + fractions**4) / 2
    radii = np.minimum(first, last / 30)[:, None] ** (1 - fractions) * last[:, None] ** fractions
    return peak.place + radii[..., None] * directions[:, None]


def _follow_tails(integrand: Integrand, peak: Peak) -> list[Tail]:
    """Narrows the integrand's limits to where it can be computed, and refuses one that is improper."""
    tails = [_follow_tail(integrand, peak, axis, side) for axis in range(integrand.size) for side in (0, 1)]
    # From a peak that has drifted far along a level tail, the way back looks level too.
    for tail in sorted(tails, key=lambda tail: tail.side != (peak.place[tail.axis] > 0)):
        if tail.power()[0] <= FLAT_POWER:
            raise integrand.improper(tail.axis, tail.side)
    return tails


@np.errstate(all="ignore")
def _follow_tail(integrand: Integrand, peak: Peak, axis: int, side: int) -> Tail:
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


@dataclass(frozen=True)
class Frame:
    """The boxes' coordinates u: centred on the main peak, rid of strong correlation, and short in the tails.

        t = centre + shear @ (scale · sinh(u))

    The shear is lower triangular, so that each entry depends only on the earlier ones.
    """

    centre: Array
    shear: Array
    scale: Array
    sd: Array
    """The width of the main peak along each column of the shear."""
    bulk: Array
    """Two rows: the corners, in u, of a box around the main peak."""

    def to_line(self, u: Array) -> Array:
        size = u.shape[1]
        return self.centre[:size] + (self.scale[:size] * np.sinh(u)) @ self.shear[:size, :size].T

    def from_line(self, t: Array) -> Array:
        """Like `to_line`, this also takes the first few entries alone."""
        size = t.shape[1]
        offsets = solve_triangular(
            self.shear[:size, :size], (t - self.centre[:size]).T, lower=True, check_finite=False
        )
        return np.arcsinh(offsets.T / self.scale[:size])

    def log_slopes(self, u: Array) -> Array:
        return np.log(self.scale[: u.shape[1]] / 2) + np.logaddexp(u, -u)

    def along(self, axis: int, t: Array) -> Array:
        """u from t, for an entry that is not sheared."""
        return np.arcsinh((t - self.centre[axis]) / self.scale[axis])

    def is_sheared(self, axis: int) -> bool:
        return bool(self.shear[axis, :axis].any())


@np.errstate(all="ignore")
def frame_of(integrand: Integrand, found: Survey) -> Frame:
    peak, size = found.peaks[0], integrand.size
    root = np.linalg.qr(peak.basis.T, mode="r").T
    root = root * np.sign(np.diag(root))
    # A shear would turn kinks and walls askew, so weak correlation is left as it is.
    is_sheared = np.diag(root) < _WORTH_SHEARING * peak.sd
    for axis, breaks in enumerate(integrand.breaks):
        places = integrand.to_line(np.outer(breaks, np.ones(size)))[:, axis]
        is_sheared[axis] &= not np.any(np.abs(places - peak.place[axis]) < _BULK * peak.sd[axis])
    residuals = solve_triangular(root / np.diag(root), np.eye(size), lower=True)
    shear = solve_triangular(np.where(is_sheared[:, None], residuals, np.eye(size)), np.eye(size), lower=True)
    basis = solve_triangular(shear, peak.basis, lower=True)
    sd = np.linalg.norm(basis, axis=1)
    # A step of one sd in each coordinate, with the others following as they are most likely to.
    steps = (basis / sd[:, None]) @ peak.basis.T
    to_shoulder, to_foot = _falls(integrand, peak.place, peak.height, np.vstack([-steps, steps]))
    width = to_shoulder.reshape(2, size).max(axis=0) / 2
    powers = np.array(
        [min(tail.power()[0] for tail in found.tails if tail.axis == axis) for axis in range(size)]
    )
    # Where no tail is heavy the map stays all but linear, as the log density is then nearest a polynomial.
    stretch = np.where(~integrand.is_mapped & (powers < _HEAVY_POWER), 3.0, 300.0)
    reach = np.minimum(to_foot.reshape(2, size) / width, 12) * [[-1], [1]]
    return Frame(peak.place, shear, stretch * width * sd, width * sd, np.arcsinh(reach / stretch))


def _falls(integrand: Integrand, centre: Array, height: float, steps: Array) -> tuple[Array, Array]:
    """How many of each step it takes for the log density to fall by 2, and by the depth of the first box."""
    to_shoulder, to_foot = np.full((2, len(steps)), np.inf)
    for multiple in 2.2 * 1.5 ** np.arange(90):
        rows = np.flatnonzero((to_foot == np.inf) & (multiple < 6 * to_shoulder))
        if not len(rows):
            break
        falls = height - integrand(centre + multiple * steps[rows])
        for reached, depth in ((to_shoulder, 2.0), (to_foot, _FIRST_DEPTH)):
            reached[rows] = np.where(falls < depth, reached[rows], np.minimum(reached[rows], multiple))
    return np.minimum(to_shoulder, multiple), to_foot
