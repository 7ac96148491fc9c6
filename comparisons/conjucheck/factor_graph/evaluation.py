"""A joint density's graphs as functions of plain arrays: its value, and points at which to take it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.scalar.math import GammaLn
from scipy.sparse import issparse

from conjucheck.factor_graph.batching import Batched, RandomDraws
from conjucheck.factor_graph.density import FLOAT32_EPS, OUT_OF_RANGE, Point, Variable, join, repeat
from conjucheck.factor_graph.model import comes_back
from conjucheck.factor_graph.numpy_backend import numpy_function
from conjucheck.factor_graph.parametrisation import Parametrisation, flat
from conjucheck.factor_graph.rewrites import widened
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array

_MAGNITUDES = (1.0, 3.0, 1.0, 10.0, 1.0, 3.0, 1e3, 1e6)
_FEW = 32
"""So many points are evaluated one by one sooner than the function for many is built."""
_LOOP_STEPS = 1000
"""A prior that is drawn in a loop, as a time series is, gives only about so many numbers at a call."""


class Evaluation:
    """The sum of `terms`, and the summed size of its parts. Outside the support, they are −inf and 0."""

    def __init__(
        self, values: Mapping[str, Any], terms: Sequence[Any], round_trips: Mapping[str, Any]
    ) -> None:
        self.errors: list[Exception] = []
        held = (
            root.get_value(borrow=True) if isinstance(root, SharedVariable) else root.data
            for root in graph_inputs(terms)
            if isinstance(root, SharedVariable | pt.TensorConstant)
        )
        self.constants = [np.asarray(value.data if issparse(value) else value) for value in held]
        self.rounded_constants = self._asked = 0
        nudges = pt.dvector("nudges")

        def nudged(held: Array, wide: Any) -> Any:
            """A number whose digits were lost beforehand can be moved, to measure the effect of that."""
            if not _was_rounded(held):
                return wide
            self.rounded_constants += 1
            return wide * (1 + nudges[self.rounded_constants - 1])

        # These are the large numbers that cancel within a term, as in a binomial coefficient.
        log_gammas = [
            node.outputs[0]
            for node in toposort(terms)
            if isinstance(getattr(node.op, "scalar_op", None), GammaLn)
        ]
        self._names, self._ends = list(values), (len(terms), len(terms) + len(log_gammas))
        self._inputs = [*values.values(), nudges]
        trips = [graph for name, trip in round_trips.items() for graph in (values[name], trip)]
        self._outputs = [*widened([*terms, *log_gammas], on_number=nudged), *trips]
        self._one = numpy_function(self._inputs, self._outputs)

    def at(self, point: Point, moved: int | None) -> tuple[float, float]:
        nudges = FLOAT32_EPS * (np.arange(self.rounded_constants) == moved)
        try:
            outputs = self._one(*(point[name] for name in self._names), nudges)
        except OUT_OF_RANGE as error:
            self.errors[:] = [error]
            return -np.inf, 0.0
        (total,), (size,) = self._summed([np.asarray(output)[None] for output in outputs])
        return float(total), float(size)

    def at_each(self, points: Points) -> tuple[Array, Array]:
        arguments = [points[name] for name in self._names]
        n = max(map(len, arguments))
        self._asked += n
        if self._asked > _FEW:
            with suppress(*OUT_OF_RANGE):
                chunks = self._many.chunks(*arguments, np.zeros((1, self.rounded_constants)))
                totals, sizes = np.hstack([self._summed(outputs) for outputs in chunks])
                return totals, sizes
        each = ({name: points[name][i % len(points[name])] for name in self._names} for i in range(n))
        totals, sizes = np.transpose([self.at(point, None) for point in each])
        return totals, sizes

    @cached_property
    def _many(self) -> Batched:
        return Batched(self._inputs, self._outputs)

    @np.errstate(all="ignore")
    def _summed(self, outputs: list[Array]) -> tuple[Array, Array]:
        rows = [output.reshape(len(output), -1) for output in outputs]
        terms, parts, trips = rows[: self._ends[0]], rows[: self._ends[1]], rows[self._ends[1] :]
        totals = np.sum([term.sum(axis=1) for term in terms], axis=0, dtype=float)
        sizes = np.array([np.abs(part).sum(axis=1) for part in parts], dtype=float)
        inside = ~np.isnan(totals)
        for value, trip in zip(trips[::2], trips[1::2], strict=True):
            inside &= comes_back(value, trip)
        return np.where(inside, totals, -np.inf), sizes.sum(axis=0, where=np.isfinite(sizes) & inside)


def _was_rounded(values: Array) -> bool:
    """A whole number is exact, and so is one that ends in many zero bits, like 0.25."""
    values = np.asarray(values)[np.isfinite(values)]
    exact = (values == np.round(values)) | (np.frexp(values)[0] * 2.0**12 % 1 == 0)
    return not exact.all()


class PointSource:
    """The `prior`, `scatter` and `initial` of a Density."""

    def __init__(self, space: Parametrisation, variables: Mapping[str, Variable]) -> None:
        self._space, self._variables = space, variables

    def prior(self, n: int, rng: np.random.Generator) -> Points:
        def draw(count: int) -> Points:
            return dict(zip(self._space.blocks, self._draw(count, rng), strict=True))

        with suppress(NotImplementedError):  # a flat prior, or a CustomDist without `random`
            if self._draw.has_loop:
                n = min(n, max(_LOOP_STEPS // self._space.dim, 16))
            return self._completed(_those_in_range(lambda rows: draw(len(rows)), np.arange(n)), rng)
        return self._completed([], rng)

    def scatter(self, n: int, rng: np.random.Generator) -> Points:
        x = np.resize(_MAGNITUDES, (n, 1)) * rng.standard_normal((n, self._space.dim))
        for name, block in self._space.blocks.items():
            if self._variables[name].discrete:
                x[:, block] = np.floor(np.abs(x[:, block]))
        return self._completed(_those_in_range(self._space.constrain, x), rng)

    def initial(self, rng: np.random.Generator) -> Points:
        return self._completed([repeat(self._space.constrain(flat(self._space.start(rng))), 1)], rng)

    @cached_property
    def _draw(self) -> RandomDraws:
        return RandomDraws([], self._space.model.free_RVs)

    def _completed(self, batches: list[Points], rng: np.random.Generator) -> Points:
        """A further observation has no graph to draw it, so it takes small whole or real values."""
        none = {name: np.zeros((0, *self._variables[name].shape)) for name in self._space.blocks}
        points = join([none, *batches])
        n = len(next(iter(points.values())))
        for name, variable in self._variables.items():
            if name not in points:
                sizes = rng.exponential(size=(n, *variable.shape))
                points[name] = np.floor(sizes) if variable.discrete else sizes
        return points


def _those_in_range(points_from: Any, rows: np.ndarray) -> list[Points]:
    """All at once if that works, and else each row that does."""
    with suppress(*OUT_OF_RANGE):
        return [points_from(rows)] if len(rows) else []
    batches = []
    for row in rows:
        with suppress(*OUT_OF_RANGE):
            batches.append(points_from(row[None]))
    return batches
