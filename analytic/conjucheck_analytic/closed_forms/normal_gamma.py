"""A NormalGamma prior on the mean and the precision of Gaussian data."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional
from conjucheck_analytic.distributions.continuous import Gamma, Normal, StudentT
from conjucheck_analytic.distributions.heavy_tailed import Exponentiated
from conjucheck_analytic.numerics.evidence import gamma_evidence
from conjucheck_analytic.numerics.exact import Exact, centred, exact, exact_log, finite, mean_and_deviations
from conjucheck_analytic.numerics.special import LOG_2PI, log_ratio
from conjucheck_analytic.numerics.text import numbers, written
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array

__all__ = ["lognormal_gamma", "normal_gamma"]


def normal_gamma(x: ArrayLike, *, m: float, kappa: float, a: float, b: float) -> Solution:
    """Gaussian data of unknown mean and precision.

    lam         ~ Gamma(a, b)
    mu | lam    ~ Normal(m, precision=kappa * lam)
    x[n]        ~ Normal(mu, precision=lam)
    lam, mu | x ~ NormalGamma(m_N, kappa_N, a_N, b_N)

    m_N     = (kappa * m + N * mean(x)) / (kappa + N)
    kappa_N = kappa + N
    a_N     = a + N/2
    b_N     = b + sum((x − mean(x))²)/2 + kappa * N * (mean(x) − m)² / (2 * (kappa + N))

    The predictive is t(2 a_N, m_N, (1 + 1 / kappa_N) * b_N / a_N).
    """
    x = check.observations("x", x)
    prior = check.normal_gamma_prior(x, m, kappa, a, b)
    return _update(x, *mean_and_deviations(x), *map(exact, prior))


def _update(
    x: Array, mean: Exact, deviations: Array, m: Any, kappa: Any, a: Any, b: Any, *, of_logs: bool = False
) -> Solution:
    n, scatter = len(x), finite("b", deviations @ deviations)

    m_n = (kappa * m + n * mean) / (kappa + n)
    kappa_n = kappa + n
    a_n = a + n / 2
    b_n = b + scatter / 2 + kappa * n * (mean - m) ** 2 / (2 * (kappa + n))

    kappa, a, b, gain, kappa_n, a_n, b_n = map(float, (kappa, a, b, b_n - b, kappa_n, a_n, b_n))
    evidence = None
    if kappa > 0:
        log_jacobian = -n * float(mean) if of_logs else 0.0
        evidence = gamma_evidence(a, b, n / 2, gain, log_jacobian - (n * LOG_2PI + np.log1p(n / kappa)) / 2)

    def student(centre: Exact, share: float) -> StudentT:
        return centred(StudentT, centre, np.sqrt(b_n / a_n * share), 2 * a_n)

    def predictive() -> StudentT | Exponentiated:
        if not of_logs:
            return student(m_n, 1 + 1 / kappa_n)
        unit = float(np.exp(np.clip(float(m_n), -700, 700)))
        return Exponentiated(student(m_n - exact_log(unit), 1 + 1 / kappa_n), unit)

    def log_likelihood(lam: Array, mu: Array) -> Array:
        normal = Normal(mu[:, None], lam[:, None] ** -0.5)
        return (Exponentiated(normal, 1.0) if of_logs else normal).logpdf(x)

    lam = Gamma(a_n, b_n)
    mu = Conditional(lambda lam: centred(Normal, m_n, kappa_n**-0.5 / np.sqrt(lam)))
    return Solution(
        parameters={"m": m_n.parameter(), "kappa": kappa_n, "a": a_n, "b": b_n},
        net=BayesNet.of(lam=lam, mu=mu),
        marginals={"lam": lam, "mu": student(m_n, 1 / kappa_n)},
        predictive=predictive,
        mode={"lam": (a_n - 0.5) / b_n, "mu": float(m_n)} if a_n > 0.5 else None,
        log_evidence=evidence,
        formula=f"lam ~ {written('Gamma', a=a_n, b=b_n)}\n"
        f"mu | lam ~ {written('Normal', m=float(m_n), precision=f'{numbers(kappa_n)}·lam')}",
        observed=Observed(x, log_likelihood),
    )


def lognormal_gamma(x: ArrayLike, *, m: float, kappa: float, a: float, b: float) -> Solution:
    """Positive data whose logarithm is Gaussian, of unknown mean and precision.

    lam         ~ Gamma(a, b)
    mu | lam    ~ Normal(m, precision=kappa * lam)
    log(x[n])   ~ Normal(mu, precision=lam)
    lam, mu | x ~ NormalGamma, updated with log(x)

    The predictive is the exponential of `normal_gamma`'s, and has no finite mean. The evidence is the density
    of x, not of log(x).
    """
    x = check.positive_observations("x", x)
    prior = check.normal_gamma_prior(np.log(x), m, kappa, a, b)

    # Logs of ratios to one observation keep the spread of data that is far from zero.
    unit = float(x[0]) if len(x) else 1.0
    mean, deviations = mean_and_deviations(log_ratio(x, unit))
    return _update(x, mean + exact_log(unit), deviations, *map(exact, prior), of_logs=True)
