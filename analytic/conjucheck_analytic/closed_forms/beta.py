"""A Beta prior on the chance of success. The posterior adds successes to a and failures to b."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_analytic.distributions.bayes_net import BayesNet
from conjucheck_analytic.distributions.continuous import Beta
from conjucheck_analytic.distributions.counts import BetaBinomial, BetaNegativeBinomial, Categorical
from conjucheck_analytic.numerics.evidence import dirichlet_bayes_rule, log_sequence, total
from conjucheck_analytic.numerics.special import log_multinomial, log_negative_binomial, pair
from conjucheck_analytic.numerics.text import written
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array

__all__ = ["beta_bernoulli", "beta_binomial", "beta_geometric", "beta_negative_binomial"]


def beta_bernoulli(x: ArrayLike, *, a: float, b: float) -> Solution:
    """Tosses of a coin of unknown bias.

    mu     ~ Beta(a, b)
    x[n]   ~ Bernoulli(mu)
    mu | x ~ Beta(a + heads, b + tails)

    `x` holds 0 and 1, booleans, or yes and no. The predictive is Bernoulli at the posterior mean.
    """
    x = check.binary("x", x)
    a, b = check.beta_prior(a, b, successes=x.any(), failures=not x.all())

    heads = x.sum()
    tails = len(x) - heads
    a_n, b_n = a + heads, b + tails
    evidence = _evidence(a, b, a_n, b_n, lambda p: log_sequence(pair(heads, tails), p))
    observed = Observed(x, lambda mu: log_multinomial(pair(x, 1 - x), _chances(mu)))
    return _solution(observed, a_n, b_n, evidence, lambda: Categorical(pair(b_n, a_n)))


def beta_binomial(successes: ArrayLike, trials: ArrayLike, *, a: float, b: float) -> Solution:
    """Counts of successes in known numbers of trials.

    mu             ~ Beta(a, b)
    successes[n]   ~ Binomial(trials[n], mu)
    mu | successes ~ Beta(a + sum(successes), b + sum(trials − successes))

    `predictive(trials=1)` is beta-binomial.
    """
    successes, trials = check.binomial_counts(successes, trials)
    failures = trials - successes
    a, b = check.beta_prior(a, b, successes=successes.any(), failures=failures.any())

    a_n, b_n = a + successes.sum(), b + failures.sum()

    def log_likelihood(p: Array) -> float:
        return total(lambda *counts: log_multinomial(pair(*counts), p), successes, failures)

    def predictive(trials: int = 1) -> BetaBinomial:
        return BetaBinomial(check.whole_number("trials", trials), a_n, b_n)

    observed = Observed(
        successes, lambda mu: log_multinomial(pair(successes, trials - successes), _chances(mu)), trials
    )
    return _solution(observed, a_n, b_n, _evidence(a, b, a_n, b_n, log_likelihood), predictive)


def beta_geometric(x: ArrayLike, *, a: float, b: float) -> Solution:
    """Counts of failures before the first success.

    mu     ~ Beta(a, b)
    x[n]   ~ Geometric(mu), from 0
    mu | x ~ Beta(a + N, b + sum(x))

    The predictive is beta-geometric.
    """
    x = check.counts("x", x)
    a, b = check.beta_prior(a, b, successes=len(x), failures=x.any())

    a_n, b_n = a + len(x), b + x.sum()
    evidence = _evidence(a, b, a_n, b_n, lambda p: log_sequence(pair(len(x), x.sum()), p))
    observed = Observed(x, lambda mu: log_negative_binomial(x, 1.0, _chances(mu)))
    return _solution(observed, a_n, b_n, evidence, lambda: BetaNegativeBinomial(1.0, a_n, b_n))


def beta_negative_binomial(x: ArrayLike, *, r: float, a: float, b: float) -> Solution:
    """Counts of failures before the r-th success.

    mu     ~ Beta(a, b)
    x[n]   ~ NegativeBinomial(r, mu)
    mu | x ~ Beta(a + N * r, b + sum(x))

    `r` is any positive real. The predictive is beta negative binomial.
    """
    x = check.counts("x", x)
    r = check.positive("r", r)
    a, b = check.beta_prior(a, b, successes=len(x), failures=x.any())

    a_n, b_n = a + len(x) * r, b + x.sum()
    evidence = _evidence(a, b, a_n, b_n, lambda p: total(lambda k: log_negative_binomial(k, r, p), x))
    observed = Observed(x, lambda mu: log_negative_binomial(x, r, _chances(mu)))
    return _solution(observed, a_n, b_n, evidence, lambda: BetaNegativeBinomial(r, a_n, b_n))


def _chances(mu: Array) -> Array:
    return pair(mu, 1 - mu)[:, None]


def _evidence(a: float, b: float, a_n: float, b_n: float, log_likelihood: Callable[[Array], float]) -> Any:
    """`log_likelihood` takes the pair (mu, 1 − mu)."""
    return dirichlet_bayes_rule(pair(a, b), pair(a_n, b_n), log_likelihood)


def _solution(
    observed: Observed, a: float, b: float, log_evidence: Any, predictive: Callable[..., Any]
) -> Solution:
    posterior = Beta(a, b)
    has_mode = min(a, b) >= 1 and max(a, b) > 1
    return Solution(
        parameters={"a": a, "b": b},
        net=BayesNet.of(mu=posterior),
        marginals={"mu": posterior},
        predictive=predictive,
        mode={"mu": (a - 1) / ((a - 1) + (b - 1))} if has_mode else None,
        log_evidence=log_evidence,
        formula=f"mu ~ {written('Beta', a=a, b=b)}",
        observed=observed,
    )
