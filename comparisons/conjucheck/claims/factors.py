"""The factors that a claim may need and no shipped posterior does."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from conjucheck_analytic.distributions.bayes_net import Conditional, Points
from conjucheck_analytic.distributions.frozen import Frozen
from conjucheck_analytic.distributions.multivariate import MultivariateNormal, MultivariateT
from conjucheck_analytic.factors import GaussianFactor, ScalarFactor
from conjucheck_analytic.numerics.linear_algebra import cholesky
from conjucheck_analytic.numerics.special import TINY, log_multinomial
from conjucheck_arguments import Array


def gaussian_factor(mean: Array, cov: Array) -> GaussianFactor:
    """The parameters may be stacked, with one row for each point."""
    return GaussianFactor(mean, precision_root(cov))


def matrix_gaussian_factor(mean: Array, rowcov: Array, colcov: Array) -> GaussianFactor:
    root = np.asarray(np.kron(precision_root(rowcov), precision_root(colcov)), dtype=np.float64)
    return GaussianFactor(mean.ravel(), root, shape=mean.shape)


def precision_root(cov: Array) -> Array:
    return np.tril(np.linalg.inv(cholesky(cov)))


def student_factor(loc: Array, shape: Array, df: Array) -> ScalarFactor:
    return ScalarFactor(MultivariateT(MultivariateNormal(loc, precision_root(shape)), df))


class CountsFactor(Conditional):
    """Counts that sum to `total`. Each takes its share of what the earlier ones left.

    `share(left, weight, later)` is its distribution, where `later` is the weight of the counts after it.
    """

    discrete = True

    def __init__(self, total: Array, weights: Array, share: Callable[..., Frozen]) -> None:
        self._total, self._weights, self._share = int(total), weights, share
        self._later = np.cumsum(weights[:0:-1])[::-1]
        self.shape, self.entries = weights.shape, list(np.ndindex(len(weights) - 1))

    def _shares(self, values: Array) -> tuple[Frozen, np.ndarray]:
        """The distributions of all counts but the last, and which rows are possible counts at all."""
        possible = ((values >= 0) & (values % 1 == 0)).all(axis=1) & (values.sum(axis=1) == self._total)
        left = np.where(possible[:, None], np.cumsum(values[:, :0:-1], axis=1)[:, ::-1] + values[:, :-1], 0)
        return self._share(left, self._weights[:-1], self._later), possible

    def logpdf(self, values: Array, given: Points) -> Array:
        shares, possible = self._shares(values)
        density = shares.logpdf(values[:, :-1]).sum(axis=1)
        return np.where(possible & ~np.isnan(density), density, -np.inf)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        counts = [np.full(n, self._total)]
        for weight, later in zip(self._weights, self._later, strict=False):
            drawn = self._share(counts[-1], weight, later).draws((n,), rng)
            counts[-1:] = [drawn, counts[-1] - drawn]
        return np.column_stack(counts).astype(np.float64)

    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        shares, possible = self._shares(values)
        return np.where(possible[:, None], shares.to_normal(values[:, :-1], rng), np.nan)


class MultinomialFactor(CountsFactor):
    def __init__(self, n: Array, p: Array) -> None:
        super().__init__(n, p, _binomial_share)

    def logpdf(self, values: Array, given: Points) -> Array:
        return multinomial_logpdf(values, self._total, self._weights)


@np.errstate(all="ignore")
def multinomial_logpdf(counts: Array, n: Any, p: Array) -> Array:
    """Share by share, a small chance would be lost as 1 less a large one."""
    possible = ((counts >= 0) & (counts % 1 == 0)).all(axis=-1) & (counts.sum(axis=-1) == n)
    density = log_multinomial(counts, p / p.sum(axis=-1, keepdims=True))
    return np.where(possible & ~np.isnan(density), density, -np.inf)


def _binomial_share(left: Array, weight: Array, later: Array) -> Frozen:
    return Frozen(stats.binom, {"n": left, "p": weight / np.maximum(weight + later, TINY)})


def beta_binomial_share(left: Array, weight: Array, later: Array) -> Frozen:
    return Frozen(stats.betabinom, {"n": left, "a": weight, "b": later})


class ListedValues(Frozen):
    """An `rv_discrete(values=...)`. SciPy's own `pmf` passes over the whole table for each value."""

    def logpdf(self, x: Any) -> Any:
        table, x = self.source.dist, np.subtract(x, self._taken_apart()[1].get("loc", 0))
        places = np.minimum(np.searchsorted(table.xk, x), len(table.xk) - 1)
        with np.errstate(divide="ignore"):
            return np.log(np.where(table.xk[places] == x, table.pk[places], 0))


class RandomVariable(Frozen):
    """One of SciPy's newer objects, such as `stats.Normal()`, whose methods have other names."""

    def _method(self, name: str) -> Any:
        renamed = {"sf": "ccdf", "ppf": "icdf", "isf": "iccdf", "var": "variance"}
        return getattr(self.source, renamed.get(name, name))

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        # The continuous ones have `logpmf` too, and SciPy does not export the classes that tell them apart.
        return any(base.__name__ == "DiscreteDistribution" for base in type(self.source).__mro__)

    def draws(self, size: tuple[int, ...], rng: np.random.Generator) -> Any:
        return self.source.sample(size[: len(size) - len(self.shape)], rng=rng)
