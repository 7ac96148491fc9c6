"""The places at which a graph changes its formula: its bounds, branches and kinks."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import toposort
from pytensor.scalar.basic import GE, GT, LE, LT, Abs, Clip, Maximum, Minimum, Sign

from conjucheck.factor_graph.batching import Batched
from conjucheck.factor_graph.density import OUT_OF_RANGE
from conjucheck.factor_graph.dependence import dependents
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array


class Switches:
    """A function with one array (point, entry) for each switch. A change of sign is a change of formula.

    For `x > bound` the array holds x − bound, and for `abs(x)` it holds x.
    """

    def __init__(self, values: Mapping[str, Any], terms: Sequence[Any]) -> None:
        self._values, self._terms = values, terms

    def __call__(self, points: Points) -> list[Array]:
        if self._function is None:
            return []
        try:
            found = self._function(*(points[name] for name in self._values))
        except OUT_OF_RANGE:  # a point at which the model has no density
            return []
        return [np.reshape(each, (len(each), -1)) for each in found]

    @cached_property
    def _function(self) -> Batched | None:
        continuous = [value for value in self._values.values() if value.dtype.startswith("float")]
        moving = dependents(self._terms, continuous).changed
        moving -= dependents(self._terms, self._values.values()).resized
        nodes = [node for node in toposort(self._terms) if node.outputs[0] in moving]
        margins = [margin for node in nodes for margin in _margins(node)]
        return Batched(list(self._values.values()), margins) if margins else None


def _margins(node: Any) -> Iterator[Any]:
    first, *others = node.inputs
    operation = getattr(node.op, "scalar_op", None)
    if isinstance(operation, Abs | Sign):
        yield first
    elif isinstance(operation, GE | GT | LE | LT | Maximum | Minimum | Clip):
        yield from (pt.cast(first, "float64") - other for other in others)
