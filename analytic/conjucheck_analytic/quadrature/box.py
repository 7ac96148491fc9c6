"""One box of a cubature: a polynomial through the log density, and the integral of its exponential.

The log density is costly but smooth, so it is sampled coarsely, at Chebyshev's nodes. Its exponential needs
many more, and those come from the polynomial at no cost, on a Gauss–Legendre grid. The last terms of each
series estimate its error.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial import legendre

from conjucheck_analytic.quadrature import polynomials as poly
from conjucheck_arguments import Array

_FINE_COUNTS = (12, 24, 40, 64, 128)
"""The Gauss nodes on an axis, as the grid of the exponential grows."""
_MOST_NODES = 33
"""Of the log density on an axis. A box that needs more is cut."""
_TINY = 1e-300


def nodes_of(low: Array, high: Array, counts: Sequence[int]) -> Array:
    return (low + high) / 2 + (high - low) / 2 * poly.grid([poly.lobatto(count).places for count in counts])


class Box:
    """`logs` holds the log density at the nodes. An error below exp(`log_floor`) is not worth any work.

    log_mass    of `series`, the polynomial that stands for the log density
    log_errors  the integral of its absolute error, by the axis that is to blame
    shares      how the mass, or the error if that is larger, is spread over the nodes
    log_faces   (side, axis): the density integrated over each face
    can_double  for each axis, whether more nodes would help more than a cut
    ridge       the axis across a ridge that is too narrow for the box, and its place on that axis
    """

    @np.errstate(all="ignore")
    def __init__(self, low: Array, high: Array, logs: Array, log_floor: float) -> None:
        self.low, self.high, self.logs = low, high, logs
        self.half, self.size = (high - low) / 2, len(low)
        self.ridge: tuple[int, float] | None = None
        self._log_scale = np.log(self.half).sum()
        is_finite = logs > -1e100
        self.top = logs[is_finite].max(initial=-np.inf)
        values = logs - self.top if is_finite.all() else is_finite.astype(float)
        coarse = [poly.lobatto(count) for count in logs.shape]
        last, middle = zip(
            *(_last_terms(values, axis, nodes) for axis, nodes in enumerate(coarse)), strict=True
        )
        self.roughness = np.array([terms.max() for terms in last])
        decay, counts = self.roughness / [terms.max() + _TINY for terms in middle], np.array(logs.shape)
        is_converging = (decay < np.where(counts > 9, 0.01, 0.15)) & (self.roughness * decay**2 < 0.01)
        self.can_double = is_finite.all() & ((counts < 9) | (is_converging & (counts < _MOST_NODES)))
        self.is_smooth = bool(is_finite.all() and self.roughness.sum() < 0.5)
        if self.is_smooth:
            self.series = poly.transformed(values, [nodes.to_series for nodes in coarse])
            self._integrate(last, log_floor)
        else:
            self._fit_constant(np.where(is_finite, logs - self.top, np.nan), coarse)

    def _fit_constant(self, values: Array, coarse: list[poly.Nodes]) -> None:
        """No polynomial fits, so a constant stands in and all of the mass counts as error."""
        weights = poly.outer_product([nodes.weights for nodes in coarse])
        mean = np.nansum(np.exp(values) * weights) / 2**self.size + _TINY
        self.series, self.counts = np.full((1,) * self.size, np.log(mean)), (2,) * self.size
        self._store_marginals(np.exp(self._log_densities(self.counts)))
        bound = poly.concave_bound(values, [nodes.places for nodes in coarse])
        masses = np.exp(bound - bound.max()) * weights + _TINY
        self.shares = masses / masses.sum()
        log_error = self.top + self._log_scale + bound.max() + np.log(3 * masses.sum())
        self.log_errors = np.where(np.arange(self.size) == self.roughness.argmax(), log_error, -np.inf)
        sampled = np.nan_to_num(np.exp(values)) * weights
        ends = [_summed_to(sampled, k)[[0, -1]] / nodes.weights[0] for k, nodes in enumerate(coarse)]
        self.log_faces = self.top + self._log_scale + np.log(np.transpose(ends) / self.half)

    def _integrate(self, last: Sequence[Array], log_floor: float) -> None:
        """Grows the Gauss grid until its error is below the polynomial's, which its `last` terms show."""
        levels, most = np.zeros(self.size, dtype=int), len(_FINE_COUNTS) - (1 if self.size < 3 else 2)
        while True:
            self.counts = tuple(_FINE_COUNTS[level] for level in levels)
            fine = [poly.gauss(count) for count in self.counts]
            logs = self._log_densities(self.counts)
            peak = logs.max()
            densities = np.exp(logs - peak)
            masses = densities * poly.outer_product([nodes.weights for nodes in fine])
            total = masses.sum()
            log_mass = self.top + self._log_scale + peak + np.log(total)
            binning = [poly.nearest_lobatto(*pair) for pair in zip(self.logs.shape, self.counts, strict=True)]
            self.shares = poly.transformed(masses, binning) / total + _TINY
            misfit = np.array([np.sum(self.shares.sum(axis=k) * terms) for k, terms in enumerate(last)])
            fine_terms = [_last_terms(masses, k, nodes, by=nodes.weights)[0] for k, nodes in enumerate(fine)]
            unresolved = np.array([terms.sum() for terms in fine_terms]) / total
            is_coarse = unresolved > max(1e-13, misfit.sum() / 10, np.exp(log_floor - log_mass))
            if not np.any(is_coarse & (levels < most)):
                break
            levels += is_coarse & (levels < most)
        self.log_errors = log_mass + np.log(misfit + unresolved)
        self.can_double &= misfit > unresolved
        if unresolved.max() > 0.01:
            self._look_for_ridge(peak)
        self.top, self.series = self.top + peak, self.series.copy()
        self.series.flat[0] -= peak
        self._store_marginals(densities)
        ends = [marginal[[0, -1]] for marginal in self._marginals]
        self.log_faces = self.top + self._log_scale + np.log(np.transpose(ends) / self.half)

    def _look_for_ridge(self, peak: float) -> None:
        """The log density may rise far above `peak` between the Gauss nodes, or beyond the last."""
        axes = [np.r_[-1, poly.gauss(count).places, 1] for count in self.counts]
        bases = [
            poly.chebyshev_at(places, size) for places, size in zip(axes, self.series.shape, strict=True)
        ]
        logs = poly.transformed(self.series, bases)
        bound = poly.concave_bound(logs, axes)
        if bound.max() < peak + 1:
            return
        where = np.unravel_index(bound.argmax(), bound.shape)
        bends = []
        for axis, places in enumerate(axes):
            three = np.clip(where[axis], 1, len(places) - 2) + np.arange(-1, 2)
            slopes = np.diff(logs[*where[:axis], three, *where[axis + 1 :]]) / np.diff(places[three])
            bends.append((slopes[0] - slopes[1]) / np.ptp(places[three]))
        axis = int(np.argmax(bends))
        self.log_errors = np.where(
            np.arange(self.size) == axis, self.log_errors.max() + bound.max() - peak, -np.inf
        )
        self.can_double[:] = False
        self.ridge = axis, self.low[axis] + self.half[axis] * (1 + axes[axis][where[axis]])

    def _log_densities(self, counts: Sequence[int]) -> Array:
        return poly.transformed(
            self.series,
            [poly.chebyshev_at_gauss(*pair) for pair in zip(self.series.shape, counts, strict=True)],
        )

    def _store_marginals(self, densities: Array) -> None:
        """The mass and the marginals. The whole fine grid would be too large to store."""
        weights = [poly.gauss(count).weights for count in self.counts]
        masses = densities * poly.outer_product(weights)
        self.log_mass = self.top + self._log_scale + np.log(masses.sum())
        self._marginals = [_summed_to(masses, k) / weights[k] for k in range(self.size)]
        if self.size == 3:
            self._first_two = poly.gauss(self.counts[0]).to_series @ (densities @ weights[2])

    def local(self, u: Array) -> Array:
        """Points, or their first few coordinates, on the scale where the box runs from −1 to 1."""
        size = u.shape[1]
        return (u - self.low[:size]) / self.half[:size] - 1

    def holds(self, u: Array) -> poly.Mask:
        size = u.shape[1]
        return np.all((u >= self.low[:size]) & (u < self.high[:size]), axis=1)

    def log_density(self, u: Array) -> Array:
        return self.top + poly.series_at(self.series, self.local(u))

    def missed_share(self, u: Array, logs: Array) -> Array:
        """The share of the true density that the box misses at each point, if above its own error."""
        if not self.is_smooth:
            return np.clip(logs - self.top, 0, 1)
        gaps = np.abs(logs - self.log_density(u))
        return np.where(gaps > 1e-7 + 10 * self.roughness.sum(), np.minimum(gaps, 1), 0)

    def marginal(self, axis: int, u: Array, log_total: float) -> Array:
        """The density of one coordinate, with the others integrated over the box."""
        if self.size == 1:
            return np.exp(self.log_density(u[:, None]) - log_total)
        series = poly.gauss(self.counts[axis]).to_series @ self._marginals[axis]
        scale = np.exp(self.top + self._log_scale - log_total) / self.half[axis]
        return scale * legendre.legval((u - self.low[axis]) / self.half[axis] - 1, series)

    def line(self, u: Array, log_total: float) -> Array:
        """The density of the coordinate after those of `u` at its Gauss nodes, any later one integrated."""
        axis = u.shape[1]
        if axis < self.size - 1:
            scale = np.exp(self.top - log_total) * self.half[-1]
            return scale * poly.series_at(self._first_two, self.local(u), legendre.legvander)
        basis = poly.chebyshev_at_gauss(self.series.shape[-1], self.counts[-1])
        return np.exp(poly.series_at(self.series, self.local(u)) @ basis.T + (self.top - log_total))

    def rule(self, count: int) -> tuple[Array, Array]:
        """Gauss nodes and weights for the box's own density: `count` on each axis, given the earlier."""
        points, weights = np.zeros((1, 0)), np.ones(1)
        counts = [fine + 8 * (count // 8 + 1) if count > 3 else max(fine, 8) for fine in self.counts]
        bases = [poly.chebyshev_at_gauss(*pair) for pair in zip(self.series.shape, counts, strict=True)]
        for axis in range(self.size):
            logs = poly.transformed(poly.series_at(self.series, points), bases[axis:])
            logs = logs.reshape(len(points), -1)
            masses = np.exp(logs - logs.max(axis=1, keepdims=True))
            masses *= poly.outer_product([poly.gauss(fine).weights for fine in counts[axis:]]).ravel()
            along = masses.reshape(len(points), counts[axis], -1).sum(axis=2)
            nodes, shares = poly.gauss_rules(poly.gauss(counts[axis]).places, along, count)
            points, weights = (
                np.c_[np.repeat(points, count, axis=0), nodes.ravel()],
                (weights[:, None] * shares).ravel(),
            )
        return self.low + self.half * (points + 1), weights

    def defect(self, nodes: Array, weights: Array) -> float:
        """How far a rule misses the mean and the variance of each coordinate, in standard deviations."""
        misses = []
        for marginal, count, column in zip(self._marginals, self.counts, self.local(nodes).T, strict=True):
            places, masses = poly.gauss(count).places, marginal * poly.gauss(count).weights
            mean = np.average(places, weights=masses)
            z = (column - mean) / np.sqrt(np.average((places - mean) ** 2, weights=masses))
            misses += [np.average(z, weights=weights), np.average(z**2, weights=weights) - 1]
        return np.fmin(np.abs(misses).max(), 1)

    def misfit(self, f: Callable[[Array], Array]) -> Array:
        """The mean distance of each column of f from a polynomial, which shows any jump."""
        counts = (_MOST_NODES if self.size < 3 else 17,) * self.size
        u, nodes = nodes_of(self.low, self.high, counts), poly.lobatto(counts[0])
        values = f(u).T.reshape(-1, *counts)
        bases = [poly.chebyshev_at(nodes.places, size) for size in self.series.shape]
        logs = poly.transformed(self.series, bases)
        shares = np.exp(logs - logs.max()) * poly.outer_product([nodes.weights] * self.size)
        terms = [_last_terms(values, k + 1, nodes)[0] * shares.sum(axis=k) for k in range(self.size)]
        return np.sum([part.reshape(len(values), -1).sum(axis=1) for part in terms], axis=0) / shares.sum()


def _last_terms(values: Array, axis: int, nodes: poly.Nodes, by: Array | float = 1.0) -> tuple[Array, Array]:
    """On each line along the axis: the size of the series' last terms, and of as many from its middle."""
    count = len(nodes.places)
    last = np.arange(count - (2 if count < 17 else 3), count)
    rows = nodes.to_series[np.r_[last, last - count // 2]] / by
    terms = np.abs(poly.axis_last(values, axis) @ rows.T)
    return terms[..., : len(last)].sum(axis=-1), terms[..., len(last) :].sum(axis=-1)


def _summed_to(masses: Array, axis: int) -> Array:
    return masses.sum(axis=tuple(k for k in range(masses.ndim) if k != axis))
