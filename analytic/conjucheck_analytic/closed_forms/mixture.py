"""A mixture of two normals. Given their means, each point's component sums out on its own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.layered.outer import Continuous
from conjucheck_analytic.layered.posterior import Layered
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array, families

__all__ = ["normal_mixture"]


def normal_mixture(
    x: ArrayLike, *, sigma: float, weight: float, m: float = 0.0, precision: float
) -> Solution:
    """Two clusters of unknown means. They can swap places, so the posterior often has two modes.

    mu[0], mu[1] ~ Normal(m, precision)
    x[n]         ~ weight * Normal(mu[0], sd=sigma) + (1 − weight) * Normal(mu[1], sd=sigma)
    mu | x       ~ by quadrature

    The means are not ordered. The predictive is one more point. The time grows with the number of points.
    """
    x, sigma, weight, m, precision = families.normal_mixture(x, sigma, weight, m, precision)

    def observation(given: Points) -> TwoNormals:
        return TwoNormals(given["mu"][:, 0], given["mu"][:, 1], sigma, weight)

    def log_likelihood(mu: Array) -> Array:
        return observation({"mu": mu}).logpdf(x[:, None]).T

    def log_joint(given: Points) -> Array:
        log_prior = Normal(m, precision**-0.5).logpdf(given["mu"]).sum(axis=1)
        return log_prior + log_likelihood(given["mu"]).sum(axis=1)

    hints = {"mu": _split_means(x, sigma**2 * precision, m)}
    posterior = Layered({"mu": Continuous(shape=(2,))}, log_joint, hints=hints, cost=400 * (len(x) + 20))
    return posterior.solution(
        formula="p(mu) ∝ prior(mu)·Π (weight·Normal(x[n] | mu[0]) + (1 − weight)·Normal(x[n] | mu[1]))",
        observed=Observed(x, log_likelihood),
        predictive=lambda: posterior.mixture(observation),
    )


def _split_means(x: Array, kappa: float, m: float) -> Array:
    """Each mode gives one mean the points below some cut, and the other the rest. Wide gaps come first."""
    ordered, n = np.sort(x), len(x)
    widest = 1 + np.argsort(-np.diff(ordered))[:8]
    cuts = np.r_[widest, 0, n, np.linspace(0, n, min(n, 32)).astype(int)]
    below = np.r_[0, np.cumsum(ordered - m)]
    means = m + np.c_[below[cuts] / (kappa + cuts), (below[n] - below[cuts]) / (kappa + n - cuts)]
    return np.c_[means, means[:, ::-1]].reshape(-1, 2)


@dataclass(frozen=True, eq=False, repr=False)
class TwoNormals(Scalar):
    """Normal(first, sigma) with chance `weight`, and otherwise Normal(second, sigma)."""

    first: Any
    second: Any
    sigma: Any
    weight: Any

    def support(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    def _logpdf(self, x: Array) -> Any:
        first, second = (Normal(mean, self.sigma)._logpdf(x) for mean in (self.first, self.second))
        return np.logaddexp(np.log(self.weight) + first, np.log1p(-self.weight) + second)

    def _tail(self, x: Array, upper: bool) -> Any:
        first, second = (Normal(mean, self.sigma)._tail(x, upper) for mean in (self.first, self.second))
        return self.weight * first + (1 - self.weight) * second

    def _moments(self) -> tuple[Any, Any]:
        gap = self.first - self.second
        return self.second + self.weight * gap, self.sigma**2 + self.weight * (1 - self.weight) * gap**2

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return rng.normal(np.where(rng.random(size) < self.weight, self.first, self.second), self.sigma)
