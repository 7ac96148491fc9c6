"""A probability under a Beta prior."""

import pymc as pm
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_models import parts

__all__ = ["beta_bernoulli", "beta_binomial", "beta_geometric", "beta_negative_binomial"]


def beta_bernoulli(x: ArrayLike, *, a: float, b: float) -> pm.Model:
    """Zeros and ones.

    mu   ~ Beta(a, b)
    x[n] ~ Bernoulli(mu)
    """
    x = check.binary("x", x)
    a, b = check.beta_prior(a, b, successes=x.any(), failures=not x.all())
    with pm.Model() as model:
        (x,) = parts.data(x=x)
        mu = parts.beta("mu", a, b)
        pm.Bernoulli("observed", p=mu, observed=x)
    return model


def beta_binomial(successes: ArrayLike, trials: ArrayLike, *, a: float, b: float) -> pm.Model:
    """Successes out of known numbers of trials.

    mu           ~ Beta(a, b)
    successes[n] ~ Binomial(trials[n], mu)
    """
    successes, trials = check.binomial_counts(successes, trials)
    a, b = check.beta_prior(a, b, successes=successes.any(), failures=(trials > successes).any())
    with pm.Model() as model:
        successes, trials = parts.data(successes=successes, trials=trials)
        mu = parts.beta("mu", a, b)
        pm.Binomial("observed", n=trials.astype("int64"), p=mu, observed=successes)
    return model


def beta_geometric(x: ArrayLike, *, a: float, b: float) -> pm.Model:
    """Failures before the first success. (`pm.Geometric` counts trials, from 1.)

    mu   ~ Beta(a, b)
    x[n] ~ NegativeBinomial(1, mu)
    """
    return beta_negative_binomial(x, r=1, a=a, b=b)


def beta_negative_binomial(x: ArrayLike, *, r: float, a: float, b: float) -> pm.Model:
    """Failures before the r-th success.

    mu   ~ Beta(a, b)
    x[n] ~ NegativeBinomial(r, mu)
    """
    x, r = check.counts("x", x), check.positive("r", r)
    a, b = check.beta_prior(a, b, successes=len(x), failures=x.any())
    with pm.Model() as model:
        x, r = parts.data(x=x, r=r)
        mu = parts.beta("mu", a, b)
        pm.NegativeBinomial("observed", n=r, p=mu, observed=x)
    return model
