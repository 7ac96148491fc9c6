"""Newton's method from many starts at once, at whatever scale each peak turns out to have.

Each start keeps a basis, which it stretches until the log density has unit curvature along it. Gradients and
Hessians are finite differences over that basis, so a peak of any width is found without derivatives.
"""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from conjucheck_analytic.quadrature.polynomials import Indices, Mask
from conjucheck_arguments import Array

_MAX_STEPS = 60
_IDLE_STEPS = 5
"""A climb is given up after so many steps with no gain and no new size of basis."""
_SHORT = 0.1
"""The step of the gradient's differences, in standard deviations."""
_MULTIPLES = np.array([1 / 16, 1 / 3, 1.0, 4.0, 32.0])
"""Of Newton's step. All are tried, and the best is taken."""
_LONGEST_LOG_STEP = 4.0
"""Along an entry that is on a log scale."""
_LEVEL = 1e-12
"""A change of log density that is little more than rounding."""
_FLAT_RIDGE = 1e-10
"""A width, as a part of the length. Stretched much further, a basis loses the width to rounding."""


class Peak(NamedTuple):
    place: Array
    height: float
    basis: Array
    """Its columns are steps of one standard deviation, so the covariance is basis @ basis.T."""
    is_settled: bool = True
    """False for a kink, a plateau, or a climb that was still under way."""

    @property
    def log_mass(self) -> float:
        return self.height + np.linalg.slogdet(self.basis)[1]

    @property
    def sd(self) -> Array:
        return np.linalg.norm(self.basis, axis=1)

    @property
    def widths(self) -> Array:
        """Each entry's standard deviation given the others."""
        return 1 / np.linalg.norm(_inverse(self.basis), axis=0)

    def distance(self, points: Array) -> Array:
        return np.linalg.norm((points - self.place) @ _inverse(self.basis).T, axis=-1)


def _inverse(bases: Array) -> Array:
    """A direction of no width comes out very narrow, where a pseudo-inverse would leave it out."""
    sd = np.linalg.norm(bases, axis=-1, keepdims=True)
    left, lengths, right = np.linalg.svd(bases / sd)
    return right.mT @ (left / sd / np.maximum(lengths, np.finfo(np.float64).eps)[..., None, :]).mT


def _stencil(size: int) -> Array:
    """Steps along each axis and each pair of axes, and their opposites; then short ones for the gradient."""
    axes = np.eye(size)
    steps = np.array([*axes, *(a + b for a, b in combinations(axes, 2))])
    return np.vstack([steps, -steps, _SHORT * axes, -_SHORT * axes])


def _differences(rises: Array, size: int) -> tuple[Array, Array]:
    """The gradient and the negative Hessian, from the rises (n, steps) over the stencil."""
    forward, backward = np.split(rises[:, : -2 * size], 2, axis=1)
    bends = -(forward + backward)
    curvature = bends[:, :size, None] * np.eye(size)
    for pair, (i, j) in enumerate(combinations(range(size), 2), size):
        curvature[:, i, j] = curvature[:, j, i] = (bends[:, pair] - bends[:, i] - bends[:, j]) / 2
    return (rises[:, -2 * size : -size] - rises[:, -size:]) / (2 * _SHORT), curvature


