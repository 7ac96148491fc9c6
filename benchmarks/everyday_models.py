"""Models as their users write them, on made-up data. Each docstring is a row's title in `derive_speed`."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy.special import expit

Rng = np.random.Generator


def regression(rng: Rng) -> None:
    """a regression, 1,350 rows"""
    X = rng.normal(size=(1350, 6))
    y = rng.normal(X @ rng.normal(size=6))
    pm.Normal("y", X @ pm.Normal("w", 0, 10, shape=6), pm.HalfCauchy("sigma", 2.5), observed=y)


def schools(rng: Rng) -> None:
    """eight schools"""
    theta = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=8)
    pm.Normal("y", theta, [15, 10, 16, 11, 9, 11, 10, 18], observed=[28, 8, -3, 7, -1, 1, 18, 12])


def _varying(name: str, size: int) -> Any:
    return pm.Normal(name, pm.Normal(f"mean_{name}", 0, 10), pm.HalfCauchy(f"sd_{name}", 1), shape=size)


def intercepts(rng: Rng, size: int = 85) -> None:
    """varying intercepts, 85 groups"""
    group, x = rng.integers(size, size=10 * size), rng.random(10 * size) < 0.2
    y = rng.normal(rng.normal(1.5, 0.3, size)[group] - 0.7 * x, 0.75)
    pm.Normal(
        "y", _varying("a", size)[group] + pm.Normal("b", 0, 10) * x, pm.HalfCauchy("sigma", 1), observed=y
    )


def slopes(rng: Rng, size: int = 85) -> None:
    """varying slopes too"""
    group, x = rng.integers(size, size=10 * size), rng.normal(size=10 * size)
    y = rng.normal(rng.normal(1.5, 0.3, size)[group] + rng.normal(-0.7, 0.3, size)[group] * x, 0.75)
    mean = _varying("a", size)[group] + _varying("b", size)[group] * x
    pm.Normal("y", mean, pm.HalfCauchy("sigma", 1), observed=y)


def level(rng: Rng, size: int = 100) -> None:
    """a local level, 100 steps"""
    y, first = rng.normal(np.cumsum(rng.normal(0, 0.3, size))), pm.Normal.dist(0, 10)
    x = pm.GaussianRandomWalk("x", sigma=pm.HalfNormal("step", 1), init_dist=first, steps=size - 1)
    pm.Normal("y", x, pm.HalfNormal("sigma", 2), observed=y)


def long_level(rng: Rng) -> None:
    """a local level, 20,000 steps"""
    level(rng, 20_000)


def _predictor(rng: Rng) -> tuple[np.ndarray, Any]:
    """The true one, and the model's."""
    X = rng.normal(size=(200, 10))
    return X @ rng.normal(0, 0.3, 10), X @ pm.Normal("w", 0, 2, shape=10)


def logistic(rng: Rng) -> None:
    """logistic, 10 predictors"""
    true, eta = _predictor(rng)
    pm.Bernoulli("y", logit_p=pm.Normal("a", 0, 5) + eta, observed=rng.random(200) < expit(true))


def poisson(rng: Rng) -> None:
    """Poisson, 10 predictors"""
    true, eta = _predictor(rng)
    pm.Poisson("y", pm.math.exp(pm.Normal("a", 0, 5) + eta), observed=rng.poisson(np.exp(1 + true)))


def negative_binomial(rng: Rng) -> None:
    """negative binomial, 10 predictors"""
    true, eta = _predictor(rng)
    y, mean = rng.negative_binomial(3, 3 / (3 + np.exp(1 + true))), pm.math.exp(pm.Normal("a", 0, 5) + eta)
    pm.NegativeBinomial("y", mu=mean, alpha=pm.Exponential("alpha", 0.2), observed=y)


