"""A robust regression's log density and gradient, in unconstrained space, as one writes them for HMC.

w     ~ Normal(0, S)
sigma ~ HalfNormal(T)
y[n]  ~ StudentT(NU, X[n] @ w, sigma)
"""

from functools import partial

import numpy as np
import pymc as pm

import conjucheck as cc
from benchmarks.gallery import Derivation

N, D, S, T, NU = 50, 3, 2.0, 1.5, 4.0


def density(slip, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N, D))
    y = X @ [1.0, -0.5, 2.0] + 0.6 * rng.standard_t(NU, N)
    with pm.Model() as model:
        w = pm.Normal("w", 0, S, shape=D)
        pm.StudentT("y", nu=NU, mu=X @ w, sigma=pm.HalfNormal("sigma", T), observed=y)
    variance = {"a standard deviation for a variance": S, "the prior off by 1 in 10,000": 1.0001 * S**2}

    def logp(w, sigma_log__):
        sigma = np.exp(sigma_log__)
        r = (y - X @ w) / sigma
        likelihood = -N * sigma_log__ - (NU + 1) / 2 * np.log1p(r**2 / NU).sum()
        prior = -w @ w / (2 * variance.get(slip, S**2)) - sigma**2 / (2 * T**2)
        return likelihood + prior + (slip != "the Jacobian left out") * sigma_log__

    def grad(w, sigma_log__):
        sigma = np.exp(sigma_log__)
        r = (y - X @ w) / sigma
        pull = (NU + 1) * r / (NU + r**2)
        in_log = pull @ r - N - sigma**2 / T**2 + (slip != "the Jacobian left out of the gradient")
        return {
            "w": X.T @ pull / sigma * (1.0001 if slip == "the gradient off by 1 in 10,000" else 1) - w / S**2,
            "sigma_log__": in_log / sigma if slip == "no chain rule" else in_log,
        }

    return partial(cc.verify_density, model, logp, grad)


DERIVATIONS = [
    Derivation(
        "density_robust_regression",
        density,
        {
            "the Jacobian left out": "sigma.logp",
            "a standard deviation for a variance": "w.logp",
            "the prior off by 1 in 10,000": "w.logp",
            "the Jacobian left out of the gradient": "sigma.grad",
            "no chain rule": "sigma.grad",
            "the gradient off by 1 in 10,000": "w.grad",
        },
    ),
]
