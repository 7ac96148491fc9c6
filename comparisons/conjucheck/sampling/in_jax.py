"""A density for JAX, in two ways: JAX calls the compiled code back, or PyMC translates the graph.

The first serves any model and counts its evaluations, but has one derivative only. JAX is optional.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph

from conjucheck.sampling.separation import SeparatedDensity


def translated(density: SeparatedDensity) -> Callable[[Any], Any]:
    """The log density as a pure JAX function of positions (..., dim), with −inf in place of NaN."""
    try:
        jnp = import_module("jax.numpy")
    except ImportError:
        raise ImportError("to_jax needs JAX, which is not installed: pip install jax") from None
    logp = clone_replace(density.logp, {density.data: pt.constant(density.packed)})
    # The translation drops the checks of parameters, which would leave a density outside the support.
    logp = rewrite_graph(logp, (), in2out(local_check_parameter_to_ninf_switch), clone=False)
    try:
        function = import_module("pymc.sampling.jax").get_jaxified_graph([density.position], [logp])
    except NotImplementedError as error:
        raise ValueError(
            f"PyMC cannot translate this model to JAX ({error}). Use `logp`, which JAX can call back"
        ) from None
    shape = density.start.shape

    def log_density(x: Any) -> Any:
        x = jnp.asarray(x, dtype=float)
        if x.shape[-1:] != shape:
            raise ValueError(f"x must have shape (..., {shape[0]}), but it has shape {x.shape}")
        found = jnp.vectorize(lambda position: function(position)[0], signature="(d)->()")(x)
        return jnp.where(jnp.isnan(found), -jnp.inf, found)

    return log_density


def is_traced(x: Any) -> bool:
    """Whether `x` is one of JAX's traced arrays. JAX is never imported for it."""
    return (
        type(x) is not np.ndarray and "jax" in sys.modules and isinstance(x, sys.modules["jax"].core.Tracer)
    )


def called_back_with_gradient(density: Callable, x: Any) -> tuple[Any, Any]:
    """JAX calls the compiled density back on the CPU. It refuses to differentiate the results."""
    # `jax.pure_callback` copies to and from a device, which costs many times what most densities do.
    call_back = import_module("jax.experimental.buffer_callback").buffer_callback

    def on_host(context: Any, outputs: Any, position: Any) -> None:
        for output, found in zip(outputs, density(np.asarray(position)), strict=True):
            np.asarray(output)[...] = found

    likes = tuple(sys.modules["jax"].ShapeDtypeStruct(shape, x.dtype) for shape in (x.shape[:-1], x.shape))
    return call_back(on_host, likes, vmap_method="expand_dims")(x)


def called_back(density: Callable, x: Any) -> Any:
    """The log density alone, with its gradient as the derivative that JAX uses."""

    def with_derivative(positions: Any, tangents: Any) -> tuple[Any, Any]:
        found, gradient = called_back_with_gradient(density, *positions)
        return found, (gradient * tangents[0]).sum(axis=-1)

    function = sys.modules["jax"].custom_jvp(lambda position: called_back_with_gradient(density, position)[0])
    function.defjvp(with_derivative)
    return function(x)
