"""A Gaussian vector, held as a triangular root of its precision."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from conjucheck_analytic.distributions.bayes_net import Conditional, FunctionOfParents, Points
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.distributions.multivariate import MultivariateNormal
from conjucheck_arguments import Array


class GaussianFactor(Conditional):
    """N(mean + rest, (weight · rootᵀ root)⁻¹), where `root` is triangular, upper or lower.

    `mean`, `root` and `weight` may be functions of the parents that return (n, D), (n, D, D) and (n,).
    `shape` holds the D entries, and is needed if `mean` is one. `rest` is what rounding took from `mean`.
    """

    def __init__(
        self,
        mean: Array | Callable[..., Array],
        root: Array | Callable[..., Array],
        *,
        weight: Callable[..., Array] | None = None,
        rest: Any = 0.0,
        shape: tuple[int, ...] | None = None,
        parents: Iterable[str] = (),
    ) -> None:
        self._rest = rest
        self._parts = [FunctionOfParents(part, parents) for part in (mean, root, weight or 1.0)]
        self.parents = tuple(dict.fromkeys(name for part in self._parts for name in part.parents))
        self.shape = np.shape(mean)[-1:] if shape is None else shape  # type: ignore[arg-type]

    def at(self, given: Points) -> MultivariateNormal:
        with np.errstate(all="ignore"):
            mean, root, weight = (part(given) for part in self._parts)
        return MultivariateNormal(mean, root, self._rest, weight)

    def marginal(self) -> Normal:
        """Entry by entry, for a factor with no parents."""
        return self.at({}).marginal()

    def logpdf(self, values: Array, given: Points) -> Array:
        density = self.at(given).logpdf(values.reshape(-1, len(self.entries)))
        return np.where(np.isnan(density), -np.inf, density)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return self.at(given).rvs(n, rng).reshape(n, *self.shape)

    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        return self.at(given).to_normal(values.reshape(-1, len(self.entries)), rng)

    def from_normal(self, z: Array, rng: np.random.Generator, given: Points) -> Array:
        return self.at(given).from_normal(z).reshape(len(z), *self.shape)
