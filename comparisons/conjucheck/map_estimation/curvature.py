"""Minus the Hessian of a log density, at a cost that follows how many entries depend on one another."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from conjucheck.map_estimation.breakpoints import Mask
from conjucheck.map_estimation.objective import Objective
from conjucheck_arguments import Array, PastLimit

MOST_COUPLED = 2_000
_FEW = 100
"""So many coordinates are quickest as one dense matrix."""


class Curvature:
    """Columns are kept until `forget`, for as long as they hold."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._columns: dict[int, Array] = {}
        self._groups: np.ndarray | None = None
        """A label for each coordinate, shared by those that were last seen to depend on one another."""

    def forget(self) -> None:
        self._columns = {}

    def among(self, x: Array, chosen: Mask) -> Any:
        """A dense matrix for a few coordinates, and a sparse one for many."""
        if chosen.sum() <= _FEW:
            return self._dense(x, chosen)
        probes = np.random.default_rng(0).uniform(1, 2, (2, len(x))) * chosen
        first, second = (self._objective.curvature(x, probe) for probe in probes)
        diagonal = first / probes[0]
        coupled = chosen & (np.abs(second / probes[1] - diagonal) > 1e-10 * np.abs(diagonal))
        if coupled.sum() > MOST_COUPLED:
            raise PastLimit(
                f"{coupled.sum():,} entries of {self._objective.name(coupled)} depend on other entries, and "
                f"the search for a mode takes at most {MOST_COUPLED:,} such"
            )
        block = (
            self._by_groups(x, coupled, self._groups) if self._groups is not None and coupled.any() else None
        )
        if block is None or not np.allclose(block @ probes[0][coupled], first[coupled], rtol=1e-6, atol=0):
            block = sparse.csr_array(self._dense(x, coupled))
            count, labels = connected_components(block, directed=False)
            self._groups = -1 - np.arange(len(x)) if count > 1 else None
            if self._groups is not None:
                self._groups[coupled] = labels
        placing = sparse.eye_array(chosen.sum(), format="csr")[coupled[chosen]]
        return placing.T @ block @ placing + sparse.diags_array(np.where(coupled, 0, diagonal)[chosen])

    def _dense(self, x: Array, chosen: Mask) -> Array:
        matrix = np.empty((chosen.sum(),) * 2)
        for row, i in enumerate(np.flatnonzero(chosen).tolist()):
            if i not in self._columns:
                self._columns[i] = self._objective.curvature(x, np.eye(1, len(x), i)[0])
            matrix[row] = self._columns[i][chosen]
        return (matrix + matrix.T) / 2

    def _by_groups(self, x: Array, chosen: Mask, groups: np.ndarray) -> Any:
        """One product with the Hessian gives a column of every group."""
        places, labels = np.flatnonzero(chosen), groups[chosen]
        together = labels[:, None] == labels
        ranks = np.tril(together, -1).sum(axis=1)
        directions = (np.isin(np.arange(len(x)), places[ranks == rank]) for rank in np.unique(ranks))
        products = np.array([self._objective.curvature(x, each.astype(float))[chosen] for each in directions])
        rows, columns = np.nonzero(together)
        matrix = sparse.csr_array((products[ranks[columns], rows], (rows, columns)), shape=together.shape)
        return (matrix + matrix.T) / 2


def diagonal_blocks(curvature: Any) -> Iterator[tuple[np.ndarray, Array]]:
    """Sets of coordinates that depend on no others, each with its dense matrix."""
    if not sparse.issparse(curvature):
        yield np.arange(len(curvature)), curvature
        return
    _, labels = connected_components(curvature, directed=False)
    batches = (np.cumsum(np.bincount(labels)) // _FEW)[labels]
    for batch in np.unique(batches):
        places = np.flatnonzero(batches == batch)
        yield places, curvature[places][:, places].toarray()
