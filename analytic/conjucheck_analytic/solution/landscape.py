"""Whether the moments of a function diverge where no sample goes: far in a tail, or at a pole.

Rays leave a few draws for the ends of the support, and `divergence` judges the tail along each. Where a
divisor in f changes sign between two points of a ray, f may have a pole, |f| ∝ distance^−r. The k-th moment
then diverges if k · r ≥ 1, unless the density vanishes there.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from conjucheck_analytic.distributions.base import Support
from conjucheck_analytic.distributions.bayes_net import BayesNet, Points
from conjucheck_analytic.quadrature.divergence import STEPS, follow
from conjucheck_analytic.quadrature.polynomials import Indices, Mask
from conjucheck_arguments import Array

OfPoints = Callable[[Points], Array]

_BUDGET = 2**23
"""The floats of all the rays' points and values, within these bounds on the rays."""
_LEAST_RAYS, _MOST_RAYS = 8, 512
_NEAR_ROOT = np.array([-1e-8, -1e-11, 1e-8, 1e-11])
"""Distances in s, on either side. The density is level over them, and rounding does not yet show."""
_HALVINGS = 46


@dataclass(frozen=True)
class Landscape:
    """The posterior's density up to a constant, which holds however far out, and its variables' supports."""

    supports: Mapping[str, Support]
    log_density: OfPoints

    @np.errstate(all="ignore")
    def divergence(
        self, net: BayesNet, f: OfPoints, divisors: Sequence[OfPoints], width: int
    ) -> tuple[Array, Mask]:
        """Two arrays (2, entries), for the mean and the mean square of f under `net`, the posterior.

        The first is ±inf if the moment diverges, NaN if it is undefined or is made where f overflows, and
        else 0. The second says that it is made beyond the reach of a sample, though not of quadrature.
        `divisors` give columns at whose zeros f may have poles. `width` is the entries that f computes.
        """
        rng = np.random.default_rng(0)
        entries = f(net.sample(1, rng)).size
        width = max(width, entries) + sum(each.size for each in self.supports.values())
        count = int(np.clip(_BUDGET / len(STEPS) / width, _LEAST_RAYS, _MOST_RAYS))
        rays = _Rays(self, net, count, rng)

        def mass_at(which: Indices, steps: Array) -> tuple[Points, Array]:
            points, log_slopes = rays.at(which, steps)
            logs = self.log_density(points) + log_slopes
            return points, np.where(np.isfinite(logs), logs, np.nan).reshape(steps.shape)

        def along(which: Indices, steps: Array) -> tuple[Array, Array]:
            points, logs = mass_at(which, steps)
            return logs, f(points).reshape(*steps.shape, entries).astype(float)

        tails = follow(along, count, lambda starts: np.nanmin(starts[rays.is_draw], initial=np.inf), (1, 2))
        diverges, is_unknown = tails.diverges, tails.is_lost
        for name in (name for name, each in self.supports.items() if each.discrete and divisors):
            # A count may be the divisor itself, and 0 the rarest of its values.
            points = {**rays.draws, name: np.zeros_like(rays.draws[name])}
            values = f(points).reshape(count, entries)[np.isfinite(self.log_density(points))]
            diverges |= np.array([(values == end).any(axis=0) for end in (-np.inf, np.inf)])
        for divisor in divisors:
            most = int(np.clip(_BUDGET / _HALVINGS / width, _LEAST_RAYS, None))
            which, roots, is_all = _roots(
                rays, divisor, *mass_at(np.arange(count), np.tile(STEPS, (count, 1))), most
            )
            if len(which):
                poles = _poles(*along(which, roots[:, None] + _NEAR_ROOT))
                diverges |= poles
                is_unknown |= poles.any(axis=(1, 2))[:, None] & (not is_all)
        (below, above), squares = diverges[0], diverges.any(axis=(0, 1))
        value = np.stack(
            [np.where(above, np.inf, 0) - np.where(below, np.inf, 0), np.where(squares, np.inf, 0)]
        )
        return np.where(is_unknown & (value == 0), np.nan, value), tails.is_far


