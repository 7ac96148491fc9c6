"""The integral of any density of one to three entries, and the distribution that it gives, on adaptive boxes.

1. `integrand` maps each entry onto the whole line.
2. `survey` looks for every peak, follows the tails, and chooses coordinates around the main peak.
3. `partition` covers the mass with boxes, each holding a polynomial through the log density, and refines
   them until their error is small.
4. `rosenblatt` reads the distribution of each entry, given the earlier ones, off those polynomials.

A mean is a sum over a Gauss rule in each box, built for that box's own density. Here x is a point in the
entries' own units, t is that point on the line, and u is in the coordinates of the boxes.

SciPy's `cubature` does not search: it returns 0, as converged, for N(850, 8) on the line.
"""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from conjucheck_analytic.numerics.progress import Progress
from conjucheck_analytic.numerics.special import HUGE, from_tails
from conjucheck_analytic.quadrature.box import Box, nodes_of
from conjucheck_analytic.quadrature.divergence import BEND, STEPS, follow
from conjucheck_analytic.quadrature.integrand import ImproperPosterior, Integrand
from conjucheck_analytic.quadrature.partition import Partition, Refinement
from conjucheck_analytic.quadrature.peaks import Peak
from conjucheck_analytic.quadrature.polynomials import Indices, Mask
from conjucheck_analytic.quadrature.rosenblatt import Rosenblatt
from conjucheck_analytic.quadrature.survey import FLAT_POWER, KnownPoints, frame_of, search_budget, survey
from conjucheck_arguments import EPS, Array

_Columns = Callable[[Array], Array]
"""Takes points (n, d) to values (n, m)."""

_TOLERANCES = (1e-11, 3e-10, 1e-7)
"""The aim for the relative error of the mass. Here and below, a triple is for one, two and three entries."""
_RULE_TOLERANCES = (1e-9, 1e-7, 1e-6)
"""Looser, as every later use of a mixture pays for each node."""
_WORK = 3e9
"""The operations that one mean may take, within these bounds on its nodes."""
_LEAST_NODES, _MOST_NODES = (400, 5_000, 30_000), 100_000
_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
"""The nodes on each axis of a box's Gauss rule, as it grows."""
_MOST_IN_A_BOX = 14_000
_WORST_MOMENT = 1e-4
"""A mean or a variance whose error is larger, in units of the spread, is refused."""
_WIDE = (2.5, 5.0, 10.0)
"""The log distances from the main peak at which rays start."""
_FAR_STEPS = np.arange(32.0, 700, 8)
"""Where a far peak of a moment is looked for."""
_OFF_PEAK = np.array([0.37, -0.23, 0.13])
_LOG_NO_MASS = 1e6
"""A ray is not followed where the log density has fallen by more, as f may not be computable there."""
_PINNED = 2.0**-45
"""A value within this share of a bound may have been rounded there from anywhere nearer."""


class Mean(NamedTuple):
    """The means of some columns, with the rule that gave them."""

    value: Array
    error: Array
    nodes: Array
    weights: Array


def usual_tolerance(integrand: Integrand) -> float:
    is_costly = integrand.cost >= 1e6 and integrand.size < 3
    return _TOLERANCES[integrand.size - 1] * (30 if is_costly else 1)


