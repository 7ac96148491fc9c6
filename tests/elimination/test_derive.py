import numpy as np
import pymc as pm
import pytest
from numpy.linalg import inv
from numpy.testing import assert_allclose
from scipy import stats

import conjucheck as cc
from tests.derivation_checks.textbook import (
    MIDGE,
    WINGS,
    coin_model,
    normal_gamma_model,
    normal_gamma_update,
    normal_model,
    poisson_model,
)

T = np.array([-2.0, -1, 0.5, 1, 4])
X, Y = np.column_stack([np.ones(5), T]), np.array([-3.0, -2, 0, 1, 4])


def assert_parameters(solution, **expected):
    assert set(solution.parameters) == set(expected)
    for name, value in expected.items():
        assert_allclose(solution.parameters[name], value, rtol=1e-7)


def test_beta():
    exact = cc.derive(coin_model())
    assert_parameters(exact, a=10, b=6)
    assert exact.mode["p"] == pytest.approx(9 / 14)
    assert exact.log_evidence == pytest.approx(stats.betabinom(10, 3, 3).logpmf(7), abs=1e-10)
    assert cc.derive(coin_model(0, 10, 0.5, 0.5)).mode is None
    assert cc.derive(coin_model(10, 10, 1, 1)).mode["p"] == pytest.approx(1)


def test_gamma_and_normal():
    assert_parameters(cc.derive(poisson_model()), a=12, b=7)
    assert_parameters(cc.derive(poisson_model([0], a=0.001, b=0.001)), a=0.001, b=1.001)
    assert_parameters(cc.derive(normal_model()), m=0.075 / 1.75, precision=1.75)


def test_inverse_gamma():
    with pm.Model() as model:
        pm.Normal("x", 0, pm.math.sqrt(pm.InverseGamma("variance", 2, 3)), observed=[1, -2, 0.5])
    exact = cc.derive(model)
    assert_parameters(exact, a=3.5, b=5.625)
    assert exact.marginal("variance").mean() == pytest.approx(2.25)


def test_dirichlet_keeps_its_labels():
    with pm.Model(coords={"vote": ["Bush", "Dukakis", "other"]}) as model:
        pm.Multinomial(
            "counts", 1447, pm.Dirichlet("share", np.ones(3), dims="vote"), observed=[727, 583, 137]
        )
    exact = cc.derive(model)
    assert_parameters(exact, alpha=[728, 584, 138])
    assert exact.summary().loc["share[other]", "mean"] == pytest.approx(138 / 1450)


def test_normal_gamma_is_a_whole_solution():
    model = normal_gamma_model()
    exact = cc.derive(model)
    assert_parameters(exact, **MIDGE)
    assert exact.log_evidence == pytest.approx(3.37927655736, abs=1e-9)
    assert exact.marginal("mu").interval(0.95) == pytest.approx((1.72677754163, 1.90122245837))
    assert exact.mode == pytest.approx({"lam": 4.5 / 0.07662, "mu": 1.814})
    assert (exact.n, len(exact.panels())) == (9, 2)
    assert cc.verify(model, exact).verdict == "pass"
    draws = {name: values.reshape(4, -1) for name, values in exact.sample(8000, seed=0).items()}
    shipped = cc.analytic.normal_gamma(WINGS, m=1.9, kappa=1, a=0.5, b=0.005)
    assert cc.check_draws(draws, shipped).verdict == cc.check_draws(draws, exact).verdict == "pass"
    assert cc.bayes_factor(exact, shipped).factor == pytest.approx(1)
    assert exact.predictive().interval(0.9) == pytest.approx(shipped.predictive().interval(0.9))


@pytest.mark.sweep
@pytest.mark.parametrize(("centre", "sd", "n"), [(1e6, 1, 50), (0, 1e-6, 50), (1e3, 1e5, 3), (5, 2, 100_000)])
def test_the_scale_of_the_data_does_not_matter(centre, sd, n):
    x = np.random.default_rng(0).normal(centre, sd, n)
    prior = {"m": centre + sd, "kappa": 0.1, "a": 1.1, "b": 0.7 * sd**2}
    assert_parameters(cc.derive(normal_gamma_model(x, **prior)), **normal_gamma_update(x, **prior))


def test_multivariate_normal():
    with pm.Model() as model:
        pm.Normal("y", X @ pm.Normal("w", 0, 0.5, shape=2), 2, observed=Y)
    precision = 4 * np.eye(2) + X.T @ X / 4
    assert_parameters(cc.derive(model), m=inv(precision) @ X.T @ Y / 4, precision=precision)


def test_an_intercept_and_a_slope_that_share_a_variance():
    with pm.Model() as model:
        sd = pm.math.sqrt(pm.InverseGamma("variance", 2, 1))
        pm.Normal("y", pm.Normal("intercept", 0, sd) + pm.Normal("slope", 0, sd) * T, sd, observed=Y)
    exact, precision = cc.derive(model), np.eye(2) + X.T @ X
    m = inv(precision) @ X.T @ Y
    b = 1 + (Y @ Y - m @ precision @ m) / 2
    assert_parameters(exact, m=m, precision=precision, a=4.5, b=b)
    assert exact.marginal("slope").var() == pytest.approx(inv(precision)[1, 1] * b / 3.5)
    assert exact.mode["variance"] == pytest.approx(b / 6.5)


def test_independent_blocks():
    with pm.Model() as model:
        pm.Binomial("clicks", [10, 20], pm.Beta("p", 1, 1, shape=2), observed=[3, 9])
        pm.Poisson("visits", pm.Gamma("rate", 2, 1), observed=[4, 6])
    assert_parameters(cc.derive(model), **{"p.a": [4, 10], "p.b": [8, 12], "rate.a": 12, "rate.b": 3})


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["penguins", "penguin_mass", "diabetes", "newcomb", "wishart5"])
def test_a_twin_gives_back_its_closed_form(name):
    problem = cc.problem(name)
    derived, exact = cc.derive(problem.model()), problem.exact()
    assert_allclose(derived.summary(), exact.summary(), rtol=1e-6, atol=1e-9)
    assert derived.log_evidence == pytest.approx(exact.log_evidence)
    for variable, mode in exact.mode.items():
        assert_allclose(derived.mode[variable], mode, rtol=1e-6)


def student(nu):
    pm.StudentT("x", nu=nu, mu=pm.Normal("mu", 0, 10), sigma=0.2, observed=WINGS)


def truncated():
    pm.Normal("x", pm.HalfNormal("mu", 1), 1, observed=[3.0])


def semi_conjugate():
    pm.Normal("x", pm.Normal("mu", 0, 1), tau=pm.Gamma("lam", 2, 1), observed=WINGS)


def logistic():
    pm.Bernoulli("y", logit_p=X @ pm.Normal("w", 0, 0.1, shape=2), observed=Y > 0)


@pytest.mark.sweep
@pytest.mark.parametrize(
    "build", [lambda: student(30), lambda: student(10_000), truncated, semi_conjugate, logistic]
)
def test_a_model_that_is_only_nearly_conjugate_is_not_taken_for_one(build):
    with pm.Model() as model:
        build()
    exact = cc.derive(model)
    assert exact.error > 0
    assert "quadrature" in exact.formula
    assert cc.verify(model, exact, seed=1).verdict == "pass"
