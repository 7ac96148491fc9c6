"""The states at which a Gibbs step is tried. The likeliest ones alone never visit a rare indicator."""

from collections.abc import Mapping, Sequence

import numpy as np

from conjucheck.bayes_identity.ascent import ascended
from conjucheck.bayes_identity.enumeration import WHOLE_RANGE, enumerated
from conjucheck.bayes_identity.points import affordable
from conjucheck.factor_graph.density import (
    Density,
    Variable,
    count_of,
    join,
    only,
    pinned,
    point_of,
    table_of,
    take,
)
from conjucheck_analytic.distributions.bayes_net import Points

_CANDIDATES = 256
_TYPICAL, _DRAWN, _MOST_EXTREMES = 3, 6, 8
_ROUNDS, _MOST_MOVES = 12, 72
_MOST_COMBINATIONS, _CHANGES = 256, 18
_FEW_VALUES = 16
_TRIES = 16_384
_WILDEST = 1e4


def candidate_points(density: Density, rng: np.random.Generator) -> Points:
    """The initial point, then draws from the prior and points of every magnitude. Some may be impossible."""
    n = max(affordable(density, _CANDIDATES), 16)
    points = join([density.prior(n, rng), density.scatter(n // 4, rng)])
    points = {name: np.clip(points[name], *variable.bounds) for name, variable in density.variables.items()}
    return join([density.initial(rng), take(points, ~pinned(points, density.variables))])


def states_for(
    density: Density, others: Sequence[str], possible: Points, candidates: Points, rng: np.random.Generator
) -> Points:
    """Possible points, each with its own values of the `others`. The first is typical.

    A state is known to be possible only through some value of the remaining variables, so those come with it.
    """
    typical = _typical(density, possible, candidates, rng)
    drawn = take(possible, ~_is_wild(possible, typical, density.variables))
    entries = table_of(only(drawn, others))[
        :, rng.permutation(table_of(only(drawn, others)).shape[1])[: _MOST_EXTREMES // 2]
    ]
    extremes = [*entries.argmin(axis=0), *entries.argmax(axis=0)] if len(entries) else []
    batches: list[Points] = [
        take(typical, slice(1)),
        take(typical, slice(1, None)),
        take(drawn, slice(_DRAWN)),
        take(drawn, np.array(extremes, dtype=int)),
    ]
    if discrete := {name: density.variables[name] for name in others if density.variables[name].discrete}:
        tame = take(candidates, ~_is_wild(candidates, typical, density.variables))
        batches.insert(
            1, _at_each_value(density, discrete, join([typical, drawn]), join([typical, drawn, tame]), rng)
        )
    points = join(batches)
    return take(points, np.sort(np.unique(table_of(only(points, others)), axis=0, return_index=True)[1]))


def _typical(density: Density, possible: Points, candidates: Points, rng: np.random.Generator) -> Points:
    """Points like the posterior's, the likeliest first."""
    positive = [
        name
        for name, values in candidates.items()
        if not density.variables[name].discrete and np.all(values > 0)
    ]

    def log_density(points: Points) -> np.ndarray:
        # Taken in logs, a scale's density has no spike at 0 to fall into.
        return density(points)[0] + sum(
            np.log(table_of(only(points, [name]))).sum(axis=1) for name in positive
        )

    starts = take(possible, np.resize(np.argsort(-log_density(possible)), _TYPICAL))
    rounds = max(min(affordable(density, 64 * _ROUNDS) // 64, _MOST_MOVES // len(density.variables)), 2)
    ends = ascended(log_density, starts, candidates, density.variables, rounds, rng)
    return take(ends, np.argsort(-log_density(ends)))


def likely_points(density: Density, rng: np.random.Generator) -> tuple[Points, Points]:
    """A few points like the posterior's, the likeliest first, and other possible ones of ordinary size."""
    candidates = candidate_points(density, rng)
    possible = take(candidates, np.isfinite(density(candidates)[0]))
    likely: Points = possible
    if not count_of(possible):
        return likely, possible
    for _ in range(3):
        likely = _typical(density, likely, candidates, rng)
    return likely, join([take(possible, ~_is_wild(possible, likely, density.variables)), likely])


def _is_wild(points: Points, typical: Points, variables: Mapping[str, Variable]) -> np.ndarray:
    """A vague prior gives a precision of 1e-60, at which a right formula may break down in floating point."""
    wild = np.zeros(count_of(points), dtype=bool)
    for name in (name for name, variable in variables.items() if not variable.discrete):
        sizes, usual = np.abs(table_of(only(points, [name]))), np.abs(typical[name])
        wild |= sizes.max(axis=1) > _WILDEST * max(usual.max(), 1)
        if np.all(points[name] > 0):
            wild |= sizes.min(axis=1) < min(usual.min(), 1) / _WILDEST
    return wild


def _at_each_value(
    density: Density,
    discrete: Mapping[str, Variable],
    possible: Points,
    spread: Points,
    rng: np.random.Generator,
) -> Points:
    """The values of the discrete variables, each with values of the rest that make it possible."""
    are_scalars = all(not variable.shape for variable in discrete.values())
    most = WHOLE_RANGE if are_scalars else max(affordable(density, 64 * _MOST_COMBINATIONS) // 64, 16)
    points = enumerated(point_of(possible, 0), spread, discrete, most, rng, _CHANGES)
    if count_of(points) <= _FEW_VALUES:
        elsewhere = take(possible, rng.integers(count_of(possible), size=count_of(points)))
        points = join([points, elsewhere | only(points, list(discrete))])
    is_possible = np.isfinite(density(points)[0])
    wanted = only(take(points, ~is_possible), list(discrete))
    if not count_of(wanted):
        return points
    n = count_of(wanted)
    tries = int(np.clip(affordable(density, _TRIES) // n, 2, _CANDIDATES))
    tried = {
        name: _shuffled(values, density.variables[name], n * tries, rng) for name, values in spread.items()
    }
    tried |= take(wanted, np.repeat(np.arange(n), tries))
    values = density(tried)[0].reshape(n, tries)
    best = np.arange(n) * tries + values.argmax(axis=1)
    return join([take(points, is_possible), take(tried, best[np.isfinite(values.max(axis=1))])])


def _shuffled(values: np.ndarray, variable: Variable, n: int, rng: np.random.Generator) -> np.ndarray:
    """n of the values. Half of a discrete variable's are uniform, as the only possible one may be rare."""
    chosen, (low, high) = values[rng.integers(len(values), size=n)], variable.bounds
    if variable.discrete and np.isfinite(high - low):
        chosen[::2] = rng.integers(int(low), int(high) + 1, chosen[::2].shape)
    return chosen
