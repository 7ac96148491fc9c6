"""Where to compare a claim with a model, along its discrete variables.

Their values are listed, as draws would miss a rare one, or two wrong ones in a thousand.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import product

import numpy as np

from conjucheck.bayes_identity.points import log_density
from conjucheck.claims.conditional import distribution_of
from conjucheck.factor_graph.density import (
    Density,
    Point,
    Variable,
    count_of,
    join,
    point_of,
    repeat,
    take,
    vary,
)
from conjucheck_analytic.distributions.bayes_net import BayesNet, Points
from conjucheck_arguments import Array

WHOLE_RANGE = 1026
"""So many values are listed whatever they cost."""
_MOST_PARENT_VALUES = 4096
"""Each costs a call of the claim's function."""
_CHILD_DRAWS, _FEW_VALUES = 4, 64
"""Continuous children are drawn so many times at each value if the values are so few, and otherwise once."""
_FEW_CLUSTERS = 32
"""A variable with more values is not taken for labels of clusters."""
_SMALL_SIZES, _SIZED_STATES = 6, 24
"""Every cluster is given so many sizes from 0, or more if that takes no more than so many states in all."""


def discrete_points(
    density: Density, net: BayesNet, draws: Points, most: int, rng: np.random.Generator
) -> Points:
    """The discrete variables' values, and those just past the bounds, with draws of their children."""
    centre, variables = point_of(draws, 0), {}
    for name, conditional in net.conditionals.items():
        if conditional.discrete:
            low, high = density.variables[name].bounds
            claimed = distribution_of(conditional, centre)
            ends = np.concatenate([[], *map(np.ravel, claimed.support() if claimed else ())])
            ends = ends[np.isfinite(ends)]
            bounds = np.floor(ends.min(initial=low)), np.ceil(ends.max(initial=high))
            variables[name] = replace(density.variables[name], bounds=bounds)
    if not variables:
        return take(draws, slice(0))
    children = [
        name
        for name, conditional in net.conditionals.items()
        if any(parent in variables for parent in conditional.parents)
    ]
    points = enumerated(centre, draws, variables, min(most, _MOST_PARENT_VALUES) if children else most, rng)
    beyond = join([_past_the_bounds(centre, name, variable) for name, variable in variables.items()])
    listed = join([points, take(beyond, np.isfinite(log_density(net.marginal(variables), beyond)))])
    if all(name in variables for name in children):
        return listed
    possible = np.flatnonzero(np.isfinite(log_density(net.marginal(variables), points)))
    drawn = take(points, np.tile(possible, _CHILD_DRAWS if len(possible) <= _FEW_VALUES else 1))
    kept = net.marginal(variables).conditionals
    children_net = BayesNet({name: each for name, each in net.conditionals.items() if name not in kept})
    return join([listed, children_net.sample(count_of(drawn), rng, drawn)])


def enumerated(
    centre: Point,
    draws: Points,
    variables: Mapping[str, Variable],
    most: int,
    rng: np.random.Generator,
    changes: int | None = None,
) -> Points:
    """Copies of `centre` with other values of these discrete variables, about `most` for each.

    Every combination is there if they are few. Otherwise each entry takes each of its values, in about
    `changes` copies if that is given, and each value is taken by all entries, by none and by a few. Where the
    bounds are too wide, the `draws` show where the bulk is.
    """
    values = {name: _values(variable, draws[name], most) for name, variable in variables.items()}
    columns = [np.unique(column) for table in values.values() for column in table.T[: most.bit_length()]]
    if math.prod(map(len, columns)) <= most and len(columns) == sum(centre[name].size for name in values):
        rows = np.array(list(product(*columns)))
        parts = np.split(rows, np.cumsum([centre[name].size for name in values])[:-1], axis=1)
        shaped = {
            name: part.reshape(-1, *centre[name].shape) for name, part in zip(values, parts, strict=True)
        }
        return repeat(centre, len(rows)) | shaped
    moved = {
        name: np.vstack(
            [
                _cluster_sizes(centre[name].ravel(), table),
                _each(centre[name].ravel(), table, changes or most, rng),
            ]
        )
        for name, table in values.items()
    }
    return join([vary(centre, name, rows.reshape(-1, *centre[name].shape)) for name, rows in moved.items()])


def _past_the_bounds(centre: Point, name: str, variable: Variable) -> Points:
    ends = np.add(variable.bounds, (-1, 1))
    values = np.tile(centre[name].ravel(), (np.isfinite(ends).sum(), 1))
    values[:, 0] = ends[np.isfinite(ends)]
    return vary(centre, name, values.reshape(-1, *variable.shape))


def _values(variable: Variable, draws: Array, most: int) -> Array:
    """A column of whole numbers for each entry."""
    (low, high), draws = variable.bounds, draws.reshape(len(draws), -1)
    size = draws.shape[1]
    if high - low < max(most // size, min(most, WHOLE_RANGE)):
        return np.tile(np.arange(low, high + 1)[:, None], size)
    # A few dozen draws span four standard deviations, so this reaches ten.
    margin = 2 * np.ptp(draws, axis=0) + 8
    first, last = np.maximum(draws.min(axis=0) - margin, low), np.minimum(draws.max(axis=0) + margin, high)
    width = int(min((last - first).max() + 1, most))
    rows = [
        np.linspace(first, last, width),
        *(np.full((1, size), end) for end in (low, high) if np.isfinite(end)),
    ]
    if width == most:
        # With a heavy tail, even steps would pass over the bulk.
        rows.append(np.median(draws, axis=0) + np.arange(-most // 4, most // 4)[:, None])
    return np.clip(np.round(np.vstack(rows)), low, high)


def _each(centre: Array, values: Array, most: int, rng: np.random.Generator) -> Array:
    """Each entry takes each value: alone if `most` allows, and otherwise with some others."""
    count = int(np.clip(most // len(values), 1, centre.size))
    groups = rng.permuted(np.tile(np.arange(centre.size) % count, (len(values), 1)), axis=1)
    rows = np.where(groups[:, None] == np.arange(count)[:, None], values[:, None], centre).reshape(
        -1, centre.size
    )
    return rows[(rows != centre).any(axis=1)]


def _cluster_sizes(centre: Array, values: Array) -> Array:
    """For labels: all in one cluster; and each cluster with no member, one, two and so on.

    A cluster keeps its first members, takes others if it has too few, and passes the rest to the next one.
    """
    if centre.size == 1 or len(values) > _FEW_CLUSTERS:
        return values[:0]
    emptied = np.where(centre == values, np.roll(values, 1, axis=0), centre)
    ranks = np.argsort(np.argsort(centre != values, axis=1, kind="stable"), axis=1)
    sizes = range(min(max(_SIZED_STATES // len(values), _SMALL_SIZES), centre.size))
    return np.vstack([values, *(np.where(ranks < size, values, emptied) for size in sizes)])
