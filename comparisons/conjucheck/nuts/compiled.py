"""The two C functions that nutpie calls: a log density with its gradient, and a copy of the position."""

import ctypes
import threading
import warnings
from collections.abc import Callable, Sequence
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

from conjucheck.nuts.fingerprint import fingerprint, name_in_process
from conjucheck.nuts.native import Native, WrongCode, native
from conjucheck.nuts.separation import SeparatedDensity
from conjucheck.pymc_bridge.graphs import numpy_function
from conjucheck.pymc_bridge.model import gradient_of
from conjucheck.pymc_bridge.parametrisation import flat
from conjucheck_arguments import Array

_VECTOR = CPointer(float64)
_C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)
# nutpie treats a positive status as a divergence, and goes on.
_NOT_FINITE = 4
_TEST_DISTANCES = (0.5, 0.5, 1e-3, 1e-6, *[3.0] * 16, *[30.0] * 16)


def compile_density(density: SeparatedDensity) -> Native:
    """status = f(dim, position, gradient out, logp out, data)"""
    if numba.config.DISABLE_JIT:
        return _interpreted(density)
    graph = [density.position, density.data], [density.logp]
    key = fingerprint(*graph)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", numba.NumbaWarning)
            warnings.filterwarnings("ignore", "Numba will use object mode")
            return native(
                key or name_in_process(*graph),
                int64(uint64, _VECTOR, _VECTOR, _VECTOR, _VECTOR),
                partial(_callback, density),
                partial(_agrees_with_graph, density),
                stored=key is not None,
            )
    except (numba.NumbaError, NotImplementedError, WrongCode) as error:
        cause = str(error).strip().partition("\n")[0]
        warnings.warn(f"the density is evaluated by NumPy, which is slow: {cause}", stacklevel=2)
        return _interpreted(density)


def _interpreted(density: SeparatedDensity) -> Native:
    """The same C function, calling back into Python."""
    evaluate, lock = _by_numpy(density), threading.Lock()

    def callback(dim: int, position: int, gradient_out: int, logp_out: int, data: int) -> int:
        with lock:
            value, gradient = evaluate(_numbers_at(position, dim).copy())
        _numbers_at(gradient_out, dim)[:], _numbers_at(logp_out, 1)[:] = gradient, value
        return 0 if np.isfinite(value + gradient.sum()) else _NOT_FINITE

    function = _C_FUNCTION(callback)
    return Native(ctypes.cast(function, ctypes.c_void_p).value or 0, function)


def _numbers_at(address: int, n: int) -> Array:
    return np.frombuffer((ctypes.c_double * n).from_address(address))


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


def _by_numpy(density: SeparatedDensity) -> Callable[[Array], Sequence[Array]]:
    function = numpy_function([density.position, density.data], _with_gradient(density))

    def evaluate(position: Array) -> Sequence[Array]:
        try:
            return function(position, density.packed)
        except Exception:  # as in the compiled code: nothing may be raised through C
            return np.array(np.nan), np.full_like(position, np.nan)

    return evaluate


def _agrees_with_graph(density: SeparatedDensity, address: int) -> bool:
    """At a point where the density is finite, and to within the graph's own rounding error there."""
    evaluate, rng = _by_numpy(density), np.random.default_rng(0)
    for distance in _TEST_DISTANCES:
        position = density.start + distance * rng.uniform(-1, 1, density.start.shape)
        if np.isfinite(flat(graph := evaluate(position))).all():
            parts: Any = zip(
                from_python(density, address)(position), graph, evaluate(position * (1 + 1e-14)), strict=True
            )
            return all(
                np.abs(found - right).max() <= 1e-7 * np.abs(right).max() + 100 * np.abs(beside - right).max()
                for found, right, beside in parts
            )
    raise WrongCode("it is not finite near the initial point, so compiled code cannot be tested")


def _with_gradient(density: SeparatedDensity) -> list[Any]:
    # Rewrites work in place, and the graph may be needed again.
    logp = rewrite_pregrad(clone_replace(density.logp))
    return [logp, gradient_of(logp, density.position)]


def _callback(density: SeparatedDensity) -> Callable[..., int]:
    inputs, outputs = [density.position, density.data], _with_gradient(density)
    mode = get_mode("NUMBA").including("local_check_parameter_to_ninf_switch")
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
