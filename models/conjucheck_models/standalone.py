"""The models of the built-in problems that belong to no family. Each is named as its problem."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from conjucheck_models import parts


def neals_funnel(*, entries: int, scale: float) -> pm.Model:
    """A log variance and the entries that share it. It is sampled as it is written, centred.

    v    ~ Normal(0, sd scale)
    x[i] ~ Normal(0, sd exp(v / 2))
    """
    with pm.Model() as model:
        v = pm.Normal("v", 0, *parts.data(scale=scale))
        pm.Normal("x", 0, pm.math.exp(v / 2), shape=entries)
    return model


def banana(*, scale: float, curvature: float) -> pm.Model:
    """A Gaussian that is bent along a parabola.

    x ~ Normal(0, sd scale)
    y ~ Normal(curvature * (x² − scale²), sd 1)
    """
    with pm.Model() as model:
        scale, curvature = parts.data(scale=scale, curvature=curvature)
        x = pm.Normal("x", 0, scale)
        pm.Normal("y", curvature * (x**2 - scale**2), 1)
    return model


def four_modes(
    y: ArrayLike, *, offsets: ArrayLike, sigma: ArrayLike, weights: ArrayLike, scale: float
) -> pm.Model:
    """One reading of a position, by an instrument that is one of several, each with its offset and noise.

    x[i] ~ Normal(0, sd scale)
    y    ~ Σ_k weights[k] * Normal(x + offsets[k], sd sigma[k])
    """
    count, size = np.shape(offsets)
    with pm.Model() as model:
        y, offsets, sigma, weights = parts.data(y=y, offsets=offsets, sigma=sigma, weights=weights)
        x = pm.Normal("x", 0, *parts.data(scale=scale), shape=size)
        readings = [pm.MvNormal.dist(x + offsets[k], chol=sigma[k] * np.eye(size)) for k in range(count)]
        pm.Mixture("observed", weights, readings, observed=y)
    return model


def breast_cancer(X: ArrayLike, y: ArrayLike, *, scale: float) -> pm.Model:
    """A logistic regression, with more weights than quadrature can take.

    w[d] ~ Normal(0, sd scale)
    y[n] ~ Bernoulli(sigmoid(X[n] @ w))
    """
    columns = np.shape(X)[1]
    with pm.Model() as model:
        X, y, scale = parts.data(X=X, y=y, scale=scale)
        w = pm.Normal("w", 0, scale, shape=columns)
        pm.Bernoulli("observed", logit_p=X @ w, observed=y)
    return model


def surgical(deaths: ArrayLike, operations: ArrayLike, *, scale: float) -> pm.Model:
    """A logistic model with a random intercept for each group. NUTS sees those non-centred.

    sigma     ~ HalfNormal(sd 1)
    mu        ~ Normal(0, sd scale)
    theta[j]  ~ Normal(mu, sd sigma)
    deaths[j] ~ Binomial(operations[j], sigmoid(theta[j]))
    """
    groups = np.shape(deaths)
    with pm.Model() as model:
        deaths, operations, scale = parts.data(deaths=deaths, operations=operations, scale=scale)
        sigma, mu = pm.HalfNormal("sigma", 1), pm.Normal("mu", 0, scale)
        theta = pm.Normal("theta", mu, sigma, shape=groups, default_transform=parts.Standardised())
        pm.Binomial("observed", n=operations.astype("int64"), logit_p=theta, observed=deaths)
    return model
