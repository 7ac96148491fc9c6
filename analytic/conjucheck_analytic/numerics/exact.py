"""Arithmetic with no rounding, so that data far from zero costs no digits of its spread."""

import operator
from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from conjucheck_arguments import Array, carried, rest_of

T = TypeVar("T")
_OVERFLOW = "overflows float64. Give the data in larger units"
_as_fractions = np.frompyfunc(Fraction, 1, 1)


def finite(parameter: str, value: Any) -> Any:
    if not np.all(np.isfinite(value)):
        raise ValueError(f"the posterior's {parameter} {_OVERFLOW}")
    return value


def _operator(apply: Callable[[Any, Any], Any]) -> Callable[["Exact", Any], Any]:
    return lambda self, other: Exact(apply(self.fractions, exact(other).fractions))


class Exact:
    """The number or array `value + rest`. Sums, products and ratios with it are exact too."""

    __array_ufunc__ = None

    def __init__(self, value: Any, rest: Any = 0.0) -> None:
        self._parts = np.asarray(value)[()], rest

    @cached_property
    def fractions(self) -> Any:
        value, rest = self._parts
        try:
            found = _as_fractions(value)
            return found if isinstance(rest, float) and not rest else found + _as_fractions(rest)
        except (OverflowError, ValueError):
            raise ValueError(f"the posterior {_OVERFLOW}") from None

    @cached_property
    def rounded(self) -> Any:
        try:
            return np.array(self._parts[0], dtype=np.float64)[()]
        except OverflowError:
            raise ValueError(f"the posterior {_OVERFLOW}") from None

    @cached_property
    def rest(self) -> Any:
        """What rounding takes away."""
        return (self - self.rounded).rounded if np.asarray(self._parts[0]).dtype == object else self._parts[1]

    def parameter(self, labels: list[str] | None = None) -> Any:
        """As ordinary numbers, from which `exact` gets the rest back."""
        return carried(self.rounded, labels, rest=self.rest)

    def __float__(self) -> float:
        return float(self.rounded)

    __add__ = __radd__ = _operator(operator.add)
    __mul__ = __rmul__ = _operator(operator.mul)
    __sub__, __pow__ = _operator(operator.sub), _operator(operator.pow)
    __truediv__, __rtruediv__ = _operator(operator.truediv), _operator(lambda mine, other: other / mine)


def exact(value: Any) -> Any:
    return value if isinstance(value, Exact) else Exact(value, rest_of(value))


def exact_log(value: float) -> Exact:
    return Exact(Fraction(Decimal(value).ln(Context(prec=40))))


def centred(kind: Callable[..., T], mean: Exact, *arguments: Any, **keywords: Any) -> T:
    """A distribution of that kind, with all the digits of its mean."""
    return kind(mean.rounded, *arguments, rest=mean.rest, **keywords)


def mean_and_deviations(x: Array) -> tuple[Exact, Array]:
    """The mean of the rows (0 if there are none), and their deviations from it."""
    if not len(x):
        return Exact(np.zeros(x.shape[1:])), x
    origin = x.mean(axis=0)
    deviations = x - origin
    offset = deviations.mean(axis=0)
    deviations -= offset
    return Exact(origin) + offset, deviations
