"""Where to compare a claim with a model. The claim's own draws are not enough: a half-normal claimed
for a normal agrees with it on every one of them."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from conjucheck.bayes_identity.bisection import Difference, narrowed
from conjucheck.bayes_identity.strata import BESIDE
from conjucheck.claims.conditional import distribution_of
from conjucheck.factor_graph.density import (
    Density,
    Point,
    Variable,
    Vectorised,
    count_of,
    join,
    pinned,
    point_of,
    repeat,
    take,
    vary,
)
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional, Points
from conjucheck_arguments import Array

_PRIOR_DRAWS = 8
_STRETCHES = (-1.0, 3.0, -3.0, 10.0, -10.0, 100.0, -100.0)
_AVERAGED = 16
_MOST_BISECTED = 64
_NUMBERS = 2e6
"""Points times the numbers that go into each: about a second's work."""
_SECTIONS, _ROUNDS = 40, 7


def log_density(net: BayesNet, points: Points) -> Array:
    """As `chain.logpdf`, but a later factor is never asked about a point that an earlier one rules out."""
    total = np.zeros(count_of(points))
    for name, factor in net.conditionals.items():
        alive = np.isfinite(total)
        if alive.any():
            living = take(points, alive)
            total[alive] += factor.logpdf(living[name], living)
    return total


def own_draws(net: BayesNet, variables: Mapping[str, Variable], n: int, rng: np.random.Generator) -> Points:
    """Up to n draws that floating point can tell from a boundary."""
    points = _unpinned_draws(net, variables, n, rng)
    if count_of(points) < n:
        points = _unpinned_draws(net, variables, 8 * n, rng)
    return take(points, slice(n))


def _unpinned_draws(
    net: BayesNet, variables: Mapping[str, Variable], n: int, rng: np.random.Generator
) -> Points:
    points: dict[str, Array] = {}
    for name, factor in net.conditionals.items():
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
            return {name: np.empty((0, *variables[name].shape)) for name in net.conditionals}
    return points


def affordable(density: Density, n: float) -> int:
    """n points, or fewer if each is costly: with many entries, much data, or no way to take a batch."""
    entries = sum(math.prod(variable.shape) for variable in density.variables.values())
    cost = entries + density.responses.size if isinstance(density.at, Vectorised) else _NUMBERS / 64
    return int(min(n, _NUMBERS / (cost * density.cost)))


def far_points(
    density: Density, net: BayesNet, draws: Points, rng: np.random.Generator, *, with_edges: bool
) -> Points:
    """Points that leave the claim's draws along one continuous variable at a time, and prior draws."""
    centre = point_of(draws, 0)
    batches = [density.prior(_PRIOR_DRAWS, rng)]
    for name, factor in net.conditionals.items():
        if factor.discrete or count_of(draws) < 2:
            continue
        start, claimed = centre[name], distribution_of(factor, centre)
        steps = draws[name][1:] - start
        steps = steps[np.argsort(-np.abs(steps).reshape(len(steps), -1).max(axis=1))]
        # Lines through two draws stay on a simplex, and among symmetric matrices.
        values = [start + stretch * steps[(i + 1) // 2 % len(steps)] for i, stretch in enumerate(_STRETCHES)]
        values += [-start, 0.9 * start]
        is_bisected = start.size <= _MOST_BISECTED or not claimed
        if with_edges and start.ndim and claimed and claimed.entrywise:
            is_bisected &= not claimed.is_stock
            values += _beside_each_bound(
                claimed.support(), start, np.abs(steps).max(axis=0), affordable(density, 4096) // 8, rng
            )
        if with_edges and is_bisected:
            lines = steps[: min(2 * start.size - 1, 6)]
            inside = partial(_is_inside, factor, name, centre)
            values += [*np.concatenate(edges(inside, start, np.concatenate([lines, -lines]), BESIDE))]
        batches.append(vary(centre, name, np.array(values)))
    return join(batches)


def _is_inside(factor: Conditional, name: str, centre: Point, values: Array) -> np.ndarray:
    return np.isfinite(factor.logpdf(values, vary(centre, name, values)))


def _beside_each_bound(
    support: tuple[Any, Any], start: Array, spread: Array, most: int, rng: np.random.Generator
) -> Iterator[Array]:
    """A line meets only the nearest of many entries' bounds, so here each entry goes to its own."""
    for bounds in np.broadcast_arrays(*support, start)[:2]:
        for i in rng.permutation(np.flatnonzero(np.isfinite(bounds)))[:most]:
            for side in (-BESIDE, BESIDE):
                value = start.copy()
                value.flat[i] = bounds.flat[i] + side * spread.flat[i]
                yield value


def difference_of(density: Density, net: BayesNet) -> Difference:
    return lambda points: density(points)[0] - log_density(net, points)


def past_the_model(density: Density, net: BayesNet, usual: Point, outside: Point) -> Points:
    """A point just past where the model's support ends, on the way to one that only the claim allows.

    That point may be too far out to matter when the edge itself is not. One entry moves alone if it can.
    """
    difference = difference_of(density, net)
    single = narrowed(difference, usual, outside)
    if difference(repeat(single, 1))[0] == -np.inf:
        outside = single
    for _ in range(12):
        middle = {name: (usual[name] + outside[name]) / 2 for name in usual}
        middle |= {name: np.round(middle[name]) for name in usual if density.variables[name].discrete}
        usual, outside = (usual, middle) if density.at(middle, None)[0] == -np.inf else (middle, outside)
    return repeat(outside, 1)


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
