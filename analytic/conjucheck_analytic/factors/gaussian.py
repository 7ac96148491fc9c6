"""A Gaussian vector, held as a triangular root of its precision."""

from collections.abc import Callable
from typing import Any

import numpy as np

from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.factors.chain import Points
from conjucheck_analytic.numerics.linear_algebra import cholesky, inverse_triangle, log_determinant
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_arguments import Array

Conditional = Callable[[Points], Array]


class GaussianFactor:
    """N(mean + rest, (weight · rootᵀ root)⁻¹), where `root` is triangular, upper or lower.

    `mean` and `root` may be functions of `given` that return (n, D) and (n, D, D); `size` is D, needed if
    `mean` is one. `weight` is a function that returns (n,). `rest` is what rounding took from `mean`.
    """

    discrete = False

    def __init__(
        self,
        mean: Array | Conditional,
        root: Array | Conditional,
        *,
        weight: Conditional | None = None,
        rest: Any = 0.0,
        size: int = 0,
    ) -> None:
        self.mean, self.root, self.weight, self.rest = mean, root, weight, rest
        self.shape: tuple[int, ...] = (size if callable(mean) else np.shape(mean)[-1],)

    @classmethod
    def from_covariance(cls, mean: Array, covariance: Array) -> "GaussianFactor":
        return cls(mean, inverse_triangle(cholesky(covariance)))

    @property
    def entries(self) -> list[tuple[int, ...]]:
        return list(np.ndindex(self.shape))

    def marginal(self) -> Normal:
        """Entry by entry, for a factor that depends on nothing."""
        mean, root, _ = self._at({})
        return Normal(mean, np.linalg.norm(inverse_triangle(root), axis=1), rest=self.rest)

    def _at(self, given: Points) -> tuple[Array, Array, Array]:
        mean, root = (part(given) if callable(part) else part for part in (self.mean, self.root))
        return mean, root, np.sqrt(self.weight(given))[:, None] if self.weight else np.ones((1, 1))

    def _whiten(self, values: Array, given: Points) -> tuple[Array, Array]:
        """The scores, and the log of the Jacobian."""
        mean, root, stretch = self._at(given)
        centred = values - mean
        centred -= self.rest
        z = centred @ root.T if root.ndim == 2 else np.einsum("...ij,...j->...i", root, centred)
        z *= stretch
        return z, log_determinant(root) + self.shape[0] * np.log(stretch[:, 0])

    def logpdf(self, values: Array, given: Points) -> Array:
        with np.errstate(all="ignore"):
            z, jacobian = self._whiten(values, given)
            density = jacobian - (np.sum(z**2, axis=1) + self.shape[0] * LOG_2PI) / 2
        return np.where(np.isnan(density), -np.inf, density)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        mean, root, stretch = self._at(given)
        z = rng.standard_normal((n, *self.shape)) / stretch
        step = np.linalg.solve(root, z.T).T if root.ndim == 2 else np.linalg.solve(root, z[..., None])[..., 0]
        return mean + (self.rest + step)

    def scores(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        with np.errstate(all="ignore"):
            z, _ = self._whiten(values, given)
        z[np.isinf(z)] = np.nan
        return z
