"""A random search for likelier points. It needs no gradient, and a hard constraint only turns it back."""

from collections.abc import Callable, Mapping

import numpy as np

from conjucheck.factor_graph.density import Variable, count_of, pinned, take
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array

_PROPOSALS = 16


def ascended(
    log_density: Callable[[Points], Array],
    starts: Points,
    spread: Points,
    variables: Mapping[str, Variable],
    rounds: int,
    rng: np.random.Generator,
) -> Points:
    """Each variable in turn moves to one of a few proposals, chosen in proportion to its density.

    So the points end among the likely ones, and not at a peak. `spread` gives the directions.
    """
    points, n = dict(starts), count_of(starts)
    copies = np.repeat(np.arange(n), _PROPOSALS)
    stays = np.arange(len(copies)) % _PROPOSALS == 0
    for _ in range(rounds):
        for name, variable in variables.items():
            tried = take(points, copies)
            proposed = _proposed(tried[name], spread[name], variable.discrete, rng)
            moves = ~stays & ~pinned({name: proposed}, variables)
            tried[name][moves] = proposed[moves]
            weights = np.nan_to_num(log_density(tried), nan=-np.inf) + rng.gumbel(size=len(copies))
            points = take(tried, np.flatnonzero(stays) + weights.reshape(n, -1).argmax(axis=1))
    return points


def is_constrained(values: Array) -> bool:
    """Whether these are symmetric matrices, or vectors with a fixed sum, whose entries cannot move alone."""
    if values.ndim == 1 or values[0].size == 1:
        return False
    is_symmetric = (
        values.ndim > 2 and values.shape[-1] == values.shape[-2] and np.allclose(values, values.mT, atol=0)
    )
    return is_symmetric or any(
        np.all(np.abs(sums - sums[0]) <= 1e-9 * np.abs(values).max())
        for sums in (values.sum(axis=axis) for axis in range(1, values.ndim))
    )


def _proposed(values: Array, spread: Array, discrete: bool, rng: np.random.Generator) -> Array:
    """Steps of every size: towards or away from another point, and by a factor, which keeps a sign."""
    each = (len(values), *[1] * (values.ndim - 1))
    others = spread[rng.integers(len(spread), size=len(values))]
    # From about one entry to all of them.
    changed = rng.random(values.shape) < values[0].size ** -rng.random(each)
    if discrete:
        return np.where(changed, others, values)
    steps = 10 ** rng.uniform(-3, 0.3, each)
    along = values + steps * rng.choice([-1, 1], each) * (others - values)
    if is_constrained(spread):
        return along
    scaled = values * np.exp(steps * rng.normal(size=values.shape))
    # An initial value of 0 or 1 counts as pinned, so it must not be left as it is.
    changed |= np.isin(values, (-1, 0, 1))
    return np.where(changed, np.where(rng.random(each) < 0.5, along, scaled), values)
