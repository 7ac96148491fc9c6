"""The mean of Gaussian data whose spread is known."""

import pymc as pm
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_models import parts

__all__ = ["multivariate_normal_mean", "normal_mean"]


def normal_mean(x: ArrayLike, *, sigma: float, m: float = 0.0, precision: float) -> pm.Model:
    """Measurements with a known standard deviation.

    mu   ~ Normal(m, precision)
    x[n] ~ Normal(mu, sd sigma)
    """
    x, sigma = check.observations("x", x), check.positive("sigma", sigma)
    m, precision = check.mean_prior(x, m, precision)
    with pm.Model() as model:
        x, sigma = parts.data(x=x, sigma=sigma)
        mu = parts.gaussian("mu", m, precision)
        pm.Normal("observed", mu=mu, sigma=sigma, observed=x)
    return model


def multivariate_normal_mean(x: ArrayLike, *, cov: ArrayLike, m: ArrayLike, precision: ArrayLike) -> pm.Model:
    """Vectors with a known covariance.

    mu   ~ Normal(m, precision)
    x[n] ~ Normal(mu, covariance cov)
    """
    _, cov, m, precision = check.by_column(x, cov=cov, m=m, precision=precision)
    cov = check.positive_definite("cov", cov)
    x = check.rows("x", x, len(cov))
    m, precision = check.mean_prior(x, m, precision)
    with pm.Model() as model:
        x, cov = parts.data(x=x, cov=cov)
        mu = parts.gaussian("mu", m, precision)
        pm.MvNormal("observed", mu=mu, cov=cov, observed=x)
    return model
