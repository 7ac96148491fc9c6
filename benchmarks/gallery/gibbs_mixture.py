"""Gibbs steps for a mixture of three Gaussians.

w       ~ Dirichlet(ALPHA)
mu[k]   ~ Normal(M, sd S)
var[k]  ~ InverseGamma(A, B)
z[n]    ~ Categorical(w)
x[n]    ~ Normal(mu[z[n]], variance var[z[n]])
"""

from functools import partial

import numpy as np
import pymc as pm
from scipy import special, stats

import conjucheck as cc
from benchmarks.gallery import NUDGE, Derivation, nudged

N, K, ALPHA, M, S, A, B = 50, 3, np.array([1.5, 1.0, 2.0]), 0.5, 5.0, 3.0, 2.0


def data_and_model(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(rng.choice([-4.0, 0.0, 3.0], N), 0.8)
    with pm.Model() as model:
        w = pm.Dirichlet("w", ALPHA)
        mu = pm.Normal("mu", M, S, shape=K)
        var = pm.InverseGamma("var", A, B, shape=K)
        z = pm.Categorical("z", w, shape=N)
        pm.Normal("x", mu[z], pm.math.sqrt(var[z]), observed=x)
    return x, model


def labels(slip, seed):
    x, model = data_and_model(seed)

    def step(w, mu, var):
        logs = -((x[:, None] - mu) ** 2) / var / (1 if slip == "the half lost" else 2) * nudged(slip)
        logs += 0 if slip == "the weights left out" else np.log(w)
        logs -= 0 if slip == "the normaliser left out" else np.log(var) / 2
        return pm.Categorical.dist(p=special.softmax(logs, axis=1))

    return partial(cc.verify_conditional, model, {"z": step})


def parameters(slip, seed):
    """The weights and the means are independent given the rest, so they are one block."""
    x, model = data_and_model(seed)

    def weights(z):
        return stats.dirichlet(ALPHA + np.bincount(z, minlength=K) + (slip == "one count too many"))

    def means(z, var):
        counts = N if slip == "N for N_k" else np.bincount(z, minlength=K)
        precision = 1 / S**2 + counts / var
        total = np.bincount(z, x, K) / var + (slip != "the prior mean lost") * M / S**2
        return stats.norm(total / precision, precision**-0.5 * nudged(slip))

    return partial(cc.verify_conditional, model, {"w": weights, "mu": means})


def variances(slip, seed):
    x, model = data_and_model(seed)

    def step(z, mu):
        counts = np.bincount(z, minlength=K)
        centres = np.bincount(z, x, K) / np.maximum(counts, 1) if slip == "the sample mean for mu" else mu
        a = A + counts / (1 if slip == "a half-count counted whole" else 2)
        b = B + np.bincount(z, (x - centres[z]) ** 2, K) / 2
        return stats.invgamma(a * nudged(slip), scale=1 / b if slip == "the scale inverted" else b)

    return partial(cc.verify_conditional, model, {"var": step})


DERIVATIONS = [
    Derivation(
        "gibbs_mixture_labels",
        labels,
        dict.fromkeys(["the weights left out", "the normaliser left out", "the half lost", NUDGE], "z.p"),
    ),
    Derivation(
        "gibbs_mixture_means",
        parameters,
        {
            "N for N_k": "mu.scale",
            "the prior mean lost": "mu.loc",
            "one count too many": "w.alpha",
            NUDGE: "mu.scale",
        },
    ),
    Derivation(
        "gibbs_mixture_variances",
        variances,
        {
            "a half-count counted whole": "var.a",
            "the sample mean for mu": "var.scale",
            "the scale inverted": "var.scale",
            NUDGE: "var.a",
        },
    ),
]
