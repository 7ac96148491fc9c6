"""Reads a mean-field distribution: a claim whose factors are independent."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from conjucheck.bayes_identity.diagnosis.refit import named_form
from conjucheck.bayes_identity.statement import matched_net, require_known
from conjucheck.claims.conditional import distribution_of
from conjucheck.claims.named import NamedDistribution
from conjucheck.claims.reading import is_distribution
from conjucheck.derivation_checks.variational.expectation import Summand, term_of
from conjucheck.derivation_checks.variational.families import part_of
from conjucheck.derivation_checks.variational.parts import Part
from conjucheck.factor_graph.density import Density
from conjucheck_analytic.distributions.bayes_net import Conditional, Points
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array


@dataclass(frozen=True)
class MeanField:
    conditionals: Mapping[str, Conditional]
    written: Mapping[str, NamedDistribution | None]
    """None for a factor of a Solution whose family is not known."""

    @property
    def parameters(self) -> list[Array]:
        return [value for each in self.written.values() if each for value in each.parameters.values()]

    def parts(self, rng: np.random.Generator) -> dict[str, Part]:
        return {
            name: part_of(name, written, rng) if written else Part(name, self.conditionals[name])
            for name, written in self.written.items()
        }


def mean_field_of(title: str, claim: Any, density: Density, rng: np.random.Generator) -> MeanField:
    """`title` is the argument's name."""
    if isinstance(claim, Solution):
        dependent = {
            name: f"depends on {', '.join(f.parents)}"
            for name, f in claim.full_net.conditionals.items()
            if f.parents
        }
        names = list(claim.full_net.conditionals)
    elif isinstance(claim, Mapping) and claim and all(isinstance(name, str) for name in claim):
        dependent = {name: "is a function" for name, entry in claim.items() if not is_distribution(entry)}
        names = list(claim)
    else:
        found = "empty" if isinstance(claim, Mapping) and not claim else f"of type {type(claim).__name__}"
        raise ValueError(f"{title} must be a dict from variable name to distribution, but it is {found}")
    for name, fault in dependent.items():
        parents = ", ".join(_parents(claim[name])) if isinstance(claim, Mapping) else ""
        raise ValueError(
            f"the factors of {title} must not depend on each other, but that for {name} {fault}"
            f"{' of ' * bool(parents)}{parents}; under mean field each is one fixed distribution"
        )
    require_known(names, density.joint.model, title)
    factors = matched_net(claim, density.variables).conditionals
    return MeanField(
        factors, {name: _written(name, factor, density, rng) for name, factor in factors.items()}
    )


def require_factors(q: MeanField, names: list[str], density: Density) -> None:
    """These are the variables to average over."""
    if omitted := [name for name in names if name not in q.conditionals]:
        raise ValueError(f"q omits {', '.join(omitted)}; give a factor for each of {', '.join(names)}")
    kinds = ("continuous", "discrete")
    for name in names:
        if (is_discrete := density.variables[name].discrete) != q.conditionals[name].discrete:
            raise ValueError(
                f"q's factor for {name} is {kinds[not is_discrete]}, but {name} is {kinds[is_discrete]}"
            )


def model_terms(density: Density, example: Points) -> dict[str, Summand]:
    return {key: term_of(graph, density.joint.values, example) for key, graph in density.joint.terms.items()}


def _parents(function: Any) -> list[str]:
    return list(inspect.signature(function).parameters)


def _written(
    name: str, factor: Conditional, density: Density, rng: np.random.Generator
) -> NamedDistribution | None:
    return distribution_of(factor, {}) or named_form(factor, name, density, rng)
