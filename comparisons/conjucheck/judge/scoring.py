"""Turns draws into normal scores, a chunk at a time so that memory stays near that of the draws."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from conjucheck.judge.probes import Scores
from conjucheck.judge.subject import Coordinate, Subject, Variable
from conjucheck_analytic.chain import Chain, Factor, Points
from conjucheck_analytic.factors import ScalarFactor
from conjucheck_arguments import Array

_CHUNK_VALUES = 2**16
_CHUNKS = 24
_COMPARED_POINTS = 32
_FARTHEST = 40.0
"""Scores are cut here, far past anything credible, so that their powers fit in single precision."""


class ImpossibleDraws(Exception):
    """Draws that the exact distribution cannot give, which is a fail rather than bad input."""


def posterior_subject(chain: Chain, variables: list[Variable], rng: np.random.Generator) -> Subject:
    """The chain's scores, then the marginal score of each entry that the chain only sees conditionally.

    Small errors in many conditionals can add up to a large one in a marginal.
    """
    for variable in variables:
        _require_finite(variable)
    points = {variable.name: _points(variable) for variable in variables}
    joint: list[Coordinate] = []
    marginal: list[Coordinate] = []
    joint_scores, marginal_scores = [], []
    for place, variable in enumerate(variables):
        factor = chain.factors[variable.name]
        scores = _score(variable, partial(_factor_scores, factor, variable.name, points, rng))
        free = {factor.entries[0]} if place == 0 and factor.entries else set()
        if variable.marginal is not None and len(free) < np.prod(variable.shape):
            alone = partial(_factor_scores, ScalarFactor(variable.marginal), variable.name, points, rng)
            free |= _unconditional(variable, factor, scores, alone)
            rows = {row: index for row, index in enumerate(np.ndindex(variable.shape)) if index not in free}
            if rows:
                marginal += [Coordinate(variable, index) for index in rows.values()]
                marginal_scores.append(_score(variable, alone)[list(rows)])
        for position, index in enumerate(factor.entries):
            given = [earlier.name for earlier in variables[:place]]
            if position:
                given.append(variable.entry(factor.entries[0]) if position == 1 else "the entries before it")
            joint.append(Coordinate(variable, index, "" if index in free else " and ".join(given)))
        joint_scores.append(scores)
    scores = np.concatenate(joint_scores + marginal_scores)
    sample = partial(chain.sample, rng=rng)
    return Subject("the exact posterior", variables, joint + marginal, scores, len(joint), sample)


def predictive_subject(predictive: Any, variable: Variable, rng: np.random.Generator) -> Subject:
    _require_finite(variable)
    points = _points(variable)
    scores = _score(variable, lambda part: predictive.scores(points[part], rng))
    indices = list(np.ndindex(variable.shape))
    if len(scores) > len(indices):
        raise ValueError(f"the predictive gives {len(scores)} scores for {len(indices)} entries")
    coordinates = [Coordinate(variable, index) for index in indices[: len(scores)]]

    def sample(n: int) -> Mapping[str, Array]:
        return {variable.name: np.reshape(predictive.rvs(size=n, random_state=rng), (n, *variable.shape))}

    return Subject("the exact predictive", [variable], coordinates, scores, 1, sample)


def _points(variable: Variable) -> Array:
    return variable.values.reshape(-1, *variable.shape)


def _factor_scores(factor: Factor, name: str, points: Points, rng: np.random.Generator, part: slice) -> Array:
    given = {other: values[part] for other, values in points.items()}
    return factor.scores(given[name], rng, given)


def _score(variable: Variable, score: Callable[[slice], Array]) -> Scores:
    """(coordinate, chain, draw)"""
    chains, draws = variable.values.shape[:2]
    step = max(_CHUNK_VALUES // int(np.prod(variable.shape)), chains * draws // _CHUNKS, 1)
    with np.errstate(all="ignore"):
        chunks = [
            np.clip(score(slice(start, start + step)), -_FARTHEST, _FARTHEST).T.astype(np.float32, order="C")
            for start in range(0, chains * draws, step)
        ]
    scores = np.concatenate(chunks, axis=1).reshape(-1, chains, draws)
    _refuse(variable, np.isnan(scores).any(axis=0), "outside the support")
    return scores


def _unconditional(
    variable: Variable, factor: Factor, scores: Scores, alone: Callable[[slice], Array]
) -> set[tuple[int, ...]]:
    """The entries whose score in the chain is their marginal score already."""
    flat = scores.reshape(len(scores), -1)
    spaced = slice(None, None, max(flat.shape[1] // _COMPARED_POINTS, 1))
    with np.errstate(all="ignore"):
        marginal = np.clip(alone(spaced), -_FARTHEST, _FARTHEST).reshape(-1, *variable.shape)
    return {
        index
        for index, row in zip(factor.entries, flat, strict=True)
        if np.abs(row[spaced] - marginal[:, *index]).max() < 1e-4
    }


def _require_finite(variable: Variable) -> None:
    entry_axes = tuple(range(2, variable.values.ndim))
    _refuse(variable, ~np.isfinite(variable.values).all(axis=entry_axes), "NaN or infinite")


def _refuse(variable: Variable, bad: Any, what: str) -> None:
    if count := np.count_nonzero(bad):
        chain, draw = np.unravel_index(bad.argmax(), bad.shape)
        first = np.array2string(variable.values[chain, draw], precision=6, threshold=9, separator=", ")
        raise ImpossibleDraws(
            f"{count:,} of the {bad.size:,} draws of {variable.name} {'is' if count == 1 else 'are'} {what}; "
            f"the first is {' '.join(first.split())}, at draw {draw} of chain {chain}."
        )
