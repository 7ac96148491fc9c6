"""Distributions of vectors. The last axis of a value holds the vector."""

from abc import abstractmethod
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conjucheck_analytic.distributions.base import Distribution, SciPyLike, Size, as_size
from conjucheck_analytic.distributions.counts import (
    BetaBinomial,
    dirichlet_multinomial_draws,
    log_dirichlet_multinomial,
)
from conjucheck_analytic.distributions.entrywise import Entrywise
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.numerics.special import shares, sum_of_others
from conjucheck_arguments import Array


class Multivariate(SciPyLike):
    @abstractmethod
    def marginal(self) -> Scalar:
        """The entries, one by one."""

    @abstractmethod
    def cov(self) -> Array: ...

    @abstractmethod
    def _logpdf(self, x: Array) -> Array: ...

    def logpdf(self, x: ArrayLike) -> Any:
        x, size = self.in_order(x), self.shape[-1]
        if x.shape[-1:] != (size,):
            raise ValueError(f"x must have {size} entries along its last axis, but it has shape {x.shape}")
        with np.errstate(all="ignore"):
            return np.where(np.isnan(x).any(axis=-1), np.nan, self._logpdf(x))[()]

    @np.errstate(all="ignore")
    def rvs(self, size: int | Size | None = None, random_state: Any = None) -> Array:
        return self.sample(as_size(size) + self.shape, np.random.default_rng(random_state))

    def mean(self) -> Array:
        return self.marginal().mean()

    def var(self) -> Array:
        return self.marginal().var()

    def interval(self, confidence: ArrayLike = 0.95) -> tuple[Array, Array]:
        """Entry by entry."""
        return self.marginal().interval(confidence)

    def hdi(self, level: float = 0.95) -> tuple[Array, Array]:
        """Entry by entry."""
        return self.marginal().hdi(level)


@dataclass(frozen=True, eq=False, repr=False)
class DirichletMultinomial(Multivariate):
    trials: int
    alpha: Array

    discrete = True

    @property
    def shape(self) -> Size:
        return self.alpha.shape

    def marginal(self) -> Entrywise:
        others = sum_of_others(self.alpha)
        parts = [BetaBinomial(self.trials, a, b) for a, b in zip(self.alpha, others, strict=True)]
        return Entrywise.of(parts)

    def cov(self) -> Array:
        p, total = shares(self.alpha), self.alpha.sum()
        covariance = -self.trials * (total + self.trials) / (total + 1) * np.outer(p, p)
        np.fill_diagonal(covariance, self.var())
        return covariance

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        """Each count under its own marginal, so the columns are not independent."""
        return np.where(self._possible(values)[:, None], self.marginal().to_normal(values, rng), np.nan)

    def _possible(self, rows: Array) -> Array:
        return ((rows >= 0) & (rows == np.floor(rows))).all(axis=-1) & (rows.sum(axis=-1) == self.trials)

    def _logpdf(self, rows: Array) -> Array:
        return np.where(self._possible(rows), log_dirichlet_multinomial(rows, self.alpha), -np.inf)

    def sample(self, size: Size, rng: np.random.Generator) -> Array:
        return dirichlet_multinomial_draws(self.trials, self.alpha, (prod(size[:-1]),), rng).reshape(size)


@dataclass(frozen=True, eq=False)
class Reshaped(Distribution):
    """An array that is a `vector` laid out in another shape."""

    vector: Distribution
    layout: Size

    @property
    def shape(self) -> Size:
        return self.vector.shape[:-1] + self.layout

    def _flat(self, size: Size) -> Size:
        return (*size[: len(size) - len(self.layout)], prod(self.layout))

    def logpdf(self, values: Array) -> Any:
        return self.vector.logpdf(values.reshape(self._flat(values.shape)))

    def sample(self, size: Size, rng: np.random.Generator) -> Array:
        return self.vector.sample(self._flat(size), rng).reshape(size)

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        return self.vector.to_normal(values.reshape(self._flat(values.shape)), rng)

    def inverts(self, entries: int, *, has_parents: bool) -> bool:
        return self.vector.inverts(entries, has_parents=has_parents)

    def from_normal(self, z: Array) -> Array:
        return self.vector.from_normal(z.reshape(self._flat(z.shape))).reshape(z.shape)
