"""`verify_density`, on densities written with SciPy."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import conjucheck as cc

X = np.array([1.64, 1.70, 1.72, 1.74, 1.82, 1.82, 1.90, 2.08])
COUNTS = np.array([3, 0, 5])


@pytest.fixture(scope="module")
def model():
    with pm.Model() as built:
        pm.Normal("x", pm.Normal("mu", 1, 2), pm.Exponential("sigma", 3), observed=X)
    return built


def logp(mu, sigma):
    return (
        -len(X) / 2 * np.log(sigma**2)
        - np.sum((X - mu) ** 2) / (2 * sigma**2)
        - (mu - 1) ** 2 / 8
        - 3 * sigma
    )


def grad(mu, sigma):
    return {
        "mu": np.sum(X - mu) / sigma**2 - (mu - 1) / 4,
        "sigma": np.sum((X - mu) ** 2) / sigma**3 - len(X) / sigma - 3,
    }


def test_a_right_density_passes_and_an_untested_support_is_mentioned(model):
    result = cc.testing.assert_density(model, logp, grad)
    assert result.details["resolution"] < 1e-5
    assert "logp is finite at sigma=-" in result.message
    assert result.plot().axes


@pytest.mark.sweep
@pytest.mark.sweep
@pytest.mark.parametrize(
    ("written", "gradient", "words"),
    [
        (lambda mu, sigma_log__: logp(mu, np.exp(sigma_log__)), None, "the Jacobian of sigma is left out"),
        (lambda mu, sigma: logp(mu, sigma) + np.log(sigma), None, "belongs only in unconstrained space"),
        (lambda mu, sigma: logp(mu, sigma) + mu**2 / 4, None, "wrong in mu: it has an extra 0.25·mu²"),
        (lambda mu, sigma: -logp(mu, sigma), None, "its sign is wrong"),
        (lambda mu, sigma: logp(mu, sigma) if mu < 1.7 else -np.inf, None, "logp is not finite at mu="),
        (
            logp,
            lambda **at: grad(**at) | {"sigma": grad(**at)["sigma"] + 3},
            "the prior of sigma is left out",
        ),
    ],
    ids=["no Jacobian", "Jacobian", "extra term", "sign", "support", "gradient"],
)
def test_a_slip_is_named(model, written, gradient, words):
    result = cc.verify_density(model, written, gradient)
    assert result.verdict == "fail"
    assert words in result.message


def test_a_function_of_any_names_may_take_the_unconstrained_ones(model):
    assert cc.verify_density(
        model, lambda **at: logp(at["mu"], np.exp(at["sigma_log__"])) + at["sigma_log__"]
    )


def test_a_gradient_on_a_simplex_counts_only_along_it_and_a_label_has_none():
    rates = np.array([1.0, 4.0, 9.0])
    with pm.Model() as model:
        p = pm.Dirichlet("p", np.full(3, 2.0))
        pm.Multinomial("counts", COUNTS.sum(), p, observed=COUNTS)
        pm.Poisson("y", pm.math.constant(rates)[pm.Categorical("z", p)], observed=5)

    def written(p, z):
        return (COUNTS + 1) @ np.log(p) + np.log(p[z]) + stats.poisson.logpmf(5, rates[z])

    assert cc.verify_density(model, written, lambda p, z: {"p": (COUNTS + 1 + np.eye(3)[z]) / p - 7})
    result = cc.verify_density(model, written, lambda p, z: {"p": (COUNTS + 1) / p})
    assert result.verdict == "fail"


def test_a_naive_formula_that_overflows_far_away_passes():
    dose, dead = np.array([-0.86, -0.3, -0.05, 0.73]), np.array([0, 1, 3, 5])
    with pm.Model() as model:
        w = pm.Normal("w", 0, 100, shape=2)
        pm.Binomial("dead", 5, logit_p=w[0] + w[1] * dose, observed=dead)

    def written(w):
        p = 1 / (1 + np.exp(-w[0] - w[1] * dose))
        return np.sum(special.xlogy(dead, p) + special.xlogy(5 - dead, 1 - p)) - w @ w / 2e4

    def gradient(w):
        residuals = dead - 5 * special.expit(w[0] + w[1] * dose)
        return {"w": np.array([residuals.sum(), residuals @ dose]) - w / 1e4}

    assert cc.verify_density(model, written, gradient)


@pytest.mark.parametrize(
    ("written", "gradient", "words"),
    [
        (3.0, None, "logp must be a function"),
        (lambda x: 0.0, None, r"by name \(mu; sigma or sigma_log__\), but it takes \(x\)"),
        (lambda mu, sigma: X, None, r"has shape \(8,\), but it must have shape \(\)"),
        (lambda mu, sigma: None, None, "of type NoneType"),
        (lambda mu, sigma: {}["a"], None, "logp raised KeyError"),
        (logp, lambda mu, sigma_log__: {}, r"grad must take .* \(mu, sigma\)"),
        (logp, lambda mu, sigma: {"mu": 0.0, "sd": 0.0}, "leaves out sigma and also returns sd"),
    ],
    ids=["a number", "names", "not summed", "None", "raises", "grad's names", "grad's keys"],
)
def test_bad_input_is_refused(model, written, gradient, words):
    with pytest.raises(ValueError, match=words):
        cc.verify_density(model, written, gradient)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(4))
def test_the_stairs_of_one_less_a_chance_are_no_slip(seed):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 3))
    y = rng.random(100) < special.expit(X.sum(axis=1))
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=X @ pm.Normal("w", 0, 5, shape=3), observed=y)
    assert cc.verify_density(
        model, lambda w: stats.bernoulli.logpmf(y, special.expit(X @ w)).sum() - w @ w / 50, seed=seed
    )


def test_logp_is_called_once_at_a_point(model):
    points = []

    def recording(mu, sigma):
        points.append((mu, sigma))
        return logp(mu, sigma)

    assert cc.verify_density(model, recording)
    assert len(points) == len(set(points))


def test_the_error_that_is_quoted_is_that_of_the_point_named(model):
    def partial_logp(mu, sigma):
        if mu > 1.7:
            raise ValueError(f"no value at {mu:.6g}")
        return logp(mu, sigma)

    (finding,) = cc.verify_density(model, partial_logp).details["findings"]
    assert f"no value at {finding['given']['mu']:.6g}" in finding["text"]
