"""The LASSO and the other Lᵖ penalties. The report shows each row's docstring as its model."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.linear_model import lars_path

import conjucheck_analytic as analytic
import conjucheck_arguments as check
import conjucheck_models as models
from conjucheck.map_estimation.search import modes_along
from conjucheck.penalties import solvers
from conjucheck.penalties.agreement import CLOSED_FORM, PYMC, Paths, judge, mode_of
from conjucheck.penalties.conversion import to_sklearn
from conjucheck.penalties.designs import FACTORS, GIVEN, Design, design
from conjucheck.penalties.gaussian import closed_modes
from conjucheck.results.result import Result
from conjucheck_arguments import Array
from conjucheck_models.lp import lp_regression

_MOST_COLUMNS_IN_ORDER = 20


def lasso(X: ArrayLike, y: ArrayLike | None = None, *, sigma: float, scale: float) -> Result:
    """w[d] ~ Laplace(0, scale)
    y[n] ~ Normal(X[n] @ w, sigma)

    The mode minimises ‖y − Xw‖²/(2N) + alpha·‖w‖₁, which is Lasso(alpha = sigma²/(N·scale)).
    Given its signs s, the weights that are not 0 are (XᵀX)⁻¹(Xᵀy − s·sigma²/scale).
    """
    data, sigma, scale = design(X, y), check.positive("sigma", sigma), check.positive("scale", scale)
    twin = models.laplace_regression(data.X, data.y, sigma=sigma, scale=scale)
    paths = _lasso_paths(twin, data, sigma, scale)
    remark = "the zeros are the same"
    if 1 < len(data.labels) <= _MOST_COLUMNS_IN_ORDER and (events := _events(paths)):
        paths = replace(paths, details={**paths.details, "order": events})
        remark += f", and the order of entry is {', '.join(events)}"
    return judge(paths, remark)


def lp(X: ArrayLike, y: ArrayLike | None = None, *, sigma: float, scale: float, p: float) -> Result:
    """p(w[d]) ∝ exp(−|w[d] / scale|^p)
    y[n]    ~ Normal(X[n] @ w, sigma)

    The mode minimises ‖y − Xw‖²/2 + lambda·Σ|w[d]|^p, with lambda = sigma²/scale^p.
    It is the LASSO at p = 1 and ridge at p = 2. Below p = 1 the loss is not convex.
    """
    data, sigma, scale = design(X, y), check.positive("sigma", sigma), check.positive("scale", scale)
    p = check.positive("p", p)
    if p < 1:
        raise ValueError(
            f"p must be at least 1, but it is {p:.15g}. Below 1 the penalty is not convex: it has several "
            "local minima, and two solvers need not find the same one"
        )
    twin = lp_regression(data.X, data.y, sigma=sigma, scale=scale, p=p)
    if p == 1:
        return judge(_lasso_paths(twin, data, sigma, scale), "at p = 1 it is the LASSO, with the same zeros")
    scales = scale * FACTORS ** (-1 / p)
    found = {PYMC: modes_along(twin, "w", [{"scale": each} for each in scales])}
    if p == 2:
        found[CLOSED_FORM] = closed_modes(data, sigma, 0.0, list(2 / scales**2))
    elif y is None:
        exact = (analytic.lp_mean(data.y, sigma=sigma, scale=each, p=p) for each in scales)
        found["the exact posterior's mode"] = np.array([[mode_of(solution, "mu")] for solution in exact])
    weights = sigma**2 / scales**p
    with solvers.complaints() as complaints:
        found["SciPy's minimum"] = np.array([solvers.lp(data.X, data.y, weight, p) for weight in weights])
    paths = data.paths("lambda", weights, GIVEN, found, converged=solvers.met_tolerance(complaints))
    return judge(paths, f"p is {p:.6g}")


def _lasso_paths(twin: Any, data: Design, sigma: float, scale: float) -> Paths:
    scales = np.unique(np.append(sigma**2 / _thresholds(data), scale))[::-1]
    # From the sparse end, where the search has the fewest weights to move.
    modes = modes_along(twin, "w", [{"scale": each} for each in scales[::-1]])[::-1]
    solved = map(partial(_given_signs, data), np.sign(modes), sigma**2 / scales)
    exact, zeros = map(np.array, zip(*solved, strict=True))
    penalties = [to_sklearn("lasso", sigma=sigma, scale=each, n=len(data.y)) for each in scales]
    alphas = np.array([each.parameters["alpha"] for each in penalties])
    with solvers.complaints() as complaints:
        fitted = solvers.lasso(data.X, data.y, alphas)
    given = int(np.argmax(scales == scale))
    found = {PYMC: modes, CLOSED_FORM: exact, "scikit-learn's Lasso": fitted}
    converged, details = solvers.met_tolerance(complaints), {"conversion": str(penalties[given])}
    return data.paths("alpha", alphas, given, found, zeros=zeros, converged=converged, details=details)


def _thresholds(data: Design) -> Array:
    """Values of sigma²/scale below the one that zeroes all weights, and between any two changes of zeros."""
    top = np.abs(data.X.T @ data.y).max()
    if not top:
        return FACTORS
    shares = np.geomspace(1.2, 1e-3 if len(data.y) > len(data.labels) else 1e-2, 18)
    if len(data.labels) <= _MOST_COLUMNS_IN_ORDER:
        # LARS compares with fixed tolerances, so it is given data on which its path starts at 1e6.
        X = data.X / data.column_sizes.max()
        with solvers.complaints():
            knots = lars_path(X, data.y * 1e6 * len(X) / np.abs(X.T @ data.y).max(), method="lasso")[0] / 1e6
        knots = np.append(knots[knots > 1e-9], knots[knots > 1e-9][-1] / 2)
        shares = np.append(shares, np.sqrt(knots[1:] * knots[:-1]))
    return top * shares


def _given_signs(data: Design, signs: Array, threshold: float) -> tuple[Array, Any]:
    """The LASSO if these are its signs, and where it must be 0. Wrong signs give weights that differ."""
    X, active = data.X / data.column_sizes, signs != 0
    limits = threshold / data.column_sizes
    basis, triangle = np.linalg.qr(X[:, active])
    weights = np.zeros(len(signs))
    shrinkage = np.linalg.solve(triangle.T, (limits * signs)[active])
    weights[active] = np.linalg.solve(triangle, basis.T @ data.y - shrinkage)
    # A weight that is 0 stays so only while its column's pull is below the threshold.
    pull = X.T @ (data.y - X @ weights)
    weights[~active] = (np.sign(pull) * np.maximum(np.abs(pull) - limits, 0) / len(X))[~active]
    return weights / data.column_sizes, ~active & (np.abs(pull) < limits * (1 - 1e-9))


def _events(paths: Paths) -> list[str]:
    """Each change of the zeros of PyMC's mode as the prior weakens."""
    is_in = paths.computations[PYMC][::-1] != 0
    changes = np.argwhere(np.diff(is_in, axis=0, prepend=False))
    return [paths.labels[column] + ("" if is_in[row, column] else " leaves") for row, column in changes]
