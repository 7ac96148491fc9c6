"""Each of PyTensor's operations on arrays, as views and loops.

Products, factors and solves are for small matrices, over any axes in front. One that fails gives NaN.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.tensor.subtensor import indices_from_subtensor

from conjucheck.sampling.loops.program import (
    Program,
    Stored,
    Unknown,
    Unsupported,
    applied,
    call,
    function_of,
    shape_of,
    where,
)

Operation = Callable[..., Any]
"""(program, node, *inputs) -> the output, or a list of them."""

_STARTS = {"Total": 0, "Mul": 1, "AND": 1, "OR": 0, "Maximum": -np.inf, "Minimum": np.inf}
_MAX_ROWS = 24
"""The code has loops for each row, and LAPACK is quicker on more."""


def elementwise(program: Program, node: Apply, *values: Any) -> Any:
    op, shape = getattr(node.op, "scalar_op", node.op), np.broadcast_shapes(*map(shape_of, values))
    if type(op).__name__ == "Second":
        return _broadcast(program, values[1], shape)
    # A formula that is broadcast would be worked out again for each entry.
    arguments = [
        x if shape_of(x) == shape or not isinstance(x, Unknown) else program.stored(x) for x in values
    ]
    return applied(op, node.outputs[0].dtype, *arguments)


def reduction(program: Program, node: Apply, x: Any) -> Stored:
    dtype = node.outputs[0].dtype
    function = function_of(node.op.scalar_op, dtype).replace("Add", "Total")
    if function not in _STARTS:
        raise Unsupported(str(node.op))
    axes = tuple(range(len(x.shape)) if node.op.axis is None else node.op.axis)
    result = program.reduced(call("NEQ", x, 0) if dtype == "bool" else x, axes, function, _STARTS[function])
    return result.at(result.places.squeeze(axes))


def checked(program: Program, node: Apply, x: Any, *conditions: Any) -> Any:
    stored: list[Any] = [program.stored(condition) for condition in conditions]
    holds = reduce(lambda a, b: call("AND", a, b), stored)
    if not isinstance(x, Unknown) and "int" in node.outputs[0].dtype:
        raise Unsupported("a check of a shape")
    return where(holds, x, -np.inf if getattr(node.op, "can_be_replaced_by_ninf", False) else np.nan)


def _broadcast(program: Program, x: Any, shape: Sequence[int]) -> Any:
    if not isinstance(x, Unknown):
        return np.broadcast_to(x, shape)
    return x if shape_of(x) == shape else (x := program.stored(x)).at(np.broadcast_to(x.places, shape))


def _known(*values: Any) -> tuple[Any, ...]:
    if any(isinstance(value, Unknown) for value in values):
        raise Unsupported("a shape that depends on the data")
    return values


def _rearranged(program: Program, node: Apply, x: Any, *settings: Any) -> list[Stored]:
    """The operation itself, run on the entries' places, tells where those of its results lie."""
    x, cells = program.stored(x), [[None] for _ in node.outputs]
    node.op.perform(node, [x.places, *_known(*settings)], cells)
    return [x.at(cell[0]) for cell in cells]


def _joined(program: Program, parts: Sequence[Stored], axis: int) -> Stored:
    result = program.filled(np.concatenate([part.places for part in parts], axis).shape)
    ends = np.cumsum([part.shape[axis] for part in parts])
    for part, places in zip(parts, np.split(result.places, ends[:-1], axis), strict=True):
        program.assign(result.at(places), part)
    return result


def _join(program: Program, node: Apply, *values: Any) -> Stored:
    axis, *parts = (node.op.axis, *values) if hasattr(node.op, "axis") else values
    return _joined(program, [program.stored(part) for part in parts], int(*_known(axis)))


