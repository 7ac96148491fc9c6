"""The E step: the distribution of the latent variables given the parameters, as independent parts.

`eliminate` finds it. A step whose parents are latent too, as a scale's label is, is nested in their part.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from scipy.special import softmax

from conjucheck.derivation_checks.variational.families import part_in_family
from conjucheck.derivation_checks.variational.labels import ChainPart, CombinationsPart, LabelsPart
from conjucheck.derivation_checks.variational.multinomial import ConditionalSplit
from conjucheck.derivation_checks.variational.nested import NoConditional, with_child
from conjucheck.derivation_checks.variational.parts import GaussianPart, Part
from conjucheck.elimination.conjugate import ConjugateStep
from conjucheck.elimination.discrete_sum import ChainStep, Enumeration
from conjucheck.elimination.eliminate import eliminate
from conjucheck.elimination.gaussian import MAX_DENSE, GaussianStep
from conjucheck.elimination.quadrature_by_group import GroupStep
from conjucheck.elimination.step import Step
from conjucheck.elimination.sum_by_group import CountStep
from conjucheck.factor_graph.density import Density, Point, only, repeat
from conjucheck.factor_graph.factor_graph import FactorGraph
from conjucheck_analytic.distributions.bayes_net import Conditional, Points
from conjucheck_analytic.distributions.gaussian import Stacking


class Latents:
    def __init__(
        self,
        density: Density,
        names: Sequence[str],
        splits: Mapping[str, ConditionalSplit],
        example: Point,
        rng: np.random.Generator,
    ) -> None:
        """`splits` are those of the latent variables that have fixed sums. `example` is a possible point."""
        self._names, self._splits, self._rng = names, splits, rng
        others = [name for name in names if name not in splits]
        self._steps: Sequence[Step] | None = None
        if all(
            set(term.names).intersection(names) == {k} for k, each in splits.items() for term in each.terms
        ):
            try:
                graph = FactorGraph.of(density, rng, only(example, list(splits))) if others else None
                self._steps = eliminate(graph, others).steps if graph else ()
            except ValueError:
                self._steps = None

    def given(self, parameters: Point) -> list[Part]:
        if self._steps is None:
            raise self._no_conditional()
        parts: list[Part] = [each.given(parameters, self._rng) for each in self._splits.values()]
        for step in reversed(self._steps):
            latent = [name for name in step.parents if name not in parameters]
            for place in range(len(step.names) if isinstance(step, ConjugateStep) else 1):
                parts = with_child(parts, latent, partial(self._part, step, place, parameters), self._rng)
        return parts

    def _part(self, step: Step, place: int, parameters: Point, latent: Point) -> Part:
        point = repeat({**parameters, **latent}, 1)
        if np.isfinite(step.at(point)["log_mass"][0]) and (part := self._of(step, step.names[place], point)):
            return part
        raise self._no_conditional()

    def _of(self, step: Step, name: str, point: Points) -> Part | None:
        match step:
            case ConjugateStep():
                variable = step.variables[name]
                parameters = {key: x[0] for key, x in step.parameters(name, point).items()}
                distribution = variable.family.distribution(**parameters)
                factor = Conditional(distribution, variable.shape)
                return part_in_family(name, factor, distribution, variable.family, parameters, self._rng)
            case GaussianStep() if not step.scales and not any(map(step.constraint, step.names)):
                joint, size = step.joint(point), step.layout.size
                if joint.sparse_root().count_nonzero() == size:
                    return GaussianPart(step.layout.shapes, joint.mean[0], joint.sd.reshape(-1, 1, 1) ** 2)
                if size <= MAX_DENSE:
                    spread = joint.solve(np.eye(size)[None])
                    return GaussianPart(step.layout.shapes, joint.mean[0], spread @ spread.mT)
            case ChainStep():
                layout = Stacking({each: step.graph.supports[each].shape for each in step.names})
                return ChainPart(layout, step.order, step.chain(point))
            case Enumeration():
                return CombinationsPart(step.combinations, softmax(step.at(point)["logs"][0]))
            case CountStep():
                counts, (chances,) = step.table(point)
                return LabelsPart.pruned(name, np.multiply.outer(counts, np.ones(chances.shape[1:])), chances)
            case GroupStep() if not step.graph.supports[name].has_atoms:
                nodes, weights = step.distribution(name, point).gridded.entry((0,)).nodes
                return LabelsPart.pruned(name, nodes, weights) if np.isfinite(weights).all() else None
        return None

    def _no_conditional(self) -> NoConditional:
        return NoConditional(
            f"no closed form was found for {', '.join(self._names)} given the parameters; that takes labels "
            "that are few, independent or Markov chains, or counts that are independent or have fixed sums; "
            "and given those, independent Gaussian or conjugate variables, or arrays of independent entries"
        )
