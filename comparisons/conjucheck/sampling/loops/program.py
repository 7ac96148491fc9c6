"""Writes a function in LLVM's language.

There is one kind of statement: a nest of loops that assigns a `Formula` to `Stored` entries. These two are
the arrays whose entries are known only when the code runs; any other array is NumPy's. All hold float64,
also for integers and booleans. Scalar functions go by PyTensor's names for them, and each becomes one of
LLVM's instructions, a C function, or a formula of others.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import count
from math import prod
from typing import Any

import numpy as np

from conjucheck.sampling.machine import SPECIAL, special_function

_ON_THE_STACK = 16_000
"""The first so many numbers, which the smallest stack of a thread has room for."""
_MAX_NUMBERS = 500_000
_MAX_LOOPS = 1_000
"""Past these, Numba's code is worth its wait: it reuses memory, and calls BLAS and LAPACK."""


class Unsupported(NotImplementedError):
    """The graph holds something that is not written as loops."""


def _operator(function: str, *, swapped: bool = False) -> Callable[[Any, Any], "Formula"]:
    return lambda self, other: Formula(function, (other, self) if swapped else (self, other))


class Unknown:
    """An array whose entries are known only when the code runs. Arithmetic on it gives a `Formula`."""

    __array_ufunc__ = None
    __add__ = __radd__ = _operator("Add")
    __mul__ = __rmul__ = _operator("Mul")
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    __truediv__, __rtruediv__ = _operator("TrueDiv"), _operator("TrueDiv", swapped=True)
    __lt__, __gt__, __ge__ = _operator("LT"), _operator("GT"), _operator("GE")

    def __neg__(self) -> "Formula":
        return Formula("Neg", (self,))


@dataclass(frozen=True, eq=False)
class Stored(Unknown):
    """Entries in memory. Indexing, transposing and broadcasting are done to `places`, and cost no code."""

    buffer: str
    places: np.ndarray
    shift: Any = None
    """Added to the places when the code runs, for an index that comes from the data."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.places.shape

    def at(self, places: Any) -> "Stored":
        return Stored(self.buffer, np.asarray(places, dtype=np.int64))

    def __getitem__(self, index: Any) -> "Stored":
        return self.at(self.places[index])

    @property
    def transposed(self) -> "Stored":
        return self.at(self.places.mT)


@dataclass(frozen=True, eq=False)
class Formula(Unknown):
    """A scalar function, entry by entry. It is worked out inside the loop that reads it."""

    function: str
    arguments: tuple[Any, ...]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*map(shape_of, self.arguments))


def shape_of(value: Any) -> tuple[int, ...]:
    return value.shape if isinstance(value, Stored | Formula) else np.shape(value)


def call(function: str, *arguments: Any) -> Formula:
    return Formula(function, arguments)


def where(condition: Any, then: Any, otherwise: Any) -> Formula:
    return call("Switch", condition, then, otherwise)


_INSTRUCTIONS = {
    "Add": "fadd double {}, {}",
    "Sub": "fsub double {}, {}",
    "Mul": "fmul double {}, {}",
    "TrueDiv": "fdiv double {}, {}",
    "Neg": "fneg double {}",
    "Remainder": "frem double {}, {}",
    # Only the terms of a sum may be regrouped, which lets the processor add several at a time.
    "Total": "fadd reassoc double {}, {}",
}
_COMPARISONS = {"LT": "olt", "GT": "ogt", "LE": "ole", "GE": "oge", "EQ": "oeq", "NEQ": "une"}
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


_COMPOSED: dict[str, Callable[..., Any]] = {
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
_ON_BOOLEANS = ("AND", "OR", "XOR", "Invert")
_SHORT = ("int8", "int16", "uint8", "uint16")
"""Integers that wrap round at sizes that a model can reach: `(x > 0) * 100` is an int8."""


def _symbol_of(function: str) -> str:
    return _SYMBOLS.get(function, function)


def function_of(op: Any, dtype: str) -> str:
    """The name of the function that does `op`, if its result has this type."""
    name = type(op).__name__
    if not type(op).__module__.startswith("pytensor."):
        raise Unsupported(name)
    if dtype == "bool":
        name = {"Add": "OR", "Mul": "AND"}.get(name, name)
    elif name in _ON_BOOLEANS:
        raise Unsupported(f"{name} of bits")
    if any(name in known for known in (_INSTRUCTIONS, _COMPARISONS, _SYMBOLS, _COMPOSED, ["Switch"])):
        return name
    module, _, function = (getattr(op, "nfunc_spec", None) or [""])[0].rpartition(".")
    if module == "scipy.special" and special_function(function):
        return SPECIAL + function
    raise Unsupported(name)


def applied(op: Any, dtype: str, *arguments: Any) -> Any:
    """PyTensor's scalar `op` on these arguments. A short integer result wraps round, as it does there."""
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


