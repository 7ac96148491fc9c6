"""A Gaussian prior on the mean of Gaussian data whose spread is known. Precisions add."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

import conjucheck_arguments as check
from conjucheck_analytic.distributions.bayes_net import BayesNet
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.distributions.gaussian import MultivariateNormal
from conjucheck_analytic.numerics.evidence import total
from conjucheck_analytic.numerics.exact import centred, exact, mean_and_deviations
from conjucheck_analytic.numerics.least_squares import least_squares
from conjucheck_analytic.numerics.linear_algebra import (
    cholesky,
    inverse_triangle,
    log_determinant,
    triangle_of,
)
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_analytic.numerics.text import written
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution

__all__ = ["multivariate_normal_mean", "normal_mean"]


def normal_mean(x: ArrayLike, *, sigma: float, m: float = 0.0, precision: float) -> Solution:
    """Gaussian data of unknown mean and known standard deviation.

    mu     ~ Normal(m, precision)
    x[n]   ~ Normal(mu, sd=sigma)
    mu | x ~ Normal(m_N, precision_N)

    precision_N = precision + N / sigma²
    m_N         = (precision * m + N / sigma² * mean(x)) / precision_N

    The predictive is Normal(m_N, variance=sigma² + 1 / precision_N).
    """
    x = check.observations("x", x)
    sigma = check.positive("sigma", sigma)
    m, precision = check.mean_prior(x, m, precision)

    n, (mean, deviations) = len(x), mean_and_deviations(x)
    m, precision, variance = exact(m), exact(precision), exact(sigma) ** 2

    precision_n = precision + n / variance
    m_n = (precision * m + n / variance * mean) / precision_n

    evidence = None
    if float(precision) > 0:
        surprise = n * precision / precision_n * (mean - m) ** 2
        misfit = float((deviations @ deviations + surprise) / variance)
        narrowing = float(precision_n / precision)
        evidence = -(n * (LOG_2PI + 2 * np.log(sigma)) + np.log(narrowing) + misfit) / 2

    posterior = centred(Normal, m_n, float(precision_n) ** -0.5)
    parameters = {"m": m_n.parameter(), "precision": float(precision_n)}
    return Solution(
        parameters=parameters,
        net=BayesNet.of(mu=posterior),
        marginals={"mu": posterior},
        predictive=lambda: centred(Normal, m_n, np.hypot(sigma, posterior.scale)),
        mode={"mu": float(m_n)},
        log_evidence=evidence,
        formula=f"mu ~ {written('Normal', **parameters)}",
        observed=Observed(x, lambda mu: Normal(mu[:, None], sigma).logpdf(x)),
    )


def multivariate_normal_mean(x: ArrayLike, *, cov: ArrayLike, m: ArrayLike, precision: ArrayLike) -> Solution:
    """Gaussian vectors of unknown mean and known covariance.

    mu     ~ Normal(m, precision)
    x[n]   ~ Normal(mu, covariance=cov)
    mu | x ~ Normal(m_N, precision_N)

    precision_N = precision + N cov⁻¹
    m_N         = precision_N⁻¹ (precision m + N cov⁻¹ mean(x))

    The predictive is Normal(m_N, covariance=cov + precision_N⁻¹).
    """
    labels, cov, m, precision = check.by_column(x, cov=cov, m=m, precision=precision)
    cov = check.positive_definite("cov", cov)
    x = check.rows("x", x, len(cov))
    m, precision = check.mean_prior(x, m, precision)

    (n, size), (mean, deviations) = x.shape, mean_and_deviations(x)
    noise = cholesky(np.asarray(cov))
    whiten = inverse_triangle(noise)
    # Measured from the data's mean, the data is one observation of 0 with covariance cov / N.
    origin = mean if n else exact(m)
    rows = np.sqrt(n) * whiten if n else np.empty((0, size))
    fit = least_squares(rows, np.zeros(len(rows)), 1.0, (exact(m) - origin).parameter(), precision)

    precision_n = precision + n * whiten.T @ whiten
    m_n = origin + fit.minimiser

    evidence = None
    if fit.log_occam is not None:
        scatter = total(lambda rows: solve_triangular(noise, rows.T, lower=True) ** 2, deviations)
        misfit = fit.minimum + scatter
        evidence = fit.log_occam - n * (size * LOG_2PI / 2 + log_determinant(noise)) - misfit / 2

    posterior = centred(MultivariateNormal, m_n, fit.root)

    def predictive() -> MultivariateNormal:
        spread = triangle_of([noise.T, inverse_triangle(fit.root).T], size)
        return centred(MultivariateNormal, m_n, inverse_triangle(spread).T)

    return Solution(
        parameters={
            "m": m_n.parameter(labels),
            "precision": check.carried(precision_n, labels, root=fit.root),
        },
        net=BayesNet.of(mu=posterior),
        marginals={"mu": posterior.marginal()},
        predictive=predictive,
        mode={"mu": m_n.rounded},
        log_evidence=evidence,
        formula=f"mu ~ {written('Normal', m=m_n.rounded, precision=precision_n)}",
        observed=Observed(x, lambda mu: MultivariateNormal(np.zeros(size), whiten).logpdf(x - mu[:, None])),
        labels={"mu": labels},
    )
