"""The mean direction of angles, in radians."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_models import parts

__all__ = ["von_mises_mean"]


def von_mises_mean(x: ArrayLike, *, concentration: float, m: float, kappa: float) -> pm.Model:
    """Angles of known concentration.

    mu   ~ VonMises(m, kappa)
    x[n] ~ VonMises(mu, concentration)
    """
    x, concentration = check.observations("x", x), check.positive("concentration", concentration)
    m, kappa = check.number("m", m), check.non_negative("kappa", kappa)
    is_flat = kappa == 0
    with pm.Model() as model:
        x, concentration, m, kappa = parts.data(
            x=_wrapped(x), concentration=concentration, m=_wrapped(m), kappa=kappa
        )
        if is_flat:
            mu = pm.Uniform("mu", -np.pi, np.pi, default_transform=pm.distributions.transforms.circular)
        else:
            mu = pm.VonMises("mu", mu=m, kappa=kappa)
        pm.VonMises("observed", mu=mu, kappa=concentration, observed=x)
    return model


def _wrapped(angles: ArrayLike) -> check.Array:
    """PyMC gives angles outside [−π, π] no density."""
    return np.arctan2(np.sin(angles), np.cos(angles))
