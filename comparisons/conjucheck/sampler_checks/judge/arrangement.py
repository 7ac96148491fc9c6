"""Draws whose order hides their dependence: interleaved, resampled or shuffled.

Autocorrelation sees only the dependence between neighbours. Each of these arrangements is recognised by what
it leaves behind, and the estimator of the errors is adapted to it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from conjucheck.sampler_checks.judge.defects import HASH_MULTIPLIER
from conjucheck.sampler_checks.judge.errors import (
    MANY_CHAINS,
    MIN_DRAWS,
    ChainEstimator,
    Estimator,
    Floats,
    autocovariance,
)
from conjucheck.sampler_checks.judge.scores import Coordinate, ScoredDraws, Scores
from conjucheck.sampler_checks.judge.weights import WeightedEstimator
from conjucheck_arguments import Array

_EXAMINED_ROWS, _EXAMINED_DRAWS = 4, 2**17
"""An arrangement is the same in all rows of scores, so it is sought in the start of the first few."""
_KEY_ENTRIES = 32
"""Draws that agree in so many entries are taken to be the same point."""
_LEAST_SCATTERED = 0.02
"""The share of points that recur apart. A few that do are atoms, as clipping makes, and no resampling."""
_MOST_CHANCE_TIES = 0.005
"""If two exact draws are equal more often than this, equal draws are no sign of resampling."""
_MOMENTS, _CLIPPED_AT = 8, 2.8
"""Chains are compared in so many moments, of scores cut at so many sds so that no one draw dominates."""
_CHAINS_DIFFER, _SEEMS_ORDERED = 5e-4, 1e-4
"""The chances that independent draws seem to differ by chain, and to be in order. Both are below alpha."""
_CELLS = 256
"""So many that a wrong correlation, which crowds some of them, does not pass for fewer than 100 clusters."""
_IN_ONE_CELL = 0.4
"""About the chance that two draws of one cluster share a cell."""


def estimator_for(scored: ScoredDraws, copies: float) -> tuple[Estimator, list[str]]:
    """How to find the errors of these draws, and a note on whatever makes them larger."""
    estimator, notes = ChainEstimator(copies=copies), []
    if (points := max(_resamplings(scored), key=_copies, default=None)) is not None:
        estimator = replace(estimator, points=points, least_time=1 if scored.weights else _copies(points))
        notes.append(f"The draws are copies of {points.max() + 1:,} points, which the errors allow for.")
    if scored.weights:
        if scored.is_nested:
            notes.append("The weights run as nested sampling's do, so the errors allow for its volumes.")
        return WeightedEstimator(scored.weights, estimator).inflated(scored.scores[:_EXAMINED_ROWS]), notes
    _, chains, draws = scored.scores.shape
    if 1 < chains < MANY_CHAINS and (time := _time_between_chains(scored, estimator.least_time)):
        # The moments' times differ, so their sum has fewer degrees than it has terms.
        estimator = replace(estimator, least_time=min(time, draws), most_freedom=6 * (chains - 1))
        notes.append("The chains differ more than their autocorrelation explains.")
    return estimator, notes


def without_interleaving(scored: ScoredDraws) -> ScoredDraws:
    """An ensemble that was flattened step by step, taken apart into its chains; or else the same draws.

    Its autocorrelation peaks one ensemble later, and not at the first lag.
    """
    _, chains, draws = scored.scores.shape
    rows = scored.scores[:_EXAMINED_ROWS, :, :_EXAMINED_DRAWS]
    each = autocovariance(rows - rows.mean(axis=2, keepdims=True))
    # Under NUTS some entries are antithetic and others not, so at lag 1 their signs would cancel.
    covariance, adjacent = each.sum(axis=0), np.abs(each[:, 1]).sum()
    lags = covariance[2 : rows.shape[2] // MIN_DRAWS + 1]
    noise = covariance[0] / rows[0].size ** 0.5
    if not len(lags) or lags.max() <= max(2 * adjacent, 6 * noise):
        return scored
    period = 2 + int(lags.argmax())

    def apart(values: Floats) -> Floats:
        steps = values[:, : draws - draws % period].reshape(chains, -1, period, *values.shape[2:])
        return steps.swapaxes(1, 2).reshape(chains * period, -1, *values.shape[2:])

    values = {variable.name: apart(variable.values) for variable in scored.variables}
    return scored.with_draws(values, np.stack([apart(row) for row in scored.scores]))


def _resamplings(scored: ScoredDraws) -> Iterator[NDArray[np.intp]]:
    """For each draw, the point that it is a copy of: in all entries, or in one that was not moved since."""
    entries = scored.entries(range(len(scored.coordinates)))
    spaced = entries[:: -(-len(entries) // _KEY_ENTRIES)]
    single = [
        entry for entry in (entries[0], entries[-1]) if len(entries) > 1 and not entry.variable.discrete
    ]
    for part in (spaced, *([entry] for entry in single)):
        keys = _keys([entry.column for entry in part])
        # A rejected move repeats a draw too, but at once, where autocorrelation counts it.
        arrivals = np.sort(keys[np.append(True, keys[1:] != keys[:-1])])
        recurs = arrivals[1:] == arrivals[:-1]
        scattered = np.count_nonzero(recurs & ~np.append(False, recurs[:-1]))
        if scattered > _LEAST_SCATTERED * (len(arrivals) - np.count_nonzero(recurs)):
            points = np.unique(keys, return_inverse=True)[1]
            chance = _chance_of_a_tie(scored, part)
            if chance < _MOST_CHANCE_TIES and _copies(points) - 1 > 1.5 * chance * len(points):
                yield points


def _copies(points: NDArray[np.intp]) -> float:
    """How many draws share the point of a typical draw: Kish's design effect."""
    return float(np.square(np.bincount(points), dtype=np.float64).sum() / len(points))


