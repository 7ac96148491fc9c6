"""The horseshoe prior: a spike at zero, and tails that leave large effects alone."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.logprob.transforms import Transform

import conjucheck_arguments as check
from conjucheck_models.support.parts import data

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
        transform = _PartlyCentred(x.shape[0] / sigma**2, x.sum() / sigma**2)
        mu = pm.Normal("mu", mu=0, sigma=tau * local, default_transform=transform)
        pm.Normal("observed", mu=mu, sigma=sigma, observed=x)
    return model


class _PartlyCentred(Transform):
    """Measures a Normal from 0 in its own sds while they are small, and from the data in theirs after that.

    The centred form has a funnel where the local scale is small, and the non-centred one where it is large.
    Like any transform this steers the sampler only: a wrong centre or unit would not move the posterior.
    """

    name = "partly_centred"
    ndim_supp = 0

    def __init__(self, data_precision: Any, pull: Any) -> None:
        self.data_precision, self.pull = data_precision, pull

    def _unit(self, sd: Any) -> Any:
        return sd / pt.sqrt(1 + self.data_precision * sd**2)

    def forward(self, value: Any, *inputs: Any) -> Any:
        unit = self._unit(inputs[-1])
        return value / unit - unit * self.pull

    def backward(self, value: Any, *inputs: Any) -> Any:
        unit = self._unit(inputs[-1])
        return unit * (value + unit * self.pull)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.log(self._unit(inputs[-1]))
