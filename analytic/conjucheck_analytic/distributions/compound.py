"""Distributions that are made of others, entry by entry.

    Truncated      F(x) = (G(x) − G(lower)) / (G(upper) − G(lower)), for a base distribution function G
    FiniteMixture  F(x) = Σ_k weight[k] · G_k(x)

A hurdle, a zero inflation and a censoring are mixtures with a PointMass among their parts. All the parts and
parameters of one distribution have the same shape.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy.special import expit

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.frozen import Frozen
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_arguments import Array

_STEPS = np.arange(-30, 31) / 5
"""Of the tanh-sinh rule (Takahasi and Mori 1974). The last ones reach tails of 1e-275."""
_MOST_TERMS = 10_000
"""The counts that may be summed, within a truncation or below it."""
_NEXT_TERMS = 64
"""The counts that are summed where a truncation leaves only a far tail."""


@dataclass(frozen=True, eq=False, repr=False)
class PointMass(Scalar):
    value: Array
    discrete: bool = False  # type: ignore[misc]

    @property
    def has_atoms(self) -> bool:  # type: ignore[override]
        return not self.discrete

    def entry(self, index: Size) -> "PointMass":
        return PointMass(self.value[index], self.discrete)

    def support(self) -> tuple[Any, Any]:
        """A float wider if it is not discrete, as such a support starts with no mass."""
        return self.value if self.discrete else np.nextafter(self.value, -np.inf), self.value

    def _logpdf(self, x: Array) -> Any:
        return np.where(x == self.value, 0.0, -np.inf)

    def _tail(self, x: Array, upper: bool) -> Any:
        return ((x < self.value) == upper).astype(float)

    def _quantile(self, q: Array, upper: bool) -> Any:
        return self.value + 0 * q

    def _moments(self) -> tuple[Any, Any]:
        return self.value, 0.0


@dataclass(frozen=True, eq=False, repr=False)
class Truncated(Scalar):
    """Both bounds are included. The base has no atoms, unless it is discrete."""

    base: Scalar
    lower: Array
    upper: Array

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.base.discrete

    def entry(self, index: Size) -> "Truncated":
        return Truncated(self.base.entry(index), self.lower[index], self.upper[index])

    def support(self) -> tuple[Any, Any]:
        low, high = self.base.support()
        low, high = np.maximum(low, self.lower), np.minimum(high, self.upper)
        return (np.ceil(low), np.floor(high)) if self.discrete else (low, high)

    @cached_property
    def _ends(self) -> tuple[Array, Array, Array, Array]:
        """The base's mass below and above the lower end, and the same for the upper."""
        low, high = self.support()
        low = low - self.discrete
        return self.base.cdf(low), self.base.sf(low), self.base.cdf(high), self.base.sf(high)

    @cached_property
    def shares(self) -> tuple[Array, Array, Array]:
        """The base's mass below, between and above the bounds. A difference is taken in the smaller tail."""
        before, from_low, to_high, after = self._ends
        return before, np.maximum(np.where(before > 0.5, from_low - after, to_high - before), 0), after

    def _logpdf(self, x: Array) -> Any:
        return self.base.logpdf(x) - np.log(self.shares[1])

    def _tail(self, x: Array, upper: bool) -> Any:
        before, from_low, to_high, after = self._ends
        below, above = self.base.cdf(x), self.base.sf(x)
        if upper:
            mass = np.where(to_high < 0.5, to_high - below, above - after)
        else:
            mass = np.where(before > 0.5, from_low - above, below - before)
        return np.clip(mass / self.shares[1], 0, 1)

    def _quantile(self, q: Array, upper: bool) -> Any:
        before, kept, after = self.shares
        below, above = before + kept * (1 - q if upper else q), after + kept * (q if upper else 1 - q)
        found = np.where(below < above, self.base.ppf(below), self.base.isf(above))
        return np.clip(found, *self.support())

    def _moments(self) -> tuple[Any, Any]:
        low, high = self.support()
        mean, variance = self._summed(low, high) if self.discrete else _by_quantiles(self)
        # An open end keeps the base's tail, and so its infinite moments.
        is_open = np.isinf(low) | np.isinf(high)
        far = np.where(np.isinf(low), -np.inf, 0) + np.where(np.isinf(high), np.inf, 0)
        return (
            np.where(is_open & ~np.isfinite(self.base.mean()), far, mean),
            np.where(is_open & ~np.isfinite(self.base.var()), np.inf, variance),
        )

    def _summed(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Over the counts that are kept. With no upper end, those left out are taken from the base's sums."""

        def sums(start: Any, count: Any) -> Array:
            most = np.max(count, initial=0, where=~np.isnan(count))
            if most > _MOST_TERMS:
                raise ValueError(f"the moments of a truncated count take over {_MOST_TERMS:,} terms")
            total = np.zeros((3, *self.shape))
            for step in range(int(most)):
                mass, gap = np.where(step < count, self.base.pdf(start + step), 0), start + step - low
                total += [mass, mass * gap, mass * gap**2]
            return total

        is_open, kept = np.isinf(high), self.shares[1]
        # In a far tail the difference would have no digits, and the first few counts have all the mass.
        direct = sums(low, np.where(is_open, _NEXT_TERMS * (kept < 1e-4), high - low + 1))
        first, gap = self.base.support()[0], self.base.mean() - low
        rest = [1 + 0 * gap, gap, gap**2 + self.base.var()] - sums(first, np.where(is_open, low - first, 0))
        _, offset, square = np.where(is_open & (direct[0] < kept * (1 - 1e-9)), rest, direct) / kept
        return low + offset, np.maximum(square - offset**2, 0)


class FrozenTruncated(Frozen):
    """SciPy's truncated Normal, which keeps its digits in far tails but finds moments one entry at a time."""

    def _moments(self) -> tuple[Any, Any]:
        return _by_quantiles(self)


def _by_quantiles(distribution: Scalar) -> tuple[Array, Array]:
    """The mean and the variance as integrals of the quantile function over (0, 1)."""
    steps = _STEPS.reshape(-1, *(1,) * len(distribution.shape))
    tails = expit(-np.pi * np.sinh(np.abs(steps)))
    weights, half = tails * (1 - tails) * np.cosh(steps), len(steps) // 2
    x = np.concatenate([distribution.ppf(tails[:half]), distribution.isf(tails[half:])])
    gaps, weights = np.nan_to_num(x - x[half], posinf=0, neginf=0), weights / weights.sum()
    offset = np.sum(weights * gaps, axis=0)
    return x[half] + offset, np.sum((np.sqrt(weights) * (gaps - offset)) ** 2, axis=0)


@dataclass(frozen=True, eq=False, repr=False)
class FiniteMixture(Scalar):
    """A part has no effect where its weight is 0, even if it is not defined there."""

    weights: Sequence[Array]
    parts: Sequence[Scalar]

    @classmethod
    def censored(cls, base: Scalar, lower: Array, upper: Array) -> "FiniteMixture":
        """The mass beyond each bound is moved onto it."""
        within = Truncated(base, lower, upper)
        low, high = (PointMass(np.clip(end, *base.support()), base.discrete) for end in (lower, upper))
        return cls(within.shares, [low, within, high])

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return all(part.discrete for part in self.parts)

    @property
    def has_atoms(self) -> bool:  # type: ignore[override]
        return any(part.has_atoms for part in self.parts)

    @property
    def shape(self) -> Size:
        return np.shape(self.weights[0])

    def entry(self, index: Size) -> "FiniteMixture":
        return FiniteMixture([each[index] for each in self.weights], [x.entry(index) for x in self.parts])

    def support(self) -> tuple[Any, Any]:
        lows, highs = zip(*(part.support() for part in self.parts), strict=True)
        return reduce(np.minimum, lows), reduce(np.maximum, highs)

    def _weighted(self, values: Sequence[Any]) -> Array:
        return sum(np.where(w == 0, 0, w * x) for w, x in zip(self.weights, values, strict=True))  # type: ignore[return-value]

    def _logpdf(self, x: Array) -> Any:
        logs = (
            np.where(weight == 0, -np.inf, np.log(weight) + part.logpdf(x))
            for weight, part in zip(self.weights, self.parts, strict=True)
        )
        total, mass = reduce(np.logaddexp, logs), self._mass(x)
        return np.where(mass > 0, np.log(mass), total)

    def _mass(self, x: Array) -> Array:
        """Of the atoms at x."""
        masses = (
            part._mass(x) if isinstance(part, FiniteMixture) else part.has_atoms and part.pdf(x)
            for part in self.parts
        )
        return self._weighted(list(masses))

    def _tail(self, x: Array, upper: bool) -> Any:
        return np.minimum(self._weighted([part._probability(x, upper) for part in self.parts]), 1)

    def _moments(self) -> tuple[Any, Any]:
        means = [part.mean() for part in self.parts]
        mean = self._weighted(means)
        squares = [part.var() + (own - mean) ** 2 for part, own in zip(self.parts, means, strict=True)]
        return mean, np.where(np.isinf(mean), np.inf, self._weighted(squares))

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        share, draws = rng.random(size), np.zeros(size)
        for weight, part in zip(self.weights, self.parts, strict=True):
            draws, share = np.where((share >= 0) & (weight > 0), part._draw(size, rng), draws), share - weight
        return draws
