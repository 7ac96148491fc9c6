"""Lets JAX trace and differentiate a compiled density, which it then calls back."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np


def is_traced(x: Any) -> bool:
    return type(x) is not np.ndarray and "jax" in sys.modules and isinstance(x, sys.modules["jax"].core.Tracer)


def traced(value_and_gradient: Callable[[Any], tuple[Any, Any]], x: Any) -> tuple[Any, Any]:
    """The value has a derivative. The gradient has none, so a method that needs a Hessian raises."""
    jax = sys.modules["jax"]

    def on_host(position: Any) -> Any:
        value, gradient = value_and_gradient(np.asarray(position))
        return np.concatenate([np.asarray(value)[..., None], gradient], axis=-1, dtype=position.dtype)

    def both(position: Any) -> tuple[Any, Any]:
        like = jax.ShapeDtypeStruct((*position.shape[:-1], position.shape[-1] + 1), position.dtype)
        found = jax.pure_callback(on_host, like, position, vmap_method="expand_dims")
        return found[..., 0], found[..., 1:]

    @jax.custom_jvp
    def value(position: Any) -> Any:
        return both(position)[0]

    @value.defjvp
    def with_slope(positions: Any, tangents: Any) -> tuple[Any, Any]:
        found, gradient = both(*positions)
        return found, (gradient * tangents[0]).sum(axis=-1)

    return value(x), both(x)[1]