class Cubature:
    """`log_mass` is the log of the integral. `error` bounds its error, and that of any probability.

    `hints` (n, d) are places where a peak may be. `has_one_peak` says that the first is the only one, which
    spares most of the search. `tolerance` replaces the usual aim for the error. The boxes are held against
    the `known` points, which another search has found.
    """

    def __init__(
        self,
        integrand: Integrand,
        hints: Array,
        tolerance: float | None = None,
        has_one_peak: bool = False,
        known: KnownPoints | None = None,
    ) -> None:
        self.integrand, self.size = integrand, integrand.size
        self._tolerance = tolerance or usual_tolerance(integrand)
        budget = search_budget(integrand, has_one_peak)
        integrand.progress = Progress(f"integrating over {', '.join(integrand.names)}")
        self.survey = survey(integrand, integrand.to_line(hints), budget, known)
        self.frame = frame_of(integrand, self.survey)
        refinement = Refinement(integrand, self.frame, self.survey.known, self._tolerance)
        self._partition = refinement.run(fresh_points=budget // 3)
        integrand.progress = None
        self.log_mass = self._partition.log_mass
        self.error: float = 2 * self._partition.error + 4 * EPS * (100 + abs(self.log_mass))
        self.rosenblatt = Rosenblatt(self._partition)
        self._on_rays_seen: dict[bytes, Array] = {}

    def covers(self, t: Array) -> Mask:
        """Whether each point lies in a box."""
        u, (low, high) = self.frame.from_line(t), self._partition.corners
        return np.all((u >= low) & (u <= high), axis=1)

    def to_points(self, u: Array) -> Array:
        """The first few entries in their own units. They avoid the bounds, where there may be a pole."""
        t = np.c_[self.frame.to_line(u), np.zeros((len(u), self.size - u.shape[1]))]
        return self.integrand.off_bounds(self.integrand.from_line(t))[:, : u.shape[1]]

    @np.errstate(all="ignore")
    def _from_points(self, x: Array) -> tuple[Array, Array]:
        """The coordinates of the first few entries, and the log of dx/du for each."""
        padded = np.c_[x, np.zeros((len(x), self.size - x.shape[1]))]
        t = self.integrand.to_line(self.integrand.off_bounds(padded))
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
        """The next entry, given the `earlier` ones and its normal score."""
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
        scale = np.quantile(np.abs(draws - centre), 0.75, axis=0) + EPS * np.abs(centre)

        def powers(scales: Array) -> Mean:
            return self.mean(lambda x: np.c_[(x - centre) / scales[0], ((x - centre) / scales[1]) ** 2])

        return mean_and_variance(powers, centre, scale, ", ".join(self.integrand.names))

    def rule(self, f: _Columns, cost: float, tolerance: float | None = None, first_count: int = 2) -> Mean:
        """The means of f, which lies between −1 and 1. A box starts with `first_count` nodes an axis."""
        return self._gauss_rule(
            f, self._partition, cost, tolerance or _RULE_TOLERANCES[self.size - 1], first_count
        )

    def _gauss_rule(
        self, f: _Columns, partition: Partition, cost: float, tolerance: float, first_count: int = 2
    ) -> Mean:
        most = np.clip(_WORK / cost, _LEAST_NODES[self.size - 1], _MOST_NODES)
        mean = _gauss_mean(
            lambda u: f(self.to_points(u)), partition, max(tolerance, self.error), most, first_count
        )
        error = mean.error + 2 * partition.error * partition.sizes.sum()
        return Mean(mean.value, error, self.to_points(mean.nodes), mean.weights)

    @np.errstate(all="ignore")
    def mean(self, f: _Columns, cost: float = 1e3, *, may_jump: bool = False) -> Mean:
        """The means of columns that are of order 1 where the mass is. One that diverges is inf, or NaN.

        One that is made where the column overflows is NaN. `cost` is the arithmetic of one point. `may_jump`
        is for a user's f: the error allows for a step in it, and its infinities may be those of rounding.
        """
        diverges, is_far = self._diverging(f)
        tails = follow(partial(self._along, f), len(self._rays[0]), lambda starts: starts[0], (1,))
        diverges |= tails.diverges[0] | (tails.jumps & (not may_jump))
        is_far, is_lost = is_far | tails.is_far[0], tails.is_lost[0]
        while True:
            is_left_out = diverges | is_lost
            is_finite = ~is_left_out.any(axis=0)
            is_far &= is_finite
            try:
                partition = self._weighted(f, is_left_out, bool(is_far.any()))
                mean = self._gauss_rule(
                    partial(_only, is_finite, f),
                    partition,
                    cost,
                    3 * self._tolerance,
                )
            except ImproperPosterior as error:
                sizes = np.where(is_left_out, 0, _signed_parts(f(self.integrand.from_line(error.points))))
                if not sizes.max() > 1:
                    raise
                diverges |= sizes.max(axis=0) >= sizes.max() / 1e3
                continue
            except ValueError:
                if not is_far.any():
                    raise
                is_lost |= self._steepest(f, is_far)  # whose peak lies past the reach of floats
                continue
            if not (overflows := is_far & ~np.isfinite(mean.value)).any():
                break
            is_lost |= overflows
        errors = mean.error
        if may_jump:
            for box in np.array(partition.boxes)[partition.sizes > self._tolerance / 1e3]:
                misfit = box.misfit(lambda u: np.where(is_finite, f(self.to_points(u)), 0))
                errors = errors + 2 * misfit * np.exp(box.log_mass - partition.log_mass)
        value = mean.value + np.where(diverges[1], np.inf, 0) - np.where(diverges[0], np.inf, 0)
        value = np.where(is_lost & np.isfinite(value), np.nan, value)
        return mean._replace(value=value, error=np.where(np.isfinite(value), errors, 0))

    def _steepest(self, f: _Columns, among: Mask) -> Mask:
        """The columns that grow the fastest at the end of a ray."""
        count = len(self._rays[0])
        values = self._along(f, np.arange(count), np.tile(STEPS[-2:], (count, 1)))[1]
        growth = np.nan_to_num(np.abs(values[:, 1] / values[:, 0])).max(axis=0)
        return among & (growth >= 0.9 * growth[among].max())

    def _diverging(self, f: _Columns) -> tuple[Mask, Mask]:
        """Along the survey's tails, which reach farthest.

        (2, m): whether the negative and the positive part of each column outgrow the fall of a tail for
        good. (m,): whether they do so ever more slowly.
        """
        diverges, slows = np.zeros((2, 2 * f(self.to_points(np.zeros((1, self.size)))).shape[1]), dtype=bool)
        for tail in self.survey.tails:
            rows = tail.judged()
            if len(rows):
                sizes = np.zeros((len(tail.logs), diverges.size))
                sizes[rows] = _signed_parts(f(self._inside(tail.points[rows]))).reshape(len(rows), -1)
                is_level = tail.power(np.log(sizes)) <= FLAT_POWER
                terms = tail.log_masses[rows, None] + np.log(sizes[rows])
                slopes = np.diff(terms, axis=0) / np.diff(tail.log_distances[rows])[:, None]
                is_bent = np.all(np.diff(slopes, axis=0) < -BEND, axis=0) & (len(rows) > 2)
                diverges, slows = diverges | (is_level & ~is_bent), slows | (is_level & is_bent)
        return diverges.reshape(2, -1), slows.reshape(2, -1).any(axis=0)

    @cached_property
    def _rays(self) -> tuple[Array, Array]:
        """Starts, in log distances from the main peak, and directions.

        A tail may be heavy only where another entry is unusual, as that of an inverse gamma is where its
        shape is below 1. So rays along each axis also start wide of the peak.
        """
        axes = np.vstack([np.eye(self.size), -np.eye(self.size)])
        rays = [
            (np.zeros(self.size), np.array(way))
            for way in product((-1.0, 0.0, 1.0), repeat=self.size)
            if any(way)
        ]
        rays += [(wide * start, way) for way in axes for start in axes if not start @ way for wide in _WIDE]
        starts, directions = np.array(rays).transpose(1, 0, 2)
        # Off the peak, since a line through it may run down the neck of a funnel.
        return starts + _OFF_PEAK[: self.size] * np.where(self.integrand.is_mapped, self.frame.sd, 1).clip(
            max=1
        ), directions

    def _on_rays(self, which: Indices, steps: Array) -> tuple[Array, Array]:
        """Points on the line, and the log of dt/ds."""
        starts, directions = (part[which, None] for part in self._rays)
        s = (starts + directions * steps[..., None]).reshape(-1, self.size)
        is_mapped, sd = self.integrand.is_mapped, self.survey.peaks[0].sd
        t = self.frame.centre + np.where(is_mapped, s, sd * np.sinh(s))
        return t, np.where(is_mapped, 0, np.log(sd * np.cosh(s))).sum(axis=1)

    def _along(self, f: _Columns, which: Indices, steps: Array) -> tuple[Array, Array]:
        t, log_slopes = self._on_rays(which, steps)
        if (key := t.tobytes()) not in self._on_rays_seen:  # every moment follows the same rays
            self._on_rays_seen[key] = self.integrand(t)
        logs = self._on_rays_seen[key] + log_slopes
        has_mass = logs > self.log_mass - _LOG_NO_MASS
        found = f(
            self.integrand.off_bounds(self.integrand.from_line(np.r_[[self.frame.centre], t[has_mass]]))
        )
        values = np.full((len(t), found.shape[1]), np.nan)
        values[has_mass] = found[1:]
        return np.where(has_mass, logs, np.nan).reshape(steps.shape), values.reshape(*steps.shape, -1)

    def _inside(self, t: Array) -> Array:
        return self.to_points(self.frame.from_line(t))

    def _weighted(self, f: _Columns, is_left_out: Mask, has_far_peak: bool) -> Partition:
        """Boxes refined for the density times the size of f, as a moment reaches farther into the tails."""

        def log_weight(t: Array) -> Array:
            sizes = np.where(is_left_out, 0, _signed_parts(f(self._inside(t))))
            return np.log1p(np.nan_to_num(sizes, posinf=HUGE * has_far_peak).max(axis=(1, 2)))

        outliers = self.survey.outliers
        if has_far_peak:
            count = len(self._rays[0])
            t = self._on_rays(np.arange(count), np.tile(np.r_[STEPS, _FAR_STEPS], (count, 1)))[0]
            widths = np.maximum(np.abs(t - self.frame.centre) / 10, self.survey.peaks[0].widths)
            outliers = KnownPoints.joined([outliers, KnownPoints(t, self.integrand(t), widths)])
        outliers = outliers.take(outliers.logs > self.log_mass - 700)
        tolerance = max(10 * self._tolerance, 3 * self._partition.error)
        return Refinement(
            self.integrand, self.frame, outliers, tolerance, log_weight, self._partition, has_far_peak
        ).run()


def _only(is_kept: Mask, f: _Columns, x: Array) -> Array:
    return np.where(is_kept, f(x), 0)


def _signed_parts(values: Array) -> Array:
    """(n, 2, m): the negative and the positive part."""
    return np.fmax(np.stack([-values, values], axis=1), 0)


@np.errstate(all="ignore")
def _gauss_mean(
    f: Callable[[Array], Array], partition: Partition, tolerance: float, most_nodes: float, first_count: int
) -> Mean:
    """A Gauss rule in each box grows until it agrees with the one before.

    `f` takes points u to (n, m) values, none much larger than the weight that the partition was refined for.
    """

    def sums_over(rules: list[tuple[Array, Array]]) -> Array:
        return np.array([weights @ f(nodes) for nodes, weights in rules])

    sizes = partition.sizes
    tolerance *= max(sizes.sum() / 10, 1)
    used = np.flatnonzero(sizes > tolerance * 1e-5)
    boxes, skipped, sizes = [partition.boxes[k] for k in used], np.delete(sizes, used).sum(), sizes[used]
    levels = np.where(sizes > tolerance / 1e3, _COUNTS.index(first_count), 0)
    rules = [_rule(box, level, partition) for box, level in zip(boxes, levels, strict=True)]
    sums = sums_over(rules)
    errors, spent = sizes[:, None] + np.zeros(sums.shape), 0
    while errors.sum(axis=0).max() > tolerance and spent < most_nodes:
        can_grow = [
            level + 1 < len(_COUNTS) and _COUNTS[level + 1] ** boxes[0].size <= _MOST_IN_A_BOX
            for level in levels
        ]
        worst = np.where(can_grow, errors.max(axis=1), 0)
        stuck = errors.max(axis=1).sum() - worst.sum()
        growing = np.flatnonzero(worst > max(max(tolerance, stuck) / len(boxes), worst.max() / 30))
        if not len(growing):
            break
        levels[growing] += 1
        for k in growing:
            rules[k] = _rule(boxes[k], levels[k], partition)
            spent += len(rules[k][1])
        finer = sums_over([rules[k] for k in growing])
        # Two rules may agree by chance, or both miss where a ridge leaves the box.
        defects = sizes[growing] * [boxes[k].defect(*rules[k]) for k in growing]
        least = np.maximum(errors[growing] * 1e-4, defects[:, None])
        errors[growing], sums[growing] = np.fmax(np.abs(finer - sums[growing]), least), finer
    nodes, weights = map(np.concatenate, zip(*rules, strict=True))
    # Where f is huge far out, even the boxes that hold the mass may have been skipped.
    unused = sum(
        np.exp(box.log_mass - partition.log_mass) for box in np.delete(np.array(partition.boxes), used)
    )
    return Mean(
        sums.sum(axis=0) / (weights.sum() + unused),
        3 * errors.sum(axis=0) + skipped,
        nodes,
        weights / weights.sum(),
    )


def _rule(box: Box, level: int, partition: Partition) -> tuple[Array, Array]:
    nodes, weights = box.rule(_COUNTS[level])
    weights = weights * np.exp(box.log_mass - partition.log_mass)
    return nodes[weights > 0], weights[weights > 0]


@np.errstate(invalid="ignore")
def mean_and_variance(
    powers: Callable[[Array], Mean], centre: Array, scale: Array, name: str
) -> tuple[Array, Array]:
    """With d = x − centre, `powers(scales)` gives the means of d / scales[0], then of (d / scales[1])²."""
    scales = np.array([scale, scale])
    mean = powers(scales)
    # A few draws understate a long tail, and one large column would swamp the errors of the rest. The
    # squares may swamp the means, which then need one more pass.
    for _ in range(2):
        first, second = np.nan_to_num(mean.value.reshape(2, -1), posinf=0, neginf=0)
        first_size = np.abs(first) * scales[0] / scales[1]
        sizes = np.array([np.abs(first), np.fmax(first_size, np.sqrt(second))])
        if sizes.max() <= 30 or not mean.error.max() < 0.01 * max(sizes.max(), second.max()):
            break
        scales = scales * np.maximum(sizes, 1)
        mean = powers(scales)
        # Both passes must have found the same far tail.
        missed = 1 - np.nan_to_num(mean.value[len(scale) :], nan=1, posinf=1)
        mean.error[len(scale) :] += np.where((sizes[1] > 30) & (missed > 0.5), missed, 0)
    if not (error := np.max(mean.error.reshape(2, -1) * scales / scales[1])) <= _WORST_MOMENT:
        raise ValueError(
            f"the moments of {name} do not converge: their error is {error:.1g} of its spread, "
            f"and the limit is {_WORST_MOMENT:g}"
        )
    first, second = mean.value.reshape(2, -1)
    variance = scales[1] ** 2 * (second - (first * scales[0] / scales[1]) ** 2)
    return centre + scales[0] * first, np.where(np.isinf(first) | np.isinf(second), np.inf, variance)
