"""The coordinates in which each variable is optimised.

A sampler's transform puts the edge of a range at infinity, where no search can arrive. So a variable keeps
its own scale, within bounds, wherever its range can be written as a box.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.transforms import LogExpM1, Ordered, _default_transform
from pymc.logprob.transforms import (
    IntervalTransform,
    LogOddsTransform,
    LogTransform,
    SimplexTransform,
    Transform,
)
from pytensor.graph.traversal import ancestors

from conjucheck_models.support.transforms import Above, Standardised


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

    def __init__(self, interval: IntervalTransform) -> None:
        self.interval = interval

    def forward(self, value: Any, *inputs: Any) -> Any:
        origin, span = self._frame(inputs)
        return (value - origin) / span

    def backward(self, value: Any, *inputs: Any) -> Any:
        origin, span = self._frame(inputs)
        return origin + span * value

    def _frame(self, inputs: Any) -> tuple[Any, Any]:
        lower, upper = self.interval.get_a_and_b(inputs)[:2]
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


def coordinates_of(variable: Any, transform: Transform | None, free: Collection[Any]) -> Coordinates:
    # Switching a transform off does not widen the support.
    transform = transform or _default_transform(variable.owner.op, variable)
    match transform:
        case Standardised():
            return Coordinates()
        case Above():
            return Coordinates(lower=transform.bound)
        case LogTransform() | LogExpM1():
            return Coordinates(lower=0.0)
        case LogOddsTransform():
            return Coordinates(lower=0.0, upper=1.0)
        case SimplexTransform():
            return Coordinates(Shares(), lower=0.0)
        case Ordered():
            is_least = pt.eq(pt.arange(variable.shape[-1]), 0)
            lower = pt.where(is_least, 0.0 if transform.positive else -np.inf, 0.0)
            return Coordinates(Increments(transform.ascending), lower)
        case IntervalTransform():
            bounds = [pt.as_tensor(bound) for bound in transform.get_a_and_b(variable.owner.inputs)[:2]]
            if set(free).isdisjoint(ancestors(bounds)):
                return Coordinates(None, *bounds)
            return Coordinates(
                Fraction(transform), 0.0, pt.where(pt.isinf(bounds[1] - bounds[0]), np.inf, 1.0)
            )
    return Coordinates(transform)
