"""Boxes that cover all the mass of a density, refined until their error is small."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from conjucheck_analytic.quadrature.box import Box
from conjucheck_analytic.quadrature.domain import Domain
from conjucheck_analytic.quadrature.frame import Frame
from conjucheck_analytic.quadrature.grading import Draft, Graded, LogWeight, graded
from conjucheck_analytic.quadrature.integrand import Integrand
from conjucheck_analytic.quadrature.survey import Spots
from conjucheck_analytic.quadrature.table import LIMIT
from conjucheck_arguments import Array

_WORK = 8e9
_LEAST_POINTS = (1_500, 30_000, 300_000)
_MOST_POINTS = 2_000_000
_MOST_FITTING = 1.5e8
_FITTING_OF_A_BOX = 5e4
"""The work of a box beyond its fine grid, as a number of nodes."""
_AUDITS = 4
_MOST_SURPRISES = 100


class Partition(NamedTuple):
    boxes: list[Box]
    corners: Array
    log_mass: float
    error: float
    """The integral of the absolute error over the mass, both under the weight."""
    sizes: Array
    """Each box's integral of the weight, as a share of the mass."""


class Refinement:
    """With `log_weight`, a function on the line, the boxes are made fit for the density times that weight.

    That is for moments, which reach farther into the tails. The work then goes on from those of `start`.
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        integrand: Integrand,
        frame: Frame,
        spots: Spots,
        target: float,
        log_weight: LogWeight | None = None,
        start: Partition | None = None,
    ) -> None:
        self._integrand, self._frame, self._target = integrand, frame, target
        self._log_weight = (lambda u: log_weight(frame.to_line(u))) if log_weight else None
        u = frame.from_line(spots.points)
        slopes = frame.log_slopes(u)
        self._spots = Spots(u, spots.logs + slopes.sum(axis=1), spots.widths / np.exp(slopes))
        self._spot_weights = log_weight(spots.points) if log_weight else np.zeros(len(u))
        self._breaks = [self._breaks_along(axis) for axis in range(integrand.size)]
        self._domain = Domain(integrand, frame, start.corners if start else frame.bulk)
        self._points, self._fitting, self._log_total = 0, 0.0, -np.inf
        self._boxes = (
            self._grade(start.boxes) if start else self._fit([Draft.between(*self._domain.corners.copy())])
        )

    def _breaks_along(self, axis: int) -> Array:
        """Where to cut by choice: at the known kinks, and at zero, which is the usual place for one."""
        if self._frame.is_sheared(axis):
            return np.zeros(0)
        places = np.outer([*self._integrand.breaks[axis], 0.0], np.ones(self._integrand.size))
        return self._frame.along(axis, self._integrand.to_line(places)[:, axis])

    @np.errstate(all="ignore")
    def run(self, fresh_points: int = 0) -> Partition:
        """The result is tried on fresh points, and refined again wherever one of them surprises it."""
        error, rng = self._refine(), np.random.default_rng(0)
        for _ in range(_AUDITS if fresh_points else 0):
            if not self._audit(fresh_points, rng):
                break
            error = self._refine()
        boxes = [each.box for each in self._boxes]
        log_masses = np.array([box.log_mass for box in boxes])
        log_mass = np.logaddexp.reduce(log_masses)
        sizes = np.exp(log_masses + [each.log_weight for each in self._boxes] - log_mass)
        return Partition(boxes, self._domain.corners, log_mass, error + self._unknown_share(), sizes)

    def _refine(self) -> float:
        allowed = np.clip(_WORK / self._integrand.cost, _LEAST_POINTS[self._integrand.size - 1], _MOST_POINTS)
        best, spent_at_best = np.inf, 0.0
        while True:
            self._log_total = np.logaddexp.reduce(
                [each.box.log_mass + each.log_weight for each in self._boxes]
            )
            errors = self._shares([each.log_errors for each in self._boxes]).sum(axis=1)
            beyond = self._shares(self._domain.log_beyond(self._boxes, self._spots, self._spot_weights))
            error, spent = (
                errors.sum() + beyond.sum(),
                max(self._points / allowed, self._fitting / _MOST_FITTING),
            )
            if error < best / 2:
                best, spent_at_best = error, spent
            # Rounding in the log density sets a floor that no work gets below.
            is_stalled = spent > min(1.5 * spent_at_best + 0.015, 0.6)
            if error < self._target or (error < LIMIT and is_stalled):
                return error
            within = max(errors.sum(), self._target / 2)
            drafts, kept = self._domain.grow(self._boxes, beyond, within, self._log_total), self._boxes
            # Mass past the reach of floats stays there, however fine the boxes.
            if not drafts and errors.sum() > beyond.sum() / 1e3:
                order = np.argsort(errors)
                is_kept = np.cumsum(errors[order]) < max(self._target / 2, min(errors.sum(), 1) / 20)
                drafts = [draft for k in order[~is_kept] for draft in self._boxes[k].improved(self._breaks)]
                kept = [self._boxes[k] for k in order[is_kept]]
            is_too_thin = any(np.any(draft.high - draft.low < 1e-14 * np.abs(draft.low)) for draft in drafts)
            if spent > 1 or is_too_thin or not drafts:
                if error < LIMIT:
                    return error
                raise self._no_convergence(errors, beyond)
            self._boxes = kept + self._fit(drafts)

    def _shares(self, log_masses: ArrayLike) -> Array:
        return np.nan_to_num(np.exp(np.minimum(np.subtract(log_masses, self._log_total), 3)), nan=1.0)

    def _evaluate(self, u: Array) -> Array:
        return self._integrand(self._frame.to_line(u)) + self._frame.log_slopes(u).sum(axis=1)

    def _fit(self, drafts: list[Draft]) -> list[Graded]:
        missing = [draft.missing() for draft in drafts]
        logs, boxes = self._evaluate(np.concatenate(missing)), []
        for draft, part in zip(drafts, np.split(logs, np.cumsum(list(map(len, missing)))), strict=False):
            draft.logs[draft.logs == np.inf] = part
            log_floor = self._log_total + np.log(self._target / 1e3) - draft.log_weight
            boxes.append(Box(draft.low, draft.high, draft.logs, log_floor))
        self._points += len(logs)
        self._fitting += sum(_FITTING_OF_A_BOX + np.prod(box.counts) for box in boxes)
        return self._grade(boxes)

    def _grade(self, boxes: list[Box]) -> list[Graded]:
        return [each.held_to(self._spots, self._spot_weights) for each in graded(boxes, self._log_weight)]

    def _audit(self, count: int, rng: np.random.Generator) -> bool:
        """Whether the density surprises a box at some fresh point. The worst such points join the spots."""
        shares = self._shares([each.box.log_mass for each in self._boxes]) ** 0.25
        found = []
        for each, n in zip(self._boxes, rng.multinomial(count, shares / shares.sum()), strict=True):
            if n:
                box = each.box
                u = rng.uniform(box.low, box.high, (n, box.size))
                logs = self._evaluate(u)
                surprises = np.nan_to_num(box.surprise(u, logs))
                rows = np.argsort(-surprises)[: min(np.count_nonzero(surprises), _MOST_SURPRISES)]
                found.append(Spots(u[rows], logs[rows], np.tile(box.half / 4, (len(rows), 1))))
        before = [each.log_errors.max() for each in self._boxes]
        self._spots = Spots.joined([self._spots, *found])
        self._spot_weights = np.zeros(len(self._spots.logs))
        self._boxes = self._grade([each.box for each in self._boxes])
        after = self._shares([each.log_errors.max() for each in self._boxes])
        return bool(after.sum() - self._shares(before).sum() > self._target)

    def _unknown_share(self) -> float:
        """The boxes hold no mass where the density is NaN, so little may lie beside such a place."""
        lows, highs = np.transpose([(each.box.low, each.box.high) for each in self._boxes], (1, 0, 2))
        log_volume, share = np.log(self._frame.sd / self._frame.scale).sum(), 0.0
        for box in (each.box for each in self._boxes if np.isnan(each.box.logs).any()):
            for k in np.flatnonzero(np.all((lows <= box.high) & (highs >= box.low), axis=1)):
                other, nearest = self._boxes[k], np.clip(box.low + box.half, lows[k], highs[k])[None]
                height = other.box.top if other.box is box else other.box.log_density(nearest)[0]
                share = max(share, np.exp(height + other.log_weight + log_volume - self._log_total))
                if share > LIMIT:
                    raise self._failure(f"the density cannot be computed near {self._place(nearest)}", share)
        return share

    def _place(self, u: Array) -> str:
        return self._integrand.place(self._frame.to_line(u)[0])

    def _no_convergence(self, errors: Array, beyond: Array) -> ValueError:
        if beyond.sum() > 30 * errors.sum():
            side, axis = divmod(int(beyond.argmax()), self._integrand.size)
            cause = f"mass remains as {self._integrand.approach(axis, side)}, so it may be improper"
        else:
            box = self._boxes[errors.argmax()].box
            trouble = "cannot be computed" if np.isnan(box.logs).any() else "is too rough or too narrow"
            cause = f"the density {trouble} near {self._place((box.low + box.half)[None])}"
        return self._failure(cause, errors.sum() + beyond.sum())

    def _failure(self, cause: str, error: float) -> ValueError:
        return ValueError(
            f"quadrature over {', '.join(self._integrand.names)} does not converge: {cause}. "
            f"Its error is {min(error, 1):.1g} after {self._integrand.evaluations:,} points, "
            f"and the limit is {LIMIT:g}"
        )
