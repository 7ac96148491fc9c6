"""Gibbs steps for three regressions: the Bayesian LASSO, the probit, and spike and slab."""

from functools import partial

import numpy as np
import pymc as pm
from scipy import special, stats

import conjucheck as cc
from benchmarks.gallery import NUDGE, Derivation, nudged

N, P, LAM, A, B = 50, 4, 1.5, 2.0, 1.0
CHANCE, SPIKE, SLAB = 0.3, 0.1, 3.0


def data(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N, P))
    return X, X @ [1.2, 0.0, -0.4, 0.0] + rng.normal(size=N)


def lasso_model(X, y):
    """The steps are stated for 1/tau² and sigma², though the model declares tau² and the precision."""
    with pm.Model() as model:
        sigma2 = pm.Deterministic("sigma2", 1 / pm.Gamma("precision", A, B))
        tau2 = pm.Exponential("tau2", LAM**2 / 2, shape=P)
        pm.Deterministic("inv_tau2", 1 / tau2)
        beta = pm.Normal("beta", 0, pm.math.sqrt(sigma2 * tau2))
        pm.Normal("y", X @ beta, pm.math.sqrt(sigma2), observed=y)
    return model


def lasso_scales(slip, seed):
    def step(beta, sigma2):
        mu = LAM * (1 if slip == "sigma left out" else np.sqrt(sigma2)) / np.abs(beta)
        mu = mu**2 if slip == "the root lost" else mu
        return pm.Wald.dist(mu * nudged(slip), LAM if slip == "lambda for its square" else LAM**2)

    return partial(cc.verify_conditional, lasso_model(*data(seed)), {"inv_tau2": step})


def lasso_block(slip, seed):
    """The variance with the weights integrated out, and then the weights."""
    X, y = data(seed)

    def precision(inv_tau2):
        return X.T @ X + np.diag(inv_tau2)

    def variance(inv_tau2):
        fitted = y @ X @ np.linalg.solve(precision(inv_tau2), X.T @ y)
        a = A + (N + P * (slip == "the weights' half-counts kept")) / 2
        return stats.invgamma(a, scale=(B + (y @ y - fitted) / 2) * nudged(slip))

    def weights(inv_tau2, sigma2):
        cov = np.linalg.inv(precision(1 / inv_tau2 if slip == "tau² for its inverse" else inv_tau2))
        return stats.multivariate_normal(cov @ X.T @ y, cov * (1 if slip == "sigma² left out" else sigma2))

    return partial(cc.verify_conditional, lasso_model(X, y), {"sigma2": variance, "beta": weights})


def probit_model(X, y):
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, SLAB, shape=P)
        z = pm.Normal("z", X @ beta, 1, initval=np.where(y > 0, 0.5, -0.5))
        pm.Potential("signs", pm.math.switch(pm.math.eq(z > 0, y > 0), 0, -np.inf))
    return model


def probit_latents(slip, seed):
    X, y = data(seed)

    def step(beta):
        mean, sd = X @ beta, 2 if slip == "the wrong spread" else nudged(slip)
        bound = 0 if slip == "the bound not standardised" else -mean / sd
        above = y < 0 if slip == "the sides swapped" else y > 0
        return stats.truncnorm(np.where(above, bound, -np.inf), np.where(above, np.inf, bound), mean, sd)

    return partial(cc.verify_conditional, probit_model(X, y), {"z": step})


def probit_weights(slip, seed):
    X, y = data(seed)
    precision = X.T @ X + np.eye(P) / SLAB ** (1 if slip == "an sd for the prior's variance" else 2)

    def step(z):
        mean = np.linalg.solve(precision, X.T @ (y > 0 if slip == "y for z" else z)) * nudged(slip)
        cov = precision if slip == "the precision for the covariance" else np.linalg.inv(precision)
        return stats.multivariate_normal(mean, cov)

    return partial(cc.verify_conditional, probit_model(X, y), {"beta": step})


def spike_and_slab_model(X, y):
    with pm.Model() as model:
        gamma = pm.Bernoulli("gamma", CHANCE, shape=P)
        beta = pm.Normal("beta", 0, pm.math.switch(gamma, SLAB, SPIKE))
        pm.Normal("y", X @ beta, pm.math.sqrt(pm.InverseGamma("sigma2", A, B)), observed=y)
    return model


def indicators(slip, seed):
    def step(beta):
        power = 2 if slip == "a variance for an sd" else 1
        log_odds = stats.norm.logpdf(beta, 0, SLAB**power) - stats.norm.logpdf(beta, 0, SPIKE**power)
        log_odds += np.log(SLAB / SPIKE) if slip == "the normalisers left out" else 0
        log_odds += 0 if slip == "the prior odds left out" else special.logit(CHANCE * nudged(slip))
        return pm.Bernoulli.dist(logit_p=log_odds)

    return partial(cc.verify_conditional, spike_and_slab_model(*data(seed)), {"gamma": step})


def collapsed_indicator(slip, seed):
    X, y = data(seed)

    def log_evidence(gamma, sigma2):
        variances = np.where(gamma, SLAB, SPIKE) ** 2
        precision, pull = X.T @ X / sigma2 + np.diag(1 / variances), X.T @ y / sigma2
        prior = 0 if slip == "the prior's determinant lost" else np.log(variances).sum()
        determinant = (-1 if slip == "the determinant inverted" else 1) * np.linalg.slogdet(precision)[1]
        return (pull @ np.linalg.solve(precision, pull) - determinant - prior) / 2

    def step(gamma, sigma2):
        on, off = (log_evidence(np.where(np.arange(P) == 1, value, gamma), sigma2) for value in (1, 0))
        odds = 0 if slip == "the prior odds left out" else special.logit(CHANCE * nudged(slip))
        return stats.bernoulli(special.expit(odds + on - off))

    return partial(
        cc.verify_conditional, spike_and_slab_model(X, y), {"gamma[1]": step}, integrate_out=["beta"]
    )


DERIVATIONS = [
    Derivation(
        "gibbs_lasso_scales",
        lasso_scales,
        {
            "sigma left out": "inv_tau2.mu",
            "the root lost": "inv_tau2.mu",
            "lambda for its square": "inv_tau2.lam",
            NUDGE: "inv_tau2.mu",
        },
    ),
    Derivation(
        "gibbs_lasso_block",
        lasso_block,
        {
            "the weights' half-counts kept": "sigma2.a",
            "tau² for its inverse": "beta.cov",
            "sigma² left out": "beta.cov",
            NUDGE: "sigma2.scale",
        },
    ),
    Derivation(
        "gibbs_probit_latents",
        probit_latents,
        {
            "the bound not standardised": "z.a|b",
            "the sides swapped": "z.a|b",
            "the wrong spread": "z.scale",
            NUDGE: "z.scale",
        },
    ),
    Derivation(
        "gibbs_probit_weights",
        probit_weights,
        {
            "y for z": "beta.mean",
            "an sd for the prior's variance": "beta.cov",
            "the precision for the covariance": "beta.cov",
            NUDGE: "beta.mean",
        },
    ),
    Derivation(
        "gibbs_spike_and_slab",
        indicators,
        dict.fromkeys(
            ["the prior odds left out", "the normalisers left out", "a variance for an sd", NUDGE],
            "gamma.logit_p",
        ),
    ),
    Derivation(
        "collapsed_spike_and_slab",
        collapsed_indicator,
        dict.fromkeys(
            ["the prior odds left out", "the prior's determinant lost", "the determinant inverted", NUDGE],
            "gamma[1].p",
        ),
    ),
]