def _selection(program: Program, node: Apply, x: Stored, given: Sequence[Any]) -> tuple[Stored, Any]:
    """x[index], and whether each index is in range. If the data hold the index, x must be contiguous."""
    layout = getattr(node.op, "idx_list", None)
    index = indices_from_subtensor(given, layout) if layout else tuple(given)
    if not any(isinstance(one, Unknown) for one in given):
        return x[index], True
    is_integer = all("int" in getattr(used, "dtype", "") for used in node.inputs[-len(given) :])
    if not is_integer or any(isinstance(one, slice) for one in index) or 0 in x.shape:
        raise Unsupported("a slice or a mask that depends on the data")
    rest = x[(0,) * len(index)]
    shift: Any = 0
    in_range: Any = 1
    for axis, one in enumerate(index):
        i, length = program.stored(one)[..., *[None] * len(rest.shape)], x.shape[axis]
        in_range = (i >= -length) * (i < length) * in_range
        shift = where(i < 0, i + length, i) * prod(x.shape[axis + 1 :]) + shift
    places = np.broadcast_to(rest.places, np.broadcast_shapes(shape_of(shift), rest.shape))
    return Stored(x.buffer, places, where(in_range, shift, 0)), in_range


def _taken(program: Program, node: Apply, x: Any, *index: Any) -> Any:
    is_fixed = not any(isinstance(one, Unknown) for one in index)
    entries, in_range = _selection(program, node, (program.stored if is_fixed else program.copy)(x), index)
    return entries if is_fixed else where(in_range, entries, np.nan)


def _put(program: Program, node: Apply, x: Any, y: Any, *index: Any) -> Stored:
    if getattr(node.op, "ignore_duplicates", False) and not node.op.set_instead_of_inc:
        raise Unsupported(str(node.op))
    result = program.copy(x)
    entries, in_range = _selection(program, node, result, index)
    program.assign(entries, where(in_range, y if node.op.set_instead_of_inc else entries + y, np.nan))
    return result


def _accumulated(program: Program, node: Apply, x: Any) -> Stored:
    result = program.copy(x)
    result = result.at(result.places.ravel()) if node.op.axis is None else result
    rows = result.at(np.moveaxis(result.places, node.op.axis or 0, 0))
    program.assign(rows[1:], call(node.op.mode.title(), rows[:-1], rows[1:]))
    return result


def _along(node: Apply, x: Any) -> Any:
    return range(len(shape_of(x))) if node.op.axis is None else np.ravel(node.op.axis)


def _log_softmax(program: Program, node: Apply, x: Any) -> Any:
    x = program.stored(x)
    below = x - program.reduced(x, _along(node, x), "Maximum", -np.inf)
    return below - program.copy(call("Log", program.reduced(call("Exp", below), _along(node, x))))


def _softmax_gradient(program: Program, node: Apply, gradient: Any, softmax: Any) -> Any:
    softmax = program.stored(softmax)
    weighted = program.copy(softmax * gradient)
    return weighted - program.reduced(weighted, _along(node, weighted)) * softmax


def _core(node: Apply) -> Any:
    return getattr(node.op, "core_op", node.op)


def _dot(program: Program, node: Apply, *factors: Any) -> Stored:
    left, right = map(program.stored, factors)
    ndims = map(len, node.op.inputs_sig) if hasattr(node.op, "core_op") else (x.ndim for x in node.inputs)
    is_row, is_column = (ndim == 1 for ndim in ndims)
    result = _product(
        program, left[..., None, :] if is_row else left, right[..., None] if is_column else right
    )
    return result.at(result.places.squeeze((-2,) * is_row + (-1,) * is_column))


def _cholesky(program: Program, node: Apply, matrix: Any) -> Stored:
    if _core(node).lower:
        return _lower_cholesky(program, program.stored(matrix))
    return _lower_cholesky(program, program.stored(matrix).transposed).transposed


