"""Where a derived Solution came from, so that its model can be asked again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np
from pytensor.graph.traversal import toposort

from conjucheck.elimination.step import Aim
from conjucheck.factor_graph.factor_graph import FactorGraph
from conjucheck.factor_graph.numpy_backend import is_foreign
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.solution.solution import Solution


class Origin:
    """`log_mass` is the integral of all the graph's terms. `solved` builds the Solution for another aim."""

    def __init__(
        self,
        graph: FactorGraph,
        aim: Aim,
        log_mass: float,
        solved: Callable[[np.random.Generator, Aim], Solution],
    ) -> None:
        self.graph, self.aim, self.log_mass, self._solved = graph, aim, log_mass, solved
        self.doubt = ""
        """How the answer was refuted, if it was and could not be mended."""
        variables = [*graph.joint.model.data_vars, *graph.joint.model.dim_lengths.values()]
        self._data = {each: each.get_value() for each in variables if hasattr(each, "get_value")}

    @cached_property
    def is_opaque(self) -> bool:
        """Whether the density runs a user's own code, in which a narrow mode leaves no trace."""
        ops = (node.op for node in toposort([term.graph for term in self.graph.terms]))
        return any(is_foreign(getattr(op, "scalar_op", getattr(op, "core_op", op))) for op in ops)

    def again(self, hints: Points, rng: np.random.Generator) -> Solution:
        """The answer of a search that starts from these points too."""
        with self.own_data():
            return self._solved(rng, replace(self.aim, hints=hints))

    @contextmanager
    def own_data(self) -> Iterator[None]:
        """`pm.set_data` may have changed the model since it was solved."""
        current = {each: each.get_value(borrow=True) for each in self._data}
        try:
            for each, value in self._data.items():
                each.set_value(value, borrow=True)
            yield
        finally:
            for each, value in current.items():
                each.set_value(value, borrow=True)
