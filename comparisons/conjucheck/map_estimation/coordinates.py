"""The coordinates in which each variable is optimised.

A sampler's transform puts the edge of a range at infinity, where no search can arrive. So a variable keeps
its own scale, within bounds, wherever its range can be written as a box.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.transforms import Ordered
from pymc.logprob.transforms import SimplexTransform, Transform
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.elemwise import DimShuffle, Elemwise

from conjucheck.factor_graph.graphs import numpy_function
from conjucheck.factor_graph.model import support_transforms
from conjucheck.factor_graph.parametrisation import Parametrisation, flat
from conjucheck.factor_graph.rewrites import has_dims, lowered, placeholder, plain, with_dims


@dataclass(frozen=True)
class Coordinates:
    """`transform.backward` turns coordinates between `lower` and `upper` into the variable."""

    transform: Transform | None = None
    lower: Any = -np.inf
    upper: Any = np.inf


class _WithoutJacobian(Transform):
    """PyMC builds the Jacobian term even where it is told to leave it out."""

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.zeros_like(value.sum(axis=-1) if self.ndim_supp else value)


class Fraction(_WithoutJacobian):
    """How far a value lies into a range that moves with other variables, or from its one finite end."""

    name = "fraction"
    ndim_supp = 0

    def __init__(self, transform: Transform) -> None:
        self.transform = transform

    def forward(self, value: Any, *inputs: Any) -> Any:
        origin, span = self._frame(inputs)
        return (value - origin) / span

    def backward(self, value: Any, *inputs: Any) -> Any:
        origin, span = self._frame(inputs)
        return origin + span * value

    def _frame(self, inputs: Any) -> tuple[Any, Any]:
        lower, upper = _range(self.transform, inputs)
        span = pt.where(pt.isinf(lower), -1.0, pt.where(pt.isinf(upper), 1.0, upper - lower))
        return pt.where(pt.isinf(lower), upper, lower), span


class Shares(_WithoutJacobian):
    """A point of the simplex as the shares of non-negative weights, any of which may be 0."""

    name = "shares"
    ndim_supp = 1

    def forward(self, value: Any, *inputs: Any) -> Any:
        return pt.as_tensor(value).copy()

    def backward(self, value: Any, *inputs: Any) -> Any:
        return value / value.sum(axis=-1, keepdims=True)


class Increments(_WithoutJacobian):
    """An ordered vector as its least entry and the gaps above it, any of which may be 0."""

    name = "increments"
    ndim_supp = 1

    def __init__(self, ascending: bool) -> None:
        self.order = slice(None, None, 1 if ascending else -1)

    def forward(self, value: Any, *inputs: Any) -> Any:
        rising = value[..., self.order]
        return pt.concatenate([rising[..., :1], pt.diff(rising)], axis=-1)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return pt.cumsum(value, axis=-1)[..., self.order]


def coordinates_of(model: Any) -> dict[Any, Coordinates]:
    return {rv: _coordinates(model, rv, transform) for rv, transform in support_transforms(model).items()}


def _coordinates(model: Any, rv: Any, transform: Transform | None) -> Coordinates:
    if isinstance(transform, SimplexTransform):
        return Coordinates(Shares(), lower=0.0)
    if isinstance(transform, Ordered):
        is_least = pt.eq(pt.arange(rv.shape[-1]), 0)
        lower = pt.where(is_least, 0.0 if transform.positive else -np.inf, 0.0)
        return Coordinates(Increments(transform.ascending), lower)
    if transform is None or not _is_elementwise(transform, rv):
        return Coordinates(transform)
    ends = _range(transform, rv.owner.inputs, has_dims(rv))
    if set(model.free_RVs).isdisjoint(ancestors(ends)):
        is_periodic = np.isnan(numpy_function([], ends)()[0]).any()
        return Coordinates(transform) if is_periodic else Coordinates(None, *ends)
    space = Parametrisation(model)
    if np.isinf(flat(numpy_function(space.values, space.in_values(ends))(*space.start()))).all():
        return Coordinates()
    return Coordinates(Fraction(transform), 0.0, pt.where(pt.isinf(ends[1] - ends[0]), np.inf, 1.0))


def _is_elementwise(transform: Transform, rv: Any) -> bool:
    value = transform.forward(rv, *rv.owner.inputs).type()
    plain_value = placeholder(value)
    nodes = toposort(plain([transform.backward(value, *rv.owner.inputs)], {value: plain_value}))
    moving = (node for node in nodes if plain_value in ancestors(node.inputs))
    return all(isinstance(node.op, Elemwise | DimShuffle) for node in moving)


def _range(transform: Transform, inputs: Any, takes_dims: bool = False) -> list[Any]:
    """The least and greatest values of an elementwise transform, which it reaches at infinity."""
    limits = map(with_dims if takes_dims else pt.as_tensor, np.array([-np.inf, np.inf]))
    ends = lowered([transform.backward(limit, *inputs) for limit in limits])
    rising = ends[0] <= ends[1]
    return [pt.where(rising, *ends), pt.where(rising, *ends[::-1])]
