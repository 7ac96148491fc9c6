"""Turns draws into normal scores, a chunk at a time so that memory stays near that of the draws."""

from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from conjucheck.sampler_checks.judge.draws import (
    Coordinate,
    Index,
    ScoredDraws,
    VariableDraws,
    entry_of,
    exact_sample_size,
)
from conjucheck.sampler_checks.judge.probes import Scores
from conjucheck.sampler_checks.judge.weights import Weights
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional, Points
from conjucheck_arguments import Array

_CHUNK_POINTS = 2**16
_CHUNK_VALUES = 2**19
_CHUNKS = 24
_TRIAL_POINTS = 256
_FARTHEST = 40.0
"""Scores are cut here, far past anything credible, so that their powers fit in single precision."""
_UNLIKELY = 5.0
_TRIES = 12


class ImpossibleDraws(Exception):
    """Draws that the exact distribution cannot give, which is a fail rather than bad input."""


class TooCoarse(Exception):
    """Exact draws become impossible once they are rounded as these were."""


def score_draws(
    chain: BayesNet,
    variables: list[VariableDraws],
    rng: np.random.Generator,
    unround: bool = False,
    weights: Weights | None = None,
) -> ScoredDraws:
    """The chain's scores, then the marginal score of each entry that the chain only sees conditionally.

    Small errors in many conditionals can add up to a large one in a marginal. With `unround`, rounded values
    are spread over their cells first, and exact draws that go the same way show what error is left.
    """
    counted = weights.shares > 0 if weights else True
    for variable in variables:
        finite = np.isfinite(variable.values).all(axis=tuple(range(2, variable.values.ndim)))
        _refuse(variable, ~finite & counted, "NaN or infinite")
    joint, marginal = _coordinates(chain, variables, rng)
    scores_of = partial(_scores, chain, marginal)
    points = {variable.name: variable.values.reshape(-1, *variable.shape) for variable in variables}
    control = None
    if unround:
        exact = chain.sample(exact_sample_size(len(joint + marginal)), rng)
        rounded = {variable.name: variable.as_stored(exact[variable.name]) for variable in variables}
        points, rounded = (_unrounded(chain, variables, each, rng) for each in (points, rounded))
        # The same random numbers, so that the two differ by the rounding alone.
        control = np.stack([scores_of(each, deepcopy(rng))[:, None] for each in (exact, rounded)])
        if np.isnan(control).any():
            raise TooCoarse
    scores = scores_of(points, rng).reshape(-1, *variables[0].values.shape[:2])
    for variable in variables:
        rows = (row for row, each in zip(scores, joint + marginal, strict=True) if each.variable is variable)
        _refuse(variable, np.isnan(sum(rows, np.zeros(scores.shape[1:]))) & counted, "outside the support")
    sample = partial(chain.sample, rng=rng)
    return ScoredDraws(
        variables, joint + marginal, scores, len(joint), sample, control=control, weights=weights
    )


def _coordinates(
    chain: BayesNet, variables: list[VariableDraws], rng: np.random.Generator
) -> tuple[list[Coordinate], list[Coordinate]]:
    joint: list[Coordinate] = []
    marginal: list[Coordinate] = []
    unconditional = _unconditional(chain, rng)
    for variable in variables:
        factor, free = chain.conditionals[variable.name], unconditional[variable.name]
        given = (*factor.parents, *["other entries"] * (len(factor.entries) > 1))
        joint += [Coordinate(variable, index, () if index in free else given) for index in factor.entries]
        if variable.marginal:
            marginal += [Coordinate(variable, each) for each in factor.distinct_entries() if each not in free]
    return joint, marginal


def _scores(chain: BayesNet, marginal: list[Coordinate], points: Points, rng: np.random.Generator) -> Scores:
    """(coordinate, point), with NaN for what is impossible."""
    scores = [_factor_scores(factor, name, points, rng) for name, factor in chain.conditionals.items()]
    for coordinate in marginal:
        alone = {coordinate.entry: entry_of(points[coordinate.variable.name], coordinate.place)}
        scores.append(_factor_scores(Conditional(coordinate.marginal), coordinate.entry, alone, rng))
    return np.concatenate(scores)


def _factor_scores(factor: Conditional, name: str, points: Points, rng: np.random.Generator) -> Scores:
    count, entries = len(points[name]), len(factor.entries)
    # Distributions share work among the values of one entry, so those come in runs as long as memory allows.
    step = max(min(_CHUNK_POINTS, _CHUNK_VALUES // max(entries, 1)), count // _CHUNKS, 1)
    scores = np.empty((entries, count), dtype=np.float32)
    for start in range(0, count, step):
        given = {other: values[start : start + step] for other, values in points.items()}
        with np.errstate(all="ignore"):
            found = factor.to_normal(given[name], rng, given)
        scores[:, start : start + step] = np.clip(found, -_FARTHEST, _FARTHEST).T
    return scores


def _unrounded(
    chain: BayesNet, variables: list[VariableDraws], points: Points, rng: np.random.Generator
) -> dict[str, Array]:
    """Each rounded value at a random place in its cell, and at another if that one is all but impossible."""
    best = {name: np.array(values, dtype=np.float64) for name, values in points.items()}
    farthest = np.full(len(best[variables[0].name]), np.inf)
    rows = np.arange(len(farthest))
    for _ in range(_TRIES):
        tried = {name: values[rows] for name, values in points.items()}
        for variable in variables:
            if variable.rounding:
                values = tried[variable.name]
                shares = rng.uniform(-0.5, 0.5, values.shape)
                if chain.conditionals[variable.name].symmetric:
                    shares = np.tril(shares) + np.tril(shares, -1).mT
                tried[variable.name] = values + shares * variable.rounding.step(values)
        reach = np.abs(_scores(chain, [], tried, rng)).max(axis=0)
        better = reach < farthest[rows]
        farthest[rows[better]] = reach[better]
        for name, values in tried.items():
            best[name][rows[better]] = values[better]
        rows = rows[farthest[rows] > _UNLIKELY]
        if not len(rows):
            break
    return best


def _unconditional(chain: BayesNet, rng: np.random.Generator) -> dict[str, set[Index]]:
    """The entries whose score in the chain is their marginal score already: it rises with them alone.

    A factor may condition its entries on one another in any order, so this is read off exact draws.
    """
    entries = {name: factor.entries for name, factor in chain.conditionals.items()}
    if sum(map(len, entries.values())) == 1:
        return {name: set(listed) for name, listed in entries.items()}
    with np.errstate(all="ignore"):
        points = chain.sample(_TRIAL_POINTS, rng)
        scores = chain.to_normal(points, rng)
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
        where = f"at draw {draw} of" if bad.shape[1] > 1 else "in"
        raise ImpossibleDraws(
            f"{count:,} of the {bad.size:,} draws of {variable.name} {'is' if count == 1 else 'are'} {what}; "
            f"the first is {' '.join(first.split())}, {where} chain {chain}."
        )
