"""Mean field, q(w) q(alpha), for a regression with an unknown weight precision.

alpha ~ Gamma(A, B)
w[d]  ~ Normal(0, precision alpha)
y[n]  ~ Normal(X[n] @ w, precision BETA)
"""

from functools import partial

import numpy as np
import pymc as pm
from scipy import stats
from scipy.special import digamma, gammaln

import conjucheck as cc
from benchmarks.gallery import NUDGE, Derivation, nudged

N, D, A, B, BETA = 50, 4, 2.0, 0.5, 3.0
SHAPE, RATE = 5.0, 3.0


def setting(seed):
    """The data, the model, and a q some way from its fixed point."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N, D)) + 0.5
    y = X @ rng.normal(size=D) + rng.normal(0, BETA**-0.5, N)
    with pm.Model() as model:
        w = pm.Normal("w", 0, tau=pm.Gamma("alpha", A, B), shape=D)
        pm.Normal("y", X @ w, tau=BETA, observed=y)
    w = stats.multivariate_normal(np.linalg.lstsq(X, y)[0] * 0.9, np.linalg.inv(X.T @ X + np.eye(D)))
    return X, y, model, {"w": w, "alpha": stats.gamma(SHAPE, scale=1 / RATE)}


def mean_field(slip, seed):
    X, y, model, q = setting(seed)
    m, S = q["w"].mean, q["w"].cov
    alpha = A / B if slip == "the prior's mean for E[alpha]" else SHAPE / RATE
    cov = np.linalg.inv(alpha * np.eye(D) + BETA * X.T @ X)
    mean = cov @ X.T @ y * (1 if slip == "the noise precision lost" else BETA) * nudged(slip)
    a = A + (N if slip == "N for D" else D) / 2
    b = B + (m @ m + (slip != "E[w]² for E[w²]") * np.trace(S)) / 2
    update = {"w": stats.multivariate_normal(mean, cov), "alpha": stats.gamma(a, scale=1 / b)}
    return partial(cc.verify_mean_field, model, q, update)


def elbo(slip, seed):
    X, y, model, q = setting(seed)
    m, S, alpha = q["w"].mean, q["w"].cov, SHAPE / RATE
    log_alpha = np.log(alpha) if slip == "log E[alpha] for E[log alpha]" else digamma(SHAPE) - np.log(RATE)
    squares = np.sum((y - X @ m) ** 2) + (slip != "the trace lost from the likelihood") * np.trace(
        X.T @ X @ S
    )
    value = N / 2 * np.log(BETA / (2 * np.pi)) - BETA * squares / 2
    value += D / 2 * (log_alpha - np.log(2 * np.pi)) - alpha * (m @ m + np.trace(S)) / 2
    value += A * np.log(B) - gammaln(A) + (A - 1) * log_alpha - B * alpha
    value += q["alpha"].entropy() * (slip != "an entropy lost")
    factor = -1 if slip == "an entropy of the wrong sign" else nudged(slip)
    return partial(cc.verify_elbo, model, q, value + q["w"].entropy() * factor)


DERIVATIONS = [
    Derivation(
        "mean_field_regression",
        mean_field,
        {
            "E[w]² for E[w²]": "alpha.scale",
            "N for D": "alpha.a",
            "the prior's mean for E[alpha]": "w.cov",
            "the noise precision lost": "w.mean",
            NUDGE: "w.mean",
        },
    ),
    Derivation(
        "elbo_regression",
        elbo,
        {
            "the trace lost from the likelihood": "w",
            "log E[alpha] for E[log alpha]": "alpha",
            "an entropy lost": "alpha",
            "an entropy of the wrong sign": "w",
            NUDGE: ".elbo",
        },
    ),
]