class _Rays:
    """Each entry is t = start + rate · s on a line, of which a log, a logit or a sinh gives its value.

    Half of the rays start at draws. The others start wide of them, since a tail may be heavy only where
    another variable is unusual, as that of an inverse gamma is where its shape is below 1.
    """

    def __init__(self, landscape: Landscape, net: BayesNet, count: int, rng: np.random.Generator) -> None:
        self._supports, self.draws = landscape.supports, net.sample(count, rng)
        self.is_draw = np.arange(count) % 2 == 0
        self._lines: dict[str, tuple[Array, ...]] = {}
        self._simplices = {
            name for name, each in net.conditionals.items() if each.constraint == "sum"
            and np.all(self.draws[name] >= 0)
        }  # fmt: skip
        share = rng.choice([0.6, min(1.5 / len(self._supports), 0.6)], count)
        for name, support in self._supports.items():
            if not support.is_box and name not in self._simplices:
                continue
            x = self.draws[name].reshape(count, -1)
            low, high = (np.broadcast_to(end, support.shape).ravel() for end in (support.low, support.high))
            if name in self._simplices:
                low, high = np.zeros(support.size), np.full(support.size, np.inf)
            low, high = low - support.discrete / 2, high + support.discrete / 2
            centre = np.median(x, axis=0)
            scale = np.median(np.abs(x - centre), axis=0) + support.discrete + np.spacing(np.abs(centre))
            has_low, has_high = np.isfinite(low), np.isfinite(high)
            bounded = np.where(has_low, np.log(x - low), 0) - np.where(has_high, np.log(high - x), 0)
            start = np.where(has_low | has_high, bounded, np.arcsinh((x - centre) / scale))
            # A variance and its sd, or a scale and what it scales, must be able to move in step.
            rate = rng.choice([1, 1, 1, 2], count) * (rng.random(count) < share)
            is_moved = (rng.random((count, 1)) < 0.3) | (
                np.arange(support.size) == rng.integers(support.size, size=(count, 1))
            )
            rate = rate[:, None] * is_moved * rng.choice([-1, 1], x.shape)
            is_wide = (~self.is_draw & (rng.random(count) < 0.6))[:, None] & (rate == 0)
            start = start + is_wide * rng.choice([1, 3], (count, 1)) * rng.normal(size=x.shape)
            self._lines[name] = start, rate, low, high, centre, scale

    def at(self, which: Indices, steps: Array) -> tuple[Points, Array]:
        """The points at `steps` (ray, step) of these rays, and the log of dx/dt there."""
        rows, s = np.repeat(which, steps.shape[1]), steps.reshape(-1, 1)
        points, log_slopes = {name: x[rows] for name, x in self.draws.items()}, np.zeros(len(rows))
        for name, (start, rate, low, high, centre, scale) in self._lines.items():
            t, has_low, has_high = start[rows] + rate[rows] * s, np.isfinite(low), np.isfinite(high)
            x = np.select(
                [has_low & has_high, has_low, has_high],
                [low + (high - low) * expit(t), low + np.exp(t), high - np.exp(-t)],
                centre + scale * np.sinh(t),
            ).reshape(points[name].shape)
            if self._supports[name].discrete:
                x = np.round(np.clip(x, -(2.0**52), 2.0**52))
            points[name] = x / x.sum(axis=-1, keepdims=True) if name in self._simplices else x
            # From the value as it was rounded, so that the slope and the density agree.
            x = points[name].reshape(t.shape)
            gaps = np.where(has_low, x - low, 1) * np.where(has_high, high - x, 1)
            log_slopes += np.log(np.where(has_low | has_high, gaps, np.hypot(x - centre, scale))).sum(axis=1)
        return points, log_slopes


def _roots(
    rays: _Rays, divisors: OfPoints, points: Points, logs: Array, most: int
) -> tuple[Indices, Array, bool]:
    """Rays, the steps on them at which a divisor is 0, and whether every divisor that has a root is there."""
    signs = np.where(np.isfinite(logs)[..., None], np.sign(divisors(points)).reshape(*logs.shape, -1), 0)
    # The nearest roots come first. A few of each divisor show the signs that f takes there.
    column, step, ray = np.nonzero((signs[:, 1:] * signs[:, :-1] < 0).T)
    turn = np.arange(len(column)) - np.searchsorted(column, column)
    kept = np.argsort(turn, kind="stable")[: min(most, np.count_nonzero(turn < 4))]
    column, step, ray = column[kept], step[kept], ray[kept]
    low = STEPS[step]
    for halving in range(_HALVINGS if len(ray) else 0):
        middle = low + 0.5 ** (halving + 1)
        found = divisors(rays.at(ray, middle[:, None])[0])[np.arange(len(ray)), column]
        low = np.where(np.sign(found) == signs[ray, step, column], middle, low)
    return ray, low, bool(np.count_nonzero(turn == 0) <= most)


def _poles(logs: Array, values: Array) -> Mask:
    """(moment, sign, entry), from the axes (root, distance, entry)."""
    far, near = np.abs(_NEAR_ROOT[:2])
    growth = np.log(np.abs(values[:, 1::2] / values[:, ::2])) / np.log(far / near)
    # The density may vanish at the root. Its power is a whole number or near one, so noise is rounded off.
    vanishing = np.maximum(np.round((logs[:, ::2] - logs[:, 1::2])[..., None] / np.log(far / near), 1), 0)
    sides = [values[:, 1::2] < 0, values[:, 1::2] > 0]
    grows = [np.isfinite(growth) & (power * growth - vanishing > 0.98) for power in (1, 2)]
    return np.array([[(each & side).any(axis=(0, 1)) for side in sides] for each in grows])
