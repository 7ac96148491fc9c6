"""A compiled density at one position, or at each row of an array in a loop that is compiled too."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conjucheck.sampling import machine
from conjucheck.sampling.compiled import compile_density, from_python
from conjucheck.sampling.separation import SeparatedDensity
from conjucheck_arguments import Array

_LOOP = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)
# The density comes as an address, so that one loop serves them all.
_EACH_ROW = f"""
define void @{machine.ENTRY}(ptr %density, i64 %n, i64 %dim, ptr %x, ptr %grads, ptr %values, ptr %data) {{
entry:
  br label %test
test:
  %i = phi i64 [0, %entry], [%next, %row]
  %goes_on = icmp ult i64 %i, %n
  br i1 %goes_on, label %row, label %done
row:
  %start = mul i64 %i, %dim
  %position = getelementptr double, ptr %x, i64 %start
  %gradient = getelementptr double, ptr %grads, i64 %start
  %value = getelementptr double, ptr %values, i64 %i
  %status = call i64 %density(i64 %dim, ptr %position, ptr %gradient, ptr %value, ptr %data)
  %next = add i64 %i, 1
  br label %test
done:
  ret void
}}
"""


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
        addresses = (array.ctypes.data for array in (rows, gradients, values, self._data))
        _LOOP(machine.from_text(_EACH_ROW).address)(self.native.address, *rows.shape, *addresses)
        values[np.isnan(values)] = -np.inf
        return values.reshape(x.shape[:-1]), gradients.reshape(x.shape)
