"""Measures how much of a difference between two log densities floating point can explain."""

import numpy as np

from conjucheck.claims.conditional import distribution_of
from conjucheck.pymc_bridge.density import Density, Point, repeat
from conjucheck.verification.identity.points import log_density
from conjucheck_analytic.factors.chain import Chain
from conjucheck_arguments import Array

EPS = float(np.finfo(float).eps)
_NUDGES = np.outer([1e-4, 1e-3, 1e-2], np.arange(4))
_SAFETY = 10


def measured_error(
    density: Density,
    chain: Chain,
    point: Point,
    other: Point,
    rng: np.random.Generator,
    enough: float = np.inf,
    roughest: float = np.inf,
) -> float:
    """The error of the difference at `point`, taken against that at `other`; it may stop short at `enough`.

    It is infinite where the last digit of the point decides which side of a boundary it is on.
    Roughness counts up to `roughest`, as a narrow mode is rough too.
    """
    if not np.isfinite(density.at(point, None)[0] + log_density(chain, repeat(point, 1))[0]):
        return 0.0 if np.isfinite(_last_digit(density, chain, point, rng)) else np.inf
    error = float(np.abs(constant_errors(density, point) - constant_errors(density, other)).sum())
    if error < enough:
        error += _last_digit(density, chain, point, rng)
    if error < enough:
        error += min(_SAFETY * _roughness(density, chain, point, other), roughest)
    return error


def inversion_error(chain: Chain, point: Point) -> float:
    """What a claim loses if its matrices, and the means that go with them, came from an explicit inverse."""
    error = 0.0
    for factor in chain.factors.values():
        claimed = distribution_of(factor, point)
        if not claimed or claimed.entrywise or claimed.discrete:
            continue
        for index in np.ndindex(claimed.rows):
            row = claimed.unit(index).parameters
            vectors = [value for value in row.values() if value.ndim == 1]
            for matrix in (value for name, value in row.items() if value.ndim == 2 and name != "mean"):
                lower = np.linalg.cholesky(matrix)
                condition = np.linalg.cond(lower / np.sqrt(np.diag(matrix))[:, None]) ** 2
                distance = sum(np.linalg.norm(np.linalg.solve(lower, vector)) for vector in vectors)
                error += _SAFETY * EPS * condition * (1 + distance)
    return error


def constant_errors(density: Density, point: Point) -> Array:
    """What the rounding of each float32 constant can do to the log density."""
    if not density.rounded_constants:
        return np.zeros(0)
    moved = np.array([density.at(point, i)[0] for i in range(density.rounded_constants)])
    return np.nan_to_num(moved - density.at(point, None)[0], posinf=0, neginf=0)


def _last_digit(density: Density, chain: Chain, point: Point, rng: np.random.Generator) -> float:
    """A location can be right to its last digit and still be off by a visible part of a narrow posterior."""
    points = repeat(point, 5)
    for name, values in points.items():
        if not density.variables[name].discrete:
            signs = np.array(
                [0 * values[0], 1 + 0 * values[0], -1 + 0 * values[0], *rng.normal(size=values[3:].shape)]
            )
            if values.ndim == 3 and np.array_equal(values[0], values[0].T):
                signs = signs + signs.transpose(0, 2, 1)
            points[name] = values * (1 + 8 * EPS * np.sign(signs))
    claim, (model, _) = log_density(chain, points), density(points)
    if any(np.isfinite(side).any() and not np.isfinite(side).all() for side in (claim, model)):
        return np.inf
    return float(np.ptp(claim)) if np.isfinite(claim[0]) else 0.0


def _roughness(density: Density, chain: Chain, point: Point, other: Point) -> float:
    """Second differences over short steps: a slip is smooth and drops out of them, and rounding does not."""
    points = repeat(point, _NUDGES.size)
    for name, start in point.items():
        if not density.variables[name].discrete:
            step = other[name] - start
            # Densities bend sharply near 0 and 1, so the steps stay short beside the distance to either.
            room = np.minimum(np.abs(start), np.abs(1 - start))
            reach = np.min(room / np.abs(step), where=step != 0, initial=1.0)
            points[name] = start + np.multiply.outer(_NUDGES.ravel() * reach, step)
    differences = (density(points)[0] - log_density(chain, points)).reshape(_NUDGES.shape)
    bends = np.abs(np.diff(differences, 2))
    return float(np.max(bends, where=np.isfinite(bends), initial=0))
