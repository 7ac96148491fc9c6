"""The baseline of benchmarks/speed.py: what a careful PyMC user writes for eight of the problems."""

import sys
from typing import Any

import arviz as az
import numpy as np
import pymc as pm

import conjucheck as cc


def binomial(successes: int, trials: int, a: float, b: float) -> None:
    pm.Binomial("y", trials, pm.Beta("mu", a, b), observed=successes)


def bernoulli(x: Any, a: float, b: float) -> None:
    pm.Bernoulli("y", pm.Beta("mu", a, b), observed=x)


def multinomial(counts: dict[str, int], alpha: float) -> None:
    votes = np.array(list(counts.values()))
    pm.Multinomial("y", votes.sum(), pm.Dirichlet("pi", np.full(len(votes), alpha)), observed=votes)


def poisson(x: Any, a: float, b: float) -> None:
    pm.Poisson("y", pm.Gamma("rate", a, b), observed=x)


def normal_gamma(x: Any, m: float, kappa: float, a: float, b: float) -> None:
    lam = pm.Gamma("lam", a, b)
    pm.Normal("y", pm.Normal("mu", m, tau=kappa * lam), tau=lam, observed=x)


def reference_normal(x: Any, **_: float) -> None:
    pm.Normal("y", pm.Flat("mu"), pm.math.exp(pm.Flat("log_sigma")), observed=x)


def regression(X: Any, y: Any, sigma: float, m: float, precision: float) -> None:
    w = pm.Normal("w", m, tau=precision, shape=X.shape[1])
    pm.Normal("y", X.to_numpy() @ w, sigma, observed=y.to_numpy())


MODELS = {
    "coin": binomial,
    "bernoulli": bernoulli,
    "placenta_previa": binomial,
    "poll": multinomial,
    "horse_kicks": poisson,
    "midge": normal_gamma,
    "newcomb": reference_normal,
    "diabetes": regression,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or MODELS:
        with pm.Model():
            MODELS[name](**cc.problem(name).inputs)
            trace = pm.sample(10_000, chains=4, nuts_sampler="nutpie", random_seed=1, progressbar=False)
            pm.sample_posterior_predictive(trace, random_seed=1, progressbar=False)
        print(name, az.mcse(trace))
