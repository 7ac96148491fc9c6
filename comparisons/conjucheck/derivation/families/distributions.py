"""Distributions that a derived posterior may need and no shipped one does."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logsumexp

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.continuous import Gamma, Normal, StudentT
from conjucheck_analytic.distributions.natural import LogGamma
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.distributions.tabulated import Entrywise
from conjucheck_analytic.numerics.special import log_rising, off_zero
from conjucheck_arguments import Array


class _Monotone(Scalar):
    """A monotone function of a variable whose distribution is `_source`."""

    _rises: Any = True

    @property
    @abstractmethod
    def _source(self) -> Scalar: ...

    @abstractmethod
    def _to_source(self, x: Array) -> tuple[Array, Array]:
        """The source's value, and the log of its slope in x."""

    @abstractmethod
    def _from_source(self, y: Array) -> Array: ...

    def _logpdf(self, x: Array) -> Any:
        y, log_slope = self._to_source(x)
        return np.where(np.isfinite(y), self._source.logpdf(y) + log_slope, -np.inf)

    def _tail(self, x: Array, upper: bool) -> Any:
        y, _ = self._to_source(x)
        return np.where(self._rises == upper, self._source.sf(y), self._source.cdf(y))

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return off_zero(self._from_source(self._source.draws(size, rng)), rng)


@dataclass(frozen=True, eq=False, repr=False)
class LogNormal(_Monotone):
    loc: Any
    scale: Any

    @property
    def _source(self) -> Scalar:
        return Normal(self.loc, self.scale)

    def _to_source(self, x: Array) -> tuple[Array, Array]:
        return np.log(x), -np.log(x)

    def _from_source(self, y: Array) -> Array:
        return np.exp(y)

    def _moments(self) -> tuple[Any, Any]:
        mean = np.exp(self.loc + self.scale**2 / 2)
        return mean, mean**2 * np.expm1(self.scale**2)


@dataclass(frozen=True, eq=False, repr=False)
class GammaExponent(_Monotone):
    """x, where exp(power·x) is Gamma(a, b)."""

    a: Any
    b: Any
    power: Any

    @property
    def _source(self) -> Scalar:
        return LogGamma(self.a, self.b)

    @property
    def _rises(self) -> Any:
        return np.greater(self.power, 0)

    def support(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    def _to_source(self, x: Array) -> tuple[Array, Array]:
        return self.power * x, np.log(np.abs(self.power))

    def _from_source(self, y: Array) -> Array:
        return y / self.power

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return self._from_source(self._source.draws(size, rng))

    def _moments(self) -> tuple[Any, Any]:
        return self._source.mean() / self.power, self._source.var() / self.power**2


@dataclass(frozen=True, eq=False, repr=False)
class GammaRoot(_Monotone):
    """x, where x^power is Gamma(a, b). With a power of −1 it is the inverse gamma."""

    a: Any
    b: Any
    power: Any

    @property
    def _source(self) -> Scalar:
        return GammaExponent(self.a, self.b, self.power)

    def _to_source(self, x: Array) -> tuple[Array, Array]:
        return np.log(x), -np.log(x)

    def _from_source(self, y: Array) -> Array:
        return np.exp(y)

    def _moments(self) -> tuple[Any, Any]:
        order = 1 / self.power
        first, second = (_log_moment(self.a, k * order) for k in (1, 2))
        mean = np.exp(first - order * np.log(self.b))
        return mean, np.where(np.isinf(second), np.inf, mean**2 * np.expm1(second - 2 * first))


def _log_moment(a: Any, order: Any) -> Array:
    """Of a Gamma(a, 1) variable."""
    least = a + np.minimum(order, 0)
    return np.where(least > 0, np.sign(order) * log_rising(np.abs(least), np.abs(order)), np.inf)


@dataclass(frozen=True, eq=False, repr=False)
class Covariance(Scalar):
    """An entry off the diagonal of an inverse Wishart matrix: a variance times an independent slope.

    The variance is inverse gamma (a, b), and the slope a Student t with 2a + 1 degrees of freedom. Integrals
    over the log of the variance use the trapezoid rule, on steps that resolve both it and the slope.
    """

    a: float
    b: float
    loc: float
    scale: float

    @property
    def _slope(self) -> Scalar:
        return StudentT(self.loc, self.scale, 2 * self.a + 1)

    def support(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    @cached_property
    def _precisions(self) -> tuple[Array, Array]:
        """Nodes for the inverse of the variance, and their log weights."""
        logs = LogGamma(self.a, self.b)
        low, high = max(logs.ppf(1e-17), -600), logs.isf(1e-17)
        step = min(logs.std(), 1, self.scale / (abs(self.loc) + self.scale)) / 4
        nodes = np.arange(low, high, step)
        return np.exp(nodes), logs.logpdf(nodes) + np.log(step)

    def _logpdf(self, x: Array) -> Any:
        nodes, log_weights = self._precisions
        return logsumexp(self._slope.logpdf(x[..., None] * nodes) + np.log(nodes) + log_weights, axis=-1)

    def _tail(self, x: Array, upper: bool) -> Any:
        nodes, log_weights = self._precisions
        return np.minimum(self._slope._probability(x[..., None] * nodes, upper) @ np.exp(log_weights), 1)

    def _moments(self) -> tuple[Any, Any]:
        variance, slope = GammaRoot(self.a, self.b, -1), self._slope
        mean = variance.mean() * self.loc if self.a > 1 else np.nan
        second = variance.var() * (self.loc**2 + slope.var()) + variance.mean() ** 2 * slope.var()
        return mean, second if self.a > 2 else np.inf

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return self._slope.draws(size, rng) / Gamma(self.a, self.b).draws(size, rng)


def inverse_wishart_entries(Psi: Array, nu: float) -> Entrywise:
    size = len(Psi)
    a = (nu - size + 1) / 2
    parts = np.empty(Psi.shape, dtype=object)
    for i in range(size):
        parts[i, i] = GammaRoot(a, Psi[i, i] / 2, -1)
        for j in range(i):
            slope = Psi[i, j] / Psi[i, i]
            scale = np.sqrt((Psi[j, j] / Psi[i, i] - slope**2) / (2 * a + 1))
            parts[i, j] = parts[j, i] = Covariance(a, Psi[i, i] / 2, slope, scale)
    return Entrywise(parts)
