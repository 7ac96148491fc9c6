"""The posterior mean of any function, by randomised quasi-Monte Carlo, with a bound on its error.

Scrambled Sobol points become normal scores, and the net's `from_normal` turns those into draws. Each of 16
independent scramblings gives an estimate, and a Student t interval over them gives the error. The largest
terms are then examined, since a rare event or a mean that diverges leaves the replicates in false agreement.

Variables that were importance sampled keep their own weighted scramblings, so the spread covers their error.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from conjucheck_analytic.distributions.bayes_net import BayesNet, FunctionOfParents, Points
from conjucheck_analytic.distributions.jointly import weighted_blocks
from conjucheck_analytic.numerics.text import numbers
from conjucheck_analytic.quadrature.importance import REPLICATES
from conjucheck_analytic.quadrature.proposal import sobol
from conjucheck_arguments import Array

_RISK = 5e-4
"""The chance that the t interval misses, and again that an event is larger than its absence suggests."""
BUDGET = 2**24
"""Entries of the draws and of the function's values, in all."""
_FEWEST_POINTS, _MOST_POINTS = 2**8, 2**14
"""In each scrambling."""
_PASSING = 8
"""So many of the floats that a conditional works with, and does not keep, count as one entry."""
_MOST_SOBOL = 64
"""With more entries, Sobol points do no better than independent draws."""
_MOST_WIDENED = 4
"""With more entries, the importance weights of wider points would vary too much."""
_INTERPOLATION = 1e-8
"""The error of the conditionals' `from_normal`, in standard deviations."""


@dataclass(frozen=True, eq=False)
class Expectation:
    """The true mean is within `error` of `value`, but for a chance of about 1 in 1,000."""

    value: Any
    error: Any

    def __float__(self) -> float:
        return float(self.value)

    def sharpened(self, value: Any, error: Any) -> "Expectation":
        """Another estimate takes the place of this one where it is consistent with it, and sharper."""
        with np.errstate(invalid="ignore"):
            better = (np.abs(value - self.value) <= error + 2 * self.error) & (error < self.error)
        better |= ~np.isfinite(value)
        value, error = np.where(
            better, (value, np.where(np.isfinite(value), error, np.inf)), (self.value, self.error)
        )
        return Expectation(value, error) if np.ndim(value) else Expectation(float(value), float(error))

    def unless(self, divergence: Array) -> "Expectation":
        """`divergence` is 0 for each entry whose estimate stands, and else ±inf or NaN, which replaces it."""
        divergence = divergence.reshape(np.shape(self.value))
        value = np.where(divergence == 0, self.value, divergence)
        error = np.where(divergence == 0, self.error, np.inf)
        return Expectation(value, error) if np.ndim(value) else Expectation(float(value), float(error))


def checked_values(function: FunctionOfParents, points: Points) -> Array:
    n = len(points[function.parents[0]])
    with np.errstate(all="ignore"):
        values = np.asarray(function(points))
    if values.dtype.kind not in "biuf" or values.shape[:1] != (n,):
        raise ValueError(
            f"f must return real numbers whose first axis is the draw, but for {n:,} draws it returns "
            f"{values.dtype} of shape {values.shape}. An entry of a variable is x[:, 0], not x[0]"
        )
    if np.isnan(values).any():
        row = np.argwhere(np.isnan(values))[0, 0]
        where = ", ".join(f"{name}={numbers(points[name][row])}" for name in function.parents)
        raise ValueError(f"f is NaN at {where}")
    return values.astype(np.float64)


def expectation(
    net: BayesNet, function: Callable[[Points], Array], rng: np.random.Generator, width: int = 0
) -> Expectation:
    values, weights = replicated(net, function, rng, width)
    shape, entries = values.shape[:-2], values.reshape(-1, *weights.shape)
    value, error = np.reshape([mean_and_error(each, weights) for each in entries], (-1, 2)).T.reshape(
        2, *shape
    )
    return Expectation(value, error) if shape else Expectation(float(value), float(error))


