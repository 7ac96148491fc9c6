"""A distribution that SciPy lacks, evaluated through PyMC's own graphs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.op import RandomVariable

from conjucheck.pymc_bridge.batching import Batched, RandomDraws
from conjucheck.pymc_bridge.bounds import bounds_of
from conjucheck.pymc_bridge.graphs import is_generator, numpy_function
from conjucheck.pymc_bridge.model import is_discrete
from conjucheck.pymc_bridge.random_parts import random_parts
from conjucheck.pymc_bridge.rewrites import stabilised
from conjucheck_analytic.distributions.scalar import Scalar, Size
from conjucheck_analytic.distributions.scores import normal_scores
from conjucheck_analytic.factors.chain import Factor, Points
from conjucheck_arguments import Array

Parameters = Mapping[str, Array]


class GraphForm:
    """The graph of `rv`, with its `slots` as named arguments. `values` holds an example of each."""

    def __init__(self, rv: Any, title: str, slots: Mapping[Any, str], values: Mapping[Any, Any]) -> None:
        self.title, self.discrete = title, is_discrete(rv)
        self._shapes = {name: np.shape(values[graph]) for graph, name in slots.items()}
        # A parameter that was typed as a whole number must be free to move, when a slip is looked for.
        is_plain = isinstance(rv.owner.op, RandomVariable) and not self.discrete
        inputs = {x: pt.tensor(dtype="float64", shape=x.type.shape) if is_plain else x.type() for x in slots}
        self._inputs = list(inputs.values())
        self._rv = clone_replace(rv, inputs, rebuild_strict=not is_plain)
        example = {name: values[graph] for graph, name in slots.items()}
        try:
            self._draws = RandomDraws(self._inputs, [self._rv])
            self.shape = rv.type.shape
            if None in self.shape:
                self.shape = self.draws(1, np.random.default_rng(0), example).shape[1:]
            self._value = pt.tensor(dtype="int64" if self.discrete else "float64", shape=self.shape)
            logp = _without_draws(pm.logp(self._rv, self._value, warn_rvs=False))
        except (NotImplementedError, RuntimeError) as error:
            raise TypeError(f"{title}, for which PyMC has no density or no draws: {error}") from None
        if part := next(random_parts([logp]), None):
            raise TypeError(f"{title} with a random parameter, {part}; its parameters must be numbers")
        self._logp = Batched([self._value, *self._inputs], stabilised([logp]))
        self.entrywise = logp.ndim == rv.ndim
        ops = [node.op for node in toposort([self._rv]) if any(map(is_generator, node.inputs))]
        self.has_own_parameters = (
            self.entrywise and bool(slots) and is_generator(rv.owner.inputs[0]) and all(map(_is_scalar, ops))
        )
        """Whether each entry has one number for each parameter."""

    def _arguments(self, parameters: Parameters) -> list[Array]:
        return [_in_shape(parameters[name], shape)[None] for name, shape in self._shapes.items()]

    def draws(self, n: int, rng: np.random.Generator, parameters: Parameters) -> Array:
        return np.array(self._draws(n, rng, *self._arguments(parameters))[0], dtype=float)

    def logp(self, values: Array, parameters: Parameters) -> Array:
        return self._at(self._logp, values, parameters)

    def cdf(self, values: Array, parameters: Parameters) -> Array:
        return np.exp(self._at(self._logcdf, values, parameters))

    def _at(self, function: Batched, values: Array, parameters: Parameters) -> Array:
        if not len(values):
            return values
        return function(np.nan_to_num(values), *self._arguments(parameters))[0]

    @cached_property
    def _logcdf(self) -> Batched:
        try:
            logcdf = _without_draws(pm.logcdf(self._rv, self._value, warn_rvs=False))
            return Batched([self._value, *self._inputs], [logcdf])
        except NotImplementedError:
            raise self.no_scores() from None

    def no_scores(self) -> ValueError:
        return ValueError(
            f"draws cannot be held against {self.title}: PyMC has no distribution function for it"
        )

    def support(self, parameters: Parameters) -> tuple[Any, Any]:
        arguments = [x[0] for x in self._arguments(parameters)]
        if self.discrete:
            return bounds_of(self._rv, {}, lambda graph: numpy_function(self._inputs, [graph])(*arguments)[0])
        low, high = np.sort(self._ends(*arguments), axis=0)
        return np.where(low < -1e100, -np.inf, low), np.where(high > 1e100, np.inf, high)

    @cached_property
    def _ends(self) -> Callable[..., Any]:
        """The range of the transform that PyMC would sample it behind."""
        node, ends = self._rv.owner, [pt.constant(np.full(self.shape, far)) for far in (-1e300, 1e300)]
        if transform := _default_transform(node.op, self._rv):
            ends = [transform.backward(end, *node.inputs) for end in ends]
        return numpy_function(self._inputs, ends)

    def is_valid(self, parameters: Parameters) -> bool:
        try:
            logs = self.logp(self.draws(4, np.random.default_rng(0), parameters), parameters)
        except (ValueError, ArithmeticError):
            return False
        return bool((logs > -np.inf).any(axis=0).all())


def _without_draws(graph: Any) -> Any:
    """A draw may be there only to lend its shape."""
    if not any(random_parts([graph])):
        return graph
    return rewrite_graph(clone_replace(graph), ("ShapeOpt", "canonicalize"), clone=False)


def _is_scalar(op: Any) -> bool:
    op = getattr(op, "base_rv_op", op)
    return getattr(op, "ndim_supp", 1) == 0 and not any(getattr(op, "ndims_params", None) or [1])


def _in_shape(values: Array, shape: Size) -> Array:
    """Along an axis that the graph broadcasts, the values are all alike."""
    values = np.asarray(values)
    if values.ndim < len(shape):
        return np.broadcast_to(values, shape)
    return values[(0,) * (values.ndim - len(shape)) + tuple(map(slice, shape))]


@dataclass(frozen=True, eq=False, repr=False)
class Entries(Scalar):
    """Independent entries. With `alone` there is one, for which the whole form is evaluated."""

    form: GraphForm
    parameters: Parameters
    alone: bool = False

    @classmethod
    def of(cls, form: GraphForm, /, **parameters: Array) -> "Entries":
        return cls(form, parameters, bool(form.shape) and not any(map(np.ndim, parameters.values())))

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.form.discrete

    @property
    def shape(self) -> Size:
        return () if self.alone else self.form.shape

    def _own(self, values: Any) -> Any:
        return values[..., *(0,) * len(self.form.shape)] if self.alone and np.ndim(values) else values

    def _each(self, method: Callable[[Array, Parameters], Array], x: Array) -> Array:
        if self.alone:
            # The form's entries are all alike, so each takes another of the values.
            size = int(np.prod(self.form.shape))
            rows = np.resize(x, (-(-x.size // size), *self.form.shape))
            return method(rows, self.parameters).ravel()[: x.size].reshape(x.shape)
        full = np.broadcast_shapes(x.shape, self.shape)
        return method(np.broadcast_to(x, full).reshape(-1, *self.shape), self.parameters).reshape(full)

    @cached_property
    def _support(self) -> tuple[Any, Any]:
        if not self.form.is_valid(self.parameters):
            return np.nan, np.nan
        low, high = self.form.support(self.parameters)
        return self._own(low), self._own(high)

    def support(self) -> tuple[Any, Any]:
        return self._support

    def _logpdf(self, x: Array) -> Any:
        return self._each(self.form.logp, x)

    def _tail(self, x: Array, upper: bool) -> Any:
        below = self._each(self.form.cdf, x)
        return 1 - below if upper else below

    def _moments(self) -> tuple[Any, Any]:
        return np.nan, np.nan

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        n = int(np.prod(size[: len(size) - len(self.shape)]))
        return self._own(self.form.draws(n, rng, self.parameters)).reshape(size)

    def scores(self, values: Any, rng: np.random.Generator) -> Array:
        values = np.asarray(values, dtype=np.float64)
        return normal_scores(self, values, rng, scalar=not self.shape).reshape(len(values), -1)


class CoupledFactor(Factor):
    """Entries that depend on each other, as those of a random walk or a Markov chain do."""

    def __init__(self, form: GraphForm, parameters: Parameters) -> None:
        self._form, self._parameters = form, parameters
        self.shape, self.discrete = form.shape, form.discrete

    @property
    def valid(self) -> bool:
        return self._form.is_valid(self._parameters)

    def logpdf(self, values: Array, given: Points) -> Array:
        try:
            terms = self._form.logp(values, self._parameters)
        except IndexError:  # a label out of range
            rows = [self.logpdf(row[None], {}) for row in values] if len(values) > 1 else [[-np.inf]]
            return np.concatenate(rows)
        total = terms.sum(axis=tuple(range(1, terms.ndim)))
        return np.where(np.isnan(total), -np.inf, total)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return self._form.draws(n, rng, self._parameters) if n else np.zeros((0, *self.shape))

    def scores(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        raise self._form.no_scores()
