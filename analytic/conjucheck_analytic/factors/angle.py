"""An angle that lives between −π and π, as PyMC's do. Values on any other turn score the same."""

import numpy as np

from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.distributions.circular import wrap
from conjucheck_analytic.factors.scalar import ScalarFactor
from conjucheck_arguments import Array


class AngleFactor(ScalarFactor):
    def logpdf(self, values: Array, given: Points) -> Array:
        is_inside = np.all(np.abs(values) <= np.pi, axis=tuple(range(1, np.ndim(values))))
        return np.where(is_inside, super().logpdf(values, given), -np.inf)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return wrap(super().sample(n, rng, given))

    def from_normal(self, z: Array, rng: np.random.Generator, given: Points) -> Array:
        return wrap(super().from_normal(z, rng, given))
