"""Regression under the prior behind the Lᵖ penalty. It has no closed form, so it serves MAP alone."""

import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_models.support.parts import data


def lp_regression(X: ArrayLike, y: ArrayLike, *, sigma: float, scale: float, p: float) -> pm.Model:
    """Weights under a generalised normal prior.

    p(w[d]) ∝ exp(-|w[d] / scale|^p)
    y[n]    ~ Normal(X[n] @ w, sigma)
    """
    rows, y = check.design(X, y)
    sigma, scale, p = check.positive("sigma", sigma), check.positive("scale", scale), check.positive("p", p)
    with pm.Model() as model:
        X, y, sigma, scale, p = data(X=rows, y=y, sigma=sigma, scale=scale, p=p)
        w = pm.Flat("w", shape=rows.shape[1])
        pm.Potential("w_prior", -pt.sum(pt.abs(w / scale) ** p))
        pm.Normal("observed", mu=X @ w, sigma=sigma, observed=y)
    return model
