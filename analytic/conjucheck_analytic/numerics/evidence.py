"""The evidence of Gamma and Dirichlet updates, in forms that keep their digits.

Where the data holds large counts, the textbook ratio of normalising constants is a small difference of
huge terms. Bayes' rule, read at any one point, gives the same number from terms of modest size:

    log p(data) = log p(data | θ) + log p(θ) − log p(θ | data)
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from conjucheck_analytic.numerics.chunks import in_chunks
from conjucheck_analytic.numerics.special import log_dirichlet, log_rising, shares, sum_of_others
from conjucheck_arguments import Array


def gamma_evidence(a: float, b: float, shape_gain: float, rate_gain: float, constant: float) -> float | None:
    """The log of the prior mean of exp(constant) · θ^shape_gain · exp(−θ · rate_gain)."""
    if a <= 0 or b <= 0:
        return None
    growth = a * np.log1p(rate_gain / b) + shape_gain * np.log(b + rate_gain)
    return float(constant + log_rising(a, shape_gain) - growth)


def dirichlet_bayes_rule(prior: Array, posterior: Array, log_likelihood: Callable[[Array], Any]) -> Any:
    if np.any(prior <= 0):
        return None
    p = shares(posterior)
    return log_likelihood(p) + (log_dirichlet(p, prior) - log_dirichlet(p, posterior))


def log_sequence(counts: Array, p: Array) -> float:
    """The log probability of one sequence of outcomes with these counts."""
    return float(-counts @ np.log1p(sum_of_others(p) / p))


def total(terms: Callable[..., Array], *columns: Array) -> float:
    """The sum of `terms(*columns)`, taken a chunk of rows at a time."""
    rows = in_chunks(len(columns[0]), 16)  # the terms make several temporary arrays
    return float(np.sum([terms(*(column[block] for column in columns)).sum() for block in rows]))
