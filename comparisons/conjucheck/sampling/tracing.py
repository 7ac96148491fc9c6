"""Lets JAX trace and differentiate a compiled density, which it then calls back on the CPU."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

Density = Callable[[Any], tuple[Any, Any]]


def is_traced(x: Any) -> bool:
    return (
        type(x) is not np.ndarray and "jax" in sys.modules and isinstance(x, sys.modules["jax"].core.Tracer)
    )


def value_and_gradient(density: Density, x: Any) -> tuple[Any, Any]:
    """JAX refuses to differentiate these."""
    # `jax.pure_callback` copies to and from a device, which costs many times what most densities do.
    call_back = import_module("jax.experimental.buffer_callback").buffer_callback

    def on_host(context: Any, outputs: Any, position: Any) -> None:
        for output, found in zip(outputs, density(np.asarray(position)), strict=True):
            np.asarray(output)[...] = found

    likes = tuple(sys.modules["jax"].ShapeDtypeStruct(shape, x.dtype) for shape in (x.shape[:-1], x.shape))
    return call_back(on_host, likes, vmap_method="expand_dims")(x)


def value(density: Density, x: Any) -> Any:
    """This has a first derivative."""

    def with_slope(positions: Any, tangents: Any) -> tuple[Any, Any]:
        found, gradient = value_and_gradient(density, *positions)
        return found, (gradient * tangents[0]).sum(axis=-1)

    function = sys.modules["jax"].custom_jvp(lambda position: value_and_gradient(density, position)[0])
    function.defjvp(with_slope)
    return function(x)
