"""The precision matrix of Gaussian vectors, under a Wishart prior with mean nu * W."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_models.support import parts
from conjucheck_models.support.wishart_distribution import log_determinant, wishart

__all__ = ["normal_wishart", "wishart_precision"]


def normal_wishart(x: ArrayLike, *, m: ArrayLike, kappa: float, W: ArrayLike, nu: float) -> pm.Model:
    """Vectors of unknown mean and covariance.

    Lambda      ~ Wishart(W, nu)
    mu | Lambda ~ Normal(m, precision kappa * Lambda)
    x[n]        ~ Normal(mu, precision Lambda)
    """
    _, m, W = check.by_column(x, m=m, W=W)
    W, nu = check.wishart_prior(W, nu)
    size = len(check.positive_definite("W", np.asarray(W)))
    x = check.rows("x", x, size)
    m, kappa = check.one_each("m", m, size, "columns"), check.non_negative("kappa", kappa)
    check.proper(kappa > 0 or len(x), "kappa is 0 and x is empty. Give a positive kappa")
    is_flat = kappa == 0
    with pm.Model() as model:
        x, m, kappa, W, nu = parts.data(x=x, m=m, kappa=kappa, W=W, nu=nu)
        Lambda = wishart("Lambda", W, nu, size)
        if is_flat:
            mu = pm.Flat("mu", shape=size)
            pm.Potential("mu_prior", log_determinant(Lambda) / 2)
        else:
            mu = pm.MvNormal("mu", mu=m, tau=kappa * Lambda, shape=size)
        pm.MvNormal("observed", mu=mu, tau=Lambda, observed=x)
    return model


def wishart_precision(x: ArrayLike, *, mu: ArrayLike, W: ArrayLike, nu: float) -> pm.Model:
    """Vectors around a known mean.

    Lambda ~ Wishart(W, nu)
    x[n]   ~ Normal(mu, precision Lambda)
    """
    _, mu, W = check.by_column(x, mu=mu, W=W)
    W, nu = check.wishart_prior(W, nu)
    size = len(check.positive_definite("W", np.asarray(W)))
    x, mu = check.rows("x", x, size), check.one_each("mu", mu, size, "columns")
    with pm.Model() as model:
        x, mu, W, nu = parts.data(x=x, mu=mu, W=W, nu=nu)
        Lambda = wishart("Lambda", W, nu, size)
        pm.MvNormal("observed", mu=mu, tau=Lambda, observed=x)
    return model