def _solve(program: Program, node: Apply, *sides: Any) -> Stored:
    op, (matrix, right) = _core(node), map(program.stored, sides)
    right = right[..., None] if op.b_ndim == 1 else right
    if type(op).__name__ == "SolveTriangular":
        result = _substituted(program, matrix, right, op.lower, op.unit_diagonal)
    elif type(op).__name__ == "CholeskySolve":
        lower = matrix if op.lower else matrix.transposed
        halfway = _substituted(program, lower, right, lower=True)
        result = _substituted(program, lower.transposed, halfway, lower=False)
    else:
        result = _eliminated(program, matrix, right)
    return result[..., 0] if op.b_ndim == 1 else result


def _inverse(program: Program, node: Apply, matrix: Any) -> Stored:
    return _eliminated(program, program.stored(matrix), program.stored(np.eye(matrix.shape[-1])))


def _same(program: Program, node: Apply, x: Any, *settings: Any) -> Any:
    return x


def _product(program: Program, left: Stored, right: Stored) -> Stored:
    if min(*left.shape[-2:], right.shape[-1]) > _MAX_ROWS:
        raise Unsupported("a product of large matrices")
    return program.reduced(left[..., None] * right[..., None, :, :], [-2])[..., 0, :]


def _lower_cholesky(program: Program, matrix: Stored) -> Stored:
    lower = program.filled(matrix.shape, 0)
    for j in _rows(matrix):
        column = program.copy(matrix[..., j:, j, None])
        program.assign(column, column - lower[..., j:, :j] * lower[..., j, None, :j])
        root = program.copy(call("Sqrt", column[..., :1, :]))
        program.assign(lower[..., j:, j, None], column / root)
    return lower


def _substituted(
    program: Program, triangle: Stored, right: Stored, lower: bool, unit: bool = False
) -> Stored:
    if not lower:
        return _substituted(program, triangle[..., ::-1, ::-1], right[..., ::-1, :], True, unit)[..., ::-1, :]
    solved = program.filled(_front(triangle, right) + right.shape[-2:], right)
    for i in _rows(triangle):
        row, rest = solved[..., i, None, :], solved[..., i + 1 :, :]
        if not unit:
            program.assign(row, row / triangle[..., i, None, i, None])
        program.assign(rest, rest - triangle[..., i + 1 :, i, None] * row)
    return solved


def _eliminated(program: Program, matrix: Stored, right: Stored) -> Stored:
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
    return _substituted(program, both[..., :size], both[..., size:], lower=False)


def _front(*arrays: Stored) -> tuple[int, ...]:
    return np.broadcast_shapes(*(array.shape[:-2] for array in arrays))


def _rows(matrix: Stored) -> range:
    if matrix.shape[-1] > _MAX_ROWS:
        raise Unsupported("a large system of equations")
    return range(matrix.shape[-1])


BATCHED: dict[str, Operation] = {
    "Dot": _dot,
    "Cholesky": _cholesky,
    "MatrixInverse": _inverse,
    **dict.fromkeys(("Solve", "SolveTriangular", "CholeskySolve"), _solve),
}
"""These also take arrays with more axes in front."""
RULES: dict[str, Operation] = {
    **BATCHED,
    **dict.fromkeys(("ScalarFromTensor", "TensorFromScalar", "SpecifyShape", "ViewOp", "DeepCopyOp"), _same),
    **dict.fromkeys(("DimShuffle", "Reshape", "ExtractDiag", "Split", "JoinDims", "SplitDims"), _rearranged),
    **dict.fromkeys(("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1"), _taken),
    **dict.fromkeys(("IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1"), _put),
    "Shape": lambda program, node, x: np.array(x.shape, dtype=np.int64),
    "Shape_i": lambda program, node, x: np.array(x.shape[node.op.i]),
    "Alloc": lambda program, node, x, *shape: _broadcast(program, x, tuple(map(int, _known(*shape)))),
    "MakeVector": lambda program, node, *x: _joined(program, [program.stored(one)[None] for one in x], 0),
    "Join": _join,
    "CumOp": _accumulated,
    "LogSoftmax": _log_softmax,
    "Softmax": lambda *arguments: call("Exp", _log_softmax(*arguments)),
    "SoftmaxGrad": _softmax_gradient,
}
