"""A second estimate of an integral, which starts from the prior: a sequential Monte Carlo sampler.

Particles pass through the densities q^(1 − β) · f^β as β rises from 0 to 1. Here q is a product of Cauchy
densities that is fitted to prior draws, on the line. The estimate is all but unbiased, so by Markov's
inequality it seldom exceeds the truth by much, however few the particles.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from conjucheck_analytic.quadrature.integrand import Integrand
from conjucheck_arguments import Array

_STAGES = 16
_RISES = 2.0 ** np.arange(0, -60, -0.5)
"""The steps of β that are tried, as shares of what is left."""


@np.errstate(all="ignore")
def temper(integrand: Integrand, draws: Array, budget: int, rng: np.random.Generator) -> tuple[Array, float]:
    """The last particles and the log of the estimate, from about `budget` values of the density."""
    first, centre, third = np.quantile(draws, [0.25, 0.5, 0.75], axis=0)
    scale, count = np.where(third > first, (third - first) / 2, 1), budget // _STAGES

    def logs_at(t: Array) -> Array:
        """Two columns: log q, and log f − log q."""
        log_q = -np.sum(np.log(np.pi * scale) + np.log1p(((t - centre) / scale) ** 2), axis=1)
        return np.c_[log_q, np.fmax(integrand(t) - log_q, -np.inf)]

    t = centre + scale * rng.standard_cauchy((count, integrand.size))
    logs, beta, log_mass = logs_at(t), 0.0, 0.0
    if not np.isfinite(logs[:, 1]).any():
        return t[:0], -np.inf
    for stage in range(1, _STAGES + 1):
        # The longest step that keeps the weight spread over a third of the particles that have any.
        rises = (1 - beta) * _RISES
        spreads = 1 / np.sum(softmax(np.outer(rises, logs[:, 1]), axis=1) ** 2, axis=1)
        rise = rises[np.argmax(spreads >= spreads[-1] / 3) if stage < _STAGES and beta < 1 else 0]
        beta, log_mass = beta + rise, log_mass + logsumexp(rise * logs[:, 1]) - np.log(count)
        rows = rng.choice(count, count, p=softmax(rise * logs[:, 1])) if rise else np.arange(count)
        t, logs = t[rows], logs[rows]
        # A Metropolis step along the difference of two particles, of any size up to that.
        steps = rng.permutation(t) - rng.permutation(t) + 1e-3 * scale * rng.standard_normal(t.shape)
        tried = t + steps * 10 ** rng.uniform(-1.5, 0.2, (count, 1))
        found = logs_at(tried)
        moves = np.log(rng.random(count)) < (found - logs) @ [1, beta]
        t[moves], logs[moves] = tried[moves], found[moves]
    return np.unique(t, axis=0), log_mass