def ordinal(rng: Rng) -> None:
    """ordinal, 10 predictors"""
    true, eta = _predictor(rng)
    cuts = pm.Normal("cuts", [-1, 0, 1], 2, transform=pm.distributions.transforms.ordered)
    pm.OrderedLogistic(
        "y", eta, cuts, observed=np.digitize(rng.logistic(true), [-1, 0, 1.5]), compute_p=False
    )


def two_groups(rng: Rng) -> None:
    """two Student-t groups"""
    group = np.repeat([0, 1], [47, 42])
    y = 101 + group + 1.5 * rng.standard_t(2, len(group))
    mu, sd = pm.Normal("mu", 100, 10, shape=2), pm.Uniform("sd", 0.1, 10, shape=2)
    pm.StudentT("y", nu=1 + pm.Exponential("nu", 1 / 29), mu=mu[group], sigma=sd[group], observed=y)


def glmm(rng: Rng, size: int = 200, *, is_centred: bool = True, is_poisson: bool = True) -> None:
    """a Poisson GLMM, 200 groups, centred"""
    group, x = np.repeat(np.arange(size), 5), rng.normal(size=5 * size)
    true, a, tau = rng.normal(0.5, 0.6, size)[group] + 0.3 * x, pm.Normal("a", 0, 2), pm.HalfNormal("tau", 1)
    u = pm.Normal("u", a, tau, shape=size) if is_centred else a + tau * pm.Normal("z", shape=size)
    eta = u[group] + pm.Normal("b", 0, 1) * x
    if is_poisson:
        pm.Poisson("y", pm.math.exp(eta), observed=rng.poisson(np.exp(true)))
    else:
        pm.Binomial("y", 6, logit_p=eta, observed=rng.binomial(6, expit(true)))


def binomial_glmm(rng: Rng) -> None:
    """a binomial GLMM, 200 groups, non-centred"""
    glmm(rng, is_centred=False, is_poisson=False)


def hidden_markov(rng: Rng, size: int = 1000) -> None:
    """a hidden Markov model, 1,000 steps, by a forward recursion in `scan`"""
    y = rng.normal(4 + 3 * (np.cumsum(rng.random(size) < 0.1) % 2))
    rows = pm.Dirichlet("rows", np.ones((2, 2)))
    mu = pm.Normal("mu", [3, 8], 2, transform=pm.distributions.transforms.ordered)
    emissions = pm.logp(pm.Normal.dist(mu, 1), y[:, None])
    logs, _ = pytensor.scan(
        lambda emission, logs, steps: pt.logsumexp(logs[:, None] + steps, axis=0) + emission,
        [emissions[1:]],
        [emissions[0]],
        [pt.log(rows)],
    )
    pm.Potential("y", pt.logsumexp(logs[-1]))


def arma(rng: Rng) -> None:
    """an ARMA(1,1) in `scan`, 200 steps"""
    y = np.convolve(rng.normal(size=210), [1, 0.9, 0.5, 0.25, 0.1])[10:210]
    mu, phi, theta = pm.Normal("mu", 0, 10), pm.Normal("phi", 0, 2), pm.Normal("theta", 0, 2)
    first = y[0] - mu - phi * mu
    errors, _ = pytensor.scan(
        lambda before, now, error, mu, phi, theta: now - mu - phi * before - theta * error,
        [pt.as_tensor(y[:-1]), pt.as_tensor(y[1:])],
        [first],
        [mu, phi, theta],
    )
    pm.Potential(
        "y", pm.logp(pm.Normal.dist(0, pm.HalfCauchy("sigma", 2.5)), pt.concatenate([[first], errors]))
    )


def categories(rng: Rng, size: int = 1000) -> None:
    counts = rng.poisson(3, size)
    pm.Multinomial("y", counts.sum(), pm.Dirichlet("p", np.ones(size)), observed=counts)


def rates(rng: Rng, size: int = 10_000) -> None:
    pm.Poisson("y", pm.Gamma("rate", 2, 1, shape=size), observed=rng.poisson(2, size))
