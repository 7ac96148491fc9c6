"""What a Solution needs of its model beyond the posterior: Deterministics, the log prior and the density.

Each is built when it is first asked for, from the data as it was when the model was solved.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors, toposort, walk

from conjucheck.elimination.origin import Origin
from conjucheck.factor_graph.dependence import dependents
from conjucheck.factor_graph.incidence import sole_units
from conjucheck.factor_graph.model import random_parts
from conjucheck.factor_graph.numpy_backend import name_of
from conjucheck.factor_graph.rewrites import stabilised
from conjucheck.factor_graph.terms import Terms
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.solution.landscape import OfPoints
from conjucheck_analytic.solution.sampled import Quantity
from conjucheck_arguments import Array

_KEEP_ZEROS = ("Abs", "Sqr", "Sqrt", "Pow", "Mul", "Neg", "DimShuffle")
"""These are 0 where an input is, though they need not change sign there."""


class ModelFunctions:
    def __init__(self, origin: Origin) -> None:
        self._graph, self._own_data = origin.graph, origin.own_data
        self.deterministics = {each.name: each for each in origin.graph.joint.model.deterministics}

    def _function(self, graphs: Sequence[Variable]) -> Terms:
        """It reads the data once. One evaluation tells its width."""
        with self._own_data():
            terms = self._graph.function(graphs)
            terms(self._graph.reference)
        return terms

    def _sources(self, terms: Terms) -> np.ndarray | None:
        """A comparison or a label could hide a narrow step from any test of the values."""
        moving = dependents(terms.graphs, self._graph.values.values()).changed
        if any(getattr(each, "dtype", "") != "float64" for each in moving & {*ancestors(terms.graphs)}):
            return None
        with self._own_data():
            return sole_units(terms.incidence(terms.names, self._graph.reference))

    def _at(self, terms: Terms, points: Points) -> Array:
        """The first graph at n points."""
        used = {name: np.asarray(points[name], dtype=float) for name in terms.names or list(points)[:1]}
        with np.errstate(all="ignore"):
            return self._graph.in_chunks(lambda batch: {"": terms.each(batch)[0][:, 0]}, used, terms.width)[
                ""
            ]

    def of_points(self, graph: Variable) -> OfPoints:
        return partial(self._at, self._function([graph]))

    def deterministic(self, name: str) -> Quantity:
        graph = self._graph
        (written,) = graph.in_values([self.deterministics[name]])
        if part := next(random_parts([written]), None):
            raise ValueError(f"{name} has a random part, {part}, so it is no function of the variables")
        if dependents([written], graph.values.values()).resized & {written}:
            raise ValueError(f"the shape of {name} changes with the variables, so it has no entries")
        terms = self._function(stabilised([written]))
        divisors = [each.ravel() for each in _divisors(written, list(graph.values.values()))]
        return Quantity(
            name,
            tuple(terms.names or list(graph.supports)[:1]),
            partial(self._at, terms),
            terms.each(graph.reference)[0].shape[2:],
            (self.of_points(pt.concatenate(divisors)),) if divisors else (),
            partial(self._sources, terms),
        )

    def log_prior(self, points: Points) -> Points:
        """Each free variable's own term, as PyMC's `compute_log_prior` gives it. A Potential is in none."""
        terms = self._graph.with_held([self._graph.joint.terms[name] for name in points])
        return {name: self.of_points(term)(points) for name, term in zip(points, terms, strict=True)}

    def log_density(self, points: Points) -> Array:
        with self._own_data():
            return self._graph.log_density(points)


def _divisors(graph: Variable, unknowns: Sequence[Variable]) -> list[Variable]:
    """Arrays that change sign wherever something that the graph divides by is 0."""

    def operation(part: Variable) -> str:
        return name_of(getattr(part.owner.op, "scalar_op", part.owner.op)) if part.owner else ""

    def divided_by() -> Iterator[Variable]:
        for node in toposort([graph]):
            match operation(node.outputs[0]):
                case "TrueDiv" | "Reciprocal":
                    yield node.inputs[-1]
                case "Pow" if not _is_positive(node.inputs[1]):
                    yield node.inputs[0]
                case "Tan":
                    yield pt.cos(node.inputs[0])

    parts = walk(
        list(divided_by()), lambda part: part.owner.inputs if operation(part) in _KEEP_ZEROS else None
    )
    factors = [part for part in parts if operation(part) not in _KEEP_ZEROS]
    found = dependents(factors, unknowns)
    return [part for part in factors if part in found.changed - found.resized]


def _is_positive(exponent: Variable) -> bool:
    return bool(pt.get_underlying_scalar_constant_value(exponent, raise_not_constant=False) in (2, 3, 0.5))
