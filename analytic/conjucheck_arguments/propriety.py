"""Priors may be improper as long as the data makes the posterior proper."""

from typing import Any

import numpy as np

from conjucheck_arguments.matrices import flat_directions, gaussian_prior
from conjucheck_arguments.values import Array, non_negative, number


def proper(holds: Any, cause: str) -> None:
    if not holds:
        raise ValueError(f"the posterior is improper: {cause}")


def beta_prior(a: Any, b: Any, *, successes: Any, failures: Any) -> tuple[np.float64, np.float64]:
    """`successes` and `failures` say whether the data has any."""
    a, b = non_negative("a", a), non_negative("b", b)
    proper(a > 0 or successes, "a is 0 and the data has no successes. Give a positive a")
    proper(b > 0 or failures, "b is 0 and the data has no failures. Give a positive b")
    return a, b


def gamma_prior(a: Any, b: Any, *, informs_a: Any, informs_b: Any) -> tuple[np.float64, np.float64]:
    """`informs_a` and `informs_b` say whether the data adds to the shape and to the rate."""
    a, b = non_negative("a", a), non_negative("b", b)
    proper(a > 0 or informs_a, "a is 0 and the data adds nothing to it. Give a positive a")
    proper(b > 0 or informs_b, "b is 0 and the data adds nothing to it. Give a positive b")
    return a, b


def mean_prior(x: Array, m: Any, precision: Any) -> tuple[Any, Any]:
    """Numbers for a vector x, and a vector and a matrix for a table."""
    if x.ndim == 1:
        m, precision = number("m", m), non_negative("precision", precision)
    else:
        m, precision = gaussian_prior(m, precision, x.shape[1])
    is_flat = flat_directions(np.atleast_2d(precision)).size
    proper(len(x) or not is_flat, "precision is 0 and x is empty. Give a positive precision")
    return m, precision


def normal_gamma_prior(
    x: Array, m: Any, kappa: Any, a: Any, b: Any
) -> tuple[np.float64, np.float64, np.float64, np.float64]:
    m, kappa = number("m", m), non_negative("kappa", kappa)
    proper(kappa > 0 or len(x), "kappa is 0 and x is empty. Give a positive kappa")
    a, b = _noise_prior(a, b, len(x))
    proper(
        b > 0 or (len(x) and (np.ptp(x) > 0 or (kappa > 0 and x[0] != m))),
        "b is 0 and x has no spread. Give a positive b",
    )
    return m, kappa, a, b


def regression_noise_prior(
    X: Array, y: Array, m: Array, precision: Array, a: Any, b: Any
) -> tuple[np.float64, np.float64]:
    a, b = _noise_prior(a, b, len(y))
    if b == 0:
        free = X @ flat_directions(precision)
        free = np.linalg.qr(free).Q if free.size else free
        residual = y - X @ m
        residual = residual - free @ (free.T @ residual)
        proper(
            np.linalg.norm(residual) > 1e-14 * np.linalg.norm(y),
            "b is 0 and X fits y exactly. Give a positive b",
        )
    return a, b


def _noise_prior(a: Any, b: Any, n: int) -> tuple[np.float64, np.float64]:
    """Reference priors have a negative shape, so only the sum with the data's share is bounded."""
    a, b = number("a", a), non_negative("b", b)
    proper(a > -n / 2, f"a is {a:.15g}, too small for {n} observations. Give a positive a")
    return a, b
