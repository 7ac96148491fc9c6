"""The E step: the latent variables' distribution, given the parameters and the data."""

from collections.abc import Mapping

import numpy as np

from conjucheck.claims.named import named
from conjucheck.derivation_checks.variational.expectation import Term
from conjucheck.derivation_checks.variational.families import dirichlet_part, entrywise_part
from conjucheck.derivation_checks.variational.labels import LabelChain
from conjucheck.derivation_checks.variational.nodes import tabulated_entries
from conjucheck.derivation_checks.variational.parts import GaussianPart, Part
from conjucheck.elimination.conjugate import ConjugateVariable
from conjucheck.elimination.label_chain import NeighbourTables, can_probe, neighbour_probes
from conjucheck.elimination.model_graphs import ModelGraphs
from conjucheck.elimination.splits import Splitter
from conjucheck.factor_graph.density import Density, Point, repeat
from conjucheck_analytic.distributions.bayes_net import Conditional
from conjucheck_analytic.numerics.linear_algebra import inverse_triangle
from conjucheck_arguments import Array


class NoConditional(Exception):
    """At one value of the parameters."""


class Latents:
    def __init__(
        self, whole: Density, terms: Mapping[str, Term], example: Point, rng: np.random.Generator
    ) -> None:
        """`example` holds a possible value of each latent variable."""
        self._whole, self._terms, self._example, self._rng = whole, terms, example, rng
        self._names = names = list(example)
        parameters = [name for name in whole.variables if name not in names]
        layers = Splitter(ModelGraphs(whole, None, rng), kept=parameters).closed_form()
        # With a scale, the closed form is a chain of factors, and not a product.
        self._layers = layers if layers and not layers.scales else None

    def given(self, parameters: Point) -> list[Part]:
        layers, point = self._layers, repeat(parameters, 1)
        if not layers or not np.isfinite(layers.log_density(point)[0]):
            return [self._without_closed_form(parameters)]
        found = layers.at(point)
        parts = [
            self._part(part, {key: x[0] for key, x in layers.parameters_at(part, point).items()})
            for part in layers.conjugates
        ]
        if layers.gaussian:
            spread = inverse_triangle(found["root"][0])
            parts.append(
                GaussianPart(layers.gaussian.layout.shapes, found["mean"][0], (spread @ spread.T)[None])
            )
        return parts

    def _part(self, variable: ConjugateVariable, parameters: dict[str, Array]) -> Part:
        family, name = variable.family, variable.name
        if not family.ndim:
            return entrywise_part(name, family.marginal(**parameters), variable.shape, self._rng)
        if family.ndim == 1:
            return dirichlet_part(
                name, named("dirichlet", variable.shape, **parameters).factor(), parameters["alpha"]
            )
        return Part(name, Conditional(family.distribution(**parameters)))

    def _without_closed_form(self, parameters: Point) -> Part:
        name, *more = self._names
        found: Part | None = None
        if not more and self._whole.variables[name].discrete:
            found = self._chain(name, parameters)
        elif not more:
            found = tabulated_entries(name, self._terms.values(), {**self._example, **parameters})
        if found is None:
            raise NoConditional(
                f"no closed form was found for {', '.join(self._names)} given the parameters; that takes "
                "independent Gaussian or conjugate variables, or one array: of independent entries, or of "
                "labels in a Markov chain"
            )
        return found

    def _chain(self, name: str, parameters: Point) -> Part | None:
        """A vector of labels in which each meets only its neighbours, as in a hidden Markov model."""
        variable = self._whole.variables[name]
        (low, high), n = variable.bounds, variable.shape[0] if len(variable.shape) == 1 else 0
        if n < 2 or not np.isfinite(high - low) or not can_probe(counts := np.full(n, int(high - low + 1))):
            return None
        probes = neighbour_probes(counts, self._rng)
        values, sizes = self._whole.given(parameters)({name: (low + probes).astype(float)})
        net = NeighbourTables.read(probes, values, counts, sizes.max())
        if net is None or not np.isfinite(values).all():
            return None
        return LabelChain(name, low + np.indices((counts[0], n))[0], np.array(net.pair_chances))
