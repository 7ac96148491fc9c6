"""A rate that changes once. Given the time of the change, both rates are conjugate."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.distributions.continuous import Gamma
from conjucheck_analytic.distributions.counts import NegativeBinomial
from conjucheck_analytic.layered.outer import Finite
from conjucheck_analytic.layered.posterior import Inner, Layered
from conjucheck_analytic.numerics.special import log_poisson, log_ratio
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array, families

__all__ = ["poisson_change_point"]


def poisson_change_point(x: ArrayLike, *, a: float, b: float) -> Solution:
    """Counts in order of time. `change` is the number of early ones.

    change      ~ Uniform on 1, …, N − 1
    early, late ~ Gamma(a, b)
    x[n]        ~ Poisson(early if n < change else late)

    change | x        ~ by enumeration
    early | change, x ~ Gamma(a + sum(x[:change]), b + change)
    late | change, x  ~ Gamma(a + sum(x[change:]), b + N − change)

    It takes from 2 to 65,537 counts. The predictive is one more count at the late rate.
    """
    x, a, b = families.poisson_change_point(x, a, b)
    n, before = len(x), np.r_[0, np.cumsum(x)]

    def stretches(given: Points) -> list[tuple[Array, Array]]:
        """The sum and the number of the early counts, and of the late ones."""
        events = before[given["change"].astype(np.intp)]
        return [(events, given["change"]), (before[-1] - events, n - given["change"])]

    def update(events: Any, length: Any) -> Gamma:
        return Gamma(a + events, b + length)

    # Bayes' rule is read at each rate's mean, against one pooled rate, so large counts keep their digits.
    pooled = update(before[-1], n).mean()
    at_pooled = log_poisson(x, pooled).sum()

    def log_joint(given: Points) -> Array:
        total = at_pooled - np.log(n - 1)
        for events, length in stretches(given):
            posterior = update(events, length)
            rate = posterior.mean()
            gain = events * log_ratio(rate, pooled) - length * (rate - pooled)
            total = total + gain + Gamma(a, b).logpdf(rate) - posterior.logpdf(rate)
        return total

    def next_count(given: Points) -> NegativeBinomial:
        late = update(*stretches(given)[1])
        return NegativeBinomial(late.a, 1 / late.b)

    def log_likelihood(change: Array, early: Array, late: Array) -> Array:
        return log_poisson(x, np.where(np.arange(n) < change[:, None], early[:, None], late[:, None]))

    posterior = Layered(
        {"change": Finite(range(1, n))},
        log_joint,
        {
            "early": Inner(lambda given: update(*stretches(given)[0])),
            "late": Inner(lambda given: update(*stretches(given)[1])),
        },
    )
    return posterior.solution(
        formula="early | change ~ Gamma(a=a + Σx[:change], b=b + change)\n"
        "late | change ~ Gamma(a=a + Σx[change:], b=b + N − change)",
        observed=Observed(x, log_likelihood),
        predictive=lambda: posterior.mixture(next_count, discrete=True),
    )
