"""The factors that a claim may need and no shipped posterior does."""

from typing import Any

import numpy as np

from conjucheck_analytic.distributions.continuous import StudentT, log_student, student_stretch
from conjucheck_analytic.distributions.scores import from_tails
from conjucheck_analytic.factors import GaussianFactor, WishartFactor
from conjucheck_analytic.factors.chain import Points
from conjucheck_analytic.numerics.linear_algebra import cholesky, log_determinant
from conjucheck_arguments import Array


def gaussian_factor(mean: Array, cov: Array) -> GaussianFactor:
    """The parameters may be stacked, with one row for each point."""
    return GaussianFactor(mean, _precision_root(cov))


def _precision_root(cov: Array) -> Array:
    return np.tril(np.linalg.inv(cholesky(cov)))


class StudentFactor:
    """A multivariate t. Once whitened, each entry is a t given the earlier ones, with one more degree."""

    discrete = False

    def __init__(self, loc: Array, shape: Array, df: Array) -> None:
        self._loc, self._root, self._df = loc, _precision_root(shape), df
        self._centred = GaussianFactor(np.zeros(loc.shape[-1]), self._root)
        self.shape, self.entries = self._centred.shape, self._centred.entries

    def _whitened(self, values: Array) -> Array:
        return np.einsum("...ij,...j->...i", self._root, values - self._loc)

    def logpdf(self, values: Array, given: Points) -> Array:
        with np.errstate(all="ignore"):
            distance = np.linalg.norm(self._whitened(values), axis=1)
            density = log_student(np.log(distance), self._df, self.shape[0]) + log_determinant(self._root)
        return np.where(np.isnan(density), -np.inf, density)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return self._loc + self._centred.sample(n, rng, given) * student_stretch(self._df, (n,), rng)[:, None]

    def scores(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        with np.errstate(all="ignore"):
            z, df = self._whitened(values), self._df[..., None]
            earlier = np.cumsum(np.pad(z[:, :-1] ** 2, ((0, 0), (1, 0))), axis=1)
            degrees = df + np.arange(self.shape[0])
            each = StudentT(0.0, np.sqrt((df + earlier) / degrees), degrees)
            return np.where(np.isfinite(z), from_tails(each.cdf(z), each.sf(z)), np.nan)


class InverseWishartFactor:
    """A covariance matrix whose inverse is Wishart."""

    discrete = False

    def __init__(self, df: float, scale: Array) -> None:
        self._precision = WishartFactor.from_scale(_inverses(scale[None])[0], df)
        self.shape, self.entries = self._precision.shape, self._precision.entries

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


class OnCircle:
    """SciPy's von Mises repeats along the whole line. Its own draws, and PyMC's, lie between −π and π."""

    def __init__(self, periodic: Any) -> None:
        self._periodic = periodic
        self.rvs, self._start = periodic.rvs, periodic.cdf(-np.pi)

    def support(self) -> tuple[Any, Any]:
        return -np.pi + 0 * self._start, np.pi

    def logpdf(self, x: Array) -> Array:
        return np.where(np.abs(x) <= np.pi, self._periodic.logpdf(x), -np.inf)

    def cdf(self, x: Array) -> Array:
        return np.clip(self._periodic.cdf(x) - self._start, 0, 1)

    def sf(self, x: Array) -> Array:
        return 1 - self.cdf(x)
