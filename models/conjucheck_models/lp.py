"""The prior behind the Lᵖ penalty."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_models import parts

__all__ = ["lp_mean"]


def lp_mean(x: ArrayLike, *, sigma: float, scale: float, p: float) -> pm.Model:
    """A mean under a generalised normal prior.

    p(mu) ∝ exp(-|mu / scale|^p)
    x[n]  ~ Normal(mu, sigma)
    """
    x, sigma = check.observations("x", x), check.positive("sigma", sigma)
    scale, p = check.positive("scale", scale), check.positive("p", p)
    with pm.Model() as model:
        x, sigma, scale, p = parts.data(x=x, sigma=sigma, scale=scale, p=p)
        mu = pm.CustomDist("mu", scale, p, logp=_logp, random=_random, support_point=_off_the_cusp)
        pm.Normal("observed", mu=mu, sigma=sigma, observed=x)
    return model


def _logp(value: Any, scale: Any, p: Any) -> Any:
    return -(pt.abs(value / scale) ** p) - pt.log(2 * scale) - pt.gammaln(1 + 1 / p)


def _random(scale: Any, p: Any, rng: np.random.Generator, size: Any = None) -> Any:
    radius = scale * rng.gamma(1 + 1 / p, size=size) ** (1 / p)
    return rng.uniform(-radius, radius)


def _off_the_cusp(rv: Any, size: Any, scale: Any, p: Any) -> Any:
    """For p < 1 there is no gradient at 0."""
    return pt.zeros_like(rv) + scale / 2


def lp_regression(X: ArrayLike, y: ArrayLike, *, sigma: float, scale: float, p: float) -> pm.Model:
    """Weights under a generalised normal prior. It has no closed form, and only its mode is used.

    p(w[d]) ∝ exp(-|w[d] / scale|^p)
    y[n]    ~ Normal(X[n] @ w, sigma)
    """
    rows, y = check.design(X, y)
    sigma, scale, p = check.positive("sigma", sigma), check.positive("scale", scale), check.positive("p", p)
    with pm.Model() as model:
        X, y, sigma, scale, p = parts.data(X=rows, y=y, sigma=sigma, scale=scale, p=p)
        w = pm.Flat("w", shape=rows.shape[1])
        pm.Potential("w_prior", -pt.sum(pt.abs(w / scale) ** p))
        pm.Normal("observed", mu=X @ w, sigma=sigma, observed=y)
    return model
