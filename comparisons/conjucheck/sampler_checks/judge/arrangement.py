"""Draws whose order hides their dependence: interleaved, resampled or shuffled."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from conjucheck.sampler_checks.judge.autocorrelation import MIN_DRAWS, autocovariance
from conjucheck.sampler_checks.judge.draws import Index, ScoredDraws, VariableDraws
from conjucheck.sampler_checks.judge.errors import MANY_CHAINS, ChainEstimator, Estimator
from conjucheck.sampler_checks.judge.probes import Scores
from conjucheck.sampler_checks.judge.weighted_errors import weighted_estimator
from conjucheck_arguments import Array

_Entries = list[tuple[VariableDraws, Index]]

_EXAMINED_ROWS = 4
_EXAMINED_DRAWS = 2**17
_KEY_ENTRIES = 32
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_LEAST_SCATTERED = 0.02
"""The share of points that recur apart. A few that do are atoms, as clipping makes, and no resampling."""
_MOST_CHANCE_TIES = 0.005
_MOMENTS = 8
_CLIPPED_AT = 2.8
_CHAINS_DIFFER = 5e-4
_CELLS = 256
"""So many that a wrong correlation, which crowds some of them, does not pass for fewer than 100 clusters."""
_IN_ONE_CELL = 0.4
"""About the chance that two draws of one cluster share a cell."""
_SEEMS_ORDERED = 1e-4
"""The chance that shuffled draws seem to be in order. It is small beside the usual alpha."""


def without_interleaving(scored: ScoredDraws) -> ScoredDraws:
    """An ensemble that was flattened step by step is most like itself one ensemble later, and not at once."""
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

    def apart(values: Array) -> Array:
        steps = values[:, : draws - draws % period].reshape(chains, -1, period, *values.shape[2:])
        return steps.swapaxes(1, 2).reshape(chains * period, -1, *values.shape[2:])

    return scored.rearranged(apart, f"The draws were read as {chains * period:,} interleaved chains.")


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


def estimator_for(scored: ScoredDraws, copies: float) -> tuple[Estimator, list[str]]:
    """How to find the errors of these draws, and a note on whatever makes them larger."""
    estimator, notes = ChainEstimator(copies=copies), []
    if (points := max(_resamplings(scored), key=_copies, default=None)) is not None:
        estimator = replace(estimator, points=points, least_time=1 if scored.weights else _copies(points))
        notes.append(f"The draws are copies of {points.max() + 1:,} points, which the errors allow for.")
    if scored.weights:
        if scored.is_nested:
            notes.append("The weights run as nested sampling's do, so the errors allow for its volumes.")
        return weighted_estimator(scored.scores, scored.weights, estimator), notes
    _, chains, draws = scored.scores.shape
    if 1 < chains < MANY_CHAINS and (time := _time_between_chains(scored, estimator.least_time)):
        # The moments' times differ, so their sum has fewer degrees than it has terms.
        estimator = replace(estimator, least_time=min(time, draws), most_freedom=6 * (chains - 1))
        notes.append("The chains differ more than their autocorrelation explains.")
    return estimator, notes


def _copies(points: NDArray[np.intp]) -> float:
    """How many draws share the point of a typical draw: Kish's design effect."""
    return float(np.square(np.bincount(points), dtype=np.float64).sum() / len(points))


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


def _resamplings(scored: ScoredDraws) -> Iterator[NDArray[np.intp]]:
    """For each draw, the point that it is a copy of: as a whole, or in an entry that was not moved since."""
    entries = list(dict.fromkeys(coordinate[:2] for coordinate in scored.coordinates))
    whole = entries[:: -(-len(entries) // _KEY_ENTRIES)]
    single = [entry for entry in (entries[0], entries[-1]) if len(entries) > 1 and not entry[0].discrete]
    for part in (whole, *([entry] for entry in single)):
        keys = _keys([variable.column(index) for variable, index in part])
        # A rejected move repeats a draw too, but at once, where autocorrelation counts it.
        arrivals = np.sort(keys[np.append(True, keys[1:] != keys[:-1])])
        recurs = arrivals[1:] == arrivals[:-1]
        scattered = np.count_nonzero(recurs & ~np.append(False, recurs[:-1]))
        if scattered > _LEAST_SCATTERED * (len(arrivals) - np.count_nonzero(recurs)):
            points = np.unique(keys, return_inverse=True)[1]
            chance = _chance_of_a_tie(scored, part)
            if chance < _MOST_CHANCE_TIES and _copies(points) - 1 > 1.5 * chance * len(points):
                yield points


def _chance_of_a_tie(scored: ScoredDraws, entries: _Entries) -> float:
    """Counts, rounded values and values pinned to a bound are equal without being copies."""
    keys = _keys([variable.as_stored(scored.exact_column(variable, index)) for variable, index in entries])
    return (_copies(np.unique(keys, return_inverse=True)[1]) - 1) / (len(keys) - 1)


def _keys(columns: list[Array]) -> NDArray[np.uint64]:
    """A hash of each draw."""
    keys = np.zeros(columns[0].size, dtype=np.uint64)
    for column in columns:
        keys = (keys ^ (keys >> np.uint64(29)) ^ (column.ravel() + 0.0).view(np.uint64)) * _MULTIPLIER
    return keys


def _time_between_chains(scored: ScoredDraws, copies: float) -> float | None:
    """Shuffled chains look independent, but still differ from one another by their lost autocorrelation.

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
