"""The mean and the precision of Gaussian data, under a NormalGamma prior."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_models import parts

__all__ = ["lognormal_gamma", "normal_gamma"]


def normal_gamma(x: ArrayLike, *, m: float, kappa: float, a: float, b: float) -> pm.Model:
    """Measurements of unknown mean and spread.

    lam      ~ Gamma(a, b)
    mu | lam ~ Normal(m, precision kappa * lam)
    x[n]     ~ Normal(mu, precision lam)
    """
    x = check.observations("x", x)
    m, kappa, a, b = check.normal_gamma_prior(x, m, kappa, a, b)
    with pm.Model() as model:
        (x,) = parts.data(x=x)
        lam = parts.gamma("lam", a, b)
        mu = parts.normal_given("mu", m, kappa, times=lam, values=x)
        pm.Normal("observed", mu=mu, tau=lam, observed=x)
    return model


def lognormal_gamma(x: ArrayLike, *, m: float, kappa: float, a: float, b: float) -> pm.Model:
    """Positive measurements whose logarithms are Gaussian.

    lam      ~ Gamma(a, b)
    mu | lam ~ Normal(m, precision kappa * lam)
    x[n]     ~ LogNormal(mu, precision lam)
    """
    x = check.positive_observations("x", x)
    m, kappa, a, b = check.normal_gamma_prior(np.log(x), m, kappa, a, b)
    with pm.Model() as model:
        (x,) = parts.data(x=x)
        lam = parts.gamma("lam", a, b)
        mu = parts.normal_given("mu", m, kappa, times=lam, values=pm.math.log(x))
        pm.LogNormal("observed", mu=mu, tau=lam, observed=x)
    return model
