"""Gaussian noise with a flat or a Normal prior. The report shows each row's docstring as its model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.linear_model import Ridge

import conjucheck_analytic as analytic
import conjucheck_arguments as check
import conjucheck_models as models
from conjucheck.map_estimation.search import modes_along
from conjucheck.penalties import solvers
from conjucheck.penalties.agreement import CLOSED_FORM, PYMC, judge
from conjucheck.penalties.conversion import to_sklearn
from conjucheck.penalties.designs import FACTORS, FADING, GIVEN, Design, design, weights_of
from conjucheck.results.result import Result
from conjucheck_arguments import Array


def least_squares(
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    sigma: float = 1.0,
    m: ArrayLike = 0.0,
    precision: float = 0.0,
) -> Result:
    """w    ~ flat
    y[n] ~ Normal(X[n] @ w, sigma)

    The mode minimises ‖y − Xw‖², whatever sigma is. For a constant model it is the mean.
    The path leads there from a Normal prior that fades away.
    """
    data, sigma, centre, flat = _arguments(X, y, sigma, m, precision)
    if flat.any():
        raise ValueError("precision must be 0 for least_squares. For a Normal prior, use ridge or tikhonov")
    worth = len(data.y) * FADING / 2
    precisions = [np.diag(rows * data.column_sizes**2) / sigma**2 for rows in worth]
    found = _with_stacked_rows(data, sigma, centre, precisions)
    return judge(data.paths("the prior's worth in rows", worth, 0, found, log_axis=False))


def ridge(
    X: ArrayLike, y: ArrayLike | None = None, *, sigma: float, m: ArrayLike = 0.0, precision: ArrayLike
) -> Result:
    """w[d] ~ Normal(0, precision)
    y[n] ~ Normal(X[n] @ w, sigma)

    The mode minimises ‖y − Xw‖² + alpha·‖w‖², which is Ridge(alpha = sigma²·precision).
    """
    data, sigma, centre, matrix = _arguments(X, y, sigma, m, precision)
    shared, intercept = data.shared_precision(matrix, "any other Normal prior, use tikhonov")
    found = _modes(data, sigma, centre, [factor * matrix for factor in FACTORS])
    penalties = [to_sklearn("ridge", sigma=sigma, precision=factor * shared) for factor in FACTORS]
    estimators = [Ridge(**each.parameters, fit_intercept=intercept.any(), solver="svd") for each in penalties]
    fits = [each.fit(data.X[:, ~intercept], data.y - data.X @ centre) for each in estimators]
    found["scikit-learn's Ridge"] = centre + np.array([weights_of(fit, intercept) for fit in fits])
    alphas = np.array([each.parameters["alpha"] for each in penalties])
    return judge(data.paths("alpha", alphas, GIVEN, found, details={"conversion": str(penalties[GIVEN])}))


def tikhonov(
    X: ArrayLike, y: ArrayLike | None = None, *, sigma: float, m: ArrayLike = 0.0, precision: ArrayLike
) -> Result:
    """w    ~ Normal(m, precision P)
    y[n] ~ Normal(X[n] @ w, sigma)

    The mode minimises ‖y − Xw‖² + sigma²·(w − m)ᵀP(w − m), which is least squares with a row more
    for each weight.
    """
    data, sigma, centre, matrix = _arguments(X, y, sigma, m, precision)
    found = _with_stacked_rows(data, sigma, centre, [factor * matrix for factor in FACTORS])
    return judge(data.paths("the factor on P", FACTORS, GIVEN, found))


def _arguments(X: Any, y: Any, sigma: float, m: Any, precision: Any) -> tuple[Design, float, Array, Array]:
    data, (_, m, precision) = design(X, y), check.by_column(X, m=m, precision=precision)
    return data, check.positive("sigma", sigma), *check.gaussian_prior(m, precision, data.X.shape[1])


def closed_modes(data: Design, sigma: float, m: Any, precisions: Sequence[Any]) -> Array:
    exact = (analytic.linear_regression(data.X, data.y, sigma=sigma, m=m, precision=p) for p in precisions)
    return np.array([solution.marginal("w").mean() for solution in exact])


def _modes(data: Design, sigma: float, m: Array, precisions: Sequence[Array]) -> dict[str, Array]:
    check.identified(data.X, precisions[0], data.labels)
    twin = models.linear_regression(data.X, data.y, sigma=sigma, m=m, precision=precisions[0])
    return {
        PYMC: modes_along(twin, "w", [{"precision": precision} for precision in precisions]),
        CLOSED_FORM: closed_modes(data, sigma, m, precisions),
    }


def _with_stacked_rows(data: Design, sigma: float, m: Array, precisions: Sequence[Array]) -> dict[str, Array]:
    found = _modes(data, sigma, m, precisions)
    stacked = [solvers.tikhonov(data.X, data.y, sigma**2 * precision, m) for precision in precisions]
    return found | {"scikit-learn's LinearRegression": np.array(stacked)}
