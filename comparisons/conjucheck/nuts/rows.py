"""A compiled density at one position, or at each row of an array in a loop that is compiled too."""

import ctypes
import inspect
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numba.types import int64, uint64
from numpy.typing import ArrayLike

from conjucheck.nuts.compiled import compile_density, from_python
from conjucheck.nuts.native import native
from conjucheck.nuts.separation import SeparatedDensity
from conjucheck_arguments import Array

_LOOP = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_uint64] * 7)


class CompiledDensity:
    def __init__(self, density: SeparatedDensity) -> None:
        self.native, self._data, self._dim = compile_density(density), density.packed, len(density.start)
        self._at_one = from_python(density, self.native.address)

    def __call__(self, x: ArrayLike) -> tuple[Any, Array]:
        """The log density and its gradient at positions (..., dim), with −inf in place of NaN."""
        x, dim = np.asarray(x, dtype=float), self._dim
        if x.shape[-1:] != (dim,):
            raise ValueError(f"x must have shape ({dim},) or (n, {dim}), but it has shape {x.shape}")
        if x.ndim == 1:
            value, gradient = self._at_one(x)
            return (value if value == value else -np.inf), gradient
        rows = np.ascontiguousarray(x.reshape(-1, dim))
        values, gradients = np.full(len(rows), np.nan), np.full(rows.shape, np.nan)
        if numba.config.DISABLE_JIT:
            for i, row in enumerate(rows):
                values[i], gradients[i] = self._at_one(row)
        else:
            arrays = (rows, gradients, values, self._data)
            _compiled_loop()(self.native.address, *rows.shape, *(array.ctypes.data for array in arrays))
        values[np.isnan(values)] = -np.inf
        return values.reshape(x.shape[:-1]), gradients.reshape(x.shape)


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
