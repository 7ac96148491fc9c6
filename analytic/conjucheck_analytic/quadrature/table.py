"""A density on the line as piecewise polynomials, refined until both of its tails keep their digits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy.special import logsumexp

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.quadrature.polynomials import gauss
from conjucheck_arguments import Array
from conjucheck_arguments.integrals import from_line, to_line

_ORDER = 20
_NODES, _WEIGHTS = gauss(_ORDER).places, gauss(_ORDER).weights
_TO_SERIES = gauss(_ORDER).to_series.T
_TOLERANCE = 1e-11
_EPS = np.finfo(np.float64).eps


def require_accuracy(error: float, limit: float = 1e-6) -> None:
    if not error <= limit:
        raise ValueError(
            f"quadrature cannot reach an error of {limit:g} here (it reached {error:.1g}). "
            "Centre and rescale the data, give a less extreme prior, or sample the PyMC twin"
        )


def nodes_between(edges: Array) -> Array:
    half = np.diff(edges)[:, None] / 2
    return edges[:-1, None] + half + half * _NODES


@dataclass(frozen=True, eq=False)
class Cells:
    """A distribution on the line, as the Gauss nodes of each cell between the edges."""

    edges: Array
    nodes: Array
    weights: Array
    """The probability that each node stands for."""
    log_mass: float
    error: float

    @classmethod
    def of(cls, density: Callable[[Array], Array], edges: Array) -> "Cells":
        """For a density that these edges are known to resolve."""
        nodes = nodes_between(edges)
        masses = density(nodes.ravel()).reshape(nodes.shape) * np.diff(edges)[:, None] / 2 * _WEIGHTS
        return cls(edges, nodes, masses / masses.sum(), np.log(masses.sum()), 0.0)

    @cached_property
    def _sums(self) -> dict[bool, tuple[Any, Any]]:
        """For each tail: the mass of the cells before each, and the series of the mass within it."""
        weights = self.weights
        masses, series = weights.sum(axis=1), ((weights / _WEIGHTS) @ _TO_SERIES).T
        return {
            False: (np.cumsum(np.r_[0, masses[:-1]]), legendre.legint(series, lbnd=-1)),
            True: (np.cumsum(np.r_[0, masses[:0:-1]])[::-1], -legendre.legint(series, lbnd=1)),
        }

    def tail(self, t: Array, upper: bool) -> Array:
        edges, (before, series) = self.edges, self._sums[upper]
        cell = np.clip(np.searchsorted(edges, t) - 1, 0, len(before) - 1)
        within = np.clip(2 * (t - edges[cell]) / (edges[cell + 1] - edges[cell]) - 1, -1, 1)
        return np.clip(before[cell] + legendre.legval(within, series[:, cell], tensor=False), 0, 1)

    def quantile(self, q: Array, upper: bool) -> Array:
        from scipy.optimize.elementwise import find_root  # slow to import, and few families need it

        edges, (before, _) = self.edges, self._sums[upper]
        cell = np.searchsorted(-before, -q) if upper else np.searchsorted(before, q) - 1
        cell = np.clip(cell, 0, len(before) - 1)
        ends = edges[cell], edges[cell + 1]
        root = find_root(lambda t, q: self.tail(t, upper) - q, ends, args=(q,), tolerances={"frtol": 1e-13})
        # Rounding can leave the root just past the end of its cell.
        nearer = np.where(np.abs(root.f_bracket[0]) < np.abs(root.f_bracket[1]), *root.bracket)
        return np.where(root.success, root.x, nearer)


@dataclass(frozen=True, eq=False)
class DensityTable:
    """`log_f` need not be normalised. `breaks` holds its peaks and kinks, and `width` its finest scale."""

    log_f: Callable[[Array], Array]
    breaks: Any
    width: float
    max_cells: int = 2_000
    depth: float = 70.0
    """The table ends where the tails hold exp(−depth) of the mass."""

    def _evaluate(self, t: Array) -> Array:
        with np.errstate(all="ignore"):
            values = self.log_f(t.ravel()).reshape(t.shape)
        return np.where(np.isfinite(values), values, -np.inf)

    def _first_edges(self) -> Array:
        """Cells that double in size away from each break, until no mass is left."""
        breaks = np.unique(self.breaks)
        edges = [breaks]
        for start, stop in pairwise(breaks):
            steps = self.width * 2.0 ** np.arange(np.log2((stop - start) / self.width) - 1)
            edges += [start + steps, stop - steps]
        top = self._evaluate(np.concatenate(edges)).max() + np.log(self.width)
        for end, side in ((breaks[0], -1), (breaks[-1], 1)):
            for power in range(0, 600, 4):
                steps = self.width * 2.0 ** np.arange(power, power + 4)
                masses = self._evaluate(end + side * steps) + np.log(steps)
                top = max(top, masses.max())
                is_past = masses[-1] < top - self.depth
                edges.append(
                    end + side * steps[: 1 + np.argmax(masses < top - self.depth) if is_past else None]
                )
                if is_past:
                    break
            else:
                require_accuracy(np.inf)
        return np.unique(np.concatenate(edges))

    @cached_property
    def cells(self) -> Cells:
        edges = self._first_edges()
        logs, fresh = np.empty((len(edges) - 1, _ORDER)), np.ones(len(edges) - 1, dtype=bool)
        while True:
            half, nodes = np.diff(edges) / 2, nodes_between(edges)
            logs[fresh] = self._evaluate(nodes[fresh])
            top = logs.max()
            values = np.exp(logs - top) * half[:, None]
            masses, errors = values @ _WEIGHTS, np.abs(values @ _TO_SERIES[:, -2:]).sum(axis=1)
            tails = np.minimum(np.cumsum(masses), np.cumsum(masses[::-1])[::-1])
            # Rounding in the log density, and in the nodes themselves, sets a floor on the error.
            noise = _EPS * (30 * abs(top) + 300 * np.abs(nodes[:, 0]) / half)
            allowed = _TOLERANCE * tails + noise * masses + np.exp(-self.depth) * masses.sum()
            split = errors > allowed
            if not split.any() or len(edges) > self.max_cells:
                break
            edges = np.sort(np.r_[edges, (edges[:-1] + half)[split]])
            logs, fresh = np.repeat(logs, 1 + split, axis=0), np.repeat(split, 1 + split)
        total = masses.sum()
        error = errors.sum() / total + _EPS * (1 + abs(top))
        require_accuracy(error)
        return Cells(edges, nodes, values * _WEIGHTS / total, top + np.log(total), error)

    def log_expectation(self, log_term: Callable[[Array, Array], Array], x: Array) -> Array:
        """For each x, the log of the mean of exp(log_term(x, t))."""
        nodes, weights = self.cells.nodes.ravel(), self.cells.weights.ravel()
        with np.errstate(divide="ignore"):
            parts = np.array_split(x, 1 + len(x) // 256)
            return np.concatenate(
                [logsumexp(log_term(part[:, None], nodes) + np.log(weights), axis=1) for part in parts]
            )


@dataclass(frozen=True, eq=False, repr=False)
class Integrated(Scalar):
    """The distribution of a table, carried from the line onto `ends`.

    `normalised` is its log density where that is known without the table, which is then built only if needed.
    """

    table: DensityTable
    ends: tuple[float, float] = (-np.inf, np.inf)
    normalised: Callable[[Array], Array] | None = None

    @property
    def shape(self) -> Size:
        return ()

    def support(self) -> tuple[Any, Any]:
        return self.ends

    def _logpdf(self, x: Array) -> Any:
        t = to_line(x, *self.ends)
        usable, result = np.isfinite(t), np.full(x.shape, -np.inf)
        if not usable.any():
            return result
        if self.normalised:
            result[usable] = self.normalised(x[usable])
        else:
            slope = from_line(t[usable], *self.ends)[1]
            result[usable] = self.table.log_f(t[usable]) - slope - self.table.cells.log_mass
        return np.where(np.isnan(result), -np.inf, result)

    def _tail(self, x: Array, upper: bool) -> Any:
        return self.table.cells.tail(to_line(x, *self.ends), upper)

    def _quantile(self, q: Array, upper: bool) -> Any:
        return from_line(self.table.cells.quantile(q, upper), *self.ends)[0]

    def _moments(self) -> tuple[Any, Any]:
        weights = self.table.cells.weights.ravel()
        x, weights = (
            from_line(self.table.cells.nodes.ravel()[weights > 0], *self.ends)[0],
            weights[weights > 0],
        )
        below, above = np.cumsum(weights), np.cumsum(weights[::-1])[::-1]
        distance = np.abs(x - x[np.argmax(below > 0.5)])

        def diverges(power: int, tail: Array) -> bool:
            """A moment that still grows where almost no mass is left has no limit."""
            terms = weights * distance**power
            return not terms[tail < np.exp(-0.7 * self.table.depth)].sum() < 0.02 * terms.sum()

        mean = weights @ x + (np.inf if diverges(1, above) else 0) - (np.inf if diverges(1, below) else 0)
        return mean, np.inf if diverges(2, np.minimum(below, above)) else weights @ (x - mean) ** 2