@np.errstate(all="ignore")
def climb(
    log_f: Callable[..., Array], starts: Array, bases: Array, is_log: Mask, states: Indices | None = None
) -> list[Peak]:
    """The distinct peaks above the starts, the heaviest first. `bases` guesses the basis of each.

    The differences span a standard deviation, so they also cope with kinks and with rounding. With `states`,
    each start has a density of its own, and `log_f` also takes the state of each point.
    """
    size = starts.shape[1]
    places, heights = starts.copy(), log_f(starts) if states is None else log_f(starts, states)
    bases = bases + np.zeros((len(starts), size, size))
    offsets, rows = _stencil(size), np.flatnonzero(np.isfinite(heights))
    idle, extremes = np.zeros(len(starts)), np.full((len(starts), 2 * size), -np.inf)
    settled = np.zeros(len(starts), dtype=bool)
    longest = np.where(is_log, _LONGEST_LOG_STEP, 1e100)

    def at(moves: Array) -> Array:
        own = [] if states is None else [np.repeat(states[rows], moves.shape[1])]
        values = log_f((places[rows, None] + moves).reshape(-1, size), *own).reshape(moves.shape[:2])
        return np.where(np.isnan(values), -np.inf, values) - heights[rows, None]

    for _ in range(_MAX_STEPS):
        if not len(rows):
            break
        basis = bases[rows]
        near = offsets @ basis.mT
        rises = at(near)
        # Against a wall at 0, steps could shrink for ever. One too short to matter the other way ignores it.
        opposite = rises[:, (offsets[:, None] == -offsets).all(axis=2).argmax(axis=1)]
        rises = np.where(np.isneginf(rises) & (np.abs(opposite) < _LEVEL), -np.abs(opposite), rises)
        unit = np.maximum(1, 1e-7 * np.abs(heights[rows]))[:, None]
        gradient, curvature = _differences(np.clip(rises, -1e6 * unit, 1e6 * unit), size)
        bends, axes = np.linalg.eigh(curvature)
        bends = np.clip(np.abs(bends) / unit, 1e-2, 1e4)
        newton = basis @ axes @ ((gradient[:, None] @ axes)[:, 0] / (bends * unit))[..., None]
        far = _MULTIPLES[:, None] * newton.mT
        far /= np.maximum(1, np.abs(far / longest).max(axis=2, keepdims=True))
        moves, rises = np.concatenate([near, far], axis=1), np.hstack([rises, at(far)])
        gain = np.maximum(rises.max(axis=1), 0)
        places[rows] += np.where(gain[:, None] > 0, moves[np.arange(len(rows)), rises.argmax(axis=1)], 0)
        heights[rows] += gain
        # Half of a small correction, as a whole one can swing to and fro on a peak that is not quadratic.
        stretch = bends ** np.where((bends > 1 / 30) & (bends < 30), -1 / 3, -1 / 2)
        basis = basis @ axes * stretch[:, None]
        bases[rows] = basis / np.maximum(1, np.abs(basis / longest[:, None]).max(axis=1, keepdims=True))
        is_settled = settled[rows] = (gain < 0.02) & np.all((bends > 0.4) & (bends < 2.5), axis=1)
        # A kink or a plateau never settles, but its steps soon keep to sizes that they have had before.
        log_sd = np.log(np.linalg.norm(bases[rows], axis=2))
        is_new = np.any(np.c_[log_sd, -log_sd] > extremes[rows] + 1, axis=1)
        extremes[rows] = np.maximum(extremes[rows], np.c_[log_sd, -log_sd])
        idle[rows] = np.where(is_new | (gain > 1e-3), 0, idle[rows] + 1)
        is_lost = (idle[rows] > _IDLE_STEPS) | (log_sd.min(axis=1) < -140)
        narrowest = np.linalg.svdvals(bases[rows] / np.exp(log_sd)[..., None])[:, -1]
        is_lost |= (gain < 0.02) & (narrowest < _FLAT_RIDGE)
        is_following = _is_following(places[rows], heights[rows], bases[rows], places, heights)
        is_following &= states is None
        heights[rows[is_following & ~is_settled]] = -np.inf
        rows = rows[~(is_settled | is_lost | is_following)]
    found = np.flatnonzero(np.isfinite(heights))
    return distinct([Peak(places[row], heights[row], bases[row], settled[row]) for row in found])


def _is_following(places: Array, heights: Array, bases: Array, others: Array, other_heights: Array) -> Mask:
    """Whether a start that is a little higher already lies within half a step."""
    gaps = _inverse(bases) @ (others.T - places[..., None])
    lead = other_heights - heights[:, None]
    return np.any((np.linalg.norm(gaps, axis=1) < 0.5) & (lead > 0) & (lead < 1), axis=1)


def distinct(peaks: list[Peak]) -> list[Peak]:
    """Those with no higher one within their own width, the heaviest first."""
    kept: list[Peak] = []
    for peak in sorted(peaks, key=lambda peak: -peak.height):
        near = peak.distance(np.reshape([other.place for other in kept], (-1, len(peak.place)))) < 1
        # A narrow peak may stand on top of a wide one.
        if not any(kept[k].distance(peak.place) < 3 for k in np.flatnonzero(near)):
            kept.append(peak)
    # A climb that has not settled tells little about the mass, unless it got highest.
    return sorted(kept, key=lambda peak: (not (peak.is_settled or peak is kept[0]), -peak.log_mass))
