"""Distributions of positive values whose tails fall like a power, or more slowly still."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.continuous import beta_tail, from_log_tail
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.numerics.special import (
    UNDERFLOW,
    log_dirichlet,
    log_gamma_draws,
    log_ratio,
    log_rising,
    off_zero,
    pair,
    shares,
)
from conjucheck_arguments import Array


def _log_survival(q: Array, upper: bool) -> Array:
    return np.log(q) if upper else np.log1p(-q)


@dataclass(frozen=True, eq=False, repr=False)
class Burr(Scalar):
    """Survival function (1 + x^power / b)^−a. With power 1 it is the Lomax distribution."""

    a: float
    b: float
    power: float = 1.0

    def _log_base(self, x: Array) -> Array:
        return np.logaddexp(0, self.power * np.log(x) - np.log(self.b))

    def _logpdf(self, x: Array) -> Any:
        hazard = np.log(self.a * self.power) - np.log(self.b) + xlogy(self.power - 1, x)
        return hazard - (self.a + 1) * self._log_base(x)

    def _tail(self, x: Array, upper: bool) -> Any:
        return from_log_tail(-self.a * self._log_base(x), upper)

    def _quantile(self, q: Array, upper: bool) -> Any:
        log_base = -_log_survival(q, upper) / self.a
        return np.exp((np.log(self.b) + log_base + np.log(-np.expm1(-log_base))) / self.power)

    def _moments(self) -> tuple[Any, Any]:
        order = np.array([1, 2]) / self.power
        first, second = gammaln(1 + order) - log_rising(self.a - order, order)
        mean = np.exp(np.log(self.b) / self.power + first) if self.a > order[0] else np.inf
        return mean, np.square(mean) * np.expm1(second - 2 * first) if self.a > order[1] else np.inf

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return off_zero(self.ppf(rng.random(size)), rng)


@dataclass(frozen=True, eq=False, repr=False)
class BetaPrime(Scalar):
    """`scale` times the odds of a Beta(a, b) variable."""

    a: float
    b: float
    scale: float

    def _logpdf(self, x: Array) -> Any:
        inner = np.maximum(x, UNDERFLOW * self.scale)
        p = shares(pair(inner, self.scale))
        jacobian = 2 * np.log(p[..., 1]) - np.log(self.scale)
        return log_dirichlet(p, pair(self.a, self.b)) + jacobian + xlogy(self.a - 1, x / inner)

    def _tail(self, x: Array, upper: bool) -> Any:
        return beta_tail(self.a, self.b, x, self.scale, upper=upper)

    def _moments(self) -> tuple[Any, Any]:
        mean = self.scale * self.a / (self.b - 1) if self.b > 1 else np.inf
        return mean, np.square(mean) * (1 / self.a + 1 / (self.b - 1)) * (
            1 + 1 / (self.b - 2)
        ) if self.b > 2 else np.inf

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        log_odds = log_gamma_draws(self.a, size, rng) - log_gamma_draws(self.b, size, rng)
        return off_zero(np.exp(np.log(self.scale) + log_odds), rng)


@dataclass(frozen=True, eq=False, repr=False)
class Pareto(Scalar):
    """Survival function (minimum / x)^a."""

    minimum: float
    a: float

    def support(self) -> tuple[Any, Any]:
        return self.minimum, np.inf

    def _logpdf(self, x: Array) -> Any:
        return np.log(self.a) - np.log(x) - self.a * log_ratio(x, self.minimum)

    def _tail(self, x: Array, upper: bool) -> Any:
        return from_log_tail(-self.a * log_ratio(x, self.minimum), upper)

    def _quantile(self, q: Array, upper: bool) -> Any:
        return self.minimum + self.minimum * np.expm1(-_log_survival(q, upper) / self.a)

    def _moments(self) -> tuple[Any, Any]:
        mean = self.minimum * self.a / (self.a - 1) if self.a > 1 else np.inf
        return mean, np.square(mean) / (self.a * (self.a - 2)) if self.a > 2 else np.inf


@dataclass(frozen=True, eq=False, repr=False)
class UniformBelowPareto(Scalar):
    """Uniform between 0 and a Pareto(minimum, a) bound: flat up to `minimum`, and then a power."""

    minimum: float
    a: float

    def _excess(self, x: Array) -> Array:
        return np.maximum(log_ratio(x, self.minimum), 0)

    def _logpdf(self, x: Array) -> Any:
        return -np.log1p(1 / self.a) - np.log(self.minimum) - (self.a + 1) * self._excess(x)

    def _tail(self, x: Array, upper: bool) -> Any:
        flat = np.maximum(self.minimum - x, 0) if upper else np.minimum(x, self.minimum)
        power = from_log_tail(-self.a * self._excess(x), upper)
        return (self.a * flat / self.minimum + power) / (self.a + 1)

    def _moments(self) -> tuple[Any, Any]:
        bound = Pareto(self.minimum, self.a)
        return bound.mean() / 2, bound.var() / 3 + bound.mean() ** 2 / 12

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return rng.random(size) * np.exp(np.log(self.minimum) + rng.standard_exponential(size) / self.a)


@dataclass(frozen=True, eq=False, repr=False)
class Exponentiated(Scalar):
    """unit · exp(X) for an X with a power tail, which leaves no finite moment."""

    exponent: Scalar
    unit: float

    def support(self) -> tuple[Any, Any]:
        return self.unit * np.exp(self.exponent.support()[0]), np.inf

    def _logpdf(self, x: Array) -> Any:
        return np.where(x > 0, self.exponent.logpdf(log_ratio(x, self.unit)) - np.log(x), -np.inf)

    def _tail(self, x: Array, upper: bool) -> Any:
        return self.exponent._probability(log_ratio(x, self.unit), upper)

    def _quantile(self, q: Array, upper: bool) -> Any:
        return self.unit * np.exp(self.exponent._inverse(q, upper))

    def _moments(self) -> tuple[Any, Any]:
        return np.inf, np.inf

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return off_zero(self.unit * np.exp(self.exponent.rvs(size, rng)), rng)
