"""Penalised losses, minimised with no knowledge of any prior."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from scipy import optimize, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LinearRegression

from conjucheck_arguments import Array


@contextmanager
def complaints() -> Iterator[list[warnings.WarningMessage]]:
    """Collects what scikit-learn warns of, so that a verdict can speak of it instead."""
    with warnings.catch_warnings(record=True) as found:
        warnings.simplefilter("always", ConvergenceWarning)
        yield found


def met_tolerance(found: list[warnings.WarningMessage]) -> bool:
    return not any(issubclass(warning.category, ConvergenceWarning) for warning in found)


def tikhonov(X: Array, y: Array, penalty: Array, centre: Array) -> Array:
    """Minimise ‖y − Xw‖² + (w − centre)ᵀ·penalty·(w − centre), as least squares with more rows."""
    units = np.sqrt(np.sum(X**2, axis=0) + np.diag(penalty))
    values, vectors = np.linalg.eigh(penalty / units / units[:, None])
    root = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T
    estimator = LinearRegression(fit_intercept=False, tol=0)
    estimator.fit(np.vstack([X / units, root]), np.append(y, root @ (centre * units)))
    return estimator.coef_ / units


def lasso(X: Array, y: Array, alphas: Array) -> Array:
    """scikit-learn's `Lasso` at each of the rising `alphas`."""
    # With precompute=True, rounding builds up over the sweeps until it moves the weights by 1e-6.
    estimator = Lasso(fit_intercept=False, precompute=False, tol=1e-14, max_iter=100_000, warm_start=True)
    falling = [estimator.set_params(alpha=alpha).fit(X, y).coef_.copy() for alpha in alphas[::-1]]
    return np.array(falling[::-1])


def lp(X: Array, y: Array, weight: float, p: float) -> Array:
    """Minimise ‖y − Xw‖²/2 + weight·Σ|w|ᵖ, for p > 1."""
    # In these units each column and y have length 1.
    lengths, height = np.linalg.norm(X, axis=0), np.linalg.norm(y) or 1.0
    lengths[lengths == 0] = 1.0
    gram, target = (X / lengths).T @ (X / lengths), (X / lengths).T @ y / height
    pull = p * weight * (height / lengths) ** p / height**2

    def power(values: Array, exponent: float) -> Array:
        return np.sign(values) * np.abs(values) ** exponent

    def loss(w: Array) -> tuple[Array, Array]:
        value = w @ (gram @ w / 2 - target) + pull @ np.abs(w) ** p / p
        return value, gram @ w - target + pull * power(w, p - 1)

    # A minimiser stops at half the digits, so the gradient is then solved for 0. It is smooth in w for p ≥ 2,
    # and below that in the penalty's own slope t = |w|^(p − 1).
    to_w, to_slope = max(1, 1 / (p - 1)), max(1, p - 1)

    def gradient(t: Array) -> tuple[Array, Array]:
        jacobian = gram * to_w * np.abs(t) ** (to_w - 1) + np.diag(
            pull * to_slope * np.abs(t) ** (to_slope - 1)
        )
        return gram @ power(t, to_w) - target + pull * power(t, to_slope), jacobian

    with np.errstate(all="ignore"):
        rough = optimize.minimize(loss, 0 * target, jac=True, method="L-BFGS-B", tol=1e-15).x
        found = optimize.root(gradient, power(rough, 1 / to_w), jac=True, method="lm", tol=1e-15)
    if not np.abs(found.fun).max() < 1e-12:
        warnings.warn(found.message, ConvergenceWarning, stacklevel=2)
    return power(found.x, to_w) * height / lengths


def proportion(successes: float, failures: float, weight: float) -> float:
    """Minimise the summed cross-entropy − weight·log(¼ − ψ²), where ψ = μ − ½."""

    def slope(log_odds: float) -> float:
        mu, rest = special.expit(log_odds), special.expit(-log_odds)
        psi = (mu - rest) / 2
        return failures * mu - successes * rest + 2 * weight * psi

    # The log odds reach μ = 0 and μ = 1 exactly at the ends of this range.
    return float(special.expit(optimize.brentq(slope, -800, 800, xtol=1e-15, maxiter=500)))
