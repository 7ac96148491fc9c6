"""A random walk seen through noise."""

import pymc as pm
from numpy.typing import ArrayLike

from conjucheck_arguments import families
from conjucheck_models import parts

__all__ = ["local_level"]


def local_level(y: ArrayLike, *, sigma: float, step: float, m: float = 0.0, precision: float) -> pm.Model:
    """A level that drifts, measured at equal intervals.

    level[0] ~ Normal(m, precision)
    level[t] ~ Normal(level[t − 1], sd step)
    y[t]     ~ Normal(level[t], sd sigma)
    """
    _, y, sigma, step, m, precision = families.local_level(y, sigma, step, m, precision)
    length, is_flat = len(y), precision == 0
    with pm.Model() as model:
        y, sigma, step, m, precision = parts.data(y=y, sigma=sigma, step=step, m=m, precision=precision)
        first = pm.Flat.dist() if is_flat else pm.Normal.dist(mu=m, tau=precision)
        level = pm.GaussianRandomWalk("level", sigma=step, init_dist=first, shape=length)
        pm.Normal("observed", mu=level, sigma=sigma, observed=y)
    return model