def _chance_of_a_tie(scored: ScoredDraws, entries: list[Coordinate]) -> float:
    """Counts, rounded values and values pinned to a bound are equal without being copies."""
    keys = _keys([scored.stored_exact_column(entry) for entry in entries])
    return (_copies(np.unique(keys, return_inverse=True)[1]) - 1) / (len(keys) - 1)


def _keys(columns: list[Array]) -> NDArray[np.uint64]:
    """A hash of each draw."""
    keys = np.zeros(columns[0].size, dtype=np.uint64)
    for column in columns:
        keys = (keys ^ (keys >> np.uint64(29)) ^ (column.ravel() + 0.0).view(np.uint64)) * np.uint64(
            HASH_MULTIPLIER
        )
    return keys


def _time_between_chains(scored: ScoredDraws, copies: float) -> float | None:
    """The autocorrelation time of shuffled chains, from how much they differ; None if they do not.

    A few chains say little in one moment, so many are compared, and all their excess is laid on each probe.
    """
    _, chains, draws = scored.scores.shape
    rows = scored.scores[:_EXAMINED_ROWS, :, : _EXAMINED_DRAWS // chains]
    freedom, length = _MOMENTS * (chains - 1), rows.shape[2]
    unordered = (z for z in rows if not _neighbours_depend(z, _SEEMS_ORDERED))
    worst = max((between_chains(z, _MOMENTS) for z in unordered), default=0.0)
    if special.chdtrc(freedom, worst / copies) > _CHAINS_DIFFER / len(rows):
        return None
    return copies + (worst - freedom * copies) / (chains - 1) * draws / length


def between_chains(scores: Scores, moments: int) -> float:
    """How much chains (chain, draw) differ in their first `moments`.

    For independent draws it is a chi-square with moments × (chains − 1) degrees of freedom.
    """
    if not (sd := scores.std()):
        return 0.0
    bounded = np.clip((scores - scores.mean(dtype=np.float64)) / (_CLIPPED_AT * sd), -1, 1)
    powers = np.polynomial.polynomial.polyvander(bounded, moments)[..., 1:]
    powers -= powers.mean(axis=(0, 1))
    flat, means = powers.reshape(-1, moments), powers.mean(axis=1)
    precision = np.linalg.pinv(flat.T @ flat / len(flat), hermitian=True)
    return float(scores.shape[1] * np.sum(means @ precision * means))


def shows_order(scored: ScoredDraws) -> bool:
    """Whether neighbours depend on each other, as in a chain that was kept in its order of sampling."""
    # A draw with no weight was filled in with its neighbour.
    kept = scored.weights.shares > 0 if scored.weights else None
    rows = (z if kept is None else z[kept][None] for z in scored.scores)
    return scored.is_nested or any(_neighbours_depend(z, _SEEMS_ORDERED / len(scored.scores)) for z in rows)


def _neighbours_depend(scores: Scores, chance: float) -> bool:
    """Whether the first autocorrelation of `scores` (chain, draw), or of their sizes, is significant."""
    for series in scores, np.abs(scores):
        centred = series - series.mean(axis=1, keepdims=True)
        squares = np.vecdot(centred, centred).sum()
        # Centring alone makes neighbours seem opposed, by 1 / draws.
        products = np.vecdot(centred[:, 1:], centred[:, :-1]).sum() + squares / scores.shape[1]
        if abs(products) > -special.ndtri(chance / 4) * squares / scores.size**0.5:
            return True
    return False


def clusters(scored: ScoredDraws) -> float:
    """About how many clusters the draws form, as particles do that moved little from a few ancestors.

    The ranks of independent entries fill a grid evenly. Two draws share a cell more often than that by the
    chance that they share a cluster, which is one over the number of clusters.
    """
    rows = scored.scores[: min(scored.independent, _EXAMINED_ROWS)]
    side, size = round(_CELLS ** (1 / len(rows))), rows[0].size
    places = rows.reshape(len(rows), -1).argsort(axis=1).argsort(axis=1) * side // size
    shares = scored.weights.shares.ravel() if scored.weights else np.full(size, 1 / size)
    cells = np.bincount(side ** np.arange(len(rows)) @ places, shares)
    excess = cells @ cells - shares @ shares - 1 / side ** len(rows)
    return _IN_ONE_CELL / excess if excess > 0 else np.inf
