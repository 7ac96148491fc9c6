"""The offsets and slopes of graphs that are affine in some variables."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from conjucheck.elimination.terms import Batch, Terms, length_of, rows_of
from conjucheck_analytic.distributions.gaussian import Stacking
from conjucheck_arguments import Array

Shapes = Mapping[str, tuple[int, ...]]
_STEP = 2.0**200
"""A slope is the same over any step, and over a long one the offset takes no digits from it."""


class Affine:
    """Terms that are affine in the variables of a layout.

    Where each term uses few entries, those that share no term are probed together.
    """

    def __init__(self, terms: Terms, layout: Stacking, references: Batch) -> None:
        self._terms, self._layout = terms, layout
        _, slopes = self.dense(rows_of(references, slice(1)))
        self.rows, self._pattern = slopes.shape[1], sparse.csr_array(slopes[0] != 0)
        counts = np.diff(self._pattern.indptr)
        self.pairs = int(counts @ counts)
        self.is_sparse = self.pairs < self.rows * layout.size**2 / 50

    def __call__(self, batch: Batch) -> tuple[Array, Any]:
        """Offsets (n, rows), and slopes: (n, rows, size), or a sparse matrix with a block for each point."""
        if not self.is_sparse:
            return self.dense(batch)
        n, pattern, colours = length_of(batch), self._pattern, self._colours
        mixed = np.random.default_rng(0).uniform(1, 2, self._layout.size)
        offsets, changes = self._along(
            batch, np.vstack([colours == np.arange(colours.max() + 1)[:, None], mixed])
        )
        rows, columns = pattern.nonzero()
        places = (
            self.rows * np.arange(n)[:, None] + rows,
            self._layout.size * np.arange(n)[:, None] + columns,
        )
        slopes = sparse.csr_array(
            (changes[:, colours[columns], rows].ravel(), tuple(each.ravel() for each in places)),
            shape=(n * self.rows, n * self._layout.size),
        )
        # The pattern is that of one point. An index or a switch may move it at others.
        mixed = np.tile(mixed, n)
        if np.any(np.abs(slopes @ mixed - changes[:, -1].ravel()) > 1e-12 * (abs(slopes) @ mixed)):
            return self.dense(batch)
        return offsets, slopes

    def dense(self, batch: Batch) -> tuple[Array, Array]:
        offsets, changes = self._along(batch, np.eye(self._layout.size))
        return offsets, changes.mT

    def _along(self, batch: Batch, directions: Array) -> tuple[Array, Array]:
        steps = np.vstack([np.zeros(self._layout.size), _STEP * directions])
        parts = self._terms.probed(batch, lambda which: self._layout.split(steps[None, which]), len(steps))
        values = np.concatenate(list(parts), axis=1)
        values = np.broadcast_to(values, (length_of(batch), *values.shape[1:]))
        return values[:, 0], (values[:, 1:] - values[:, :1]) / _STEP

    @cached_property
    def _colours(self) -> np.ndarray:
        conflicts = sparse.csr_array(self._pattern.T @ self._pattern)
        colours = np.full(self._layout.size, -1)
        for j, neighbours in enumerate(np.split(conflicts.indices, conflicts.indptr[1:-1])):
            colours[j] = np.setdiff1d(np.arange(len(neighbours) + 1), colours[neighbours])[0]
        return colours
