"""Checks of binomial responses and their design matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np

from conjucheck_arguments.labels import by_column, by_row
from conjucheck_arguments.matrices import design, flat_directions, gaussian_prior, identified
from conjucheck_arguments.propriety import proper
from conjucheck_arguments.values import Array, binary, binomial_counts, counts


def logistic_arguments(
    X: Any, y: Any, trials: Any, precision: Any, nnls: Callable[[Array, Array], tuple[Array, float]]
) -> tuple[Array, Array, Array, Array]:
    """The four arguments as arrays. `nnls` is SciPy's non-negative least squares."""
    labels, precision = by_column(X, precision=precision)
    (trials,) = by_row(X if hasattr(X, "axes") else y, trials=trials)
    (y,) = by_row(X, y=y)
    is_binary = np.ndim(trials) == 0 and trials == 1
    y, trials = binomial_counts(binary("y", y) if is_binary else counts("y", y), trials, "y")
    X, y = design(X, y)
    _, precision = gaussian_prior(0.0, precision, X.shape[1])
    identified(X[trials > 0], precision, labels)
    free = X @ flat_directions(precision)
    if free.size:
        # The classes overlap exactly when positive weights make the signed rows sum to zero (Stiemke's
        # lemma). With orthonormal columns and weights of at least 1, the nearest sum is 0 or at least 1.
        signed = np.linalg.qr(np.vstack([free[y > 0], -free[y < trials]])).Q
        proper(
            nnls(signed.T, -signed.sum(axis=0))[1] < 0.5,
            "X separates the successes in y from the failures, and precision is 0, so the weights grow "
            "without limit. Give a positive precision",
        )
    return X, y, trials, precision
