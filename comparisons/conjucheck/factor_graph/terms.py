"""The terms of a log joint, and their values entry by entry at many points."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import Elemwise

from conjucheck.factor_graph.broadcasting import Broadcast, joined
from conjucheck.factor_graph.dependence import dependents
from conjucheck.factor_graph.incidence import Incidence, incidence_of
from conjucheck.factor_graph.numpy_backend import name_of
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.numerics.chunks import CHUNK
from conjucheck_arguments import Array

Batch = Mapping[str, Array]
"""Values with two axes in front that broadcast. One runs over points, and one over probes at each."""


class IntegratedTerms(Protocol):
    """What is left of some terms once their variables are integrated out."""

    width: int
    """The floats held for one point."""
    cost: float
    """The arithmetic for one point."""

    def solve(self, batch: Batch) -> Points:
        """At n points with one probe each: the `log_mass`, and the `size` that sets its rounding error."""


@dataclass(frozen=True, eq=False)
class Term:
    """A summand of the log joint: a factor of the graph. It has either a `graph` or an `integral`."""

    source: str
    """The variable or potential of the model that it comes from."""
    names: frozenset[str]
    """The unknowns that it holds."""
    graph: Variable | None = None
    integral: IntegratedTerms | None = None


class Terms:
    """Graphs of the model's variables, which `values` stand for, as a function of batches."""

    def __init__(self, graphs: Sequence[Variable], values: Mapping[str, Variable]) -> None:
        self.graphs, self.names, self._values = graphs, names_in(graphs, values), values
        self.function = Broadcast([values[name] for name in self.names], graphs)
        self._per_probe = CHUNK
        self.entries = 0
        """Of all the graphs, in the latest call."""

    @property
    def width(self) -> int:
        """The floats held for one point of the latest call."""
        return max(self.function.width, self.entries)

    def each(self, batch: Batch) -> list[Array]:
        """Every graph's value, with both axes in front."""
        results = self.function(*(batch[name] for name in self.names))
        return [
            result if np.ndim(result) > graph.ndim else np.asarray(result)[None, None]
            for result, graph in zip(results, self.graphs, strict=True)
        ]

    def __call__(self, batch: Batch) -> Array:
        """Shape (points, probes, entries of all the graphs). Either of the first two may be 1."""
        parts = [part.reshape(*part.shape[:2], -1) for part in self.each(batch)] or [np.zeros((1, 1, 0))]
        self.entries = sum(part.shape[2] for part in parts)
        return joined(parts)

    def probed(self, batch: Batch, probes: Callable[[slice], Batch], count: int) -> Iterator[Array]:
        """The terms at `count` probes, as many at a time as fit in memory."""
        start, points = 0, length_of(batch)
        while start < count:
            step = min(max(CHUNK // (points * self._per_probe), 1), count - start)
            part = self({**batch, **probes(slice(start, start + step))})
            yield np.broadcast_to(part, (len(part), step, part.shape[2]))
            start += step
            self._per_probe = max(self.function.width // step, part.shape[2], 1)

    def incidence(self, names: Sequence[str], like: Batch) -> Incidence | None:
        """Which entries of these variables each entry of the graphs holds. `like` is any possible point."""
        point = {self._values[name]: like[name][0, 0] for name in dict.fromkeys([*self.names, *names])}
        return incidence_of(self.graphs, point, [self._values[name] for name in names])


def summands(term: Variable, unknowns: Collection[Variable], *, is_potential: bool) -> list[Variable]:
    """Arrays whose entries add up to those of the term, with its sums undone so that its structure shows.

    The density of a random walk, for one, is a single number, and is split into that of each step.
    """
    resized = dependents([term], unknowns).resized

    def split(graph: Variable) -> list[Variable]:
        node = graph.owner
        if node is None or resized.intersection(node.inputs) or graph.dtype != "float64":
            return [graph]
        first, *others = node.inputs
        name = name_of(node.op.scalar_op if isinstance(node.op, Elemwise) and not graph.ndim else node.op)
        if name == "Sum" and first.dtype == "float64":
            return split(first)
        parts = []
        if isinstance(node.op, CheckAndRaise):
            parts = [node.op(part, *others) for part in split(first)]
        elif name in ("Add", "Sub", "Neg"):
            signs = {"Add": [1] * len(node.inputs), "Sub": [1, -1], "Neg": [-1]}[name]
            pairs = zip(signs, node.inputs, strict=True)
            parts = [part if sign > 0 else -part for sign, used in pairs for part in split(used)]
        elif name == "Mul" and len(others) == 1 and isinstance(first, pt.TensorConstant):
            parts = [first * part for part in split(others[0])]
        # A potential may be a sum that a Python loop wrote. A single number's density is best left whole.
        is_finer = any(part.ndim > graph.ndim for part in parts) or (is_potential and len(parts) > 1)
        return parts if is_finer else [graph]

    return split(term)


def names_in(graphs: Sequence[Variable], values: Mapping[str, Variable]) -> list[str]:
    used = set(ancestors(graphs))
    return [name for name, value in values.items() if value in used]


def as_batch(points: Points) -> dict[str, Array]:
    return {name: np.asarray(values)[:, None] for name, values in points.items()}


def rows_of(batch: Batch, which: slice | Sequence[int] | np.ndarray) -> dict[str, Array]:
    return {name: values if len(values) == 1 else values[which] for name, values in batch.items()}


def length_of(batch: Batch) -> int:
    return max(map(len, batch.values()), default=1)
