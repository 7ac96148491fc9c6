"""A rate that changes once."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from conjucheck_arguments import families
from conjucheck_models import parts

__all__ = ["poisson_change_point"]


def poisson_change_point(x: ArrayLike, *, a: float, b: float) -> pm.Model:
    """Counts in order of time. `change` is the number of early ones.

    change      ~ Uniform on 1, …, N − 1
    early, late ~ Gamma(a, b)
    x[n]        ~ Poisson(early if n < change else late)
    """
    x, a, b = families.poisson_change_point(x, a, b)
    n = len(x)
    with pm.Model() as model:
        x, a, b = parts.data(x=x, a=a, b=b)
        change = pm.DiscreteUniform("change", lower=1, upper=n - 1)
        early = pm.Gamma("early", alpha=a, beta=b)
        late = pm.Gamma("late", alpha=a, beta=b)
        pm.Poisson("observed", mu=pm.math.where(np.arange(n) < change, early, late), observed=x)
    return model
