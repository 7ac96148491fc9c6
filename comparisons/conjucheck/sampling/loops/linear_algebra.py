"""Products, factors and solutions of small matrices, over any axes in front. A failure gives NaN."""

from typing import Any

import numpy as np

from conjucheck.sampling.loops.arrays import Stored, Unsupported, call, where
from conjucheck.sampling.loops.program import Program

_MAX_ROWS = 24
"""The code has loops for each row, and LAPACK is quicker on more."""


def product(program: Program, left: Stored, right: Stored) -> Stored:
    if min(*left.shape[-2:], right.shape[-1]) > _MAX_ROWS:
        raise Unsupported("a product of large matrices")
    return program.reduced(left[..., None] * right[..., None, :, :], [-2])[..., 0, :]


def cholesky(program: Program, matrix: Stored) -> Stored:
    lower = program.filled(matrix.shape, 0)
    for j in _rows(matrix):
        column = program.copy(matrix[..., j:, j, None])
        program.assign(column, column - lower[..., j:, :j] * lower[..., j, None, :j])
        root = program.copy(call("Sqrt", column[..., :1, :]))
        program.assign(lower[..., j:, j, None], column / root)
    return lower


def substituted(program: Program, triangle: Stored, right: Stored, lower: bool, unit: bool = False) -> Stored:
    if not lower:
        return substituted(program, triangle[..., ::-1, ::-1], right[..., ::-1, :], True, unit)[..., ::-1, :]
    solved = program.filled(_front(triangle, right) + right.shape[-2:], right)
    for i in _rows(triangle):
        row, rest = solved[..., i, None, :], solved[..., i + 1 :, :]
        if not unit:
            program.assign(row, row / triangle[..., i, None, i, None])
        program.assign(rest, rest - triangle[..., i + 1 :, i, None] * row)
    return solved


def solved(program: Program, matrix: Stored, right: Stored) -> Stored:
    """Gaussian elimination with partial pivoting."""
    size = matrix.shape[-1]
    both = program.filled((*_front(matrix, right), size, size + right.shape[-1]))
    program.assign(both[..., :size], matrix)
    program.assign(both[..., size:], right)
    for k in _rows(matrix)[:-1]:
        rest, numbers = both[..., k:, k:], np.arange(size - k)[:, None]
        heights: Any = call("Abs", rest[..., :1])
        is_highest = heights >= program.reduced(heights, [-2], "Maximum")
        is_pivot = call("EQ", numbers, program.reduced(where(is_highest, numbers, 0), [-2], "Maximum"))
        top, below = rest[..., :1, :], rest[..., 1:, :]
        pivot, old_top = program.reduced(where(is_pivot, rest, 0), [-2]), program.copy(top)
        program.assign(rest, where(is_pivot, old_top, rest))
        program.assign(top, pivot)
        program.assign(below[..., 1:], below[..., 1:] - below[..., :1] / pivot[..., :1] * pivot[..., 1:])
    return substituted(program, both[..., :size], both[..., size:], lower=False)


def _front(*arrays: Stored) -> tuple[int, ...]:
    return np.broadcast_shapes(*(array.shape[:-2] for array in arrays))


def _rows(matrix: Stored) -> range:
    if matrix.shape[-1] > _MAX_ROWS:
        raise Unsupported("a large system of equations")
    return range(matrix.shape[-1])
