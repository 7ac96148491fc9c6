"""Where to compare a claim with a model. The claim's own draws are not enough: a half-normal claimed
for a normal agrees with it on every one of them."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from conjucheck.pymc_bridge.density import (
    Density,
    Point,
    Variable,
    count_of,
    join,
    pinned,
    point_of,
    repeat,
    take,
    vary,
)
from conjucheck_analytic.factors.chain import Chain, Factor, Points
from conjucheck_arguments import Array

_PRIOR_DRAWS = 8
_STRETCHES = (-1.0, 3.0, -3.0, 10.0, -10.0, 100.0, -100.0)
_AVERAGED = 16
_NEIGHBOURS = 256
_SECTIONS, _ROUNDS = 32, 7


def log_density(chain: Chain, points: Points) -> Array:
    """As `chain.logpdf`, but a later factor is never asked about a point that an earlier one rules out."""
    total = np.zeros(count_of(points))
    for name, factor in chain.factors.items():
        alive = np.isfinite(total)
        if alive.any():
            living = take(points, alive)
            total[alive] += factor.logpdf(living[name], living)
    return total


def own_draws(chain: Chain, variables: Mapping[str, Variable], n: int, rng: np.random.Generator) -> Points:
    """Up to n draws that floating point can tell from a boundary."""
    points = _unpinned_draws(chain, variables, n, rng)
    if count_of(points) < n:
        points = _unpinned_draws(chain, variables, 8 * n, rng)
    return take(points, slice(n))


def _unpinned_draws(
    chain: Chain, variables: Mapping[str, Variable], n: int, rng: np.random.Generator
) -> Points:
    points: dict[str, Array] = {}
    for name, factor in chain.factors.items():
        values = np.array(factor.sample(n, rng, points), dtype=float)
        lost = pinned({name: values}, variables)
        if lost.any() and not factor.discrete:
            # Any inner point serves the identity, and a mean of draws is seldom on a boundary.
            again = take(points, np.repeat(np.flatnonzero(lost), _AVERAGED))
            more = factor.sample(lost.sum() * _AVERAGED, rng, again)
            values[lost] = more.reshape(-1, _AVERAGED, *factor.shape).mean(axis=1)
        points = take({**points, name: values}, ~pinned({name: values}, variables))
        n = count_of(points)
        if not n:
            return {name: np.empty((0, *variables[name].shape)) for name in chain.factors}
    return points


def other_points(density: Density, chain: Chain, draws: Points, rng: np.random.Generator) -> Points:
    """Prior draws, then points that leave the claim's draws along one variable at a time."""
    batches = [density.prior(_PRIOR_DRAWS, rng)]
    centre = point_of(draws, 0)
    for name, factor in chain.factors.items():
        if factor.discrete:
            batches.append(vary(centre, name, _neighbours(centre[name], draws[name], rng)))
        else:
            batches += [
                vary(centre, name, values) for values in _far_and_near(factor, name, centre, draws[name])
            ]
    points = join(batches)
    return take(points, ~pinned(points, density.variables))


def past_the_model(density: Density, chain: Chain, centre: Point, outside: Point) -> Points:
    """A point just past where the model's support ends, on the way to one that only the claim allows.

    That point may be too far out to matter when the edge itself is not. One entry moves alone if it can.
    """
    singles = (
        {**centre, name: np.where(np.arange(value.size).reshape(value.shape) == i, value, centre[name])}
        for name, value in outside.items()
        for i in np.flatnonzero(value != centre[name])[:_NEIGHBOURS]
    )
    for single in singles:
        if density.at(single, None)[0] == -np.inf and np.isfinite(log_density(chain, repeat(single, 1))[0]):
            outside = single
            break
    for _ in range(12):
        middle = {name: (centre[name] + outside[name]) / 2 for name in centre}
        middle |= {name: np.round(middle[name]) for name in centre if density.variables[name].discrete}
        centre, outside = (centre, middle) if density.at(middle, None)[0] == -np.inf else (middle, outside)
    return repeat(outside, 1)


def _neighbours(centre: Array, draws: Array, rng: np.random.Generator) -> Array:
    """Each entry in turn takes each whole value in and around the range of the draws."""
    low, high = draws.min(), draws.max()
    margin = max(2, _NEIGHBOURS // (8 * centre.size))
    grid = np.linspace(low - margin, high + margin, int(min(high - low + 2 * margin + 1, _NEIGHBOURS)))
    changes = [(entry, value) for entry in range(centre.size) for value in np.round(grid)]
    chosen = rng.permutation(len(changes))[:_NEIGHBOURS]
    values = np.tile(centre.ravel(), (len(chosen), 1))
    for row, change in zip(values, chosen, strict=True):
        row[changes[change][0]] = changes[change][1]
    return values.reshape(-1, *centre.shape)


def _far_and_near(factor: Factor, name: str, centre: Point, draws: Array) -> Iterator[Array]:
    """Lines through two draws stay on a simplex, and among symmetric matrices."""
    start = centre[name]
    steps = draws[1:] - start
    if not len(steps):
        return
    longest = steps[np.argsort(-np.abs(steps).reshape(len(steps), -1).max(axis=1))]
    yield np.array(
        [start + stretch * longest[(i + 1) // 2 % len(longest)] for i, stretch in enumerate(_STRETCHES)]
    )
    yield np.array([-start, 0.9 * start])

    def inside(values: Array) -> np.ndarray:
        return np.isfinite(factor.logpdf(values, vary(centre, name, values)))

    lines = longest[: min(2 * start.size - 1, 6)]
    yield from edges(inside, start, np.concatenate([lines, -lines]), 1e-7)


def edges(
    inside: Callable[[Array], np.ndarray], start: Array, steps: Array, gap: float, rounds: int = _ROUNDS
) -> tuple[Array, Array]:
    """Points just inside and just outside a support, along each of the steps that leaves it.

    A bound that is slightly off leaves the difference constant everywhere else.
    """

    def along(distances: Array) -> Array:
        return start + distances.reshape(*distances.shape, *[1] * start.ndim) * steps[:, None]

    def are_inside(distances: Array) -> np.ndarray:
        return inside(along(distances).reshape(-1, *start.shape)).reshape(distances.shape)

    steps = steps[~are_inside(np.full((len(steps), 1), 100.0))[:, 0]]
    near, width = np.zeros((len(steps), 1)), 100.0
    for _ in range(rounds if len(steps) else 0):
        width /= _SECTIONS
        found = are_inside(near + width * np.arange(1, _SECTIONS))
        near = near + width * np.cumprod(found, axis=1).sum(axis=1, keepdims=True)
    return along(np.maximum(near - gap, 0))[:, 0], along(near + width + gap)[:, 0]
