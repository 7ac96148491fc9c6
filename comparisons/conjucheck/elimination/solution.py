"""The exact posterior of a user's own model, as a Solution."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from conjucheck.bayes_identity.verification import generator
from conjucheck.elimination.model_graphs import ModelGraphs
from conjucheck.elimination.posterior import solve
from conjucheck.elimination.predictive import Predictive
from conjucheck.elimination.terms import Terms, as_batch
from conjucheck.factor_graph.coords import labels_of
from conjucheck.factor_graph.joint import density_of
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array


def derive(model: Any, *, given: Mapping[str, Any] | None = None, seed: int = 0) -> Solution:
    """The exact posterior of a PyMC model, or a ValueError that names the variable in the way.

    Variables that are Gaussian or conjugate given the others are solved in closed form. The others are
    integrated (three continuous entries) or enumerated (65,536 states). The answer is returned only if it
    verifies on fresh points. `given` holds variables at values, which gives a Gibbs step's answer.
    """
    rng = generator(seed)
    graphs = ModelGraphs(density_of(model), given, rng)
    posterior = solve(graphs, rng)
    return posterior.solution(
        predictive=Predictive(model, graphs.held, posterior.net, seed) if model.observed_RVs else None,
        observed=_observed(graphs),
        responses=graphs.density.responses,
        dims={
            name: {dim: model.coords[dim] or () for dim in dims}
            for name, dims in model.named_vars_to_dims.items()
            if len({*dims} - {None}) == len(dims)
        },
        labels={name: labels_of(model, name) for name in model.named_vars if name not in graphs.held},
        other_names=[*graphs.held, *(each.name for each in model.deterministics)],
    )


def _observed(graphs: ModelGraphs) -> dict[str, Observed]:
    pairs = zip(graphs.joint.model.observed_RVs, graphs.joint.data, strict=True)
    return {
        rv.name: Observed(np.array(values), partial(_log_likelihood, graphs.function([rv.name])))
        for rv, values in pairs
        if rv.name in graphs.terms
    }


def _log_likelihood(term: Terms, /, **variables: Array) -> Array:
    return term.in_chunks(as_batch(variables))[0]
