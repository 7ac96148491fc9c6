"""Arrays whose entries are known only when the code runs. All hold float64, also for integers and truths."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np


class Unsupported(NotImplementedError):
    """The graph holds something that is not written as loops."""


def _operator(function: str, *, swapped: bool = False) -> Callable[[Any, Any], "Formula"]:
    return lambda self, other: Formula(function, (other, self) if swapped else (self, other))


class Unknown:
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
