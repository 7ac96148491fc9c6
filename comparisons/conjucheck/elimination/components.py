"""The rule for parts that share no unknown: each is solved alone, and their posteriors multiply.

A part is some of the variables, or some entries of each: a group with a mean and an sd of its own, for one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from graphlib import CycleError, TopologicalSorter
from math import prod
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from conjucheck.elimination.step import Posterior
from conjucheck.factor_graph.factor_graph import FactorGraph
from conjucheck_analytic.distributions.base import Distribution, Size
from conjucheck_analytic.distributions.bayes_net import Conditional, Points
from conjucheck_analytic.distributions.entrywise import Entrywise
from conjucheck_analytic.distributions.gaussian import Stacking
from conjucheck_arguments import Array

Entries = Mapping[str, np.ndarray]
"""For each variable, the numbers of some of its entries."""

MOST_PARTS = 200
"""Each takes a quadrature of its own."""


def by_slices(graph: FactorGraph, solve: Callable[[FactorGraph, Entries], Posterior]) -> Posterior | None:
    """None unless the variables' entries fall into parts. `solve` is also told which entries it has."""
    slices = _slices(graph)
    if not 1 < len(slices) <= MOST_PARTS:
        return None
    return _side_by_side(
        graph, [(entries, solve(graph.sliced(entries, rows), entries)) for entries, rows in slices]
    )


def product(parts: Sequence[Posterior]) -> Posterior:
    def mode() -> dict[str, Any] | None:
        modes = [part.mode() for part in parts]
        point = {name: value for each in modes for name, value in (each or {}).items()}
        return point if all(modes) and all(np.isfinite(value).all() for value in point.values()) else None

    return Posterior(
        {name: each for part in parts for name, each in part.conditionals.items()},
        {name: each for part in parts for name, each in part.marginals.items()},
        mode,
        "\n".join(part.formula for part in parts),
        [group for part in parts for group in part.parameters],
        sum(part.log_mass for part in parts),
        sum(part.error for part in parts),
        next((part.expectations for part in parts if part.expectations), {}),
        [step for part in parts for step in part.steps],
        [layer for part in parts for layer in part.layers],
    )


def _slices(graph: FactorGraph) -> list[tuple[Entries, list[np.ndarray]]]:
    """For each part: its entries of the variables, and of each term. The first has the constant ones too."""
    if any(not each.is_box or each.moves or each.has_atoms for each in graph.supports.values()):
        return []
    terms = graph.function([term.graph for term in graph.terms])
    if (incidence := terms.incidence(list(graph.supports), graph.reference)) is None:
        return []
    # Linking each entry of a row to the row's first joins them all, with no more edges than the row has.
    rows, columns = incidence.nonzero()
    links = type(incidence)(
        (np.ones(len(rows)), (columns, incidence.indices[incidence.indptr[rows]])), (incidence.shape[1],) * 2
    )
    count, labels = connected_components(links, directed=False)
    if count > MOST_PARTS:
        return []
    of_rows = np.zeros(incidence.shape[0], dtype=int)
    of_rows[rows] = labels[columns]
    of_terms = np.split(of_rows, np.cumsum([x[0, 0].size for x in terms.each(graph.reference)])[:-1])
    of_variables = Stacking({name: (each.size,) for name, each in graph.supports.items()}).split(labels)
    return [
        (
            {name: np.flatnonzero(own == part) for name, own in of_variables.items() if part in own},
            [np.flatnonzero(own == part) for own in of_terms],
        )
        for part in range(count)
    ]


def _side_by_side(graph: FactorGraph, parts: Sequence[tuple[Entries, Posterior]]) -> Posterior | None:
    """None if two parts condition their variables in opposite orders."""
    parents = {
        name: {x for _, part in parts if name in part.conditionals for x in part.conditionals[name].parents}
        for name in graph.supports
    }
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError:
        return None
    conditionals, marginals = {}, {}
    for name in order:
        support, own = graph.supports[name], [(entries, part) for entries, part in parts if name in entries]
        joined = partial(
            _Joined.at, name, support.shape, [(entries, part.conditionals[name]) for entries, part in own]
        )
        conditionals[name] = Conditional(
            lambda joined=joined, **given: joined(given),
            support.shape,
            support.discrete,
            parents=[other for other in order if other in parents[name]],
        )
        each = np.empty(support.size, dtype=object)
        for entries, part in own:
            for place, entry in enumerate(entries[name]):
                each[entry] = part.marginals[name].entry((place,))
        marginals[name] = Entrywise(each.reshape(support.shape)) if support.shape else each[0]

    def mode() -> dict[str, Array]:
        point = {name: np.full(graph.supports[name].size, np.nan) for name in order}
        for entries, part in parts:
            for name, value in (part.mode() or {}).items():
                point[name][entries[name]] = value
        return {name: values.reshape(graph.supports[name].shape) for name, values in point.items()}

    lines = dict.fromkeys(line for _, part in parts for line in part.formula.splitlines())
    formula = "\n".join(
        [f"{len(parts)} parts of {', '.join(order)} share no unknown, and are solved alone", *lines]
    )
    joined_parts = replace(
        product([part for _, part in parts]), parameters=(), expectations={}, steps=(), layers=()
    )
    return product(
        [replace(joined_parts, conditionals=conditionals, marginals=marginals, mode=mode, formula=formula)]
    )


@dataclass(frozen=True, eq=False)
class _Joined(Distribution):
    """An array whose entries belong to several parts, each with a conditional and its parents' values."""

    layout: Size
    parts: Sequence[tuple[np.ndarray, Conditional, Points]]

    @classmethod
    def at(
        cls, name: str, layout: Size, parts: Sequence[tuple[Entries, Conditional]], given: Points
    ) -> "_Joined":
        flat = {parent: x.reshape(len(x), prod(x.shape[1:])) for parent, x in given.items()}
        return cls(
            layout, [(own[name], each, {x: flat[x][:, own[x]] for x in each.parents}) for own, each in parts]
        )

    @property
    def shape(self) -> Size:
        return self.layout

    def _each(self, values: Array, method: Callable[[Conditional, Array, Points], Array]) -> Array:
        flat = np.array(values, dtype=float).reshape(len(values), prod(self.layout))
        for entries, conditional, given in self.parts:
            flat[:, entries] = method(conditional, flat[:, entries], given)
        return flat

    def logpdf(self, values: Array) -> Array:
        """A part's log density is shared out among its entries."""
        return self._each(values, lambda part, x, given: part.logpdf(x, given)[:, None] / x.shape[1])

    def sample(self, size: Size, rng: np.random.Generator) -> Array:
        return self._each(np.zeros(size), lambda part, x, given: part.sample(len(x), rng, given)).reshape(
            size
        )

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        return self._each(values, lambda part, x, given: part.to_normal(x, rng, given))
