"""Mean field, q(z) q(pi) q(mu) q(tau), for a mixture of Gaussians.

pi     ~ Dirichlet(ALPHA)
mu[k]  ~ Normal(0, precision LAMBDA)
tau[k] ~ Gamma(A, B)
z[n]   ~ Categorical(pi)
x[n]   ~ Normal(mu[z[n]], precision tau[z[n]])
"""

from functools import partial

import numpy as np
import pymc as pm
from scipy import stats
from scipy.special import digamma, entr, gammaln, softmax

import conjucheck as cc
from benchmarks.gallery import NUDGE, Derivation, nudged

N, K, ALPHA, LAMBDA, A, B = 50, 3, 1.5, 0.1, 2.0, 1.0
# q, some way from its fixed point.
COUNTS, MEANS, VARIANCES = np.array([9.0, 20, 14]), np.array([-2.5, 0.4, 3.3]), np.array([0.1, 0.05, 0.2])
SHAPES, RATES = np.array([6.0, 11, 8]), np.array([5.0, 8, 9])


def mixture_data(seed):
    rng = np.random.default_rng(seed)
    z = rng.choice(K, N, p=[0.25, 0.45, 0.3])
    return rng.normal(np.array([-3, 0, 3.5])[z], np.array([0.8, 1, 0.6])[z])


def setting(seed):
    x = mixture_data(seed)
    with pm.Model() as model:
        pi = pm.Dirichlet("pi", np.full(K, ALPHA))
        mu = pm.Normal("mu", 0, tau=LAMBDA, shape=K)
        tau = pm.Gamma("tau", A, B, shape=K)
        z = pm.Categorical("z", pi, shape=N)
        pm.Normal("x", mu[z], tau=tau[z], observed=x)
    r = softmax(-((x[:, None] - MEANS) ** 2) / 3, axis=1)
    q = {
        "z": pm.Categorical.dist(p=r),
        "pi": stats.dirichlet(COUNTS),
        "mu": stats.norm(MEANS, VARIANCES**0.5),
        "tau": stats.gamma(SHAPES, scale=1 / RATES),
    }
    return x, r, model, q


def expectations(x, slip):
    """The means under q of log pi, of log tau, and of (x[n] − mu[k])²."""
    log_pi = digamma(COUNTS) - digamma(COUNTS.sum())
    if slip == "log E[pi] for E[log pi]":
        log_pi = np.log(COUNTS / COUNTS.sum())
    log_tau = (np.log(SHAPES) if slip == "log E[tau] for E[log tau]" else digamma(SHAPES)) - np.log(RATES)
    return log_pi, log_tau, (x[:, None] - MEANS) ** 2 + (slip != "E[mu]² for E[mu²]") * VARIANCES


def mean_field(slip, seed):
    x, r, model, q = setting(seed)
    (log_pi, log_tau, squares), tau, counts = expectations(x, slip), SHAPES / RATES, r.sum(axis=0)
    precision = LAMBDA + tau * counts
    shapes = A + (np.full(K, N) if slip == "N for N_k" else counts) / 2
    update = {
        "z": pm.Categorical.dist(p=softmax(log_pi + log_tau / 2 - tau * squares / 2, axis=1)),
        "pi": stats.dirichlet(ALPHA + counts * nudged(slip)),
        "mu": stats.norm(tau * (x @ r) / precision, precision**-0.5),
        "tau": stats.gamma(shapes, scale=1 / (B + np.sum(r * squares, axis=0) / 2)),
    }
    return partial(cc.verify_mean_field, model, q, update)


def elbo(slip, seed):
    x, r, model, q = setting(seed)
    (log_pi, log_tau, squares), tau = expectations(x, slip), SHAPES / RATES
    value = np.sum(r * (log_pi + (log_tau - np.log(2 * np.pi) - tau * squares) / 2))
    value += gammaln(K * ALPHA) - K * gammaln(ALPHA) + (ALPHA - 1) * log_pi.sum()
    value += np.sum(np.log(LAMBDA / (2 * np.pi)) - LAMBDA * (MEANS**2 + VARIANCES)) / 2
    value += np.sum(A * np.log(B) - gammaln(A) + (A - 1) * log_tau - B * tau)
    value += q["mu"].entropy().sum() + q["tau"].entropy().sum()
    value += q["pi"].entropy() * (-1 if slip == "an entropy of the wrong sign" else 1)
    value += entr(r).sum() * (slip != "the labels' entropy lost") * nudged(slip)
    return partial(cc.verify_elbo, model, q, value)


DERIVATIONS = [
    Derivation(
        "mean_field_mixture",
        mean_field,
        {
            "log E[pi] for E[log pi]": "z.p",
            "log E[tau] for E[log tau]": "z.p",
            "E[mu]² for E[mu²]": "tau.scale",
            "N for N_k": "tau.a",
            NUDGE: "pi.alpha",
        },
    ),
    Derivation(
        "elbo_mixture",
        elbo,
        {
            "the labels' entropy lost": "z",
            "an entropy of the wrong sign": "pi",
            "log E[pi] for E[log pi]": "pi",
            "E[mu]² for E[mu²]": "mu",
            NUDGE: ".elbo",
        },
    ),
]
