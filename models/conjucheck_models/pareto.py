"""The upper end of uniform data, under a Pareto prior."""

import pymc as pm
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_models.support import parts
from conjucheck_models.support.transforms import Above

__all__ = ["pareto_uniform"]


def pareto_uniform(x: ArrayLike, *, minimum: float, a: float) -> pm.Model:
    """Values spread evenly from 0 to an unknown end.

    upper ~ Pareto(a, minimum)
    x[n]  ~ Uniform(0, upper)
    """
    x = check.at_least("x", x, 0)
    minimum, a = check.positive("minimum", minimum), check.positive("a", a)
    with pm.Model() as model:
        x, minimum, a = parts.data(x=x, minimum=minimum, a=a)
        # The density is 0 below the largest observation, and NUTS cannot feel such a wall.
        wall = pm.math.concatenate([x, [minimum]]).max()
        upper = pm.Pareto("upper", alpha=a, m=minimum, default_transform=Above(wall))
        pm.Uniform("observed", lower=0, upper=upper, observed=x)
    return model
