"""A Gaussian prior on the weights of a linear regression. X is used as given: an intercept is a column."""

import numpy as np
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional
from conjucheck_analytic.distributions.continuous import Gamma, Normal, StudentT
from conjucheck_analytic.distributions.gaussian import MultivariateNormal
from conjucheck_analytic.numerics.evidence import gamma_evidence
from conjucheck_analytic.numerics.exact import centred
from conjucheck_analytic.numerics.least_squares import least_squares
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_analytic.numerics.text import numbers, written
from conjucheck_analytic.solution.observed import Observed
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

    `predictive(X=rows)` is Normal(x · m_N, variance=sigma² + xᵀ precision_N⁻¹ x) at each row x.
    """
    labels, m, precision = check.by_column(X, m=m, precision=precision)
    X, y = check.design(X, y)
    sigma = check.positive("sigma", sigma)
    m, precision = check.gaussian_prior(m, precision, X.shape[1])
    check.identified(X, precision, labels)

    n, size = X.shape
    fit = least_squares(X, y, sigma, m, precision)  # |y − X w|² / sigma² + (w − m)ᵀ precision (w − m)

    precision_n = precision + X.T @ X / sigma**2
    m_n = fit.minimiser  # precision_N⁻¹ (precision m + Xᵀy / sigma²), with no inverse formed

    evidence = None
    if fit.log_occam is not None:
        evidence = fit.log_occam - n * (LOG_2PI / 2 + np.log(sigma)) - fit.minimum / 2

    def predictive(X: ArrayLike) -> Normal:
        fitted, variance = fit.at(check.new_rows(X, size, labels))
        return centred(Normal, fitted, np.sqrt(sigma**2 + variance))

    return Solution(
        parameters={
            "m": m_n.parameter(labels),
            "precision": check.carried(precision_n, labels, root=fit.root),
        },
        net=BayesNet.of(w=centred(MultivariateNormal, m_n, fit.root)),
        marginals={"w": centred(Normal, m_n, fit.spread)},
        predictive=predictive,
        mode={"w": m_n.rounded},
        log_evidence=evidence,
        formula=f"w ~ {written('Normal', m=m_n.rounded, precision=precision_n)}",
        observed=Observed(y, lambda w: Normal(w @ X.T, sigma).logpdf(y), X),
        labels={"w": labels},
    )


def regression_normal_gamma(
    X: ArrayLike, y: ArrayLike, *, m: ArrayLike = 0.0, precision: ArrayLike, a: float, b: float
) -> Solution:
    """A linear regression whose noise has an unknown precision.

    lam        ~ Gamma(a, b)
    w | lam    ~ Normal(m, precision=lam * precision)
    y[n]       ~ Normal(X[n] · w, precision=lam)
    lam, w | y ~ NormalGamma(m_N, precision_N, a_N, b_N)

    precision_N = precision + XᵀX
    m_N         = precision_N⁻¹ (precision m + Xᵀy)
    a_N         = a + N/2
    b_N         = b + (|y − X m_N|² + (m_N − m)ᵀ precision (m_N − m)) / 2

    `predictive(X=rows)` is t(2 a_N, x · m_N, (1 + xᵀ precision_N⁻¹ x) * b_N / a_N) at each row x.
    """
    labels, m, precision = check.by_column(X, m=m, precision=precision)
    X, y = check.design(X, y)
    m, precision = check.gaussian_prior(m, precision, X.shape[1])
    check.identified(X, precision, labels)
    a, b = check.regression_noise_prior(X, y, m, precision, a, b)

    n, size = X.shape
    fit = least_squares(X, y, 1.0, m, precision)  # |y − X w|² + (w − m)ᵀ precision (w − m)

    precision_n = precision + X.T @ X
    m_n = fit.minimiser  # precision_N⁻¹ (precision m + Xᵀy), with no inverse formed
    a_n = a + n / 2
    b_n = b + fit.minimum / 2

    evidence = None
    if fit.log_occam is not None:
        evidence = gamma_evidence(a, b, n / 2, fit.minimum / 2, fit.log_occam - n / 2 * LOG_2PI)

    def predictive(X: ArrayLike) -> StudentT:
        fitted, variance = fit.at(check.new_rows(X, size, labels))
        return centred(StudentT, fitted, np.sqrt(b_n / a_n * (1 + variance)), 2 * a_n)

    lam = Gamma(a_n, b_n)
    w = Conditional(
        lambda lam: centred(MultivariateNormal, m_n, fit.root, weight=lam[:, None]), (len(fit.root),)
    )
    power = a_n - 1 + size / 2
    return Solution(
        parameters={
            "m": m_n.parameter(labels),
            "precision": check.carried(precision_n, labels, root=fit.root),
            "a": a_n,
            "b": b_n,
        },
        net=BayesNet.of(lam=lam, w=w),
        marginals={"lam": lam, "w": centred(StudentT, m_n, np.sqrt(b_n / a_n) * fit.spread, 2 * a_n)},
        predictive=predictive,
        mode={"lam": power / b_n, "w": m_n.rounded} if power > 0 else None,
        log_evidence=evidence,
        formula=f"lam ~ {written('Gamma', a=a_n, b=b_n)}\n"
        f"w | lam ~ {written('Normal', m=m_n.rounded, precision=f'{numbers(precision_n)}·lam')}",
        observed=Observed(y, lambda lam, w: Normal(w @ X.T, lam[:, None] ** -0.5).logpdf(y), X),
        labels={"w": labels},
    )