def replicated(
    net: BayesNet,
    function: Callable[[Points], Array],
    rng: np.random.Generator,
    width: int = 0,
    most: float = np.inf,
) -> tuple[Array, Array]:
    """The function's values (*shape, replicate, point), and weights (replicate, point) that average 1.

    `width` is the entries that the function computes, if it returns fewer. There are at `most` so many
    points.
    """
    blocks = weighted_blocks(net)
    known = {name for block, _ in blocks for name in block.free}
    rest = BayesNet({name: each for name, each in net.conditionals.items() if name not in known})
    size = sum(len(each.entries) for each in rest.conditionals.values())
    pilot = net.sample(7, rng)
    shape = function(pilot).shape[1:]
    work = min(sum(each.work(pilot) for each in rest.conditionals.values()) / _PASSING, BUDGET)
    affordable = (4 if blocks else 1) * BUDGET / REPLICATES / max(size + max(np.prod(shape), width), work)
    available = min((each.points.logs.shape[1] for _, each in blocks), default=_MOST_POINTS)
    n = 2 ** int(np.log2(min(max(affordable, _FEWEST_POINTS), available, most / REPLICATES)))
    values, weights = np.empty((int(np.prod(shape)), REPLICATES, n)), np.ones((REPLICATES, n))
    for replicate in range(REPLICATES):
        given: dict[str, Array] = {}
        for block, each in blocks:
            # Two sets of Sobol points in the same order would depend on each other.
            order, (rows, own) = rng.permutation(n), each.replicate(replicate, n)
            given |= block.layout.split(rows[order])
            weights[replicate] *= own[order]
        points, own = _weighted_points(rest, n, size, rng, given)
        weights[replicate] *= own
        values[:, replicate] = function(points).reshape(n, -1).T
    return values.reshape(*shape, *weights.shape), weights / weights.mean()


def spread_of(replicates: Array) -> Any:
    """The half-width of the t interval for the mean of the estimates along the first axis."""
    return -stdtrit(REPLICATES - 1, _RISK / 2) * replicates.std(axis=0, ddof=1) / np.sqrt(REPLICATES)


def _weighted_points(
    net: BayesNet, n: int, size: int, rng: np.random.Generator, given: Points
) -> tuple[Points, Any]:
    if not 0 < size <= _MOST_SOBOL:
        return net.sample(n, rng, given), 1.0
    z = ndtri(sobol(n, size, rng))
    if size > _MOST_WIDENED or given:
        return net.from_normal(z, rng, given), 1.0
    # Wider scores reach rare events and far tails. The shift moves the cells of Sobol's net, so that
    # the replicates cannot all make the same error at a step.
    wide = z * min(2, 1 + 2 / size) + rng.normal(0, 0.05, size)
    return net.from_normal(wide, rng), np.exp(np.sum(z**2 - wide**2, axis=1) / 2)


@np.errstate(all="ignore")
def mean_and_error(values: Array, weights: Array) -> tuple[float, float]:
    """The mean of one entry and its error. The arguments are (replicate, point); the weights average 1."""
    if not np.isfinite(values).all():
        return values[~np.isfinite(values)].sum(), np.inf
    centre = np.quantile(values[0], 0.5, method="inverted_cdf", weights=weights[0])
    gaps = values - centre
    terms = weights * gaps
    offset = terms.mean()
    indices = [_tail_index(sign * terms, sign * gaps) for sign in (1, -1)]
    if max(indices) >= 1:
        # Unweighted points do not reach far enough to tell a power from a wide lognormal.
        ends = [end for end, index in zip((np.inf, -np.inf), indices, strict=True) if index >= 1]
        return sum(ends) if np.ptp(weights) else centre + offset, np.inf

    error = spread_of((terms - offset * weights).mean(axis=1))
    error += _INTERPOLATION * np.abs(terms).mean() + 4 * np.spacing(abs(centre))
    # The spread of the replicates says nothing of what none of them met: a rare event, or a far tail.
    unseen, hits, index = -np.log(_RISK) / values.size, np.count_nonzero(gaps), max(indices)
    if hits < 20:
        error += unseen * weights.max() * (np.abs(gaps).max() or max(abs(centre), 1))
    elif hits >= 1000 and np.partition(np.abs(terms), -16, axis=None)[-16:].sum() > np.abs(terms).sum() / 2:
        # A few points carry the sum, as when a heavy tail starts only at the edge of their reach.
        error = np.inf
    elif hits < 1000 or index > 0.3:
        error += unseen * np.abs(terms).max() / (1 - index) ** 2
    return centre + offset, error


def _tail_index(terms: Array, gaps: Array) -> float:
    """The k for which the largest terms fall like rank^−k, or 1 if they may have no mean.

    Weights alone, or a narrow peak, also make terms fall fast, but not like one power at every depth.
    """
    ranks = np.array([rank for rank in (1, 16, 64, 256, 1024, 4096) if rank <= terms.size // 16])
    spans = np.diff(np.log(ranks))
    noise = np.sqrt(-np.diff(1 / ranks)) / spans

    def slopes(values: Array) -> Array:
        largest = -np.sort(np.partition(-values.ravel(), ranks[-1])[: ranks[-1]])
        return -np.diff(np.log(largest[ranks - 1])) / spans

    falls = np.minimum(slopes(terms), slopes(gaps))
    if not np.isfinite(falls).all():
        return 0.0
    if np.all(falls > np.maximum(1 - 3.5 * noise, 0.2)) and falls[-1] < 3 * falls[:-1].max():
        return 1.0
    return float(np.clip(np.median(falls), 0, 0.95))
