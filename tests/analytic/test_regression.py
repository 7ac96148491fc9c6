import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import conjucheck_analytic as analytic
from tests.analytic.examples import ROWS, VALUES
from tests.analytic.oracle import ORACLES, precise

FRAME = pd.DataFrame(ROWS, columns=["age", "dose"])


def test_new_rows_are_matched_by_name():
    solution = analytic.linear_regression(FRAME, VALUES, sigma=1, precision=1)
    right = ROWS @ solution.mode["w"]
    assert list(solution.summary().index) == ["w[age]", "w[dose]"]
    assert_allclose(solution.predictive(X=FRAME[["dose", "age"]].assign(note="text")).mean(), right)
    assert_allclose(solution.predictive(X=FRAME.iloc[0][["dose", "age"]]).mean(), right[:1])
    assert_allclose(solution.predictive(X=ROWS[0]).mean(), right[:1])
    with pytest.raises(ValueError, match="one column named 'dose'"):
        solution.predictive(X=FRAME.rename(columns={"dose": "mass"}))


def test_collinear_columns_are_named():
    X = FRAME.assign(one=1.0, months=12 * FRAME.age)
    with pytest.raises(ValueError, match="collinear columns age, months"):
        analytic.linear_regression(X, VALUES, sigma=1, precision=0)


@pytest.mark.parametrize("m", [[0, 0, 0], [5, 1, -1]])
@pytest.mark.parametrize(("x_offset", "y_offset"), [(1e9, 0), (0, 1e9), (1e9, 1e9)])
def test_offsets_that_the_prior_does_not_share(x_offset, y_offset, m):
    X, y = np.column_stack([np.ones(6), ROWS + x_offset]), VALUES + y_offset
    prior = dict(m=m, precision=np.diag([1e-20, 1e-3, 1.0]), a=1.0, b=1e-3)
    solution = analytic.regression_normal_gamma(X, y, **prior)

    oracle, rows = ORACLES["regression_normal_gamma"], list(zip(precise(X), precise(y), strict=True))
    prior = {name: precise(value) for name, value in prior.items()}
    posterior, point = oracle.update(rows, **prior), (precise(1), prior["m"])
    for name, right in posterior.items():
        assert_allclose(solution.parameters[name], np.asarray(right, dtype=float), 1e-10)
    assert_allclose(solution.log_evidence, float(oracle.log_evidence(rows, point, prior, {})), 1e-10)
    right = oracle.log_evidence(rows[:1], point, posterior, {})
    assert_allclose(solution.predictive(X=X[:1]).logpdf(y[0]), float(right), 1e-10)


def test_long_data_is_taken_in_blocks():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50_000, 3))
    y = X @ [1e4, 2, 3] + rng.normal(size=len(X))
    weights, squares, *_ = np.linalg.lstsq(X, y)
    solution = analytic.regression_normal_gamma(X, y, precision=0, a=0, b=0)
    assert_allclose(solution.parameters["m"], weights, 1e-10)
    assert_allclose(solution.parameters["b"], squares[0] / 2, 1e-10)
    scale = analytic.wishart_precision(X, mu=0, W=np.eye(3), nu=3).parameters["W"]
    assert_allclose(scale, np.linalg.inv(np.eye(3) + X.T @ X), 1e-10)


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3, 8)), rng.normal(size=3)
    solution = analytic.linear_regression(X, y, sigma=0.5, precision=1)
    assert_allclose(solution.mode["w"], X.T @ np.linalg.solve(X @ X.T + 0.25 * np.eye(3), y), 1e-12)
