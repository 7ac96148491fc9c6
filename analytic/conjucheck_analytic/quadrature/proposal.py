"""The proposal of importance sampling: a mixture with a transport for each mode, which learns from its weights.

    q(x) = Σ_modes share · (transport of a Normal + a little of a Student t + a little of an affine Student t)

The two heavy parts keep the weights bounded where a transport is wrong (Hesterberg 1995). Each round draws
from q, and fits each mode's transport to its own weighted points (Cappé and others 2008). While few points
carry the weight, the weights are raised to a power below 1, so that q moves in steps that the points support.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import gammaincinv, logsumexp, ndtri, softmax

from conjucheck_analytic.distributions.continuous import log_student
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_analytic.quadrature.peaks import Peak
from conjucheck_analytic.quadrature.transport import Transport, effective_size
from conjucheck_arguments import Array

LogDensity = Callable[[Array], Array]
"""At rows of points on the line; −inf where there is no mass."""

_SHARES = np.array([14, 1, 1]) / 16
"""Of a mode's three parts. Multiples of a power of two keep the balance of Sobol's points."""
_DEGREES = (np.inf, 6.0, 2.0)
_POWERS = 2.0 ** np.arange(0, -40, -0.25)
_MOST_ROUNDS, _PATIENCE = 40, 4
_GOOD = 0.7
"""Of effective to all points. The heavy parts alone cost up to an eighth."""
_NEGLIGIBLE = 1e-7
"""A mode with a smaller share of the mass is dropped."""


def sobol(n: int, size: int, rng: np.random.Generator) -> Array:
    """The first n points of one scrambling, strictly inside the cube."""
    return scipy.stats.qmc.Sobol(size, bits=52, rng=rng).random(n) + 2.0**-54


@dataclass(frozen=True)
class Mode:
    share: float
    curved: Transport
    affine: Transport

    @classmethod
    def at(cls, peak: Peak, share: float) -> "Mode":
        """Laplace's approximation, a little widened."""
        transport = Transport(peak.place, 1.1 * peak.basis)
        return cls(share, transport, transport)

    def place(self, cube: Array) -> Array:
        """The first column picks a part, and what is left of it sets a Student t's radius."""
        x, z, start = np.empty((len(cube), cube.shape[1] - 1)), ndtri(cube[:, 1:]), 0.0
        for share, df, transport in zip(
            _SHARES, _DEGREES, (self.curved, self.curved, self.affine), strict=True
        ):
            rows = (cube[:, 0] >= start) & (cube[:, 0] < start + share)
            within = np.clip((cube[rows, :1] - start) / share, 1e-12, 1 - 1e-12)
            stretch = 1 if np.isinf(df) else np.sqrt(df / 2 / gammaincinv(df / 2, within))
            x[rows], start = transport.from_normal(z[rows] * stretch), start + share
        return x

    @np.errstate(all="ignore")
    def logpdf(self, x: Array) -> Array:
        (z, log_slope), (white, log_volume) = self.curved.to_normal(x), self.affine.to_normal(x)
        squares, size = np.einsum("ij,ij->i", z, z), x.shape[1]
        parts = [
            -(squares + size * LOG_2PI) / 2 - log_slope,
            log_student(np.log(squares) / 2, _DEGREES[1], size) - log_slope,
            log_student(np.log(np.einsum("ij,ij->i", white, white)) / 2, _DEGREES[2], size) - log_volume,
        ]
        return np.logaddexp.reduce(np.fmax(parts, -np.inf) + np.log(_SHARES)[:, None])


@dataclass(frozen=True)
class Proposal:
    modes: Sequence[Mode]
    efficiency: float = 0.0
    """The effective points for each one drawn, as far as that has been measured."""
    log_mass: float = np.nan
    """A first estimate of the integral."""

    @property
    def size(self) -> int:
        return len(self.modes[0].affine.centre)

    def place(self, cube: Array) -> Array:
        """Uniform points with one column more than `size` become draws."""
        x, ends = np.empty((len(cube), self.size)), np.cumsum([mode.share for mode in self.modes])
        chosen = np.searchsorted(ends[:-1], cube[:, 0])
        for k, (mode, end) in enumerate(zip(self.modes, ends, strict=True)):
            own = cube[chosen == k]
            own[:, 0] = np.clip((own[:, 0] - end) / mode.share + 1, 0, 1 - 1e-16)
            x[chosen == k] = mode.place(own)
        return x

    def logpdf(self, x: Array) -> Array:
        return np.logaddexp.reduce([np.log(mode.share) + mode.logpdf(x) for mode in self.modes])

    @np.errstate(all="ignore")
    def log_weights(self, log_f: LogDensity, x: Array) -> Array:
        logs = log_f(x)
        return np.where(np.isneginf(logs), -np.inf, logs - self.logpdf(x))


def adapted(log_f: LogDensity, peaks: Sequence[Peak], n: int, rng: np.random.Generator) -> Proposal:
    """The best proposal of a few rounds, in each of which every mode draws n points."""
    best, idle = Proposal([]), 0
    for found, is_settled in _rounds(log_f, peaks, n, rng):
        idle = 0 if found.efficiency > 1.1 * best.efficiency or not is_settled else idle + 1
        best = max(best, found, key=lambda each: each.efficiency)
        if best.efficiency > _GOOD or idle >= _PATIENCE * (1 - best.efficiency) ** 2:
            break
    return best


def _rounds(
    log_f: LogDensity, peaks: Sequence[Peak], n: int, rng: np.random.Generator
) -> Iterator[tuple[Proposal, bool]]:
    """Each proposal as it measured, and whether its weights could be used as they were."""
    shares = _allotted(softmax([peak.log_mass for peak in peaks]))
    proposal = Proposal([Mode.at(peak, share) for peak, share in zip(peaks, shares, strict=True)])
    for round_ in range(_MOST_ROUNDS):
        draws = [mode.place(sobol(n, proposal.size + 1, rng)) for mode in proposal.modes]
        logs = np.fmax([proposal.log_weights(log_f, x) for x in draws], -np.inf)
        if not np.isfinite(logs).any():
            return
        log_shares = np.log([[mode.share / n] for mode in proposal.modes])
        log_masses = logsumexp(logs + log_shares, axis=1)
        log_mass = logsumexp(log_masses)
        efficiency = np.exp(2 * log_mass - logsumexp(2 * logs + log_shares))
        kept = np.flatnonzero(
            (log_masses > log_mass + np.log(_NEGLIGIBLE)) & (np.isfinite(logs).sum(axis=1) > n / 50)
        )
        if not len(kept):
            return
        powers, weights = zip(*(_tempered(logs[k]) for k in kept), strict=True)
        yield Proposal(proposal.modes, efficiency, log_mass), min(powers) == 1 or round_ > _MOST_ROUNDS / 2
        shares = _allotted(softmax(log_masses[kept]))
        proposal = Proposal(
            [
                Mode(share, Transport.fit(draws[k], own), Transport.affine(draws[k], own))
                for k, own, share in zip(kept, weights, shares, strict=True)
            ]
        )


def _allotted(masses: Array) -> Array:
    """A light mode gets more than its share of the points, in case it is heavier than it seems."""
    shares = np.maximum(masses, 0.02 / len(masses))
    return shares / shares.sum()


def _tempered(logs: Array) -> tuple[float, Array]:
    """The highest power of the weights that leaves a fifth of the points effective, and those weights."""
    for power in _POWERS:
        if effective_size(weights := softmax(power * logs)) > np.isfinite(logs).sum() / 5:
            break
    return power, weights
