"""Traces a fault to one entry, by halving the set of entries that differ between two points."""

import math
from collections.abc import Callable

import numpy as np

from conjucheck.factor_graph.density import Point, join, repeat, vary
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array

Index = tuple[int, ...]
Difference = Callable[[Points], Array]
"""The model's log density less the claim's. It is the same at all points but those with the fault."""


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
