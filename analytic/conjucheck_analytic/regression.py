"""A Gaussian prior on the weights of a linear regression. X is used as given: an intercept is a column."""

import numpy as np
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_analytic.distributions.continuous import Gamma, Normal, StudentT
from conjucheck_analytic.factors import GaussianFactor, ScalarFactor
from conjucheck_analytic.factors.chain import Chain
from conjucheck_analytic.numerics.least_squares import least_squares
from conjucheck_analytic.numerics.new_rows import new_rows
from conjucheck_analytic.numerics.normalisers import gamma_evidence
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_analytic.numerics.text import numbers, written
from conjucheck_analytic.solution.solution import Solution

__all__ = ["linear_regression", "regression_normal_gamma"]


def linear_regression(
    X: ArrayLike, y: ArrayLike, *, sigma: float, m: ArrayLike = 0.0, precision: ArrayLike
) -> Solution:
    """A linear regression whose noise has a known standard deviation.

    w     ~ Normal(m, precision)
    y[n]  ~ Normal(X[n] · w, sd=sigma)
    w | y ~ Normal(m_N, precision_N)

    precision_N = precision + XᵀX / sigma²
    m_N         = precision_N⁻¹ (precision m + Xᵀy / sigma²)
    """
    labels = check.column_labels(X)
    X, y = check.design(X, y)
    sigma = check.positive("sigma", sigma)
    m, precision = check.gaussian_prior(m, precision, X.shape[1])
    check.identified(X, precision, labels)

    n, size = X.shape
    precision_n = precision + X.T @ X / sigma**2
    fit = least_squares(X, y, sigma, m, precision)

    evidence = None
    if fit.log_occam is not None:
        evidence = fit.log_occam - n * (LOG_2PI / 2 + np.log(sigma)) - fit.misfit / 2

    def predictive(X: ArrayLike) -> Normal:
        fitted, rest, variance = fit.at(new_rows(X, size, labels))
        return Normal(fitted, np.sqrt(sigma**2 + variance), rest=rest)

    return Solution(
        parameters={"m": fit.mean, "precision": precision_n},
        chain=Chain({"w": GaussianFactor(fit.mean, fit.root, rest=fit.rest)}),
        marginals={"w": Normal(fit.mean, fit.spread, rest=fit.rest)},
        predictive=predictive,
        mode={"w": fit.mean},
        log_evidence=evidence,
        formula=f"w ~ {written('Normal', m=fit.mean, precision=precision_n)}",
        responses=y,
        labels={"w": labels},
    )


def regression_normal_gamma(
    X: ArrayLike, y: ArrayLike, *, m: ArrayLike = 0.0, precision: ArrayLike, a: float, b: float
) -> Solution:
    """A linear regression whose noise has an unknown precision.

    lam        ~ Gamma(a, b)
    w | lam    ~ Normal(m, precision=lam * precision)
    y[n]       ~ Normal(X[n] · w, precision=lam)
    lam, w | y ~ NormalGamma(m_N, precision + XᵀX, a + N/2, b_N)

    m_N = (precision + XᵀX)⁻¹ (precision m + Xᵀy)
    b_N = b + (|y − X m_N|² + (m_N − m)ᵀ precision (m_N − m)) / 2
    """
    labels = check.column_labels(X)
    X, y = check.design(X, y)
    m, precision = check.gaussian_prior(m, precision, X.shape[1])
    check.identified(X, precision, labels)
    a, b = check.regression_noise_prior(X, y, m, precision, a, b)

    n, size = X.shape
    precision_n = precision + X.T @ X
    fit = least_squares(X, y, 1.0, m, precision)
    a_n, b_n = a + n / 2, b + fit.misfit / 2

    evidence = None
    if fit.log_occam is not None:
        evidence = gamma_evidence(a, b, n / 2, fit.misfit / 2, fit.log_occam - n / 2 * LOG_2PI)

    def predictive(X: ArrayLike) -> StudentT:
        fitted, rest, variance = fit.at(new_rows(X, size, labels))
        return StudentT(fitted, np.sqrt(b_n / a_n * (1 + variance)), 2 * a_n, rest=rest)

    lam = Gamma(a_n, b_n)
    w = GaussianFactor(fit.mean, fit.root, weight=lambda given: given["lam"], rest=fit.rest)
    power = a_n - 1 + size / 2
    return Solution(
        parameters={"m": fit.mean, "precision": precision_n, "a": a_n, "b": b_n},
        chain=Chain({"lam": ScalarFactor(lam), "w": w}),
        marginals={
            "lam": lam,
            "w": StudentT(fit.mean, np.sqrt(b_n / a_n) * fit.spread, 2 * a_n, rest=fit.rest),
        },
        predictive=predictive,
        mode={"lam": power / b_n, "w": fit.mean} if power > 0 else None,
        log_evidence=evidence,
        formula=f"lam ~ {written('Gamma', a=a_n, b=b_n)}\n"
        f"w | lam ~ {written('Normal', m=fit.mean, precision=f'{numbers(precision_n)}·lam')}",
        responses=y,
        labels={"w": labels},
    )
