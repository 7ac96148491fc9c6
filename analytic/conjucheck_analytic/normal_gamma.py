"""A NormalGamma prior on the mean and the precision of Gaussian data."""

from collections.abc import Callable
from dataclasses import replace
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_analytic.distributions.continuous import Gamma, Normal, StudentT
from conjucheck_analytic.distributions.heavy_tailed import Exponentiated
from conjucheck_analytic.factors import ScalarFactor
from conjucheck_analytic.factors.chain import Chain
from conjucheck_analytic.numerics.means import centre, exact, rounded, split, weighted_mean
from conjucheck_analytic.numerics.normalisers import gamma_evidence
from conjucheck_analytic.numerics.special import LOG_2PI, log_ratio
from conjucheck_analytic.numerics.text import numbers, written
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array

__all__ = ["lognormal_gamma", "normal_gamma"]


def normal_gamma(x: ArrayLike, *, m: float, kappa: float, a: float, b: float) -> Solution:
    """Gaussian data of unknown mean and precision.

    lam         ~ Gamma(a, b)
    mu | lam    ~ Normal(m, precision=kappa * lam)
    x[n]        ~ Normal(mu, precision=lam)
    lam, mu | x ~ NormalGamma(m_N, kappa + N, a + N/2, b_N)

    m_N = (kappa * m + N * mean(x)) / (kappa + N)
    b_N = b + sum((x − mean(x))²)/2 + kappa * N * (mean(x) − m)² / (2 * (kappa + N))
    """
    x = check.observations("x", x)
    prior = check.normal_gamma_prior(x, m, kappa, a, b)

    mean, deviations = centre(x)
    return _update(x, mean, deviations @ deviations, *prior)


def lognormal_gamma(x: ArrayLike, *, m: float, kappa: float, a: float, b: float) -> Solution:
    """Positive data whose logarithm is Gaussian, of unknown mean and precision.

    lam         ~ Gamma(a, b)
    mu | lam    ~ Normal(m, precision=kappa * lam)
    log(x[n])   ~ Normal(mu, precision=lam)
    lam, mu | x ~ NormalGamma, updated with log(x)
    """
    x = check.positive_observations("x", x)
    prior = check.normal_gamma_prior(np.log(x), m, kappa, a, b)

    # Logs of ratios to one observation keep the spread of data that is far from zero.
    unit = float(x[0]) if len(x) else 1.0
    mean, deviations = centre(log_ratio(x, unit))
    mean += _long_log(unit)
    log_jacobian = -len(x) * rounded(mean)
    return _update(x, mean, deviations @ deviations, *prior, log_jacobian=log_jacobian, undo=_undo_log)


def _long_log(value: float) -> Fraction:
    return Fraction(Decimal(value).ln(Context(prec=40)))


def _undo_log(logs: StudentT) -> Exponentiated:
    unit = float(np.exp(np.clip(logs.loc, -700, 700)))
    loc, rest = split(exact(logs.loc) + exact(logs.rest) - _long_log(unit))
    return Exponentiated(replace(logs, loc=loc, rest=rest), unit)


def _update(
    x: Array,
    mean: Fraction,
    scatter: Any,
    m: float,
    kappa: float,
    a: float,
    b: float,
    log_jacobian: float = 0.0,
    undo: Callable[[StudentT], Any] = lambda predictive: predictive,
) -> Solution:
    """`mean` and `scatter` are of x after any change of variable, which `undo` reverses."""
    n = len(x)
    kappa_n = kappa + n
    m_n, rest = split(weighted_mean(m, kappa, mean, n))
    misfit = scatter + kappa * n / kappa_n * rounded(mean - exact(m)) ** 2
    a_n, b_n = a + n / 2, b + misfit / 2

    evidence = None
    if kappa > 0:
        constant = log_jacobian - (n * LOG_2PI + np.log1p(n / kappa)) / 2
        evidence = gamma_evidence(a, b, n / 2, misfit / 2, constant)

    def student(share: float) -> StudentT:
        return StudentT(m_n, np.sqrt(b_n / a_n * share), 2 * a_n, rest=rest)

    lam = Gamma(a_n, b_n)
    mu = ScalarFactor(lambda given: Normal(m_n, kappa_n**-0.5 / np.sqrt(given["lam"]), rest=rest))
    return Solution(
        parameters={"m": m_n, "kappa": kappa_n, "a": a_n, "b": b_n},
        chain=Chain({"lam": ScalarFactor(lam), "mu": mu}),
        marginals={"lam": lam, "mu": student(1 / kappa_n)},
        predictive=lambda: undo(student(1 + 1 / kappa_n)),
        mode={"lam": (a_n - 0.5) / b_n, "mu": m_n} if a_n > 0.5 else None,
        log_evidence=evidence,
        formula=f"lam ~ {written('Gamma', a=a_n, b=b_n)}\n"
        f"mu | lam ~ {written('Normal', m=m_n, precision=f'{numbers(kappa_n)}·lam')}",
        responses=x,
    )
