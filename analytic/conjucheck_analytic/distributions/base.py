"""What makes a distribution look like one of SciPy's frozen ones, whether of numbers or of vectors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_analytic.distributions.pickling import Picklable
from conjucheck_analytic.numerics.text import numbers
from conjucheck_arguments import Array
from conjucheck_arguments.entries import in_order
from conjucheck_arguments.labels import labelled

Size = tuple[int, ...]
Labels = list[str] | tuple[list[str], ...] | None
"""The names of the entries: one list for all axes, or a tuple with one for each."""


def along(labels: Labels, axis: int) -> list[str]:
    return labels[axis] if isinstance(labels, tuple) else labels or []


def axes_of(labels: Labels, ndim: int) -> list[list[str]]:
    return [along(labels, axis) for axis in range(ndim)]


def as_size(size: int | Size | None) -> Size:
    return () if size is None else tuple(check.whole_number("size", n) for n in np.atleast_1d(size))


def as_level(level: Any) -> float:
    checked = check.number("level", level)
    check.require("level", np.asarray(checked), 0 < checked < 1, "between 0 and 1")
    return checked


class Distribution(Picklable, ABC):
    discrete: ClassVar[bool] = False
    labels: ClassVar[Labels] = None

    @property
    @abstractmethod
    def shape(self) -> Size: ...

    @abstractmethod
    def logpdf(self, x: ArrayLike) -> Any: ...

    @abstractmethod
    def mean(self) -> Any: ...

    @abstractmethod
    def var(self) -> Any: ...

    def labelled(self, labels: Labels) -> Self:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), labels=labels)
        return copy

    def in_order(self, x: Any, name: str = "x") -> Array:
        """Values as an array. If they bear these labels too, those decide which entry each belongs to."""
        axes, x = labelled(x) if self.labels else ([], x)
        return in_order(name, np.asarray(x, dtype=np.float64), axes, axes_of(self.labels, len(self.shape)))

    def std(self) -> Any:
        return np.sqrt(self.var())

    def pdf(self, x: ArrayLike) -> Any:
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(x))

    @property
    def logpmf(self) -> Callable[[ArrayLike], Array]:
        """As in SciPy, only a discrete distribution has this."""
        if not self.discrete:
            raise AttributeError("a continuous distribution has no pmf; use pdf or logpdf")
        return self.logpdf

    @property
    def pmf(self) -> Callable[[ArrayLike], Array]:
        logpmf = self.logpmf
        return lambda k: np.exp(logpmf(k))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with mean {numbers(self.mean())} and sd {numbers(self.std())}>"
