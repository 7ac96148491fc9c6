"""Beta, Gamma and Dirichlet distributions, carried over to natural parameters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special as sc

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.continuous import Gamma
from conjucheck_analytic.distributions.incomplete_beta import beta_tail
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.numerics.special import log_dirichlet, log_gamma_draws, pair
from conjucheck_arguments import Array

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
