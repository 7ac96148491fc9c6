"""The standard error of a probe. Kinds of draws differ only in how it is found."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conjucheck.judge.autocorrelation import mixing
from conjucheck_arguments import Array

Estimator = Callable[[NDArray[Any], Array], tuple[Array, ...]]
"""Series (probe, chain, draw) and least autocorrelation times give: mean, error, ESS, freedom, R-hat."""


def along_chains(series: NDArray[Any], least_time: Array) -> tuple[Array, ...]:
    found = mixing(series)
    # A chain that happens to miss a tail also looks calm and quick. So the spread is never taken
    # to be below its right value, nor the mixing faster than the scores' own mixing implies.
    ess = series[0].size / np.maximum(np.maximum(found.time, least_time), 1)
    error = np.sqrt(np.maximum(found.variance, 1) / ess)
    # The number of lags summed is itself noisy, so it moves the degrees of freedom only so far.
    freedom = np.maximum(np.clip(found.freedom, ess / 24, ess / 4), 1)
    return series.mean(axis=(1, 2)), error, ess, freedom, found.rhat
