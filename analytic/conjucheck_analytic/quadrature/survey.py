"""The search for all the mass of a density, before any grid is trusted."""

from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from conjucheck_analytic.quadrature.integrand import ImproperPosterior, Integrand
from conjucheck_analytic.quadrature.peaks import Peak, climb, distinct
from conjucheck_analytic.quadrature.polynomials import Indices, Mask
from conjucheck_analytic.quadrature.tails import Tail, follow_tails
from conjucheck_arguments import Array

_WORK = (2e8, 8e8, 8e8)
_MOST_POINTS = (40_000, 200_000, 200_000)
_MOST_KEPT = 500
_RADII = 48
_LOG_REACH = 30.0
_LOG_FARTHEST_PEAK = 150.0
_NARROWEST_RIDGE = 1e-7


class Spots(NamedTuple):
    """Points of known log density, each standing for a cell of these widths. A grid must agree with them."""

    points: Array
    logs: Array
    widths: Array

    def take(self, rows: Indices | Mask) -> "Spots":
        return Spots(*(field[rows] for field in self))

    @classmethod
    def joined(cls, parts: list["Spots"]) -> "Spots":
        return cls(*(np.concatenate(fields) for fields in zip(*parts, strict=True)))


class Survey(NamedTuple):
    peaks: list[Peak]
    """The heaviest first."""
    tails: list[Tail]
    spots: Spots
    outliers: Spots
    """The peaks and the points of the tails, which may matter to a moment though they have no mass."""


def search_budget(integrand: Integrand, has_one_peak: bool) -> int:
    """The points that one look around may take. It follows the stated cost, so that results repeat."""
    size = integrand.size
    least = 12 * 4**size
    most = 4 * least if has_one_peak else _MOST_POINTS[size - 1]
    return int(np.clip(_WORK[size - 1] / integrand.cost, least, most))


@np.errstate(all="ignore")
def survey(integrand: Integrand, hints: Array, budget: int) -> Survey:
    """`hints` (n, d) are places on the line where a peak may be."""
    size, rng = integrand.size, np.random.default_rng(0)
    climbs = int(np.clip(budget / (100 * size), 2, 100))
    hints = hints[np.isfinite(hints).all(axis=1)][: budget // 3]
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
    spots = []
    for _ in range(3):
        main = peaks[0]
        _require_no_flat_ridge(integrand, main)
        for axis in np.flatnonzero(integrand.is_mapped & (np.abs(main.place) > _LOG_FARTHEST_PEAK)):
            raise integrand.improper(int(axis), int(main.place[axis] > 0))
        tails = follow_tails(integrand, main)
        seen, starts = _look_around(integrand, main, trials, budget, climbs, rng)
        spots.append(seen)
        if len(starts):
            peaks = distinct(peaks + climb(integrand, starts, np.diag(main.widths / 4), integrand.is_mapped))
        # The tails and the rays are only telling from a peak that has much of the mass.
        if peaks[0].log_mass < main.log_mass + 3:
            break
    tops = [Spots(peak.place[None], np.array([peak.height]), 2.5 * peak.widths[None]) for peak in peaks]
    outliers = Spots.joined(tops + [_spots(main, tail.points, tail.logs) for tail in tails])
    return Survey(peaks, tails, Spots.joined([outliers, *spots]), outliers)


def _scattered(integrand: Integrand, count: int, rng: np.random.Generator) -> Array:
    """Points of every sign and size."""
    signs, sizes = rng.random((2, count, integrand.size))
    return np.copysign(np.where(integrand.is_mapped, 16 * sizes**1.5, 10 ** (10 * sizes - 3)), signs - 0.5)


def _spots(peak: Peak, points: Array, logs: Array) -> Spots:
    return Spots(points, logs, np.maximum(np.abs(points - peak.place) / 10, peak.widths))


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
) -> tuple[Spots, Array]:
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
        logs = np.nan_to_num(integrand(points.reshape(-1, size)), nan=-np.inf, neginf=-np.inf).reshape(
            len(points), -1
        )
        rises = np.diff(logs, axis=1)
        is_summit = (rises > 1e-6 * (1 + np.abs(logs[:, 1:]))) & ~(np.roll(rises, -1, axis=1) > 0)
        is_summit[:, -1] = rises[:, -1] > 1e-6 * (1 + np.abs(logs[:, -1]))
        summits.append(_spots(peak, points[:, 1:][is_summit], logs[:, 1:][is_summit]))
        spots = _spots(peak, points.reshape(-1, size), logs.ravel())
        spots = spots.take(spots.logs + np.log(spots.widths).sum(axis=1) > peak.log_mass - 35)
        seen.append(spots.take(rng.permutation(len(spots.logs))[:_MOST_KEPT]))
    found = Spots.joined(summits)
    order = np.argsort(-found.logs)
    # The foot of a narrow peak is low, so half of the starts are taken whatever their height.
    chosen = np.r_[order[: climbs // 2], rng.permutation(order[climbs // 2 :])[: climbs - climbs // 2]]
    return Spots.joined([*seen, found.take(order[:_MOST_KEPT])]), found.points[chosen]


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
