"""The way in for every PyMC model: what is refused here is refused by every call."""

from typing import Any

import pymc as pm
from pymc.distributions.transforms import _default_transform


def checked_model(model: Any) -> Any:
    if not isinstance(model, pm.Model):
        raise ValueError(f"model must be a pm.Model, but it is of type {type(model).__name__}")
    if not model.free_RVs:
        raise ValueError("model has no free variables: with no unobserved variable, it has no posterior")
    return model


def is_discrete(rv: Any) -> bool:
    return not rv.dtype.startswith("float")


def continuous_model(model: Any) -> Any:
    model = checked_model(model)
    if discrete := [rv.name for rv in model.free_RVs if is_discrete(rv)]:
        raise ValueError(
            f"model must have continuous variables only, but {', '.join(discrete)} is discrete. "
            "Sum it out, or fix its value with pm.do"
        )
    return model


def support_transforms(model: Any) -> dict[Any, Any]:
    """For each free variable, the transform whose range is its support, or None if that is unbounded.

    A log density alone knows nothing of an ordering or a simplex, and switching a transform off does not
    widen the support.
    """
    return {rv: model.rvs_to_transforms[rv] or _default_transform(rv.owner.op, rv) for rv in model.free_RVs}
