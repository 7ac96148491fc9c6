"""Bounds on the log density of a factor graph over cells of its continuous entries, for branch and bound."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pytensor.tensor as pt

from conjucheck.factor_graph.factor_graph import FactorGraph
from conjucheck.factor_graph.intervals import Bounds, Interval, NoBounds
from conjucheck.factor_graph.terms import Batch, as_batch
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.numerics.chunks import in_chunks
from conjucheck_analytic.quadrature.branch_and_bound import Enclosure
from conjucheck_analytic.quadrature.polynomials import Indices
from conjucheck_arguments import Array


class Bounded:
    """The entries of the variables `names` make up a row. `state` gives the others' values by number.

    Raises `NoBounds` if an operation has no interval form. One in the gradient only loosens the bounds.
    """

    def __init__(self, graph: FactorGraph, names: Sequence[str], state: Callable[[Indices], Points]) -> None:
        self._graph, self._names, self._state = graph, names, state
        inputs = [graph.values[name] for name in graph.supports]
        terms = [pt.sum(term.graph, dtype="float64") for term in graph.terms]
        self._values = Bounds(inputs, terms)
        self._slopes: Bounds | None = None
        box = {name: Interval(graph.reference[name], graph.reference[name]) for name in names}
        arguments = [box.get(name, graph.reference[name]) for name in graph.supports]
        self._values(*arguments)
        self.width, self.work = self._values.width, self._values.work
        """The floats of one cell: in the largest array, and in all."""
        self._inputs, self._terms, self._arguments = inputs, terms, arguments

    def differentiate(self) -> None:
        """It takes a while, so it is left until the work is known to be affordable."""
        unknowns = [self._graph.values[name] for name in self._names]
        with suppress(NoBounds, NotImplementedError, TypeError):
            slopes = Bounds(
                self._inputs, pt.grad(pt.add(0, *self._terms), unknowns, disconnected_inputs="ignore")
            )
            slopes(*self._arguments)
            self._slopes, self.work = slopes, self.work + slopes.work

    def __call__(self, low: Array, centre: Array, high: Array, states: Indices) -> Enclosure:
        # Intervals take several arrays at a time, and are quickest while those fit in the cache.
        parts = [
            self._enclosed(low[rows], centre[rows], high[rows], as_batch(self._state(states[rows])))
            for rows in in_chunks(len(low), 8 * self.width)
        ]
        return Enclosure(*map(np.concatenate, zip(*parts, strict=True)))

    def _variables(self, rows: Array) -> dict[str, Array]:
        supports = [self._graph.supports[name] for name in self._names]
        parts = np.split(rows, np.cumsum([each.size for each in supports]), axis=1)
        return {
            name: x.reshape(len(x), *each.shape)
            for name, each, x in zip(self._names, supports, parts, strict=False)
        }

    def _enclosed(self, low: Array, centre: Array, high: Array, state: Batch) -> Enclosure:
        n, first, last = len(low), as_batch(self._variables(low)), as_batch(self._variables(high))
        arguments = [state[k] if k in state else Interval(first[k], last[k]) for k in self._graph.supports]

        def columns(found: Sequence[Interval], shapes: Sequence[tuple[int, ...]]) -> Array:
            """(2, n, entries)"""
            parts = zip(found, shapes, strict=True)
            return np.dstack(
                [[np.broadcast_to(end, (n, 1, *shape)).reshape(n, -1) for end in x] for x, shape in parts]
            )

        terms = columns(self._values(*arguments), [()] * len(self._terms))
        least, most = np.where(np.isneginf(terms).any(axis=2), -np.inf, terms.sum(axis=2))
        slopes = np.multiply.outer([-np.inf, np.inf], np.ones(low.shape))
        if self._slopes:
            slopes = columns(
                self._slopes(*arguments), [self._graph.supports[name].shape for name in self._names]
            )
        at_centre = self._graph.log_density(
            {name: x[:, 0] for name, x in state.items()} | self._variables(centre)
        )
        return Enclosure(
            least, most, at_centre, slopes[0], slopes[1], np.broadcast_to(self._values.may_jump, n)
        )
