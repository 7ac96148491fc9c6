"""Checks of a Gaussian process's kernel and of the matrices that it gives."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from conjucheck_arguments.matrices import design
from conjucheck_arguments.values import Array, PastLimit, as_floats, choice, one_each, positive, require

Kernel = Callable[[Array, Array], Array]

MAX_ROWS = 5_000
JITTER = 1e-10


def process_arguments(
    X: Any, y: Any, sigma: Any, lengthscale: Any, amplitude: Any
) -> tuple[Array, Array, np.float64, Array, np.float64]:
    X, y = design(X, y)
    if not 1 <= len(X) <= MAX_ROWS:
        raise PastLimit(f"X has {len(X):,} rows, and a Gaussian process takes from 1 to {MAX_ROWS:,}")
    lengths = one_each("lengthscale", lengthscale, X.shape[1], "columns")
    given = as_floats("lengthscale", lengthscale)
    require("lengthscale", given, given > 0, "positive")
    return X, y, positive("sigma", sigma), lengths, positive("amplitude", amplitude)


def kernel_function(kernel: Any, known: Mapping[str, Kernel]) -> Kernel:
    """The kernel of that name, or a user's function with its results checked."""
    if not callable(kernel):
        return known[choice("kernel", kernel, known)]

    def checked(A: Array, B: Array) -> Array:
        matrix = as_floats("the result of kernel", kernel(A, B))
        if matrix.shape != (len(A), len(B)):
            raise ValueError(
                f"kernel must return a {len(A)}×{len(B)} matrix for {len(A)} and {len(B)} rows, "
                f"but its result has shape {matrix.shape}"
            )
        return matrix

    return checked


def needed_jitter(K: Array) -> float:
    """What the model adds to the diagonal of K so that f has a density: 0 unless K is nearly singular."""
    largest = np.diag(K).max()
    if not np.allclose(K, K.T, rtol=0, atol=1e-12 * abs(largest)):
        raise ValueError("kernel must give a symmetric matrix, but it does not on X")
    jitter, smallest = JITTER * float(largest), np.linalg.eigvalsh(K)[0]
    if largest <= 0 or smallest < -jitter / 2:
        raise ValueError(
            "kernel must give a positive semi-definite matrix that is not zero, "
            f"but on X its smallest eigenvalue is {smallest:.3g}"
        )
    return jitter if smallest < jitter else 0.0
