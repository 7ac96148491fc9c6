"""Groups that share a prior, which is itself unknown. Given that prior, each group is conjugate."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.distributions.continuous import Beta, Gamma, Normal
from conjucheck_analytic.distributions.counts import Categorical, NegativeBinomial
from conjucheck_analytic.layered.outer import Continuous
from conjucheck_analytic.layered.posterior import Inner, Layered
from conjucheck_analytic.numerics.special import LOG_2PI, log_multinomial, log_poisson, log_rising, pair
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array, families

__all__ = ["hierarchical_binomial", "hierarchical_normal", "hierarchical_poisson"]

_MAX_NEW_TRIALS = 1_000


def hierarchical_normal(
    y: ArrayLike, sigma: ArrayLike, *, m: float = 0.0, precision: float, tau_scale: float
) -> Solution:
    """A meta-analysis: estimates of related effects, each with its standard error.

    tau      ~ HalfCauchy(tau_scale)
    mu       ~ Normal(m, precision)
    theta[j] ~ Normal(mu, sd=tau)
    y[j]     ~ Normal(theta[j], sd=sigma[j])

    tau | y               ~ by quadrature
    mu | tau, y           ~ Normal(m_N, precision_N)
    theta[j] | mu, tau, y ~ Normal(B[j] * mu + (1 − B[j]) * y[j], variance=B[j] * tau²)

    v[j]        = sigma[j]² + tau², the variance of y[j] about mu
    B[j]        = sigma[j]² / v[j]
    precision_N = precision + sum(1 / v)
    m_N         = (precision * m + sum(y / v)) / precision_N

    `precision=0` is a flat prior. `predictive(sigma=0)` is a new study's estimate: at 0, its true effect.
    There is no mode, as the density is unbounded at tau = 0.
    """
    labels, y, sigma, m, precision, tau_scale = families.hierarchical_normal(
        y, sigma, m, precision, tau_scale
    )
    origin = y[np.argmin(sigma)]

    def update(given: Points) -> tuple[Array, Array, Array]:
        v = sigma**2 + given["tau"][:, None] ** 2
        precision_n = precision + np.sum(1 / v, axis=1)
        m_n = origin + (precision * (m - origin) + np.sum((y - origin) / v, axis=1)) / precision_n
        return v, precision_n, m_n

    def log_joint(given: Points) -> Array:
        v, precision_n, m_n = update(given)
        log_prior = np.log(2 / (np.pi * tau_scale)) - np.log1p((given["tau"] / tau_scale) ** 2)
        misfit = np.sum((y - m_n[:, None]) ** 2 / v, axis=1) + precision * (m_n - m) ** 2
        narrowing = np.log(precision_n) - np.log(precision or 1.0)
        return log_prior - (np.sum(LOG_2PI + np.log(v), axis=1) + narrowing + misfit) / 2

    def mu(given: Points) -> Normal:
        _, precision_n, m_n = update(given)
        return Normal(m_n, precision_n**-0.5)

    def shrunk(given: Points, mu: Normal) -> Normal:
        """theta, for a mu that is known (with an sd of 0) or integrated out."""
        tau = given["tau"][:, None]
        B = sigma**2 / (sigma**2 + tau**2)
        return Normal(y + B * (mu.loc[:, None] - y), np.hypot(np.sqrt(B) * tau, B * np.c_[mu.scale]))

    theta = Inner(
        lambda given: shrunk(given, Normal(given["mu"], 0.0)),
        y.shape,
        marginal=lambda given: shrunk(given, mu(given)),
    )
    posterior = Layered(
        {"tau": Continuous(0, np.inf)},
        log_joint,
        {"mu": Inner(mu), "theta": theta},
        hints={"tau": np.array([tau_scale, sigma.min(), np.hypot(y.std(), sigma.min())])},
        cost=60 * len(y),
    )

    def predictive(sigma: float = 0.0) -> Any:
        """A new study's estimate; with no `sigma`, its true effect."""
        noise = check.non_negative("sigma", sigma)

        def new_study(given: Points) -> Normal:
            _, precision_n, m_n = update(given)
            return Normal(m_n, np.sqrt(1 / precision_n + given["tau"] ** 2 + noise**2))

        return posterior.mixture(new_study)

    return posterior.solution(
        formula="mu | tau ~ Normal(m=(precision·m + Σy/v)/P, precision=P), "
        "with v = sigma² + tau², P = precision + Σ1/v\n"
        "theta[j] | mu, tau ~ Normal(B·mu + (1 − B)·y[j], variance=B·tau²), with B = sigma²/v",
        observed=Observed(y, lambda theta: Normal(theta, sigma).logpdf(y), sigma),
        predictive=predictive,
        labels={"theta": labels},
        proper=precision > 0,
        has_mode=False,  # the density is unbounded where tau is 0 and every theta is mu
    )


