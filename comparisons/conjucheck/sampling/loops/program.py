"""Writes LLVM's language. There is one kind of statement: a loop that assigns a formula to stored entries."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from math import prod
from typing import Any

import numpy as np

from conjucheck.sampling.loops.arrays import Formula, Stored, Unknown, Unsupported, call, shape_of
from conjucheck.sampling.loops.scalars import COMPARISONS, COMPOSED, INSTRUCTIONS, symbol_of
from conjucheck.sampling.machine import SPECIAL

_ON_THE_STACK = 16_000
"""The first so many numbers, which the smallest stack of a thread has room for."""
_MAX_NUMBERS = 500_000
_MAX_LOOPS = 1_000
"""Past these, Numba's code is worth its wait: it reuses memory, and calls BLAS and LAPACK."""


class Program:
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
        if function in COMPOSED:
            return self._entry(COMPOSED[function](*formula.arguments), counters, known)
        x = [self._entry(argument, counters, known) for argument in formula.arguments]
        if function in INSTRUCTIONS:
            return self._emit(INSTRUCTIONS[function].format(*x))
        if function in COMPARISONS:
            holds = self._emit(f"fcmp {COMPARISONS[function]} double {x[0]}, {x[1]}")
            return self._emit(f"uitofp i1 {holds} to double")
        if function == "Switch":
            holds = self._emit(f"fcmp une double {x[0]}, 0.0")
            return self._emit(f"select i1 {holds}, double {x[1]}, double {x[2]}")
        # SciPy's functions take one more argument, which Cython adds.
        typed = [("double", one) for one in x] + [("i32", "0")] * function.startswith(SPECIAL)
        callee = f"double @{symbol_of(function)}"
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
