"""A variable with one of the distributions, or with one for each point of its parents."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from conjucheck_analytic.distributions.bayes_net import Conditional, FunctionOfParents, Points
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.distributions.frozen import as_scalar
from conjucheck_analytic.distributions.multivariate import Multivariate
from conjucheck_arguments import Array

MOST_INVERTED = 8
"""A table of quantiles is worth its cost for no more entries than this."""


class ScalarFactor(Conditional):
    """Wraps a distribution, ours or SciPy's, or a function of the parents that returns one.

    A function is called once for a batch, and its parameters must broadcast against (n, *shape). As it
    cannot be looked into, `shape` and `discrete` describe it. Otherwise the distribution tells both,
    though `shape` may repeat it over more entries.
    """

    def __init__(
        self,
        distribution: Any,
        shape: tuple[int, ...] | None = None,
        discrete: bool = False,
        parents: Iterable[str] = (),
    ) -> None:
        self.distribution, self._given = distribution, FunctionOfParents(distribution, parents)
        self.parents = self._given.parents
        fixed = self._fixed = _ours(distribution) if self._given.fixed else None
        self.shape = (fixed.shape if fixed else ()) if shape is None else shape
        self.discrete = fixed.discrete if fixed else discrete

    def at(self, given: Points) -> Any:
        with np.errstate(all="ignore"):
            return self._fixed or _ours(self._given(given))

    def logpdf(self, values: Array, given: Points) -> Array:
        with np.errstate(all="ignore"):
            terms = self.at(given).logpdf(values)
            total = np.sum(terms, axis=tuple(range(1, np.ndim(terms))))
        return np.where(np.isnan(total), -np.inf, total)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return np.asarray(self.at(given).draws((n, *self.shape), rng), dtype=np.float64)

    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        return self.at(given).to_normal(np.asarray(values, dtype=np.float64), rng)

    def from_normal(self, z: Array, rng: np.random.Generator, given: Points) -> Array:
        distribution = self.at(given)
        tabulated = (
            not (self.parents or isinstance(distribution, Multivariate)) and z.shape[1] <= MOST_INVERTED
        )
        if tabulated or isinstance(distribution, Normal):
            return distribution.from_normal(z.reshape(len(z), *self.shape))
        return super().from_normal(z, rng, given)


def _ours(distribution: Any) -> Any:
    return distribution if isinstance(distribution, Multivariate) else as_scalar(distribution)
