"""Variable selection. X is used as given: an intercept is a column of ones."""

import pymc as pm
from numpy.typing import ArrayLike

from conjucheck_arguments import families
from conjucheck_models import parts

__all__ = ["spike_and_slab"]


def spike_and_slab(
    X: ArrayLike, y: ArrayLike, *, sigma: float, scale: ArrayLike, inclusion: ArrayLike
) -> pm.Model:
    """A regression in which each column may have no effect, for any number of columns.

    included[k] ~ Bernoulli(inclusion)
    w[k]        ~ Normal(0, sd scale)
    y[n]        ~ Normal(X[n] @ (included * w), sd sigma)
    """
    _, rows, y, sigma, scale, inclusion = families.spike_and_slab(X, y, sigma, scale, inclusion)
    columns = rows.shape[1]
    with pm.Model() as model:
        X, y, sigma, scale, inclusion = parts.data(X=rows, y=y, sigma=sigma, scale=scale, inclusion=inclusion)
        included = pm.Bernoulli("included", p=inclusion, shape=columns)
        w = pm.Normal("w", mu=0, sigma=scale, shape=columns)
        pm.Normal("observed", mu=X @ (included * w), sigma=sigma, observed=y)
    return model
