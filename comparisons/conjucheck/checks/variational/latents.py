"""The E step: the latent variables' distribution, given the parameters and the data."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp, softmax

from conjucheck.checks.variational.families import dirichlet_part, entrywise_part
from conjucheck.checks.variational.labels import LabelChain
from conjucheck.checks.variational.parts import Gaussian, Part
from conjucheck.claims.named import named
from conjucheck.derivation.conjugate import ConjugateVariable
from conjucheck.derivation.model_graphs import ModelGraphs
from conjucheck.derivation.splits import Splitter
from conjucheck.pymc_bridge.density import Density, Point, repeat
from conjucheck.verification.identity.conditionals import varies
from conjucheck_analytic.numerics.linear_algebra import inverse_triangle
from conjucheck_arguments import Array

_MOST_NUMBERS = 1e7


class NoConditional(Exception):
    """At one value of the parameters."""


class Latents:
    def __init__(self, whole: Density, names: Sequence[str], rng: np.random.Generator) -> None:
        self._whole, self._names, self._rng = whole, names, rng
        parameters = [name for name in whole.variables if name not in names]
        layers = Splitter(ModelGraphs(whole, None, rng), kept=parameters).closed_form()
        # With a scale, the closed form is a chain of factors, and not a product.
        self._layers = layers if layers and not layers.scales else None

    def given(self, parameters: Point) -> list[Part]:
        if not self._layers:
            return [self._chain(parameters)]
        layers, point = self._layers, repeat(parameters, 1)
        found = layers.at(point)
        if not np.isfinite(found["log_density"][0]):
            raise NoConditional(f"floating point spoils the distribution of {', '.join(self._names)}")
        parts = [
            self._part(part, {key: x[0] for key, x in layers.parameters_at(part, point).items()})
            for part in layers.conjugates
        ]
        if layers.gaussian:
            spread = inverse_triangle(found["root"][0])
            parts.append(Gaussian(layers.gaussian.layout.shapes, found["mean"][0], (spread @ spread.T)[None]))
        return parts

    def _part(self, variable: ConjugateVariable, parameters: dict[str, Array]) -> Part:
        family, name = variable.family, variable.name
        if not family.ndim:
            return entrywise_part(name, family.marginal(**parameters), variable.shape, self._rng)
        if family.ndim == 1:
            return dirichlet_part(
                name, named("dirichlet", variable.shape, **parameters).factor(), parameters["alpha"]
            )
        return Part(name, family.factor(**parameters))

    def _chain(self, parameters: Point) -> Part:
        """A vector of labels in which each meets only its neighbours, as in a hidden Markov model."""
        name, variable = self._names[0], self._whole.variables[self._names[0]]
        refusal = NoConditional(
            f"no closed form was found for {', '.join(self._names)} given the parameters; that takes "
            "Gaussian or conjugate variables that are independent, or one Markov chain of labels"
        )
        (low, high), n = variable.bounds, variable.shape[0] if len(variable.shape) == 1 else 0
        if len(self._names) > 1 or n < 2 or not (n * (high - low + 1)) ** 2 <= _MOST_NUMBERS:
            raise refusal
        count, density = int(high - low + 1), self._whole.given(parameters)
        places, firsts, seconds = np.indices((n - 1, count, count)).reshape(3, -1)
        labels = np.zeros((len(places), n))
        labels[np.arange(len(places)), places], labels[np.arange(len(places)), places + 1] = firsts, seconds
        logs = density({name: low + labels})[0].reshape(n - 1, count, count)
        # Each pair's share of the log density. All but the first leave their first label to the pair before.
        logs[1:] -= logs[1:, :, :1]
        tried = self._rng.integers(count, size=(64, n))
        values, sizes = density({name: low + tried})
        sums = logs[np.arange(n - 1), tried[:, :-1], tried[:, 1:]].sum(axis=1)
        if not np.isfinite([*logs.flat, *values]).all() or varies(values - sums, sizes):
            raise refusal
        return LabelChain(name, low + np.indices((count, n))[0], _pair_chances(logs))


def _pair_chances(logs: Array) -> Array:
    """Forward and backward."""
    before, after = np.zeros((2, *logs.shape[:2]))
    for i in range(1, len(logs)):
        before[i] = logsumexp(before[i - 1][:, None] + logs[i - 1], axis=0)
        after[-1 - i] = logsumexp(logs[-i] + after[-i], axis=1)
    return softmax(before[:, :, None] + logs + after[:, None], axis=(1, 2))
