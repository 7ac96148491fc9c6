"""Distributions of vectors. The last axis of a value holds the vector."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conjucheck_analytic.distributions.base import Distribution, Size, as_size
from conjucheck_analytic.distributions.continuous import Normal, StudentT, log_student, student_stretch
from conjucheck_analytic.distributions.counts import (
    BetaBinomial,
    dirichlet_multinomial_draws,
    log_dirichlet_multinomial,
)
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.distributions.tabulated import Entrywise
from conjucheck_analytic.numerics.linear_algebra import inverse_triangle, log_determinant
from conjucheck_analytic.numerics.special import HUGE, LOG_2PI, shares, sum_of_others
from conjucheck_arguments import Array


class Multivariate(Distribution):
    @abstractmethod
    def marginal(self) -> Scalar:
        """The entries, one by one."""

    @abstractmethod
    def cov(self) -> Array: ...

    @abstractmethod
    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        """Values (n, D) as normal scores (n, D)."""

    @abstractmethod
    def _logpdf(self, rows: Array) -> Array: ...

    @abstractmethod
    def _draw(self, n: int, rng: np.random.Generator) -> Array: ...

    def logpdf(self, x: ArrayLike) -> Any:
        x, (size,) = self.in_order(x), self.shape
        if x.shape[-1:] != (size,):
            raise ValueError(f"x must have {size} entries along its last axis, but it has shape {x.shape}")
        with np.errstate(all="ignore"):
            density = self._logpdf(x.reshape(-1, size)).reshape(x.shape[:-1])
        return np.where(np.isnan(x).any(axis=-1), np.nan, density)[()]

    def rvs(self, size: int | Size | None = None, random_state: Any = None) -> Array:
        batch = as_size(size)
        with np.errstate(all="ignore"):
            draws = self._draw(int(np.prod(batch)), np.random.default_rng(random_state))
        return draws.reshape(batch + self.shape)

    def draws(self, size: Size, rng: np.random.Generator) -> Array:
        return self.rvs(size[:-1], rng)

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
class MultivariateNormal(Multivariate):
    """Centred at `loc + rest`, with precision weight · rootᵀ root for a triangular `root`.

    In a factor, each parameter may have a leading axis, with one row for each point.
    """

    loc: Array
    root: Array
    rest: Any = 0.0
    weight: Any = 1.0

    @property
    def shape(self) -> Size:
        return self.root.shape[-1:]

    @property
    def _stretch(self) -> Array:
        return np.reshape(np.sqrt(self.weight), (-1, 1))

    def marginal(self) -> Normal:
        return Normal(
            self.loc, np.linalg.norm(inverse_triangle(self.root) / self._stretch, axis=1), rest=self.rest
        )

    def cov(self) -> Array:
        spread = inverse_triangle(self.root)
        return spread @ spread.T / self.weight

    def whiten(self, rows: Array) -> tuple[Array, Array]:
        """The scores, and the log of the Jacobian."""
        centred = rows - self.loc
        centred -= self.rest
        z = (
            centred @ self.root.T
            if self.root.ndim == 2
            else np.einsum("...ij,...j->...i", self.root, centred)
        )
        z *= self._stretch
        return z, log_determinant(self.root) + self.shape[0] * np.log(self._stretch[:, 0])

    def from_normal(self, z: Array) -> Array:
        root, z = self.root, z / self._stretch
        step = np.linalg.solve(root, z.T).T if root.ndim == 2 else np.linalg.solve(root, z[..., None])[..., 0]
        return self.loc + (self.rest + step)

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        with np.errstate(all="ignore"):
            z, _ = self.whiten(values)
        z[np.isinf(z)] = np.nan
        return z

    def _logpdf(self, rows: Array) -> Array:
        z, jacobian = self.whiten(rows)
        density = jacobian - (np.sum(z**2, axis=1) + self.shape[0] * LOG_2PI) / 2
        return np.where(np.isnan(density), -np.inf, density)

    def _draw(self, n: int, rng: np.random.Generator) -> Array:
        return self.from_normal(rng.standard_normal((n, *self.shape)))


@dataclass(frozen=True, eq=False, repr=False)
class MultivariateT(Multivariate):
    """`core` gives the centre, and its covariance is the shape matrix."""

    core: MultivariateNormal
    df: Any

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

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        """Given the earlier whitened entries, each is Student-t with one degree more."""
        z = self.core.to_normal(values, rng)
        df = np.add.outer(self.df, np.arange(z.shape[1]))
        earlier = np.hypot.accumulate(np.c_[np.sqrt(self.df) * np.ones(len(z)), z[:, :-1]], axis=1)
        return StudentT(0.0, 1.0, df).to_normal(z / earlier * np.sqrt(df), rng)

    def _logpdf(self, rows: Array) -> Array:
        z, jacobian = self.core.whiten(rows)
        return log_student(np.log(np.hypot.reduce(z, axis=1, initial=0.0)), self.df, z.shape[1]) + jacobian

    def _draw(self, n: int, rng: np.random.Generator) -> Array:
        step = replace(self.core, loc=np.zeros(self.shape), rest=0.0).rvs(n, rng)
        return np.clip(self.core.loc + step * student_stretch(self.df, (n,), rng)[:, None], -HUGE, HUGE)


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
        return ((rows >= 0) & (rows == np.floor(rows))).all(axis=1) & (rows.sum(axis=1) == self.trials)

    def _logpdf(self, rows: Array) -> Array:
        return np.where(self._possible(rows), log_dirichlet_multinomial(rows, self.alpha), -np.inf)

    def _draw(self, n: int, rng: np.random.Generator) -> Array:
        return dirichlet_multinomial_draws(self.trials, self.alpha, (n,), rng)
