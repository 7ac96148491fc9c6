"""The integral of any density of one to three entries, and the distribution that it gives."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from conjucheck_analytic.numerics.progress import Progress
from conjucheck_analytic.numerics.special import from_tails
from conjucheck_analytic.quadrature.box import nodes_of
from conjucheck_analytic.quadrature.expectation import Mean, gauss_mean, mean_and_variance
from conjucheck_analytic.quadrature.frame import frame_of
from conjucheck_analytic.quadrature.integrand import ImproperPosterior, Integrand
from conjucheck_analytic.quadrature.partition import Partition, Refinement
from conjucheck_analytic.quadrature.peaks import Peak
from conjucheck_analytic.quadrature.polynomials import Mask
from conjucheck_analytic.quadrature.rosenblatt import Rosenblatt
from conjucheck_analytic.quadrature.survey import search_budget, survey
from conjucheck_analytic.quadrature.tails import FLAT
from conjucheck_arguments import Array

Columns = Callable[[Array], Array]
"""Takes points (n, d), in the entries' own units, to values (n, m)."""

_TARGETS = (1e-11, 3e-10, 1e-7)
_RULE_TARGETS = (1e-9, 1e-7, 1e-6)
"""Looser, as every later use of a mixture pays for each node."""
_WORK = 3e9
_LEAST_NODES = (400, 5_000, 30_000)
_MOST_NODES = 100_000
_PINNED = 2.0**-45
_EPS = np.finfo(np.float64).eps


