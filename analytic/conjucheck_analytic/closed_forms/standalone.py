"""The closed form of a built-in problem that belongs to no family, and that `derive` cannot solve."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, softmax

from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional, Stacked
from conjucheck_analytic.distributions.compound import FiniteMixture
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array


def four_modes(
    y: ArrayLike, *, offsets: ArrayLike, sigma: ArrayLike, weights: ArrayLike, scale: float
) -> Solution:
    """A Gaussian prior under a likelihood that is a mixture. Each component has its own conjugate update.

    x[i]  ~ Normal(0, sd scale)
    y     ~ Σ_k weights[k] * Normal(x + offsets[k], sd sigma[k])
    x | y ~ Σ_k shares[k] * Normal(means[k], sd sds[k])

    A share is in proportion to weights[k] * Normal(y | offsets[k], variance scale² + sigma[k]²).
    """
    readings, noise = np.subtract(y, offsets), np.square(sigma)[:, None]
    log_masses = np.log(weights) + Normal(0, np.sqrt(scale**2 + noise)).logpdf(readings).sum(axis=1)
    shrinkage = np.broadcast_to(scale**2 / (scale**2 + noise), readings.shape)
    shares, means, sds = softmax(log_masses), shrinkage * readings, np.sqrt(shrinkage * noise)
    names = tuple(f"x{i}" for i in range(readings.shape[1]))
    entries = {
        name: Conditional(partial(_next_entry, shares, means, sds), parents=names[:i])
        for i, name in enumerate(names)
    }
    marginal = FiniteMixture([np.full(len(names), share) for share in shares], list(map(Normal, means, sds)))
    return Solution(
        parameters={"shares": shares, "means": means, "sds": sds[:, 0]},
        net=BayesNet.of(x=Stacked(BayesNet(entries), names)),
        marginals={"x": marginal},
        predictive=None,
        mode=None,
        log_evidence=logsumexp(log_masses),
        formula="x ~ Σ_k shares[k]·Normal(means[k], sd=sds[k])",
        responses=np.atleast_2d(y),
    )


def _next_entry(shares: Array, means: Array, sds: Array, /, **earlier: Array) -> FiniteMixture:
    """The earlier entries tell which component it is, and nothing else."""
    logs, place = np.log(shares), len(earlier)
    for i in range(place):
        logs = logs + Normal(means[:, i], sds[:, i]).logpdf(earlier[f"x{i}"][:, None])
    return FiniteMixture(list(softmax(logs, axis=-1).T), list(map(Normal, means[:, place], sds[:, place])))
