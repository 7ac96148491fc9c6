"""Penalised losses, minimised along a path of penalties with no knowledge of any prior.

They are the check on `find_map` and on the closed forms, so they share no code with either.
"""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special
from scipy.optimize.elementwise import find_root
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge

from conjucheck_arguments import Array


@dataclass(frozen=True)
class Minima:
    """What a `library` found by a `method`: `estimates` has a row for each penalty."""

    library: str
    method: str
    estimates: Array
    converged: bool = True
    """Whether the solver met its own criterion for every penalty."""

    @property
    def name(self) -> str:
        return f"{self.library}'s {self.method}"


def tikhonov(X: Array, y: Array, penalties: Array, centre: Array) -> Minima:
    """Minimise ‖y − Xw‖² + (w − centre)ᵀ·penalty·(w − centre), as least squares with more rows."""
    estimator, found = LinearRegression(fit_intercept=False, tol=0), []
    for penalty in penalties:
        units = np.sqrt(np.sum(X**2, axis=0) + np.diag(penalty))
        values, vectors = np.linalg.eigh(penalty / units / units[:, None])
        root = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T
        estimator.fit(np.vstack([X / units, root]), np.append(y, root @ (centre * units)))
        found.append(estimator.coef_ / units)
    return Minima("scikit-learn", "LinearRegression", np.array(found))


def ridge(X: Array, y: Array, alphas: Array, centre: Array, intercept: np.ndarray) -> Minima:
    """Minimise ‖y − Xw‖² + alpha·‖w − centre‖². The weight that `intercept` marks is not penalised."""
    penalties = [{"alpha": alpha} for alpha in alphas]
    offsets = _fitted(Ridge(solver="svd"), penalties, X, y - X @ centre, intercept)
    return replace(offsets, estimates=centre + offsets.estimates)


def lasso(X: Array, y: Array, alphas: Array) -> Minima:
    """Minimise ‖y − Xw‖²/(2N) + alpha·‖w‖₁, for rising `alphas`. Each fit starts from the sparser one."""
    # With precompute=True, rounding builds up over the sweeps until it moves the weights by 1e-6.
    estimator = Lasso(precompute=False, tol=1e-14, max_iter=100_000, warm_start=True)
    penalties = [{"alpha": alpha} for alpha in alphas[::-1]]
    falling = _fitted(estimator, penalties, X, y, np.zeros(X.shape[1], dtype=bool))
    return replace(falling, estimates=falling.estimates[::-1])


def logistic(
    X: Array, successes: Array, trials: Array, penalties: Iterable[Mapping[str, float]], intercept: np.ndarray
) -> Minima:
    """scikit-learn takes counts as two weighted rows: the successes and the failures."""
    rows, outcomes = np.tile(X, (2, 1)), np.repeat([1, 0], len(X))
    counts = np.append(successes, trials - successes)
    estimator = LogisticRegression(solver="newton-cholesky", tol=1e-14)
    return _fitted(estimator, penalties, rows, outcomes, intercept, sample_weight=counts)


def _fitted(
    estimator: Any,
    penalties: Iterable[Mapping[str, float]],
    X: Array,
    y: Array,
    intercept: np.ndarray,
    **options: Array,
) -> Minima:
    """The weights under each of the estimator's `penalties`. `intercept` marks a column of ones, if any."""
    columns, found = X[:, ~intercept], []
    # The verdict speaks of a failure to converge, so scikit-learn need not.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        for penalty in penalties:
            estimator.set_params(**penalty, fit_intercept=intercept.any()).fit(columns, y, **options)
            weights = np.empty(len(intercept))
            weights[~intercept], weights[intercept] = np.ravel(estimator.coef_), estimator.intercept_
            found.append(weights)
    converged = not any(issubclass(warning.category, ConvergenceWarning) for warning in caught)
    return Minima("scikit-learn", type(estimator).__name__, np.array(found), converged)


def kernel_ridge(K: Array, y: Array, alphas: Array) -> Minima:
    """Minimise ‖y − f‖² + alpha·fᵀK⁻¹f."""
    found = [KernelRidge(alpha=alpha, kernel="precomputed").fit(K, y).predict(K) for alpha in alphas]
    return Minima("scikit-learn", "KernelRidge", np.array(found))


@np.errstate(all="ignore")
def lp(X: Array, y: Array, weights: Array, p: float) -> Minima:
    """Minimise ‖y − Xw‖²/2 + weight·Σ|w|ᵖ, for p > 1."""
    # In these units each column and y have length 1.
    lengths, height = np.linalg.norm(X, axis=0), np.linalg.norm(y) or 1.0
    lengths[lengths == 0] = 1.0
    gram, target = (X / lengths).T @ (X / lengths), (X / lengths).T @ y / height
    # A minimiser stops at half the digits, so the gradient is then solved for 0. It is smooth in w for p ≥ 2,
    # and below that in the penalty's own slope t = |w|^(p − 1).
    to_w, to_slope = max(1, 1 / (p - 1)), max(1, p - 1)

    def power(values: Array, exponent: float) -> Array:
        return np.sign(values) * np.abs(values) ** exponent

    def loss(w: Array, strength: Array) -> tuple[Array, Array]:
        value = w @ (gram @ w / 2 - target) + strength @ np.abs(w) ** p / p
        return value, gram @ w - target + strength * power(w, p - 1)

    def gradient(t: Array, strength: Array) -> tuple[Array, Array]:
        of_penalty = np.diag(strength * to_slope * np.abs(t) ** (to_slope - 1))
        jacobian = gram * to_w * np.abs(t) ** (to_w - 1) + of_penalty
        return gram @ power(t, to_w) - target + strength * power(t, to_slope), jacobian

    roots = []
    for weight in weights:
        options = {"args": (p * weight * (height / lengths) ** p / height**2,), "jac": True, "tol": 1e-15}
        rough = optimize.minimize(loss, 0 * target, method="L-BFGS-B", **options).x
        roots.append(optimize.root(gradient, power(rough, 1 / to_w), method="lm", **options))
    estimates = np.array([power(root.x, to_w) * height / lengths for root in roots])
    return Minima("SciPy", "minimum", estimates, all(np.abs(root.fun).max() < 1e-12 for root in roots))


def proportion(successes: ArrayLike, failures: ArrayLike, weight: ArrayLike) -> Minima:
    """Minimise the summed cross-entropy − weight·log(¼ − ψ²), where ψ = μ − ½. The arguments broadcast."""

    def slope(log_odds: Array, successes: Array, failures: Array, weight: Array) -> Array:
        mu, rest = special.expit(log_odds), special.expit(-log_odds)
        psi = (mu - rest) / 2
        return failures * mu - successes * rest + 2 * weight * psi

    # The log odds reach μ = 0 and μ = 1 exactly at the ends of this range.
    found = find_root(slope, (-800.0, 800.0), args=(successes, failures, weight), tolerances={"xatol": 1e-15})
    return Minima("SciPy", "minimum", special.expit(found.x)[:, None], bool(found.success.all()))
