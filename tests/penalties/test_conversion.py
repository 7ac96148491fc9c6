import math

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.linear_model import Lasso, LogisticRegression, Ridge

import conjucheck as cc

X, Y = np.arange(-2.0, 3)[:, None], [-3, -2, 0, 1, 4]


def test_ridge_and_lasso_scale_alpha_differently():
    ridge = cc.to_sklearn("ridge", sigma=2, precision=4)
    lasso = cc.to_sklearn("lasso", sigma=2, scale=0.5, n=5)
    assert (ridge.estimator, ridge.parameters) == ("Ridge", {"alpha": 16})
    assert (lasso.estimator, lasso.parameters) == ("Lasso", {"alpha": 1.6})
    assert Ridge(**ridge.parameters, fit_intercept=False).fit(X, Y).coef_ == pytest.approx(17 / 26)
    assert Lasso(**lasso.parameters, fit_intercept=False).fit(X, Y).coef_ == pytest.approx(0.9)
    assert str(ridge).startswith("Ridge(alpha=16) minimises the sum of squared errors, not averaged")
    assert str(lasso).startswith("Lasso(alpha=1.6) minimises half the mean of the squared errors")


@pytest.mark.parametrize(
    ("name", "parameters", "constants", "prior"),
    [
        ("ridge", {"alpha": 18}, {"sigma": 3}, {"sigma": 3, "precision": 2}),
        ("ridge", {"alpha": 0}, {"sigma": 3}, {"sigma": 3, "precision": 0}),
        ("lasso", {"alpha": 0.25}, {"sigma": 3, "n": 9}, {"sigma": 3, "scale": 4}),
        ("logistic_ridge", {"C": 100}, {}, {"precision": 0.01}),
        ("logistic_ridge", {"C": math.inf}, {}, {"precision": 0}),
        ("kernel_ridge", {"alpha": 9}, {}, {"sigma": 3, "amplitude": 1}),
        ("kernel_ridge", {"alpha": 9}, {"amplitude": 2}, {"sigma": 6, "amplitude": 2}),
    ],
)
def test_both_ways(name, parameters, constants, prior):
    assert cc.from_sklearn(name, **parameters, **constants).prior == prior
    assert cc.to_sklearn(name, **prior | constants).parameters == parameters


@pytest.mark.parametrize(
    ("name", "given", "cause"),
    [
        ("lasso", {"alpha": 1, "sigma": 1}, "lasso takes alpha, sigma, n"),
        ("lasso", {"alpha": 1, "sigma": 1, "n": 2.5}, "n must be a whole number"),
        ("lasso", {"alpha": 0, "sigma": 1, "n": 2}, "alpha must be positive"),
        ("ridge", {"alpha": 1, "sigma": -1}, "sigma must be positive"),
        ("logistic_ridge", {"precision": 1}, "takes (C|alpha),"),
        ("logistic_ridge", {"C": 1, "alpha": 1}, "takes C, but was given C, alpha"),
        ("Ridge", {"alpha": 1, "sigma": 1}, "did you mean 'ridge'"),
    ],
)
def test_bad_input(name, given, cause):
    with pytest.raises(ValueError, match=cause):
        cc.from_sklearn(name, **given)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("precision", [0, 0.3, 4])
def test_the_installed_logistic_regression_takes_the_penalty_without_a_warning(precision):
    x, y = X[:, 0], np.array([0, 1, 0, 1, 1])
    mode = brentq(lambda w: x @ (y - expit(x * w)) - precision * w, -9, 9)
    penalty = cc.to_sklearn("logistic_ridge", precision=precision)
    estimator = LogisticRegression(**penalty.parameters, fit_intercept=False, tol=1e-10)
    assert estimator.fit(X, y).coef_[0, 0] == pytest.approx(mode, rel=1e-6)
    assert 1 / penalty.parameters["C"] == pytest.approx(precision)


@pytest.mark.parametrize(("given", "precision"), [({"C": 4}, 0.25), ({"C": math.inf}, 0), ({"alpha": 4}, 4)])
def test_either_name_of_the_logistic_penalty_is_read(given, precision):
    penalty = cc.from_sklearn("logistic_ridge", **given)
    assert (penalty.parameters, penalty.prior) == (given, {"precision": precision})
