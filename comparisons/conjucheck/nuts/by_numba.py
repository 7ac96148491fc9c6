"""Machine code from PyTensor's Numba backend, which takes seconds and compiles nearly any graph."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
import numpy as np
import pytensor
from numba.types import CPointer, float64, int64, uint64
from pytensor.compile.mode import get_mode

from conjucheck.nuts.machine import Native

_SIGNATURE = int64(uint64, *[CPointer(float64)] * 4)


def attempts(inputs: Sequence[Any], outputs: Sequence[Any], not_finite: int) -> Iterator[Native]:
    """The function, built from the parts in PyTensor's cache if that is safe, and then afresh."""
    if numba.config.DISABLE_JIT:
        raise NotImplementedError("Numba is switched off")
    # Numba numbers its symbols from 1 in every process, so two cached functions can share one, and the
    # wrong one is linked. PyTensor draws the numbers at random from version 3 on.
    has_safe_cache = pytensor.config.numba__cache and not pytensor.__version__.startswith("2.")
    for from_cache in (True, False) if has_safe_cache else (False,):
        with pytensor.config.change_flags(numba__cache=from_cache), warnings.catch_warnings():
            warnings.simplefilter("ignore", numba.NumbaWarning)
            warnings.filterwarnings("ignore", "Numba will use object mode")
            try:
                function = numba.cfunc(_SIGNATURE)(_callback(inputs, outputs, not_finite))
            except numba.NumbaError as error:
                raise NotImplementedError(str(error)) from None
        yield Native(function.address, function)


def _callback(inputs: Sequence[Any], outputs: Sequence[Any], not_finite: int) -> Callable[..., int]:
    mode = get_mode("NUMBA").including("local_check_parameter_to_ninf_switch")
    inner = pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore").vm.jit_fn
    (data_size,) = inputs[1].type.shape

    def callback(dim: Any, position: Any, gradient_out: Any, logp_out: Any, data: Any) -> int:
        try:
            value, gradient = inner(numba.carray(position, dim), numba.carray(data, data_size))
        except Exception:
            logp_out[0] = np.nan
            return not_finite
        logp_out[0] = value.item()
        total = logp_out[0]
        for i in range(dim):
            gradient_out[i] = gradient[i]
            total += gradient[i]
        return 0 if np.isfinite(total) else not_finite

    return callback
