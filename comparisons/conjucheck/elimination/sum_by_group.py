"""The rule for counts that are independent given the others, with a long or unbounded range.

So are the abundances of an N-mixture model. Each entry of a term then holds one count, and

    Σ_n exp(Σ terms) = Π_j Σ_n[j] exp(Σ of the terms that hold n[j])

All the sums are taken at once, from the least value up, in blocks that double. They end where neither the
latest values nor a scan far beyond them have mass. A sum with a longer tail is not known.
"""

from itertools import pairwise

import numpy as np
from scipy.special import logsumexp, softmax

from conjucheck.elimination.step import Step
from conjucheck.factor_graph.factor_graph import FactorGraph
from conjucheck.factor_graph.incidence import sole_units, sums_by
from conjucheck.factor_graph.terms import Batch, as_batch, length_of, rows_of
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array

_ENDS = (0, *2 ** np.arange(6, 16))
"""Of the blocks, counted from the least value."""
_SCAN = np.unique(np.round(np.geomspace(1, 1e8, 128)))
"""Steps from the least value at which to look for more mass."""
_NEGLIGIBLE = 40
"""In nats."""


def count_step(graph: FactorGraph, name: str) -> "CountStep | None":
    """None unless the graph shows the entries to be independent, and they have a least value."""
    support, graphs = graph.supports[name], graph.graphs_with([name])
    if not graphs or not support.discrete or not np.isfinite(support.low).all():
        return None
    groups = sole_units(graph.function(graphs).incidence([name], graph.reference))
    return None if groups is None else CountStep(graph, name, groups)


class CountStep(Step):
    title, method = "independent counts", "by a sum for each entry"

    def __init__(self, graph: FactorGraph, name: str, groups: np.ndarray) -> None:
        """`groups` has, for each entry of the terms, the count that it holds, or −1."""
        super().__init__(graph, [name])
        self._name, self._groups, self._support = name, groups, graph.supports[name]
        self._terms = graph.function(graph.graphs_with([name]) or [])
        self._terms(graph.reference)
        self._low, self._high = np.min(self._support.low), np.max(self._support.high)
        self.width, self.cost = 256 * self._terms.width, 1e3 * self._terms.function.work

    def _logs(self, batch: Batch, steps: Array) -> Array:
        """Shape (points, steps, entries): the log weight of the count so many steps from the least."""
        counts = np.multiply.outer(np.minimum(self._low + steps, self._high), np.ones(self._support.shape))
        parts = self._terms.probed(batch, lambda which: {self._name: counts[None, which]}, len(steps))
        logs = np.concatenate([sums_by(self._groups, self._support.size, part) for part in parts], axis=1)
        return np.where(np.isnan(logs) | (self._low + steps > self._high)[:, None], -np.inf, logs)

    @np.errstate(all="ignore")
    def solve(self, batch: Batch) -> Points:
        n = length_of(batch)
        masses, ends, rows = np.full((n, self._support.size), -np.inf), np.zeros(n, dtype=int), np.arange(n)
        scan = self._logs(batch, _SCAN) + np.log(_SCAN)[:, None]
        scan = np.broadcast_to(scan, (n, *scan.shape[1:]))
        rows = rows[np.all(_SCAN[scan.argmax(axis=1)] < _ENDS[-2], axis=1)]
        for start, end in pairwise(_ENDS):
            if not len(rows):
                break
            logs = self._logs(rows_of(batch, rows), np.arange(start, end))
            masses[rows] = np.logaddexp(masses[rows], logsumexp(logs, axis=1))
            beyond = np.maximum(logs[:, -2:].max(axis=1), scan[rows][:, end <= _SCAN].max(axis=1))
            is_done = np.all(beyond < masses[rows] - _NEGLIGIBLE, axis=1) | (self._low + end > self._high)
            ends[rows[is_done]], rows = end, rows[~is_done]
        terms = self._terms({**batch, self._name: self.graph.reference[self._name]})[:, 0]
        others = terms[:, self._groups < 0]
        return {
            "log_mass": np.where(ends, masses.sum(axis=1) + others.sum(axis=1), np.nan),
            # The log factorials that cancel within a term grow with the count.
            "size": np.sum(np.abs(masses) + ends[:, None], axis=1) + np.abs(others).sum(axis=1),
            "end": ends,
        }

    @np.errstate(all="ignore")
    def table(self, given: Points) -> tuple[Array, Array]:
        """The counts that were summed over, and their chances (points, counts, *shape)."""
        steps = np.arange(self.at(given)["end"].max())
        chances = softmax(self._logs(as_batch(given), steps), axis=1)
        return self._low + steps, chances.reshape(*chances.shape[:2], *self._support.shape)
