"""A mixture of two normals."""

import pymc as pm
from numpy.typing import ArrayLike

from conjucheck_arguments import families
from conjucheck_models import parts

__all__ = ["normal_mixture"]


def normal_mixture(
    x: ArrayLike, *, sigma: float, weight: float, m: float = 0.0, precision: float
) -> pm.Model:
    """Two clusters of unknown means.

    mu[0], mu[1] ~ Normal(m, precision)
    x[n]         ~ weight * Normal(mu[0], sd sigma) + (1 − weight) * Normal(mu[1], sd sigma)
    """
    x, sigma, weight, m, precision = families.normal_mixture(x, sigma, weight, m, precision)
    with pm.Model() as model:
        x, sigma, weight, m, precision = parts.data(x=x, sigma=sigma, weight=weight, m=m, precision=precision)
        mu = pm.Normal("mu", mu=m, tau=precision, shape=2)
        pm.NormalMixture("observed", w=pm.math.stack([weight, 1 - weight]), mu=mu, sigma=sigma, observed=x)
    return model
