"""The way in for every PyMC model: what is refused here is refused by every call."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import IntervalTransform
from pytensor.gradient import NullTypeGradError
from pytensor.graph.utils import MethodNotDefined

from conjucheck.factor_graph.random_parts import refuse_random_parts
from conjucheck.factor_graph.rewrites import has_dims
from conjucheck_arguments import Array


class NoTarget(ValueError):
    """The model has a discrete variable or no gradient, so it is no smooth density on one vector."""


def checked_model(model: Any) -> Any:
    if not isinstance(model, pm.Model):
        raise ValueError(f"model must be a pm.Model, but it is of type {type(model).__name__}")
    if not model.free_RVs:
        raise ValueError("model has no free variables: with no unobserved variable, it has no posterior")
    refuse_random_parts(model)
    return model


def is_discrete(rv: Any) -> bool:
    return not rv.dtype.startswith("float")


def continuous_model(model: Any, purpose: str) -> Any:
    model = checked_model(model)
    if discrete := [rv.name for rv in model.free_RVs if is_discrete(rv)]:
        raise NoTarget(
            f"{purpose} needs a model with continuous variables only, but {', '.join(discrete)} is discrete. "
            "Sum it out, or fix its value with pm.do"
        )
    return model


def gradient_of(logp: Any, values: Any) -> Any:
    try:
        return pt.grad(logp, values, disconnected_inputs="ignore")
    except (MethodNotDefined, NotImplementedError, NullTypeGradError) as error:
        raise NoTarget(f"model must have a gradient, but PyTensor found none ({error})") from None


def support_transforms(model: Any) -> dict[Any, Any]:
    """For each free variable, the transform whose range is its support, or None if that is unbounded.

    A log density alone knows nothing of an ordering or a simplex, and switching a transform off does not
    widen the support.
    """
    return {rv: model.rvs_to_transforms[rv] or _default_transform(rv.owner.op, rv) for rv in model.free_RVs}


def round_trip(rv: Any, transform: Any) -> Any:
    """The variable, sent through its transform and back. Only a value in the transform's range returns."""
    position = transform.forward(rv, *rv.owner.inputs)
    if isinstance(transform, IntervalTransform) and not has_dims(rv):
        # The way back from a far bound would lose the digits of a small value.
        return pt.where(pt.isnan(position), np.nan, rv)
    return transform.backward(position, *rv.owner.inputs)


def comes_back(values: Array, trips: Array) -> np.ndarray:
    """For each row of entries."""
    return (
        np.abs(trips - values).max(axis=1, initial=0) <= 1e-4 * np.abs(values).max(axis=1, initial=0) + 1e-12
    )


def is_flat(rv: Any) -> bool:
    return isinstance(getattr(rv.owner.op, "core_op", rv.owner.op), (pm.Flat, pm.HalfFlat))
