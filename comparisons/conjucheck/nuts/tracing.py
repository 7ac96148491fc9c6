"""Lets JAX trace and differentiate a compiled density, which it then calls back."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

Density = Callable[[Any], tuple[Any, Any]]


def is_traced(x: Any) -> bool:
    return (
        type(x) is not np.ndarray and "jax" in sys.modules and isinstance(x, sys.modules["jax"].core.Tracer)
    )


def value_and_gradient(density: Density, x: Any) -> tuple[Any, Any]:
    """JAX refuses to differentiate these."""
    jax = sys.modules["jax"]

    def on_host(position: Any) -> Any:
        found, gradient = density(np.asarray(position))
        return np.concatenate([np.asarray(found)[..., None], gradient], axis=-1, dtype=position.dtype)

    like = jax.ShapeDtypeStruct((*x.shape[:-1], x.shape[-1] + 1), x.dtype)
    both = jax.pure_callback(on_host, like, x, vmap_method="expand_dims")
    return both[..., 0], both[..., 1:]


def value(density: Density, x: Any) -> Any:
    """This has a first derivative."""

    def with_slope(positions: Any, tangents: Any) -> tuple[Any, Any]:
        found, gradient = value_and_gradient(density, *positions)
        return found, (gradient * tangents[0]).sum(axis=-1)

    function = sys.modules["jax"].custom_jvp(lambda position: value_and_gradient(density, position)[0])
    function.defjvp(with_slope)
    return function(x)
