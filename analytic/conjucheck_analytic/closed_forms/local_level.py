"""A random walk seen through noise, by the Kalman filter and smoother. The cost is linear in its length."""

import numpy as np
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_analytic.distributions.bayes_net import BayesNet
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.distributions.gaussian import MultivariateNormal
from conjucheck_analytic.numerics.banded import Band
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import families

__all__ = ["local_level"]


def local_level(y: ArrayLike, *, sigma: float, step: float, m: float = 0.0, precision: float) -> Solution:
    """A level that drifts, measured at equal intervals.

    level[0] ~ Normal(m, precision)
    level[t] ~ Normal(level[t − 1], sd=step)
    y[t]     ~ Normal(level[t], sd=sigma)

    level[t] | y[0], …, y[t]   ~ Normal(f[t], variance=C[t])
    level[t] | level[t + 1], y ~ Normal(f[t] + B[t] * (level[t + 1] − f[t]), variance=B[t] * step²)

    P[t] = 1 / (C[t − 1] + step²), starting from precision
    C[t] = 1 / (P[t] + 1 / sigma²)
    f[t] = C[t] * (P[t] * f[t − 1] + y[t] / sigma²), starting from m
    B[t] = C[t] / (C[t] + step²)

    This is a Kalman smoother, linear in the length; no time may be missing. `precision=0` is a flat prior.
    `predictive(ahead=1)` is a later observation.
    """
    labels, y, sigma, step, m, precision = families.local_level(y, sigma, step, m, precision)

    # Levels are measured from the first observation, so that data far from zero keeps its digits.
    start, heights = m - y[0], y - y[0]
    f, C = np.empty((2, len(y)))
    for t, height in enumerate(heights):
        P, previous = (1 / (C[t - 1] + step**2), f[t - 1]) if t else (precision, start)
        C[t] = 1 / (P + 1 / sigma**2)
        f[t] = C[t] * (P * previous + height / sigma**2)

    evidence = None
    if precision > 0:
        forecasts = Normal(np.r_[start, f[:-1]], np.sqrt(np.r_[1 / precision, C[:-1] + step**2] + sigma**2))
        evidence = forecasts.logpdf(heights).sum()

    B = C[:-1] / (C[:-1] + step**2)
    # Row t is level[t] − B[t] * level[t + 1], which is independent of the later levels.
    backwards = np.c_[np.ones(len(y)), np.r_[-B, 0]]
    smoothed = Band(backwards).solve(np.c_[f * np.r_[1 - B, 1]])[:, 0]
    level = MultivariateNormal(y[0] + smoothed, Band(backwards / np.sqrt(np.c_[np.r_[B * step**2, C[-1]]])))

    def predictive(ahead: int = 1) -> Normal:
        """The observation that many steps after the last."""
        drift = check.whole_number("ahead", ahead, 1) * step**2
        return Normal(level.loc[-1], np.sqrt(C[-1] + drift + sigma**2))

    return Solution(
        parameters={},
        net=BayesNet.of(level=level),
        marginals={"level": level.marginal()},
        predictive=predictive,
        mode={"level": level.loc},
        log_evidence=evidence,
        formula="level ~ Normal with a tridiagonal precision, by the Kalman filter and smoother",
        observed=Observed(y, lambda level: Normal(level, sigma).logpdf(y)),
        labels={"level": labels},
    )
