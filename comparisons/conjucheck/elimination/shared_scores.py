"""Sobol points in a few coordinates, for rows that each hold a few of many independent entries.

    entry[j] = quantile[j](Φ(z[colour[j]]) | outer variables)

Entries that share no row, as the rates of many groups do, share a normal score z. Each row still has its
right distribution, and in so few coordinates the points are very even.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from conjucheck.elimination.conjugate import ConjugateStep
from conjucheck.elimination.likelihood import Likelihood
from conjucheck.elimination.quadrature_by_group import GroupStep
from conjucheck.elimination.step import Posterior, Step
from conjucheck.factor_graph.incidence import colouring
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional, Points
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.distributions.gaussian import Stacking


@dataclass(frozen=True)
class SharedScores:
    net: BayesNet
    """Of the outer variables and the scores."""
    steps: Mapping[str, Step]
    scores: Mapping[str, np.ndarray]
    """For each entry, the number of its score."""

    @classmethod
    def of(cls, likelihood: Likelihood, posterior: Posterior) -> "SharedScores | None":
        graph, outer = likelihood.graph, {name for layer in posterior.layers for name in layer.outer_names}
        inner = [name for name in likelihood.terms.names if name not in outer]
        steps = {
            name: step
            for step in posterior.steps
            if isinstance(step, ConjugateStep | GroupStep) and outer.issuperset(step.parents)
            for name in step.names
            if name in inner and not step.constraint(name)
        }
        if not inner or len(steps) < len(inner):
            return None
        row_axes = len(likelihood.shape)
        rows = sum(x.sum(axis=tuple(range(row_axes, x.ndim))) for x in likelihood.terms.graphs)
        incidence = graph.function([rows]).incidence(inner, graph.reference)
        if incidence is None:
            return None
        colours = colouring(incidence)
        before = posterior.net.marginal(outer).conditionals if outer else {}
        net = BayesNet({**before, "": Conditional(Normal(np.zeros(colours.max() + 1), 1.0))})
        return cls(net, steps, Stacking({name: graph.supports[name].shape for name in inner}).split(colours))

    @property
    def count(self) -> int:
        """The Sobol points to take. Under quadrature by group, each costs an integral for every entry."""
        return 2**12 if any(isinstance(step, GroupStep) for step in self.steps.values()) else 2**13

    def place(self, points: Points) -> Points:
        return {
            **points,
            **{
                name: step.marginal(name, points).from_normal(points[""][:, self.scores[name]])
                for name, step in self.steps.items()
            },
        }
