"""The horseshoe prior: a spike at zero, and tails that leave large effects alone."""

import pymc as pm
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_models.parts import data
from conjucheck_models.transforms import Standardised

__all__ = ["horseshoe_mean"]


def horseshoe_mean(x: ArrayLike, *, sigma: float, tau: float) -> pm.Model:
    """A mean that is either nearly zero or large.

    local ~ HalfCauchy(1)
    mu    ~ Normal(0, tau * local)
    x[n]  ~ Normal(mu, sigma)
    """
    with pm.Model() as model:
        x, sigma, tau = data(
            x=check.observations("x", x), sigma=check.positive("sigma", sigma), tau=check.positive("tau", tau)
        )
        local = pm.HalfCauchy("local", beta=1)
        mu = pm.Normal("mu", mu=0, sigma=tau * local, default_transform=Standardised())
        pm.Normal("observed", mu=mu, sigma=sigma, observed=x)
    return model
