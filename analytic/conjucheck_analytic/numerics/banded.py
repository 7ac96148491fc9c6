"""Upper triangular matrices with few diagonals, and stacks of them. Every cost is linear in the size."""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy.linalg.lapack import dpbtrf, dtbtrs

from conjucheck_arguments import Array


@dataclass(frozen=True, eq=False)
class Band:
    """R[i, i + k] is `rows[..., i, k]`, and entries that would lie past the last column are 0.

    A stack is handed to LAPACK as one long band, in which the matrices follow each other. With an `order`,
    the matrix is such a band once its rows and its columns are both taken in that order.
    """

    rows: Array
    order: np.ndarray | None = None

    def _ordered(self, x: Array, axis: int = -1) -> Array:
        return x if self.order is None else np.take(x, self.order, axis)

    def _restored(self, x: Array, axis: int = -1) -> Array:
        return x if self.order is None else np.take(x, np.argsort(self.order), axis)

    @classmethod
    def cholesky(cls, upper_rows: Array, order: np.ndarray | None = None) -> "Band":
        """The R for which RᵀR has these rows. A matrix that is not positive definite gets NaN."""
        size, width = upper_rows.shape[-2:]
        stack = upper_rows.reshape(-1, size, width)
        roots, pending = np.full(stack.shape, np.nan), np.flatnonzero(np.isfinite(stack).all(axis=(1, 2)))
        while len(pending):
            found, failed_at = dpbtrf(stack[pending].reshape(-1, width).T, lower=True)
            done = (failed_at - 1) // size if failed_at else len(pending)
            roots[pending[:done]] = found.T.reshape(-1, size, width)[:done]
            pending = pending[done + 1 :]
        return cls(roots.reshape(upper_rows.shape), order)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.rows.shape[:-1], self.rows.shape[-2])

    @property
    def diagonal(self) -> Array:
        return self._restored(self.rows[..., 0])

    def dense(self) -> Array:
        size, width = self.rows.shape[-2:]
        padded, places = np.zeros((*self.shape[:-1], size + width)), np.arange(size)[:, None]
        padded[..., places, places + np.arange(width)] = self.rows
        return self._restored(self._restored(padded[..., :size]), -2)

    def times(self, x: Array) -> Array:
        """R·x, for vectors along the last axis."""
        x = self._ordered(x)
        product = self.rows[..., 0] * x
        for k in range(1, self.rows.shape[-1]):
            product[..., :-k] += self.rows[..., :-k, k] * x[..., k:]
        return self._restored(product)

    def solve(self, columns: Array, *, transposed: bool = False) -> Array:
        """R⁻¹ or R⁻ᵀ times columns (..., size, count). A singular matrix spoils only its own solution."""
        size, width = self.rows.shape[-2:]
        if self.rows.ndim == 2 and columns.ndim > 2:
            side_by_side = np.moveaxis(columns, -2, 0)
            solved = self.solve(side_by_side.reshape(size, -1), transposed=transposed)
            return np.moveaxis(solved.reshape(side_by_side.shape), 0, -2)
        columns = np.broadcast_to(columns, (*self.shape[:-1], columns.shape[-1]))
        if not columns.size:
            return columns
        is_sound = self._is_regular & np.isfinite(columns).all(axis=(-2, -1))
        if self.rows.ndim == 2:  # then each column is a problem of its own
            is_sound = self._is_regular
        sound = is_sound[..., None, None]
        band = np.where(sound, self.rows, np.eye(1, width)).reshape(-1, width).T
        right = np.where(sound, self._ordered(columns, -2), 0).reshape(band.shape[1], -1)
        solved = dtbtrs(band, right, uplo="L", trans="N" if transposed else "T")[0]
        return np.where(sound, self._restored(solved.reshape(columns.shape), -2), np.nan)

    @property
    def _is_regular(self) -> np.ndarray:
        return np.isfinite(self.rows).all(axis=(-2, -1)) & self.rows[..., 0].all(axis=-1)

    @np.errstate(all="ignore")
    def variances(self) -> Array:
        """The diagonal of S = (RᵀR)⁻¹, by Takahashi's recursion. It needs only the entries within the band:

        S[i, j] + Σ_k R[i, i + k] / R[i, i] · S[i + k, j] = (i == j) / R[i, i]²,    for j ≥ i and k ≥ 1.
        """
        width = self.rows.shape[-1]
        if width == 1:
            return self.diagonal**-2.0
        regular = self._is_regular[..., None, None]
        rows = np.where(regular, self.rows, np.eye(1, width)).reshape(-1, width)
        if width == 2:  # S[i, i] − (R[i, i + 1] / R[i, i])² · S[i + 1, i + 1] = 1 / R[i, i]² is itself a band
            system = Band(np.column_stack([np.ones(len(rows)), -((rows[:, 1] / rows[:, 0]) ** 2)]))
            solved = system.solve(rows[:, :1] ** -2.0).reshape(self.rows.shape[:-1])
            return self._restored(np.where(regular[..., 0], solved, np.nan))
        # The unknown S[i, i + d] has the number i·width + d.
        i, d, k = np.broadcast_arrays(*np.ogrid[: len(rows), :width, 1:width])
        slopes = rows[i, k] / rows[i, 0]
        i, d, k, slopes = (each[slopes != 0] for each in (i, d, k, slopes))
        places = i * width + d, (i + np.minimum(k, d)) * width + np.abs(k - d)
        system = scipy.sparse.csr_array(
            (slopes, places), shape=(rows.size, rows.size)
        ) + scipy.sparse.eye_array(rows.size)
        right = (rows[:, :1] ** -2.0 * np.eye(1, width)).ravel()
        solved = scipy.sparse.linalg.spsolve_triangular(
            system.tocsr(), right, lower=False, unit_diagonal=True
        )
        return self._restored(np.where(regular, solved.reshape(self.rows.shape), np.nan)[..., 0])
