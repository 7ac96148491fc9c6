"""A Gaussian prior on the mean of Gaussian data whose spread is known. Precisions add."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

import conjucheck_arguments as check
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.distributions.multivariate import MultivariateNormal
from conjucheck_analytic.factors import GaussianFactor, ScalarFactor
from conjucheck_analytic.factors.chain import Chain
from conjucheck_analytic.numerics.least_squares import least_squares
from conjucheck_analytic.numerics.linear_algebra import (
    cholesky,
    inverse_triangle,
    log_determinant,
    triangle_of,
)
from conjucheck_analytic.numerics.means import centre, exact, rounded, split, weighted_mean
from conjucheck_analytic.numerics.normalisers import total
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_analytic.numerics.text import written
from conjucheck_analytic.solution.solution import Solution

__all__ = ["multivariate_normal_mean", "normal_mean"]


def normal_mean(x: ArrayLike, *, sigma: float, m: float = 0.0, precision: float) -> Solution:
    """Gaussian data of unknown mean and known standard deviation.

    mu     ~ Normal(m, precision)
    x[n]   ~ Normal(mu, sd=sigma)
    mu | x ~ Normal(m_N, precision_N)

    precision_N = precision + N / sigma²
    m_N         = (precision * m + N / sigma² * mean(x)) / precision_N
    """
    x = check.observations("x", x)
    sigma = check.positive("sigma", sigma)
    m, precision = check.number("m", m), check.non_negative("precision", precision)
    check.proper(precision > 0 or len(x), "precision is 0 and x is empty. Give a positive precision")

    n, (mean, deviations) = len(x), centre(x)
    precision_n = precision + n / sigma**2
    m_n, rest = split(weighted_mean(m, precision, mean, n / exact(sigma) ** 2))

    evidence = None
    if precision > 0:
        surprise = n * precision / precision_n * rounded(mean - exact(m)) ** 2
        misfit = (deviations @ deviations + surprise) / sigma**2
        evidence = -(n * (LOG_2PI + 2 * np.log(sigma)) + np.log(precision_n / precision) + misfit) / 2

    posterior = Normal(m_n, precision_n**-0.5, rest=rest)
    return Solution(
        parameters={"m": m_n, "precision": precision_n},
        chain=Chain({"mu": ScalarFactor(posterior)}),
        marginals={"mu": posterior},
        predictive=lambda: Normal(m_n, np.hypot(sigma, posterior.scale), rest=rest),
        mode={"mu": m_n},
        log_evidence=evidence,
        formula=f"mu ~ {written('Normal', m=m_n, precision=precision_n)}",
        responses=x,
    )


def multivariate_normal_mean(x: ArrayLike, *, cov: ArrayLike, m: ArrayLike, precision: ArrayLike) -> Solution:
    """Gaussian vectors of unknown mean and known covariance.

    mu     ~ Normal(m, precision)
    x[n]   ~ Normal(mu, covariance=cov)
    mu | x ~ Normal(m_N, precision_N)

    precision_N = precision + N cov⁻¹
    m_N         = precision_N⁻¹ (precision m + N cov⁻¹ mean(x))
    """
    labels = check.column_labels(x)
    cov = check.positive_definite("cov", cov)
    x = check.rows("x", x, len(cov))
    m, precision = check.gaussian_prior(m, precision, len(cov))
    check.proper(
        len(x) or not check.flat_directions(precision).size,
        "precision is 0 and x is empty. Give a positive precision",
    )

    (n, size), (mean, deviations) = x.shape, centre(x)
    noise = cholesky(cov)
    whiten = inverse_triangle(noise)
    # Measured from the data's mean, the data is one observation of 0 with covariance cov / N.
    origin = mean if n else exact(m)
    rows = np.sqrt(n) * whiten if n else np.empty((0, size))
    fit = least_squares(rows, np.zeros(len(rows)), 1.0, rounded(exact(m) - origin), precision)
    m_n, rest = split(origin + exact(fit.mean) + exact(fit.rest))
    precision_n = precision + n * whiten.T @ whiten

    evidence = None
    if fit.log_occam is not None:
        misfit = fit.misfit + total(lambda rows: solve_triangular(noise, rows.T, lower=True) ** 2, deviations)
        evidence = fit.log_occam - n * (size * LOG_2PI / 2 + log_determinant(noise)) - misfit / 2

    posterior = GaussianFactor(m_n, fit.root, rest=rest)

    def predictive() -> MultivariateNormal:
        spread = triangle_of([noise.T, inverse_triangle(fit.root).T], size)
        return MultivariateNormal(m_n, inverse_triangle(spread).T, rest)

    return Solution(
        parameters={"m": m_n, "precision": precision_n},
        chain=Chain({"mu": posterior}),
        marginals={"mu": posterior.marginal()},
        predictive=predictive,
        mode={"mu": m_n},
        log_evidence=evidence,
        formula=f"mu ~ {written('Normal', m=m_n, precision=precision_n)}",
        responses=x,
        labels={"mu": labels},
    )
