"""Precision and covariance matrices, by Bartlett's decomposition.

If W = L·Lᵀ, then Wishart(W, nu) is L·A·Aᵀ·Lᵀ for a lower triangular A with independent entries:
A[i, i]² ~ χ²(nu − i), and A[i, j] ~ N(0, 1) below the diagonal.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from conjucheck_analytic.distributions.base import Distribution, Size
from conjucheck_analytic.distributions.continuous import Gamma
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.distributions.scores import within_tail
from conjucheck_analytic.distributions.wishart_entries import WishartEntries, inverse_wishart_entries
from conjucheck_analytic.numerics.linear_algebra import cholesky, log_determinant, substituted
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_arguments import Array

_SAVED_SYMMETRY, _COMPUTED_SYMMETRY = 1e-4, 1e-9
"""How far from symmetric a matrix may be: in saved draws, which often keep six digits, and if computed."""


@dataclass(frozen=True, eq=False)
class Wishart(Distribution):
    """Wishart(W, nu), with mean nu·W. `root` is lower triangular, with W⁻¹ = rootᵀ root."""

    root: Array
    nu: Any

    constraint = "symmetric"

    @classmethod
    def from_scale(cls, W: Array, nu: Any) -> "Wishart":
        return cls(_inverse_lower(cholesky(W)), nu)

    @property
    def shape(self) -> Size:
        return self.root.shape

    @cached_property
    def _lower(self) -> Array:
        return _inverse_lower(self.root)

    @cached_property
    def _squares(self) -> Gamma:
        return Gamma(np.subtract.outer(self.nu, np.arange(self.shape[-1])) / 2, 0.5)

    @property
    def W(self) -> Array:
        return self._lower @ self._lower.mT

    def marginal(self) -> WishartEntries:
        return WishartEntries(self._lower, float(self.nu))

    @np.errstate(all="ignore")
    def logpdf(self, values: Array) -> Array:
        size, bartlett = self.shape[-1], self.root @ cholesky(values)
        pivots, normals = _diagonal(bartlett), bartlett[..., *np.tril_indices(size, -1)]
        jacobian = (size + 1) * np.log(_diagonal(self.root)) - np.arange(size)[::-1] * np.log(pivots)
        density = (self._squares.logpdf(pivots**2) + jacobian).sum(axis=-1)
        density -= (normals**2 + LOG_2PI).sum(axis=-1) / 2
        return np.where(_is_symmetric(values, _COMPUTED_SYMMETRY) & ~np.isnan(density), density, -np.inf)

    def sample(self, size: Size, rng: np.random.Generator) -> Array:
        return self._assemble(rng.standard_normal(size), self._squares.sample(size[:-1], rng))

    @np.errstate(all="ignore")
    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        size, lower = self.shape[-1], cholesky(values)
        resolved = self._resolution(lower)
        lost = np.abs(values[..., -1, -1] - np.sum(lower[..., -1, :-1] ** 2, axis=-1)) < resolved
        lower[lost, -1, -1] = 0
        bartlett = self.root @ lower
        squares = _diagonal(bartlett) ** 2
        bartlett[..., *np.diag_indices(size)] = self._squares.to_normal(squares, rng).reshape(squares.shape)
        if lost.any():
            mass = Gamma(self._squares.a[..., -1], 0.5).cdf(resolved * self.root[..., -1, -1] ** 2)
            bartlett[lost, -1, -1] = within_tail(mass[lost], lost.sum(), rng)
        z = bartlett[..., *np.tril_indices(size)]
        z[~(_is_symmetric(values, _SAVED_SYMMETRY) & np.isfinite(z).all(axis=-1))] = np.nan
        return z.reshape(len(z), prod(z.shape[1:]))

    def inverts(self, entries: int, *, has_parents: bool) -> bool:
        return not has_parents

    def from_normal(self, z: Array) -> Array:
        normals = np.zeros((*z.shape[:-1], *self.shape[-2:]))
        normals[..., *np.tril_indices(self.shape[-1])] = z
        return self._assemble(normals, self._squares.from_normal(_diagonal(normals)))

    def _assemble(self, normals: Array, squares: Array) -> Array:
        bartlett = np.tril(normals, -1)
        bartlett[..., *np.diag_indices(self.shape[-1])] = np.sqrt(squares)
        lower = self._lower @ bartlett
        # A draw must stay positive definite once it is rounded.
        lower[..., -1, -1] = np.maximum(lower[..., -1, -1], np.sqrt(self._resolution(lower) / 10))
        return lower @ lower.mT

    def _resolution(self, lower: Array) -> Array:
        """The least square of the last pivot that survives the rounding of the matrix's entries.

        It matters only for nu near D − 1, when much of the mass lies on all but singular matrices.
        """
        if np.all(self.nu > self.shape[-1] + 2) or self.shape[-1] == 1:
            return np.zeros(lower.shape[:-2])
        leading, last = lower[..., :-1, :-1], lower[..., -1, :-1]
        weights = substituted(leading.mT, last[..., None], lower=False)
        return 1e-12 * np.sum((weights * leading) ** 2, axis=(-2, -1))


@dataclass(frozen=True, eq=False)
class InverseWishart(Distribution):
    """A covariance matrix whose inverse is Wishart(scale⁻¹, df)."""

    df: Any
    scale: Array

    constraint = "symmetric"

    @property
    def shape(self) -> Size:
        return self.scale.shape

    @cached_property
    def precision(self) -> Wishart:
        return Wishart.from_scale(_inverses(self.scale), self.df)

    def marginal(self) -> Scalar:
        return inverse_wishart_entries(self.scale, float(self.df))

    @np.errstate(all="ignore")
    def logpdf(self, values: Array) -> Array:
        jacobian = -2 * (self.shape[-1] + 1) * log_determinant(cholesky(values))
        density = self.precision.logpdf(_inverses(values)) + jacobian
        return np.where(np.isnan(density), -np.inf, density)

    def sample(self, size: Size, rng: np.random.Generator) -> Array:
        return _inverses(self.precision.sample(size, rng))

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        # A large variance is a small precision, so the sign turns to keep "too high" meaning the same.
        return -self.precision.to_normal(_inverses(values), rng)


def _diagonal(matrices: Array) -> Array:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def _inverse_lower(triangles: Array) -> Array:
    return substituted(triangles, np.eye(triangles.shape[-1]), lower=True)


def _is_symmetric(values: Array, slack: float) -> np.ndarray:
    scale = np.sqrt(_diagonal(values))
    return (np.abs(values - values.mT) <= slack * scale[..., None] * scale[..., None, :]).all(axis=(-2, -1))


@np.errstate(all="ignore")
def _inverses(matrices: Array) -> Array:
    """NaN for a matrix that is not symmetric and positive definite."""
    lower = cholesky(matrices)
    is_usable = _is_symmetric(matrices, _SAVED_SYMMETRY) & np.isfinite(log_determinant(lower))
    roots = _inverse_lower(lower)
    return np.where(is_usable[..., None, None], roots.mT @ roots, np.nan)