class Cubature:
    """`hints` (n, d) are places where a peak may be. `error` holds for `log_mass` and any probability."""

    def __init__(
        self, integrand: Integrand, hints: Array, tolerance: float | None = None, has_one_peak: bool = False
    ) -> None:
        self.integrand, self.size = integrand, integrand.size
        is_costly = integrand.cost >= 1e6 and self.size < 3
        self._target = tolerance or _TARGETS[self.size - 1] * (30 if is_costly else 1)
        budget = search_budget(integrand, has_one_peak)
        integrand.progress = Progress(f"integrating over {', '.join(integrand.names)}")
        self.survey = survey(integrand, integrand.to_line(hints), budget)
        self.frame = frame_of(integrand, self.survey)
        self._partition = Refinement(integrand, self.frame, self.survey.spots, self._target).run(budget // 3)
        integrand.progress = None
        self.log_mass = self._partition.log_mass
        self.error: float = 2 * self._partition.error + 4 * _EPS * (100 + abs(self.log_mass))
        self.rosenblatt = Rosenblatt(self._partition)

    def to_points(self, u: Array) -> Array:
        """Kept off the bounds, where a density may be infinite."""
        low, high = np.transpose(self.integrand.ends)
        t = np.c_[self.frame.to_line(u), np.zeros((len(u), self.size - u.shape[1]))]
        return np.clip(self.integrand.from_line(t), np.nextafter(low, high), np.nextafter(high, low))[
            :, : u.shape[1]
        ]

    @np.errstate(all="ignore")
    def _from_points(self, x: Array) -> tuple[Array, Array]:
        """The coordinates of the first few entries, and the log of dx/du for each."""
        low, high = np.transpose(self.integrand.ends)
        padded = np.c_[x, np.zeros((len(x), self.size - x.shape[1]))]
        t = self.integrand.to_line(np.clip(padded, np.nextafter(low, high), np.nextafter(high, low)))
        u = self.frame.from_line(t[:, : x.shape[1]])
        return u, self.integrand.log_slopes(t)[:, : x.shape[1]] + self.frame.log_slopes(u)

    def log_conditional(self, x: Array) -> Array:
        """The log density of the last column of x given the others, as the grid has it."""
        u, slopes = self._from_points(x)
        return np.log(np.maximum(self.rosenblatt.at(u[:, :-1], u[:, -1])[2], 1e-300)) - slopes[:, -1]

    @np.errstate(invalid="ignore")
    def score(self, x: Array, rng: np.random.Generator) -> Array:
        """The normal score of the last column of x given the others."""
        (low, high), value = self.integrand.ends[x.shape[1] - 1], x[:, -1]
        # All that a value on a bound tells is that it fell in the stretch which floats cannot resolve.
        first, last = low + max(abs(low) * _PINNED, 1e-300), high - max(abs(high) * _PINNED, 1e-300)
        u = self._from_points(np.c_[x[:, :-1], np.fmin(np.fmax(value, first), last)])[0]
        below, above, _ = self.rosenblatt.at(u[:, :-1], u[:, -1])
        for tail, is_pinned in ((below, value < first), (above, value > last)):
            tail[is_pinned] *= rng.random(is_pinned.sum())
        return np.where(
            np.isfinite(value) & (value >= low) & (value <= high), from_tails(below, above), np.nan
        )

    def from_score(self, earlier: Array, z: Array) -> Array:
        u = self._from_points(earlier)[0] if earlier.shape[1] else earlier
        return self.to_points(np.c_[u, self.rosenblatt.quantile(u, ndtr(z))])[:, -1]

    def from_normal(self, z: Array) -> Array:
        x = np.zeros((len(z), 0))
        for column in z.T:
            x = np.c_[x, self.from_score(x, column)]
        return x

    def summits(self, count: int) -> list[Peak]:
        """The nodes where the density is highest in the entries' own units, each from a box of its own."""
        summits = []
        for box in self._partition.boxes:
            if box.log_mass > self.log_mass - 30:
                u = nodes_of(box.low, box.high, box.logs.shape)
                t, slopes = self.frame.to_line(u), self.frame.log_slopes(u)
                heights = box.logs.ravel() - np.sum(slopes + self.integrand.log_slopes(t), axis=1)
                k = np.nanargmax(heights)
                summits.append(Peak(t[k], heights[k], self.frame.shear * np.exp(slopes[k]) * box.half / 8))
        return sorted(summits, key=lambda peak: -peak.height)[:count]

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """Each entry's mean and variance."""
        draws = self.from_normal(np.random.default_rng(0).standard_normal((64, self.size)))
        centre = np.median(draws, axis=0)
        scale = np.quantile(np.abs(draws - centre), 0.75, axis=0) + _EPS * np.abs(centre)

        def powers(scale: Array) -> Mean:
            return self.mean(lambda x: np.c_[(x - centre) / scale, ((x - centre) / scale) ** 2])

        return mean_and_variance(powers, centre, scale, ", ".join(self.integrand.names))

    def rule(self, f: Columns, cost: float, tolerance: float | None = None, first_count: int = 2) -> Mean:
        """Nodes that resolve the means of f, whose values lie between −1 and 1."""
        return self._mean(f, self._partition, cost, tolerance or _RULE_TARGETS[self.size - 1], first_count)

    def _mean(
        self, f: Columns, partition: Partition, cost: float, target: float, first_count: int = 2
    ) -> Mean:
        most = np.clip(_WORK / cost, _LEAST_NODES[self.size - 1], _MOST_NODES)
        mean = gauss_mean(
            lambda u: f(self.to_points(u)), partition, max(target, self.error), most, first_count
        )
        error = mean.error + 2 * partition.error * partition.sizes.sum()
        return Mean(mean.value, error, self.to_points(mean.nodes), mean.weights)

    @np.errstate(all="ignore")
    def mean(self, f: Columns, cost: float = 1e3, *, may_jump: bool = False) -> Mean:
        """The means of columns that are of order 1 where the mass is. One that diverges is inf, or NaN."""
        diverges = self._diverging(f)
        while True:
            try:
                partition = self._weighted(f, diverges)
                break
            except ImproperPosterior as error:
                sizes = np.where(diverges, 0, _sides(f(self.integrand.from_line(error.points)))).max(axis=0)
                if not sizes.max() > 1:
                    raise
                diverges |= sizes >= sizes.max() / 1e3
        is_finite = ~diverges.any(axis=0)
        mean = self._mean(lambda x: np.where(is_finite, f(x), 0), partition, cost, 3 * self._target)
        errors = mean.error
        if may_jump:
            for box in np.array(partition.boxes)[partition.sizes > self._target / 1e3]:
                misfit = box.misfit(lambda u: np.where(is_finite, f(self.to_points(u)), 0))
                errors = errors + 2 * misfit * np.exp(box.log_mass - partition.log_mass)
        value = mean.value + np.where(diverges[1], np.inf, 0) - np.where(diverges[0], np.inf, 0)
        return mean._replace(value=value, error=np.where(np.isfinite(value), errors, 0))

    def _diverging(self, f: Columns) -> Mask:
        """(2, m): whether the negative and the positive part of each column outgrow the fall of a tail."""
        diverges = np.zeros((2, f(self.to_points(np.zeros((1, self.size)))).shape[1]), dtype=bool)
        for tail in self.survey.tails:
            rows = tail.judged()
            if len(rows):
                sizes = np.zeros((len(tail.logs), diverges.size))
                sizes[rows] = _sides(f(self._inside(tail.points[rows]))).reshape(len(rows), -1)
                diverges |= (tail.power(np.log(sizes)) <= FLAT).reshape(2, -1)
        return diverges

    def _inside(self, t: Array) -> Array:
        return self.to_points(self.frame.from_line(t))

    def _weighted(self, f: Columns, diverges: Mask) -> Partition:
        def log_weight(t: Array) -> Array:
            sizes = np.where(diverges, 0, _sides(f(self._inside(t))))
            return np.log1p(np.where(np.isfinite(sizes), sizes, 0).max(axis=(1, 2)))

        outliers = self.survey.outliers
        outliers = outliers.take(outliers.logs > self.log_mass - 700)
        target = max(10 * self._target, 3 * self._partition.error)
        return Refinement(self.integrand, self.frame, outliers, target, log_weight, self._partition).run()


def _sides(values: Array) -> Array:
    """(n, 2, m): the negative and the positive part."""
    return np.fmax(np.stack([-values, values], axis=1), 0)
