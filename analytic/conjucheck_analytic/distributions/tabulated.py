"""Distributions whose density is known, but whose distribution function has to be added up in a `CellTable`.

Tabulated        a formula for the density, and for the cells: von Mises, variance-gamma
TabulatedCounts  the same on the whole numbers: beta-binomial
FromDensity      a user's density, which may have jumps and poles
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.scalar import Discrete, Scalar
from conjucheck_analytic.quadrature.table import CellTable, cell_integrals
from conjucheck_arguments import Array

_BOOLE = np.array([7, 32, 12, 32, 7]) / 90
_EXACT_TERMS = 4096
"""So far from an end or the peak, probabilities change slowly enough to be summed by an integral."""
_MISSING_MASS = 1e-5
"""It would take 1e10 draws to see so small an error in a distribution function."""
_COUNTS_BEYOND = 50
"""In ranges of a sample, how far past it counts are summed. A geometric tail is long spent by then."""
_MOST_COUNTS = 1_000_000
_MOST_ROUGH = 10_000
_MOST_HALVINGS = 200


class Tabulated(Scalar):
    """Its parameters are single numbers."""

    @abstractmethod
    def _cut(self) -> Array:
        """The increasing edges of the cells, each of which holds (start, stop]."""

    def _mass(self, start: Array, stop: Array) -> Array:
        return cell_integrals(self.pdf, start, stop)

    def _beyond(self, x: Array) -> Any:
        """The upper tail at or past the last edge."""
        return 0.0

    @cached_property
    def _table(self) -> CellTable:
        edges = self._cut()
        return CellTable(edges, self._mass, self._beyond(edges[-1]))

    def _tail(self, x: Array, upper: bool) -> Any:
        tail, is_beyond = self._table.tail(x, upper), x > self._table.edges[-1]
        if np.any(is_beyond):
            return np.where(is_beyond, np.clip(self._beyond(x) if upper else 1 - self._beyond(x), 0, 1), tail)
        return tail

    def _quantile(self, q: Array, upper: bool) -> Any:
        table = self._table
        if not self.discrete:
            return table.quantile(q, upper)
        start, stop = table.bracket(q, upper)
        is_within = q >= table.above[-1] if upper else q <= table.below[-1]
        return stop if np.all(is_within & (stop - start == 1)) else super()._quantile(q, upper)

    def _expect(self, f: Callable[[Array], Array]) -> float:
        edges = self._table.edges
        return cell_integrals(lambda x: f(x) * self.pdf(x), edges[:-1], edges[1:]).sum()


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
            mass[wide] = cell_integrals(self._between, start + 0.5, stop + 0.5) + terms @ [-1, 1, 1, -1] / 24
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
    def holds_all_mass(self) -> bool:
        """The cells miss an atom, or a very long tail of counts."""
        return bool(abs(self._table.below[-1] - 1) < _MISSING_MASS)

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
