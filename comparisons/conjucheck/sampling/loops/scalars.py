"""PyTensor's scalar operations, under its own names, in terms of LLVM's instructions and of C functions."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from conjucheck.sampling.loops.arrays import Unsupported, call, where
from conjucheck.sampling.machine import SPECIAL, special_function

INSTRUCTIONS = {
    "Add": "fadd double {}, {}",
    "Sub": "fsub double {}, {}",
    "Mul": "fmul double {}, {}",
    "TrueDiv": "fdiv double {}, {}",
    "Neg": "fneg double {}",
    "Remainder": "frem double {}, {}",
    # Only the terms of a sum may be regrouped, which lets the processor add several at a time.
    "Total": "fadd reassoc double {}, {}",
}
COMPARISONS = {"LT": "olt", "GT": "ogt", "LE": "ole", "GE": "oge", "EQ": "oeq", "NEQ": "une"}
_INTRINSICS = ("Exp", "Exp2", "Log", "Log2", "Log10", "Sqrt", "Pow", "Sin", "Cos", "Floor", "Ceil", "Trunc")
_OF_C = ("Log1p", "Expm1", "Tan", "Sinh", "Cosh", "Tanh", "Erf", "Erfc")
_INVERSES = ("Sin", "Cos", "Tan", "Tan2", "Sinh", "Cosh", "Tanh")
_SYMBOLS = {
    "Abs": "llvm.fabs.f64",
    **{name: f"llvm.{name.lower()}.f64" for name in _INTRINSICS},
    **{name: name.lower() for name in _OF_C},
    **{f"Arc{name}": f"a{name.lower()}" for name in _INVERSES},
}


def _modulo(x: Any, y: Any) -> Any:
    rest = call("Remainder", x, y)
    return where(rest * call("Sign", y) < 0, rest + y, rest)


COMPOSED: dict[str, Callable[..., Any]] = {
    "Sqr": lambda x: x * x,
    "Reciprocal": lambda x: 1 / x,
    "Sign": lambda x: where(x > 0, 1, where(x < 0, -1, x)),
    "IntDiv": lambda x, y: call("Floor", (x - _modulo(x, y)) / y + 0.5),  # as in NumPy, 1 // 0.1 is 9
    "Mod": _modulo,
    "IsNan": lambda x: call("NEQ", x, x),
    "IsInf": lambda x: call("EQ", call("Abs", x), np.inf),
    "Maximum": lambda x, y: where(call("IsNan", x), x, where(x > y, x, y)),
    "Minimum": lambda x, y: where(call("IsNan", x), x, where(x < y, x, y)),
    "Clip": lambda x, low, high: where(x < low, low, where(x > high, high, x)),
    "AND": lambda x, y: where(x, y, 0),
    "OR": lambda x, y: where(x, 1, y),
    "XOR": lambda x, y: call("NEQ", x, y),
    "Invert": lambda x: where(x, 0, 1),
    "Sigmoid": lambda x: 1 / (1 + call("Exp", -x)),
    "Softplus": lambda x: where(x > 0, x, 0) + call("Log1p", call("Exp", -call("Abs", x))),
    "Log1mexp": lambda x: where(
        x < -np.log(2), call("Log1p", -call("Exp", x)), call("Log", -call("Expm1", x))
    ),
}
_ON_TRUTHS = ("AND", "OR", "XOR", "Invert")
_SHORT = ("int8", "int16", "uint8", "uint16")
"""Integers that wrap round at sizes that a model can reach: `(x > 0) * 100` is an int8."""


def symbol_of(function: str) -> str:
    return _SYMBOLS.get(function, function)


def function_of(op: Any, dtype: str) -> str:
    """The name of the function that does `op`, if its result has this type."""
    name = type(op).__name__
    if not type(op).__module__.startswith("pytensor."):
        raise Unsupported(name)
    if dtype == "bool":
        name = {"Add": "OR", "Mul": "AND"}.get(name, name)
    elif name in _ON_TRUTHS:
        raise Unsupported(f"{name} of bits")
    if any(name in known for known in (INSTRUCTIONS, COMPARISONS, _SYMBOLS, COMPOSED, ["Switch"])):
        return name
    module, _, function = (getattr(op, "nfunc_spec", None) or [""])[0].rpartition(".")
    if module == "scipy.special" and special_function(function):
        return SPECIAL + function
    raise Unsupported(name)


def applied(op: Any, dtype: str, *arguments: Any) -> Any:
    result = _unbounded(op, dtype, *arguments)
    if dtype not in _SHORT or type(op).__name__ == "Switch":
        return result
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    return _modulo(result - least, most - least + 1) + least


def _unbounded(op: Any, dtype: str, *arguments: Any) -> Any:
    if type(op).__name__ in ("Identity", "Cast"):
        (x,) = arguments
        return call("NEQ", x, 0) if dtype == "bool" else call("Trunc", x) if "int" in dtype else x
    function = function_of(op, dtype)
    if type(op).__name__ in ("Add", "Mul"):
        return reduce(lambda x, y: call(function, x, y), arguments)
    return call(function, *arguments)
