"""A Gaussian mean under a prior that peaks at zero: what `lp_mean` and `horseshoe_mean` share.

p(mu | x) ∝ prior(mu) · exp(−N · (mu − mean(x))² / (2 · sigma²))
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.distributions.integrated import Integrated
from conjucheck_arguments import Array

_TRUSTED_DEPTH = 25.0
"""So far below its peak, a mixture over the nodes of a table still has the digits of its log density."""


@dataclass(frozen=True)
class MeanLikelihood:
    """The data, reduced to its size, its mean, and the log likelihood where mu is that mean."""

    n: int
    mean: float
    sigma: float
    log_peak: float

    @classmethod
    def of(cls, x: Array, sigma: float) -> "MeanLikelihood":
        mean = x.mean() if len(x) else 0.0
        return cls(len(x), mean, sigma, np.sum(Normal(mean, sigma).logpdf(x)))

    @property
    def precision(self) -> float:
        return self.n / self.sigma**2

    def adding(self, y: float) -> "MeanLikelihood":
        gap, n = y - self.mean, self.n + 1
        log_peak = self.log_peak + Normal(0.0, self.sigma).logpdf(gap * np.sqrt(self.n / n))
        return MeanLikelihood(n, self.mean + gap / n, self.sigma, log_peak)


@dataclass(frozen=True)
class Shrinkage:
    """The posterior and the predictive. `landmarks` gives any peaks and kinks but 0 and the data's mean."""

    sample: MeanLikelihood
    log_prior: Callable[[Array], Array]
    scale: float
    landmarks: Callable[[MeanLikelihood], list[float]] = lambda sample: []

    @cached_property
    def posterior(self) -> Integrated:
        sample = self.sample
        return Integrated(
            lambda mu: self.log_prior(mu) - sample.precision * (mu - sample.mean) ** 2 / 2,
            [0.0, sample.mean, *self.landmarks(sample)],
            1 / max(np.sqrt(sample.precision), 1 / self.scale),
        )

    def _ratio_of_evidences(self, values: Array) -> Array:
        bare = replace(self.sample, log_peak=0.0)
        updated = (replace(self, sample=bare.adding(y)) for y in values)
        return (
            np.array([u.sample.log_peak + u.posterior.table.log_mass for u in updated])
            - self.posterior.table.log_mass
        )

    def predictive(self, mixture: Callable[[Array], Array] | None) -> Integrated:
        """`mixture` is the log density as a sum over quadrature nodes: quick, but short of the far tails."""
        breaks, sigma = self.posterior.breaks, self.sample.sigma
        if mixture is None:
            return Integrated(self._ratio_of_evidences, breaks, sigma, normalised=self._ratio_of_evidences)
        floor = mixture(np.array(breaks)).max() - _TRUSTED_DEPTH

        def log_density(y: Array) -> Array:
            result = mixture(y)
            result[result < floor] = self._ratio_of_evidences(y[result < floor])
            return result

        return Integrated(mixture, breaks, sigma, normalised=log_density)
