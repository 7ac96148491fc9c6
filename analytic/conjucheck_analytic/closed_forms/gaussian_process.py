"""Gaussian process regression, with the function's values at the rows of X as the unknowns."""

from functools import partial

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy.linalg import cho_solve, cholesky, solve_triangular

import conjucheck_arguments as check
from conjucheck_analytic.distributions.bayes_net import BayesNet
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.distributions.gaussian import MultivariateNormal
from conjucheck_analytic.numerics.chunks import in_chunks
from conjucheck_analytic.numerics.linear_algebra import log_determinant, triangle_of
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_analytic.numerics.text import numbers, written
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array
from conjucheck_arguments.families import Kernel, harmless_jitter, kernel_function, process_arguments

__all__ = ["gaussian_process"]


def gaussian_process(
    X: ArrayLike,
    y: ArrayLike,
    *,
    sigma: float,
    lengthscale: ArrayLike = 1.0,
    amplitude: float = 1.0,
    kernel: str | Kernel = "rbf",
) -> Solution:
    """A smooth function seen through noise.

    K     = amplitude² * kernel(X / lengthscale, X / lengthscale)
    f     ~ Normal(0, K)
    y[n]  ~ Normal(f[n], sigma)
    f | y ~ Normal(K @ inverse(K + sigma²) @ y, K - K @ inverse(K + sigma²) @ K)

    Where K is nearly singular, 1e-14 of its trace is added to its diagonal, so that f has a density.

    The jitter starts where the smallest eigenvalue of K is below 1e-10 of its largest entry, and `formula`
    states it. If it would move the mean or the sd of any f[n] by 0.001 sd, both sides refuse: for 40 rows,
    once `sigma` is below about 5e-5 of the amplitude.

    Both sides take up to 5,000 rows. `predictive(X=rows)` is Normal, row by row, with the noise and no
    jitter. `lengthscale` is a number, or one for each column; r is the distance between two rows after
    dividing by it:

    "rbf"                 exp(−r² / 2)
    "matern12"            exp(−r)
    "matern32"            (1 + √3 r) * exp(−√3 r)
    "matern52", "matern"  (1 + √5 r + 5 r² / 3) * exp(−√5 r)
    "linear"              the rows' dot product
    a function            kernel(A, B), the matrix between the rows of A and of B, as in scikit-learn
    """
    labels, _ = check.by_column(X, lengthscale=lengthscale)
    rows, y, sigma, lengths, amplitude = process_arguments(X, y, sigma, lengthscale, amplitude)
    correlation, identity = kernel_function(kernel, _KERNELS), np.eye(len(y))

    def covariance(A: Array, B: Array) -> Array:
        return amplitude**2 * correlation(A / lengths, B / lengths)

    K = covariance(rows, rows)
    jitter = harmless_jitter(K, y, sigma)
    K += jitter * identity
    noisy = cholesky(K + sigma**2 * identity, lower=True)
    alpha = cho_solve((noisy, True), y)
    # The two forms are equal, and each keeps more digits where its correction is the smaller.
    mean = y - sigma**2 * alpha if sigma**2 < K.max() else K @ alpha
    posterior = MultivariateNormal(mean, _precision_root(cholesky(K, lower=True), sigma))

    def predictive(X: ArrayLike) -> Normal:
        """The noise gives new data a density, so it needs no jitter."""
        lower = cholesky(covariance(rows, rows) + sigma**2 * identity, lower=True) if jitter else noisy
        weights = cho_solve((lower, True), y)
        new = check.new_rows(X, len(lengths), labels)
        centre, variance = np.empty((2, len(new)))
        # The kernel gives a whole matrix among the new rows, of which only the diagonal is needed.
        for part in in_chunks(len(new), max(len(rows), 2_048)):
            cross = covariance(rows, new[part])
            explained = np.sum(solve_triangular(lower, cross, lower=True) ** 2, axis=0)
            centre[part] = weights @ cross
            variance[part] = np.diag(covariance(new[part], new[part])) - explained
        return Normal(centre, np.sqrt(np.maximum(variance, 0) + sigma**2))

    note = f"\nK is nearly singular, so the model adds {numbers(jitter)} to its diagonal" if jitter else ""
    return Solution(
        parameters={},
        net=BayesNet.of(f=posterior),
        marginals={"f": posterior.marginal()},
        predictive=predictive,
        mode={"f": mean},
        log_evidence=-(y @ alpha + len(y) * LOG_2PI) / 2 - log_determinant(noisy),
        formula=f"f ~ {written('Normal', mean=mean, covariance='K − K(K + sigma²)⁻¹K')}{note}",
        observed=Observed(y, lambda f: Normal(f, sigma).logpdf(y)),
    )


def _precision_root(lower: Array, sigma: float) -> Array:
    """The lower R with RᵀR = K⁻¹ + I/sigma², by way of f = lower @ z, where all is well conditioned."""
    flipped = triangle_of([np.vstack([lower / sigma, np.eye(len(lower))])[:, ::-1]], len(lower))
    return solve_triangular(lower, flipped[::-1, ::-1].T, lower=True, trans="T").T


def _matern(polynomial: list[float], A: Array, B: Array) -> Array:
    """At smoothness k + 1/2, the Bessel function is an exponential times a polynomial of degree k."""
    distance = np.sqrt(2 * len(polynomial) - 1) * scipy.spatial.distance.cdist(A, B)
    return np.polyval(polynomial, distance) / polynomial[-1] * np.exp(-distance)


_KERNELS: dict[str, Kernel] = {
    "rbf": lambda A, B: np.exp(-0.5 * scipy.spatial.distance.cdist(A, B, "sqeuclidean")),
    "matern12": partial(_matern, [1]),
    "matern32": partial(_matern, [1, 1]),
    "matern52": partial(_matern, [1, 3, 3]),
    "matern": partial(_matern, [1, 3, 3]),
    "linear": np.inner,
}
