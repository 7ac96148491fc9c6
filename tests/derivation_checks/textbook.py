"""Models as a user would write them, each with its posterior worked out by hand."""

import numpy as np
import pymc as pm
from scipy import stats

WINGS = np.array([1.64, 1.70, 1.72, 1.74, 1.82, 1.82, 1.82, 1.90, 2.08])
MIDGE = {"m": 1.814, "kappa": 10.0, "a": 5.0, "b": 0.07662}
"""The posterior that Hoff (2009, chapter 5) gives for the wings."""


def normal_gamma_model(x=WINGS, m=1.9, kappa=1, a=0.5, b=0.005):
    with pm.Model() as model:
        lam = pm.Gamma("lam", a, b)
        mu = pm.Normal("mu", m, tau=kappa * lam)
        pm.Normal("x", mu, tau=lam, observed=x)
    return model


def normal_gamma_claim(m, kappa, a, b):
    return {"lam": stats.gamma(a, scale=1 / b), "mu": lambda lam: stats.norm(m, (kappa * lam) ** -0.5)}


def normal_gamma_update(x, m, kappa, a, b):
    n, mean = len(x), np.mean(x)
    return {
        "m": (kappa * m + n * mean) / (kappa + n),
        "kappa": kappa + n,
        "a": a + n / 2,
        "b": b + np.sum((x - mean) ** 2) / 2 + kappa * n * (mean - m) ** 2 / (2 * (kappa + n)),
    }


def coin_model(heads=7, tosses=10, a=3, b=3):
    with pm.Model() as model:
        pm.Binomial("heads", tosses, pm.Beta("p", a, b), observed=heads)
    return model


def poisson_model(x=(3, 0, 2, 5), a=2, b=3):
    with pm.Model() as model:
        pm.Poisson("x", pm.Gamma("rate", a, b), observed=np.asarray(x))
    return model


def normal_model(x=(0.4, -0.2, 0.1), sigma=2):
    """Under a standard normal prior."""
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("mu", 0, 1), sigma, observed=np.asarray(x))
    return model
