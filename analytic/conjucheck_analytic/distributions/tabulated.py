"""Distributions whose density is known but whose distribution function has to be added up.

The support is cut into cells on which the density is smooth, and Gauss-Legendre quadrature gives each
cell's mass to rounding error. Both tails are summed from their own end, so small ones keep their digits.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.scalar import Discrete, Scalar
from conjucheck_arguments import Array

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(10)
_BOOLE = np.array([7, 32, 12, 32, 7]) / 90
_EXACT_TERMS = 4096
_MISSING_MASS = 1e-5
"""It would take 1e10 draws to see so small an error in a distribution function."""
_COUNTS_BEYOND = 50
"""In ranges of a sample, how far past it counts are summed. A geometric tail is long spent by then."""
_MOST_COUNTS = 1_000_000
_MOST_ROUGH = 10_000
_MOST_HALVINGS = 200


def integrate(function: Callable[[Array], Array], start: Array, stop: Array) -> Array:
    half = (stop - start) / 2
    return function((start + half)[..., None] + half[..., None] * _NODES) @ _WEIGHTS * half


class Tabulated(Scalar):
    """Its parameters are single numbers."""

    @abstractmethod
    def _cut(self) -> Array:
        """The increasing edges of the cells, each of which holds (start, stop]."""

    def _mass(self, start: Array, stop: Array) -> Array:
        return integrate(self.pdf, start, stop)

    def _beyond(self, x: Array) -> Any:
        """The upper tail at or past the last edge."""
        return 0.0

    @cached_property
    def _table(self) -> tuple[Array, Array, Array]:
        edges = self._cut()
        masses = np.concatenate([[0.0], self._mass(edges[:-1], edges[1:]), [self._beyond(edges[-1])]])
        return edges, np.cumsum(masses[:-1]), np.cumsum(masses[:0:-1])[::-1]

    def _tail(self, x: Array, upper: bool) -> Any:
        edges, below, above = self._table
        inner = np.clip(np.nan_to_num(x), edges[0], edges[-1])
        if upper:
            cell = np.searchsorted(edges, inner)
            tail = above[cell] + self._mass(inner, edges[cell])
        else:
            cell = np.searchsorted(edges, inner, side="right") - 1
            tail = below[cell] + self._mass(edges[cell], inner)
        if np.any(x > edges[-1]):
            tail = np.where(x > edges[-1], self._beyond(x) if upper else 1 - self._beyond(x), tail)
        return np.clip(tail, 0, 1)

    def _quantile(self, q: Array, upper: bool) -> Any:
        edges, below, above = self._table
        rising, target, sign = (-above, -q, -1) if upper else (below, q, 1)
        cell = np.clip(np.searchsorted(rising, target), 1, len(edges) - 1)
        if self.discrete:
            single = (edges[cell] - edges[cell - 1] == 1) & (target <= rising[-1])
            return edges[cell] if np.all(single) else super()._quantile(q, upper)
        x = np.interp(target, rising, edges)
        for _ in range(5):
            step = np.nan_to_num((sign * self._tail(x, upper) - target) / self.pdf(x))
            x = np.clip(x - step, edges[cell - 1], edges[cell])
        return x


class TabulatedCounts(Tabulated, Discrete):
    """Summed term by term near the ends and the peak, and by Euler and Maclaurin's formula between."""

    def _cut_around(self, peak: float, last: float) -> Array:
        near = np.arange(min(_EXACT_TERMS, last + 2))
        far = np.exp(np.arange(np.log(_EXACT_TERMS), np.log(last + 1), 0.02))
        steps = np.concatenate([near, np.floor(far)])
        edges = np.concatenate([steps - 1, np.floor(peak) - steps, np.floor(peak) + steps, last - steps])
        return np.unique(np.clip(edges, -1, last))

    def _mass(self, start: Array, stop: Array) -> Array:
        start, stop = np.broadcast_arrays(start, stop)
        mass = np.zeros(start.shape)
        single, wide = stop - start == 1, stop - start > 1
        if single.any():
            mass[single] = self._between(stop[single])
        if wide.any():
            start, stop = start[wide], stop[wide]
            terms = self._between(np.stack([start, start + 1, stop, stop + 1], axis=-1))
            mass[wide] = integrate(self._between, start + 0.5, stop + 0.5) + terms @ [-1, 1, 1, -1] / 24
        return np.maximum(mass, 0)

    def _between(self, x: Array) -> Array:
        """The probability's formula, which is smooth between the whole numbers too."""
        return np.exp(self._logpdf(x))


