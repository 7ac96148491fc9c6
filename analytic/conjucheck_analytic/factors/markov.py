"""A Gaussian vector in which each entry depends on the next alone, so every cost is linear in its length."""

import numpy as np
from scipy.linalg import solve_banded

from conjucheck_analytic.distributions.bayes_net import Conditional, Points
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_arguments import Array


def run_backwards(slopes: Array, terms: Array) -> Array:
    """The u for which u[t] = terms[t] + slopes[t] * u[t + 1], and u[-1] = terms[-1]."""
    return solve_banded((0, 1), np.array([np.r_[0, -slopes], np.ones(len(terms))]), terms, check_finite=False)


class MarkovFactor(Conditional):
    """Measured from the `mean`, entry t is `slopes[t]` times the next, plus Normal noise of `sd[t]`."""

    def __init__(self, mean: Array, slopes: Array, sd: Array) -> None:
        self.mean, self.slopes, self.sd, self.shape = mean, slopes, sd, mean.shape

    def marginal(self) -> Normal:
        return Normal(self.mean, np.sqrt(run_backwards(self.slopes**2, self.sd**2)))

    @np.errstate(all="ignore")
    def _whiten(self, values: Array) -> Array:
        noise = values - self.mean
        noise[:, :-1] -= self.slopes * noise[:, 1:]
        return np.where(np.isfinite(noise), noise / self.sd, np.nan)

    def logpdf(self, values: Array, given: Points) -> Array:
        density = -np.sum(self._whiten(values) ** 2 + LOG_2PI, axis=1) / 2 - np.log(self.sd).sum()
        return np.where(np.isnan(density), -np.inf, density)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return self.from_normal(rng.standard_normal((n, *self.shape)), rng, given)

    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        return self._whiten(values)

    def from_normal(self, z: Array, rng: np.random.Generator, given: Points) -> Array:
        return self.mean + run_backwards(self.slopes, (z * self.sd).T).T
