"""The mean and the precision of Gaussian data, under a NormalGamma prior."""

from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_models.support import condense, parts
from conjucheck_models.support.transforms import Standardised

__all__ = ["lognormal_gamma", "normal_gamma"]


def normal_gamma(x: ArrayLike, *, m: float, kappa: float, a: float, b: float) -> pm.Model:
    """Measurements of unknown mean and spread.

    lam      ~ Gamma(a, b)
    mu | lam ~ Normal(m, precision kappa * lam)
    x[n]     ~ Normal(mu, precision lam)
    """
    x = check.observations("x", x)
    m, kappa, a, b = check.normal_gamma_prior(x, m, kappa, a, b)
    n = len(x)
    with pm.Model() as model:
        (x,) = parts.data(x=x)
        lam = parts.gamma("lam", a, b)
        mu = _mean_given(lam, m, kappa, x, n)
        pm.Normal("observed", mu=mu, tau=lam, observed=x)
        condense.by(condense.moments)
    return model


def lognormal_gamma(x: ArrayLike, *, m: float, kappa: float, a: float, b: float) -> pm.Model:
    """Positive measurements whose logarithms are Gaussian.

    lam      ~ Gamma(a, b)
    mu | lam ~ Normal(m, precision kappa * lam)
    x[n]     ~ LogNormal(mu, precision lam)
    """
    x = check.positive_observations("x", x)
    m, kappa, a, b = check.normal_gamma_prior(np.log(x), m, kappa, a, b)
    n = len(x)
    with pm.Model() as model:
        (x,) = parts.data(x=x)
        lam = parts.gamma("lam", a, b)
        mu = _mean_given(lam, m, kappa, pm.math.log(x), n)
        pm.LogNormal("observed", mu=mu, tau=lam, observed=x)
        condense.by(condense.log_moments)
    return model


def _mean_given(lam: Any, m: float, kappa: float, x: Any, n: int) -> Any:
    if n > 1 or kappa == 0:
        return parts.gaussian("mu", m, kappa, times=lam, called="kappa")
    # With so little data the posterior is a funnel, which NUTS only explores when non-centred.
    m, kappa = parts.data(m=m, kappa=kappa)
    neck = (kappa * m + x[0]) / (kappa + 1) if n else m
    return pm.Normal("mu", mu=m, tau=kappa * lam, default_transform=Standardised(neck))
