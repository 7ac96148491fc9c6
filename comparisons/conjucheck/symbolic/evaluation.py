"""The value of a formula, by NumPy. Each index is an axis, so that a sum of products is one `einsum`."""

import math
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import sympy as sp
from scipy import special
from sympy import Expr, KroneckerDelta

from conjucheck.symbolic.expressions import (
    AtMost,
    Cases,
    InverseEntry,
    Less,
    LogDet,
    deltas_in,
    expit,
    holds,
    log_gamma,
)
from conjucheck.symbolic.notation import ModelNotation
from conjucheck_analytic.numerics.linear_algebra import cholesky, inverses, log_determinant
from conjucheck_arguments import Array

_LARGE = 1e5
"""In a sum of more terms, finding the best order of its products pays."""


def _product(*factors: Array) -> Array:
    """0·log 0 is 0."""
    found = reduce(np.multiply, factors)
    is_nan = np.isnan(found)
    return (
        np.where(is_nan & reduce(np.logical_or, (x == 0 for x in factors)), 0, found)
        if is_nan.any()
        else found
    )


_FUNCTIONS: dict[Any, Callable[..., Array]] = {
    sp.Add: lambda *terms: reduce(np.add, terms),
    sp.Mul: _product,
    sp.Pow: np.float_power,
    sp.Abs: np.abs,
    sp.Mod: np.mod,
    sp.exp: np.exp,
    sp.log: np.log,
    sp.cos: np.cos,
    sp.sin: np.sin,
    sp.tanh: np.tanh,
    sp.atan2: np.arctan2,
    sp.erf: special.erf,
    sp.erfc: special.erfc,
    log_gamma: special.gammaln,
    sp.besseli: special.iv,
    expit: special.expit,
    KroneckerDelta: lambda x, y: 1.0 * (x == y),
    Less: lambda x, y: 1.0 * (x < y),
    AtMost: lambda x, y: 1.0 * (x <= y),
    Cases: lambda *pairs: np.select([c != 0 for c in pairs[::2]], pairs[1::2]),
}


@np.errstate(all="ignore")
def evaluated(
    expression: Expr, free: Sequence[sp.Symbol], notation: ModelNotation, points: Mapping[str, Array]
) -> Array:
    """With an axis for the points, which may have length 1, and then one for each free index.

    Each array of `points` has a leading axis. They stand in for the notation's data of the same name.
    """
    fixed = {name: value[None] for name, value in notation.values.items()}
    arrays = ChainMap({}, dict(points), fixed)
    for quantity in notation.quantities_in(expression):
        if quantity.compute:
            arrays[quantity.name] = quantity.compute({name: points[name] for name in quantity.parents})
    lengths = [notation.axis_of(index).length for index in free]
    scope = _Scope(arrays, {}, 1).with_indices(free, lengths)
    found = scope.value(expression)
    found = np.broadcast_to(found, (*lengths[::-1], found.shape[-1] if found.ndim else 1))
    return found.T


