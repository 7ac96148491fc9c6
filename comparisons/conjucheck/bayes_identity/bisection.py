"""Searches by bisection: for the entry that holds a fault, and for the edge of a support."""

import math
from collections.abc import Callable

import numpy as np

from conjucheck.factor_graph.density import (
    Point,
    join,
    repeat,
    vary,
)
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array

Index = tuple[int, ...]
Difference = Callable[[Points], Array]
"""The model's log density less the claim's. It is the same at all points but those with the fault."""
_SECTIONS = 40
"""An interval is cut into so many at once, as one call for 39 points costs little more than one for 1."""
_FARTHEST = 100.0
"""An edge is looked for within so many steps."""


def wrong_entry(difference: Difference, usual: Point, name: str, wrong: Array, rows: Index) -> Index:
    """The entry, or the row if `rows` has fewer axes, whose move to `wrong` most changes the difference."""
    count = math.prod(rows)
    suspects = np.flatnonzero((usual[name] != wrong).reshape(count, -1).any(axis=1))
    places = np.arange(count).reshape(rows + (1,) * (wrong.ndim - len(rows)))
    while len(suspects) > 1:
        halves = np.array_split(suspects, 2)
        values = [usual[name], *(np.where(np.isin(places, half), wrong, usual[name]) for half in halves)]
        suspects = halves[_most_changed(difference(vary(usual, name, np.array(values))))]
    return tuple(map(int, np.unravel_index(suspects.sum(), rows)))


def narrowed(difference: Difference, usual: Point, wrong: Point) -> Point:
    """`usual`, with the one entry of `wrong` that most changes the difference.

    A point with a thousand entries in their tails is too unlikely to count, though the one entry that
    shows the fault may be only 3 sds out.
    """
    names = [name for name in usual if np.any(usual[name] != wrong[name])] or list(usual)
    if len(names) > 1:
        singles = [usual, *({**usual, name: wrong[name]} for name in names)]
        names = [names[_most_changed(difference(join([repeat(point, 1) for point in singles])))]]
    (name,), value = names, np.array(usual[names[0]])
    index = wrong_entry(difference, usual, name, np.asarray(wrong[name]), value.shape)
    value[index] = wrong[name][index]
    # One entry cannot move alone on a simplex, where neither side then has a density.
    is_possible = not np.isnan(difference(repeat({**usual, name: value}, 1))[0])
    return {**usual, name: value if is_possible else wrong[name]}


def _most_changed(differences: Array) -> int:
    """Which of the later differences is farthest from the first."""
    return int(np.nan_to_num(np.abs(differences[1:] - differences[0])).argmax())


def edges(
    inside: Callable[[Array], np.ndarray], start: Array, steps: Array, gap: float, rounds: int = 7
) -> tuple[Array, Array]:
    """Values a `gap` inside and outside a support, along each of the steps from `start` that leaves it.

    Seven rounds place an edge to within 100 / 40⁷ = 6e-10 steps.
    """

    def along(distances: Array) -> Array:
        return start + distances.reshape(*distances.shape, *[1] * start.ndim) * steps[:, None]

    def are_inside(distances: Array) -> np.ndarray:
        return inside(along(distances).reshape(-1, *start.shape)).reshape(distances.shape)

    farthest = np.full((len(steps), 1), _FARTHEST)
    leaves = ~are_inside(farthest)[:, 0]
    steps = steps[leaves]
    near, far = first_exit(are_inside, farthest[leaves], rounds if leaves.any() else 0)
    return along(np.maximum(near - gap, 0))[:, 0], along(far + gap)[:, 0]


def first_exit(
    are_inside: Callable[[Array], np.ndarray], far: Array, rounds: int, sections: int = _SECTIONS
) -> tuple[Array, Array]:
    """Brackets the first distance at which each line leaves a set. Distances have the axes (line, point).

    A line is inside at 0 and outside at `far`. A root finder has nothing to interpolate here, and might
    settle on a later exit.
    """
    near, width = np.zeros_like(far), far
    for _ in range(rounds):
        width = width / sections
        found = are_inside(near + width * np.arange(1, sections))
        near = near + width * np.cumprod(found, axis=1).sum(axis=1, keepdims=True)
    return near, near + width
