"""A PyMC model's log density with no Jacobian, as a function of one vector.

A sampler's transform puts the edge of a range at infinity, where no search can arrive. So a variable keeps
its own scale, within bounds, wherever its range can be written as a box. A simplex, an ordering and a range
that moves with other variables get coordinates in which they are boxes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.transforms import Ordered
from pymc.logprob.transforms import SimplexTransform, Transform
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import clone_replace, rewrite_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle, Elemwise

from conjucheck.factor_graph.model import NoTarget, continuous_model, gradient_of, support_transforms
from conjucheck.factor_graph.numpy_backend import numpy_function
from conjucheck.factor_graph.parametrisation import Parametrisation, flat, summed
from conjucheck.factor_graph.rewrites import has_dims, lowered, placeholder, plain, with_dims
from conjucheck_arguments import Array


class Objective:
    """The graphs are built once and read `pm.Data` at each call, so a path of priors can share them."""

    def __init__(self, model: pm.Model) -> None:
        model = continuous_model(model, "find_map")
        coordinates = {rv: _coordinates(model, rv, each) for rv, each in support_transforms(model).items()}
        self._space = space = Parametrisation(model, {rv: each.transform for rv, each in coordinates.items()})
        self.blocks = space.blocks
        bounds = [pt.as_tensor(bound) for each in coordinates.values() for bound in (each.lower, each.upper)]
        self._bounds = numpy_function(space.values, space.in_values(bounds))

        terms = [space.log_density(jacobian=False)]
        # Shares are the same at any total weight, so this term picks a total and leaves the mode alone.
        self._stiffness = pytensor.shared(np.float64(1.0))
        is_simplex = [isinstance(each.transform, _Shares) for each in coordinates.values()]
        weights = list(compress(space.values, is_simplex))
        terms += [-self._stiffness * (weight.sum(axis=-1) - 1) ** 2 for weight in weights]
        self._differentiate(space.values, _stabilised(summed(terms)))
        if weights:
            self._match_stiffness()

    def _differentiate(self, inputs: list[TensorVariable], logp: TensorVariable) -> None:
        gradient = gradient_of(logp, inputs)
        self._evaluate = numpy_function(inputs, [logp, *gradient])
        directions = [variable.type() for variable in inputs]
        slope = summed([g * d for g, d in zip(gradient, directions, strict=True)])
        try:
            second = gradient_of(-slope, inputs)
            self._curvature = numpy_function([*inputs, *directions], second)
        except NoTarget:
            self._curvature = self._differenced_curvature

    def _differenced_curvature(self, *parts: Array) -> list[Array]:
        """For the few special functions that PyTensor can differentiate only once."""
        x, direction = np.split(flat(parts), 2)
        length = 1e-6 * (np.abs(x[direction != 0]).min() or 1.0) / np.abs(direction).max()
        return self._space.split((self(x)[1] - self(x + length * direction)[1]) / length)

    def _match_stiffness(self) -> None:
        """A total held much more loosely than the data holds the shares would look like a flat direction."""
        x = self.start()
        zigzag = x * (-1.0) ** np.arange(len(x))
        self._stiffness.set_value(np.fmax(1.0, abs(zigzag @ self.curvature(x, zigzag))))

    def __call__(self, x: Array) -> tuple[float, Array]:
        """The log density and its gradient."""
        logp, *gradient = self._evaluate(*self._space.split(x))
        return float(logp), flat(gradient)

    def curvature(self, x: Array, direction: Array) -> Array:
        """The Hessian of minus the log density, times `direction`."""
        return flat(self._curvature(*self._space.split(x), *self._space.split(direction)))

    def start(self) -> Array:
        return flat(self._space.start())

    def bounds(self) -> tuple[Array, Array]:
        """The least and the greatest value of each coordinate."""
        found = self._bounds(*self._space.start())
        lower, upper = (flat(list(map(np.broadcast_to, found[i::2], self._space.shapes))) for i in (0, 1))
        return lower, upper

    def variables(self, x: Array) -> dict[str, Any]:
        """The model's own variables at the coordinates `x`."""
        return {name: np.array(value)[()] for name, value in self._space.constrain(x).items()}

    def name(self, chosen: np.ndarray) -> str:
        """The variables that the chosen coordinates belong to."""
        return ", ".join(name for name, block in self.blocks.items() if np.any(chosen[block]))


