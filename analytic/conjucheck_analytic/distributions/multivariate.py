"""Predictive distributions of vectors. The last axis of a value holds the vector."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from conjucheck_analytic.distributions.continuous import Normal, StudentT, log_student, student_stretch
from conjucheck_analytic.distributions.counts import (
    BetaBinomial,
    dirichlet_multinomial_draws,
    log_dirichlet_multinomial,
)
from conjucheck_analytic.distributions.scalar import Scalar, Size, as_size, described
from conjucheck_analytic.distributions.tabulated import Entrywise
from conjucheck_analytic.factors import GaussianFactor
from conjucheck_analytic.numerics.linear_algebra import inverse_triangle, log_determinant
from conjucheck_analytic.numerics.special import HUGE, shares, sum_of_others
from conjucheck_arguments import Array


class Multivariate(ABC):
    discrete: ClassVar[bool] = False

    def __repr__(self) -> str:
        return described(self)

    @abstractmethod
    def marginal(self) -> Scalar:
        """The entries, one by one."""

    @abstractmethod
    def cov(self) -> Array: ...

    @abstractmethod
    def scores(self, values: Array, rng: np.random.Generator) -> Array:
        """Values (n, D) as normal scores (n, D)."""

    @abstractmethod
    def _logpdf(self, rows: Array) -> Array: ...

    @abstractmethod
    def _draw(self, n: int, rng: np.random.Generator) -> Array: ...

    @property
    def shape(self) -> Size:
        return self.marginal().shape

    def logpdf(self, x: ArrayLike) -> Any:
        x, (size,) = np.asarray(x, dtype=np.float64), self.shape
        if x.shape[-1:] != (size,):
            raise ValueError(f"x must have {size} entries along its last axis, but it has shape {x.shape}")
        with np.errstate(all="ignore"):
            density = self._logpdf(x.reshape(-1, size)).reshape(x.shape[:-1])
        return np.where(np.isnan(x).any(axis=-1), np.nan, density)[()]

    def pdf(self, x: ArrayLike) -> Any:
        return np.exp(self.logpdf(x))

    def rvs(self, size: int | Size | None = None, random_state: Any = None) -> Array:
        batch = as_size(size)
        with np.errstate(all="ignore"):
            draws = self._draw(int(np.prod(batch)), np.random.default_rng(random_state))
        return draws.reshape(batch + self.shape)

    def mean(self) -> Array:
        return self.marginal().mean()

    def var(self) -> Array:
        return self.marginal().var()

    def std(self) -> Array:
        return self.marginal().std()

    def interval(self, confidence: ArrayLike = 0.95) -> tuple[Array, Array]:
        """Entry by entry."""
        return self.marginal().interval(confidence)


@dataclass(frozen=True, eq=False, repr=False)
class MultivariateNormal(Multivariate):
    """Centred at `loc + rest`, with precision rootᵀ root for a triangular `root`."""

    loc: Array
    root: Array
    rest: Any = 0.0

    @property
    def shape(self) -> Size:
        return self.loc.shape

    @property
    def _gaussian(self) -> GaussianFactor:
        return GaussianFactor(self.loc, self.root, rest=self.rest)

    def marginal(self) -> Normal:
        return self._gaussian.marginal()

    def cov(self) -> Array:
        spread = inverse_triangle(self.root)
        return spread @ spread.T

    def scores(self, values: Array, rng: np.random.Generator) -> Array:
        return self._gaussian.scores(values, rng, {})

    def _logpdf(self, rows: Array) -> Array:
        return self._gaussian.logpdf(rows, {})

    def _draw(self, n: int, rng: np.random.Generator) -> Array:
        return self._gaussian.sample(n, rng, {})


@dataclass(frozen=True, eq=False, repr=False)
class MultivariateT(Multivariate):
    """`core` gives the centre, and its covariance is the shape matrix."""

    core: MultivariateNormal
    df: float

    @property
    def shape(self) -> Size:
        return self.core.shape

    def marginal(self) -> StudentT:
        normal = self.core.marginal()
        return StudentT(normal.loc, normal.scale, self.df, rest=normal.rest)

    def cov(self) -> Array:
        shape = self.core.cov()
        return (
            shape * self.df / (self.df - 2) if self.df > 2 else np.where(np.eye(len(shape)), np.inf, np.nan)
        )

    def scores(self, values: Array, rng: np.random.Generator) -> Array:
        """Given the earlier whitened entries, each is Student-t with one degree more."""
        z = self.core.scores(values, rng)
        df = self.df + np.arange(z.shape[1])
        earlier = np.hypot.accumulate(np.column_stack([np.full(len(z), np.sqrt(self.df)), z[:, :-1]]), axis=1)
        return StudentT(0.0, 1.0, df).scores(z / earlier * np.sqrt(df), rng)

    def _logpdf(self, rows: Array) -> Array:
        z = (rows - self.core.loc - self.core.rest) @ self.core.root.T
        distance = np.hypot.reduce(z, axis=1, initial=0.0)
        return log_student(np.log(distance), self.df, z.shape[1]) + log_determinant(self.core.root)

    def _draw(self, n: int, rng: np.random.Generator) -> Array:
        step = MultivariateNormal(np.zeros(self.shape), self.core.root).rvs(n, rng)
        return np.clip(self.core.loc + step * student_stretch(self.df, (n, 1), rng), -HUGE, HUGE)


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
        return Entrywise(np.array(parts, dtype=object))

    def cov(self) -> Array:
        p, total = shares(self.alpha), self.alpha.sum()
        covariance = -self.trials * (total + self.trials) / (total + 1) * np.outer(p, p)
        np.fill_diagonal(covariance, self.var())
        return covariance

    def scores(self, values: Array, rng: np.random.Generator) -> Array:
        """Each count under its own marginal, so the columns are not independent."""
        return np.where(self._possible(values)[:, None], self.marginal().scores(values, rng), np.nan)

    def logpmf(self, x: ArrayLike) -> Any:
        return self.logpdf(x)

    def pmf(self, x: ArrayLike) -> Any:
        return self.pdf(x)

    def _possible(self, rows: Array) -> Array:
        return ((rows >= 0) & (rows == np.floor(rows))).all(axis=1) & (rows.sum(axis=1) == self.trials)

    def _logpdf(self, rows: Array) -> Array:
        return np.where(self._possible(rows), log_dirichlet_multinomial(rows, self.alpha), -np.inf)

    def _draw(self, n: int, rng: np.random.Generator) -> Array:
        return dirichlet_multinomial_draws(self.trials, self.alpha, (n,), rng)
