"""Each natural family against its usual form, Jacobian included."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, softmax

import conjucheck as cc


def bernoulli(eta):
    return {"mu": expit(eta)}, np.log(expit(eta) * expit(-eta))


def categorical(eta):
    pi = softmax(np.c_[eta, np.zeros(len(eta))], axis=1)
    return {"pi": pi}, np.log(pi).sum(axis=1)


def poisson(eta):
    return {"rate": np.exp(eta)}, eta


def gaussian(eta):
    lam = -2 * eta[:, 1]
    return {"lam": lam, "mu": eta[:, 0] / lam}, np.log(2 / lam)


CASES = {
    "natural_bernoulli": ([1, 0, 0, 1, 0], 1.5, 4, "beta_bernoulli", dict(a=1.5, b=2.5), bernoulli),
    "natural_categorical": (
        [0, 2, 3, 2],
        [1, 2, 0.5],
        5,
        "dirichlet_categorical",
        dict(alpha=[1, 2, 0.5, 1.5]),
        categorical,
    ),
    "natural_poisson": ([3, 0, 1], 2.5, 1.5, "gamma_poisson", dict(a=2.5, b=1.5), poisson),
    "natural_gaussian": (
        [0.3, 2.0, -1.1],
        [3, 8.5],
        2,
        "normal_gamma",
        dict(m=1.5, kappa=2, a=2.5, b=2),
        gaussian,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_it_is_the_usual_form_after_the_change_of_variables(name):
    x, theta, nu, usual_name, prior, to_usual = CASES[name]
    exact, usual = (
        getattr(cc.analytic, name)(x, theta=theta, nu=nu),
        getattr(cc.analytic, usual_name)(x, **prior),
    )
    eta = exact.sample(20_000, seed=0)["eta"]
    points, log_jacobian = to_usual(eta)
    assert_allclose(exact.logpdf({"eta": eta}), usual.logpdf(points) + log_jacobian, atol=1e-10)
    assert_allclose(exact.log_evidence, usual.log_evidence, rtol=1e-13)
    assert_allclose(exact.predictive().cdf([0, 1, 2]), usual.predictive().cdf([0, 1, 2]), rtol=1e-13)
    assert (
        cc.check_draws({k: v.reshape(4, -1, *v.shape[1:]) for k, v in points.items()}, usual).verdict
        == "pass"
    )
    assert stats.kstest(exact.marginal("eta").cdf(eta), "uniform").pvalue.min() > 1e-4
    assert np.all(exact.logpdf({"eta": eta}) <= exact.logpdf(exact.mode))


@pytest.mark.sweep
@pytest.mark.parametrize("name", CASES)
def test_the_twins_own_draws_follow_its_prior_and_its_likelihood(name):
    x, theta, nu, *_ = CASES[name]
    model, prior = (
        getattr(cc.models, name)(x, theta=theta, nu=nu),
        getattr(cc.analytic, name)([], theta=theta, nu=nu),
    )
    eta, observed = pm.draw([model["eta"], model["observed"]], 4_000, random_seed=0, mode="FAST_COMPILE")
    assert cc.check_draws({"eta": eta.reshape(4, -1, *eta.shape[1:])}, prior).verdict == "pass"
    scores = prior.predictive().to_normal(observed[:, 0], np.random.default_rng(0))
    assert stats.kstest(scores[:, 0], "norm").pvalue > 1e-4


def test_the_beta_without_the_jacobian_is_not_the_posterior():
    exact = cc.analytic.natural_bernoulli([1, 0, 0], theta=1, nu=3)
    assert_allclose(exact.marginal("eta").cdf(0.3), stats.beta(2, 4).cdf(expit(0.3)), rtol=1e-13)
    assert abs(exact.marginal("eta").cdf(0.3) - stats.beta(3, 5).cdf(expit(0.3))) > 0.01


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("name", "x", "theta", "nu", "is_proper"),
    [
        ("natural_bernoulli", [1] * 10, 0.001, 0.002, True),
        ("natural_poisson", [0], 0.001, 0.001, True),
        ("natural_categorical", [0], [1e-3, 1e-3], 3e-3, True),
        ("natural_bernoulli", [1, 0], 0, 0, False),
        ("natural_gaussian", [1, 2], [0, 0], 0, False),
    ],
)
def test_tiny_and_flat_priors_verify(name, x, theta, nu, is_proper):
    exact = getattr(cc.analytic, name)(x, theta=theta, nu=nu)
    result = cc.verify(getattr(cc.models, name)(x, theta=theta, nu=nu), exact)
    assert result.verdict == "pass", result.message
    assert (exact.log_evidence is not None) == is_proper
    assert (
        stats.kstest(exact.marginal("eta").cdf(exact.sample(5_000, seed=0)["eta"]), "uniform").pvalue.min()
        > 1e-4
    )


@pytest.mark.parametrize("side", ["analytic", "models"])
@pytest.mark.parametrize(
    ("name", "x", "theta", "nu", "words"),
    [
        ("natural_bernoulli", [1], 3, 2, "theta must be from 0 to nu"),
        ("natural_bernoulli", [1], 2, 2, "improper"),
        ("natural_categorical", [0, 3], [1, 1], 3, "every category but the last"),
        ("natural_categorical", [0], [2, 2], 3, "nu must be at least"),
        ("natural_poisson", [0], 0, 1, "improper"),
        ("natural_poisson", [1], [1, 2], 1, "theta must be a single number"),
        ("natural_gaussian", [1], [3, 1], 1, "theta must be like the sums"),
        ("natural_gaussian", [1e8, 1e8 + 1], [0, 0], 0, "Centre x"),
    ],
)
def test_bad_input_is_refused(side, name, x, theta, nu, words):
    with pytest.raises(ValueError, match=words):
        getattr(getattr(cc, side), name)(x, theta=theta, nu=nu)