@dataclass(frozen=True, eq=False, repr=False)
class FromDensity(Tabulated):
    """Any density, or any masses on the whole numbers. Values `drawn` from it show where to cut the cells."""

    log_density: Callable[[Array], Array]
    drawn: Array
    discrete: bool = False  # type: ignore[misc]

    @property
    def shape(self) -> Size:
        return ()

    @property
    def is_whole(self) -> bool:
        """Whether the cells hold all of the mass. They miss an atom, or a very long tail of counts."""
        return bool(abs(self._table[1][-1] - 1) < _MISSING_MASS)

    def support(self) -> tuple[float, float]:
        return -np.inf, np.inf

    def _logpdf(self, x: Array) -> Array:
        logs = self.log_density(x)
        return np.where(logs < np.inf, logs, -np.inf)

    def _moments(self) -> tuple[float, float]:
        return np.nan, np.nan

    def _mass(self, start: Array, stop: Array) -> Array:
        return self.pdf(stop) * (stop > start) if self.discrete else super()._mass(start, stop)

    def _cut(self) -> Array:
        low, high = self.drawn.min(), self.drawn.max()
        if self.discrete:
            reach = min(_COUNTS_BEYOND * (high - low + 1), _MOST_COUNTS)
            return np.arange(low - reach, min(high, low + _MOST_COUNTS) + reach)
        outwards = (high - low) * 2.0 ** np.arange(-8, 100)
        edges = [np.unique(np.concatenate([low - outwards, self.drawn, high + outwards]))]
        start, stop = edges[0][:-1], edges[0][1:]
        # A cell with a kink, a jump or a pole is halved until Boole's rule, which sees its ends, agrees.
        while 0 < len(start) < _MOST_ROUGH and len(edges) < _MOST_HALVINGS:
            closed = self.pdf(np.linspace(start, stop, len(_BOOLE), axis=1)) @ _BOOLE * (stop - start)
            rough = np.abs(closed - self._mass(start, stop)) > _MISSING_MASS / _MOST_ROUGH
            start, stop = start[rough], stop[rough]
            edges.append(middle := (start + stop) / 2)
            start, stop = np.append(start, middle), np.append(middle, stop)
        return np.unique(np.concatenate(edges))


class ByEntry(Scalar):
    """An array of distributions that cannot share array parameters. A subclass gives each `entry`."""

    def _each(self, method: Callable[[Scalar, Array], Any], x: Any = 0.0) -> Array:
        x = np.broadcast_to(x, np.broadcast_shapes(np.shape(x), self.shape))
        result = np.empty(x.shape)
        for index in np.ndindex(self.shape):
            where = (..., *(i if n > 1 else slice(None) for i, n in zip(index, self.shape, strict=True)))
            result[where] = method(self.entry(index), x[where])
        return result

    def support(self) -> tuple[Any, Any]:
        return self._each(lambda part, _: part.support()[0]), self._each(lambda part, _: part.support()[1])

    def _logpdf(self, x: Array) -> Any:
        return self._each(lambda part, x: part.logpdf(x), x)

    def _tail(self, x: Array, upper: bool) -> Any:
        return self._each(lambda part, x: part._probability(x, upper), x)

    def _quantile(self, q: Array, upper: bool) -> Any:
        return self._each(lambda part, q: part._inverse(q, upper), q)

    def _moments(self) -> tuple[Any, Any]:
        return self._each(lambda part, _: part.mean()), self._each(lambda part, _: part.var())

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return self._each(lambda part, x: part.rvs(x.shape, rng), np.empty(size))


@dataclass(frozen=True, eq=False, repr=False)
class Entrywise(ByEntry):
    parts: Any

    @classmethod
    def of(cls, parts: Sequence[Any]) -> "Entrywise":
        return cls(np.array(parts, dtype=object))

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.parts.flat[0].discrete

    def entry(self, index: Size) -> Scalar:
        return self.parts[index]
