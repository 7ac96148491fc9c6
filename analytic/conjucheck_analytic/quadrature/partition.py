"""Boxes that cover all the mass of a density, refined and extended until their error is small."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from conjucheck_analytic.quadrature import polynomials as poly
from conjucheck_analytic.quadrature.box import Box, nodes_of
from conjucheck_analytic.quadrature.frame import Frame
from conjucheck_analytic.quadrature.integrand import Integrand
from conjucheck_analytic.quadrature.survey import Spots
from conjucheck_analytic.quadrature.tails import FLAT
from conjucheck_arguments import Array

LIMIT = 1e-6
"""A larger error is refused."""
_WORK = 8e9
_LEAST_POINTS = (1_500, 30_000, 300_000)
_MOST_POINTS = 2_000_000
_MOST_FITTING = 1.5e8
_FITTING_OF_A_BOX = 5e4
"""The work of a box beyond its fine grid, as a number of nodes."""
_FAR = 46.0
"""A tail that is still level at e to this power times the peak's width has no end."""

LogWeight = Callable[[Array], Array]


class _Graded(NamedTuple):
    """A box, with its mass, errors and faces under the weight."""

    box: Box
    log_weight: float
    log_errors: Array
    log_faces: Array
    can_double: Array


class _Plan(NamedTuple):
    """A box to be fitted. `logs` has +inf at the nodes that are still to be evaluated."""

    low: Array
    high: Array
    logs: Array
    log_weight: float = 0.0