class _Scope:
    """The last axis of a value runs over the points. Each index adds an axis in front."""

    def __init__(
        self, arrays: Mapping[str, Array], indices: Mapping[sp.Symbol, np.ndarray], ndim: int
    ) -> None:
        self._arrays, self._indices, self._ndim = arrays, indices, ndim

    def with_indices(self, indices: Sequence[sp.Symbol], lengths: Sequence[int]) -> "_Scope":
        grids = {
            index: np.arange(length).reshape(-1, *[1] * (self._ndim + i))
            for i, (index, length) in enumerate(zip(indices, lengths, strict=True))
        }
        return _Scope(self._arrays, {**self._indices, **grids}, self._ndim + len(grids))

    def value(self, expression: Expr) -> Array:
        if isinstance(expression, sp.Symbol):
            return self._indices[expression] if expression in self._indices else self._arrays[expression.name]
        if not expression.args:
            return np.asarray(float(expression) if expression.is_extended_real else np.nan)
        if isinstance(expression, sp.Indexed):
            return self._entries(self._arrays[expression.base.name], expression.indices)
        if isinstance(expression, sp.Sum):
            return self._sum(expression)
        if isinstance(expression, InverseEntry | LogDet):
            return self._of_matrix(*expression.args)
        if expression.func not in _FUNCTIONS:
            raise ValueError(f"{expression.func} cannot be evaluated")
        return _FUNCTIONS[expression.func](*map(self.value, expression.args))

    def _padded(self, expression: Expr) -> Array:
        return np.array(self.value(expression), ndmin=self._ndim, copy=None)

    def _entries(self, array: Array, indices: Sequence[Expr]) -> Array:
        positions = (self.value(index).astype(np.intp, copy=False) for index in indices)
        return array[np.arange(len(array)), *positions]

    def _length(self, size: Expr) -> int:
        return int(self.value(size).item())

    def _sum(self, expression: sp.Sum) -> Array:
        indices, lengths = expression.variables, [self._length(last) + 1 for *_, last in expression.limits]
        inner, factors = self.with_indices(indices, lengths), set(sp.Mul.make_args(expression.function))
        for choice in (each for each in factors if each.is_Add and each.has(KroneckerDelta)):
            rest = sp.Mul(*(factors - {choice}))
            return reduce(
                np.add, (self._sum(sp.Sum(rest * term, *expression.limits)) for term in choice.args)
            )
        bins = {}
        for delta, index, label in deltas_in(expression.function):
            is_alone = index in self._indices and not any(holds(x, index) for x in factors - {delta})
            if is_alone and delta in factors and not holds(label, index):
                factors.remove(delta)
                bins[index] = inner._padded(label)
        values = [inner._padded(x) for x in sorted(factors, key=sp.default_sort_key)]
        ones = [inner._padded(index) * 0 + 1.0 for index in indices]
        if bins:
            return self._binned(_product(*values, *ones), bins, len(indices))
        if len(values) > 1 and all(np.isfinite(x).all() for x in values):
            return self._contracted([*values, *ones], len(indices))
        return _product(*values, *ones).sum(axis=tuple(range(len(indices))))

    def _contracted(self, factors: Sequence[Array], summed: int) -> Array:
        shape = np.broadcast_shapes(*(x.shape for x in factors))
        pairs = (
            each for x in factors for each in (x.squeeze(), [i for i, n in enumerate(x.shape) if n != 1])
        )
        kept = [i for i, n in enumerate(shape) if i >= summed and n != 1]
        return np.einsum(*pairs, kept, optimize=math.prod(shape) > _LARGE).reshape(shape[summed:])

    def _binned(self, weights: Array, bins: Mapping[sp.Symbol, Array], summed: int) -> Array:
        """Σ_n δ(z[n], k)·weight[n] by counting, as a table of all those deltas may not fit in memory."""
        shape = list(np.broadcast_shapes(weights.shape, *(x.shape for x in bins.values()))[summed:])
        places = list(np.indices(shape, sparse=True))
        for index, labels in bins.items():
            axis, length = -self._indices[index].ndim, len(self._indices[index])
            is_inside = (labels >= 0) & (labels < length) & (labels % 1 == 0)
            shape[axis], places[axis] = length, np.where(is_inside, labels, 0).astype(np.intp)
            weights = np.where(is_inside, weights, 0)
        flat, weights = np.broadcast_arrays(np.ravel_multi_index(places, shape), weights)
        return np.bincount(flat.ravel(), weights.ravel(), np.prod(shape)).reshape(shape)

    def _of_matrix(self, matrix: sp.Lambda, size: Expr, *entry: Expr) -> Array:
        length = self._length(size)
        entries = self.with_indices(matrix.variables, [length] * 2)._padded(matrix.expr)
        matrices = np.moveaxis(
            np.broadcast_to(entries, (length, length, *entries.shape[2:])), (0, 1), (-2, -1)
        )
        if not entry:
            return 2 * log_determinant(cholesky(matrices))
        # With a unit diagonal, the inverse keeps its digits however the rows differ in scale.
        roots = np.sqrt(np.abs(np.diagonal(matrices, axis1=-2, axis2=-1)))
        scales = roots[..., None] * roots[..., None, :]
        found = inverses(matrices / scales) / scales
        positions = (self.value(index).astype(np.intp) for index in entry)
        return ((found + found.mT) / 2)[*np.indices(found.shape[:-2], sparse=True), *positions]
