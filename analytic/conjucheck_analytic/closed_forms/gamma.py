"""A Gamma prior, with shape a and rate b, on a rate or a precision."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional
from conjucheck_analytic.distributions.continuous import Gamma, Normal, StudentT
from conjucheck_analytic.distributions.counts import NegativeBinomial
from conjucheck_analytic.distributions.heavy_tailed import BetaPrime, Burr, Exponentiated, Pareto
from conjucheck_analytic.numerics.evidence import gamma_evidence, total
from conjucheck_analytic.numerics.special import LOG_2PI, log_poisson, log_ratio
from conjucheck_analytic.numerics.text import written
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution

__all__ = [
    "gamma_exponential",
    "gamma_gamma",
    "gamma_pareto",
    "gamma_poisson",
    "gamma_weibull",
    "normal_precision",
]


def gamma_poisson(x: ArrayLike, *, a: float, b: float, exposure: ArrayLike = 1.0) -> Solution:
    """Counts of events that come at an unknown rate.

    rate     ~ Gamma(a, b)
    x[n]     ~ Poisson(rate * exposure[n])
    rate | x ~ Gamma(a + sum(x), b + sum(exposure))

    `predictive(exposure=1)` is negative binomial, with mean exposure * a_N / b_N.
    """
    (exposure,) = check.by_row(x, exposure=exposure)
    x = check.counts("x", x)
    a, b = check.gamma_prior(a, b, informs_a=x.any(), informs_b=len(x))
    exposure = check.positive_each("exposure", exposure, len(x), "entries of x")

    posterior = Gamma(a + x.sum(), b + exposure.sum())

    def log_likelihood(rate: float) -> float:
        return total(lambda k, t: log_poisson(k, rate * t), x, exposure)

    def predictive(exposure: ArrayLike = 1.0) -> NegativeBinomial:
        exposure = check.as_floats("exposure", exposure)
        check.require("exposure", exposure, exposure > 0, "positive")
        return NegativeBinomial(posterior.a, exposure / posterior.b)

    observed = Observed(x, lambda rate: log_poisson(x, rate[:, None] * exposure), exposure)
    return _solution(
        "rate", observed, posterior, _bayes_rule(Gamma(a, b), posterior, log_likelihood), predictive
    )


def normal_precision(x: ArrayLike, *, mu: float, a: float, b: float) -> Solution:
    """Gaussian data of known mean and unknown precision.

    lam     ~ Gamma(a, b)
    x[n]    ~ Normal(mu, precision=lam)
    lam | x ~ Gamma(a + N/2, b + sum((x − mu)²)/2)

    The predictive is t(2 a_N, mu, b_N / a_N).
    """
    x = check.observations("x", x)
    mu = check.number("mu", mu)
    a, b = check.gamma_prior(a, b, informs_a=len(x), informs_b=np.any(x != mu))

    n, squares = len(x), total(lambda x: (x - mu) ** 2, x)
    a_n, b_n = a + n / 2, b + squares / 2
    evidence = gamma_evidence(a, b, n / 2, squares / 2, -n / 2 * LOG_2PI)
    observed = Observed(x, lambda lam: Normal(mu, lam[:, None] ** -0.5).logpdf(x))
    return _solution(
        "lam", observed, Gamma(a_n, b_n), evidence, lambda: StudentT(mu, np.sqrt(b_n / a_n), 2 * a_n)
    )


def gamma_exponential(x: ArrayLike, *, a: float, b: float) -> Solution:
    """Waiting times at an unknown rate.

    rate     ~ Gamma(a, b)
    x[n]     ~ Exponential(rate)
    rate | x ~ Gamma(a + N, b + sum(x))

    The predictive is Lomax, with survival function (1 + x / b_N)^−a_N.
    """
    x = check.at_least("x", x, 0)
    a, b = check.gamma_prior(a, b, informs_a=len(x), informs_b=x.any())

    n, waited = len(x), x.sum()
    a_n, b_n = a + n, b + waited
    evidence = gamma_evidence(a, b, n, waited, 0)
    observed = Observed(x, lambda rate: Gamma(1.0, rate[:, None]).logpdf(x))
    return _solution("rate", observed, Gamma(a_n, b_n), evidence, lambda: Burr(a_n, b_n))


def gamma_gamma(x: ArrayLike, *, shape: float, a: float, b: float) -> Solution:
    """Gamma data of known shape and unknown rate.

    rate     ~ Gamma(a, b)
    x[n]     ~ Gamma(shape, rate)
    rate | x ~ Gamma(a + N * shape, b + sum(x))

    The predictive is b_N times a beta prime(shape, a_N).
    """
    x = check.positive_observations("x", x)
    shape = check.positive("shape", shape)
    a, b = check.gamma_prior(a, b, informs_a=len(x), informs_b=len(x))

    a_n, b_n = a + len(x) * shape, b + x.sum()
    evidence = _bayes_rule(Gamma(a, b), Gamma(a_n, b_n), lambda rate: total(Gamma(shape, rate).logpdf, x))
    observed = Observed(x, lambda rate: Gamma(shape, rate[:, None]).logpdf(x))
    return _solution("rate", observed, Gamma(a_n, b_n), evidence, lambda: BetaPrime(shape, a_n, b_n))


def gamma_weibull(x: ArrayLike, *, shape: float, a: float, b: float) -> Solution:
    """Lifetimes of known Weibull shape.

    rate     ~ Gamma(a, b)
    x[n]     ~ Weibull, with survival function exp(−rate * x^shape)
    rate | x ~ Gamma(a + N, b + sum(x^shape))

    The predictive is Burr, with survival function (1 + x^shape / b_N)^−a_N.
    """
    x = check.positive_observations("x", x)
    shape = check.positive("shape", shape)
    a, b = check.gamma_prior(a, b, informs_a=len(x), informs_b=len(x))

    n, wear = len(x), total(lambda x: x**shape, x)
    a_n, b_n = a + n, b + wear
    evidence = gamma_evidence(a, b, n, wear, n * np.log(shape) + (shape - 1) * total(np.log, x))
    observed = Observed(
        x, lambda rate: np.log(np.outer(rate, shape * x ** (shape - 1))) - np.outer(rate, x**shape)
    )
    return _solution("rate", observed, Gamma(a_n, b_n), evidence, lambda: Burr(a_n, b_n, shape))


def gamma_pareto(x: ArrayLike, *, minimum: float, a: float, b: float) -> Solution:
    """A power-law tail above a known minimum.

    index     ~ Gamma(a, b)
    x[n]      ~ Pareto(minimum, index)
    index | x ~ Gamma(a + N, b + sum(log(x / minimum)))

    In the predictive, log(x / minimum) is Lomax, and x has no finite mean.
    """
    minimum = check.positive("minimum", minimum)
    x = check.at_least("x", x, minimum)
    a, b = check.gamma_prior(a, b, informs_a=len(x), informs_b=np.any(x > minimum))

    n, excess = len(x), total(lambda x: log_ratio(x, minimum), x)
    a_n, b_n = a + n, b + excess
    evidence = gamma_evidence(a, b, n, excess, -total(np.log, x))
    observed = Observed(x, lambda index: Pareto(minimum, index[:, None]).logpdf(x))
    return _solution(
        "index", observed, Gamma(a_n, b_n), evidence, lambda: Exponentiated(Burr(a_n, b_n), minimum)
    )


def _bayes_rule(prior: Gamma, posterior: Gamma, log_likelihood: Callable[[float], Any]) -> float | None:
    """The log evidence, read at the posterior's mean, where no term is huge."""
    if prior.a <= 0 or prior.b <= 0:
        return None
    rate = posterior.mean()
    return log_likelihood(rate) + (prior.logpdf(rate) - posterior.logpdf(rate))


def _solution(
    variable: str,
    observed: Observed,
    posterior: Gamma,
    log_evidence: float | None,
    predictive: Callable[..., Any],
) -> Solution:
    a, b = posterior.a, posterior.b
    return Solution(
        parameters={"a": a, "b": b},
        net=BayesNet({variable: Conditional(posterior)}),
        marginals={variable: posterior},
        predictive=predictive,
        mode={variable: (a - 1) / b} if a >= 1 else None,
        log_evidence=log_evidence,
        formula=f"{variable} ~ {written('Gamma', a=a, b=b)}",
        observed=observed,
    )
