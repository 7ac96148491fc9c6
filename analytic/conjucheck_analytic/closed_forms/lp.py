"""The prior behind the Lᵖ penalty."""

from functools import partial

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy.special import gammaln

import conjucheck_arguments as check
from conjucheck_analytic.closed_forms._shrinkage import MeanLikelihood, Shrinkage
from conjucheck_analytic.distributions.bayes_net import BayesNet
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.numerics.text import numbers
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array

__all__ = ["lp_mean"]


def lp_mean(x: ArrayLike, *, sigma: float, scale: float, p: float) -> Solution:
    """A mean under a generalised normal prior: Laplace at p = 1, and Normal(0, scale / √2) at p = 2.

    p(mu)  ∝ exp(-|mu / scale|^p)
    x[n]   ~ Normal(mu, sigma)
    mu | x ~ by quadrature

    `p` is any positive real. Below 1 there may be two peaks, and the mode is the higher.
    """
    x, sigma = check.observations("x", x), check.positive("sigma", sigma)
    scale, p = check.positive("scale", scale), check.positive("p", p)

    def log_prior(mu: Array) -> Array:
        with np.errstate(over="ignore"):
            return -(np.abs(mu / scale) ** p) - np.log(2 * scale) - gammaln(1 + 1 / p)

    sample = MeanLikelihood.of(x, sigma)
    shrinkage = Shrinkage(sample, log_prior, scale, lambda sample: [_outer_peak(sample, scale, p)])
    posterior, peaks = shrinkage.posterior, np.array([0.0, _outer_peak(sample, scale, p)])
    table = posterior.table
    # With no data the prior's nodes may lie many sigmas apart, too far for a mixture over them.
    mixture = partial(table.log_mixture, lambda y, mu: Normal(mu, sigma).logpdf(y)) if len(x) else None
    return Solution(
        parameters={},
        net=BayesNet.of(mu=posterior),
        marginals={"mu": posterior},
        predictive=lambda: shrinkage.predictive(mixture),
        mode={"mu": peaks[np.argmax(posterior.log_f(peaks)) if p < 1 else 1]},
        log_evidence=sample.log_peak + table.log_mass,
        formula=(
            f"p(mu) ∝ exp(−|mu/{numbers(scale)}|^{numbers(p)} "
            f"− {numbers(sample.precision / 2)}·(mu − {numbers(sample.mean)})²), by quadrature"
        ),
        observed=Observed(x, lambda mu: Normal(mu[:, None], sigma).logpdf(x)),
        error=table.error,
    )


def _outer_peak(sample: MeanLikelihood, scale: float, p: float) -> float:
    """The posterior's peak between 0 and the data's mean, or 0 if there is none."""
    target, stiffness = abs(sample.mean) / scale, sample.precision * scale**2
    if target == 0:
        return 0.0

    def slope(u: float) -> float:
        with np.errstate(over="ignore"):
            return max(stiffness * (target - u) - p * np.float64(u) ** (p - 1), -1e300)

    # Below p = 1 the log density is concave only past this point.
    start = (p * (1 - p) / stiffness) ** (1 / (2 - p)) if p < 1 else 0.0
    if start >= target or slope(start) <= 0:
        return 0.0
    return (
        np.sign(sample.mean) * scale * scipy.optimize.brentq(slope, start, target, xtol=1e-300, maxiter=2_000)
    )
