"""Scores are uncorrelated by design, so a wrong correlation is described on the entries themselves."""

from typing import NamedTuple

import numpy as np
from scipy import special

from conjucheck.sampler_checks.judge.draws import ScoredDraws
from conjucheck_arguments import Array

_RANKED_ENTRIES = 40
_RANKED_DRAWS = 20_000
_BELOW_ONE = 0.9999


class Correlation(NamedTuple):
    """Of two entries, in the draws and in exact draws."""

    first: str
    second: str
    drawn: float
    exact: float
    margin: float
    """The most that noise explains."""


def worst_correlation(scored: ScoredDraws, suspects: list[int], ess: float) -> Correlation | None:
    """The pair that is farthest off, which may still be within its margin."""
    if scored.independent < 2:
        return None
    entries = list(dict.fromkeys(scored.coordinates[i][:2] for i in suspects))[:_RANKED_ENTRIES]
    stride = -(-scored.scores[0].size // _RANKED_DRAWS)
    picked = scored.weights.resampled(_RANKED_DRAWS) if scored.weights else slice(None, None, stride)
    exact_columns = [variable.as_stored(scored.exact_column(variable, index)) for variable, index in entries]
    drawn = _fisher_z([variable.column(index).ravel()[picked] for variable, index in entries])
    exact = _fisher_z(exact_columns)
    gaps = np.nan_to_num(np.abs(drawn - exact))
    i, j = np.unravel_index(gaps.argmax(), gaps.shape)
    noise = 5 * np.sqrt(1 / min(ess, _RANKED_DRAWS) + 1 / len(exact_columns[0]))
    if i == j or not gaps[i, j]:
        return None
    pair = sorted((entries[i], entries[j]), key=lambda entry: (scored.variables.index(entry[0]), entry[1]))
    first, second = (variable.entry(index) for variable, index in pair)
    limit = exact[i, j] + np.copysign(noise, drawn[i, j] - exact[i, j])
    ours, right, farthest = np.tanh([drawn[i, j], exact[i, j], limit]) / _BELOW_ONE
    return Correlation(first, second, ours, right, abs(farthest - right))


def _fisher_z(columns: list[Array]) -> Array:
    """Of the ranks' correlation, which is Pearson's for Gaussian entries and as steady for heavy tails."""
    ranks = [_midranks(column) for column in columns]
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.arctanh(_BELOW_ONE * np.corrcoef(special.ndtri(np.array(ranks) / len(columns[0]))))


def _midranks(column: Array) -> Array:
    _, place, ties = np.unique(column, return_inverse=True, return_counts=True)
    return (np.cumsum(ties) - ties / 2)[place]
