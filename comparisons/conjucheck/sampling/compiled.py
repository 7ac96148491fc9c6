"""A log density and its gradient as the C function that nutpie calls:

    status = f(dim, position, gradient out, logp out, data)

Its code comes from the first of these that passes a test against the graph as NumPy evaluates it: the cache,
plain loops, Numba. If none does, the function calls back into NumPy, with a warning.
"""

import ctypes
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.tensor import TensorVariable

from conjucheck.factor_graph.model import gradient_of
from conjucheck.factor_graph.numpy_backend import numpy_function
from conjucheck.factor_graph.parametrisation import flat
from conjucheck.sampling import machine
from conjucheck.sampling.cache import cached, fingerprint
from conjucheck.sampling.loops.translation import translated
from conjucheck.sampling.machine import Native
from conjucheck.sampling.separation import SeparatedDensity
from conjucheck_arguments import Array

_C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)
_ROW_LOOP = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)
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
# The first byte of stored code says who can link it.
_LOOPS, _NUMBA = b"L", b"N"
_OVERFLOWS = 30.0
"""So far from the start, a density of −inf may be nothing but overflow."""
_TEST_DISTANCES = (0.5, 0.5, 2.0, 3.0, 3.0, 3.0, 1e-3, 1e-6, *[3.0] * 16, *[_OVERFLOWS] * 16)
_TEST_POINTS = 6
"""The distances from the start are tried in turn, until so many points have a finite density."""


class CompiledDensity:
    """That function, at one position or at each row of an array. The loop over rows is compiled too."""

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
        _ROW_LOOP(machine.from_text(_EACH_ROW).address)(self.native.address, *rows.shape, *addresses)
        values[np.isnan(values)] = -np.inf
        return values.reshape(x.shape[:-1]), gradients.reshape(x.shape)


def compile_density(density: SeparatedDensity) -> Native:
    key = fingerprint([density.position, density.data], [density.logp])
    try:
        return cached(key, partial(_tested, density), _linked, partial(_serves, density))
    except (NotImplementedError, _WrongCode) as error:
        cause = str(error).strip().partition("\n")[0]
        warnings.warn(f"the density is evaluated by NumPy, which is slow: {cause}", stacklevel=2)
        return _interpreted(density)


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


class _WrongCode(RuntimeError):
    """No compiled code passed its test."""


def _tested(density: SeparatedDensity) -> tuple[Native, bytes | None]:
    """New code that passed its test, with its bytes if another process can link them."""
    outputs = _with_gradient(density)
    trial = _Trial(density, outputs)
    if not trial.inside:
        raise _WrongCode("it is not finite near the initial point, so compiled code cannot be tested")
    for function, code in _attempts([density.position, density.data], outputs):
        if trial.passes(function):
            # A foreign operation is known by its address, which must not pass to another.
            return Native(function.address, (function, density.logp)), code
    raise _WrongCode("the compiled code disagrees with the model's graph")


def _serves(density: SeparatedDensity, function: Native) -> bool:
    """Whether code that was made for an earlier model gives this one's density.

    The graph as written is quick to evaluate. The one that is compiled takes long to build, so it is asked
    only where they may differ: where the first has lost digits, as in log(1 − sigmoid(x)).
    """
    if _Trial(density, [density.logp]).passes(function):
        return True
    return _Trial(density, _with_gradient(density)).passes(function)


def _attempts(
    inputs: list[TensorVariable], outputs: list[TensorVariable]
) -> Iterator[tuple[Native, bytes | None]]:
    # Whatever the loops cannot express, and for whatever reason, is left to Numba.
    with suppress(Exception):
        text = translated(inputs, _simplified(outputs))
        yield _linked(loops := _LOOPS + machine.assembled(text)), loops
    from conjucheck.sampling import by_numba

    for function, code in by_numba.attempts(inputs, outputs):
        yield function, code and _NUMBA + code


def _simplified(outputs: list[TensorVariable]) -> list[TensorVariable]:
    """The first stages of PyTensor's compiler, which keep the NaN of a branch not taken out of a gradient.

    Without its table of shapes, PyTensor 2 can rewrite 0 / x for ever.
    """
    return list(rewrite_graph(clone_replace(outputs), include=("ShapeOpt", "canonicalize", "stabilize")))


def _linked(code: bytes) -> Native:
    if code.startswith(_LOOPS):
        return machine.linked(code[1:])
    from conjucheck.sampling import by_numba

    return by_numba.linked(code[1:])


def _interpreted(density: SeparatedDensity) -> Native:
    """The same C function, calling back into Python."""
    evaluate, lock = _by_numpy(density, _simplified(_with_gradient(density))), threading.Lock()

    def callback(dim: int, position: int, gradient_out: int, logp_out: int, data: int) -> int:
        with lock:
            value, gradient = evaluate(_numbers_at(position, dim).copy())
        _numbers_at(gradient_out, dim)[:], _numbers_at(logp_out, 1)[:] = gradient, value
        return 0 if np.isfinite(value + gradient.sum()) else machine.NOT_FINITE

    function = _C_FUNCTION(callback)
    return Native(ctypes.cast(function, ctypes.c_void_p).value or 0, function)


def _numbers_at(address: int, n: int) -> Array:
    return np.frombuffer((ctypes.c_double * n).from_address(address))


def _by_numpy(density: SeparatedDensity, outputs: list[TensorVariable]) -> Callable[[Array], Sequence[Array]]:
    function = numpy_function([density.position, density.data], outputs)

    def evaluate(position: Array) -> Sequence[Array]:
        try:
            return function(position, density.packed)
        except Exception:  # as in the compiled code: nothing may be raised through C
            return [np.array(np.nan), np.full_like(position, np.nan)][: len(outputs)]

    return evaluate


class _Trial:
    """Test points near and far. Code must equal the graph there up to rounding, and keep to its support.

    `outputs` are the log density, and its gradient if that is to be tested too.
    """

    def __init__(self, density: SeparatedDensity, outputs: list[TensorVariable]) -> None:
        self._density, evaluate, rng = density, _by_numpy(density, outputs), np.random.default_rng(0)
        self.inside: list[tuple[Array, Array, Array]] = []
        """Positions, each with the right outputs and the error allowed in them."""
        self._outside: list[Array] = []
        for distance in _TEST_DISTANCES:
            position = density.start + distance * rng.uniform(-1, 1, density.start.shape)
            right = flat(evaluate(position))
            # A change in the last digits of the position shows how much rounding can do to the outputs.
            beside = flat(evaluate(position * (1 + 1e-14 * rng.choice([-1, 1], position.shape))))
            if np.isfinite([right, beside]).all():
                rounding = 100 * np.abs(beside - right)
                rounding[1:] = rounding[1:].max(initial=0) + 1e-10 * np.abs(right[1:]).max(initial=0)
                self.inside.append((position, right, 1e-7 * np.abs(right) + rounding))
            elif right[0] == -np.inf and distance < _OVERFLOWS:
                self._outside.append(position)
            if len(self.inside) == _TEST_POINTS:
                break

    def passes(self, function: Native) -> bool:
        at = from_python(self._density, function.address)
        return all(
            (np.abs(flat(at(x))[: len(right)] - right) <= allowed).all() for x, right, allowed in self.inside
        ) and not any(np.isfinite(at(x)[0]) for x in self._outside)


def _with_gradient(density: SeparatedDensity) -> list[TensorVariable]:
    # Rewrites work in place, and the graph may be needed again.
    logp = rewrite_pregrad(clone_replace(density.logp))
    return [logp, gradient_of(logp, density.position)]
