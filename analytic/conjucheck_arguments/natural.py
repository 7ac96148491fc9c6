"""Checks for the four built-in families in natural form. Each returns x, theta as a vector, and nu."""

from typing import Any

import numpy as np

from conjucheck_arguments.categories import categories, split_labels
from conjucheck_arguments.normalisers import prior_sums
from conjucheck_arguments.propriety import proper
from conjucheck_arguments.values import Array, binary, counts, non_negative, observations, require

Arguments = tuple[Array, Array, np.float64]


def bernoulli_arguments(x: Any, theta: Any, nu: Any) -> Arguments:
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


def poisson_arguments(x: Any, theta: Any, nu: Any) -> Arguments:
    x, theta, nu = counts("x", x), prior_sums(theta, ()), non_negative("nu", nu)
    require("theta", theta[0], theta[0] >= 0, "zero or positive")
    proper(theta[0] > 0 or x.any(), "theta is 0 and so is every count. Give a positive theta")
    proper(nu > 0 or len(x), "nu is 0 and x is empty. Give a positive nu")
    return x, theta, nu


def gaussian_arguments(x: Any, theta: Any, nu: Any) -> Arguments:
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
