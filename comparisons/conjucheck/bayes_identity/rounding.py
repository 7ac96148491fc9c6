"""How much of a difference between two log densities floating point can explain.

A sum of terms is off by about EPS times their summed size. That guess costs nothing, but cancellation within
a term can exceed it. So before a point counts against a claim, its error is measured: by moving the point, or
a float32 constant of the model, by its last digit, and by second differences over short steps.

A claim has errors of its own: parameters in float32, an explicit inverse, and chances next to 1.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from conjucheck.claims.conditional import distribution_of
from conjucheck.claims.named import NamedDistribution
from conjucheck.factor_graph.density import (
    FLOAT32_EPS,
    Density,
    Point,
    count_of,
    join,
    only,
    point_of,
    repeat,
    table_of,
)
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional, Points
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_arguments import EPS, Array

LogDensity = Callable[[Points], Array]
FLOOR = 1e-7
"""Relative slack for the claim's own arithmetic, which cannot be seen."""
SAFETY = 10
"""A measured error is one sample of the noise, so it counts so many times."""
_INSPECTED = 256
"""So many entries of an array show its precision."""
_SMALLEST_DIFFERENCE = EPS / 4
"""A smaller chance that is not 0 never came from 1 − p, so it answers for all of its digits."""
_UNDERFLOW = 1e-250
"""A chance below this may have been lost on the way, in a product of densities."""


def varies(differences: Array, sizes: Array) -> bool:
    """Whether the finite differences vary by more than the rounding of terms of these sizes."""
    finite = np.isfinite(differences)
    differences, noise = differences[finite], FLOOR + 1e3 * EPS * sizes[finite]
    return bool(finite.any() and np.any(np.abs(differences - differences[noise.argmin()]) > noise))


def measured_error(
    density: Density,
    log_q: LogDensity,
    point: Point,
    other: Point,
    rng: np.random.Generator,
    enough: float = np.inf,
    most_roughness: float = np.inf,
) -> float:
    """The error of the difference at `point`, taken against that at `other`; it may stop short at `enough`.

    It is infinite where the last digit of the point decides which side of a boundary it is on.
    Roughness counts up to `most_roughness`, as a narrow mode is rough too.
    """
    if not np.isfinite(density.at(point, None)[0] + log_q(repeat(point, 1))[0]):
        return 0.0 if np.isfinite(_last_digit(density, log_q, point, rng)) else np.inf
    error = float(np.abs(constant_errors(density, point) - constant_errors(density, other)).sum())
    if error < enough:
        error += _last_digit(density, log_q, point, rng)
    if error < enough:
        noise = roughness(
            lambda points: density(points)[0] - log_q(points), density, point, other, (1e-4, 1e-3, 1e-2)
        )
        error += min(float(noise), most_roughness)
    return error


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


def roughness(
    function: Callable[[Points], Array], density: Density, point: Point, other: Point, shares: Sequence[float]
) -> Array:
    """The noise in each entry of a function's value, from steps of these shares of the way to `other`."""
    steps = {}
    for name in (name for name in point if not density.variables[name].discrete):
        step = other[name] - point[name]
        # Densities bend sharply near 0 and 1, so the steps stay short beside the distance to either.
        room = np.minimum(np.abs(point[name]), np.abs(1 - point[name]))
        shortened = step * np.min(room / np.abs(step), where=step != 0, initial=1.0)
        steps[name] = np.multiply.outer(shares, shortened)
    bends = second_differences(function, repeat(point, len(shares)), steps)
    return SAFETY * np.max(bends, axis=(0, 1), where=np.isfinite(bends), initial=0)


def second_differences(function: Callable[[Points], Array], starts: Points, steps: Points) -> Array:
    """The sizes of two along each step, with the axes (start, 2, ...). A variable with no step stays.

    A slip is smooth and drops out of them, and rounding does not.
    """
    path = join([{**starts, **{name: starts[name] + i * steps[name] for name in steps}} for i in range(4)])
    values = function(path)
    return np.abs(np.diff(values.reshape(4, -1, *values.shape[1:]), 2, axis=0)).swapaxes(0, 1)


def claim_error(
    density: Density, net: BayesNet, point: Point, rng: np.random.Generator
) -> tuple[float, bool]:
    """The error in log density that rounded parameters explain here, and whether it allows for float32."""
    written = (distribution_of(conditional, point) for conditional in net.conditionals.values())
    claims = [claimed for claimed in written if claimed and claimed.valid]
    roundoff = float32_roundoff(density, [value for each in claims for value in each.parameters.values()])
    error = sum(_inversion_error(claimed, roundoff or 10 * EPS) for claimed in claims)
    if roundoff:
        error += roundoff + sum(_parameter_error(claimed, roundoff, rng) for claimed in claims)
    return error, bool(roundoff)


