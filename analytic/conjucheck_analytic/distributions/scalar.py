"""What every scalar distribution shares. Array parameters stand for entries, taken one by one."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

import conjucheck_arguments as check
from conjucheck_analytic.distributions.base import MOST_INVERTED, SciPyLike, along, as_level, as_size
from conjucheck_analytic.distributions.base import Size as Size
from conjucheck_analytic.distributions.interpolation import interpolate
from conjucheck_analytic.distributions.scores import normal_scores
from conjucheck_analytic.distributions.shortest import shortest_interval
from conjucheck_analytic.numerics.special import HUGE
from conjucheck_arguments import Array
from conjucheck_arguments.labels import place_of

_SCORES = np.arange(-9 * 64, 9 * 64 + 1) / 64
_MANY_VALUES = 2048
"""From here on it pays to interpolate, entry by entry."""


@dataclass(frozen=True, eq=False, repr=False)
class Scalar(SciPyLike):
    """A subclass is a dataclass of its parameters. Its private methods see only points of the support."""

    __iter__: ClassVar[None] = None
    has_atoms: ClassVar[bool] = False
    """Whether single values hold mass, though it is not discrete. `logpdf` there is the log of that mass."""

    @abstractmethod
    def _logpdf(self, x: Array) -> Any: ...

    @abstractmethod
    def _tail(self, x: Array, upper: bool) -> Any:
        """P(X > x) if `upper`, else P(X ≤ x)."""

    @abstractmethod
    def _moments(self) -> tuple[Any, Any]:
        """The mean and the variance: inf where one diverges, NaN where it is undefined."""

    def support(self) -> tuple[Any, Any]:
        return 0.0, np.inf

    def _quantile(self, q: Array, upper: bool) -> Any:
        """Bisect on the floats themselves, which are ordered like their bits: 64 steps at any scale."""
        shape = np.broadcast_shapes(q.shape, self.shape)
        low, high = (np.full(shape, sign * np.array(np.inf).view(np.int64)) for sign in (-1, 1))
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            x = _from_bits(middle)
            reached = self.sf(x) <= q if upper else self.cdf(x) >= q
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
            if self.discrete and np.all(np.floor(_from_bits(high)) - np.floor(_from_bits(low)) <= 1):
                return np.floor(_from_bits(high))
        return _from_bits(high)

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return self.ppf(rng.random(size))

    @property
    def shape(self) -> Size:
        return np.broadcast_shapes(*(np.shape(getattr(self, field.name)) for field in fields(self)))

    def entry(self, index: Size) -> "Scalar":
        """The distribution of one entry."""
        shape = self.shape
        if not shape:
            return self
        return replace(
            self, **{f.name: np.broadcast_to(getattr(self, f.name), shape)[index] for f in fields(self)}
        )

    def marginal(self) -> "Scalar":
        return self

    def __getitem__(self, key: Any) -> "Scalar":
        """One entry. An int within the axis is a position, as in NumPy, and text is read as in `w[bmi]`."""
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) != len(self.shape):
            raise ValueError(
                f"an entry of shape {self.shape} takes {len(self.shape)} indices, not {len(keys)}"
            )
        index = []
        for axis, (each, length) in enumerate(zip(keys, self.shape, strict=True)):
            if isinstance(each, int | np.integer) and -length <= each < length:
                index.append(int(each) % length)
                continue
            try:
                index.append(place_of(str(each), along(self.labels, axis), length))
            except ValueError as error:
                raise ValueError(f"unknown entry {str(each)!r}: {error}") from None
        return self.entry(tuple(index))

    def _piecewise(self, x: Array, inner: Callable[[Array], Any], *outer: tuple[Any, Any]) -> Any:
        """`inner(x)`, except where one of the conditions of `outer` gives the value."""
        with np.errstate(all="ignore"):
            result = inner(x)
        for condition, value in (*outer, (np.isnan(x), np.nan)):
            result = np.where(condition, value, result)
        return result[()]

    def logpdf(self, x: ArrayLike) -> Any:
        x, (low, high) = self.in_order(x), self.support()
        outside = (x < low) | (x > high) | np.isinf(x)
        if self.discrete:
            outside = outside | (x != np.floor(x))
        return self._piecewise(x, self._logpdf, (outside, -np.inf))

    def _probability(self, x: ArrayLike, upper: bool) -> Any:
        x, (low, high) = self.in_order(x), self.support()
        x = np.floor(x) if self.discrete else x
        before = x < low if self.discrete else x <= low
        return self._piecewise(
            x, lambda x: self._tail(x, upper), (before, float(upper)), (x >= high, float(not upper))
        )

    def _inverse(self, q: ArrayLike, upper: bool) -> Any:
        q, (low, high) = np.asarray(q, dtype=np.float64), self.support()
        ends = (q == float(upper), low), (q == float(not upper), high), ((q < 0) | (q > 1), np.nan)
        return self._piecewise(q, lambda q: self._quantile(q, upper), *ends)

    def cdf(self, x: ArrayLike) -> Any:
        return self._probability(x, upper=False)

    def sf(self, x: ArrayLike) -> Any:
        return self._probability(x, upper=True)

    def logcdf(self, x: ArrayLike) -> Any:
        return _log_tail(self.cdf(x), self.sf(x))

    def logsf(self, x: ArrayLike) -> Any:
        return _log_tail(self.sf(x), self.cdf(x))

    def ppf(self, q: ArrayLike) -> Any:
        return self._inverse(q, upper=False)

    def isf(self, q: ArrayLike) -> Any:
        return self._inverse(q, upper=True)

    def median(self) -> Any:
        return self.ppf(0.5)

    def interval(self, confidence: ArrayLike = 0.95) -> tuple[Any, Any]:
        level = check.as_floats("confidence", confidence)
        check.require("confidence", level, (level >= 0) & (level <= 1), "between 0 and 1")
        return self.ppf((1 - level) / 2), self.isf((1 - level) / 2)

    def hdi(self, level: float = 0.95) -> tuple[Any, Any]:
        """The shortest interval that holds this mass."""
        return shortest_interval(self, as_level(level))

    def _moment(self, which: int) -> Any:
        with np.errstate(all="ignore"):
            return (self._moments()[which] + np.zeros(self.shape))[()]

    def mean(self) -> Any:
        return self._moment(0)

    def var(self) -> Any:
        return self._moment(1)

    def rvs(self, size: int | Size | None = None, random_state: Any = None) -> Any:
        """`size` is the shape of the result, as in SciPy; the entries' axes are added if it lacks them."""
        full, shape = as_size(size), self.shape
        if shape and full[-len(shape) :] != shape:
            full += shape
        return self.sample(full, np.random.default_rng(random_state))

    def sample(self, size: Size, rng: np.random.Generator) -> Any:
        with np.errstate(all="ignore"):
            draws = np.clip(self._draw(size, rng), -HUGE, HUGE)
        return draws.astype(np.int64) if self.discrete and np.all(draws < 2.0**62) else draws

    def to_normal(self, values: ArrayLike, rng: np.random.Generator) -> Array:
        values = np.asarray(values, dtype=np.float64)
        if self.shape and self.shape == values.shape[1:] and len(values) >= _MANY_VALUES:
            return np.hstack(
                [self.entry(i).to_normal(values[:, *i].copy(), rng) for i in np.ndindex(self.shape)]
            )
        scores = normal_scores(
            self, values, rng, scalar=not self.shape and not self.has_atoms, atoms=self.has_atoms
        )
        return scores.reshape(len(values), -1)

    def inverts(self, entries: int, *, has_parents: bool) -> bool:
        return not has_parents and entries <= MOST_INVERTED

    def from_normal(self, z: Array) -> Array:
        """The values (n, …) with these normal scores, inside the support."""
        if self.discrete or len(z) < _MANY_VALUES or self.shape not in ((), z.shape[1:]):
            return self._at_scores(z)
        values = np.empty(z.shape)
        for index in np.ndindex(self.shape):
            own = z[..., *index]
            found = interpolate(self._knots[:, *index], (own - _SCORES[0]) / (_SCORES[1] - _SCORES[0]))
            if (rough := np.isnan(found)).any():
                found[rough] = self.entry(index)._at_scores(own[rough])
            values[..., *index] = found
        return values

    @cached_property
    def _knots(self) -> Array:
        return self._at_scores(np.multiply.outer(_SCORES, np.ones(self.shape)))

    def _at_scores(self, z: Array) -> Array:
        tail, (low, high) = ndtr(-np.abs(z)), self.support()
        values = np.where(z < 0, self.ppf(tail), self.isf(tail))
        return values if self.discrete else np.clip(values, np.nextafter(low, high), np.nextafter(high, low))


class Discrete(Scalar):
    """A distribution on the whole numbers."""

    discrete = True


def _from_bits(bits: Any) -> Array:
    return np.copysign(np.asarray(np.abs(bits)).view(np.float64), bits)


def _log_tail(tail: Any, other: Any) -> Any:
    with np.errstate(divide="ignore"):
        return np.where(tail < other, np.log(tail), np.log1p(-other))[()]
