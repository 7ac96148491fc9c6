"""What every distribution offers: a density, draws, and a map to and from independent standard Normals.

That map is Rosenblatt's (1952): each entry's distribution function given the earlier entries, followed by the
Normal quantile function. Its values are called normal scores. Right draws have scores that are independent
N(0, 1) whatever the distribution, so one judge serves them all.
"""

import io
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_analytic.numerics.text import numbers
from conjucheck_arguments import Array
from conjucheck_arguments.labels import in_order, labelled


class Picklable:
    """The standard pickler hands such an object to cloudpickle, whole, so shared parts stay shared."""

    def __reduce__(self) -> Any:
        stream = io.BytesIO()
        _Pickler(stream).dump(self)
        return pickle.loads, (stream.getvalue(),)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, Picklable):
            return object.__new__, (type(part),), vars(part)
        return super().reducer_override(part)


@dataclass(frozen=True)
class Support:
    """No entry lies outside `low` and `high`, which broadcast to the shape."""

    shape: tuple[int, ...]
    discrete: bool = False
    low: Any = -np.inf
    high: Any = np.inf
    is_stated: bool = False
    """Whether the bounds are the variable's own. Without a transform, only its density knows them."""
    is_box: bool = True
    """False if the entries constrain each other, as on a simplex."""
    moves: bool = False
    """Whether a bound depends on another variable."""
    has_atoms: bool = False
    """Whether single values hold mass beside the density, as the bound of a censoring does."""
    is_circle: bool = False
    """Whether the ends are one point, as for an angle."""
    is_zero_sum: bool = False
    """Whether the entries of each row sum to 0, and are otherwise free."""

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def is_whole_space(self) -> bool:
        return not self.discrete and self.may_be(-np.inf, np.inf)

    def holds(self, values: Any) -> np.ndarray:
        """Entry by entry, as far as the bounds tell."""
        is_inside = (values >= self.low) & (values <= self.high)
        return is_inside & (values == np.round(values)) if self.discrete else is_inside

    def may_be(self, low: float, high: float) -> bool:
        if self.is_stated:
            return self.is_box and bool(np.all((self.low == low) & (self.high == high)))
        return not (self.moves or self.has_atoms)


Size = tuple[int, ...]
Labels = list[str] | tuple[list[str], ...] | None
"""The names of the entries: one list for all axes, or a tuple with one for each."""
Constraint = Literal["sum", "symmetric"] | None
"""What ties the entries of a value: a fixed sum along the last axis, or symmetry in the last two."""

MOST_INVERTED = 8
"""A table of quantiles is worth its cost for no more entries than this."""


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
    """Parameters may have leading axes, for independent rows or many points. Values broadcast with them."""

    discrete: ClassVar[bool] = False
    constraint: ClassVar[Constraint] = None
    is_tabulated: ClassVar[bool] = False
    """Whether each draw needs a table for its own parameters, which takes milliseconds."""

    @property
    @abstractmethod
    def shape(self) -> Size: ...

    def support(self) -> tuple[Any, Any]:
        """The bounds of each entry."""
        return -np.inf, np.inf

    @abstractmethod
    def logpdf(self, x: Array, /) -> Any:
        """One number for each independent part of the values: an entry, a row or a matrix."""

    @abstractmethod
    def sample(self, size: Size, rng: np.random.Generator) -> Any:
        """An array of just this size."""

    @abstractmethod
    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        """The normal scores (n, free entries) of n values, and NaN outside the support.

        `rng` spreads a discrete value, or one that rounding pinned to a bound, over the scores it stands for.
        """

    def from_normal(self, z: Array) -> Array:
        """The inverse of `to_normal`. `z` is shaped as the values are, but for the axes of a constraint."""
        raise NotImplementedError

    def inverts(self, entries: int, *, has_parents: bool) -> bool:
        """Whether `from_normal` exists, and costs little more than drawing does."""
        return False


class SciPyLike(Distribution):
    """A distribution that users get, as a marginal or a predictive. It has SciPy's frozen methods."""

    labels: ClassVar[Labels] = None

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
