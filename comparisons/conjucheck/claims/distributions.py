"""The distributions that a claim may need and no shipped posterior does."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from conjucheck_analytic.distributions.base import Distribution, Size
from conjucheck_analytic.distributions.frozen import Frozen
from conjucheck_analytic.distributions.gaussian import MultivariateNormal, MultivariateT
from conjucheck_analytic.distributions.multivariate import Reshaped
from conjucheck_analytic.numerics.linear_algebra import cholesky
from conjucheck_analytic.numerics.special import TINY, log_multinomial, sum_of_later
from conjucheck_arguments import Array


def matrix_normal(mean: Array, rowcov: Array, colcov: Array) -> Distribution:
    """The precision of the entries is the Kronecker product of the rows' and the columns'."""
    rows, columns = (np.tril(np.linalg.inv(cholesky(cov))) for cov in (rowcov, colcov))
    flat = mean.reshape(*mean.shape[:-2], -1)
    root = np.einsum("...ij,...kl->...ikjl", rows, columns).reshape(*flat.shape, -1)
    return Reshaped(MultivariateNormal(flat, root), mean.shape[-2:])


def multivariate_t(loc: Array, shape: Array, df: Array) -> Distribution:
    return MultivariateT(MultivariateNormal.from_covariance(loc, shape), df)


@dataclass(frozen=True, eq=False)
class PolyaCounts(Distribution):
    """Dirichlet-multinomial counts that sum to `n`. Each takes its share of what the earlier ones left."""

    n: Array
    weights: Array

    discrete, constraint = True, "sum"

    @property
    def shape(self) -> Size:
        return self.weights.shape

    def _share(self, left: Array, which: int | slice) -> Frozen:
        own, later = self.weights[..., which], sum_of_later(self.weights)[..., which]
        return Frozen(stats.betabinom, {"n": left, "a": own, "b": later})

    def _is_possible(self, counts: Array) -> np.ndarray:
        return ((counts >= 0) & (counts % 1 == 0)).all(axis=-1) & (counts.sum(axis=-1) == self.n)

    def _shares(self, counts: Array) -> Frozen:
        """The distributions of all counts but the last."""
        left = np.where(self._is_possible(counts)[..., None], sum_of_later(counts) + counts, 0)
        return self._share(left[..., :-1], slice(-1))

    def logpdf(self, counts: Array) -> Array:
        density = self._shares(counts).logpdf(counts[..., :-1]).sum(axis=-1)
        return np.where(self._is_possible(counts), density, -np.inf)

    def sample(self, size: Size, rng: np.random.Generator) -> Array:
        counts: list[Array] = [np.full(size[:-1], self.n, dtype=np.int64)]
        for which in range(size[-1] - 1):
            drawn = self._share(counts[-1], which).sample(size[:-1], rng)
            counts[-1:] = [drawn, counts[-1] - drawn]
        return np.stack(counts, axis=-1)

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        z = self._shares(values).to_normal(values[..., :-1], rng).reshape(values[..., :-1].shape)
        return np.where(self._is_possible(values)[..., None], z, np.nan).reshape(len(values), -1)


class Multinomial(PolyaCounts):
    def _share(self, left: Array, which: int | slice) -> Frozen:
        own, later = self.weights[..., which], sum_of_later(self.weights)[..., which]
        return Frozen(stats.binom, {"n": left, "p": own / np.maximum(own + later, TINY)})

    def logpdf(self, counts: Array) -> Array:
        """Share by share, a small chance would be lost as 1 less a large one."""
        density = log_multinomial(counts, self.weights / self.weights.sum(axis=-1, keepdims=True))
        return np.where(self._is_possible(counts), density, -np.inf)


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

    def sample(self, size: tuple[int, ...], rng: np.random.Generator) -> Any:
        return self.source.sample(size[: len(size) - len(self.shape)], rng=rng)
