"""Distributions of angles.

The density repeats every turn. Tails, quantiles, moments and draws refer to the turn centred on `m`, so an
interval is one piece even where it crosses ±π.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy.special import i0e, ndtr

from conjucheck_analytic.distributions.base import Distribution, Size
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.distributions.tabulated import Tabulated
from conjucheck_analytic.quadrature.table import cell_integrals
from conjucheck_arguments import Array


def wrap(angles: Any) -> Array:
    """The same directions, between −π and π."""
    with np.errstate(invalid="ignore"):
        outside = np.abs(angles) > np.pi
        return (
            np.where(outside, np.arctan2(np.sin(angles), np.cos(angles)), angles) if outside.any() else angles
        )


def log_peak(kappa: Any) -> Array:
    """The log of a von Mises density at its centre."""
    return -np.log(2 * np.pi * i0e(kappa))


@dataclass(frozen=True, eq=False, repr=False)
class VonMises(Tabulated):
    m: float
    kappa: float

    def support(self) -> tuple[Any, Any]:
        return self.m - np.pi, self.m + np.pi

    def logpdf(self, x: ArrayLike) -> Any:
        x = np.asarray(x, dtype=np.float64)
        return self._piecewise(x, lambda x: self._logpdf(wrap(x)), (np.isinf(x), -np.inf))

    def _logpdf(self, x: Array) -> Any:
        return log_peak(self.kappa) - 2 * self.kappa * np.sin((x - self.m) / 2) ** 2

    def _width(self) -> float:
        return (1 + self.kappa) ** -0.5

    def _cut(self) -> Array:
        near = np.clip(self._width() * np.linspace(-40, 40, 321), -np.pi, np.pi)
        return np.union1d(near, np.linspace(-np.pi, np.pi, 65))

    @cached_property
    def _centred(self) -> "VonMises":
        """Its table is of angles from `m`, which floats resolve however narrow the peak."""
        return replace(self, m=0.0)

    def _tail(self, x: Array, upper: bool) -> Any:
        return Tabulated._tail(self._centred, x - self.m, upper)

    def _quantile(self, q: Array, upper: bool) -> Any:
        return self.m + Tabulated._quantile(self._centred, q, upper)

    def _moments(self) -> tuple[Any, Any]:
        return self.m, self._centred._expect(np.square)

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return self.m + rng.vonmises(0, self.kappa, size)

    def to_normal(self, values: ArrayLike, rng: np.random.Generator) -> Array:
        return super().to_normal(self.m + wrap(np.asarray(values) - self.m), rng)


@dataclass(frozen=True, eq=False, repr=False)
class VonMisesSum(VonMises):
    """A von Mises angle of this `concentration` about a centre that is itself VonMises(m, kappa)."""

    concentration: float

    def _logpdf(self, x: Array) -> Any:
        kappa, other, half = self.kappa, self.concentration, (x - self.m) / 2
        resultant = np.hypot(kappa - other, 2 * np.sqrt(kappa) * np.sqrt(other) * np.cos(half))
        shortfall = 4 * kappa * np.sin(half) ** 2 * (other / (resultant + kappa + other))
        return log_peak(kappa) + log_peak(other) - log_peak(resultant) - shortfall

    def _width(self) -> float:
        return np.hypot(super()._width(), (1 + self.concentration) ** -0.5)

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return self.m + wrap(rng.vonmises(0, self.kappa, size) + rng.vonmises(0, self.concentration, size))


@dataclass(frozen=True, eq=False)
class Wrapped(Distribution):
    """An angle that lives between −π and π, as PyMC's do. Values on any other turn have the same score."""

    angle: Scalar

    @property
    def shape(self) -> Size:
        return self.angle.shape

    def support(self) -> tuple[Any, Any]:
        return -np.pi, np.pi

    def marginal(self) -> Scalar:
        return self.angle

    def logpdf(self, values: Array) -> Array:
        return np.where(np.abs(values) <= np.pi, self.angle.logpdf(values), -np.inf)

    def sample(self, size: Size, rng: np.random.Generator) -> Array:
        return wrap(self.angle.sample(size, rng))

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        return self.angle.to_normal(values, rng)

    def inverts(self, entries: int, *, has_parents: bool) -> bool:
        return self.angle.inverts(entries, has_parents=has_parents)

    def from_normal(self, z: Array) -> Array:
        return wrap(self.angle.from_normal(z))


@dataclass(frozen=True, eq=False, repr=False)
class Turned(Scalar):
    """An angle that is known between −π and π, told on the turn about its mean direction `m`."""

    angle: Scalar
    m: float
    find_moments: Callable[[], tuple[Any, Any]]

    @property
    def shape(self) -> Size:
        return ()

    def support(self) -> tuple[Any, Any]:
        return self.m - np.pi, self.m + np.pi

    def _logpdf(self, x: Array) -> Any:
        return self.angle.logpdf(wrap(x))

    def _tail(self, x: Array, upper: bool) -> Any:
        def turns(x: Any) -> Array:
            return self.angle.cdf(wrap(x)) + np.round((x - wrap(x)) / (2 * np.pi))

        low, high = map(np.float64, self.support())
        return np.clip(turns(high) - turns(x) if upper else turns(x) - turns(low), 0, 1)

    def _moments(self) -> tuple[Any, Any]:
        return self.find_moments()

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return self.m + wrap(self.angle.sample(size, rng) - self.m)

    def to_normal(self, values: ArrayLike, rng: np.random.Generator) -> Array:
        return super().to_normal(self.m + wrap(np.subtract(values, self.m)), rng)


def about_mean_direction(angle: Scalar) -> Turned:
    """For an angle with a smooth density between −π and π."""
    edges = np.union1d(np.linspace(-np.pi, np.pi, 33), angle.ppf(ndtr(np.linspace(-7, 7, 29))))

    def mean_of(f: Callable[[Array], Array], edges: Array) -> Any:
        return cell_integrals(lambda x: f(x) * angle.pdf(x), edges[:-1], edges[1:]).sum()

    m = float(np.angle(mean_of(lambda x: np.exp(1j * x), edges)))

    @cache
    def moments() -> tuple[float, float]:
        cut = np.union1d(edges, wrap(np.array([m + np.pi])))
        first, second = (mean_of(lambda x, k=k: wrap(x - m) ** k, cut) for k in (1, 2))  # type: ignore[misc]
        return m + first, second - first**2

    return Turned(angle, m, moments)


@dataclass(frozen=True, eq=False, repr=False)
class OnTurn(Scalar):
    """Von Mises angles between −π and π, so that those with different centres can be mixed."""

    m: Array
    kappa: Array

    def support(self) -> tuple[Any, Any]:
        return -np.pi, np.pi

    def _logpdf(self, x: Array) -> Any:
        return log_peak(self.kappa) - 2 * self.kappa * np.sin((x - self.m) / 2) ** 2

    def _tail(self, x: Array, upper: bool) -> Any:
        # SciPy's distribution function gains 1 with each turn.
        start, stop = (x, np.pi) if upper else (-np.pi, x)
        cdf = scipy.stats.vonmises.cdf
        return np.clip(cdf(stop - self.m, self.kappa) - cdf(start - self.m, self.kappa), 0, 1)

    def _moments(self) -> tuple[Any, Any]:
        return np.nan, np.nan

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return wrap(self.m + rng.vonmises(0, self.kappa, size))
