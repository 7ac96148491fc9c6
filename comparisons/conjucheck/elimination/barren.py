"""The rule for a variable with nothing observed below it, such as a missing count or a new observation.

Its density integrates to 1 whatever its parents are. So it drops out of the graph, and its conditional is its
prior (Shachter 1986). Its parents may be any of the other variables, so it comes after them all in the net.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from conjucheck.elimination.likelihood import Likelihood, likelihood_of
from conjucheck.elimination.step import Posterior, bar
from conjucheck.factor_graph.factor_graph import FactorGraph
from conjucheck_analytic.distributions.bayes_net import Conditional
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_arguments import Array


def leaves(graph: FactorGraph) -> dict[str, Likelihood]:
    """The priors of the variables that only their own terms hold, and that no transform narrows."""
    points, found = {name: x[:, 0] for name, x in graph.references.items()}, {}
    for name, support in graph.supports.items():
        is_leaf = name in graph.joint.terms and all(term.source == name for term in graph.terms_with([name]))
        with suppress(ValueError):
            if (
                is_leaf
                and support.is_box
                and (prior := likelihood_of(graph, name, points, np.random.default_rng(0)))
            ):
                low, high = prior.at(points).support()
                if np.all((low >= support.low) & (high <= support.high)):
                    found[name] = prior
    return found


def without(graph: FactorGraph, barren: Mapping[str, Likelihood]) -> FactorGraph:
    terms = [term for term in graph.terms if term.source not in barren]
    return graph.restricted(terms, graph.supports.keys() - barren.keys())


def with_priors(posterior: Posterior, barren: Mapping[str, Likelihood]) -> Posterior:
    """`barren` has each variable after its parents. The joint mode is not known."""
    conditionals, lines = dict(posterior.conditionals), [posterior.formula]
    for name, prior in barren.items():
        support, parents = prior.graph.supports[name], prior.terms.names
        conditionals[name] = Conditional(
            partial(_at, prior), support.shape, support.discrete, parents=parents
        )
        lines.append(f"{name}{bar(parents)} ~ its prior, as nothing that is observed depends on it")
    return replace(
        posterior, conditionals=conditionals, mode=lambda: None, formula="\n".join(lines), barren=barren
    )


def _at(prior: Likelihood, /, **given: Array) -> Scalar:
    return prior.at(given)
