"""An angle that lives between −π and π, as PyMC's do."""

import numpy as np

from conjucheck_analytic.distributions.circular import wrap
from conjucheck_analytic.factors.chain import Points
from conjucheck_analytic.factors.scalar import ScalarFactor
from conjucheck_arguments import Array


class AngleFactor(ScalarFactor):
    def logpdf(self, values: Array, given: Points) -> Array:
        return np.where(np.abs(values) <= np.pi, super().logpdf(values, given), -np.inf)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return wrap(super().sample(n, rng, given))

    def scores(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        # A saved π may have been rounded up.
        return super().scores(np.where(np.abs(values) < np.pi + 1e-4, values, np.nan), rng, given)
