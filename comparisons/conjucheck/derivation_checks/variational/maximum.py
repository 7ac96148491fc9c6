"""Whether a point is a maximum, by differences along each coordinate; and where the maximum is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from conjucheck.derivation_checks.variational.expectation import error_of
from conjucheck_arguments import Array
from conjucheck_arguments.values import EPS

Objective = Callable[[Array], tuple[Array, Array]]
"""Takes positions (n, dim). Gives values (n, replicates), and the sizes of their terms."""
_SLACK = 1e-6
"""For the user's own arithmetic, in standard deviations."""
_STEP, _PROBE = 3e-3, 0.1
_ROUNDS = 6
_ONE_SIDED = np.array([[-25 / 12, 4, -3, 4 / 3, -1 / 4], [-11 / 6, 3, -3 / 2, 1 / 3, 0]])
"""A slope from five values in a row, and a rougher one that tells its error."""


@dataclass(frozen=True)
class Slopes:
    """Along each coordinate, in `units` of about one standard deviation, as if of a log density."""

    units: Array
    rises: Array
    """Shape (2, dim): forwards and backwards, so that a corner or an edge can be a maximum too."""
    allowed: Array
    bends: Array
    """Minus the second derivative."""
    is_flat: np.ndarray

    @property
    def is_off(self) -> np.ndarray:
        return (self.rises.max(axis=0) > self.allowed) | (self.bends < -self.allowed - _PROBE)

    @property
    def resolutions(self) -> Array:
        """The smallest shift that would have shown, in standard deviations."""
        is_seen = (self.bends > 0) & np.isfinite(self.rises).any(axis=0)
        return np.where(is_seen, 2 * self.allowed / np.sqrt(np.abs(self.bends)), np.inf)


def along(objective: Objective, position: Array, units: Array, steps: Array) -> Array:
    """Shape (steps, dim, replicates): the change that a step along one coordinate makes."""
    moves = np.multiply.outer(steps, np.diag(units)).reshape(-1, len(units))
    values, _ = objective(np.vstack([position, position + moves]))
    return (values[1:] - values[0]).reshape(len(steps), len(units), -1)


def gradient(objective: Objective, position: Array, units: Array) -> Array:
    ahead, behind, far_ahead, far_behind = along(objective, position, units, _STEP * np.array([1, -1, 2, -2]))
    return (8 * (ahead - behind) - (far_ahead - far_behind)).mean(axis=1) / (12 * _STEP)


def slopes_at(objective: Objective, position: Array, longest: Array, rounding: float = 0.0) -> Slopes:
    """No unit exceeds `longest`. `rounding` is a relative error of the terms beyond that of float64."""
    units, bends = units_at(objective, position, longest)
    changes = along(objective, position, units, np.outer([1, -1], _STEP * np.arange(5)).ravel())
    fine, rough = np.einsum("ek,skdr->esdr", _ONE_SIDED, changes.reshape(2, 5, *changes.shape[1:])) / _STEP
    is_inside = np.isfinite(fine).all(axis=2)
    errors = np.max(error_of(fine) + np.abs(fine - rough).mean(axis=2), axis=0, where=is_inside, initial=0)
    (size,) = objective(position[None])[1]
    # The last digit of any one coordinate moves the objective, and so the differences along all the others.
    errors += size * rounding + 16 * EPS * (size + np.abs(position / units).sum()) / _STEP
    rises = np.where(is_inside, fine.mean(axis=2), -np.inf)
    return Slopes(units, rises, _SLACK + errors, bends, np.all(changes == 0, axis=(0, 2)))


def units_at(objective: Objective, position: Array, longest: Array) -> tuple[Array, Array]:
    units = np.ones(len(position))
    for turn in range(_ROUNDS):
        one, two = (
            along(objective, position, units, _PROBE * np.array([1, -1, 2, -2]))
            .mean(axis=2)
            .reshape(2, 2, -1)
        )
        # At an edge, one side has to do.
        one_sided = np.fmax(*np.where(np.isfinite(two), np.abs(one), np.nan))
        bends = np.where(np.isfinite(one).all(axis=0), -one.sum(axis=0), one_sided) / _PROBE**2
        factors = np.where(np.isfinite(bends), np.clip(np.abs(bends) ** -0.5, 1e-3, 1e3), 1e-2)
        better = np.minimum(units * factors, longest)
        if turn == _ROUNDS - 1 or np.all(np.abs(np.log(better / units)) < 0.5):
            break
        units = better
    return units, np.nan_to_num(bends)


def maximised(objective: Objective, start: Array, longest: Array) -> Array | None:
    """None unless a maximum is reached."""
    position, units = start, units_at(objective, start, longest)[0]
    for _ in range(4):

        def loss(steps: Array, position: Array = position, units: Array = units) -> tuple[float, Array]:
            there = position + units * steps
            return -objective(there[None])[0].mean(), -np.nan_to_num(
                gradient(objective, there, units), posinf=0, neginf=0
            )

        options = {"gtol": _SLACK / 10, "maxiter": 40}
        position = position + units * minimize(loss, 0 * start, jac=True, method="BFGS", options=options).x
        slopes = slopes_at(objective, position, longest)
        units = slopes.units
        if not slopes.is_off.any():
            return position
    return None
