"""Many densities, averaged over the weighted points of importance sampling on one grid for each.

    p(u[j]) = Σ_i weight[i] · p(u[j] | point i)

Only the sums are kept, so the memory does not grow with the points, and a quantile costs what one table's
does.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from conjucheck_analytic.distributions.bayes_net import BayesNet, Points
from conjucheck_analytic.distributions.gridded import ByRow, Gridded, on_line
from conjucheck_analytic.distributions.jointly import weighted_blocks
from conjucheck_analytic.numerics.chunks import in_chunks
from conjucheck_analytic.numerics.progress import Progress
from conjucheck_analytic.quadrature.importance import REPLICATES, largest_miss
from conjucheck_arguments import Array
from conjucheck_arguments.integrals import Span

_NODES, _FIRST_POINTS = 49, 64
_FAINTEST = 1e-300


@dataclass(frozen=True, eq=False, repr=False)
class GriddedMixture(Gridded):
    """Its `tolerance` is its error."""

    @property
    def error(self) -> float:
        return float(np.max(self.tolerance))


def _covering(pilot: Gridded) -> Span:
    """One span for each entry, over those that it has at the points of the first axis."""
    centres, widths, firsts, lasts = (
        x.reshape(len(x), -1) for x in (pilot.centre, pilot.width, pilot.first, pilot.last)
    )
    centre, width = centres.mean(axis=0), np.hypot(np.median(widths, axis=0), 3 * centres.std(axis=0))
    low, high = ((centres + widths * np.sinh(end) - centre) / width for end in (firsts, lasts))
    return Span(
        centre,
        width,
        np.arcsinh(np.minimum(low.min(axis=0), -2)),
        np.arcsinh(np.maximum(high.max(axis=0), 2)),
        centre,
    )


@np.errstate(all="ignore")
def averaged_on_a_grid(
    net: BayesNet, error: float, pilot: Gridded, log_density: Callable[[Points], ByRow], width: int, name: str
) -> GriddedMixture | None:
    """With as few points as give this `error`. None if the grid does not resolve the mixture.

    `pilot` holds the distributions at a few draws, and their bounds must not move. `log_density` gives the
    normalised ones at some points, each of which takes `width` floats.
    """
    ((block, weighted),), shape, span = weighted_blocks(net), pilot.shape[1:], _covering(pilot)
    low, high, progress = pilot.low[0].ravel(), pilot.high[0].ravel(), Progress(f"mixing {name}")
    t, log_rate = span.at(np.linspace(0, 1, _NODES))
    sums, totals, done = np.zeros((REPLICATES, *t.shape)), np.zeros((REPLICATES, 1, 1)), 0

    def gridded(masses: Array, tolerance: float) -> GriddedMixture:
        described = (low, high, *span[:4], np.full(len(low), tolerance))
        logs = np.log(np.maximum(masses / masses.sum(axis=1, keepdims=True), _FAINTEST))
        return GriddedMixture(*[*(x.reshape(shape) for x in described), logs.reshape(*shape, -1)])

    while True:
        n = max(2 * done, _FIRST_POINTS)
        for k in range(REPLICATES):
            values, weights = (x[done:] for x in weighted.replicate(k, n))
            for rows in in_chunks(len(values), width):
                count = len(values[rows])
                log_f = on_line(
                    log_density(block.layout.split(values[rows])), np.tile(low, count), np.tile(high, count)
                )
                logs = log_f(np.tile(t, (count, 1)), np.arange(count * len(t))[:, None]).reshape(
                    count, *t.shape
                )
                sums[k] += np.tensordot(weights[rows], np.nan_to_num(np.exp(logs + log_rate)), 1) / (
                    _NODES - 1
                )
                progress.advance(count)
            totals[k] += weights.sum()
        done, masses = n, sums.sum(axis=0) / totals.sum()
        x = gridded(masses, 1).nodes[0].reshape(_NODES, -1).T
        scores = x - np.sum(masses * x, axis=1, keepdims=True)
        scores /= np.sqrt(np.sum(masses * scores**2, axis=1, keepdims=True))
        changes = (sums - totals * masses) / totals.mean()
        noise = largest_miss(
            np.hstack([changes.cumsum(axis=2).reshape(REPLICATES, -1), np.sum(changes * scores, axis=2)])
        )
        # The rule on every other node shows what the grid misses.
        roughness = (
            np.abs(2 * masses[:, ::2].sum(axis=1) - 1).max() / 4 + np.abs(masses.sum(axis=1) - 1).max()
        )
        if noise + roughness <= error or (done == weighted.points.logs.shape[1] and roughness < error / 4):
            return gridded(masses, noise + roughness)
        if roughness > max(noise, error) or done == weighted.points.logs.shape[1]:
            return None
