"""The checks of all the arguments of one family, where they are too many to repeat on both sides.

In order: the layered families, logistic regression, Gaussian processes, and the families in natural form.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from conjucheck_arguments.exponential_family import prior_sums
from conjucheck_arguments.labels import Labels, by_column, by_row, row_labels
from conjucheck_arguments.matrices import design, flat_directions, gaussian_prior, identified
from conjucheck_arguments.priors import categories, proper, split_labels
from conjucheck_arguments.values import (
    ArgumentError,
    Array,
    PastLimit,
    as_floats,
    binary,
    binomial_counts,
    choice,
    counts,
    non_negative,
    number,
    observations,
    one_each,
    positive,
    positive_each,
    require,
)

_MAX_CHANGE_POINTS = 2**16


def hierarchical_normal(y: Any, sigma: Any, m: Any, precision: Any, tau_scale: Any) -> tuple[Any, ...]:
    """The groups' labels, and then the arguments in their order. The other layered families do likewise."""
    values, (errors,) = _enough("y", observations("y", y), 1), by_row(y, sigma=sigma)
    errors = positive_each("sigma", errors, len(values), "entries of y")
    prior = number("m", m), non_negative("precision", precision), positive("tau_scale", tau_scale)
    return row_labels(y, sigma), values, errors, *prior


def hierarchical_binomial(successes: Any, trials: Any) -> tuple[Labels, Array, Array]:
    hits, tries = binomial_counts(successes, trials)
    return row_labels(successes, trials), _enough("successes", hits, 1), tries


def hierarchical_poisson(x: Any, exposure: Any, a: Any, b: Any) -> tuple[Any, ...]:
    values, (exposures,) = _enough("x", counts("x", x), 1), by_row(x, exposure=exposure)
    exposures = positive_each("exposure", exposures, len(values), "entries of x")
    return row_labels(x, exposure), values, exposures, positive("a", a), positive("b", b)


def poisson_change_point(x: Any, a: Any, b: Any) -> tuple[Array, np.float64, np.float64]:
    values = _enough("x", counts("x", x), 2)
    if len(values) > _MAX_CHANGE_POINTS + 1:
        raise PastLimit(f"x has {len(values):,} counts, and the limit is {_MAX_CHANGE_POINTS + 1:,}")
    return values, positive("a", a), positive("b", b)


def spike_and_slab(X: Any, y: Any, sigma: Any, scale: Any, inclusion: Any) -> tuple[Any, ...]:
    labels, scale, inclusion = by_column(X, scale=scale, inclusion=inclusion)
    X, y = design(X, y)
    scale = positive_each("scale", scale, X.shape[1], "columns")
    inclusion = _chance("inclusion", one_each("inclusion", inclusion, X.shape[1], "columns"))
    return labels, X, y, positive("sigma", sigma), scale, inclusion


def normal_mixture(x: Any, sigma: Any, weight: Any, m: Any, precision: Any) -> tuple[Any, ...]:
    """A flat prior would leave a mean that explains no point free to go anywhere."""
    known = positive("sigma", sigma), _chance("weight", number("weight", weight))
    return observations("x", x), *known, number("m", m), positive("precision", precision)


def local_level(y: Any, sigma: Any, step: Any, m: Any, precision: Any) -> tuple[Any, ...]:
    values = _enough("y", observations("y", y), 2)
    known = positive("sigma", sigma), positive("step", step)
    return row_labels(y), values, *known, number("m", m), non_negative("precision", precision)


def _enough(name: str, values: Array, least: int) -> Array:
    if len(values) < least:
        raise ArgumentError(name, f"must have {least} or more entries", f"has {len(values)}")
    return values


def _chance(name: str, values: Any) -> Any:
    require(name, values, (values > 0) & (values < 1), "above 0 and below 1")
    return values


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


Kernel = Callable[[Array, Array], Array]

