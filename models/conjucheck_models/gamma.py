"""A rate, a precision or a tail index under a Gamma prior. Gamma always takes a rate."""

import pymc as pm
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_models import parts

__all__ = [
    "gamma_exponential",
    "gamma_gamma",
    "gamma_pareto",
    "gamma_poisson",
    "gamma_weibull",
    "normal_precision",
]


def normal_precision(x: ArrayLike, *, mu: float, a: float, b: float) -> pm.Model:
    """Gaussian noise around a known mean.

    lam  ~ Gamma(a, b)
    x[n] ~ Normal(mu, precision lam)
    """
    x, mu = check.observations("x", x), check.number("mu", mu)
    a, b = check.gamma_prior(a, b, informs_a=len(x), informs_b=(x != mu).any())
    with pm.Model() as model:
        x, mu = parts.data(x=x, mu=mu)
        lam = parts.gamma("lam", a, b)
        pm.Normal("observed", mu=mu, tau=lam, observed=x)
    return model


def gamma_poisson(x: ArrayLike, *, a: float, b: float, exposure: ArrayLike = 1.0) -> pm.Model:
    """Counts at an unknown rate.

    rate ~ Gamma(a, b)
    x[n] ~ Poisson(rate * exposure[n])
    """
    (exposure,) = check.by_row(x, exposure=exposure)
    x = check.counts("x", x)
    a, b = check.gamma_prior(a, b, informs_a=x.any(), informs_b=len(x))
    exposure = check.positive_each("exposure", exposure, len(x), "entries of x")
    with pm.Model() as model:
        x, exposure = parts.data(x=x, exposure=exposure)
        rate = parts.gamma("rate", a, b)
        pm.Poisson("observed", mu=rate * exposure, observed=x)
    return model


def gamma_exponential(x: ArrayLike, *, a: float, b: float) -> pm.Model:
    """Waiting times.

    rate ~ Gamma(a, b)
    x[n] ~ Exponential(rate)
    """
    x = check.at_least("x", x, 0)
    a, b = check.gamma_prior(a, b, informs_a=len(x), informs_b=x.any())
    with pm.Model() as model:
        (x,) = parts.data(x=x)
        rate = parts.gamma("rate", a, b)
        pm.Exponential("observed", lam=rate, observed=x)
    return model


def gamma_gamma(x: ArrayLike, *, shape: float, a: float, b: float) -> pm.Model:
    """Gamma observations of known shape.

    rate ~ Gamma(a, b)
    x[n] ~ Gamma(shape, rate)
    """
    x, shape = check.positive_observations("x", x), check.positive("shape", shape)
    a, b = check.gamma_prior(a, b, informs_a=len(x), informs_b=len(x))
    with pm.Model() as model:
        x, shape = parts.data(x=x, shape=shape)
        rate = parts.gamma("rate", a, b)
        pm.Gamma("observed", alpha=shape, beta=rate, observed=x)
    return model


def gamma_weibull(x: ArrayLike, *, shape: float, a: float, b: float) -> pm.Model:
    """Lifetimes of known shape, which outlast x with probability exp(-rate * x**shape).

    rate ~ Gamma(a, b)
    x[n] ~ Weibull(shape, scale rate**(-1 / shape))
    """
    x, shape = check.positive_observations("x", x), check.positive("shape", shape)
    a, b = check.gamma_prior(a, b, informs_a=len(x), informs_b=len(x))
    with pm.Model() as model:
        x, shape = parts.data(x=x, shape=shape)
        rate = parts.gamma("rate", a, b)
        pm.Weibull("observed", alpha=shape, beta=rate ** (-1 / shape), observed=x)
    return model


def gamma_pareto(x: ArrayLike, *, minimum: float, a: float, b: float) -> pm.Model:
    """A power-law tail above a known minimum.

    index ~ Gamma(a, b)
    x[n]  ~ Pareto(index, minimum)
    """
    minimum = check.positive("minimum", minimum)
    x = check.at_least("x", x, minimum)
    a, b = check.gamma_prior(a, b, informs_a=len(x), informs_b=(x > minimum).any())
    with pm.Model() as model:
        x, minimum = parts.data(x=x, minimum=minimum)
        index = parts.gamma("index", a, b)
        pm.Pareto("observed", alpha=index, m=minimum, observed=x)
    return model
