"""Distributions after a monotone change of variable: logs, powers and log odds of the usual ones."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special as sc

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.continuous import Gamma, Normal, beta_tail
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.numerics.special import log_dirichlet, log_gamma_draws, log_rising, off_zero, pair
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
        return off_zero(self._from_source(self._source.sample(size, rng)), rng)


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
        return self._from_source(self._source.sample(size, rng))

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


_UNDERFLOW = 600.0
"""Beyond this, exp(−|x|) is lost, and the densities are pure exponentials."""


@dataclass(frozen=True, eq=False, repr=False)
class LogitBeta(Scalar):
    """The log odds of a Beta(a, b) variable."""

    a: Any
    b: Any

    def support(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    def _far(self, x: Array) -> Any:
        return -np.where(x < 0, self.a, self.b) * np.abs(x) - sc.betaln(self.a, self.b)

    def _logpdf(self, x: Array) -> Any:
        beta = log_dirichlet(pair(sc.expit(x), sc.expit(-x)), pair(self.a, self.b))
        return np.where(np.abs(x) < _UNDERFLOW, beta + sc.log_expit(x) + sc.log_expit(-x), self._far(x))

    def _tail(self, x: Array, upper: bool) -> Any:
        log_far = self._far(x) - np.log(np.where(x < 0, self.a, self.b))
        far = np.where((x >= 0) == upper, np.exp(log_far), -np.expm1(log_far))
        return np.where(np.abs(x) < _UNDERFLOW, beta_tail(self.a, self.b, np.exp(x), 1.0, upper=upper), far)

    def _moments(self) -> tuple[Any, Any]:
        return sc.digamma(self.a) - sc.digamma(self.b), sc.polygamma(1, self.a) + sc.polygamma(1, self.b)

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return log_gamma_draws(self.a, size, rng) - log_gamma_draws(self.b, size, rng)


@dataclass(frozen=True, eq=False, repr=False)
class LogGamma(Scalar):
    """The log of a Gamma variable with shape a and rate b."""

    a: Any
    b: Any

    def support(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    def _far(self, x: Array) -> Any:
        return self.a * (x + np.log(self.b)) - sc.gammaln(self.a)

    def _logpdf(self, x: Array) -> Any:
        return np.where(x > -_UNDERFLOW, Gamma(self.a, self.b).logpdf(np.exp(x)) + x, self._far(x))

    def _tail(self, x: Array, upper: bool) -> Any:
        gamma, log_far = Gamma(self.a, self.b), self._far(x) - np.log(self.a)
        near, far = (gamma.sf, -np.expm1(log_far)) if upper else (gamma.cdf, np.exp(log_far))
        return np.where(x > -_UNDERFLOW, near(np.exp(x)), far)

    def _moments(self) -> tuple[Any, Any]:
        return sc.digamma(self.a) - np.log(self.b), sc.polygamma(1, self.a)

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return log_gamma_draws(self.a, size, rng) - np.log(self.b)


@dataclass(frozen=True, eq=False, repr=False)
class NegatedGamma(Gamma):
    def support(self) -> tuple[Any, Any]:
        return -np.inf, 0.0

    def _logpdf(self, x: Array) -> Any:
        return super()._logpdf(-x)

    def _tail(self, x: Array, upper: bool) -> Any:
        return super()._tail(-x, not upper)

    def _moments(self) -> tuple[Any, Any]:
        mean, variance = super()._moments()
        return -mean, variance

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return -super()._draw(size, rng)
