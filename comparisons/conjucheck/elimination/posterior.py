"""Solves each split of a model in turn, until an answer verifies on fresh points."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from conjucheck.bayes_identity.agreement import agreement
from conjucheck.bayes_identity.wording import point_text
from conjucheck.elimination.closed_form import ClosedForm
from conjucheck.elimination.deterministics import affine_deterministics, normal_given
from conjucheck.elimination.layers import Layers
from conjucheck.elimination.model_graphs import ModelGraphs
from conjucheck.elimination.outer import integrate, joint_mode
from conjucheck.elimination.splits import Splitter
from conjucheck_analytic.distributions.bayes_net import BayesNet
from conjucheck_analytic.solution.solution import Solution


@dataclass(frozen=True)
class Derived:
    net: BayesNet
    marginals: Mapping[str, Any]
    log_mass: float
    error: float
    solution: Callable[..., Solution]
    """Takes the arguments of a Solution that do not depend on the posterior."""


def solve(graphs: ModelGraphs, rng: np.random.Generator) -> Derived:
    doubts = []
    for layers in Splitter(graphs):
        derived = _layered(layers, rng) if layers.outer else _closed(layers)
        found = agreement(graphs.density, derived.net, rng, error=derived.error)
        if found.holds and abs(found.constant - derived.log_mass) <= 10 * found.constant_error:
            return derived
        where = found.discrepancy and point_text(found.discrepancy.point)
        doubts.append(
            f"it differs from the model's density at {where}" if where else "rounding hides too much"
        )
    raise ValueError(f"the answer found for {', '.join(graphs.values)} does not verify: {doubts[0]}")


def _closed(layers: Layers) -> Derived:
    form, (log_mass,) = ClosedForm(layers), layers.log_density({})
    groups = form.groups
    net = BayesNet({name: factor for group in groups for name, factor in group.conditionals.items()})
    marginals = {name: marginal for group in groups for name, marginal in group.marginals.items()}
    for name, (shape, affine) in affine_deterministics(layers).items():
        offsets, slopes = affine.dense(layers.batch({}))
        if marginal := form.combination(offsets.reshape(shape), slopes.reshape(*shape, -1)):
            marginals[name] = marginal
    mode = {name: value for group in groups for name, value in group.mode.items()}
    solution = partial(
        Solution,
        parameters={
            f"{next(iter(group.conditionals))}.{name}" if len(groups) > 1 else name: value
            for group in groups
            for name, value in group.parameters.items()
        },
        net=net,
        marginals=marginals,
        mode=mode if all(np.isfinite(value).all() for value in mode.values()) else None,
        log_evidence=layers.graphs.log_evidence(log_mass),
        formula="\n".join(group.formula for group in groups),
    )
    return Derived(net, marginals, log_mass, 0.0, solution)


def _layered(layers: Layers, rng: np.random.Generator) -> Derived:
    posterior = integrate(layers, rng)
    deterministics = {
        name: posterior.mixture(partial(normal_given, layers, affine, shape), shape, name=name)
        for name, (shape, affine) in affine_deterministics(layers).items()
    }
    inner = [(part.family.subject(part.name), part.family.title) for part in layers.conjugates]
    if layers.gaussian:
        inner.insert(0, (", ".join(reversed(list(layers.gaussian.layout.shapes))), "Normal"))

    def solution(**more: Any) -> Solution:
        formula = "\n".join(f"{names} | {', '.join(layers.outer)} ~ {title}" for names, title in inner)
        found = posterior.solution(
            formula=formula, mode=joint_mode(posterior), marginals=deterministics, **more
        )
        found.log_evidence = layers.graphs.log_evidence(posterior.log_mass)
        return found

    return Derived(posterior.net, posterior.marginals, posterior.log_mass, posterior.error, solution)
