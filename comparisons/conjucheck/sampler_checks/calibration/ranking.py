"""One simulation: data, draws, and where the true values rank among the draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata
from threadpoolctl import threadpool_limits

from conjucheck.catalogue.problems import Problem
from conjucheck.factor_graph.density import Point
from conjucheck.sampler_checks.calibration.simulator import Simulator, simulator_of
from conjucheck.sampler_checks.judge.autocorrelation import MIN_DRAWS, mixing
from conjucheck.sampler_checks.runner import seed_for
from conjucheck.sampler_checks.users_sampler import Sampler, checked_positions, prepared
from conjucheck.sampling import PYTENSOR_LOCK
from conjucheck.sampling.posterior import sample_posterior
from conjucheck.user_code import Raised, call
from conjucheck_analytic.distributions.bayes_net import Points, entry_name
from conjucheck_arguments import Array, PastLimit

KEPT = 99
"""Draws left after thinning, so that a rank is one of 100."""
_DRAWS = (400, 1_600, 6_400)


@dataclass(frozen=True)
class Plan:
    """All that a worker needs, in a form that pickles."""

    problem: Problem
    sampler: Sampler | None
    seed: int


@dataclass(frozen=True)
class Outcome:
    ranks: Mapping[str, tuple[int, ...]]
    """For each test quantity, the rank of the true value and then, if there is one, that of an exact draw."""
    mixed: bool = True
    divergences: int = 0
    fault: str = ""
    """What the sampler did wrong, if it gave no usable draws."""
    refusal: str = ""
    """Why the simulated data could not be used."""
    unsolved: str = ""
    """Why the closed form refused data that the twin took."""


def run(plan: Plan, numbers: Sequence[int]) -> list[Outcome]:
    """Each simulation has its own stream of random numbers, so it does not matter who runs it."""
    with PYTENSOR_LOCK:
        simulator = simulator_of(plan.problem)
    outcomes = []
    # The rounding of a matrix product depends on the number of threads, and NUTS magnifies it.
    with threadpool_limits(1):
        for number in numbers:
            rng = np.random.default_rng(seed_for(plan.seed, number))
            outcomes.append(_simulate(simulator, plan.sampler, rng))
            if outcomes[-1].fault:
                break
    return outcomes


def _simulate(simulator: Simulator, sampler: Sampler | None, rng: np.random.Generator) -> Outcome:
    with PYTENSOR_LOCK:
        try:
            truth, data = simulator.simulate(rng)
            problem = simulator.problem(data)
            source = prepared(problem)
        except ValueError as error:
            return Outcome({}, refusal=str(error))
    for draws in _DRAWS:
        seed = int(rng.integers(2**31))
        try:
            values, divergences = call("it", _sample, problem, source, sampler, draws, seed)
        except Raised as error:
            return Outcome({}, fault=str(error))
        if mixed := _has_mixed(values, truth):
            break
    kept = {name: _thinned(value) for name, value in values.items()}
    exact, unsolved = None, ""
    try:
        exact = simulator.exact_draw(problem, rng)
    except PastLimit:
        pass  # The twin reaches sizes that quadrature does not.
    except ValueError as error:
        unsolved = str(error)
    references = {name: np.array([value, *(exact[name] if exact else ())]) for name, value in truth.items()}
    with PYTENSOR_LOCK:
        quantities = [_quantities(simulator, points, data) for points in (kept, references)]
    return Outcome(_ranks(quantities[0], quantities[1], rng), mixed, divergences, unsolved=unsolved)


def _sample(
    problem: Problem, source: Any, sampler: Sampler | None, draws: int, seed: int
) -> tuple[Points, int]:
    if sampler is not None:
        return source.constrain(checked_positions(sampler(source, draws, seed), draws, source.dim)), 0
    accept = max(problem._target_accept, 0.9)
    done = sample_posterior(source, draws=draws, seed=seed, chains=2, tune=400, target_accept=accept)
    return done.values, done.divergences


def _has_mixed(values: Points, truth: Point) -> bool:
    """Whether thinning leaves draws nearly independent, in place and in distance from the middle."""
    chains, draws = next(iter(values.values())).shape[:2]
    if draws < MIN_DRAWS:
        return False
    entries = np.hstack([values[name].reshape(chains * draws, -1) for name in truth]).T
    # An entry that is certain, or fixed by a constraint, has nothing to mix.
    moving = entries[
        (entries != np.concatenate([np.ravel(value) for value in truth.values()])[:, None]).any(axis=1)
    ]
    if not len(moving):
        return True
    ordered = rankdata(moving, axis=1) / (chains * draws) - 0.5
    series = np.concatenate([ordered, np.abs(ordered)]).reshape(-1, chains, draws)
    return bool(max(mixing(series).time.max(), 1) * KEPT <= chains * draws)


def _thinned(values: Array) -> Array:
    flat = values.reshape(-1, *values.shape[2:])
    return flat[np.linspace(0, len(flat) - 1, KEPT).astype(np.intp)]


def _quantities(simulator: Simulator, points: Points, data: Point) -> dict[str, Array]:
    entries = {
        entry_name(name, index): values[(slice(None), *index)]
        for name, values in points.items()
        for index in np.ndindex(values.shape[1:])
    }
    # A sampler that ignores the data ranks every variable uniformly, but not the log likelihood.
    return {**entries, "log likelihood": simulator.simulation.log_likelihood(points, data)}


def _ranks(
    draws: Mapping[str, Array], references: Mapping[str, Array], rng: np.random.Generator
) -> dict[str, tuple[int, ...]]:
    ranks = {}
    for name, values in draws.items():
        kept = values[:, None]
        below, tied = (kept < references[name]).sum(axis=0), (kept == references[name]).sum(axis=0)
        ranks[name] = tuple((below + rng.integers(tied + 1)).tolist())
    return ranks
