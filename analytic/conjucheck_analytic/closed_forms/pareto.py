"""A Pareto prior on the upper end of uniform data."""

import numpy as np
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_analytic.distributions.bayes_net import BayesNet
from conjucheck_analytic.distributions.heavy_tailed import Pareto, UniformBelowPareto
from conjucheck_analytic.numerics.special import log_ratio
from conjucheck_analytic.numerics.text import written
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution

__all__ = ["pareto_uniform"]


def pareto_uniform(x: ArrayLike, *, minimum: float, a: float) -> Solution:
    """Uniform data from 0 up to an unknown bound.

    upper     ~ Pareto(minimum, a)
    x[n]      ~ Uniform(0, upper)
    upper | x ~ Pareto(max(minimum, max(x)), a + N)

    The predictive is flat up to the posterior's minimum, with mass a_N / (a_N + 1), and then has a Pareto
    tail.
    """
    x = check.at_least("x", x, 0)
    minimum, a = check.positive("minimum", minimum), check.positive("a", a)

    n = len(x)
    minimum_n, a_n = x.max(initial=minimum), a + n

    posterior = Pareto(minimum_n, a_n)
    return Solution(
        parameters={"minimum": minimum_n, "a": a_n},
        net=BayesNet.of(upper=posterior),
        marginals={"upper": posterior},
        predictive=lambda: UniformBelowPareto(minimum_n, a_n),
        mode={"upper": minimum_n},
        # p(x) = a · minimum^a / (a_N · minimum_N^a_N)
        log_evidence=-np.log1p(n / a) - a * log_ratio(minimum_n, minimum) - n * np.log(minimum_n),
        formula=f"upper ~ {written('Pareto', minimum=minimum_n, a=a_n)}",
        observed=Observed(x, lambda upper: -np.log(upper[:, None]) * np.ones(n)),
    )
