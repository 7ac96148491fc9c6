"""A precision matrix. Bartlett's decomposition gives independent chi-squares and normals."""

import numpy as np
from numpy.typing import NDArray

from conjucheck_analytic.distributions.bayes_net import Conditional, Points
from conjucheck_analytic.distributions.continuous import Gamma
from conjucheck_analytic.distributions.scores import within_tail
from conjucheck_analytic.distributions.variance_gamma import WishartEntries
from conjucheck_analytic.numerics.linear_algebra import cholesky, inverse_triangle, log_determinant
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_arguments import Array


class WishartFactor(Conditional):
    """Wishart(W, nu), with mean nu·W. `root` is lower triangular, with W⁻¹ = rootᵀ root."""

    symmetric = True

    def __init__(self, root: Array, nu: float) -> None:
        self.root, self.nu = root, nu
        self.shape = root.shape
        self._lower = inverse_triangle(root)
        self._squares = Gamma((nu - np.arange(len(root))) / 2, 0.5)

    @classmethod
    def from_scale(cls, W: Array, nu: float) -> "WishartFactor":
        return cls(inverse_triangle(cholesky(W)), nu)

    @property
    def W(self) -> Array:
        return self._lower @ self._lower.T

    def marginal(self) -> WishartEntries:
        return WishartEntries(self._lower, self.nu)

    def logpdf(self, values: Array, given: Points) -> Array:
        size = len(self.root)
        with np.errstate(all="ignore"):
            bartlett = self.root @ cholesky(values)
            pivots = np.diagonal(bartlett, axis1=1, axis2=2)
            normals = bartlett[:, *np.tril_indices(size, -1)]
            jacobian = (size + 1) * np.log(np.diag(self.root)) - np.arange(size)[::-1] * np.log(pivots)
            density = (self._squares.logpdf(pivots**2) + jacobian).sum(axis=1)
            density -= (normals**2 + LOG_2PI).sum(axis=1) / 2
            return np.where(_symmetric(values, 1e-9) & ~np.isnan(density), density, -np.inf)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return self._assemble(
            rng.standard_normal((n, *self.shape)), self._squares.rvs((n, len(self.root)), rng)
        )

    def from_normal(self, z: Array, rng: np.random.Generator, given: Points) -> Array:
        normals = np.zeros((len(z), *self.shape))
        normals[:, *np.tril_indices(len(self.root))] = z
        return self._assemble(normals, self._squares.from_normal(np.diagonal(normals, axis1=1, axis2=2)))

    def _assemble(self, normals: Array, squares: Array) -> Array:
        bartlett = np.tril(normals, -1)
        bartlett[:, *np.diag_indices(len(self.root))] = np.sqrt(squares)
        lower = self._lower @ bartlett
        # A draw must stay positive definite once it is rounded.
        lower[:, -1, -1] = np.maximum(lower[:, -1, -1], np.sqrt(self._resolution(lower) / 10))
        return lower @ lower.mT

    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        with np.errstate(all="ignore"):
            lower = cholesky(values)
            resolved = self._resolution(lower)
            lost = np.abs(values[:, -1, -1] - np.sum(lower[:, -1, :-1] ** 2, axis=1)) < resolved
            lower[lost, -1, -1] = 0
            bartlett = self.root @ lower
            squares = np.diagonal(bartlett, axis1=1, axis2=2) ** 2
            bartlett[:, *np.diag_indices(len(self.root))] = self._squares.to_normal(squares, rng)
            mass = self._squares.entry((-1,)).cdf(resolved[lost] * self.root[-1, -1] ** 2)
            bartlett[lost, -1, -1] = within_tail(mass, lost.sum(), rng)
            scores = bartlett[:, *np.tril_indices(len(self.root))]
            scores[~(_symmetric(values, 1e-4) & np.isfinite(scores).all(axis=1))] = np.nan
        return scores

    def _resolution(self, lower: Array) -> Array:
        """The least square of the last pivot that survives the rounding of the matrix's entries.

        It matters only for nu near D − 1, when much of the mass lies on all but singular matrices.
        """
        if self.nu > len(self.root) + 2:
            return np.zeros(len(lower))
        leading, last = lower[:, :-1, :-1], lower[:, -1, :-1]
        weights = np.linalg.solve(leading.mT, last[..., None])
        return 1e-12 * np.sum((weights * leading) ** 2, axis=(1, 2))


def _symmetric(values: Array, slack: float) -> NDArray[np.bool_]:
    scale = np.sqrt(np.diagonal(values, axis1=1, axis2=2))
    return (np.abs(values - values.mT) <= slack * scale[:, :, None] * scale[:, None, :]).all(axis=(1, 2))


class InverseWishartFactor(Conditional):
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

    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        # A large variance is a small precision, so the sign turns to keep "too high" meaning the same.
        return -self._precision.to_normal(_inverses(values), rng, given)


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
