"""The simulations of a calibration: true values, data, draws, and where the true values rank among those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from threadpoolctl import threadpool_limits

from conjucheck.catalogue.families import Family
from conjucheck.catalogue.problems import FamilyProblem, Problem, with_inputs
from conjucheck.catalogue.weak_priors import Inputs
from conjucheck.factor_graph.density import Point, point_of
from conjucheck.factor_graph.simulation import NoPriorDraws, Simulation
from conjucheck.sampler_checks.judge.errors import MIN_DRAWS, mixing
from conjucheck.sampler_checks.runner import seed_for
from conjucheck.sampler_checks.sampler import Sampler, prepared
from conjucheck.sampler_checks.sampler_output import read_output
from conjucheck.sampling import PYTENSOR_LOCK
from conjucheck.sampling.posterior import sample_posterior
from conjucheck.user_code import Raised, call
from conjucheck_analytic.distributions.bayes_net import BayesNet, Points, entry_name
from conjucheck_arguments import Array, PastLimit, by_column

KEPT = 99
"""Draws left after thinning, so that a rank is one of 100."""
_DRAWS = (400, 1_600, 6_400)
"""The draws a chain that are tried in turn, until they hold that many effective ones."""


class RankedQuantity(NamedTuple):
    """An entry of a variable, or the log likelihood."""

    name: str
    variable: str = ""
    entry: tuple[int, ...] | None = None


@dataclass(frozen=True)
class SimulatedRanks:
    """The outcome of one simulation."""

    ranks: Mapping[RankedQuantity, tuple[int, ...]]
    """For each test quantity, the rank of the true value and then, if there is one, that of an exact draw."""
    mixed: bool = True
    divergences: int = 0
    fault: str = ""
    """What the sampler did wrong, if it gave no usable draws."""
    refusal: str = ""
    """Why the simulated data could not be used."""
    unsolved: str = ""
    """Why the closed form refused data that the twin took."""


def simulate_ranks(
    problem: Problem, sampler: Sampler | None, seed: int, numbers: Sequence[int]
) -> list[SimulatedRanks]:
    """Each simulation has its own stream of random numbers, so it does not matter who runs it."""
    with PYTENSOR_LOCK:
        simulator = simulator_of(problem)
    outcomes = []
    # The rounding of a matrix product depends on the number of threads, and NUTS magnifies it.
    with threadpool_limits(1):
        for number in numbers:
            rng = np.random.default_rng(seed_for(seed, number))
            outcomes.append(_simulate(simulator, sampler, rng))
            if outcomes[-1].fault:
                break
    return outcomes


def _simulate(simulator: "Simulator", sampler: Sampler | None, rng: np.random.Generator) -> SimulatedRanks:
    with PYTENSOR_LOCK:
        try:
            truth, data = simulator.simulate(rng)
            problem = simulator.problem(data)
            source = prepared(problem)
        except ValueError as error:
            return SimulatedRanks({}, refusal=str(error))
    for draws in _DRAWS:
        seed = int(rng.integers(2**31))
        try:
            values, divergences = call("it", _sample, problem, source, sampler, draws, seed)
        except Raised as error:
            return SimulatedRanks({}, fault=str(error))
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
    return SimulatedRanks(_ranks(quantities[0], quantities[1], rng), mixed, divergences, unsolved=unsolved)


def _sample(
    problem: Problem, source: Any, sampler: Sampler | None, draws: int, seed: int
) -> tuple[Points, int]:
    if sampler is not None:
        output = read_output(sampler(source, draws, seed), draws, source.dim)
        if output.log_weights is not None:
            raise ValueError("the sampler returned weights, and ranks need plain draws: resample them")
        return source.constrain(output.positions), 0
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


def _quantities(simulator: "Simulator", points: Points, data: Point) -> dict[RankedQuantity, Array]:
    entries = {
        RankedQuantity(entry_name(name, index), name, index): values[:, *index]
        for name, values in points.items()
        for index in np.ndindex(values.shape[1:])
    }
    # A sampler that ignores the data ranks every variable uniformly, but not the log likelihood.
    return {**entries, RankedQuantity("log likelihood"): simulator.simulation.log_likelihood(points, data)}


def _ranks(
    draws: Mapping[RankedQuantity, Array],
    references: Mapping[RankedQuantity, Array],
    rng: np.random.Generator,
) -> dict[RankedQuantity, tuple[int, ...]]:
    """Ties are broken at random."""
    ranks = {}
    for name, values in draws.items():
        kept = values[:, None]
        below, tied = (kept < references[name]).sum(axis=0), (kept == references[name]).sum(axis=0)
        ranks[name] = tuple((below + rng.integers(tied + 1)).tolist())
    return ranks


class Simulator:
    """Problems like a given one, with true values from its prior and data from its likelihood."""

    def __init__(self, problem: Problem, *, narrowed: bool = True) -> None:
        self.name, self.simulation = problem.name, Simulation(problem.model(), narrowed=narrowed)
        model = self.simulation.model
        if not model.observed_RVs:
            raise ValueError("model has no observed variable, so there is no data to simulate")
        self._free, self._observed = ([rv.name for rv in rvs] for rvs in (model.free_RVs, model.observed_RVs))

    def simulate(self, rng: np.random.Generator) -> tuple[Point, Point]:
        """True values, and data drawn under them."""
        drawn = point_of(self.simulation.draws(1, rng), 0)
        return {name: drawn[name] for name in self._free}, {name: drawn[name] for name in self._observed}

    def problem(self, data: Point) -> Problem:
        return Problem(self.simulation.conditioned(data), name=self.name)

    def exact_draw(self, problem: Problem, rng: np.random.Generator) -> Mapping[str, Array] | None:
        """One draw from an answer that was found apart from the model, if there is such an answer."""
        return None


class _FamilySimulator(Simulator):
    """A twin agrees with its own simulations whatever it says. Only the closed form can show it wrong."""

    def __init__(self, problem: FamilyProblem) -> None:
        # A twin's transforms follow its data, and are no part of its prior.
        super().__init__(problem, narrowed=False)
        self._family = problem._family
        self._inputs = unlabelled(self._family, problem.inputs, self.simulation.model)
        self._prior = None
        try:
            self.simulation.draws(1, np.random.default_rng(0))
        except NoPriorDraws:
            self._prior = self._without_data()

    def simulate(self, rng: np.random.Generator) -> tuple[Point, Point]:
        if self._prior is None:
            return super().simulate(rng)
        truth = point_of(self._prior.sample(1, rng), 0)
        return {name: truth[name] for name in self._free}, self.simulation.data_given(truth, rng)

    def problem(self, data: Point) -> Problem:
        arguments = {argument: data[name] for name, argument in self.simulation.data_names().items()}
        return with_inputs(self._family, self._inputs | arguments)

    def exact_draw(self, problem: Problem, rng: np.random.Generator) -> Mapping[str, Array]:
        return problem.exact().full_net.sample(1, rng)

    def _without_data(self) -> BayesNet:
        """The closed form's prior, for a twin whose own PyMC cannot draw from."""
        empty = {name: np.asarray(self._inputs[name])[:0] for name in self._family.data_arguments}
        try:
            return self._family.closed_form(**self._inputs | empty).full_net
        except ValueError as error:
            raise ValueError(
                f"calibration draws from the prior, so it needs a proper one. Without data, {error}"
            ) from None


def simulator_of(problem: Problem) -> Simulator:
    return _FamilySimulator(problem) if isinstance(problem, FamilyProblem) else Simulator(problem)


def unlabelled(family: Family, inputs: Inputs, model: Any) -> dict[str, Any]:
    """Arguments that hold for simulated data, which has no labels and may miss a category."""
    data = family.data_arguments
    plain = {name: value for name, value in inputs.items() if name not in data}
    if family.columns in ("table", "design", "inputs"):
        plain = dict(zip(plain, by_column(inputs[data[0]], **plain)[1:], strict=True))
    plain = {**inputs, **plain}
    for found in model.data_vars:
        held, given = found.get_value(), plain.get(found.name)
        if found.name in data:
            plain[found.name] = held
        elif given is not None and held.ndim == 1:
            # The prior is not read back from the twin, or a slip there would reach the closed form.
            values = list(given.values()) if isinstance(given, Mapping) else given
            plain[found.name] = np.broadcast_to(values, held.shape)
    return plain
