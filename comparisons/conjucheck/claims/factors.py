"""The factors that a claim may need and no shipped posterior does."""

import numpy as np

from conjucheck_analytic.distributions.circular import wrap
from conjucheck_analytic.distributions.frozen import Frozen
from conjucheck_analytic.distributions.multivariate import MultivariateNormal, MultivariateT
from conjucheck_analytic.factors import GaussianFactor, ScalarFactor, WishartFactor
from conjucheck_analytic.factors.chain import Factor, Points
from conjucheck_analytic.numerics.linear_algebra import cholesky, log_determinant
from conjucheck_arguments import Array


def gaussian_factor(mean: Array, cov: Array) -> GaussianFactor:
    """The parameters may be stacked, with one row for each point."""
    return GaussianFactor(mean, _precision_root(cov))


def _precision_root(cov: Array) -> Array:
    return np.tril(np.linalg.inv(cholesky(cov)))


def student_factor(loc: Array, shape: Array, df: Array) -> ScalarFactor:
    return ScalarFactor(MultivariateT(MultivariateNormal(loc, _precision_root(shape)), df))


class InverseWishartFactor(Factor):
    """A covariance matrix whose inverse is Wishart."""

    symmetric = True

    def __init__(self, df: float, scale: Array) -> None:
        self._precision = WishartFactor.from_scale(_inverses(scale[None])[0], df)
        self.shape = self._precision.shape

    def logpdf(self, values: Array, given: Points) -> Array:
        with np.errstate(all="ignore"):
            jacobian = -2 * (self.shape[0] + 1) * log_determinant(cholesky(values))
            density = self._precision.logpdf(_inverses(values), given) + jacobian
        return np.where(np.isnan(density), -np.inf, density)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return _inverses(self._precision.sample(n, rng, given))

    def scores(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        # A large variance is a small precision, so the sign turns to keep "too high" meaning the same.
        return -self._precision.scores(_inverses(values), rng, given)


def _inverses(matrices: Array) -> Array:
    """NaN for a matrix that is not symmetric and positive definite."""
    with np.errstate(all="ignore"):
        lower = cholesky(matrices)
        lengths = np.linalg.norm(lower, axis=2)
        symmetric = np.abs(matrices - matrices.mT) <= 1e-4 * lengths[:, :, None] * lengths[:, None, :]
        usable = symmetric.all(axis=(1, 2)) & np.isfinite(log_determinant(lower))
    inverses = np.full(matrices.shape, np.nan)
    roots = np.linalg.inv(lower[usable])
    inverses[usable] = roots.mT @ roots
    return inverses


class Periodic(Frozen):
    """SciPy's von Mises, whose distribution function runs from 0 to 1 over the turn around `loc`."""

    def paired_scores(self, values: Array, rng: np.random.Generator) -> Array:
        loc = self.parameters["loc"]
        return super().paired_scores(loc + wrap(values - loc), rng)
