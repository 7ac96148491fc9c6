"""Reads a PyMC model's joint density: in its own variables, and with no Jacobian.

`Joint` holds the graphs. `density_of` wraps them as a `Density`, which gives values, points at which to take
them, and the places at which the formula changes.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors, graph_inputs, toposort
from pytensor.scalar.math import GammaLn
from scipy.sparse import issparse

from conjucheck.factor_graph.batching import Batched, RandomDraws
from conjucheck.factor_graph.density import (
    FLOAT32_EPS,
    OUT_OF_RANGE,
    Density,
    Point,
    Variable,
    Vectorised,
    join,
    repeat,
)
from conjucheck.factor_graph.dependence import dependents
from conjucheck.factor_graph.hazards import margins_of
from conjucheck.factor_graph.model import (
    checked_model,
    comes_back,
    is_discrete,
    is_flat,
    labels_of,
    round_trip,
    support_transforms,
    terms_of,
    unscaled,
    without_draws,
)
from conjucheck.factor_graph.numpy_backend import numpy_function
from conjucheck.factor_graph.parametrisation import Parametrisation, PositiveDefinite, covariances_among, flat
from conjucheck.factor_graph.rewrites import (
    has_dims,
    lowered,
    placeholder,
    plain,
    stabilised,
    standing_for,
    was_rounded,
    widened,
)
from conjucheck.factor_graph.supports import UNBOUNDED, bounds_of
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array


def density_of(model: Any, one_more: str | None = None) -> Density:
    """`one_more` names an observed variable, of which one further observation becomes a free variable."""
    joint = Joint(model, one_more)
    evaluation = Evaluation(joint.values, joint.written_terms, joint.round_trips())
    source = PointSource(joint.space, joint.variables)
    return Density(
        variables=joint.variables,
        at=Vectorised(evaluation.at, evaluation.at_each),
        prior=source.prior,
        scatter=source.scatter,
        initial=source.initial,
        constants=evaluation.constants,
        rounded_constants=evaluation.rounded_constants,
        responses=np.atleast_1d(joint.data[0]) if len(joint.data) == 1 else flat([[], *joint.data]),
        flat_prior=any(is_flat(rv) for rv in joint.model.free_RVs),
        errors=evaluation.errors,
        joint=joint,
        switches=Switches(joint.values, joint.written_terms),
    )


class Joint:
    """Every graph here is of plain tensors, whatever the model's `floatX` or `pymc.dims`."""

    def __init__(self, model: Any, one_more: str | None = None) -> None:
        self.model = model = checked_model(model)
        self._lay_out({rv.name: found for rv, found in support_transforms(model).items() if found})
        self.values = {rv.name: placeholder(rv) for rv in model.free_RVs}
        """The inputs of the graphs."""
        observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        self._written = {rv: standing_for(rv, self.values[rv.name]) for rv in model.free_RVs} | observed
        self.data = numpy_function([], list(observed.values()))()
        """The value of each observed variable."""
        self._bounds: dict[Any, tuple[float, float]] = {}
        self.variables = {
            rv.name: self._variable(rv, np.shape(self._start[rv.name])) for rv in model.free_RVs
        }

        terms = terms_of(model, self._written)
        for rv, rows in zip(observed, self.data, strict=True):
            if not rows.size:
                del terms[rv.name]
            if rv.name == one_more:
                terms[f"one more {rv.name}"] = self._one_more(rv, rows.shape)
        self._names = list(terms)
        graphs = lowered(list(terms.values()))
        # A potential such as `y[y > a]` has no entries that are the same from point to point.
        resized = dependents(graphs, self.values.values()).resized if model.potentials else ()
        self.written_terms = stabilised([graph.sum() if graph in resized else graph for graph in graphs])
        """`terms`, with their constants as narrow as the model has them."""
        free = [
            name for name in self._start if name not in self.transforms and not self.variables[name].discrete
        ]
        start = {name: np.ones(each.shape) for name, each in self.variables.items()} | self._start
        if covariances := covariances_among(free, self.values, self.written_terms, start):
            self._lay_out(
                self.transforms | {k: PositiveDefinite(self.variables[k].shape[-1]) for k in covariances}
            )

    def _lay_out(self, transforms: dict[str, Any]) -> None:
        """Each transform's range is the support of its variable."""
        self.transforms = transforms
        self.space = Parametrisation(
            self.model, {self.model[name]: each for name, each in transforms.items()}
        )
        self._start = self.space.constrain(flat(self.space.start()))

    @cached_property
    def terms(self) -> dict[str, Any]:
        """The log density, not summed, of each free or observed variable and of each potential."""
        return dict(zip(self._names, widened(self.written_terms), strict=True))

    def in_values(self, graphs: Sequence[Any]) -> list[Any]:
        """Graphs of the model's variables, as graphs of `values`."""
        return plain(replace_rvs_by_values(graphs, rvs_to_values=self._written)) if graphs else []

    def data_of(self, name: str) -> Array:
        return self.data[self.model.observed_RVs.index(self.model[name])]

    def round_trips(self) -> dict[str, Any]:
        trips = [round_trip(self.model[name], transform) for name, transform in self.transforms.items()]
        return dict(zip(self.transforms, self.in_values(trips), strict=True))

    def _at_start(self, graph: Any) -> Any:
        inputs = [self.values[name] for name in self._start]
        return numpy_function(inputs, self.in_values([graph]))(*self._start.values())[0]

    def _distribution(self, rv: Any) -> Any:
        """The variable on plain tensors. With `pymc.dims`, its parents are then their values."""
        return self.given_parents(rv) if has_dims(rv) else rv

    def given_parents(self, rv: Any) -> Any:
        """With values in place of its parents, which `pm.logp` might otherwise copy and draw afresh."""
        parents = {parent: value for parent, value in self._written.items() if parent is not rv}
        return unscaled(lowered([clone_replace(rv, parents)])[0])

    def _variable(self, rv: Any, shape: tuple[int, ...]) -> Variable:
        bounds = (
            bounds_of(self._distribution(rv), self._bounds, self._at_start) if is_discrete(rv) else UNBOUNDED
        )
        is_free = rv in self.model.free_RVs
        self._bounds[rv] = self._bounds[self.values[rv.name]] = bounds
        labels, fixed = (labels_of(self.model, rv.name), self._fixed(rv.name)) if is_free else (None, ())
        return Variable(shape, is_discrete(rv), bounds, labels, fixed)

    def _fixed(self, name: str) -> tuple[int, ...]:
        block, start = self.space.blocks[name], self._start[name]
        if block.stop - block.start == np.size(start):
            return ()
        moved = self.space.constrain(flat(self.space.start()) + np.sin(1.0 + np.arange(self.space.dim)) / 10)
        return tuple(
            np.flatnonzero(np.isin(start, (0, 1)) & np.isclose(moved[name], start, 0, 1e-14)).tolist()
        )

    def _one_more(self, rv: Any, data_shape: tuple[int, ...]) -> Any:
        single = self.given_parents(rv)
        shape = data_shape[len(data_shape) - getattr(single.owner.op, "ndim_supp", 0) :]
        value = placeholder(pt.TensorType(rv.dtype, shape)(rv.name))
        ones = (1,) * (len(data_shape) - len(shape))
        try:
            # Resizing a CustomDist brings its parents back.
            single = self.given_parents(change_dist_size(single, ones)) if ones else single
            term = pm.logp(single, pt.shape_padleft(value.astype(rv.dtype), len(ones)), warn_rvs=False)
            (term,) = self.in_values([without_draws(term)])
            evaluate = numpy_function([*self.values.values(), value], [term])
            is_shared = evaluate(*self._start.values(), np.ones(shape))[0].size == 1
        except (ValueError, AssertionError):
            is_shared = False
        if not is_shared:
            raise own_parameters(rv.name, [rv], self.model)
        self.values[rv.name] = value
        self.variables[rv.name] = self._variable(rv, shape)
        return term


def own_parameters(name: str, parameters: Sequence[Any], model: Any) -> ValueError:
    used = set(ancestors(parameters))
    inputs = ", ".join(f"{each.name}=..." for each in model.data_vars if each in used and each.ndim)
    return ValueError(
        f"each observation of {name} has parameters of its own, so one more is not defined; "
        + (f"give new inputs, as in predictive({inputs}), or " if inputs else "")
        + "add the new data to the model as an unobserved variable, and name that in the claim"
    )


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
            if not was_rounded(held):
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
        margins = [margin for node in nodes for margin in margins_of(node)]
        return Batched(list(self._values.values()), margins) if margins else None
