"""A few weighted points that have a distribution's mean statistics.

In a conjugate model each term of the log joint is linear in those statistics, so the points give its
expectation exactly. All rows of an array move together, which serves wherever their effects add up.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import helmert

from conjucheck.factor_graph.density import Point, join, point_of, take
from conjucheck_analytic.conjugate_families.statistics import (
    Statistic,
    itself,
    log_det,
    log_with_complement,
    with_complement,
)
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array

Expect = Callable[[Statistic], Array]
"""Gives the mean of a statistic, and NaN if that is not known."""
Covariance = Callable[[np.ndarray], Array]
"""Takes the numbers of some entries, as (blocks, size), and gives their covariances (blocks, size, size)."""
_FARTHEST = 3.0
"""In log ratio: points stay this near the mean, though a sparse prior puts E[log x] at −1000."""


@dataclass(frozen=True)
class Quadrature:
    points: Points
    weights: Array
    """Shape (points, 1), or with a column for each entry of the term. Some may be negative."""

    def __len__(self) -> int:
        return len(self.weights)

    def __mul__(self, other: "Quadrature") -> "Quadrature":
        """Every pair of points, for variables that are independent."""
        mine, theirs = np.indices((len(self), len(other))).reshape(2, -1)
        points = take(self.points, mine) | take(other.points, theirs)
        return Quadrature(points, self.weights[mine] * other.weights[theirs])

    def __sub__(self, other: "Quadrature") -> "Quadrature":
        return summed([self, Quadrature(other.points, -other.weights)])

    def __iter__(self) -> Iterator[tuple[Point, Array]]:
        """Each point that has weight, with its weights."""
        return ((point_of(self.points, i), self.weights[i]) for i in np.flatnonzero(self.weights.any(axis=1)))


NO_VARIABLE = Quadrature({}, np.ones((1, 1)))


def summed(rules: Sequence[Quadrature]) -> Quadrature:
    columns = max(rule.weights.shape[1] for rule in rules)
    weights = [np.broadcast_to(rule.weights, (len(rule), columns)) for rule in rules]
    return Quadrature(join([rule.points for rule in rules]), np.concatenate(weights))


def evenly(points: Points) -> Quadrature:
    count = len(next(iter(points.values())))
    return Quadrature(points, np.full((count, 1), 1 / count))


def scale_rule(name: str, expect: Expect, *, matrices: bool, inverse: bool) -> Quadrature:
    """Two multiples of the mean of x, or of x⁻¹, with that mean and the right E[log det x]."""
    invert: Statistic = np.linalg.inv if matrices else np.reciprocal
    log: Statistic = log_det if matrices else np.log
    mean = expect(invert if inverse else itself)
    gaps = ((-1 if inverse else 1) * expect(log) - log(mean)) / (mean.shape[-1] if matrices else 1)
    share = _share_of_the_way(gaps)
    gaps = np.minimum(share * gaps, 0)[(..., None, None) if matrices else ...]
    larger = 1 + np.sqrt(-np.expm1(2 * gaps))
    points = np.array([larger * mean, np.exp(2 * gaps) / larger * mean, mean])
    points = invert(points) if inverse else points
    # PyMC 5's Wishart has no density at a matrix that is asymmetric in its last digit.
    return _extrapolated(name, (points + points.mT) / 2 if matrices else points, share)


def shares_rule(name: str, expect: Expect, *, single: bool) -> Quadrature:
    """Two points on the simplex with the right E[log x]. A `single` share stands for itself and the rest.

    The largest share takes two values, and the others divide what it leaves in fixed proportions.
    """
    mean = with_complement(expect(itself)) if single else expect(itself)
    gaps = expect(log_with_complement if single else np.log) - np.log(mean)
    share = _share_of_the_way(gaps)
    geometric = mean * np.exp(share * gaps)
    is_top = np.arange(mean.shape[-1]) == geometric.argmax(axis=-1)[..., None]
    top, rest = (np.sum(geometric, axis=-1, where=mask, keepdims=True) for mask in (is_top, ~is_top))
    root = np.sqrt(np.maximum(1 - (top + rest) ** 2, 0) * (1 - (top - rest) ** 2))
    rises = [(1 + sign * (top**2 - rest**2) + root) / 2 / part for sign, part in ((1, top), (-1, rest))]
    factors = np.where(is_top, rises[0], 1 / rises[1])
    points = np.array([geometric * factors, geometric / factors, mean])
    return _extrapolated(name, points[..., 0] if single else points, share)


def _share_of_the_way(gaps: Array) -> float:
    return _FARTHEST / max(_FARTHEST, np.abs(gaps).max())


def _extrapolated(name: str, points: Array, share: float) -> Quadrature:
    """The first two points have statistics a `share` of the way from the third's to those wanted."""
    count = 2 if share == 1 else 3
    return Quadrature({name: points[:count]}, np.array([[0.5], [0.5], [share - 1]])[:count] / share)


def quadratic_points(mean: Array, covariance: Covariance, blocks: np.ndarray) -> Array:
    """The corners of a simplex: size + 1 equally weighted vectors with the covariance within each block."""
    size, matrices = blocks.shape[1], covariance(blocks)
    units = np.sqrt(np.diagonal(matrices, axis1=1, axis2=2))[..., None] + np.finfo(float).tiny ** 0.25
    lengths, axes = np.linalg.eigh(matrices / units / units.mT)
    roots = units * axes * np.sqrt(np.maximum(lengths, 0))[:, None]
    points = np.tile(mean, (size + 1, 1))
    points[:, blocks] += np.moveaxis(roots @ helmert(size + 1), -1, 0) * np.sqrt(size + 1)
    return points
