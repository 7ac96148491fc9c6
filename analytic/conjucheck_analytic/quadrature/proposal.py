"""The proposal of importance sampling: a mixture of transports, which learn from their own weights.

    q(x) = Σ_modes share · (¾ a transport fitted to f + ³⁄₁₆ one fitted to f^β + ¹⁄₁₆ an affine Student t)

A power β below 1 flattens f, so the second part follows its ridges far into the tails. With the third, that
keeps the weights bounded (Hesterberg 1995). Each round draws from q, and fits each mode to its share of the
weighted points (Cappé and others 2008). While few points carry the weight, the weights are raised to a power
below 1 too, so that q moves in steps that the points support.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy.special import gammaincinv, logsumexp, ndtri, softmax

from conjucheck_analytic.numerics.special import LOG_2PI, log_student
from conjucheck_analytic.quadrature.peaks import Peak
from conjucheck_analytic.quadrature.transport import Transport, effective_size
from conjucheck_arguments import Array

LogDensity = Callable[[Array], Array]
"""At rows of points on the line; −inf where there is no mass."""

_SHARES = np.array([12, 3, 1]) / 16
"""Of a mode's three parts. Multiples of a power of two keep the balance of Sobol's points."""
_DEGREES = (np.inf, 12.0, 2.0)
_POWERS = 2.0 ** np.arange(0, -40, -0.25)
_MOST_ROUNDS, _PATIENCE = 40, 10
_GOOD = 0.7
"""Of effective to all points. The heavy parts alone cost up to a quarter."""
_BOOST, _BOOSTING_ROUNDS, _BOOSTING_POINTS = 1 / 8, 3, 4096
_NEGLIGIBLE = 1e-7
"""A mode with a smaller share of the mass is dropped."""


def sobol(n: int, size: int, rng: np.random.Generator) -> Array:
    """The first n points of one scrambling, strictly inside the cube."""
    return scipy.stats.qmc.Sobol(size, bits=52, rng=rng).random(n) + 2.0**-54


def _flattening(size: int) -> float:
    """β. Under a Gaussian f, a draw of f^β lies about 1½ of the radius's sds farther out, for any size."""
    return 1 / (1 + 1.1 / size**0.5) ** 2


@dataclass(frozen=True)
class Mode:
    share: float
    parts: Sequence[Transport]

    @classmethod
    def at(cls, peak: Peak, share: float) -> "Mode":
        """Laplace's approximation."""
        wide = Transport(peak.place, peak.basis / _flattening(len(peak.place)) ** 0.5)
        return cls(share, [Transport(peak.place, peak.basis), wide, wide])

    @classmethod
    @np.errstate(all="ignore")
    def fit(cls, x: Array, log_weights: Array, log_f: Array) -> "Mode | None":
        """To points with these weights, and these values of the density. None if too few have any."""
        own = np.isfinite(log_weights)
        if own.sum() <= 8 * x.shape[1]:
            return None
        flattened = log_weights - (1 - _flattening(x.shape[1])) * log_f
        x, usual, wide = x[own], _tempered(log_weights[own]), _tempered(flattened[own])
        return cls(1.0, [Transport.fit(x, usual), Transport.fit(x, wide), Transport.affine(x, wide)])

    @property
    def centre(self) -> Array:
        return self.parts[0].centre

    def place(self, cube: Array) -> Array:
        """The first column picks a part, and what is left of it sets a Student t's radius."""
        x, z, start = np.empty((len(cube), cube.shape[1] - 1)), ndtri(cube[:, 1:]), 0.0
        for share, df, transport in zip(_SHARES, _DEGREES, self.parts, strict=True):
            rows = (cube[:, 0] >= start) & (cube[:, 0] < start + share)
            within = np.clip((cube[rows, :1] - start) / share, 1e-12, 1 - 1e-12)
            stretch = 1 if np.isinf(df) else np.sqrt(df / 2 / gammaincinv(df / 2, within))
            x[rows], start = transport.from_normal(z[rows] * stretch), start + share
        return x

    @np.errstate(all="ignore")
    def log_parts(self, x: Array) -> Array:
        """(part, point): their terms of the mixture's log density."""
        logs, size = [], x.shape[1]
        for share, df, transport in zip(_SHARES, _DEGREES, self.parts, strict=True):
            z, log_slope = transport.to_normal(x)
            squares = np.einsum("ij,ij->i", z, z)
            base = (
                -(squares + size * LOG_2PI) / 2
                if np.isinf(df)
                else log_student(np.log(squares) / 2, df, size)
            )
            logs.append(np.log(self.share * share) + base - log_slope)
        return np.fmax(logs, -np.inf)

    def logpdf(self, x: Array) -> Array:
        return np.logaddexp.reduce(self.log_parts(x))