class Program:
    """The text of one function, to which each method adds arrays or loops."""

    def __init__(self) -> None:
        self._declared: dict[str, str] = {}
        self._opening: list[str] = []
        self._body: list[str] = []
        self._closing: list[str] = []
        self._names, self._block = count(), "entry"
        self._numbers = self._loops = 0

    def text(self, signature: str, result: Any) -> str:
        """The whole function, which returns the scalar `result` as an integer."""
        returned = self._emit(f"fptosi double {self._entry(result, {}, {})} to i64")
        lines = [*self._opening, *self._body, *self._closing, f"ret i64 {returned}"]
        return "\n".join([*self._declared.values(), f"define {signature} {{", "entry:", *lines, "}"])

    def filled(self, shape: Sequence[int], value: Any = None) -> Stored:
        """A new array."""
        name, size = f"%a{next(self._names)}", self._counted(prod(shape))
        if self._numbers <= _ON_THE_STACK:
            self._opening.append(f"{name} = alloca [{size} x double]")
        else:
            self._declared["malloc"] = "declare noalias ptr @malloc(i64)\ndeclare void @free(ptr)"
            self._opening.append(f"{name} = call ptr @malloc(i64 {8 * size})")
            self._closing.append(f"call void @free(ptr {name})")
        array = Stored(name, np.arange(size).reshape(shape))
        if value is not None:
            self.assign(array, value)
        return array

    def copy(self, value: Any) -> Stored:
        return self.filled(shape_of(value), value)

    def stored(self, value: Any) -> Stored:
        if isinstance(value, Unknown):
            return value if isinstance(value, Stored) else self.copy(value)
        return self._constant(np.asarray(value, dtype=np.float64))

    def reduced(self, value: Any, axes: Sequence[int], function: str = "Total", start: float = 0) -> Stored:
        """The axes are kept, with length 1."""
        shape = np.array(shape_of(value), dtype=int)
        shape[list(axes)] = 1
        result = self.filled(shape.tolist(), start)
        self.assign(result, call(function, result, value))
        return result

    def assign(self, target: Stored, value: Any) -> None:
        """One entry after the other, so where `target` is broadcast, a `value` that reads it accumulates."""
        shape = np.broadcast_shapes(target.shape, shape_of(value))
        if 0 in shape:
            return
        # The innermost loop takes the shortest steps through memory.
        steps = np.zeros(len(shape))
        for array in {target, *_read_by(value, set())}:
            steps[len(shape) - len(array.shape) :] += np.abs(_steps(array.places))
        with ExitStack() as nest:
            counters = {
                axis - len(shape): nest.enter_context(self._loop(shape[axis]))
                for axis in np.argsort(-steps, kind="stable").tolist()
                if shape[axis] > 1
            }
            known: dict[Any, str] = {}
            entry = self._entry(value, counters, known)
            self._body.append(f"store double {entry}, ptr {self._address(target, counters, known)}")

    @contextmanager
    def _loop(self, length: int) -> Iterator[str]:
        self._loops += 1
        if self._loops > _MAX_LOOPS:
            raise Unsupported("so many loops")
        n = next(self._names)
        counter = f"%i{n} = phi i64 [0, %{self._block}], [%next{n}, %end{n}]"
        self._body += [f"br label %loop{n}", f"loop{n}:", counter]
        self._block = f"loop{n}"
        yield f"%i{n}"
        self._body += [f"br label %end{n}", f"end{n}:", f"%next{n} = add nuw nsw i64 %i{n}, 1"]
        goes_on = self._emit(f"icmp ult i64 %next{n}, {length}")
        self._body += [f"br i1 {goes_on}, label %loop{n}, label %after{n}", f"after{n}:"]
        self._block = f"after{n}"

    def _entry(self, value: Any, counters: dict[int, str], known: dict[Any, str]) -> str:
        """The register or the literal that holds an entry of `value`."""
        if not isinstance(value, Unknown):
            bits = np.asarray(value, dtype=np.float64).view(np.uint64)
            if (bits == bits.flat[0]).all():
                return f"0x{bits.flat[0]:016X}"
            value = self.stored(value)
        if value not in known:
            if isinstance(value, Formula):
                known[value] = self._worked_out(value, counters, known)
            else:
                known[value] = self._emit(f"load double, ptr {self._address(value, counters, known)}")
        return known[value]

    def _worked_out(self, formula: Formula, counters: dict[int, str], known: dict[Any, str]) -> str:
        function = formula.function
        if function in _COMPOSED:
            return self._entry(_COMPOSED[function](*formula.arguments), counters, known)
        x = [self._entry(argument, counters, known) for argument in formula.arguments]
        if function in _INSTRUCTIONS:
            return self._emit(_INSTRUCTIONS[function].format(*x))
        if function in _COMPARISONS:
            holds = self._emit(f"fcmp {_COMPARISONS[function]} double {x[0]}, {x[1]}")
            return self._emit(f"uitofp i1 {holds} to double")
        if function == "Switch":
            holds = self._emit(f"fcmp une double {x[0]}, 0.0")
            return self._emit(f"select i1 {holds}, double {x[1]}, double {x[2]}")
        # SciPy's functions take one more argument, which Cython adds.
        typed = [("double", one) for one in x] + [("i32", "0")] * function.startswith(SPECIAL)
        callee = f"double @{_symbol_of(function)}"
        self._declared[function] = (
            f"declare {callee}({', '.join(kind for kind, _ in typed)}) nounwind willreturn memory(none)"
        )
        return self._emit(f"call {callee}({', '.join(map(' '.join, typed))})")

    def _address(self, array: Stored, counters: dict[int, str], known: dict[Any, str]) -> str:
        places, steps = array.places, _steps(array.places)
        first, grid = places.flat[0], np.indices(places.shape, sparse=True)
        if (places == first + sum(map(np.multiply, steps, grid))).all():
            place = str(first)
            for axis, step in enumerate(steps, -len(steps)):
                if step:
                    offset = self._emit(f"mul nsw i64 {counters[axis]}, {step}")
                    place = self._emit(f"add nsw i64 {place}, {offset}")
        else:
            table = self._constant(places.astype(np.int64))
            place = self._emit(f"load i64, ptr {self._address(table, counters, known)}")
        if array.shift is not None:
            shift = self._emit(f"fptosi double {self._entry(array.shift, counters, known)} to i64")
            place = self._emit(f"add nsw i64 {place}, {shift}")
        return self._emit(f"getelementptr inbounds i64, ptr {array.buffer}, i64 {place}")

    def _constant(self, numbers: np.ndarray) -> Stored:
        key = numbers.tobytes().hex()
        if key not in self._declared:
            self._counted(numbers.size)
            cells = ", ".join(f"i64 {bits}" for bits in numbers.ravel().view(np.int64).tolist())
            self._declared[key] = f"@c{next(self._names)} = private constant [{numbers.size} x i64] [{cells}]"
        return Stored(self._declared[key].partition(" ")[0], np.arange(numbers.size).reshape(numbers.shape))

    def _counted(self, size: int) -> int:
        self._numbers += size
        if self._numbers > _MAX_NUMBERS:
            raise Unsupported("so many numbers")
        return size

    def _emit(self, instruction: str) -> str:
        self._body.append(f"%r{(n := next(self._names))} = {instruction}")
        return f"%r{n}"


def _steps(places: np.ndarray) -> list[int]:
    """Along each axis, from the first entry to the second."""
    origin = (0,) * places.ndim
    return [
        int(places[*origin[:axis], 1, *origin[axis + 1 :]] - places[origin]) if length > 1 else 0
        for axis, length in enumerate(places.shape)
    ]


def _read_by(value: Any, seen: set[Formula]) -> Iterator[Stored]:
    if isinstance(value, Stored):
        yield value
    elif isinstance(value, Formula) and value not in seen:
        seen.add(value)
        for argument in value.arguments:
            yield from _read_by(argument, seen)
