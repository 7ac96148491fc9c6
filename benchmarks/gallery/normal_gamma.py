"""The mean and precision of a Gaussian.

tau  ~ Gamma(A, B)
mu   ~ Normal(M, precision KAPPA * tau)
x[n] ~ Normal(mu, precision tau)
"""

from functools import partial

import numpy as np
import pymc as pm
from scipy import stats

import conjucheck as cc
from benchmarks.gallery import Derivation

N, M, KAPPA, A, B = 50, 0.5, 2.0, 3.0, 1.5


def data_and_model(seed):
    x = np.random.default_rng(seed).normal(1.8, 0.7, N)
    with pm.Model() as model:
        tau = pm.Gamma("tau", A, B)
        mu = pm.Normal("mu", M, tau=KAPPA * tau)
        pm.Normal("x", mu, tau=tau, observed=x)
    return x, model


def posterior(slip, seed):
    x, model = data_and_model(seed)
    kappa, m = KAPPA + N, (KAPPA * M + x.sum()) / (KAPPA + N)
    a = A + (N + (slip == "half a count too many")) / 2
    b = (
        B
        + N * x.var() / 2
        + (slip != "the prior mean's term lost") * KAPPA * N * (x.mean() - M) ** 2 / (2 * kappa)
    )
    power = -1 if slip == "a variance for a standard deviation" else -0.5
    claim = {"tau": stats.gamma(a, scale=1 / b), "mu": lambda tau: stats.norm(m, (kappa * tau) ** power)}
    return partial(cc.verify, model, claim)


DERIVATIONS = [
    Derivation(
        "posterior_normal_gamma",
        posterior,
        {
            "half a count too many": "tau.a",
            "the prior mean's term lost": "tau.scale",
            "a variance for a standard deviation": "mu.scale",
        },
    ),
]
