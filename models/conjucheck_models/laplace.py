"""Laplace priors, whose mode is the LASSO."""

import pymc as pm
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_models import parts

__all__ = ["laplace_mean", "laplace_regression"]


def laplace_mean(x: ArrayLike, *, sigma: float, scale: float) -> pm.Model:
    """A mean that may well be near zero.

    mu   ~ Laplace(0, scale)
    x[n] ~ Normal(mu, sigma)
    """
    x = check.observations("x", x)
    sigma, scale = check.positive("sigma", sigma), check.positive("scale", scale)
    with pm.Model() as model:
        x, sigma, scale = parts.data(x=x, sigma=sigma, scale=scale)
        mu = pm.Laplace("mu", mu=0, b=scale)
        pm.Normal("observed", mu=mu, sigma=sigma, observed=x)
    return model


def laplace_regression(X: ArrayLike, y: ArrayLike, *, sigma: float, scale: float) -> pm.Model:
    """The Bayesian LASSO, for any number of columns.

    w[d] ~ Laplace(0, scale)
    y[n] ~ Normal(X[n] @ w, sigma)
    """
    rows, y = check.design(X, y)
    sigma, scale = check.positive("sigma", sigma), check.positive("scale", scale)
    with pm.Model() as model:
        X, y, sigma, scale = parts.data(X=rows, y=y, sigma=sigma, scale=scale)
        w = pm.Laplace("w", mu=0, b=scale, shape=rows.shape[1])
        pm.Normal("observed", mu=X @ w, sigma=sigma, observed=y)
    return model