@dataclass(frozen=True)
class Proposal:
    modes: Sequence[Mode]
    efficiency: float = 0.0
    """The effective points for each one drawn, as far as that has been measured."""
    log_mass: float = np.nan
    """A first estimate of the integral."""

    @property
    def size(self) -> int:
        return len(self.modes[0].centre)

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
        return np.logaddexp.reduce([mode.logpdf(x) for mode in self.modes])

    def share_in_bulk(self, x: Array) -> Array:
        """About the weight that each point would have, were the fitted transports right."""
        return (
            np.exp(np.logaddexp.reduce([mode.log_parts(x)[0] for mode in self.modes]) - self.logpdf(x))
            / _SHARES[0]
        )

    @np.errstate(all="ignore")
    def log_weights(self, log_f: LogDensity, x: Array) -> Array:
        logs = log_f(x)
        return np.where(np.isneginf(logs), -np.inf, logs - self.logpdf(x))

    @np.errstate(all="ignore")
    def refitted(self, x: Array, log_weights: Array, log_f: Array) -> "Proposal":
        """To points with these weights, and these values of the density. It may be left with no mode."""
        parts = np.array([mode.logpdf(x) for mode in self.modes])
        shared = np.fmax(log_weights + parts - np.logaddexp.reduce(parts), -np.inf)
        masses = softmax(logsumexp(shared, axis=1))
        # Another mode's points must have no say in how far the weights are tempered.
        shared[parts < parts.max(axis=0) - 3] = -np.inf
        fits = {
            k: mode for k in np.flatnonzero(masses > _NEGLIGIBLE) if (mode := Mode.fit(x, shared[k], log_f))
        }
        shares = _allotted(masses[list(fits)])
        return Proposal(
            [replace(mode, share=share) for mode, share in zip(fits.values(), shares, strict=True)]
        )


def boosted(
    log_f: LogDensity, proposal: Proposal, x: Array, logs: Array, rng: np.random.Generator
) -> Proposal:
    """With one more mode, which starts from the heaviest of these points (Hoogerheide and others 2012).

    It is fitted to what the others leave of f, while they stay as they are.
    """
    heaviest = np.argsort(-logs)[: 8 * proposal.size]
    affine = Transport.affine(x[heaviest], _tempered(logs[heaviest] / 2))
    others = [replace(mode, share=mode.share * (1 - _BOOST)) for mode in proposal.modes]
    new = Mode(_BOOST, [affine] * len(_SHARES))
    for _ in range(_BOOSTING_ROUNDS):
        x = new.place(sobol(_BOOSTING_POINTS, proposal.size + 1, rng))
        heights = log_f(x)
        logs = heights - Proposal([*others, new]).logpdf(x)
        new = replace(Mode.fit(x, logs, heights) or new, share=_BOOST)
    return Proposal([*others, new], proposal.efficiency, proposal.log_mass)


def adapted(log_f: LogDensity, peaks: Sequence[Peak], n: int, rng: np.random.Generator) -> Proposal:
    """The best proposal of a few rounds, in each of which every mode draws n points."""
    best, idle = Proposal([]), 0
    for found in _rounds(log_f, peaks, n, rng):
        idle = 0 if found.efficiency > 1.1 * best.efficiency else idle + 1
        best = max(best, found, key=lambda each: each.efficiency)
        if best.efficiency > _GOOD or idle >= _PATIENCE * (1 - best.efficiency) ** 3:
            break
    return best


@np.errstate(all="ignore")
def _measured(
    log_f: LogDensity, proposal: Proposal, n: int, rng: np.random.Generator
) -> tuple[Proposal, Array, Array, Array]:
    """With its efficiency; and the points that show it, their log weights, and the log density there."""
    even = Proposal([replace(mode, share=1 / len(proposal.modes)) for mode in proposal.modes])
    x = np.vstack([mode.place(sobol(n, proposal.size + 1, rng)) for mode in even.modes])
    heights, log_q = log_f(x), even.logpdf(x)
    logs = np.where(np.isfinite(heights + log_q), heights - log_q, -np.inf)
    squares = 2 * logs + (log_q - proposal.logpdf(x) if len(even.modes) > 1 else 0)
    log_mass, log_square = (logsumexp(np.fmax(each, -np.inf)) - np.log(len(x)) for each in (logs, squares))
    return Proposal(proposal.modes, np.exp(2 * log_mass - log_square), log_mass), x, logs, heights


def _rounds(log_f: LogDensity, peaks: Sequence[Peak], n: int, rng: np.random.Generator) -> Iterator[Proposal]:
    shares = _allotted(softmax([peak.log_mass for peak in peaks]))
    proposal = Proposal([Mode.at(peak, share) for peak, share in zip(peaks, shares, strict=True)])
    for _ in range(_MOST_ROUNDS):
        proposal, *points = _measured(log_f, proposal, n, rng)
        if not np.isfinite(proposal.log_mass):
            return
        yield proposal
        if not (proposal := proposal.refitted(*points)).modes:
            return


def _allotted(masses: Array) -> Array:
    """A light mode gets more than its share of the points, in case it is heavier than it seems."""
    shares = np.maximum(masses, _BOOST / max(len(masses), 1))
    return shares / shares.sum()


def _tempered(logs: Array) -> Array:
    """The weights, at the highest power that leaves a fifth of the points effective, or a few thousand."""
    for power in _POWERS:
        if effective_size(weights := softmax(power * logs)) > min(len(logs) / 5, 2000):
            break
    return weights
