"""Sufficient statistics in a variable's own units, and their means under a family."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import digamma

from conjucheck_arguments import Array

Statistic = Callable[[Array], Array]


class MeanStatistics(NamedTuple):
    """What mean field and EM need of a factor, as each term of a conjugate model is linear in them."""

    means: Mapping[Statistic, Array]
    """NaN where one diverges."""
    spread: Array
    """About the standard deviation of log x."""


def itself(x: Array) -> Array:
    return x


def log_det(x: Array) -> Array:
    return np.linalg.slogdet(x)[1]


def with_complement(x: Array) -> Array:
    return np.stack([x, 1 - x], axis=-1)


def log_with_complement(x: Array) -> Array:
    return np.stack([np.log(x), np.log1p(-x)], axis=-1)


def mean_logs(alpha: Array) -> Array:
    """E[log x] under a Dirichlet."""
    return digamma(alpha) - digamma(alpha.sum(axis=-1, keepdims=True))
