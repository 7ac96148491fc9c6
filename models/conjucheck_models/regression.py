"""Linear regression with Gaussian noise. X is used as given: an intercept is a column of ones."""

import pymc as pm
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_models import parts

__all__ = ["linear_regression", "regression_normal_gamma"]


def linear_regression(
    X: ArrayLike, y: ArrayLike, *, sigma: float, m: ArrayLike = 0.0, precision: ArrayLike
) -> pm.Model:
    """Known noise.

    w    ~ Normal(m, precision)
    y[n] ~ Normal(X[n] @ w, sd sigma)
    """
    labels, m, precision = check.by_column(X, m=m, precision=precision)
    X, y = check.design(X, y)
    sigma = check.positive("sigma", sigma)
    m, precision = check.gaussian_prior(m, precision, X.shape[1])
    check.identified(X, precision, labels)
    with pm.Model() as model:
        X, y, sigma = parts.data(X=X, y=y, sigma=sigma)
        w = parts.gaussian("w", m, precision)
        pm.Normal("observed", mu=X @ w, sigma=sigma, observed=y)
    return model


def regression_normal_gamma(
    X: ArrayLike, y: ArrayLike, *, m: ArrayLike = 0.0, precision: ArrayLike, a: float, b: float
) -> pm.Model:
    """Unknown noise.

    lam     ~ Gamma(a, b)
    w | lam ~ Normal(m, lam * precision)
    y[n]    ~ Normal(X[n] @ w, precision lam)
    """
    labels, m, precision = check.by_column(X, m=m, precision=precision)
    X, y = check.design(X, y)
    m, precision = check.gaussian_prior(m, precision, X.shape[1])
    check.identified(X, precision, labels)
    a, b = check.regression_noise_prior(X, y, m, precision, a, b)
    with pm.Model() as model:
        X, y = parts.data(X=X, y=y)
        lam = parts.gamma("lam", a, b)
        w = parts.gaussian("w", m, precision, times=lam)
        pm.Normal("observed", mu=X @ w, tau=lam, observed=y)
    return model
