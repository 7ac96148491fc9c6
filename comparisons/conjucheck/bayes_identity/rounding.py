"""Measures how much of a difference between two log densities floating point can explain."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from conjucheck.claims.conditional import distribution_of
from conjucheck.claims.named import NamedDistribution
from conjucheck.factor_graph.density import FLOAT32_EPS, Density, Point, repeat
from conjucheck_analytic.distributions.bayes_net import BayesNet, Points
from conjucheck_arguments import Array

LogDensity = Callable[[Points], Array]
EPS = float(np.finfo(float).eps)
_NUDGES = np.outer([1e-4, 1e-3, 1e-2], np.arange(4))
_SAFETY = 10
_INSPECTED = 256
"""So many entries of an array show its precision."""


def measured_error(
    density: Density,
    log_q: LogDensity,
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
    if not np.isfinite(density.at(point, None)[0] + log_q(repeat(point, 1))[0]):
        return 0.0 if np.isfinite(_last_digit(density, log_q, point, rng)) else np.inf
    error = float(np.abs(constant_errors(density, point) - constant_errors(density, other)).sum())
    if error < enough:
        error += _last_digit(density, log_q, point, rng)
    if error < enough:
        error += min(_SAFETY * _roughness(density, log_q, point, other), roughest)
    return error


def parameter_error(net: BayesNet, point: Point, roundoff: float, rng: np.random.Generator) -> float:
    """How far a claim's log density moves at its draws if each parameter is off by this relative error."""
    error = roundoff
    for claimed in distributions_at(net, point):
        draws = claimed.factor().sample(8, rng, {})
        before = claimed.factor().logpdf(draws, {})
        for name, value in claimed.parameters.items():
            if (moved := claimed.changed(**{name: value * (1 + roundoff)})).valid:
                changes = np.abs(moved.factor().logpdf(draws, {}) - before)
                error += np.max(changes, where=np.isfinite(changes), initial=0)
    return error


def inversion_error(net: BayesNet, point: Point, roundoff: float) -> float:
    """What a claim loses if its matrices, and the means that go with them, came from an explicit inverse."""
    error = 0.0
    for claimed in distributions_at(net, point):
        for index in np.ndindex(claimed.rows) if not (claimed.entrywise or claimed.discrete) else ():
            row = claimed.unit(index).parameters
            vectors = [value for value in row.values() if value.ndim == 1]
            for matrix in (value for name, value in row.items() if value.ndim == 2 and name != "mean"):
                lower = np.linalg.cholesky(matrix)
                condition = np.linalg.cond(lower / np.sqrt(np.diag(matrix))[:, None]) ** 2
                distance = sum(np.linalg.norm(np.linalg.solve(lower, vector)) for vector in vectors)
                error += roundoff * condition * (1 + distance)
    return error


def distributions_at(net: BayesNet, point: Point) -> list[NamedDistribution]:
    """Those that the user wrote, and that are valid here."""
    found = (distribution_of(factor, point) for factor in net.conditionals.values())
    return [each for each in found if each and each.valid]


def float32_roundoff(density: Density, results: Iterable[ArrayLike] = ()) -> float:
    """That of float32 if the model's numbers or the user's `results` have been through it, and else 0."""
    # PyMC 5 itself makes single float32 numbers, such as the 1/3 of a rate of 3. The user never saw those.
    data = (each for each in density.constants if each.size > 1 or each.dtype != np.float32)
    return FLOAT32_EPS * any(map(_was_float32, [*results, *data]))


def _was_float32(values: ArrayLike) -> bool:
    """Whether float32 holds them exactly, though one has more digits than anybody types: 0.10000000149."""
    array = np.asarray(values)
    if array.dtype.kind != "f":
        return False
    first = array.flat[:_INSPECTED].astype(float)
    first = first[np.abs(first) < np.finfo(np.float32).max]
    return bool(np.all(first.astype(np.float32) == first)) and any(float(f"{x:.9g}") != x for x in first)


def constant_errors(density: Density, point: Point) -> Array:
    """What the rounding of each float32 constant can do to the log density."""
    if not density.rounded_constants:
        return np.zeros(0)
    moved = np.array([density.at(point, i)[0] for i in range(density.rounded_constants)])
    return np.nan_to_num(moved - density.at(point, None)[0], posinf=0, neginf=0)


def _last_digit(density: Density, log_q: LogDensity, point: Point, rng: np.random.Generator) -> float:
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
    claim, (model, _) = log_q(points), density(points)
    if any(np.isfinite(side).any() and not np.isfinite(side).all() for side in (claim, model)):
        return np.inf
    return float(np.ptp(claim)) if np.isfinite(claim[0]) else 0.0


def _roughness(density: Density, log_q: LogDensity, point: Point, other: Point) -> float:
    """Second differences over short steps: a slip is smooth and drops out of them, and rounding does not."""
    points = repeat(point, _NUDGES.size)
    for name, start in point.items():
        if not density.variables[name].discrete:
            step = other[name] - start
            # Densities bend sharply near 0 and 1, so the steps stay short beside the distance to either.
            room = np.minimum(np.abs(start), np.abs(1 - start))
            reach = np.min(room / np.abs(step), where=step != 0, initial=1.0)
            points[name] = start + np.multiply.outer(_NUDGES.ravel() * reach, step)
    differences = (density(points)[0] - log_q(points)).reshape(_NUDGES.shape)
    bends = np.abs(np.diff(differences, 2))
    return float(np.max(bends, where=np.isfinite(bends), initial=0))