class Partition:
    """`error` bounds the integral of the absolute error, relative to the mass.

    With `log_weight`, a function on the line, both are those of the density times the weight, and the work
    goes on from the boxes of `start`. That is for moments, which reach farther into the tails.
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        integrand: Integrand,
        frame: Frame,
        spots: Spots,
        target: float,
        log_weight: LogWeight | None = None,
        start: "Partition | None" = None,
    ) -> None:
        self._integrand, self._frame, self._target, self._log_weight = integrand, frame, target, log_weight
        u = frame.from_line(spots.points)
        slopes = frame.log_slopes(u)
        self._spots = Spots(u, spots.logs + slopes.sum(axis=1), spots.widths / np.exp(slopes))
        self._spot_weights = log_weight(spots.points) if log_weight else np.zeros(len(u))
        self._limits = np.transpose([frame.along(k, integrand.limits[:, k]) for k in range(integrand.size)])
        self._passed: dict[tuple[int, int], tuple[float, float]] = {}
        self._fitting, self._log_total = 0.0, -np.inf
        if start:
            self.domain = start.domain.copy()
            self._graded = self._grade(start.boxes)
        else:
            self.domain = np.clip(frame.bulk, *self._limits)
            self._graded = self._fit([self._fresh(*self.domain.copy())])
        self.error = self._refine()
        self.boxes = [graded.box for graded in self._graded]
        self.log_mass = np.logaddexp.reduce([box.log_mass for box in self.boxes])
        self.log_sizes = (
            np.array([graded.box.log_mass + graded.log_weight for graded in self._graded]) - self.log_mass
        )
        del self._graded, self._spots, self._log_weight

    def _refine(self) -> float:
        integrand = self._integrand
        first = integrand.evaluations
        allowed = np.clip(_WORK / integrand.cost, _LEAST_POINTS[integrand.size - 1], _MOST_POINTS)
        best, spent_at_best = np.inf, 0.0
        while True:
            self._log_total = np.logaddexp.reduce(
                [graded.box.log_mass + graded.log_weight for graded in self._graded]
            )
            errors = np.exp(np.minimum([graded.log_errors - self._log_total for graded in self._graded], 0))
            errors = np.nan_to_num(errors, nan=1.0)
            log_faces, beyond = self._beyond()
            error = errors.sum() + beyond.sum()
            spent = max((integrand.evaluations - first) / allowed, self._fitting / _MOST_FITTING)
            if error < best / 2:
                best, spent_at_best = error, spent
            # Rounding in the log density sets a floor that no work gets below.
            is_stalled = spent > min(2 * spent_at_best + 0.02, 0.5)
            if error < self._target or (error < LIMIT and is_stalled):
                return error
            growing = beyond > max(
                self._target / 20, 30 * errors.sum() * (beyond.max() > 1e-2), errors.sum() / 10
            )
            slabs = [
                self._slab(side, axis, log_faces[side, axis], beyond[side, axis])
                for side, axis in np.argwhere(growing)
            ]
            plans = [slab for slab in slabs if slab]
            kept = self._graded
            if not plans:
                order = np.argsort(errors.sum(axis=1))
                is_kept = np.cumsum(errors.sum(axis=1)[order]) < max(
                    self._target / 2, min(errors.sum(), 1) / 20
                )
                plans = [plan for k in order[~is_kept] for plan in self._improved(self._graded[k])]
                kept = [self._graded[k] for k in order[is_kept]]
            if spent > 1 or not plans or any(np.any(plan.low >= plan.high) for plan in plans):
                if error < LIMIT:
                    return error
                raise self._failure(error, errors, beyond)
            self._graded = kept + self._fit(plans)

    def _beyond(self) -> tuple[Array, Array]:
        """For each face of the domain: the log density over it, and the share of the mass past it."""
        corners = np.array([(graded.box.low, graded.box.high) for graded in self._graded])
        faces = np.where(corners == self.domain, [graded.log_faces for graded in self._graded], -np.inf)
        log_faces = np.logaddexp.reduce(faces, axis=0)
        points, logs, widths = self._spots
        is_past = np.stack([points < self.domain[0], points > self.domain[1]], axis=1) & (
            self.domain != self._limits
        )
        masses = logs + self._spot_weights + np.log(widths).sum(axis=1)
        spotted = np.where(is_past, masses[:, None, None], -np.inf).max(axis=0)
        log_beyond = np.fmax(log_faces + np.log(np.abs(self.domain)), spotted)
        return log_faces, np.exp(np.minimum(log_beyond - self._log_total, 5))

    def _slab(self, side: int, axis: int, log_face: float, share: float) -> _Plan | None:
        """Extends the domain to twice as far from its centre, if the density can be computed there."""
        frame, edge = self._frame, self.domain[side, axis]
        distance, log_slope = frame.scale[axis] * np.sinh(abs(edge)), np.log(np.cosh(edge))
        if not self._integrand.is_mapped[axis]:
            distance, log_slope = np.log(distance / frame.sd[axis]), np.log(np.tanh(abs(edge)) ** -1)
        is_last, level = edge == self._limits[side, axis], log_face - log_slope
        before, level_before = self._passed.get((side, axis), (distance, np.inf))
        is_level = level > level_before - 2 * FLAT * (distance - before) and log_face > self._log_total - 10
        if is_level and share > LIMIT and distance > (_FAR / 3 if is_last else _FAR):
            on_face = [
                graded for graded in self._graded if (graded.box.low, graded.box.high)[side][axis] == edge
            ]
            box = max(on_face, key=lambda graded: graded.log_faces[side, axis]).box
            error = self._integrand.improper(axis, side)
            error.points = frame.to_line(box.rule(3)[0])
            raise error
        if is_last:
            return None
        self._passed[side, axis] = distance, level
        low, high = self.domain.copy()
        # On a log scale the map itself soon doubles the distance, so smaller steps do.
        farther = np.arcsinh(2 * np.sinh(edge)) if self._integrand.is_mapped[axis] else 2 * edge
        self.domain[side, axis] = np.clip(farther, *self._limits[:, axis])
        low[axis], high[axis] = sorted([edge, self.domain[side, axis]])
        return self._fresh(low, high)

    def _fresh(self, low: Array, high: Array, log_weight: float = 0.0) -> _Plan:
        return _Plan(low, high, np.full((9 if len(low) < 3 else 5,) * len(low), np.inf), log_weight)

    def _improved(self, graded: _Graded) -> list[_Plan]:
        """More nodes where the polynomial is converging, and otherwise a cut across the worst axis."""
        box, axis = graded.box, int(graded.log_errors.argmax())
        if graded.can_double[axis]:
            steps = 1 + (graded.can_double & (graded.log_errors > graded.log_errors[axis] - 3))
            logs = np.full((np.array(box.logs.shape) - 1) * steps + 1, np.inf)
            logs[*(slice(None, None, step) for step in steps)] = box.logs
            return [_Plan(box.low, box.high, logs, graded.log_weight)]
        cut = np.where(np.arange(box.size) == axis, self._cut(box, axis), np.nan)
        halves = (box.low, np.fmin(box.high, cut)), (np.fmax(box.low, cut), box.high)
        return [self._fresh(low, high, graded.log_weight) for low, high in halves]

    def _cut(self, box: Box, axis: int) -> float:
        """At a known kink if there is one, and zero is the usual place for one."""
        if not self._frame.is_sheared(axis):
            places = np.array([*self._integrand.breaks[axis], 0.0])
            t = self._integrand.to_line(np.repeat(places[:, None], box.size, axis=1))[:, axis]
            breaks = self._frame.along(axis, t)
            gaps = np.abs(breaks - box.low[axis] - box.half[axis]) / box.half[axis]
            if np.any(gaps < 0.999):
                return breaks[np.nanargmin(gaps)]
        return box.low[axis] + box.half[axis]

    def _fit(self, plans: list[_Plan]) -> list[_Graded]:
        missing = [
            nodes_of(plan.low, plan.high, plan.logs.shape)[plan.logs.ravel() == np.inf] for plan in plans
        ]
        u = np.concatenate(missing)
        logs = self._integrand(self._frame.to_line(u)) + self._frame.log_slopes(u).sum(axis=1)
        boxes = []
        for plan, part in zip(
            plans, np.split(logs, np.cumsum([len(nodes) for nodes in missing])[:-1]), strict=True
        ):
            plan.logs[plan.logs == np.inf] = part
            log_floor = self._log_total + np.log(self._target / 1e3) - plan.log_weight
            boxes.append(Box(plan.low, plan.high, plan.logs, log_floor))
        self._fitting += sum(_FITTING_OF_A_BOX + np.prod(box.counts) for box in boxes)
        return self._grade(boxes)

    def _grade(self, boxes: list[Box]) -> list[_Graded]:
        size = self._integrand.size
        weights = np.zeros((len(boxes), *(3,) * size))
        if self._log_weight:
            u = np.concatenate([nodes_of(box.low, box.high, (3,) * size) for box in boxes])
            weights = self._log_weight(self._frame.to_line(u)).reshape(weights.shape)
        return [self._graded_box(box, corners) for box, corners in zip(boxes, weights, strict=True)]

    def _graded_box(self, box: Box, corner_weights: Array) -> _Graded:
        log_weight, log_faces = 0.0, box.log_faces
        if corner_weights.any():
            spread = poly.transformed(corner_weights, [poly.between_three(count) for count in box.logs.shape])
            log_weight = _log_mean(spread, box.shares)
            ends = [
                [_log_mean(spread.take(end, k), box.shares.take(end, k)) for k in range(box.size)]
                for end in (0, -1)
            ]
            log_faces = log_faces + ends
        log_errors, can_double = box.log_errors + log_weight, box.can_double
        if np.isnan(box.logs).any():
            # The mass that cannot be computed does not shrink with the box.
            lost = (
                box.top
                + log_weight
                + np.log(np.maximum(2 * box.half, self._frame.sd / self._frame.scale)).sum()
            )
            log_errors = np.where(log_errors == log_errors.max(), np.fmax(log_errors, lost), log_errors)
        inside = np.flatnonzero(box.holds(self._spots.points))
        if len(inside):
            points, logs, widths = self._spots.take(inside)
            gaps = logs - (box.log_density(points) if box.is_smooth else box.top)
            is_missed = np.abs(gaps) > 1e-7 + 10 * box.roughness.sum() if box.is_smooth else gaps > 0
            missed = (
                logs + np.log(np.minimum(np.abs(gaps), 1)) + np.log(np.minimum(widths, box.half)).sum(axis=1)
            )
            missed = np.where(is_missed, missed + self._spot_weights[inside], -np.inf)
            if missed.max() > log_errors.max():
                axis = np.argmax(box.half / widths[missed.argmax()])
                log_errors = np.where(np.arange(box.size) == axis, missed.max(), log_errors)
                can_double = np.zeros(box.size, dtype=bool)
        return _Graded(box, log_weight, log_errors, log_faces, can_double)

    def _failure(self, error: float, errors: Array, beyond: Array) -> ValueError:
        integrand = self._integrand
        if beyond.sum() > errors.sum():
            side, axis = np.unravel_index(beyond.argmax(), beyond.shape)
            cause = f"mass remains as {integrand.approach(int(axis), int(side))}, so it may be improper"
        else:
            box = self._graded[errors.sum(axis=1).argmax()].box
            trouble = "cannot be computed" if np.isnan(box.logs).any() else "is too rough or too narrow"
            (middle,) = self._frame.to_line((box.low + box.half)[None])
            cause = f"the density {trouble} near {integrand.place(middle)}"
        return ValueError(
            f"quadrature over {', '.join(integrand.names)} does not converge: {cause}. "
            f"Its error is {min(error, 1):.1g} after {integrand.evaluations:,} points, "
            f"and the limit is {LIMIT:g}"
        )


def _log_mean(logs: Array, weights: Array) -> float:
    return np.logaddexp.reduce(np.ravel(logs + np.log(weights))) - np.log(np.sum(weights))
