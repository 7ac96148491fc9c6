"""`derive`: the exact posterior of a user's own model, as a Solution."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from conjucheck.bayes_identity.verification import generator
from conjucheck.elimination.model_functions import ModelFunctions
from conjucheck.elimination.origin import Origin
from conjucheck.elimination.predictive import Predictive
from conjucheck.elimination.step import Aim
from conjucheck.elimination.verified import solve
from conjucheck.factor_graph.factor_graph import FactorGraph
from conjucheck.factor_graph.joint import density_of
from conjucheck.factor_graph.model import labels_of
from conjucheck.factor_graph.terms import Terms
from conjucheck_analytic.solution.landscape import Landscape
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array, positive


def derive(
    model: Any, *, given: Mapping[str, Any] | None = None, seed: int = 0, error: float | None = None
) -> Solution:
    """The exact posterior of a PyMC model, or a ValueError that names the variable in the way.

    Variables that are Gaussian or conjugate given the others are solved in closed form, a Markov chain of
    labels is summed, and independent group effects are integrated one by one. The others are integrated
    (three continuous entries), enumerated (65,536 states), or importance sampled (30 entries), which gives
    fewer digits. The answer is returned only if it verifies on fresh points. `given` holds variables at
    values, which gives a Gibbs step's answer.

    `error` is the accuracy to work for, and past which to refuse. A larger one is quicker. Left out, it is
    1e-6 or better where quadrature serves, and 0.005 where importance sampling is needed.
    """
    rng = generator(seed)
    graph = FactorGraph.of(density_of(model), rng, given)
    return _solved(graph, seed, rng, Aim(None if error is None else positive("error", error)))


def _solved(graph: FactorGraph, seed: int, rng: np.random.Generator, aim: Aim) -> Solution:
    model, posterior = graph.joint.model, solve(graph, rng, aim)
    origin = Origin(graph, aim, posterior.log_mass, partial(_solved, graph, seed))
    functions, predictive = ModelFunctions(origin), Predictive(origin, posterior, seed)
    return Solution(
        parameters={
            f"{first}.{name}" if len(posterior.parameters) > 1 else name: value
            for first, group in posterior.parameters
            for name, value in group.items()
        },
        net=posterior.net,
        marginals={
            **posterior.marginals,
            **{name: partial(predictive.marginal, name) for name in posterior.barren},
        },
        mode=posterior.mode(),
        log_evidence=graph.log_evidence(posterior.log_mass),
        formula=posterior.formula,
        error=posterior.error,
        predictive=predictive if model.observed_RVs else None,
        observed=_observed(graph),
        responses=graph.source.responses,
        dims={
            name: {dim: model.coords[dim] or () for dim in dims}
            for name, dims in model.named_vars_to_dims.items()
            if len({*dims} - {None}) == len(dims)
        },
        labels={name: labels_of(model, name) for name in model.named_vars if name not in graph.held},
        other_names=[*graph.held, *(each.name for each in model.deterministics)],
        origin=origin,
        deterministics={name: partial(functions.deterministic, name) for name in functions.deterministics},
        log_prior=functions.log_prior,
        landscape=Landscape(graph.supports, functions.log_density),
        **posterior.expectations,
    )


def _observed(graph: FactorGraph) -> dict[str, Observed]:
    found = {}
    for rv, values in zip(graph.joint.model.observed_RVs, graph.joint.data, strict=True):
        if rv.name in graph.joint.terms:
            term = graph.function(graph.with_held([graph.joint.terms[rv.name]]))
            found[rv.name] = Observed(np.array(values), partial(_log_likelihood, graph, term))
    return found


def _log_likelihood(graph: FactorGraph, term: Terms, /, **variables: Array) -> Array:
    term(graph.reference)
    return graph.in_chunks(lambda batch: {"": term.each(batch)[0][:, 0]}, variables, term.width)[""]
