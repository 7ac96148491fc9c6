"""A Normal or log-normal likelihood, with the Gaussian in its mean integrated out.

y ~ Normal(a + b·u, σ²) and u ~ Normal(m, S)   give   y ~ Normal(a + b·m, σ² + bᵀ S b)
"""

from collections.abc import Sequence

import numpy as np

from conjucheck.elimination.gaussian import GaussianStep
from conjucheck.elimination.likelihood import Likelihood
from conjucheck.elimination.step import Step
from conjucheck.factor_graph.affine import Affine
from conjucheck.factor_graph.degrees import degree_of
from conjucheck.factor_graph.density import only
from conjucheck.factor_graph.terms import Batch, length_of, names_in
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.distributions.continuous import Normal, StudentT
from conjucheck_analytic.distributions.scalar import Scalar


class GaussianMean:
    """`names` are the unknowns that are left."""

    def __init__(self, likelihood: Likelihood, step: GaussianStep) -> None:
        graph = likelihood.graph
        mean, sd = likelihood.terms.graphs
        self._likelihood, self._step, self._sd = likelihood, step, graph.function([sd])
        terms = graph.function([mean])
        self._mean_shape = terms.each(graph.reference)[0].shape[2:]
        self._affine = Affine(terms, step.layout, graph.reference)
        self.names = {*likelihood.terms.names, *step.names, *step.parents}.difference(step.layout.shapes)

    @classmethod
    def of(cls, likelihood: Likelihood, steps: Sequence[Step]) -> "GaussianMean | None":
        """None unless the mean is affine in a step's variables, and nothing else in use depends on them."""
        if likelihood.reading.name not in ("normal", "lognormal"):
            return None
        mean, sd = likelihood.terms.graphs
        for step in (each for each in steps if isinstance(each, GaussianStep)):
            own = {name: likelihood.graph.values[name] for name in step.layout.shapes}
            needed = set(likelihood.terms.names).difference(step.names)
            for other in steps:
                needed.update(other.parents if needed.intersection(other.names) else ())
            is_apart = not (names_in([sd], own) or needed.intersection(own))
            if is_apart and names_in([mean], own) and degree_of([mean], list(own.values())) <= 1:
                return cls(likelihood, step)
        return None

    def at(self, given: Points) -> Scalar:
        width = max(self._step.width, self._affine.rows * self._step.layout.size)
        found = self._likelihood.graph.in_chunks(self._moments, only(given, list(self.names)), width)
        shape = (length_of(given), *self._likelihood.shape)
        return self._likelihood.reading.build(*(np.broadcast_to(found[key], shape) for key in ("mean", "sd")))

    @np.errstate(all="ignore")
    def _moments(self, batch: Batch) -> Points:
        offsets, slopes = self._affine(batch)
        step, matrix = self._step, slopes.dense()
        for name in filter(step.constraint, step.layout.shapes):
            # A zero-sum variable's entries are the deviations of those that were solved for.
            own = step.layout.split(matrix)[name]
            centred = own - own.mean(axis=-1, keepdims=True)
            matrix[..., step.layout.places[name]] = centred.reshape(*matrix.shape[:2], -1)
        found = step.problem.joint(step.problem.solve(batch)).combination(offsets, matrix)
        mean, spread = (x.reshape(-1, *self._mean_shape) for x in (found.loc, found.scale))
        sd = self._sd.each(batch)[0][:, 0]
        return {"mean": mean, "sd": np.where(sd > 0, np.hypot(spread, sd), np.nan)}

    def student(self, points: Points) -> Scalar | None:
        """If one Gamma(a, b) precision λ scales it all, Normal(m, v/λ) averages to t(2a, m, v·b/a)."""
        if len(self._step.scales) != 1 or len(self.names) > 1:
            return None
        (scale,), normal = self._step.scales, self.at(points)
        if scale.is_matrix or scale.variable.units > 1 or not isinstance(normal, Normal):
            return None
        precision = scale.variable.family.precision(points[scale.variable.name])
        unit = normal.scale * np.sqrt(precision).reshape(-1, *(1,) * len(self._likelihood.shape))
        if np.any(np.ptp(unit, axis=0) + np.ptp(normal.loc, axis=0) > 1e-9 * unit[0]):
            return None
        own = scale.variable.parameters_in(self._step.at({}))
        a, b = own["a"].item(), own["b"].item()
        return StudentT(normal.loc[0], unit[0] * np.sqrt(b / a), 2 * a)
