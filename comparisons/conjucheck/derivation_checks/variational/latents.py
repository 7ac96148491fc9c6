"""The E step: the latent variables' distribution, given the parameters and the data."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import softmax

from conjucheck.derivation_checks.variational.families import part_in_family
from conjucheck.derivation_checks.variational.labels import ChainPart, CombinationsPart, LabelsPart
from conjucheck.derivation_checks.variational.parts import GaussianPart, Part
from conjucheck.elimination.conjugate import ConjugateStep
from conjucheck.elimination.discrete_sum import ChainStep, Enumeration
from conjucheck.elimination.eliminate import eliminate
from conjucheck.elimination.gaussian import MAX_DENSE, GaussianStep
from conjucheck.elimination.quadrature_by_group import GroupStep
from conjucheck.elimination.step import Step
from conjucheck.factor_graph.density import Point, repeat
from conjucheck.factor_graph.factor_graph import FactorGraph
from conjucheck_analytic.distributions.bayes_net import Conditional, Points

_NO_WEIGHT = 1e-25
"""A node with less is left out, as a term may overflow there."""


class NoConditional(Exception):
    """At one value of the parameters."""


class Latents:
    def __init__(self, graph: FactorGraph, names: Sequence[str], rng: np.random.Generator) -> None:
        self._names, self._rng = names, rng
        try:
            self._steps = eliminate(graph, names).steps
        except ValueError:
            self._steps = ()

    def given(self, parameters: Point) -> list[Part]:
        """Independent parts, so no step may have a latent variable for a parent."""
        point = repeat(parameters, 1)
        if self._steps and all(
            parameters.keys() >= set(step.parents) and np.isfinite(step.at(point)["log_mass"][0])
            for step in self._steps
        ):
            parts = [list(self._parts(step, point)) for step in self._steps]
            if all(parts):
                return [part for each in parts for part in each]
        raise NoConditional(
            f"no closed form was found for {', '.join(self._names)} given the parameters; that takes "
            "independent Gaussian or conjugate variables, arrays of independent entries, or labels that are "
            "few or form a Markov chain"
        )

    def _parts(self, step: Step, point: Points) -> Iterator[Part]:
        name = step.names[0]
        match step:
            case ConjugateStep():
                for name, variable in step.variables.items():
                    parameters = {key: x[0] for key, x in step.parameters(name, point).items()}
                    distribution = variable.family.distribution(**parameters)
                    factor = Conditional(distribution, variable.shape)
                    yield part_in_family(name, factor, distribution, variable.family, parameters, self._rng)
            case GaussianStep() if not step.scales:
                joint, size = step.joint(point), step.layout.size
                if joint.sparse_root().count_nonzero() == size:
                    yield GaussianPart(step.layout.shapes, joint.mean[0], joint.sd.reshape(-1, 1, 1) ** 2)
                elif size <= MAX_DENSE:
                    spread = joint.solve(np.eye(size)[None])
                    yield GaussianPart(step.layout.shapes, joint.mean[0], spread @ spread.mT)
            case ChainStep() if len(step.names) == 1:
                yield ChainPart(name, step.chain(point), step.graph.supports[name].shape)
            case Enumeration():
                yield CombinationsPart(step.combinations, softmax(step.at(point)["logs"][0]))
            case GroupStep():
                nodes, weights = step.marginal(name, point).entry((0,)).nodes
                if np.isfinite(weights).all():
                    is_used = weights > _NO_WEIGHT
                    yield LabelsPart(
                        name, np.where(is_used, nodes, step.at(point)["centre"]), is_used * weights
                    )
