"""The horseshoe prior: a spike at zero, and tails that leave large effects alone."""

import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

import conjucheck_arguments as check
from conjucheck_models import parts

__all__ = ["horseshoe_mean"]


def horseshoe_mean(x: ArrayLike, *, sigma: float, tau: float) -> pm.Model:
    """A mean that is either nearly zero or large.

    local ~ HalfCauchy(1)
    mu    ~ Normal(0, tau * local)
    x[n]  ~ Normal(mu, sigma)
    """
    x, sigma, tau = check.observations("x", x), check.positive("sigma", sigma), check.positive("tau", tau)
    with pm.Model() as model:
        x, sigma, tau = parts.data(x=x, sigma=sigma, tau=tau)
        local = pm.HalfCauchy("local", beta=1)
        transform = _PartlyCentred(x.shape[0] / sigma**2, x.sum() / sigma**2)
        mu = pm.Normal("mu", mu=0, sigma=tau * local, default_transform=transform)
        pm.Normal("observed", mu=mu, sigma=sigma, observed=x)
    return model


class _PartlyCentred(parts.Standardised):
    """Measures a Normal from 0 in its own sds while they are small, and from the data in theirs after that.

    The centred form has a funnel where the local scale is small, and the non-centred one where it is large.
    Like any transform this steers the sampler only: a wrong centre or unit would not move the posterior.
    """

    name = "partly_centred"

    def __init__(self, data_precision: TensorVariable, weighted_sum: TensorVariable) -> None:
        self.data_precision, self.weighted_sum = data_precision, weighted_sum

    def frame(self, mean: TensorVariable, sd: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        unit = sd / pt.sqrt(1 + self.data_precision * sd**2)
        return unit**2 * self.weighted_sum, unit
