"""Groups that share a prior, which is itself unknown."""

import pymc as pm
from numpy.typing import ArrayLike

from conjucheck_arguments import families
from conjucheck_models import parts

__all__ = ["hierarchical_binomial", "hierarchical_normal", "hierarchical_poisson"]


def hierarchical_normal(
    y: ArrayLike, sigma: ArrayLike, *, m: float = 0.0, precision: float, tau_scale: float
) -> pm.Model:
    """A meta-analysis. NUTS sees theta non-centred, as (theta − mu) / tau.

    tau      ~ HalfCauchy(tau_scale)
    mu       ~ Normal(m, precision)
    theta[j] ~ Normal(mu, sd tau)
    y[j]     ~ Normal(theta[j], sd sigma[j])
    """
    _, y, sigma, m, precision, tau_scale = families.hierarchical_normal(y, sigma, m, precision, tau_scale)
    groups = len(y)
    with pm.Model() as model:
        y, sigma, tau_scale = parts.data(y=y, sigma=sigma, tau_scale=tau_scale)
        tau = pm.HalfCauchy("tau", beta=tau_scale)
        mu = parts.gaussian("mu", m, precision)
        theta = pm.Normal("theta", mu=mu, sigma=tau, shape=groups, default_transform=parts.Standardised())
        pm.Normal("observed", mu=theta, sigma=sigma, observed=y)
    return model


def hierarchical_binomial(successes: ArrayLike, trials: ArrayLike) -> pm.Model:
    """Related chances of success.

    mu           ~ Uniform(0, 1)
    kappa        ~ Pareto(shape 1/2, minimum 1)
    theta[j]     ~ Beta(mu * kappa, (1 − mu) * kappa)
    successes[j] ~ Binomial(trials[j], theta[j])
    """
    _, successes, trials = families.hierarchical_binomial(successes, trials)
    groups = len(successes)
    with pm.Model() as model:
        successes, trials = parts.data(successes=successes, trials=trials)
        mu = pm.Uniform("mu", 0, 1)
        kappa = pm.Pareto("kappa", alpha=0.5, m=1)
        theta = pm.Beta("theta", alpha=mu * kappa, beta=(1 - mu) * kappa, shape=groups)
        pm.Binomial("observed", n=trials.astype("int64"), p=theta, observed=successes)
    return model


def hierarchical_poisson(x: ArrayLike, exposure: ArrayLike, *, a: float, b: float) -> pm.Model:
    """Related rates of events.

    shape   ~ Exponential(1)
    beta    ~ Gamma(a, b)
    rate[j] ~ Gamma(shape, beta)
    x[j]    ~ Poisson(rate[j] * exposure[j])
    """
    _, x, exposure, a, b = families.hierarchical_poisson(x, exposure, a, b)
    groups = len(x)
    with pm.Model() as model:
        x, exposure = parts.data(x=x, exposure=exposure)
        shape = pm.Exponential("shape", lam=1)
        beta = parts.gamma("beta", a, b)
        rate = pm.Gamma("rate", alpha=shape, beta=beta, shape=groups)
        pm.Poisson("observed", mu=rate * exposure, observed=x)
    return model
