"""Predictive distributions of categories and counts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.continuous import beta_tail
from conjucheck_analytic.distributions.scalar import Discrete
from conjucheck_analytic.distributions.tabulated import TabulatedCounts
from conjucheck_analytic.numerics.evidence import dirichlet_bayes_rule
from conjucheck_analytic.numerics.special import (
    log_gamma_draws,
    log_multinomial,
    log_negative_binomial,
    log_ratio,
    pair,
    shares,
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
    """Whole numbers from `start`, with chances in proportion to the weights along the last axis."""

    weights: Array
    start: float = 0.0

    @property
    def shape(self) -> Size:
        return self.weights.shape[:-1]

    def entry(self, index: Size) -> "Categorical":
        return replace(self, weights=self.weights[index]) if self.shape else self

    def support(self) -> tuple[Any, Any]:
        return self.start, self.start + self.weights.shape[-1] - 1.0

    @cached_property
    def _sums(self) -> tuple[Array, Array, Array]:
        """The chances before, at and after each value. Each tail is summed from its own end."""
        p = shares(self.weights)
        none = np.zeros((*self.shape, 1))
        before = np.concatenate([none, np.cumsum(p[..., :-1], axis=-1)], axis=-1)
        return before, p, np.concatenate([np.cumsum(p[..., :0:-1], axis=-1)[..., ::-1], none], axis=-1)

    def _looked_up(self, table: Array, x: Array) -> Array:
        place = np.clip(np.nan_to_num(x) - self.start, 0, self.weights.shape[-1] - 1).astype(np.intp)
        return table[*np.indices(self.shape, sparse=True), place]

    def _logpdf(self, x: Array) -> Any:
        before, p, after = self._sums
        return self._looked_up(np.where(p > 0.5, np.log1p(-before - after), np.log(p)), x)

    def _tail(self, x: Array, upper: bool) -> Any:
        before, p, after = self._sums
        return np.minimum(self._looked_up(after if upper else before + p, x), 1)

    def _quantile(self, q: Array, upper: bool) -> Any:
        low, high = self.support()
        for _ in range(self.weights.shape[-1].bit_length()):
            middle = (low + high) // 2
            tail = self._tail(middle, upper)
            reached = tail <= q if upper else tail >= q
            low, high = np.where(reached, low, np.minimum(middle + 1, high)), np.where(reached, middle, high)
        return high

    def _moments(self) -> tuple[Any, Any]:
        k, p = np.arange(self.weights.shape[-1]), self._sums[1]
        return self.start + p @ k, np.sum(p * (k - (p @ k)[..., None]) ** 2, axis=-1)

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return self._quantile(rng.random(size), upper=False)


@dataclass(frozen=True, eq=False, repr=False)
class NegativeBinomial(Discrete):
    """A Poisson count whose mean is `scale` times a Gamma(r, 1) variable."""

    r: Any
    scale: Any

    def _logpdf(self, x: Array) -> Any:
        return log_negative_binomial(x, self.r, shares(pair(1.0, self.scale)))

    def _tail(self, x: Array, upper: bool) -> Any:
        return beta_tail(self.r, x + 1, 1.0, self.scale, upper=upper)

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
