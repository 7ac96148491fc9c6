"""One simulation: data, draws, and where the true values rank among the draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata
from threadpoolctl import threadpool_limits

from conjucheck.catalogue.problems import Problem, with_inputs
from conjucheck.catalogue.records import Family, Inputs
from conjucheck.checks.calibration.simulator import Simulator
from conjucheck.checks.runner import seed_for
from conjucheck.checks.users_sampler import PYTENSOR_LOCK, Sampler, checked_positions
from conjucheck.judge.autocorrelation import MIN_DRAWS, mixing
from conjucheck.nuts import sampler as nuts
from conjucheck.nuts.target import Target
from conjucheck_analytic.factors.chain import entry_name
from conjucheck_arguments import Array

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


def run(plan: Plan, numbers: Sequence[int]) -> list[Outcome]:
    """Each simulation has its own stream of random numbers, so it does not matter who runs it."""
    family = plan.problem._family
    with PYTENSOR_LOCK:
        simulator = Simulator(family, plan.problem.inputs)
    outcomes = []
    # The rounding of a matrix product depends on the number of threads, and NUTS magnifies it.
    with threadpool_limits(1):
        for number in numbers:
            rng = np.random.default_rng(seed_for(plan.seed, number))
            outcomes.append(_simulate(family, simulator, plan.sampler, rng))
            if outcomes[-1].fault:
                break
    return outcomes


def _simulate(
    family: Family, simulator: Simulator, sampler: Sampler | None, rng: np.random.Generator
) -> Outcome:
    with PYTENSOR_LOCK:
        try:
            truth, inputs = simulator.simulate(rng)
            target = with_inputs(family, inputs).target()
        except ValueError as error:
            return Outcome({}, refusal=str(error))
        # Both build their graphs on first use.
        target.constrain(target.initial_point[None])
        target.logp(target.initial_point)
    for draws in _DRAWS:
        try:
            positions, divergences = _sample(family, target, sampler, draws, int(rng.integers(2**31)))
        except Exception as error:
            return Outcome({}, fault=f"{type(error).__name__}: {error}")
        mixed = _has_mixed(positions)
        if mixed:
            break
    flat = positions.reshape(-1, target.dim)
    kept = target.constrain(flat[np.linspace(0, len(flat) - 1, KEPT).astype(np.intp)])
    exact = _exact_draw(family, inputs, rng)
    references = {name: np.array([value, *(exact[name] if exact else ())]) for name, value in truth.items()}
    ranks = _ranks(_quantities(simulator, kept, inputs), _quantities(simulator, references, inputs), rng)
    return Outcome(ranks, mixed, divergences)


def _has_mixed(positions: Array) -> bool:
    """Whether thinning leaves draws nearly independent, in place and in distance from the middle."""
    chains, draws, dim = positions.shape
    if draws < MIN_DRAWS:
        return False
    ordered = rankdata(positions.reshape(-1, dim).T, axis=1) / (chains * draws) - 0.5
    series = np.concatenate([ordered, np.abs(ordered)]).reshape(2 * dim, chains, draws)
    return bool(max(mixing(series).time.max(), 1) * KEPT <= chains * draws)


def _sample(
    family: Family, target: Target, sampler: Sampler | None, draws: int, seed: int
) -> tuple[Array, int]:
    if sampler is None:
        done = nuts.sample(
            target, draws=draws, seed=seed, chains=2, tune=400, target_accept=max(family.target_accept, 0.9)
        )
        return done.positions, done.divergences
    return checked_positions(sampler(target, draws, seed), draws, target.dim), 0


def _exact_draw(family: Family, inputs: Inputs, rng: np.random.Generator) -> dict[str, Array] | None:
    """A twin agrees with its own simulations whatever it says. Only the closed form can show it wrong."""
    try:
        return family.closed_form(**inputs).full_chain.sample(1, rng)
    except ValueError:
        return None  # The twin reaches sizes that quadrature does not.


def _quantities(simulator: Simulator, points: Mapping[str, Array], inputs: Inputs) -> dict[str, Array]:
    entries = {
        entry_name(name, index): values[(slice(None), *index)]
        for name, values in points.items()
        for index in np.ndindex(values.shape[1:])
    }
    # A sampler that ignores the data ranks every variable uniformly, but not the log likelihood.
    return {**entries, "log likelihood": simulator.log_likelihood(points, inputs)}


def _ranks(
    draws: Mapping[str, Array], references: Mapping[str, Array], rng: np.random.Generator
) -> dict[str, tuple[int, ...]]:
    ranks = {}
    for name, values in draws.items():
        kept = values[:, None]
        below, tied = (kept < references[name]).sum(axis=0), (kept == references[name]).sum(axis=0)
        ranks[name] = tuple((below + rng.integers(tied + 1)).tolist())
    return ranks
