"""The two C functions that nutpie calls: a log density with its gradient, and a copy of the position."""

import ctypes
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
import pytensor
from numba.types import CPointer, float64, int64, uint64
from numpy.typing import ArrayLike
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.mode import get_mode
from pytensor.graph.replace import clone_replace

from conjucheck.nuts.fingerprint import fingerprint
from conjucheck.nuts.native import Native, native
from conjucheck.nuts.separation import SeparatedDensity
from conjucheck.pymc_bridge.graphs import numpy_function
from conjucheck_arguments import Array

_VECTOR = CPointer(float64)
_C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)
# nutpie treats a positive status as a divergence, and goes on.
_NOT_FINITE = 4


def compile_density(density: SeparatedDensity) -> Native:
    """status = f(dim, position, gradient out, logp out, data)"""
    key = fingerprint([density.position, density.data], [density.logp])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", numba.NumbaWarning)
        signature = int64(uint64, _VECTOR, _VECTOR, _VECTOR, _VECTOR)
        return native(key, signature, partial(_callback, density), partial(_agrees_with_graph, density))


def from_python(density: SeparatedDensity, address: int) -> Callable[[ArrayLike], tuple[float, Array]]:
    """The C function at `address`, as position -> (logp, gradient)."""
    function, data, (dim,) = _C_FUNCTION(address), density.packed.ctypes, density.position.type.shape

    def call(position: ArrayLike) -> tuple[float, Array]:
        cells = np.full(2 * dim + 1, np.nan)
        cells[:dim] = position
        start, stride = cells.ctypes.data, dim * cells.itemsize
        function(dim, start, start + stride, start + 2 * stride, data.data)
        return float(cells[-1]), cells[dim:-1]

    return call


def _agrees_with_graph(density: SeparatedDensity, address: int) -> bool:
    position = np.random.default_rng(0).uniform(-0.5, 0.5, density.position.type.shape)
    evaluate = numpy_function([density.position, density.data], _with_gradient(density))
    pairs = zip(from_python(density, address)(position), evaluate(position, density.packed), strict=True)
    return all(np.abs(found - right).max() <= 1e-7 * np.abs(right).max() for found, right in pairs)


def _with_gradient(density: SeparatedDensity) -> list[Any]:
    # Rewrites work in place, and the graph may be needed again.
    logp = rewrite_pregrad(clone_replace(density.logp))
    return [logp, pytensor.grad(logp, density.position, disconnected_inputs="ignore")]


def _callback(density: SeparatedDensity) -> Callable[..., int]:
    inputs, outputs = [density.position, density.data], _with_gradient(density)
    # As under PyMC's check_bounds=False: the transforms keep parameters in range, and checks compile slowly.
    mode = get_mode("NUMBA").including("local_remove_check_parameter")
    inner = pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore").vm.jit_fn
    data_size = len(density.packed)

    def callback(dim: Any, position: Any, gradient_out: Any, logp_out: Any, data: Any) -> int:
        try:
            value, gradient = inner(numba.carray(position, dim), numba.carray(data, data_size))
        except Exception:
            logp_out[0] = np.nan
            return _NOT_FINITE
        logp_out[0] = value.item()
        total = logp_out[0]
        for i in range(dim):
            gradient_out[i] = gradient[i]
            total += gradient[i]
        return 0 if np.isfinite(total) else _NOT_FINITE

    return callback


def compile_copy() -> Native:
    def copy(dim: Any, size: Any, position: Any, out: Any, data: Any) -> int:
        for i in range(dim):
            out[i] = position[i]
        return 0

    return native("copy", int64(uint64, uint64, _VECTOR, _VECTOR, _VECTOR), lambda: copy)