_MAX_PROCESS_ROWS = 5_000
_TOLERATED_SHIFT = 1e-3
"""How far a jitter may move the posterior, in standard deviations."""


def process_arguments(
    X: Any, y: Any, sigma: Any, lengthscale: Any, amplitude: Any
) -> tuple[Array, Array, np.float64, Array, np.float64]:
    _, lengthscale = by_column(X, lengthscale=lengthscale)
    X, y = design(X, y)
    if not 1 <= len(X) <= _MAX_PROCESS_ROWS:
        raise PastLimit(
            f"X has {len(X):,} rows, and a Gaussian process takes from 1 to {_MAX_PROCESS_ROWS:,}"
        )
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


_NaturalArguments = tuple[Array, Array, np.float64]
"""x, theta as a vector, and nu."""


def bernoulli_arguments(x: Any, theta: Any, nu: Any) -> _NaturalArguments:
    x, theta, nu = binary("x", x), prior_sums(theta, ()), non_negative("nu", nu)
    require("theta", theta[0], 0 <= theta[0] <= nu, "from 0 to nu")
    proper(theta[0] > 0 or x.any(), "theta is 0 and the data has no successes. Give a positive theta")
    proper(theta[0] < nu or not x.all(), "theta equals nu and the data has no failures. Give a larger nu")
    return x, theta, nu


def categorical_arguments(x: Any, theta: Any, nu: Any) -> tuple[Array, Array, np.float64, list[str] | None]:
    """Also returns any labels. The last category is the one that theta leaves out."""
    nu = non_negative("nu", nu)
    named, theta = split_labels(theta)
    given = observations("theta", theta)
    require("theta", given, given >= 0, "zero or positive")
    prior = "the prior (theta has an entry for every category but the last)"
    alpha: Any = np.ones(len(given) + 1) if np.ndim(theta) else 1.0
    if named:
        last = next((str(cell) for cell in np.ravel(x) if str(cell) not in named), "the last category")
        alpha = dict.fromkeys([*named, last], 1.0)
    x, ones, labels = categories(x, alpha, prior)
    theta = np.broadcast_to(given, len(ones) - 1)
    if theta.sum() > nu:
        raise ValueError(f"nu must be at least the sum of theta, {theta.sum():.15g}, but it is {nu:.15g}")
    empty = np.append(theta == 0, theta.sum() == nu) & ~np.isin(np.arange(len(ones)), x)
    proper(not empty.any(), f"neither theta and nu nor the data give category {np.argmax(empty)} a count")
    return x, theta, nu, labels


def poisson_arguments(x: Any, theta: Any, nu: Any) -> _NaturalArguments:
    x, theta, nu = counts("x", x), prior_sums(theta, ()), non_negative("nu", nu)
    require("theta", theta[0], theta[0] >= 0, "zero or positive")
    proper(theta[0] > 0 or x.any(), "theta is 0 and so is every count. Give a positive theta")
    proper(nu > 0 or len(x), "nu is 0 and x is empty. Give a positive nu")
    return x, theta, nu


def gaussian_arguments(x: Any, theta: Any, nu: Any) -> _NaturalArguments:
    x, theta, nu = observations("x", x), prior_sums(theta, (2,)), non_negative("nu", nu)
    if theta[1] < 0 or theta[0] ** 2 > nu * theta[1]:
        raise ValueError(
            "theta must be like the sums of nu values and of their squares, with theta[0]² ≤ nu·theta[1], "
            f"but it is ({theta[0]:.15g}, {theta[1]:.15g}) and nu is {nu:.15g}"
        )
    if not (theta[0] + x.sum()) ** 2 < (1 - 1e-8) * (nu + len(x)) * (theta[1] + x @ x):
        raise ValueError(
            "x and theta have no spread, or one below 1e-4 of their mean, which sums of squares cannot hold. "
            "Centre x, give a larger theta[1], or use normal_gamma"
        )
    return x, theta, nu
