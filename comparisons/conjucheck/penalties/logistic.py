"""Bernoulli data with a flat or a Normal prior. The report shows each row's docstring as its model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls
from sklearn.linear_model import LogisticRegression

import conjucheck_analytic as analytic
import conjucheck_arguments as check
import conjucheck_models as models
from conjucheck.map_estimation.search import modes_along
from conjucheck.penalties import solvers
from conjucheck.penalties.agreement import PYMC, Paths, judge, mode_of
from conjucheck.penalties.beta import by_prior, totals
from conjucheck.penalties.conversion import to_sklearn
from conjucheck.penalties.designs import FACTORS, FADING, GIVEN, Design, design, weights_of
from conjucheck.results.result import Result
from conjucheck_arguments import Array
from conjucheck_arguments.logistic import logistic_arguments

_SOLVER = "scikit-learn's LogisticRegression"


def cross_entropy(
    X: ArrayLike, y: ArrayLike | None = None, *, trials: ArrayLike = 1, precision: float = 0.0
) -> Result:
    """w    ~ flat
    y[n] ~ Binomial(trials[n], sigmoid(X[n] @ w))

    The mode minimises the binary cross-entropy. For a constant model it is the share of successes.
    The path leads there from a proper prior that fades away.
    """
    if check.as_floats("precision", precision).any():
        raise ValueError("precision must be 0 for cross_entropy. For a Normal prior, use logistic_ridge")
    if y is None or np.ndim(X) == 0:
        counts = trials if y is None else y
        successes, total = totals(check.binary("x", X) if np.array_equal(counts, 1) else X, counts)
        if not total:
            raise ValueError("x is empty, so there is no loss to minimise")
        return judge(replace(by_prior(successes, total, 2 * FADING, given=0), log_axis=False))
    data, counts = _binomial_design(X, y, trials, 0.0)
    worth = counts.sum() * FADING / 10
    sizes = data.column_sizes
    # A trial carries a precision of at most ¼ on the log odds.
    found = _modes(data, counts, [np.diag(each / 4 * sizes**2) for each in worth])
    rescaled, no_intercept = replace(data, X=data.X / sizes), np.zeros(len(sizes), dtype=bool)
    fitted, converged = _fit(rescaled, counts, worth / 4, no_intercept)
    found[_SOLVER] = fitted / sizes
    paths = Paths("the prior's worth in trials", worth, 0, data.labels, found, 1 / sizes, data.condition)
    return judge(replace(paths, converged=converged, log_axis=False))


def logistic_ridge(X: ArrayLike, y: ArrayLike, *, trials: ArrayLike = 1, precision: ArrayLike) -> Result:
    """w[d] ~ Normal(0, precision)
    y[n] ~ Binomial(trials[n], sigmoid(X[n] @ w))

    The mode minimises C·Σ cross-entropy + ‖w‖²/2, which is LogisticRegression(C = 1/precision).
    From scikit-learn 1.10 on, that is written LogisticRegression(alpha = precision).
    """
    _, precision = check.by_column(X, precision=precision)
    data, counts = _binomial_design(X, y, trials, precision)
    shared, intercept = data.shared_precision(precision, "a flat prior, use cross_entropy")
    precisions = shared * FACTORS[::-1]
    found = _modes(data, counts, [each * np.diag(~intercept) for each in precisions])
    found[_SOLVER], converged = _fit(data, counts, precisions, intercept)
    details = {"conversion": str(to_sklearn("logistic_ridge", precision=shared))}
    paths = Paths("C", 1 / precisions, GIVEN, data.labels, found, 1 / data.column_sizes, data.condition)
    return judge(replace(paths, converged=converged, details=details))


def _binomial_design(X: Any, y: Any, trials: Any, precision: Any) -> tuple[Design, Array]:
    _, successes, counts, _ = logistic_arguments(X, y, trials, precision, nnls)
    if len(counts) and not counts.any():
        raise ValueError("trials are all 0, so there is no loss to minimise")
    return design(X, successes), counts


def _modes(data: Design, trials: Array, precisions: Sequence[Array]) -> dict[str, Array]:
    twin = models.logistic_regression(data.X, data.y, trials=trials, precision=precisions[0])
    found = {PYMC: modes_along(twin, "w", [{"precision": precision} for precision in precisions])}
    if len(data.labels) <= 2:
        exact = (analytic.logistic_regression(data.X, data.y, trials=trials, precision=p) for p in precisions)
        found["the exact posterior's mode"] = np.array([mode_of(solution, "w") for solution in exact])
    return found


def _fit(data: Design, trials: Array, precisions: Array, intercept: Any) -> tuple[Array, bool]:
    """scikit-learn takes counts as two weighted rows: the successes and the failures."""
    rows, outcomes = np.tile(data.X[:, ~intercept], (2, 1)), np.repeat([1, 0], len(data.y))
    counts = np.append(data.y, trials - data.y)
    estimator = LogisticRegression(fit_intercept=intercept.any(), solver="newton-cholesky", tol=1e-14)
    found = []
    with solvers.complaints() as complaints:
        for precision in precisions:
            estimator.set_params(**to_sklearn("logistic_ridge", precision=precision).parameters)
            found.append(weights_of(estimator.fit(rows, outcomes, sample_weight=counts), intercept))
    return np.array(found), solvers.met_tolerance(complaints)
