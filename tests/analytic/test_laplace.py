import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import ndtri
from sklearn.linear_model import Lasso

import conjucheck as cc
from tests.analytic.plane import Plane

Y = np.array([1.0, -0.5, 2.0, 0.3])
DESIGNS = {
    "orthogonal": np.array([[1, 2], [1, -2], [1, 1], [1, -1.0]]),
    "correlated": np.array([[1, 0.8], [-1, -0.5], [2, 1.9], [0.1, 0.4]]),
    "collinear": np.array([[1, 2], [-1, -2], [2, 4], [0.5, 1]]),
    "blank column": np.array([[1, 0], [-1, 0], [2, 0], [0.5, 0]]),
}


def test_the_published_one_column_case():
    exact = cc.analytic.laplace_regression([-2, -1, 0, 1, 2], [-3, -2, 0, 1, 4], sigma=2, scale=0.5)
    assert_allclose(exact.mode["w"], [0.9], rtol=1e-14)
    assert_allclose(exact.marginal("w").mean(), [0.957944255900859], rtol=1e-14)


@pytest.mark.sweep
@pytest.mark.parametrize("X", DESIGNS.values(), ids=DESIGNS)
def test_two_columns_agree_with_brute_force(X):
    exact = cc.analytic.laplace_regression(X, Y, sigma=1.5, scale=0.3)

    def log_joint(w):
        return stats.norm.logpdf(Y, w @ X.T, 1.5).sum(-1) + stats.laplace.logpdf(w, 0, 0.3).sum(-1)

    plane = Plane(log_joint, [-10, -2, 0, 0.4, 2, 10], [-10, -2, -0.2, 0, 2, 10])
    point, row = np.array([0.4, -0.2]), np.array([1.5, -2.0])
    assert_allclose(exact.log_evidence, plane.log_mass, atol=1e-10, rtol=0)
    assert_allclose(exact.logpdf({"w": point}), log_joint(point) - plane.log_mass, atol=1e-10, rtol=0)
    assert_allclose(exact.marginal("w").mean(), plane.mean(lambda w: w.T), atol=1e-10)
    assert_allclose(exact.marginal("w").cdf(point), plane.mean(lambda w: (w < point).T), atol=1e-10)
    scores = exact.net.to_normal({"w": point[None]}, np.random.default_rng(0))["w"][0]
    assert_allclose(scores, ndtri(plane.chained_cdf(point)), atol=1e-8)
    new = exact.predictive(X=[row, [0, 0]])
    for method in ("pdf", "cdf"):
        mixed = plane.mean(lambda w, method=method: getattr(stats.norm, method)(3.0, w @ row, 1.5))
        assert_allclose(getattr(new, method)(3.0), [mixed, getattr(stats.norm, method)(3, 0, 1.5)], rtol=1e-9)
    lasso = Lasso(alpha=1.5**2 / (4 * 0.9), fit_intercept=False, tol=1e-14, max_iter=100_000).fit(X, Y)
    assert_allclose(
        cc.analytic.laplace_regression(X, Y, sigma=1.5, scale=0.9).mode["w"], lasso.coef_, atol=1e-10
    )


@pytest.mark.parametrize("y", [0.3, 80.0])
@pytest.mark.parametrize("signal", [1, 1e4])
def test_the_orthogonal_predictive_is_a_ratio_of_evidences_far_into_its_tail(y, signal):
    X, row = DESIGNS["orthogonal"], [1.0, 3.0]
    before = cc.analytic.laplace_regression(X, signal * Y, sigma=1, scale=0.5)
    y += row @ before.mode["w"]
    after = cc.analytic.laplace_regression([*X, row], [*signal * Y, y], sigma=1, scale=0.5)
    assert_allclose(before.predictive(X=row).logpdf(y), after.log_evidence - before.log_evidence, rtol=1e-7)


def test_many_orthogonal_columns_verify():
    rng = np.random.default_rng(0)
    X, y = np.linalg.qr(rng.normal(size=(30, 6))).Q * [1, 2, 3, 4, 5, 600], 3 * rng.normal(size=30)
    exact = cc.analytic.laplace_regression(X, y, sigma=1, scale=0.5)
    assert cc.verify(cc.models.laplace_regression(X, y, sigma=1, scale=0.5), exact).verdict == "pass"
    assert_allclose(exact.predictive(X=X[0]).var(), 1 + X[0] ** 2 @ exact.marginal("w").var(), rtol=1e-9)


def test_a_repeated_column_has_no_single_mode():
    assert cc.analytic.laplace_regression([[1, 1], [2, 2]], [5, 9], sigma=1, scale=1).mode is None


def test_three_correlated_columns_are_refused_by_name_but_have_a_twin():
    inputs = cc.problem("diabetes").inputs
    X, y = inputs["X"], inputs["y"]
    with pytest.raises(ValueError, match="s1 and s2 are not orthogonal"):
        cc.analytic.laplace_regression(X, y, sigma=54, scale=100)
    assert cc.models.laplace_regression(X, y, sigma=54, scale=100)["w"].type.shape == (10,)
