"""Triangular factors, from which every matrix result is read."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dgeqrf, dtrtrs

from conjucheck_analytic.numerics.chunks import in_chunks
from conjucheck_arguments import Array

_LAPACK_BLOCK = 64
_FEW_ROWS = 20
"""Up to so many, substituting in all the systems at once beats a call of LAPACK for each."""


def cholesky(matrices: Array) -> Array:
    """Lower factors of one matrix or a stack. One that is not positive definite gets NaN, not an error."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        lower = np.zeros(np.shape(matrices))
    with np.errstate(all="ignore"):
        for j in range(lower.shape[-1]):
            known = np.einsum("...ik,...k->...i", lower[..., j:, :j], lower[..., j, :j])
            column = matrices[..., j:, j] - known
            lower[..., j:, j] = column / np.sqrt(column[..., :1])
    return lower


def inverse_triangle(triangle: Array) -> Array:
    lower = not np.triu(triangle, 1).any()
    return solve_triangular(triangle, np.eye(len(triangle)), lower=lower, check_finite=False)


def substituted(triangles: Array, columns: Array, *, lower: bool) -> Array:
    """Solves a stack of triangular systems. A singular one spoils only its own solution."""
    size, count = triangles.shape[-1], int(np.prod(triangles.shape[:-2]))
    shape = np.broadcast_shapes(triangles.shape[:-2], columns.shape[:-2]) + columns.shape[-2:]
    solved = np.array(np.broadcast_to(columns, shape), dtype=float)
    if not solved.size:
        return solved
    if count == 1 and np.diagonal(triangles, axis1=-2, axis2=-1).all():
        rows = np.moveaxis(solved, -2, 0)
        flat = solve_triangular(
            triangles.reshape(size, size), rows.reshape(size, -1), lower=lower, check_finite=False
        )
        return np.moveaxis(flat.reshape(rows.shape), 0, -2)
    if size > _FEW_ROWS and triangles.shape[:-2] == shape[:-2]:
        for index in np.ndindex(shape[:-2]):
            found, failed = dtrtrs(triangles[index].T, solved[index], lower=not lower, trans=1)
            solved[index] = np.nan if failed else found
        return solved
    for i in range(size) if lower else reversed(range(size)):
        row, known = slice(i, i + 1), slice(i) if lower else slice(i + 1, size)
        solved[..., row, :] -= triangles[..., row, known] @ solved[..., known, :]
        solved[..., row, :] /= triangles[..., row, row]
    return solved


def inverses(matrices: Array) -> Array:
    """NaN for a singular matrix."""
    is_regular = np.isfinite(np.linalg.slogdet(matrices)[1])[..., None, None]
    return np.where(
        is_regular, np.linalg.inv(np.where(is_regular, matrices, np.eye(matrices.shape[-1]))), np.nan
    )


def log_determinant(triangles: Array) -> Array:
    return np.log(np.abs(np.diagonal(triangles, axis1=-2, axis2=-1))).sum(axis=-1)


def qr_chunks(rows: int, width: int) -> Iterator[slice]:
    """Slices of a long table for `triangle_of`, so that it is never copied whole.

    QR passes over a part many times, so parts are small. They outnumber the rows of the triangle they update.
    """
    return in_chunks(rows, 16 * width, at_least=4 * width)


def regression_triangle(X: Array, y: Array) -> Array:
    """The triangle of the table [X, y]: a few rows with the same squared residuals for every weight."""
    size = X.shape[1]
    return triangle_of((np.c_[X[rows], y[rows]] for rows in qr_chunks(len(y), size)), size + 1)


def triangle_of(parts: Iterable[Array], width: int) -> Array:
    """The upper triangular R, with no negative diagonal, for which RᵀR = AᵀA. A stacks the parts."""
    triangle = np.zeros((0, width))
    for part in parts:
        if np.size(part):
            # Stacked by columns, as LAPACK takes them, so that it needs no copy.
            stacked = np.empty((len(triangle) + len(part), width), order="F")
            stacked[: len(triangle)], stacked[len(triangle) :] = triangle, part
            triangle = np.triu(dgeqrf(stacked, lwork=_LAPACK_BLOCK * width, overwrite_a=True)[0][:width])
    return upright(np.vstack([triangle, np.zeros((width - len(triangle), width))]))


def upright(triangle: Array) -> Array:
    return triangle * np.where(np.diagonal(triangle, axis1=-2, axis2=-1) < 0, -1.0, 1.0)[..., None]


def accurate_product(left: Array, right: Array, splits: int = 1) -> tuple[Array, Array]:
    """left @ right with about seven more digits for each split, as the rounded product and the rest.

    Ozaki's splitting: the leading bits of both sides multiply without any rounding.
    """
    sizes = np.abs(left).max(axis=0, initial=0)
    balance = _power_of_two(sizes)
    left, right = left / balance, right * np.where(sizes > 0, balance, 0)[:, None]
    bits = (52 - len(right).bit_length()) // 2
    left_top, right_top = _leading(left, bits, axis=1), _leading(right, bits, axis=0)
    if splits == 1:
        return accurate_sum(left_top @ right_top, left_top @ (right - right_top) + (left - left_top) @ right)
    remainder, rest = accurate_product(
        np.hstack([left_top, left - left_top]), np.vstack([right - right_top, right]), splits - 1
    )
    product, lost = accurate_sum(left_top @ right_top, remainder)
    return product, lost + rest


def accurate_sum(first: Array, second: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what rounding took from it (Knuth's two-sum)."""
    total = first + second
    share = total - first
    return total, (first - (total - share)) + (second - share)


def _power_of_two(sizes: Array) -> Array:
    return np.ldexp(1.0, np.frexp(sizes)[1])


def _leading(matrix: Array, bits: int, axis: int) -> Array:
    unit = _power_of_two(np.abs(matrix).max(axis=axis, keepdims=True)) / 2.0**bits
    return np.rint(matrix / unit) * unit
