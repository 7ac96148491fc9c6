"""Checks of a Gaussian process's kernel and of the matrices that it gives."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from conjucheck_arguments.labels import by_column
from conjucheck_arguments.matrices import design
from conjucheck_arguments.values import Array, PastLimit, as_floats, choice, positive, positive_each

Kernel = Callable[[Array, Array], Array]

MAX_ROWS = 5_000
_TOLERATED_SHIFT = 1e-3


def process_arguments(
    X: Any, y: Any, sigma: Any, lengthscale: Any, amplitude: Any
) -> tuple[Array, Array, np.float64, Array, np.float64]:
    _, lengthscale = by_column(X, lengthscale=lengthscale)
    X, y = design(X, y)
    if not 1 <= len(X) <= MAX_ROWS:
        raise PastLimit(f"X has {len(X):,} rows, and a Gaussian process takes from 1 to {MAX_ROWS:,}")
    lengths = positive_each("lengthscale", lengthscale, X.shape[1], "columns")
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
    smallest = np.linalg.eigvalsh(K)[0]
    if largest <= 0 or smallest < -5e-11 * largest:
        raise ValueError(
            "kernel must give a positive semi-definite matrix that is not zero, "
            f"but on X its smallest eigenvalue is {smallest:.3g}"
        )
    # Rounding moves an eigenvalue by about 1e-16 of the trace.
    return float(max(1e-14 * np.trace(K), -4 * smallest)) if smallest < 1e-10 * largest else 0.0


def harmless_jitter(K: Array, y: Array, sigma: float) -> float:
    """The needed jitter, unless it moves the mean or the sd of any f[n] by a thousandth of that sd."""
    if not (jitter := needed_jitter(K)):
        return 0.0
    eigenvalues, vectors = np.linalg.eigh(K)
    eigenvalues = np.maximum(eigenvalues, 0)
    without, within = (each / (each + sigma**2) for each in (eigenvalues, eigenvalues + jitter))
    variance = np.maximum(vectors**2 @ without, 1 / len(K))
    in_mean = vectors @ ((within - without) * (y @ vectors)) / sigma / np.sqrt(variance)
    shift = np.abs([in_mean, vectors**2 @ (within - without) / (2 * variance)]).max()
    if shift > _TOLERATED_SHIFT:
        raise ValueError(
            f"K is nearly singular and needs a jitter of {jitter:.3g} on its diagonal, which against "
            f"sigma² = {sigma**2:.3g} would move the posterior by {shift:.2g} sd. "
            "Give a larger sigma, a shorter lengthscale or a rougher kernel"
        )
    return jitter
