"""A compiled density at each row of an array, in a loop that is compiled too."""

import ctypes
import inspect
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numba.types import int64, uint64

from conjucheck.nuts.compiled import from_python
from conjucheck.nuts.native import native
from conjucheck.nuts.separation import SeparatedDensity
from conjucheck_arguments import Array

_LOOP = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_uint64] * 7)
_FEW_ROWS = 4


def at_rows(density: SeparatedDensity, address: int, x: Array) -> tuple[Array, Array]:
    """The values (n,) and gradients (n, dim) of the C function at `address`."""
    x = np.ascontiguousarray(x, dtype=float)
    values, gradients = np.full(len(x), np.nan), np.full(x.shape, np.nan)
    if len(x) <= _FEW_ROWS or numba.config.DISABLE_JIT:
        at_one = from_python(density, address)
        for i, row in enumerate(x):
            values[i], gradients[i] = at_one(row)
    else:
        arrays = (x, gradients, values, density.packed)
        _compiled_loop()(address, *x.shape, *(array.ctypes.data for array in arrays))
    return values, gradients


@cache
def _compiled_loop() -> Any:
    key = inspect.getsource(_loop) + inspect.getsource(_call)
    return _LOOP(native(key, int64(*[uint64] * 7), lambda: _loop).address)


def _loop(function: Any, n: Any, dim: Any, x: Any, gradients: Any, values: Any, data: Any) -> int:
    for i in range(n):
        cell = uint64(8) * uint64(i)
        _call(function, dim, x + cell * dim, gradients + cell * dim, values + cell, data)
    return 0


@intrinsic
def _call(typing: Any, function: Any, dim: Any, x: Any, gradient: Any, value: Any, data: Any) -> Any:
    """The function comes as an address, so that one loop serves every density."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, pointer = ir.IntType(64), ir.DoubleType().as_pointer()
        callee = builder.inttoptr(arguments[0], ir.FunctionType(word, [word, *[pointer] * 4]).as_pointer())
        pointers = [builder.inttoptr(address, pointer) for address in arguments[2:]]
        return builder.call(callee, [arguments[1], *pointers])

    return int64(*[uint64] * 6), generate
