"""Machine code from PyTensor's Numba backend, which takes seconds and compiles nearly any graph."""

import itertools
import pickle
import secrets
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
import numpy as np
import pytensor
from numba.core import serialize
from numba.core.bytecode import FunctionIdentity
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCPUCodegen
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.types import CPointer, float64, int64, uint64
from pytensor.compile.mode import get_mode
from pytensor.tensor import TensorVariable

from conjucheck.sampling.machine import NOT_FINITE, Native


def attempts(
    inputs: Sequence[TensorVariable], outputs: Sequence[TensorVariable]
) -> Iterator[tuple[Native, bytes | None]]:
    """The function, and its code if another process can use that: from PyTensor's cache, and then afresh.

    That cache can hold two functions under one symbol, and Numba then links the wrong one.
    """
    if numba.config.DISABLE_JIT:
        raise NotImplementedError("Numba is switched off")
    _number_symbols_apart()
    for from_cache in (pytensor.config.numba__cache, False):
        with pytensor.config.change_flags(numba__cache=from_cache), warnings.catch_warnings():
            warnings.simplefilter("ignore", numba.NumbaWarning)
            warnings.filterwarnings("ignore", "Numba will use object mode")
            try:
                compiled = _compile(callback := _callback(inputs, outputs))
            except numba.NumbaError as error:
                raise NotImplementedError(str(error)) from None
        with global_compiler_lock:
            code = serialize.dumps(compiled._reduce())
        # The code may point into what it was made from.
        yield linked(code, compiled, callback), None if compiled.library.has_dynamic_globals else code


@global_compiler_lock
def linked(code: bytes, *kept: Any) -> Native:
    """With a linker of its own, also where the code was compiled a moment ago.

    Numba's shared one would bind it to other copies of its parts, which were optimised apart and round in
    other ways. A first run would then differ from every later one.
    """
    rtsys.initialize(cpu_target.target_context)
    context = cpu_target.target_context.subtarget(_internal_codegen=JITCPUCodegen("conjucheck"))
    compiled = CompileResult._rebuild(context, *pickle.loads(code))
    return Native(
        compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name), (compiled, kept)
    )


def _callback(inputs: Sequence[TensorVariable], outputs: Sequence[TensorVariable]) -> Callable[..., int]:
    mode = get_mode("NUMBA").including("local_check_parameter_to_ninf_switch")
    inner = pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore").vm.jit_fn
    (data_size,) = inputs[1].type.shape

    def callback(dim: Any, position: Any, gradient_out: Any, logp_out: Any, data: Any) -> int:
        try:
            value, gradient = inner(numba.carray(position, dim), numba.carray(data, data_size))
        except Exception:
            logp_out[0] = np.nan
            return NOT_FINITE
        logp_out[0] = value.item()
        total = logp_out[0]
        for i in range(dim):
            gradient_out[i] = gradient[i]
            total += gradient[i]
        return 0 if np.isfinite(total) else NOT_FINITE

    return callback


@global_compiler_lock
def _compile(function: Callable[..., Any]) -> Any:
    callback: Any = CFunc(function, ((uint64, *[CPointer(float64)] * 4), int64), locals={}, options={})
    return callback._compile_uncached()


def _number_symbols_apart() -> None:
    """Numba counts from 1 in every process, so cached functions can share a symbol. PyTensor 3 mends that."""
    if isinstance(FunctionIdentity._unique_ids, itertools.count):
        FunctionIdentity._unique_ids = iter(lambda: secrets.randbits(63), None)