def _parameter_error(claimed: NamedDistribution, roundoff: float, rng: np.random.Generator) -> float:
    """How far the log density moves at its draws if each parameter is off by this relative error."""
    draws = claimed.conditional().sample(8, rng, {})
    before, error = claimed.conditional().logpdf(draws, {}), 0.0
    for name, value in claimed.parameters.items():
        if (moved := claimed.changed(**{name: value * (1 + roundoff)})).valid:
            changes = np.abs(moved.conditional().logpdf(draws, {}) - before)
            error += np.max(changes, where=np.isfinite(changes), initial=0)
    return error


def _inversion_error(claimed: NamedDistribution, roundoff: float) -> float:
    """What it loses if its matrices, and the means that go with them, came from an explicit inverse."""
    error = 0.0
    for index in np.ndindex(claimed.rows) if not (claimed.entrywise or claimed.discrete) else ():
        row = claimed.unit(index).parameters
        vectors = [value for value in row.values() if value.ndim == 1]
        for matrix in (value for name, value in row.items() if value.ndim == 2 and name != "mean"):
            lower = np.linalg.cholesky(matrix)
            condition = np.linalg.cond(lower / np.sqrt(np.diag(matrix))[:, None]) ** 2
            distance = sum(np.linalg.norm(np.linalg.solve(lower, vector)) for vector in vectors)
            error += roundoff * condition * (1 + distance)
    return error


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


def rounded_range(net: BayesNet, points: Points, error: float, rng: np.random.Generator) -> Array:
    """The least and the greatest log density that the claim may stand for, if a chance is off by `error`.

    A chance next to 1 is rounded, and so 1 − p keeps few digits, or none: expit(50) is 1.
    """
    total = np.zeros((2, count_of(points)))
    if not count_of(points) or not any(conditional.discrete for conditional in net.conditionals.values()):
        return total + np.nan
    for name, conditional in net.conditionals.items():
        if not conditional.discrete:
            total += conditional.logpdf(points[name], points)
            continue
        parents = table_of({"": np.zeros(count_of(points)), **only(points, conditional.parents)})
        _, firsts, kinds = np.unique(parents, axis=0, return_index=True, return_inverse=True)
        for kind, first in enumerate(firsts):
            rows = kinds.ravel() == kind
            total[:, rows] += _range(conditional, points[name][rows], point_of(points, first), error, rng)
    return total


def _range(
    conditional: Conditional, values: Array, given: Point, error: float, rng: np.random.Generator
) -> Array:
    """Each entry's chance is taken relative to that of a usual value, by changing that entry alone."""

    def log_chance(rows: Array) -> Array:
        parents = repeat(only(given, conditional.parents), len(rows))
        return conditional.logpdf(rows.reshape(len(rows), *conditional.shape), parents)

    claimed = distribution_of(conditional, given)
    draws = conditional.sample(8, rng, repeat(given, 8)).reshape(8, -1)
    usual, values = draws[log_chance(draws).argmax()], values.reshape(len(values), -1)
    own, base = log_chance(values), log_chance(usual[None])[0]
    rows, entries = np.nonzero(values != usual)
    if not len(rows) or np.isnan(base):
        return np.array([own, own])

    def relative(steps: Array) -> Array:
        if claimed and isinstance(independent := claimed.distribution, Scalar):
            moved = np.tile(usual, (1 + len(values), 1))
            moved[1 + rows, entries] += steps
            logs = independent.logpdf(moved.reshape(-1, *conditional.shape)).reshape(moved.shape)
            return np.exp(logs[1 + rows, entries] - logs[0, entries])
        changes, back = np.unique(np.column_stack([entries, steps]), axis=0, return_inverse=True)
        singles = usual + changes[:, 1:] * (np.arange(usual.size) == changes[:, :1])
        return np.exp(log_chance(singles) - base)[back.ravel()]

    def summed(terms: Array) -> Array:
        return np.bincount(rows, terms, minlength=len(values))

    distances = values[rows, entries] - usual[entries]
    chances = relative(distances)
    # A binomial's is a power of 1 − p, and each step away from the usual value adds that one's error.
    is_power = chances < _SMALLEST_DIFFERENCE
    factors, powers = (
        np.where(is_power, relative(np.sign(distances)), chances),
        np.where(is_power, np.abs(distances), 1),
    )
    errors = np.where(factors < _SMALLEST_DIFFERENCE, 0, error / factors)
    low, high = (summed(powers * np.log1p(change)) for change in (-np.minimum(errors, 1), errors))
    ceiling = base + summed(np.log(np.where(chances < _UNDERFLOW, error, chances + error)))
    is_lost = own - base < np.log(_UNDERFLOW)
    return np.array([np.where(is_lost, -np.inf, own + low), np.where(is_lost, ceiling, own + high)])
