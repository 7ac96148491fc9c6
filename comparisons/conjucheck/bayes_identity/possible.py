"""Finds points at which a model has a density, where a hard constraint makes them rare."""

from collections.abc import Callable

import numpy as np

from conjucheck.bayes_identity.ascent import is_constrained
from conjucheck.bayes_identity.points import affordable
from conjucheck.factor_graph.batching import Batched
from conjucheck.factor_graph.density import (
    OUT_OF_RANGE,
    Density,
    Point,
    count_of,
    join,
    pinned,
    point_of,
    repeat,
    take,
)
from conjucheck_analytic.distributions.bayes_net import Points

_FEW = 12
_REPAIRED, _PROPOSALS, _ROUNDS, _PATIENCE = 4, 128, 400, 12


def made_possible(density: Density, candidates: Points, redrawn: Callable[[Point], Points]) -> Points:
    """Under a hard constraint few candidates are possible, until the claim's variables are `redrawn`."""
    points = {name: values.copy() for name, values in candidates.items()}
    is_possible = np.isfinite(density(points)[0])
    for i in np.flatnonzero(~is_possible)[: _FEW if is_possible.sum() < _FEW else 0]:
        tried = redrawn(point_of(points, i))
        for j in np.flatnonzero(np.isfinite(density(tried)[0]))[:1]:
            is_possible[i] = True
            for name, values in tried.items():
                points[name][i] = values[j]
    return take(points, is_possible)


def repaired(whole: Density, candidates: Points, rng: np.random.Generator) -> Points:
    """If hardly a candidate is possible, a few that are. Each trades entries with the rest until it is.

    That works where each constraint is a term of its own, as the sign of each of the probit's latents is.
    """
    found: list[Points] = [take(candidates, slice(0))]
    if np.isfinite(whole(candidates)[0]).sum() >= _REPAIRED:
        return found[0]
    values = whole.joint.values
    terms = Batched(list(values.values()), list(whole.joint.terms.values()))

    def broken(points: Points) -> np.ndarray:
        try:
            parts = terms(*(points[name] for name in values))
        except OUT_OF_RANGE:
            return np.ones(count_of(points))
        return np.hstack([~np.isfinite(part).reshape(len(part), -1) for part in parts]).sum(axis=1)

    n = max(affordable(whole, _PROPOSALS * _PATIENCE) // _PATIENCE, 8)
    for start in np.argsort(broken(candidates), kind="stable")[:_REPAIRED]:
        point, counts = take(candidates, [start]), [np.inf] * _PATIENCE
        for _ in range(_ROUNDS):
            tried = join([point, _traded(point_of(point, 0), candidates, n, rng)])
            count = broken(tried)
            point, counts = take(tried, [count.argmin()]), [*counts, count.min()]
            if counts[-1] in (0, counts[-_PATIENCE]):
                break
        if counts[-1]:
            break
        found.append(point)
    return join(found)


def _traded(point: Point, candidates: Points, n: int, rng: np.random.Generator) -> Points:
    tried = repeat(point, n)
    for name, values in candidates.items():
        others = values[rng.integers(len(values), size=n)]
        shape = (n, *[1] * (values.ndim - 1)) if is_constrained(values) else others.shape
        share = min(2 / values[0].size, 0.3) if shape == others.shape else 0.1
        tried[name] = np.where(rng.random(shape) < share, others, tried[name])
    return tried


def off_zero(density: Density, points: Points, candidates: Points) -> Points:
    """An initial value of exactly 0 or 1 has no probability, and a right step may divide by it."""
    if not count_of(points):
        return points
    moved = dict(points)
    for name, values in points.items():
        is_pinned = pinned({name: values}, density.variables) & (not density.variables[name].discrete)
        if is_pinned.any():
            steps = candidates[name] - values[is_pinned][0]
            sizes = np.abs(steps).reshape(len(steps), -1).max(axis=1)
            step = steps[np.argsort(sizes)[len(sizes) // 4]]
            moved[name] = values + np.multiply.outer(is_pinned, step / 100)
    is_possible = np.isfinite(density(moved)[0])
    return {name: np.where(is_possible, moved[name].T, values.T).T for name, values in points.items()}
