"""Mean field, q(mu) q(tau), for the model of `normal_gamma`."""

from functools import partial

import numpy as np
from scipy import stats
from scipy.special import digamma, gammaln

import conjucheck as cc
from benchmarks.gallery import NUDGE, Derivation, nudged
from benchmarks.gallery.normal_gamma import KAPPA, A, B, M, N, data_and_model

# q, some way from its fixed point: mu ~ Normal(MEAN, VARIANCE) and tau ~ Gamma(SHAPE, RATE).
MEAN, VARIANCE, SHAPE, RATE = 1.5, 0.04, 12.0, 7.0
Q = {"mu": stats.norm(MEAN, VARIANCE**0.5), "tau": stats.gamma(SHAPE, scale=1 / RATE)}


def squares(x, slip):
    """The means under q of Σ(x − mu)² and of (mu − M)²."""
    variance = 0 if slip == "E[mu]² for E[mu²]" else VARIANCE
    return np.sum((x - MEAN) ** 2) + N * variance, (MEAN - M) ** 2 + variance


def mean_field(slip, seed):
    x, model = data_and_model(seed)
    of_data, of_prior = squares(x, slip)
    mean = x.mean() if slip == "the prior left out of the mean" else (KAPPA * M + x.sum()) / (KAPPA + N)
    a = A + (N + (slip != "the half count of mu's prior lost")) / 2
    b = (B + (of_data + KAPPA * of_prior) / 2) * nudged(slip)
    update = {
        "mu": stats.norm(mean, ((KAPPA + N) * SHAPE / RATE) ** -0.5),
        "tau": stats.gamma(a, scale=1 / b),
    }
    return partial(cc.verify_mean_field, model, Q, update)


def elbo(slip, seed):
    x, model = data_and_model(seed)
    of_data, of_prior = squares(x, slip)
    tau = SHAPE / RATE
    log_tau = np.log(tau) if slip == "log E[tau] for E[log tau]" else digamma(SHAPE) - np.log(RATE)
    value = (N + 1) / 2 * (log_tau - np.log(2 * np.pi)) + np.log(KAPPA) / 2
    value -= tau * (of_data + KAPPA * of_prior) / 2
    value += A * np.log(B) - gammaln(A) + (A - 1) * log_tau - B * tau
    value += Q["mu"].entropy() * (-1 if slip == "an entropy of the wrong sign" else 1)
    value += Q["tau"].entropy() * (slip != "an entropy lost") * nudged(slip)
    return partial(cc.verify_elbo, model, Q, value)


DERIVATIONS = [
    Derivation(
        "mean_field_normal_gamma",
        mean_field,
        {
            "E[mu]² for E[mu²]": "tau.scale",
            "the half count of mu's prior lost": "tau.a",
            "the prior left out of the mean": "mu.loc",
            NUDGE: "tau.scale",
        },
    ),
    Derivation(
        "elbo_normal_gamma",
        elbo,
        {
            "an entropy lost": "tau",
            "an entropy of the wrong sign": "mu",
            "E[mu]² for E[mu²]": "mu",
            "log E[tau] for E[log tau]": "tau",
            # One number cannot tell which term is slightly off.
            NUDGE: ".elbo",
        },
    ),
]
