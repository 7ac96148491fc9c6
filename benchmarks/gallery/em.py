"""EM for maximum likelihood: a mixture of Gaussians, and probabilistic PCA.

z[n] ~ Categorical(pi),  x[n] ~ Normal(mu[z[n]], sigma[z[n]])
z[n] ~ Normal(0, I),     x[n] ~ Normal(W @ z[n], sigma)
"""

from functools import partial

import numpy as np
import pymc as pm
from scipy import stats

import conjucheck as cc
from benchmarks.gallery import NUDGE, Derivation, nudged
from benchmarks.gallery.variational_mixture import K, N, mixture_data

D, L = 5, 2


def mixture(slip, seed):
    x = mixture_data(seed)
    with pm.Model() as model:
        z = pm.Categorical("z", pm.Dirichlet("pi", np.ones(K)), shape=N)
        pm.Normal("x", pm.Flat("mu", shape=K)[z], pm.HalfFlat("sigma", shape=K)[z], observed=x)

    def step(old):
        r = stats.norm.pdf(x[:, None], old["mu"], old["sigma"])
        r *= 1 if slip == "the weights left out of the E step" else old["pi"]
        r /= r.sum(axis=1, keepdims=True)
        counts = r.sum(axis=0)
        mu = x @ r / counts
        centres = old["mu"] if slip == "the old mean in the variance" else mu
        variances = np.sum(r * (x[:, None] - centres) ** 2, axis=0) / (N if slip == "N for N_k" else counts)
        variances *= nudged(slip)
        sigma = variances if slip == "a variance for a standard deviation" else np.sqrt(variances)
        return {"pi": counts / N, "mu": mu, "sigma": sigma}

    return partial(cc.verify_em, model, step, latent=["z"])


def pca(slip, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(N, L)) @ rng.normal(size=(L, D)) + rng.normal(0, 0.5, (N, D))
    with pm.Model() as model:
        z = pm.Normal("z", shape=(N, L))
        pm.Normal("x", z @ pm.Flat("W", shape=(D, L)).T, pm.HalfFlat("sigma"), observed=x)

    def step(old):
        inverse = np.linalg.inv(old["W"].T @ old["W"] + old["sigma"] ** 2 * np.eye(L))
        means = x @ old["W"] @ inverse
        products = means.T @ means + (slip != "E[z]² for E[z²]") * N * old["sigma"] ** 2 * inverse
        new = x.T @ means @ np.linalg.inv(products) * nudged(slip)
        W = old["W"] if slip == "the old W in the variance" else new
        squares = np.sum(x**2) - 2 * np.sum(x @ W * means) + np.trace(products @ W.T @ W)
        return {"W": new, "sigma": np.sqrt(squares / (N if slip == "N for N·D" else N * D))}

    return partial(cc.verify_em, model, step, latent=["z"])


DERIVATIONS = [
    Derivation(
        "em_mixture",
        mixture,
        {
            "the old mean in the variance": "sigma",
            "N for N_k": "sigma",
            "a variance for a standard deviation": "sigma",
            "the weights left out of the E step": "pi",
            NUDGE: "sigma",
        },
    ),
    Derivation(
        "em_pca",
        pca,
        {
            "E[z]² for E[z²]": "W",
            "the old W in the variance": "sigma",
            "N for N·D": "sigma",
            NUDGE: "W",
        },
    ),
]
