"""The Gaussian update of weights, as least squares with the prior for extra rows.

    minimise  |y − X w|² / sigma² + (w − m)ᵀ precision (w − m)

QR solves it without forming XᵀX. If that shows columns to be nearly dependent, or y to dwarf its residuals,
the table is factored again in a basis that makes its columns nearly orthogonal.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from conjucheck_analytic.numerics.exact import Exact
from conjucheck_analytic.numerics.linear_algebra import (
    accurate_product,
    accurate_sum,
    inverse_triangle,
    log_determinant,
    qr_chunks,
    triangle_of,
)
from conjucheck_arguments import Array, rest_of, root_of
from conjucheck_arguments.matrices import flat_directions

_TOLERATED_CANCELLATION = 100
"""If the first factorisation loses more than these two digits, it is repeated."""


@dataclass(frozen=True)
class LeastSquares:
    """The solution. `triangle` is the QR factor in the `basis`."""

    minimiser: Exact
    basis: Array
    triangle: Array
    minimum: float
    log_occam: float | None
    """log sqrt(|prior precision| / |posterior precision|), or None if the prior is flat somewhere."""

    @property
    def root(self) -> Array:
        """Upper triangular, and rootᵀ root is the posterior precision."""
        return self.triangle @ inverse_triangle(self.basis)

    @property
    def spread(self) -> Array:
        """The square roots of the diagonal of the inverse precision."""
        return np.linalg.norm(self.basis @ inverse_triangle(self.triangle), axis=1)

    def at(self, rows: Array) -> tuple[Exact, Array]:
        """For each row x: x·minimiser, and xᵀ precision⁻¹ x."""
        fitted, rest = accurate_product(rows, self.minimiser.rounded[:, None], splits=2)
        whitened = solve_triangular(self.triangle, accurate_product(rows, self.basis)[0].T, trans="T")
        return Exact(fitted[:, 0], rest[:, 0] + rows @ self.minimiser.rest), np.sum(whitened**2, axis=0)


def least_squares(X: Array, y: Array, sigma: Any, m: Array, precision: Array) -> LeastSquares:
    size, rest = len(m), np.zeros(len(m)) + rest_of(m)
    prior_root, prior_log_determinant = _root(precision)

    def table(change: Callable[[Array], Array]) -> Iterator[Array]:
        prior = change(np.column_stack([np.eye(size), m]))
        prior[:, -1] += rest
        yield prior_root @ prior
        for block in qr_chunks(len(X), size + 1):
            yield change(np.asfortranarray(np.vstack([X[block].T, y[block]]).T)) / sigma

    basis = np.eye(size + 1)
    triangle = triangle_of(table(lambda rows: rows), size + 1)
    pivots = np.diag(triangle)
    better = inverse_triangle(np.vstack([triangle[:-1] / pivots[:-1, None], basis[-1]]))
    if np.any(np.linalg.norm(triangle, axis=0) @ np.abs(better) > _TOLERATED_CANCELLATION * pivots):
        basis = better
        triangle = triangle_of(table(lambda rows: accurate_product(rows, better)[0]), size + 1)

    root = triangle[:-1, :-1]
    step = basis[:-1, :-1] @ solve_triangular(root, triangle[:-1, -1], check_finite=False)
    if not len(X):
        return LeastSquares(Exact(np.array(m), rest), basis[:-1, :-1], root, 0.0, 0.0)
    occam = None if prior_log_determinant is None else float(prior_log_determinant - log_determinant(root))
    minimiser = Exact(*accurate_sum(-basis[:-1, -1], step))
    return LeastSquares(minimiser, basis[:-1, :-1], root, triangle[-1, -1] ** 2, occam)


def _root(precision: Array) -> tuple[Array, float | None]:
    """Rows whose Gram matrix is the precision, and their log determinant unless it is singular."""
    if (carried := root_of(precision)) is not None:
        return carried, float(log_determinant(triangle_of([carried], len(carried))))
    precision = np.asarray(precision)
    scale = np.sqrt(np.diag(precision))
    units = np.where(scale > 0, scale, 1.0)
    eigenvalues, vectors = np.linalg.eigh(precision / units / units[:, None])
    flat = flat_directions(precision).shape[1]
    lengths = np.sqrt(eigenvalues[flat:])
    root = lengths[:, None] * vectors.T[flat:] * scale
    return root, None if flat else np.log(lengths).sum() + np.log(scale).sum()
