"""An array of separate scalar distributions, used as one distribution with array parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_arguments import Array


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


@dataclass(frozen=True, eq=False, repr=False)
class OnDemand(ByEntry):
    """Entries that are costly to set up. `make(index)` builds each when it is first used."""

    size: Size
    make: Callable[[Size], Scalar]
    _made: dict[Size, Scalar] = field(default_factory=dict, init=False)

    @property
    def shape(self) -> Size:
        return self.size

    def entry(self, index: Size) -> Scalar:
        if index not in self._made:
            self._made[index] = self.make(index)
        return self._made[index]
