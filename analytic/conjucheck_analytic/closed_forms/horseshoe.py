"""The horseshoe prior: a spike at zero, and tails that leave large effects alone."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import exp1

import conjucheck_arguments as check
from conjucheck_analytic.closed_forms._shrinkage import MeanLikelihood, Shrinkage
from conjucheck_analytic.distributions.bayes_net import BayesNet
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.distributions.integrated import Integrated
from conjucheck_analytic.numerics.text import numbers
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array

__all__ = ["horseshoe_mean"]


def horseshoe_mean(x: ArrayLike, *, sigma: float, tau: float) -> Solution:
    """A mean that is either nearly zero or large. Its density is unbounded at 0, so it has no mode.

    local         ~ HalfCauchy(1)
    mu            ~ Normal(0, tau * local)
    x[n]          ~ Normal(mu, sigma)
    local | x     ~ by quadrature
    mu | local, x ~ Normal(v * sum(x) / sigma², √v), with 1 / v = N / sigma² + 1 / (tau * local)²

    `logpdf`, `sample` and `summary` cover `mu`, with `local` integrated out; `marginal("local")` gives that
    scale. The twin has both, and `verify` checks their joint density. With no data, the mean is NaN and the
    sd infinite.

    The twin non-centres `mu` only while tau * local is below the data's standard error, which avoids both
    funnels. A `tau` thousands of times below that error, with the data's mean five or more of them from 0,
    gives two distant peaks. NUTS rarely moves between them, so `compare` cannot pass it.
    """
    x, sigma, tau = check.observations("x", x), check.positive("sigma", sigma), check.positive("tau", tau)
    sample = MeanLikelihood.of(x, sigma)

    def given_local(local: Array, noise: float = 0.0) -> Normal:
        variance = 1 / (sample.precision + (tau * local) ** -2.0)
        return Normal(variance * sample.precision * sample.mean, np.sqrt(variance + noise**2))

    def of_log_local(t: Array) -> Array:
        spread = 1 + sample.precision * (tau * np.exp(t)) ** 2
        likelihood = -(sample.precision * sample.mean**2 / spread + np.log(spread)) / 2
        return np.log(2 / np.pi) - np.logaddexp(t, -t) + likelihood

    reach = np.hypot(sample.mean, sigma / np.sqrt(max(sample.n, 1)))
    local = Integrated(of_log_local, [0.0, np.log(reach / tau)], 1.0, ends=(0.0, np.inf))
    shrinkage = Shrinkage(sample, partial(_log_prior, tau), tau)
    mu = shrinkage.posterior
    mixture = partial(local.table.log_mixture, lambda y, t: given_local(np.exp(t), sigma).logpdf(y))
    return Solution(
        parameters={},
        net=BayesNet.of(mu=mu),
        full_net=BayesNet.of(local=local, mu=lambda local: given_local(local)),
        marginals={"mu": mu, "local": local},
        predictive=lambda: shrinkage.predictive(mixture),
        mode=None,
        log_evidence=sample.log_peak + local.table.log_mass,
        formula=(
            f"p(mu) ∝ Horseshoe(mu | tau={numbers(tau)})"
            f"·exp(−{numbers(sample.precision / 2)}·(mu − {numbers(sample.mean)})²), by quadrature"
        ),
        observed=Observed(x, lambda mu: Normal(mu[:, None], sigma).logpdf(x)),
        # The two integrals share no nodes, so their difference is a check on both.
        error=max(local.table.error, abs(local.table.log_mass - mu.table.log_mass)),
    )


def _log_prior(tau: float, mu: Array) -> Array:
    """With the local scale integrated out, the density is exp(u)·E₁(u) / (tau·√(2π³)), u = mu² / 2tau²."""
    u = (mu / tau) ** 2 / 2
    near, far = np.minimum(u, 500.0), np.maximum(u, 500.0)
    series = np.polyval([-120, 24, -6, 2, -1, 1, 0], 1 / far)
    return np.log(np.where(u < 500, np.exp(near) * exp1(near), series) / (tau * np.sqrt(2 * np.pi**3)))
