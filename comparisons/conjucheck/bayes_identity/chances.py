"""A chance next to 1 is rounded, and so 1 − p keeps few digits, or none: expit(50) is 1."""

import numpy as np

from conjucheck.claims.conditional import distribution_of
from conjucheck.factor_graph.density import Point, count_of, only, point_of, repeat, table_of
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional, Points
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_arguments import Array

_SMALLEST_DIFFERENCE = np.finfo(float).eps / 4
"""A smaller chance that is not 0 never came from 1 − p, so it answers for all of its digits."""
_UNDERFLOW = 1e-250


def rounded_range(net: BayesNet, points: Points, error: float, rng: np.random.Generator) -> Array:
    """The least and the greatest log density that the claim may stand for, if a chance is off by `error`."""
    total = np.zeros((2, count_of(points)))
    if not count_of(points) or not any(factor.discrete for factor in net.conditionals.values()):
        return total + np.nan
    for name, factor in net.conditionals.items():
        if not factor.discrete:
            total += factor.logpdf(points[name], points)
            continue
        parents = table_of({"": np.zeros(count_of(points)), **only(points, factor.parents)})
        _, firsts, kinds = np.unique(parents, axis=0, return_index=True, return_inverse=True)
        for kind, first in enumerate(firsts):
            rows = kinds.ravel() == kind
            total[:, rows] += _range(factor, points[name][rows], point_of(points, first), error, rng)
    return total


def _range(factor: Conditional, values: Array, given: Point, error: float, rng: np.random.Generator) -> Array:
    """Each entry's chance is taken relative to that of a usual value, by changing that entry alone."""

    def log_chance(rows: Array) -> Array:
        parents = repeat(only(given, factor.parents), len(rows))
        return factor.logpdf(rows.reshape(len(rows), *factor.shape), parents)

    claimed = distribution_of(factor, given)
    draws = factor.sample(8, rng, repeat(given, 8)).reshape(8, -1)
    usual, values = draws[log_chance(draws).argmax()], values.reshape(len(values), -1)
    own, base = log_chance(values), log_chance(usual[None])[0]
    rows, entries = np.nonzero(values != usual)
    if not len(rows) or np.isnan(base):
        return np.array([own, own])

    def relative(steps: Array) -> Array:
        if claimed and isinstance(independent := claimed.distribution, Scalar):
            moved = np.tile(usual, (1 + len(values), 1))
            moved[1 + rows, entries] += steps
            logs = independent.logpdf(moved.reshape(-1, *factor.shape)).reshape(moved.shape)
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
