"""A distribution that SciPy lacks, evaluated through PyMC's own graphs."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from warnings import catch_warnings

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import SimplexTransform
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.op import RandomVariable

from conjucheck.claims.named import OutOfRange
from conjucheck.factor_graph.batching import Batched, RandomDraws
from conjucheck.factor_graph.model import is_discrete, random_parts, without_draws
from conjucheck.factor_graph.numpy_backend import is_generator, numpy_function
from conjucheck.factor_graph.rewrites import stabilised
from conjucheck.factor_graph.supports import bounds_of
from conjucheck_analytic.distributions.base import Distribution, Size
from conjucheck_analytic.distributions.entrywise import Entrywise
from conjucheck_analytic.distributions.frozen import Frozen
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.distributions.tabulated import FromDensity
from conjucheck_arguments import Array

Parameters = Mapping[str, Array]

_LARGEST_COUNT = 2.0**53
_TRIAL_DRAWS = 4
_TABLE_DRAWS = 256
"""Enough to meet every mode that holds a few percent of the mass."""


class GraphForm:
    """The graph of `rv`, with its `slots` as named arguments. `values` holds an example of each.

    Building one raises whatever PyMC does if it has no draws or no density to give.
    """

    def __init__(self, rv: Any, title: str, slots: Mapping[Any, str], values: Mapping[Any, Any]) -> None:
        self.title, self.discrete = title, is_discrete(rv)
        self._shapes = {name: np.shape(values[graph]) for graph, name in slots.items()}
        is_plain = isinstance(rv.owner.op, RandomVariable)
        inputs = {x: _widest(x, self.discrete) if is_plain else x.type() for x in slots}
        self._inputs = list(inputs.values())
        self._rv = clone_replace(rv, inputs, rebuild_strict=not is_plain)
        self._example = example = {name: values[graph] for graph, name in slots.items()}
        self._draws = RandomDraws(self._inputs, [self._rv])
        self.has_loop = self._draws.has_loop
        try:
            self._drawn = drawn = self.draws(_TRIAL_DRAWS, np.random.default_rng(0), example)
        except (ValueError, ArithmeticError) as error:
            raise OutOfRange(f"{title}, whose parameters are out of range ({error})") from None
        self.shape = drawn.shape[1:]
        self.may_count = not self.discrete and bool(np.all(drawn % 1 == 0))
        """Whether its values may be whole numbers in spite of their type, as those of a rounded one are."""
        self._value = pt.tensor(dtype="int64" if self.discrete else "float64", shape=self.shape)
        logp = without_draws(pm.logp(self._rv, self._value, warn_rvs=False))
        if part := next(random_parts([logp]), None):
            raise NotImplementedError(f"it has a random parameter, {part}, where only numbers will do")
        self._logp = Batched([self._value, *self._inputs], stabilised([logp]))
        self.entrywise = self.logp(drawn, example).shape == drawn.shape
        ops = [node.op for node in toposort([self._rv]) if any(map(is_generator, node.inputs))]
        self.has_own_parameters = (
            self.entrywise and bool(slots) and is_generator(rv.owner.inputs[0]) and all(map(_is_scalar, ops))
        )
        """Whether each entry has one number for each parameter."""

    def _arguments(self, parameters: Parameters) -> list[Array]:
        return [_in_shape(parameters[name], shape)[None] for name, shape in self._shapes.items()]

    @np.errstate(all="ignore")
    def draws(self, n: int, rng: np.random.Generator, parameters: Parameters) -> Array:
        return np.array(self._draws(n, rng, *self._arguments(parameters))[0], dtype=float)

    def logp(self, values: Array, parameters: Parameters) -> Array:
        return self._at(self._logp, values, parameters)

    def cdf(self, values: Array, parameters: Parameters) -> Array:
        return np.exp(self._at(self._logcdf, values, parameters))

    def _at(self, function: Batched, values: Array, parameters: Parameters) -> Array:
        if not len(values):
            return values
        largest = _LARGEST_COUNT if self.discrete else np.inf
        return function(np.nan_to_num(values).clip(-largest, largest), *self._arguments(parameters))[0]

    @cached_property
    def _logcdf(self) -> Batched:
        logcdf = without_draws(pm.logcdf(self._rv, self._value, warn_rvs=False))
        return Batched([self._value, *self._inputs], [logcdf])

    @cached_property
    def has_cdf(self) -> bool:
        """PyMC has none for some families, and for others one that takes a single value at a time."""
        try:
            self.cdf(np.add.outer(np.arange(_TRIAL_DRAWS), self._drawn[0]), self._example)
        except (NotImplementedError, TypeError, ValueError):
            return False
        return True

    def no_scores(self, cause: str) -> ValueError:
        return ValueError(
            f"draws cannot be held against {self.title}: PyMC has no distribution function for it, "
            f"and {cause}"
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
        if self._transform:
            ends = [self._transform.backward(end, *node.inputs) for end in ends]
        return numpy_function(self._inputs, ends)

    @cached_property
    def _transform(self) -> Any:
        with catch_warnings(action="ignore"):  # that a mixture's parts have different transforms
            return _default_transform(self._rv.owner.op, self._rv)

    def allows(self, values: Array) -> NDArray[np.bool_]:
        """A density on a simplex may leave it to its transform to keep the entries positive."""
        is_simplex = isinstance(self._transform, SimplexTransform)
        return np.all(values >= 0, axis=tuple(range(1, values.ndim))) | (not is_simplex)

    def is_valid(self, parameters: Parameters) -> bool:
        try:
            logs = self.logp(self.draws(_TRIAL_DRAWS, np.random.default_rng(0), parameters), parameters)
        except (ValueError, ArithmeticError):
            return False
        return bool((logs > -np.inf).any(axis=0).all())


def _widest(parameter: Any, may_be_count: bool) -> Any:
    """PyMC 5 keeps 100 in a byte, where 100 + 100 overflows; and to find a slip, 100 may have to be 100.5."""
    is_count = may_be_count and is_discrete(parameter)
    return pt.tensor(dtype="int64" if is_count else "float64", shape=parameter.type.shape)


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
        if n > _TABLE_DRAWS and self.form.has_loop:
            # PyMC's rejection sampling takes milliseconds a draw.
            with suppress(ValueError):
                return self._with_cdf.ppf(rng.random(size))
        return self._own(self.form.draws(n, rng, self.parameters)).reshape(size)

    def to_normal(self, values: Any, rng: np.random.Generator) -> Array:
        return Frozen(self._with_cdf).to_normal(np.asarray(values, dtype=np.float64), rng)

    @cached_property
    def _with_cdf(self) -> Scalar:
        """The same distribution. Where PyMC's distribution function will not do, the density is added up."""
        if self.form.may_count and (counts := self._tabulated(discrete=True)):
            return counts
        if found := self if self.form.has_cdf else self._tabulated(self.discrete):
            return found
        raise self.form.no_scores("its density could not be added up to 1, as when it has an atom")

    def _tabulated(self, discrete: bool) -> Scalar | None:
        sample = self._draw((_TABLE_DRAWS, *self.shape), np.random.default_rng(0))
        if discrete and np.any(sample % 1):
            return None
        tables = [FromDensity(self._logpdf_of(at), sample[:, *at], discrete) for at in np.ndindex(self.shape)]
        if not all(table.holds_all_mass for table in tables):
            return None
        return Entrywise(Entrywise.of(tables).parts.reshape(self.shape)) if self.shape else tables[0]

    def _logpdf_of(self, index: Size) -> Callable[[Array], Array]:
        if index and self.form.has_own_parameters:
            return Entries.of(self.form, **{name: x[index] for name, x in self.parameters.items()})._logpdf
        return lambda x: self._logpdf(x.reshape(x.shape + (1,) * len(index)))[..., *index]


class Coupled(Distribution):
    """Entries that depend on each other, as those of a random walk or a Markov chain do."""

    def __init__(self, form: GraphForm, parameters: Parameters) -> None:
        self._form, self._parameters = form, parameters

    @property
    def shape(self) -> Size:
        return self._form.shape

    @property
    def valid(self) -> bool:
        return self._form.is_valid(self._parameters)

    def logpdf(self, values: Array) -> Array:
        try:
            terms = self._form.logp(values, self._parameters)
        except IndexError:  # a label out of range
            rows = [self.logpdf(row[None]) for row in values] if len(values) > 1 else [[-np.inf]]
            return np.concatenate(rows)
        total = terms.sum(axis=tuple(range(1, terms.ndim)))
        return np.where(self._form.allows(values) & ~np.isnan(total), total, -np.inf)

    def sample(self, size: Size, rng: np.random.Generator) -> Array:
        return self._form.draws(size[0], rng, self._parameters) if size[0] else np.zeros(size)

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        raise self._form.no_scores(
            "its entries depend on each other. Write it as a multivariate normal, or as a variable for each "
            "part, given the earlier ones"
        )
