"""Predictive distributions of categories and counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from conjucheck_analytic.distributions.scalar import Discrete, Size
from conjucheck_analytic.distributions.tabulated import TabulatedCounts
from conjucheck_analytic.numerics.normalisers import dirichlet_bayes_rule
from conjucheck_analytic.numerics.special import (
    beta_tail,
    log_gamma_draws,
    log_multinomial,
    log_negative_binomial,
    log_ratio,
    pair,
    shares,
    sum_of_others,
)
from conjucheck_arguments import Array


def log_dirichlet_multinomial(counts: Array, alpha: Array) -> Array:
    return dirichlet_bayes_rule(alpha, alpha + counts, lambda p: log_multinomial(counts, p))


def dirichlet_multinomial_draws(trials: int, alpha: Array, size: Size, rng: np.random.Generator) -> Any:
    return rng.multinomial(trials, softmax(log_gamma_draws(alpha, (*size, len(alpha)), rng), axis=-1))


def _poisson_draws(log_mean: Array, rng: np.random.Generator) -> Array:
    """NumPy refuses a huge mean, where a Poisson count is Gaussian anyway."""
    mean = np.exp(np.minimum(log_mean, 709))
    gaussian = np.round(mean + np.sqrt(mean) * rng.standard_normal(mean.shape))
    return np.where(mean < 1e12, rng.poisson(np.minimum(mean, 1e12)), gaussian)


@dataclass(frozen=True, eq=False, repr=False)
class Categorical(Discrete):
    """Category numbers from 0, with chances in proportion to the weights."""

    weights: Array

    @property
    def shape(self) -> Size:
        return ()

    def support(self) -> tuple[Any, Any]:
        return 0.0, len(self.weights) - 1.0

    def _look_up(self, table: Array, k: Array) -> Any:
        return table[np.clip(np.nan_to_num(k), *self.support()).astype(np.intp)]

    def _logpdf(self, x: Array) -> Any:
        return self._look_up(-np.log1p(sum_of_others(self.weights) / self.weights), x)

    def _tail(self, x: Array, upper: bool) -> Any:
        p = shares(self.weights)
        return self._look_up(np.append(np.cumsum(p[:0:-1])[::-1], 0) if upper else np.cumsum(p), x)

    def _moments(self) -> tuple[Any, Any]:
        k, p = np.arange(len(self.weights)), shares(self.weights)
        return p @ k, p @ (k - p @ k) ** 2

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return rng.choice(len(self.weights), size, p=shares(self.weights))


@dataclass(frozen=True, eq=False, repr=False)
class NegativeBinomial(Discrete):
    """A Poisson count whose mean is `scale` times a Gamma(r, 1) variable."""

    r: Any
    scale: Any

    def _logpdf(self, x: Array) -> Any:
        return log_negative_binomial(x, self.r, shares(pair(1.0, self.scale)))

    def _tail(self, x: Array, upper: bool) -> Any:
        return beta_tail(self.r, x + 1, shares(pair(1.0, self.scale)), upper=upper)

    def _moments(self) -> tuple[Any, Any]:
        return self.r * self.scale, self.r * self.scale * (1 + self.scale)

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return _poisson_draws(log_gamma_draws(self.r, size, rng) + np.log(self.scale), rng)


@dataclass(frozen=True, eq=False, repr=False)
class BetaBinomial(TabulatedCounts):
    trials: int
    a: float
    b: float

    def support(self) -> tuple[Any, Any]:
        return 0.0, float(self.trials)

    def _logpdf(self, x: Array) -> Any:
        return log_dirichlet_multinomial(pair(x, self.trials - x), pair(self.a, self.b))

    def _cut(self) -> Array:
        return self._cut_around(self.mean(), self.trials)

    def _moments(self) -> tuple[Any, Any]:
        n, total = self.trials, self.a + self.b
        return n * self.a / total, n * (self.a / total) * (self.b / total) * (total + n) / (total + 1)

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return dirichlet_multinomial_draws(self.trials, pair(self.a, self.b), size, rng)[..., 0]


@dataclass(frozen=True, eq=False, repr=False)
class BetaNegativeBinomial(TabulatedCounts):
    """Failures before the r-th success, when the chance of success is Beta(a, b)."""

    r: float
    a: float
    b: float

    def _logpdf(self, x: Array) -> Any:
        return log_dirichlet_multinomial(pair(self.r, x), pair(self.a, self.b)) - log_ratio(
            self.r + x, self.r
        )

    def _cut(self) -> Array:
        peak = self.r * self.b / self.a
        # Past this the probabilities are a pure power of the count, or have underflowed.
        return self._cut_around(peak, np.floor(1e14 * (1 + self.r) * (1 + self.b)))

    def _beyond(self, x: Array) -> Any:
        return np.exp(self.logpdf(x) + np.log(x) - np.log(self.a))

    def _moments(self) -> tuple[Any, Any]:
        r, a, b = np.array([self.r, self.a, self.b])
        variance = r * b * (r + a - 1) * (b + a - 1) / ((a - 2) * (a - 1) ** 2)
        return r * b / (a - 1) if a > 1 else np.inf, variance if a > 2 else np.inf

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        r, a, b = (log_gamma_draws(shape, size, rng) for shape in (self.r, self.a, self.b))
        return _poisson_draws(r + b - a, rng)
