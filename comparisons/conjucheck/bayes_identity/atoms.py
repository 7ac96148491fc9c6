"""Single values that hold mass in a continuous variable, as the 0 of a hurdle or the bound of a censoring.

The identity holds there with the log of that mass in place of a log density. No other point comes upon one,
and it must be compared exactly where it is: a nudge of one digit would fall off it.
"""

import numpy as np

from conjucheck.factor_graph.density import Density, count_of, join, pinned, point_of, take, vary
from conjucheck_analytic.distributions.bayes_net import BayesNet, Points
from conjucheck_arguments import Array

_MOST_ATOMS = 8
_APART = 1e-9
"""Relative to a value. Ties that have a neighbour so near come from rounding."""


def at_atoms(density: Density, net: BayesNet, draws: Points, n: int, rng: np.random.Generator) -> Points:
    """The first draw, with one entry at a value that recurs in n draws of the claim or of the prior."""
    centre, found = point_of(draws, 0), [take(draws, slice(0))]
    claimed, prior = net.sample(n, rng), density.prior(n, rng)
    for name, variable in density.variables.items():
        if variable.discrete:
            continue
        found.append(vary(centre, name, _with_each_tie(centre[name], claimed[name], density, name)))
        # The data may rule out an atom of the prior.
        points = vary(centre, name, _with_each_tie(centre[name], prior[name], density, name))
        found.append(take(points, np.isfinite(density(points)[0])) if count_of(points) else points)
    return join(found)


def _with_each_tie(start: Array, draws: Array, density: Density, name: str) -> Array:
    columns = np.sort(draws.reshape(len(draws), start.size), axis=0)
    steps = np.diff(columns, axis=0)
    is_rounded = np.any((steps > 0) & (steps < _APART * np.abs(columns[1:])), axis=0)
    # An entry that never moves is fixed by the variable's structure, as a corner of a triangular matrix is.
    rows, entries = np.nonzero((steps == 0) & ~is_rounded & np.any(steps > 0, axis=0))
    ties = np.unique(np.column_stack([entries, columns[rows, entries]]), axis=0)
    # A value that underflows is held just inside the support.
    ties = ties[np.isin(ties[:, 1], (-1, 0, 1)) | ~pinned({name: ties[:, 1]}, density.variables)]
    ties = ties[:: 1 + len(ties) // _MOST_ATOMS]
    values = np.where(np.arange(start.size) == ties[:, :1], ties[:, 1:], start.ravel())
    return values.reshape(len(ties), *start.shape)
