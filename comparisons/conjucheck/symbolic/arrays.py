"""An array as a rule that gives the formula of any entry, with NumPy's broadcasting and indexing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import sympy as sp
from sympy import Expr, KroneckerDelta

from conjucheck.symbolic.expressions import InverseEntry, LogDet, holds
from conjucheck.symbolic.notation import Axis, NamedArray
from conjucheck.symbolic.sums import summed

Entries = Callable[..., Expr]
Axes = tuple[Axis | None, ...]
"""None is an axis that was added for broadcasting."""


@dataclass(frozen=True)
class IndexedArray:
    """`at` takes an index for each axis. It must not be called until the axes have their names."""

    axes: Axes
    at: Entries
    source: NamedArray | None = None
    """The quantity of which it holds entries, however they were picked or arranged."""

    @classmethod
    def of(cls, quantity: NamedArray) -> "IndexedArray":
        return cls(quantity.axes, quantity.at, quantity)


def broadcast(all_axes: Sequence[Axes]) -> Axes:
    """Joins the axes that NumPy would pair off."""
    found: list[Axis | None] = []
    for position in range(-max(map(len, all_axes), default=0), 0):
        found.append(joined([axes[position] for axes in all_axes if len(axes) >= -position]))
    return tuple(found)


def joined(axes: Sequence[Axis | None]) -> Axis | None:
    real = sorted(filter(None, axes), key=lambda axis: axis.length == 1)
    for axis in real:
        real[0].join(axis)
    return real[0] if real else None


def own_indices(own: Axes, axes: Axes, indices: Sequence[Expr]) -> list[Expr]:
    """Those of an array that was broadcast to `axes`."""
    start = len(axes) - len(own)
    triples = zip(own, axes[start:], indices[start:], strict=True)
    return [index if a and b and a.length == b.length else sp.S.Zero for a, b, index in triples]


def elementwise(function: Entries, *arrays: IndexedArray) -> IndexedArray:
    axes = broadcast([array.axes for array in arrays])
    return IndexedArray(axes, lambda *i: function(*(x.at(*own_indices(x.axes, axes, i)) for x in arrays)))


def blockwise(signature: str, function: Entries, *arrays: IndexedArray) -> IndexedArray:
    """As a generalised ufunc, with a signature such as "ij,j->i" for the last axes.

    `function` takes the axis of each letter, then each array as a function of its last indices, and then the
    last indices of the result.
    """
    letters, result = (part.split(",") for part in signature.split("->"))
    pairs = list(zip(arrays, letters, strict=True))
    outer = [x.axes[: len(x.axes) - len(own)] for x, own in pairs]
    inner = [
        (letter, axis) for x, own in pairs for letter, axis in zip(own[::-1], x.axes[::-1], strict=False)
    ]
    core = {letter: joined([axis for each, axis in inner if each == letter]) for letter, _ in inner}
    axes = broadcast(outer)

    def at(*indices: Expr) -> Expr:
        leading, last = indices[: len(axes)], indices[len(axes) :]
        blocks = (
            partial(x.at, *own_indices(own, axes, leading)) for x, own in zip(arrays, outer, strict=True)
        )
        return function(core, *blocks, *last)

    return IndexedArray((*axes, *(core[letter] for letter in result[0])), at)


def total(entries: Entries, *axes: Axis | None) -> Expr:
    """The sum over an index for each axis."""
    limits = [axis.limit() if axis else None for axis in axes]
    body = entries(*(limit[0] if limit else sp.S.Zero for limit in limits))
    return summed(body, list(filter(None, limits)))


def size_of(axis: Axis | None) -> Expr:
    return axis.root.size if axis else sp.S.One


def contracted(
    inputs: Sequence[str], output: str, *arrays: IndexedArray, is_product: bool = True
) -> IndexedArray:
    """As `np.einsum`. If it `is_product`, sums along its axes may be shown as products of matrices."""
    inner = sorted(set("".join(inputs)) - set(output))

    def entry(core: Mapping[str, Axis | None], *arguments: Entries) -> Expr:
        def term(*indices: Expr) -> Expr:
            index = dict(zip([*output, *inner], [*arguments[len(arrays) :], *indices], strict=True))
            return sp.Mul(*(x(*map(index.get, own)) for x, own in zip(arguments, inputs, strict=False)))

        return total(term, *map(core.get, inner))

    for array, letters in zip(arrays, inputs, strict=True):
        for letter, axis in zip(letters[::-1], array.axes[::-1], strict=False):
            if axis and is_product:
                axis.root.roles.add("vector" if letter in inner else "matrix")
    return blockwise(f"{','.join(inputs)}->{output}", entry, *arrays)


def _scale_and_shape(matrix: Entries, axis: Axis) -> tuple[Expr, sp.Lambda, Entries | None]:
    """A matrix as a number times another, and that one's diagonal if it has nothing else."""
    i, j = axis.limit()[0], axis.limit()[0]
    factors = sp.Mul.make_args(matrix(i, j))
    rest = sp.Mul(*(factor for factor in factors if holds(factor, i, j)))
    scale = sp.Mul(*(factor for factor in factors if not holds(factor, i, j)))
    is_diagonal = KroneckerDelta(i, j) in factors or axis.length == 1
    return scale, sp.Lambda((i, j), rest), (lambda k: rest.xreplace({i: k, j: k})) if is_diagonal else None


def _uninverted(matrix: sp.Lambda) -> sp.Lambda | None:
    is_inverse = isinstance(matrix.expr, InverseEntry) and set(matrix.expr.args[2:]) == set(matrix.variables)
    return matrix.expr.args[0] if is_inverse else None


def inverse(matrix: Entries, axis: Axis, row: Expr, column: Expr) -> Expr:
    """An entry of the inverse of a symmetric matrix."""
    scale, rest, diagonal = _scale_and_shape(matrix, axis)
    if diagonal:
        return KroneckerDelta(row, column) / (scale * diagonal(row))
    original = _uninverted(rest)
    return (original(row, column) if original else InverseEntry(rest, size_of(axis), row, column)) / scale


def log_determinant(matrix: Entries, axis: Axis) -> Expr:
    scale, rest, diagonal = _scale_and_shape(matrix, axis)
    if diagonal:
        return total(lambda k: sp.log(scale * diagonal(k)), axis)
    size, original = size_of(axis), _uninverted(rest)
    return size * sp.log(scale) + (-LogDet(original, size) if original else LogDet(rest, size))
