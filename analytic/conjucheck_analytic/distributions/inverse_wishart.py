"""The distributions of the entries of an inverse Wishart matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logsumexp

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.continuous import Gamma, StudentT
from conjucheck_analytic.distributions.monotone import GammaRoot
from conjucheck_analytic.distributions.natural import LogGamma
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.distributions.tabulated import Entrywise
from conjucheck_arguments import Array


@dataclass(frozen=True, eq=False, repr=False)
class Covariance(Scalar):
    """An entry off the diagonal of an inverse Wishart matrix: a variance times an independent slope.

    The variance is inverse gamma (a, b), and the slope a Student t with 2a + 1 degrees of freedom. Integrals
    over the log of the variance use the trapezoid rule, on steps that resolve both it and the slope.
    """

    a: float
    b: float
    loc: float
    scale: float

    @property
    def _slope(self) -> Scalar:
        return StudentT(self.loc, self.scale, 2 * self.a + 1)

    def support(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    @cached_property
    def _precisions(self) -> tuple[Array, Array]:
        """Nodes for the inverse of the variance, and their log weights."""
        logs = LogGamma(self.a, self.b)
        low, high = max(logs.ppf(1e-17), -600), logs.isf(1e-17)
        step = min(logs.std(), 1, self.scale / (abs(self.loc) + self.scale)) / 4
        nodes = np.arange(low, high, step)
        return np.exp(nodes), logs.logpdf(nodes) + np.log(step)

    def _logpdf(self, x: Array) -> Any:
        nodes, log_weights = self._precisions
        return logsumexp(self._slope.logpdf(x[..., None] * nodes) + np.log(nodes) + log_weights, axis=-1)

    def _tail(self, x: Array, upper: bool) -> Any:
        nodes, log_weights = self._precisions
        return np.minimum(self._slope._probability(x[..., None] * nodes, upper) @ np.exp(log_weights), 1)

    def _moments(self) -> tuple[Any, Any]:
        variance, slope = GammaRoot(self.a, self.b, -1), self._slope
        mean = variance.mean() * self.loc if self.a > 1 else np.nan
        second = variance.var() * (self.loc**2 + slope.var()) + variance.mean() ** 2 * slope.var()
        return mean, second if self.a > 2 else np.inf

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return self._slope.sample(size, rng) / Gamma(self.a, self.b).sample(size, rng)


def inverse_wishart_entries(Psi: Array, nu: float) -> Entrywise:
    size = len(Psi)
    a = (nu - size + 1) / 2
    parts = np.empty(Psi.shape, dtype=object)
    for i in range(size):
        parts[i, i] = GammaRoot(a, Psi[i, i] / 2, -1)
        for j in range(i):
            slope = Psi[i, j] / Psi[i, i]
            scale = np.sqrt((Psi[j, j] / Psi[i, i] - slope**2) / (2 * a + 1))
            parts[i, j] = parts[j, i] = Covariance(a, Psi[i, i] / 2, slope, scale)
    return Entrywise(parts)