def _stabilised(logp: TensorVariable) -> TensorVariable:
    """A copy in which terms such as log(1 − sigmoid) stay finite."""
    # On PyMC 5, rewrite_pregrad changes that term's form before the rule that knows it has run.
    return rewrite_pregrad(rewrite_graph(clone_replace(logp), include=("stabilize",)))


@dataclass(frozen=True)
class _Coordinates:
    """`transform.backward` turns coordinates between `lower` and `upper` into the variable."""

    transform: Transform | None = None
    lower: Any = -np.inf
    upper: Any = np.inf


class _WithoutJacobian(Transform):
    """PyMC builds the Jacobian term even where it is told to leave it out."""

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return pt.zeros_like(value.sum(axis=-1) if self.ndim_supp else value)


class _Fraction(_WithoutJacobian):
    """How far a value lies into a range that moves with other variables, or from its one finite end."""

    name = "fraction"
    ndim_supp = 0

    def __init__(self, transform: Transform) -> None:
        self.transform = transform

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        origin, span = self._frame(inputs)
        return (value - origin) / span

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        origin, span = self._frame(inputs)
        return origin + span * value

    def _frame(self, inputs: Sequence[TensorVariable]) -> tuple[TensorVariable, TensorVariable]:
        lower, upper = _range(self.transform, inputs)
        span = pt.where(pt.isinf(lower), -1.0, pt.where(pt.isinf(upper), 1.0, upper - lower))
        return pt.where(pt.isinf(lower), upper, lower), span


class _Shares(_WithoutJacobian):
    """A point of the simplex as the shares of non-negative weights, any of which may be 0."""

    name = "shares"
    ndim_supp = 1

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return pt.as_tensor(value).copy()

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return value / value.sum(axis=-1, keepdims=True)


class _Increments(_WithoutJacobian):
    """An ordered vector as its least entry and the gaps above it, any of which may be 0."""

    name = "increments"
    ndim_supp = 1

    def __init__(self, ascending: bool) -> None:
        self.order = slice(None, None, 1 if ascending else -1)

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        rising = value[..., self.order]
        return pt.concatenate([rising[..., :1], pt.diff(rising)], axis=-1)

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return pt.cumsum(value, axis=-1)[..., self.order]


def _coordinates(model: pm.Model, rv: TensorVariable, transform: Transform | None) -> _Coordinates:
    """The box and the transform for a variable whose support is the range of `transform`."""
    if isinstance(transform, SimplexTransform):
        return _Coordinates(_Shares(), lower=0.0)
    if isinstance(transform, Ordered):
        is_least = pt.eq(pt.arange(rv.shape[-1]), 0)
        lower = pt.where(is_least, 0.0 if transform.positive else -np.inf, 0.0)
        return _Coordinates(_Increments(transform.ascending), lower)
    if transform is None or not _is_elementwise(transform, rv):
        return _Coordinates(transform)
    ends = _range(transform, rv.owner.inputs, has_dims(rv))
    if set(model.free_RVs).isdisjoint(ancestors(ends)):
        is_periodic = np.isnan(numpy_function([], ends)()[0]).any()
        return _Coordinates(transform) if is_periodic else _Coordinates(None, *ends)
    space = Parametrisation(model)
    if np.isinf(flat(numpy_function(space.values, space.in_values(ends))(*space.start()))).all():
        return _Coordinates()
    return _Coordinates(_Fraction(transform), 0.0, pt.where(pt.isinf(ends[1] - ends[0]), np.inf, 1.0))


def _is_elementwise(transform: Transform, rv: TensorVariable) -> bool:
    value = transform.forward(rv, *rv.owner.inputs).type()
    plain_value = placeholder(value)
    nodes = toposort(plain([transform.backward(value, *rv.owner.inputs)], {value: plain_value}))
    moving = (node for node in nodes if plain_value in ancestors(node.inputs))
    return all(isinstance(node.op, Elemwise | DimShuffle) for node in moving)


def _range(
    transform: Transform, inputs: Sequence[TensorVariable], takes_dims: bool = False
) -> list[TensorVariable]:
    """The least and greatest values of an elementwise transform, which it reaches at infinity."""
    limits = map(with_dims if takes_dims else pt.as_tensor, np.array([-np.inf, np.inf]))
    ends = lowered([transform.backward(limit, *inputs) for limit in limits])
    rising = ends[0] <= ends[1]
    return [pt.where(rising, *ends), pt.where(rising, *ends[::-1])]
