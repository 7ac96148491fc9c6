"""The two C functions that nutpie calls: a log density with its gradient, and a copy of the position."""

import warnings
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import pytensor
from numba.types import CPointer, float64, int64, uint64
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.mode import get_mode

from conjucheck.sampling.density import Density
from conjucheck.sampling.fingerprint import fingerprint
from conjucheck.sampling.native import Native, native

_VECTOR = CPointer(float64)
# nutpie treats a positive status as a divergence, and goes on.
_NOT_FINITE = 4


def compile_density(density: Density) -> Native:
    """status = f(dim, position, gradient out, logp out, data)"""
    key = fingerprint([density.position, density.data], [density.logp])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", numba.NumbaWarning)
        return native(key, int64(uint64, _VECTOR, _VECTOR, _VECTOR, _VECTOR), lambda: _callback(density))


def _callback(density: Density) -> Callable[..., int]:
    logp = rewrite_pregrad(density.logp)
    outputs = [logp, pytensor.grad(logp, density.position, disconnected_inputs="ignore")]
    inputs = [density.position, density.data]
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