def hierarchical_binomial(successes: ArrayLike, trials: ArrayLike) -> Solution:
    """Related chances of success, around a mean `mu` with the weight of `kappa` trials.

    mu           ~ Uniform(0, 1)
    kappa        ~ Pareto(shape=1/2, minimum=1)
    theta[j]     ~ Beta(mu * kappa, (1 − mu) * kappa)
    successes[j] ~ Binomial(trials[j], theta[j])

    mu, kappa | successes           ~ by quadrature
    theta[j] | mu, kappa, successes ~ Beta(mu * kappa + successes[j], (1 − mu) * kappa + failures[j])

    `predictive(trials=1)` is a new group's successes, in up to 1,000 trials. `kappa` has no finite mean,
    whatever the data.
    """
    labels, successes, trials = families.hierarchical_binomial(successes, trials)
    failures = trials - successes
    distinct, repeats = np.unique([successes, failures], axis=1, return_counts=True)

    def prior(given: Points) -> tuple[Array, Array]:
        mu, kappa = given["mu"][:, None], given["kappa"][:, None]
        return mu * kappa, (1 - mu) * kappa

    def log_joint(given: Points) -> Array:
        log_prior = np.log(0.5) - 1.5 * np.log(given["kappa"])
        return log_prior + _log_beta_binomial(distinct[0], distinct[1], *prior(given)) @ repeats

    def theta(given: Points) -> Beta:
        a, b = prior(given)
        return Beta(a + successes, b + failures)

    pooled = (successes.sum() + 1) / (trials.sum() + 2)
    posterior = Layered(
        {"mu": Continuous(0, 1), "kappa": Continuous(1, np.inf)},
        log_joint,
        {"theta": Inner(theta, successes.shape)},
        hints={"mu": np.full(8, pooled), "kappa": np.geomspace(2, 2 + 10 * trials.sum(), 8)},
        cost=1_000 * (len(repeats) + 20),
    )

    def predictive(trials: int = 1) -> Categorical:
        """The successes of a new group."""
        n = check.whole_number("trials", trials)
        check.require("trials", np.array(n), n <= _MAX_NEW_TRIALS, f"at most {_MAX_NEW_TRIALS:,}")
        k = np.arange(n + 1.0)
        chances, _ = posterior.expect(lambda given: np.exp(_log_beta_binomial(k, n - k, *prior(given))))
        return Categorical(chances)

    def log_likelihood(theta: Array) -> Array:
        return log_multinomial(pair(successes, failures), pair(theta, 1 - theta))

    return posterior.solution(
        formula="theta[j] | mu, kappa ~ Beta(a=mu·kappa + successes[j], b=(1 − mu)·kappa + failures[j])",
        observed=Observed(successes, log_likelihood, trials),
        predictive=predictive,
        labels={"theta": labels},
    )


def _log_beta_binomial(successes: Array, failures: Array, a: Array, b: Array) -> Array:
    ways = log_rising(failures + 1, successes) - log_rising(1.0, successes)
    return ways + log_rising(a, successes) + log_rising(b, failures) - log_rising(a + b, successes + failures)


def hierarchical_poisson(x: ArrayLike, exposure: ArrayLike, *, a: float, b: float) -> Solution:
    """Related rates of events.

    shape   ~ Exponential(1)
    beta    ~ Gamma(a, b)
    rate[j] ~ Gamma(shape, beta)
    x[j]    ~ Poisson(rate[j] * exposure[j])

    shape, beta | x          ~ by quadrature
    rate[j] | shape, beta, x ~ Gamma(shape + x[j], beta + exposure[j])

    `predictive(exposure=1)` is a new group's count, which has no finite mean if a < 1.
    """
    labels, x, exposure, a, b = families.hierarchical_poisson(x, exposure, a, b)
    distinct, repeats = np.unique([x, exposure], axis=1, return_counts=True)

    def count(given: Points, exposure: Any) -> NegativeBinomial:
        """A group's count, with its rate integrated out."""
        return NegativeBinomial(given["shape"], exposure / given["beta"])

    def log_joint(given: Points) -> Array:
        log_prior = -given["shape"] + Gamma(a, b).logpdf(given["beta"])
        return log_prior + repeats @ count(given, distinct[1, :, None]).logpmf(distinct[0, :, None])

    def rate(given: Points) -> Gamma:
        return Gamma(given["shape"][:, None] + x, given["beta"][:, None] + exposure)

    shapes, pooled = np.geomspace(0.1, 100, 7), (x.sum() + 1) / exposure.sum()
    posterior = Layered(
        {"shape": Continuous(0, np.inf), "beta": Continuous(0, np.inf)},
        log_joint,
        {"rate": Inner(rate, x.shape)},
        hints={"shape": np.tile(shapes, 2), "beta": np.r_[shapes / pooled, np.full(len(shapes), a / b)]},
        cost=1_000 * (len(repeats) + 20),
    )

    def predictive(exposure: float = 1.0) -> Any:
        """The count of a new group."""
        new = check.positive("exposure", exposure)
        return posterior.mixture(lambda given: count(given, new), discrete=True)

    return posterior.solution(
        formula="rate[j] | shape, beta ~ Gamma(a=shape + x[j], b=beta + exposure[j])",
        observed=Observed(x, lambda rate: log_poisson(x, rate * exposure), exposure),
        predictive=predictive,
        labels={"rate": labels},
    )
