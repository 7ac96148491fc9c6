"""Problems like a given one: true values from its prior, and data from its likelihood."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from conjucheck.catalogue.families import Family
from conjucheck.catalogue.problems import FamilyProblem, Problem, with_inputs
from conjucheck.catalogue.weak_priors import Inputs
from conjucheck.factor_graph.density import Point, point_of
from conjucheck.factor_graph.simulation import NoPriorDraws, Simulation
from conjucheck_arguments import Array, by_column


class Simulator:
    """For any model with a proper prior."""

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


class FamilySimulator(Simulator):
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

    def _without_data(self) -> Any:
        """The closed form's prior, for a twin whose own PyMC cannot draw from."""
        empty = {name: np.asarray(self._inputs[name])[:0] for name in self._family.data_arguments}
        try:
            return self._family.closed_form(**self._inputs | empty).full_net
        except ValueError as error:
            raise ValueError(
                f"calibration draws from the prior, so it needs a proper one. Without data, {error}"
            ) from None


def simulator_of(problem: Problem) -> Simulator:
    return FamilySimulator(problem) if isinstance(problem, FamilyProblem) else Simulator(problem)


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
