"""The distribution of one more observation: it is derived as one more variable of the model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck.bayes_identity.verification import generator
from conjucheck.elimination.cubature import integrate
from conjucheck.elimination.eliminate import Planner, eliminate
from conjucheck.elimination.step import Aim
from conjucheck.elimination.verified import solve
from conjucheck.factor_graph.density import repeat
from conjucheck.factor_graph.factor_graph import FactorGraph
from conjucheck.factor_graph.joint import density_of
from conjucheck.factor_graph.simulation import predictive_draws
from conjucheck_analytic.distributions.bayes_net import BayesNet
from conjucheck_arguments import Array


class Predictive:
    def __init__(self, model: Any, held: Mapping[str, Array], net: BayesNet, seed: int) -> None:
        self._model, self._held, self._chain, self._seed = model, held, net, seed
        self._data = {each: each.get_value() for each in model.data_vars if hasattr(each, "get_value")}
        self._found: dict[str, Any] = {}

    def __call__(self, name: str | None = None) -> Any:
        observed = [rv.name for rv in self._model.observed_RVs]
        if name is None and len(observed) > 1:
            raise ValueError(
                f"the model observes {', '.join(observed)}: choose one with predictive(name=...)"
            )
        name = check.choice("name", name or observed[0], observed)
        if name not in self._found:
            with self._with_own_data():
                self._found[name] = self._derived(name)
        return self._found[name]

    def _derived(self, name: str) -> Any:
        rng = generator(self._seed)
        graph = FactorGraph.of(density_of(self._model, name), rng, self._held)
        others = [other for other in graph.supports if other != name]
        if graph.supports[name].shape:
            without = FactorGraph.of(density_of(self._model), rng, self._held)
            log_mass = eliminate(without, others).graph.log_density({})[0]
            return NewVector(self, name, eliminate(graph, others).graph, log_mass)
        if not Planner(graph, [*others, name]).in_closed_form() and (
            found := Planner(graph, others).in_closed_form()
        ):
            return integrate(found.graph, (), rng, Aim()).marginals[name]
        return solve(graph, rng).marginals[name]

    def draws(self, name: str, n: int, rng: np.random.Generator) -> Array:
        with self._with_own_data():
            return predictive_draws(
                self._model, self._chain.sample(n, rng) | repeat(self._held, n), {}, rng, name
            )

    @contextmanager
    def _with_own_data(self) -> Iterator[None]:
        """`pm.set_data` may have changed the model since it was solved."""
        current = {each: each.get_value(borrow=True) for each in self._data}
        try:
            for each, value in self._data.items():
                each.set_value(value, borrow=True)
            yield
        finally:
            for each, value in current.items():
                each.set_value(value, borrow=True)


@dataclass(frozen=True, repr=False)
class NewVector:
    """A new observation whose entries depend on each other: its joint density, and draws."""

    _predictive: Predictive
    _name: str
    _graph: FactorGraph
    _log_evidence: float

    def logpdf(self, x: ArrayLike) -> Any:
        values, shape = check.as_floats("x", x), self._graph.supports[self._name].shape
        if values.shape[-len(shape) :] != shape:
            raise ValueError(f"x must end in the shape {shape}, but it has shape {values.shape}")
        logs = self._graph.log_density({self._name: values.reshape(-1, *shape)}) - self._log_evidence
        return logs.reshape(values.shape[: -len(shape)])[()]

    def pdf(self, x: ArrayLike) -> Any:
        return np.exp(self.logpdf(x))

    logpmf, pmf = logpdf, pdf

    def rvs(self, size: int | None = None, random_state: Any = None) -> Array:
        n = 1 if size is None else check.whole_number("size", size)
        draws = self._predictive.draws(self._name, n, np.random.default_rng(random_state))
        return draws[0] if size is None else draws
