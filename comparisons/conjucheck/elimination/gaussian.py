"""Variables that are jointly Gaussian given the others, solved as a problem of least squares.

In their entries u, the log density is  constant − |r + J·u|²/2 + g·u − uᵀ·H·u/2.
The rows of r + J·u are whatever the graph squares. g and H hold any other term, and are mostly absent.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from scipy import sparse

from conjucheck.elimination.affine import Affine, Shapes
from conjucheck.elimination.degrees import degree_of, squares_in
from conjucheck.elimination.terms import EPS, Batch, Terms, length_of, rows_of
from conjucheck_analytic.distributions.gaussian import Stacking
from conjucheck_analytic.numerics.linear_algebra import cholesky, log_determinant, substituted
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_arguments import Array

_CHOLESKY_ERROR = 1e-10
_LEAST_PIVOT = 1e-13


@dataclass(frozen=True)
class Solved:
    """At each of n points."""

    mean: Array
    root: Array
    """Upper triangular, with precision rootᵀ·root."""
    log_integral: Array
    error: Array
    """What rounding may have done to `log_integral`."""


class Gaussian:
    """`graphs` are the terms of the log density that hold the variables of `shapes`."""

    def __init__(
        self, shapes: Shapes, graphs: Sequence[Any], values: Mapping[str, Any], references: Batch
    ) -> None:
        self.layout = layout = Stacking(shapes)
        own = [values[name] for name in shapes]
        squares = squares_in(graphs, own)
        roots = [node.inputs[0] for node in squares]
        sizes = Terms(roots, values).each(rows_of(references, slice(1)))
        slots = [pt.tensor(dtype="float64", shape=node.outputs[0].type.shape) for node in squares]
        total = pt.add(0.0, *(graph.sum() for graph in graphs))
        total = graph_replace(
            total, {node.outputs[0]: slot for node, slot in zip(squares, slots, strict=True)}
        )
        zeros = {slot: pt.constant(np.zeros(size.shape[2:])) for slot, size in zip(slots, sizes, strict=True)}

        def without_squares(outputs: list[Any]) -> list[Any]:
            return graph_replace(outputs, zeros, strict=False) if zeros else outputs

        def gradients(variables: list[Any]) -> list[Any]:
            constants = [value for value in values.values() if value not in variables]
            found = pytensor.grad(total, variables, consider_constant=constants, disconnected_inputs="ignore")
            return without_squares(found)

        self._rows = Affine(Terms(roots, values), layout, references)
        self._weights = Terms(without_squares([total]) + gradients(slots), values)
        self._rest = (
            Affine(Terms(gradients(own), values), layout, references) if degree_of([total], own) else None
        )

    @property
    def width(self) -> int:
        """Floats held for one point."""
        rows, size = self._rows.rows, self.layout.size
        return max(size**2, 4 * rows if self._rows.is_sparse else rows * size, self._weights.function.width)

    @property
    def cost(self) -> float:
        size = self.layout.size
        return 10 * (self._weights.function.work + self._rows.pairs) + size**3 / 10 + 60 * self.width

    @np.errstate(all="ignore")
    def solve(self, batch: Batch) -> Solved:
        size = self.layout.size
        batch = {**batch, **self.layout.split(np.zeros((1, 1, size)))}
        n = length_of(batch)
        packed = np.broadcast_to(self._weights(batch)[:, 0], (n, 1 + self._rows.rows))
        constant, weights = packed[:, 0], np.sqrt(-2 * packed[:, 1:])
        offsets, slopes = self._rows(batch)
        offsets = weights * offsets
        slopes = (
            sparse.diags_array(weights.ravel()) @ slopes
            if sparse.issparse(slopes)
            else weights[..., None] * slopes
        )

        gram, pull = _gram(slopes, n), -_times(_transposed(slopes), offsets)
        if self._rest:
            linear, hessian = self._rest(batch)
            hessian = _dense(hessian, n, np.arange(n))
            gram, pull = gram - hessian, pull + linear
        root = cholesky(gram).mT
        mean = _solved(root, _solved(root.mT, pull, lower=True))
        lengths = np.sqrt(np.diagonal(gram, axis1=1, axis2=2))
        condition = _condition(lengths, root)
        error = EPS * condition**2

        # Cholesky's error goes with the square of the condition number, and that of QR only with the number.
        is_lost = ~(error + EPS * condition * np.linalg.norm(lengths * mean, axis=1) < _CHOLESKY_ERROR)
        lost = np.flatnonzero(is_lost & np.isfinite(lengths).all(axis=1))
        if len(lost) and not (self._rest and hessian.any()):
            for part in np.array_split(lost, -(-len(lost) * self._rows.rows * size // 2**22) or 1):
                if len(part):
                    root[part], target = _triangle(_dense(slopes, n, part), -offsets[part])
                    target += _solved(root[part].mT, linear[part], lower=True) if self._rest else 0
                    mean[part] = _solved(root[part], target)
            error[lost] = EPS * _condition(lengths[lost], root[lost])

        residuals = offsets + _times(slopes, mean)
        lost_digits = EPS * (np.abs(offsets) + _times(abs(slopes), np.abs(mean)))
        error += np.sum(lost_digits * (lost_digits + np.abs(residuals)), axis=1)
        peak = constant - np.sum(residuals**2, axis=1) / 2
        if self._rest:
            peak += np.sum(mean * (linear + _times(hessian, mean) / 2), axis=1)
            error += EPS * np.abs(constant)
        log_integral = np.where(
            np.isneginf(constant), -np.inf, peak + size * LOG_2PI / 2 - log_determinant(root)
        )
        log_integral[np.isfinite(constant) & np.any(lengths == 0, axis=1)] = np.inf
        return Solved(mean, root, log_integral, np.where(np.isinf(log_integral), 0, error))

    @np.errstate(all="ignore")
    def undetermined(self, batch: Batch) -> str | None:
        """A variable along which the density is flat at all of these points, if there is one."""
        root = self.solve(batch).root
        pivots = np.abs(np.diagonal(root, axis1=1, axis2=2)) / np.linalg.norm(np.nan_to_num(root), axis=1)
        is_flat = ~(pivots > _LEAST_PIVOT)
        if not is_flat.any(axis=1).all():
            return None
        return next(name for name, place in self.layout.places.items() if is_flat[0, place].any())


def _solved(triangles: Array, vectors: Array, lower: bool = False) -> Array:
    return substituted(triangles, vectors[..., None], lower=lower)[..., 0]


def _condition(lengths: Array, root: Array) -> Array:
    """The most by which a column shrinks when the earlier ones are projected out of it."""
    return np.max(lengths / np.abs(np.diagonal(root, axis1=1, axis2=2)), axis=1)


def _triangle(slopes: Array, target: Array) -> tuple[Array, Array]:
    """R and Qᵀ·target. With the heavy rows first, the light ones keep their digits."""
    size = slopes.shape[2]
    order = np.argsort(-np.abs(slopes).max(axis=2), axis=1)
    table = np.take_along_axis(np.concatenate([slopes, target[..., None]], axis=2), order[..., None], axis=1)
    triangle = np.linalg.qr(np.pad(table, ((0, 0), (0, max(size - table.shape[1], 0)), (0, 0))), mode="r")
    triangle = triangle[:, :size] * np.where(
        np.diagonal(triangle, axis1=1, axis2=2)[:, :size, None] < 0, -1, 1
    )
    return triangle[..., :size], triangle[..., size]


def _transposed(slopes: Any) -> Any:
    return slopes.T if sparse.issparse(slopes) else slopes.mT


def _times(slopes: Any, vectors: Array) -> Array:
    if sparse.issparse(slopes):
        return (slopes @ vectors.ravel()).reshape(len(vectors), -1)
    return (slopes @ vectors[..., None])[..., 0]


def _gram(slopes: Any, n: int) -> Array:
    return _dense(_transposed(slopes) @ slopes, n, slice(None))


def _dense(blocks: Any, n: int, which: Any) -> Array:
    """Some of the n blocks of a block-diagonal matrix, or of a stack."""
    if not sparse.issparse(blocks):
        return blocks[which]
    (rows, columns), entries = (size // n for size in blocks.shape), blocks.tocoo()
    place = np.full(n, -1)
    place[which] = np.arange(len(place[which]))
    block = place[entries.row // rows]
    kept = block >= 0
    stack = np.zeros((place.max() + 1, rows, columns))
    stack[block[kept], entries.row[kept] % rows, entries.col[kept] % columns] = entries.data[kept]
    return stack
