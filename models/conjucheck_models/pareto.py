"""The upper end of uniform data, under a Pareto prior."""

import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

import conjucheck_arguments as check
from conjucheck_models import parts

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
        upper = pm.Pareto("upper", alpha=a, m=minimum, default_transform=_Above(wall))
        pm.Uniform("observed", lower=0, upper=upper, observed=x)
    return model


class _Above(Transform):
    """The log of the relative distance above a positive bound."""

    name = "above"
    ndim_supp = 0

    def __init__(self, bound: TensorVariable) -> None:
        self.bound = bound

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        # PyMC starts from the prior's median, which may lie under the bound: start above it instead.
        return pt.log(pt.where(value > self.bound, value / self.bound - 1, 1.0))

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return self.bound * (1 + pt.exp(value))

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return pt.log(self.bound) + value
