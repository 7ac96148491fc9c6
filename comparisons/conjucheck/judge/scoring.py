"""Turns draws into normal scores, a chunk at a time so that memory stays near that of the draws."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from conjucheck.judge.draws import Coordinate, Index, ScoredDraws, VariableDraws, entry_of
from conjucheck.judge.probes import Scores
from conjucheck_analytic.factors import ScalarFactor
from conjucheck_analytic.factors.chain import Chain, Factor, Points
from conjucheck_arguments import Array

_CHUNK_VALUES = 2**16
_CHUNKS = 24
_FEW_ENTRIES = 25
_TRIAL_POINTS = 256
_FARTHEST = 40.0
"""Scores are cut here, far past anything credible, so that their powers fit in single precision."""


class ImpossibleDraws(Exception):
    """Draws that the exact distribution cannot give, which is a fail rather than bad input."""


def score_draws(chain: Chain, variables: list[VariableDraws], rng: np.random.Generator) -> ScoredDraws:
    """The chain's scores, then the marginal score of each entry that the chain only sees conditionally.

    Small errors in many conditionals can add up to a large one in a marginal.
    """
    for variable in variables:
        finite = np.isfinite(variable.values).all(axis=tuple(range(2, variable.values.ndim)))
        _refuse(variable, ~finite, "NaN or infinite")
    points = {variable.name: variable.values.reshape(-1, *variable.shape) for variable in variables}
    joint: list[Coordinate] = []
    marginal: list[Coordinate] = []
    scores = []
    unconditional = _unconditional(chain, rng)
    for place, variable in enumerate(variables):
        factor = chain.factors[variable.name]
        scores.append(_score(variable, partial(_factor_scores, factor, variable.name, points, rng)))
        free = unconditional[variable.name]
        given = [earlier.name for earlier in variables[:place]]
        if len(factor.entries) > 1:
            given.append("other entries")
        for index in factor.entries:
            joint.append(Coordinate(variable, index, "" if index in free else " and ".join(given)))
        if variable.marginal:
            # A matrix is symmetric, so its factor lists all the entries that differ.
            distinct = factor.entries if len(variable.shape) == 2 else np.ndindex(variable.shape)
            marginal += [Coordinate(variable, index) for index in distinct if index not in free]
    scores += [_marginal_scores(coordinate, rng) for coordinate in marginal]
    sample = partial(chain.sample, rng=rng)
    return ScoredDraws(variables, joint + marginal, np.concatenate(scores), len(joint), sample)


def _factor_scores(factor: Factor, name: str, points: Points, rng: np.random.Generator, part: slice) -> Array:
    given = {other: values[part] for other, values in points.items()}
    return factor.scores(given[name], rng, given)


def _score(variable: VariableDraws, score: Callable[[slice], Array]) -> Scores:
    """(coordinate, chain, draw)"""
    chains, draws = variable.values.shape[:2]
    entries = int(np.prod(variable.shape))
    # Scalar distributions share work among the values of one entry, so those come in long runs.
    step = max(_CHUNK_VALUES // (1 if entries <= _FEW_ENTRIES else entries), chains * draws // _CHUNKS, 1)
    with np.errstate(all="ignore"):
        chunks = [
            np.clip(score(slice(start, start + step)), -_FARTHEST, _FARTHEST).T.astype(np.float32, order="C")
            for start in range(0, chains * draws, step)
        ]
    scores = np.concatenate(chunks, axis=1).reshape(-1, chains, draws)
    _refuse(variable, np.isnan(scores).any(axis=0), "outside the support")
    return scores


def _marginal_scores(coordinate: Coordinate, rng: np.random.Generator) -> Scores:
    factor = ScalarFactor(coordinate.marginal)
    values = coordinate.column.ravel()
    alone = VariableDraws(coordinate.entry, coordinate.column, discrete=False)
    return _score(alone, lambda part: factor.scores(values[part], rng, {}))


def _unconditional(chain: Chain, rng: np.random.Generator) -> dict[str, set[Index]]:
    """The entries whose score in the chain is their marginal score already: it rises with them alone.

    A factor may condition its entries on one another in any order, so this is read off exact draws.
    """
    entries = {name: factor.entries for name, factor in chain.factors.items()}
    if sum(map(len, entries.values())) == 1:
        return {name: set(listed) for name, listed in entries.items()}
    with np.errstate(all="ignore"):
        points = chain.sample(_TRIAL_POINTS, rng)
        scores = chain.scores(points, rng)
    return {
        name: {
            index
            for index, score in zip(listed, scores[name].T, strict=True)
            if _rises_with(score, entry_of(points[name], index))
        }
        for name, listed in entries.items()
    }


def _rises_with(score: Array, values: Array) -> bool:
    return bool(np.all(np.diff(score[np.lexsort((score, values))]) >= 0))


def _refuse(variable: VariableDraws, bad: Any, what: str) -> None:
    if count := np.count_nonzero(bad):
        chain, draw = np.unravel_index(bad.argmax(), bad.shape)
        first = np.array2string(variable.values[chain, draw], precision=6, threshold=9, separator=", ")
        raise ImpossibleDraws(
            f"{count:,} of the {bad.size:,} draws of {variable.name} {'is' if count == 1 else 'are'} {what}; "
            f"the first is {' '.join(first.split())}, at draw {draw} of chain {chain}."
        )
