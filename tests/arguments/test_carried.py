"""An update that is continued keeps the digits of one batch."""

import copy
import pickle

import numpy as np
import pytest

import conjucheck as cc

RNG = np.random.default_rng(0)
TIMES = np.c_[np.ones(30), 1.7e9 + np.arange(30)]
Y = 0.3 * np.arange(30) + RNG.normal(size=30)
FAR = 1e9 + 1e-4 * RNG.normal(size=(30, 2))


def in_batches(family, data, change=lambda parameters: parameters, **inputs):
    closed_form = getattr(cc.analytic, family)
    first = closed_form(*(each[:15] for each in data), **inputs)
    second = closed_form(*(each[15:] for each in data), **inputs | change(first.parameters))
    return first, second, closed_form(*data, **inputs)


@pytest.mark.parametrize("change", [dict, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_slope_on_timestamps_has_the_sd_found_on_paper(change):
    _, second, whole = in_batches("linear_regression", (TIMES, Y), change, sigma=1, precision=0)
    assert second.marginal("w").std()[1] == pytest.approx((30 * (30**2 - 1) / 12) ** -0.5, rel=1e-7)
    np.testing.assert_allclose(second.mode["w"], whole.mode["w"], rtol=1e-7)


@pytest.mark.parametrize(
    ("family", "data", "inputs"),
    [
        ("regression_normal_gamma", (TIMES, Y), dict(precision=1e-20, a=1, b=1)),
        ("normal_mean", (FAR[:, 0],), dict(sigma=1e-4, m=1e9, precision=1)),
        ("normal_gamma", (FAR[:, 0],), dict(m=1e9, kappa=1, a=1, b=1e-8)),
        ("lognormal_gamma", (FAR[:, 0],), dict(m=20, kappa=1e-30, a=1, b=1e-26)),
        ("multivariate_normal_mean", (FAR,), dict(cov=1e-8 * np.eye(2), m=1e9, precision=1)),
        ("normal_wishart", (FAR,), dict(m=1e9, kappa=1, W=1e8 * np.eye(2), nu=3)),
        ("normal_wishart", (1e9 + RNG.normal(size=(30, 2)),), dict(m=0, kappa=1, W=np.eye(2), nu=3)),
        ("wishart_precision", (1e8 + RNG.normal(size=(30, 2)),), dict(mu=0, W=np.eye(2), nu=3)),
    ],
)
def test_two_batches_have_the_evidence_of_one(family, data, inputs):
    first, second, whole = in_batches(family, data, **inputs)
    assert first.log_evidence + second.log_evidence == pytest.approx(whole.log_evidence, abs=2e-6)


def test_a_scaled_precision_keeps_its_factor_and_an_edited_one_does_not():
    def slope_sd(X, precision):
        return cc.analytic.linear_regression(X[:0], [], sigma=1, precision=precision).marginal("w").std()[1]

    def precision(X):
        return cc.analytic.linear_regression(X, Y, sigma=1, precision=0).parameters["precision"]

    assert slope_sd(TIMES, 0.09 * precision(TIMES)) == pytest.approx(0.0210936 / 0.3, rel=1e-5)
    edited = precision(TIMES - [0, 1.7e9])
    edited[:] = np.diag([1, 16])
    assert slope_sd(TIMES, edited) == pytest.approx(0.25)


def test_the_twin_continues_from_the_same_factor():
    X = TIMES - [0, 1.7e9 - 1e6]
    first, second, _ = in_batches("linear_regression", (X, Y), sigma=1, precision=0)
    result = cc.verify(cc.models.linear_regression(X[15:], Y[15:], sigma=1, **first.parameters), second)
    assert result.verdict == "pass", result.message
