"""A variable whose entries are independent, each with a scalar distribution."""

from typing import Any

import numpy as np

from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.distributions.scores import is_discrete, normal_scores
from conjucheck_analytic.factors.chain import Points
from conjucheck_arguments import Array


class ScalarFactor:
    """Wraps a frozen SciPy-like distribution, or a function of `given` that returns one.

    A function is called once for a batch, and its parameters must broadcast against (n, *shape). As it
    cannot be looked into, `shape` and `discrete` describe it. Otherwise the distribution tells both,
    though `shape` may repeat it over more entries.
    """

    def __init__(
        self, distribution: Any, shape: tuple[int, ...] | None = None, discrete: bool = False
    ) -> None:
        self.distribution = distribution
        self._fixed = hasattr(distribution, "cdf")
        self._own_shape = np.shape(distribution.cdf(0.0)) if self._fixed else ()
        self.shape = self._own_shape if shape is None else shape
        self.discrete = is_discrete(distribution) if self._fixed else discrete

    @property
    def entries(self) -> list[tuple[int, ...]]:
        return list(np.ndindex(self.shape))

    def _at(self, given: Points) -> Any:
        with np.errstate(all="ignore"):
            return self.distribution if self._fixed else self.distribution(given)

    def logpdf(self, values: Array, given: Points) -> Array:
        distribution = self._at(given)
        with np.errstate(all="ignore"):
            terms = distribution.logpmf(values) if self.discrete else distribution.logpdf(values)
            total = np.sum(terms, axis=tuple(range(1, np.ndim(terms))))
        return np.where(np.isnan(total), -np.inf, total)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return np.asarray(self._at(given).rvs(size=(n, *self.shape), random_state=rng), dtype=np.float64)

    def scores(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        distribution, values = self._at(given), np.asarray(values, dtype=np.float64)
        if isinstance(distribution, Normal):
            with np.errstate(all="ignore"):
                scores = distribution.standardise(values)
            scores = np.where(np.isfinite(scores), scores, np.nan)
        elif self._fixed and isinstance(distribution, Scalar) and self._own_shape == self.shape:
            scores = distribution.scores(values, rng)
        else:
            scores = normal_scores(distribution, values, rng, scalar=self._fixed and not self._own_shape)
        return scores.reshape(len(values), len(self.entries))
