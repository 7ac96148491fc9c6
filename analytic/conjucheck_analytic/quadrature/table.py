"""A distribution function of one variable, as a table of cells whose masses are added up.

The support is cut into cells on which the density is smooth, so Gauss–Legendre quadrature gives the mass of
any part of a cell to rounding error. Each tail is summed from its own end, and so keeps its digits however
small it is.

`CellTable` takes the cells as given. `tabulate` finds them for a density that is costly, or known up to a
constant, and stores a polynomial in each so that the density is not needed again.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from conjucheck_analytic.numerics.chunks import in_chunks
from conjucheck_analytic.quadrature.polynomials import gauss
from conjucheck_arguments import EPS, Array

Density = Callable[[Array], Array]

LIMIT = 1e-6
"""Any quadrature whose error is larger than this is refused."""
DEPTH = 70.0
"""Unless it is told otherwise, `tabulate` stops where a tail holds exp(−70) of the mass."""

_ORDER = 20
"""The nodes of the polynomial in a cell. A Gauss rule of half as many would integrate it exactly."""
_TOLERANCE = 1e-11
"""The error of a cell, as a share of the smaller tail that includes it."""
_NEGLIGIBLE = 1e-12
"""The error of a cell, as a share of the whole mass, where the density itself is no better than that."""


class CellTable:
    """Each cell holds (start, stop] between two `edges`, and `mass(start, stop)` gives any part of a cell.

    `below` and `above` are the tails at the edges. `beyond` is the mass past the last.
    """

    def __init__(self, edges: Array, mass: Callable[[Array, Array], Array], beyond: float = 0.0) -> None:
        self.edges, self._mass = edges, mass
        masses = np.concatenate([[0.0], mass(edges[:-1], edges[1:]), [beyond]])
        self.below, self.above = np.cumsum(masses[:-1]), np.cumsum(masses[:0:-1])[::-1]

    def tail(self, x: Array, upper: bool) -> Array:
        """P(X > x) if `upper`, else P(X ≤ x). Outside the table, it is that at the nearer end."""
        x = np.clip(np.nan_to_num(x), self.edges[0], self.edges[-1])
        if upper:
            edge = np.searchsorted(self.edges, x)
            return np.clip(self.above[edge] + self._mass(x, self.edges[edge]), 0, 1)
        edge = np.searchsorted(self.edges, x, side="right") - 1
        return np.clip(self.below[edge] + self._mass(self.edges[edge], x), 0, 1)

    def bracket(self, q: Array, upper: bool) -> tuple[Array, Array]:
        """The ends of the cell in which the tail reaches q."""
        stop = np.searchsorted(-self.above, -q) if upper else np.searchsorted(self.below, q)
        stop = np.clip(stop, 1, len(self.edges) - 1)
        return self.edges[stop - 1], self.edges[stop]

    def quantile(self, q: Array, upper: bool) -> Array:
        from scipy.optimize.elementwise import find_root  # slow to import, and few families need it

        root = find_root(
            lambda x, q: self.tail(x, upper) - q,
            self.bracket(q, upper),
            args=(q,),
            tolerances={"frtol": 1e-13},
        )
        # Rounding can leave the root just past the end of its cell.
        nearer = np.where(np.abs(root.f_bracket[0]) < np.abs(root.f_bracket[1]), *root.bracket)
        return np.where(root.success, root.x, nearer)


def cell_integrals(f: Density, start: Array, stop: Array) -> Array:
    """The integral of a smooth f from each start to its stop."""
    rule = gauss(_ORDER // 2)
    return f(_nodes(start, stop, rule.places)) @ rule.weights * (stop - start) / 2


def _nodes(start: Array, stop: Array, places: Array) -> Array:
    half = (stop - start) / 2
    return (start + half)[..., None] + half[..., None] * places


class PolynomialTable(CellTable):
    """A density is replaced in each cell by the polynomial through its `values` at the Gauss nodes.

    nodes, weights  (cell, node): a rule for means over the distribution
    log_mass        of the density, which is exp(log_scale) times the values
    error           of the mass, as a share of it
    """

    def __init__(self, edges: Array, values: Array, log_scale: float = 0.0, error: float = 0.0) -> None:
        rule, scaled = gauss(_ORDER), values * np.diff(edges)[:, None] / 2
        total = np.sum(scaled @ rule.weights)
        self.nodes, self.weights = _nodes(edges[:-1], edges[1:], rule.places), scaled * rule.weights / total
        self.log_mass, self.error = log_scale + np.log(total), error
        self._antiderivatives = legendre.legint(rule.to_series @ scaled.T / total)
        super().__init__(edges, self._polynomial_mass)

    @classmethod
    def of(cls, density: Density, edges: Array, halvings: int = 0) -> "PolynomialTable":
        """For a density that these edges resolve, once the rough cells are halved up to so many times."""
        rule, half = gauss(_ORDER), np.diff(edges) / 2
        values = density(_nodes(edges[:-1], edges[1:], rule.places).ravel()).reshape(-1, _ORDER)
        is_rough = _cell_errors(values, half) > _NEGLIGIBLE * (values @ rule.weights) @ half
        if halvings and is_rough.any():
            return cls.of(density, np.union1d(edges, (edges[:-1] + half)[is_rough]), halvings - 1)
        return cls(edges, values)

    def _polynomial_mass(self, start: Array, stop: Array) -> Array:
        cell = np.minimum(np.searchsorted(self.edges, start, side="right"), len(self.edges) - 1) - 1
        ends = 2 * (np.stack([start, stop]) - self.edges[cell]) / np.diff(self.edges)[cell] - 1
        before, through = legendre.legval(ends, self._antiderivatives[:, cell], tensor=False)
        return through - before

    @np.errstate(divide="ignore")
    def log_mixture(self, log_term: Callable[[Array, Array], Array], x: Array) -> Array:
        """For each x, the log of the mean of exp(log_term(x, t)) over this distribution of t."""
        flat, nodes, log_weights = np.ravel(x), self.nodes.ravel(), np.log(self.weights.ravel())
        result = np.empty(len(flat))
        for rows in in_chunks(len(flat), len(nodes)):
            result[rows] = logsumexp(log_term(flat[rows, None], nodes) + log_weights, axis=1)
        return result.reshape(np.shape(x))


def tabulate(
    log_f: Density, breaks: ArrayLike, width: float, most_cells: int, depth: float = DEPTH
) -> PolynomialTable:
    """The table of a log density on the line, with peaks and kinks at `breaks` and no scale below `width`.

    A cell is halved until the last terms of its Legendre series are small beside the tail that it lies in.
    """

    @np.errstate(all="ignore")
    def evaluate(t: Array) -> Array:
        values = log_f(t.ravel()).reshape(t.shape)
        return np.where(np.isfinite(values), values, -np.inf)

    rule, edges = gauss(_ORDER), _first_edges(evaluate, np.unique(breaks), width, depth)
    logs, is_new = np.empty((len(edges) - 1, _ORDER)), np.ones(len(edges) - 1, dtype=bool)
    while True:
        half, nodes = np.diff(edges) / 2, _nodes(edges[:-1], edges[1:], rule.places)
        logs[is_new] = evaluate(nodes[is_new])
        top = logs.max()
        values = np.exp(logs - top)
        masses, errors = values @ rule.weights * half, _cell_errors(values, half)
        tails = np.minimum(np.cumsum(masses), np.cumsum(masses[::-1])[::-1])
        # Rounding in the log density, and in the nodes themselves, sets a floor on the error.
        noise = EPS * (30 * abs(top) + 300 * np.abs(nodes[:, 0]) / half)
        split = errors > _TOLERANCE * tails + noise * masses + np.exp(-depth) * masses.sum()
        if not split.any() or len(edges) > most_cells:
            break
        edges = np.sort(np.r_[edges, (edges[:-1] + half)[split]])
        logs, is_new = np.repeat(logs, 1 + split, axis=0), np.repeat(split, 1 + split)
    error = errors.sum() / masses.sum() + EPS * (1 + abs(top))
    require_accuracy(error)
    return PolynomialTable(edges, values, top, error)


def _cell_errors(values: Array, half: Array) -> Array:
    """The last terms of each cell's Legendre series, as masses."""
    return np.abs(values @ gauss(_ORDER).to_series[-2:].T).sum(axis=1) * half


def _first_edges(log_f: Density, breaks: Array, width: float, depth: float) -> Array:
    """Cells that double in size away from each break, until no mass is left."""
    edges = [breaks]
    for start, stop in pairwise(breaks):
        steps = width * 2.0 ** np.arange(np.log2((stop - start) / width) - 1)
        edges += [start + steps, stop - steps]
    top = log_f(np.concatenate(edges)).max() + np.log(width)
    for end, side in ((breaks[0], -1), (breaks[-1], 1)):
        for power in range(0, 600, 4):
            steps = width * 2.0 ** np.arange(power, power + 4)
            masses = log_f(end + side * steps) + np.log(steps)
            top = max(top, masses.max())
            is_past = masses < top - depth
            edges.append(end + side * steps[: 1 + is_past.argmax() if is_past[-1] else None])
            if is_past[-1]:
                break
        else:
            require_accuracy(np.inf)
    return np.unique(np.concatenate(edges))


def require_accuracy(error: float, limit: float = LIMIT) -> None:
    if not error <= limit:
        raise ValueError(
            f"quadrature cannot reach an error of {limit:g} here (it reached {error:.1g}). "
            "Centre and rescale the data, give a less extreme prior, or sample the PyMC twin"
        )
