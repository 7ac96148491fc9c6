"""The integral of a Gaussian function of some variables, as a problem of least squares.

In their entries u, the log density is   constant − (r + J·u)ᵀ·W·(r + J·u)/2 + g·u − uᵀ·H·u/2.

The rows of r + J·u are whatever the graph squares, and W holds their weights. g and H hold any other term,
and are mostly absent. The precision JᵀWJ + H is factored as RᵀR. If the block of the largest variables is a
narrow band, as that of group effects or of a random walk is, the other variables form a dense border and the
cost is linear in the length. Cuthill and McKee's (1969) order finds a band that the model's own hides: it
puts each group's slope beside its intercept.

Cholesky's error goes with the square of the condition number, and that of QR only with the number. So QR
takes over at the points where Cholesky would lose digits (Golub and Van Loan 2013, section 5.3).
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from conjucheck.factor_graph.affine import Affine, Slopes, SparseSlopes
from conjucheck.factor_graph.degrees import degree_of, squares_in, without_factors
from conjucheck.factor_graph.factor_graph import FactorGraph
from conjucheck.factor_graph.incidence import sums_by
from conjucheck.factor_graph.terms import Batch, length_of
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.distributions.gaussian import JointGaussian, Stacking
from conjucheck_analytic.numerics.banded import Band
from conjucheck_analytic.numerics.chunks import in_chunks
from conjucheck_analytic.numerics.linear_algebra import cholesky, upright
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_arguments import Array
from conjucheck_arguments.values import EPS

_CHOLESKY_ERROR = 1e-10
"""The most that Cholesky may lose, for each thousand entries, before QR takes over."""
_LEAST_PIVOT = 1e-13
"""Relative to its column. A smaller one is rounding, in a direction along which the density is flat."""
_SHORTEST_BAND, _WIDEST_BAND = 64, 16
"""Outside these, dense factors are as quick."""
_FRONT = 32
"""The columns of a band that one QR factorisation finishes."""


class GaussianIntegral:
    def __init__(self, graph: FactorGraph, names: Sequence[str], *, interleave: bool = True) -> None:
        """Unless it may `interleave` them, only one variable is in the band."""
        own, like = [graph.values[name] for name in names], graph.reference
        terms = graph.graphs_with(names) or []
        squares = squares_in(terms, own)
        # Without its 1/sd, a root is often the same at every point, and is then evaluated once.
        parts = [without_factors(node.inputs[0], own) for node in squares]
        roots = graph.function([root for root, _ in parts])
        slots = [pt.tensor(dtype="float64", shape=node.outputs[0].type.shape) for node in squares]
        total = pt.add(0.0, *(term.sum() for term in terms))
        total = graph_replace(
            total, {node.outputs[0]: slot for node, slot in zip(squares, slots, strict=True)}
        )
        zeros = {
            slot: pt.constant(np.zeros(x.shape[2:])) for slot, x in zip(slots, roots.each(like), strict=True)
        }

        def without_squares(outputs: list[Any]) -> list[Any]:
            return graph_replace(outputs, zeros, strict=False) if zeros else outputs

        def gradients(variables: list[Any]) -> list[Any]:
            constants = [value for value in graph.values.values() if value not in variables]
            found = pytensor.grad(total, variables, consider_constant=constants, disconnected_inputs="ignore")
            return without_squares(found)

        def lay_out(order: Sequence[str]) -> None:
            self.layout = layout = Stacking({name: graph.supports[name].shape for name in order})
            self._rows, self._rest = Affine(roots, layout, like), None
            if degree_of([total], own):
                self._rest = Affine(
                    graph.function(gradients([graph.values[name] for name in order])), layout, like
                )

        weights = [-2 * factor**2 * each for (_, factor), each in zip(parts, gradients(slots), strict=True)]
        self._weights = graph.function(without_squares([total]) + weights)
        self._weights(like)
        # With an upper root, each variable is conditioned on those after it: the model's earlier ones.
        order = [name for name in reversed(list(graph.supports)) if name in names]
        by_size = sorted(order, key=lambda name: -graph.supports[name].size)
        self.in_band: list[str] = []
        self._banded = self._diagonals = 0
        self._order: np.ndarray | None = None
        if sum(graph.supports[name].size for name in order) >= _SHORTEST_BAND:
            lay_out(by_size)
            may_join = [interleave and not graph.supports[name].is_zero_sum for name in by_size]
            self._find_band(by_size[: max([*may_join, False].index(False), 1)])
        if (
            order := [*self.in_band, *(name for name in order if name not in self.in_band)]
        ) != by_size or not self.in_band:
            lay_out(order)

    def _find_band(self, names: Sequence[str]) -> None:
        """Of as many of these first variables as make the root the smallest."""
        if self._rows.pattern is None or (self._rest and self._rest.pattern is None):
            return
        pattern = self._rows.pattern.tocsr()
        linked = csr_array(pattern.T @ pattern + (self._rest.pattern if self._rest else 0))
        for count, name in enumerate(names, 1):
            m, place = self.layout.places[name].stop, self.layout.places[name]
            if m < _SHORTEST_BAND or (count > 1 and m - place.start <= _WIDEST_BAND):
                continue
            block = linked[:m, :m]
            rows, columns = block.nonzero()
            for order in (np.arange(m), reverse_cuthill_mckee(block, symmetric_mode=True)):
                rank = np.argsort(order)
                diagonals = int(np.abs(rank[rows] - rank[columns]).max(initial=0)) + 1
                if (
                    diagonals <= _WIDEST_BAND
                    and m * diagonals + self.layout.size * (self.layout.size - m) < self.stored
                ):
                    self.in_band, self._banded, self._diagonals = list(names[:count]), m, diagonals
                    self._order = order if np.any(np.diff(order) < 0) else None

    def _ranks(self, entries: np.ndarray) -> np.ndarray:
        """Their places in the band's order. Those of the border stay."""
        if self._order is None:
            return entries
        return np.r_[np.argsort(self._order), self._banded : self.layout.size][entries]

    @property
    def dense_size(self) -> int:
        """The entries that are not in the band."""
        return self.layout.size - self._banded

    @property
    def stored(self) -> int:
        """The floats of R."""
        return self._banded * self._diagonals + self.layout.size * self.dense_size

    @property
    def width(self) -> int:
        rows = self._rows.rows * self.layout.size if self._rows.pattern is None else self._rows.pairs
        return int(max(self.stored, rows, 4 * self._rows.rows, self._weights.width))

    @property
    def cost(self) -> float:
        factoring = self.stored * (self.dense_size + self._diagonals) / 10
        return 10 * (self._weights.function.work + self._rows.pairs) + factoring + 60 * self.width

    def joint(self, found: Points) -> JointGaussian:
        """From what `solve` gave."""
        band = Band(found["band"], self._order) if self._banded else None
        return JointGaussian(self.layout, found["mean"], found["border"], band)

    @np.errstate(all="ignore")
    def solve(self, batch: Batch) -> dict[str, Array]:
        size = self.layout.size
        batch = {**batch, **self.layout.split(np.zeros((1, 1, size)))}
        n = length_of(batch)
        packed = np.broadcast_to(self._weights(batch)[:, 0], (n, 1 + self._rows.rows))
        constant, weights = packed[:, 0], np.where(packed[:, 1:] < 0, np.nan, packed[:, 1:])
        offsets, slopes = self._rows.shared(batch)
        linear, hessian = self._rest(batch) if self._rest else (np.zeros((n, size)), None)

        precision = self._gram(slopes, weights) - (self._packed(hessian) if hessian else 0)
        lengths = np.sqrt(self.joint(self._unpacked(precision, n)).diagonal)
        found = self._cholesky(precision)
        joint, pull = self.joint(found), linear - slopes.transposed().times(weights * offsets)
        found["mean"] = joint.solve(joint.solve(pull[..., None], transposed=True))[..., 0]
        condition = _condition(lengths, joint)
        error = EPS * condition**2

        is_lost = ~(
            error + EPS * condition * np.linalg.norm(lengths * found["mean"], axis=1)
            < _CHOLESKY_ERROR * max(size / 1000, 1)
        )
        lost = np.flatnonzero(is_lost & np.isfinite(lengths).all(axis=1))
        if len(lost) and not (hessian and hessian.values.any()):
            for part in (lost[each] for each in in_chunks(len(lost), self._front_width / 8)):
                roots = np.sqrt(weights)
                better = self._by_qr(slopes.scaled(roots, part), -(roots * offsets)[part, :, None])
                joint = self.joint(better)
                target = better["mean"][..., None] + joint.solve(linear[part, :, None], transposed=True)
                for key, values in (better | {"mean": joint.solve(target)[..., 0]}).items():
                    found[key][part] = values
                error[part] = EPS * _condition(lengths[part], joint)

        mean = found["mean"]
        residuals = offsets + slopes.times(mean)
        lost_digits = EPS * (np.abs(offsets) + slopes.absolute().times(np.abs(mean)))
        error += np.vecdot(weights * lost_digits, lost_digits + np.abs(residuals))
        peak = constant - np.vecdot(weights * residuals, residuals) / 2
        if hessian:
            peak += np.sum(mean * (linear + hessian.times(mean) / 2), axis=1)
            error += EPS * np.abs(constant)
        log_mass = peak + size * LOG_2PI / 2 - np.log(np.abs(self.joint(found).diagonal)).sum(axis=1)
        log_mass = np.where(np.isneginf(constant), -np.inf, log_mass)
        log_mass[np.isfinite(constant) & np.any(lengths == 0, axis=1)] = np.inf
        return found | {
            "log_mass": log_mass,
            "size": np.where(np.isinf(log_mass), 0, error / EPS),
            "lengths": lengths,
        }

    @np.errstate(all="ignore")
    def undetermined(self, batch: Batch) -> str | None:
        """A variable along which the density is flat at all of these points, if there is one."""
        found = self.solve(batch)
        is_flat = ~(np.abs(self.joint(found).diagonal) / found["lengths"] > _LEAST_PIVOT)
        if not is_flat.any(axis=1).all():
            return None
        return next(name for name, place in self.layout.places.items() if is_flat[0, place].any())

    # A symmetric matrix, or its root, is packed as the rows of the band and then those of the border.

    def _places(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Of these entries in the packing, or −1 for those that their mirror images stand for."""
        m, diagonals = self._banded, self._diagonals
        first, second = self._ranks(rows), self._ranks(columns)
        in_band = np.where(first <= second, first * diagonals + second - first, -1)
        return np.where(columns >= m, m * diagonals + rows * self.dense_size + columns - m, in_band)

    def _packed(self, matrices: Slopes) -> Array:
        if isinstance(matrices, SparseSlopes):
            return sums_by(self._places(*matrices.pattern.coords), self.stored, matrices.values)
        return matrices.values.reshape(len(matrices.values), -1)

    def _unpacked(self, packed: Array, n: int) -> dict[str, Array]:
        band, border = np.hsplit(packed, [self._banded * self._diagonals])
        return {
            "band": band.reshape(n, self._banded, self._diagonals),
            "border": border.reshape(n, self.layout.size, self.dense_size),
            "mean": np.zeros((n, self.layout.size)),
        }

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pairs of sparse slopes that share a row, and where their product goes."""
        assert self._rows.pattern is not None
        rows, columns = (each.astype(np.intp) for each in self._rows.pattern.coords)
        starts, counts = np.searchsorted(rows, rows), np.bincount(rows)[rows]
        first = np.repeat(np.arange(len(rows)), counts)
        second = starts[first] + np.arange(len(first)) - np.repeat(np.cumsum(counts) - counts, counts)
        places = self._places(columns[first], columns[second])
        return first[places >= 0], second[places >= 0], places[places >= 0]

    def _gram(self, slopes: Slopes, weights: Array) -> Array:
        """JᵀWJ"""
        if not isinstance(slopes, SparseSlopes):
            return (slopes.values.mT * weights[:, None] @ slopes.values).reshape(len(weights), -1)
        first, second, places = self._pairs
        rows, products = slopes.pattern.coords[0][first], slopes.values[:, first] * slopes.values[:, second]
        if len(products) > 1:
            return sums_by(places, self.stored, products * weights[:, rows])
        matrix = coo_array((products[0], (places, rows)), (self.stored, weights.shape[1]))
        return (matrix @ weights.T).reshape(-1, len(weights)).T.copy()

    def _cholesky(self, precision: Array) -> dict[str, Array]:
        found, m = self._unpacked(precision, len(precision)), self._banded
        cross, corner = found["border"][:, :m], found["border"][:, m:]
        if m:
            band = Band.cholesky(found["band"], self._order)
            found["band"], cross = band.rows, band.solve(cross, transposed=True)
            corner = corner - cross.mT @ cross
        return found | {"border": np.hstack([cross, cholesky(corner).mT])}

    @property
    def _front_width(self) -> float:
        """The floats that QR holds for one point."""
        columns = (_FRONT + self._diagonals if self._banded else 0) + self.dense_size
        return max(self._rows.rows * columns * _FRONT / max(self._banded, _FRONT), self.stored)

    def _by_qr(self, slopes: Slopes, target: Array) -> dict[str, Array]:
        """R, with Qᵀ·target in place of the mean.

        A band is factored front by front: a few columns, with the rows that start in them and what the
        earlier fronts left over.
        """
        n, m, size, diagonals = len(target), self._banded, self.layout.size, self._diagonals
        found = self._unpacked(np.zeros((n, self.stored)), n)
        if not isinstance(slopes, SparseSlopes) or not m:
            triangle = _triangle(np.concatenate([slopes.dense(), target], axis=2))
            return found | {"border": triangle[..., :size], "mean": triangle[..., size]}
        rows, columns = slopes.pattern.coords[0], self._ranks(slopes.pattern.coords[1])
        starts = np.full(self._rows.rows, m)
        np.minimum.at(starts, rows, columns)
        fronts = np.where(starts < m, starts // _FRONT, (m - 1) // _FRONT)
        reach, left = _FRONT + diagonals - 1, np.zeros((n, 0, _FRONT + diagonals + self.dense_size))
        count = len(range(0, m, _FRONT))
        for start, own, entries in zip(
            range(0, m, _FRONT), _by_label(fronts, count), _by_label(fronts[rows], count), strict=True
        ):
            done, used = min(_FRONT, m - start), min(reach, m - start)
            places = np.where(columns[entries] < m, columns[entries] - start, columns[entries] - m + reach)
            table = np.concatenate([np.zeros((n, len(own), left.shape[2] - 1)), target[:, own]], axis=2)
            table[:, np.searchsorted(own, rows[entries]), places] = slopes.values[:, entries]
            table = np.hstack([left, table])
            if used < reach:
                triangle = _triangle(np.delete(table, range(used, reach), axis=2))
                triangle = np.insert(triangle, [used] * (reach - used), 0, axis=2)
            else:
                triangle = _triangle(table)
            finished, steps = slice(start, start + done), np.arange(done)[:, None]
            found["band"][:, finished] = triangle[:, steps, steps + np.arange(diagonals)]
            found["border"][:, finished], found["mean"][:, finished] = (
                triangle[:, :done, reach:-1],
                triangle[:, :done, -1],
            )
            left = triangle[:, done:]
            left[..., :reach] = np.roll(left[..., :reach], -done, axis=2)
        found["border"][:, m:], found["mean"][:, m:] = left[..., reach:-1], left[..., -1]
        return found | {key: found[key][:, self._ranks(np.arange(size))] for key in ("border", "mean")}


def _by_label(labels: np.ndarray, count: int) -> list[np.ndarray]:
    """The places of each label from 0 up."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels, minlength=count))[:-1])


def _triangle(table: Array) -> Array:
    """The rows of R for all columns but the last. With heavy rows first, light ones keep their digits."""
    size = table.shape[2] - 1
    order = np.argsort(-np.abs(table[..., :size]).max(axis=2), axis=1)
    blank = np.zeros((len(table), max(size - table.shape[1], 0), size + 1))
    table = np.hstack([table[np.arange(len(table))[:, None], order], blank])
    return upright(np.linalg.qr(table, mode="r")[:, :size])


def _condition(lengths: Array, joint: JointGaussian) -> Array:
    """The most by which a column shrinks when the earlier ones are projected out of it."""
    return np.max(lengths / np.abs(joint.diagonal), axis=1)
