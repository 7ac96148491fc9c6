"""Conjugate models in the spellings that users write, against the textbook's updates."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import digamma, expit, gammaln

import conjucheck as cc
from tests.elimination.test_derive import assert_parameters

X = np.array([1.3, -0.4, 2.2, 0.9, 1.7, -1.1])
VECTORS = np.random.default_rng(0).normal(size=(9, 3)) @ [[2, 1, 0], [0, 1, -1], [0, 0, 30]]


def test_a_thousand_rates():
    rng = np.random.default_rng(0)
    exposure = rng.uniform(0.1, 1e3, 1000)
    counts = rng.poisson(exposure * rng.gamma(0.5, size=1000))
    with pm.Model() as model:
        pm.Poisson("counts", exposure * pm.Gamma("rate", 0.5, 2, shape=1000), observed=counts)
    exact = cc.derive(model)
    assert_parameters(exact, a=0.5 + counts, b=2 + exposure)
    assert exact.log_evidence == pytest.approx(stats.nbinom(0.5, 2 / (2 + exposure)).logpmf(counts).sum())
    assert exact.error == 0


@pytest.mark.parametrize("shift", [7, 10])
def test_a_chance_next_to_one(shift):
    with pm.Model() as model:
        pm.Normal("x", shift * pm.Bernoulli("z", 0.5), 1, observed=shift)
    exact = cc.derive(model)
    assert exact.marginal("z").pmf(0) == pytest.approx(expit(-(shift**2) / 2), rel=1e-9, abs=0)
    assert (exact.mode["z"], exact.parameters["p"]) == (1, pytest.approx(1))


def test_labels_that_are_independent():
    x, means, weights = np.linspace(-3, 6, 40), np.array([-2.0, 0, 4]), [0.2, 0.3, 0.5]
    with pm.Model() as model:
        pm.Normal("x", pt.as_tensor(means)[pm.Categorical("z", weights, shape=40)], 1, observed=x)
    joint = weights * stats.norm(means).pdf(x[:, None])
    assert_parameters(cc.derive(model), p=joint / joint.sum(axis=1, keepdims=True))


@pytest.mark.slow
def test_a_pareto_bound():
    with pm.Model() as model:
        pm.Uniform("x", 0, pm.Pareto("bound", 2.5, 1), observed=[0.3, 4.2, 1.9])
    exact = cc.derive(model)
    assert_parameters(exact, minimum=4.2, a=5.5)
    assert exact.log_evidence == pytest.approx(np.log(2.5 / 5.5 / 4.2**5.5))
    assert exact.predictive().cdf(4.2) == pytest.approx(5.5 / 6.5)


@pytest.mark.parametrize(
    ("sigma", "a", "formula"),
    [
        (lambda: pm.HalfFlat("s"), 2.5, "s² ~ InverseGamma"),
        (lambda: pt.sqrt(pm.HalfFlat("s")), 2, "s ~ InverseGamma"),
        (lambda: pt.exp(pm.Flat("s")), 3, "exp(-2·s) ~ Gamma"),
        (lambda: pt.exp(pm.Flat("s") / 2), 3, "exp(-1·s) ~ Gamma"),
    ],
)
def test_a_scale_that_is_conjugate_after_a_change_of_variable(sigma, a, formula):
    with pm.Model() as model:
        pm.Normal("x", 0, sigma(), observed=X)
    exact = cc.derive(model)
    assert_parameters(exact, a=a, b=X @ X / 2)
    assert exact.formula.startswith(formula)
    marginal = exact.marginal("s")
    low = marginal.support()[0]
    assert integrate.quad(lambda s: s * marginal.pdf(s), low, np.inf)[0] == pytest.approx(marginal.mean())
    assert integrate.quad(marginal.pdf, low, marginal.ppf(0.3))[0] == pytest.approx(0.3)
    top = exact.mode["s"]
    assert marginal.pdf(top) > marginal.pdf([0.999 * top, 1.001 * top]).max()


def test_log_rates_and_log_odds():
    with pm.Model() as model:
        pm.Poisson("counts", pt.exp(pm.Flat("log_rate", shape=5)) * 2, observed=[1, 40, 3, 7, 9000])
        pm.Binomial("heads", 10, logit_p=pm.Logistic("log_odds", 0, 1, shape=4), observed=[0, 3, 5, 10])
    exact = cc.derive(model)
    assert_allclose(exact.marginal("log_rate").mean(), digamma([1, 40, 3, 7, 9000]) - np.log(2))
    assert_allclose(exact.marginal("log_odds").cdf(0), stats.beta([1, 4, 6, 11], [11, 8, 6, 1]).cdf(0.5))


def test_a_normal_gamma_for_each_group():
    rng = np.random.default_rng(1)
    group = rng.permutation(np.repeat(np.arange(60), 4))
    x = rng.normal(group, 1 + group % 3)
    with pm.Model() as model:
        lam = pm.Gamma("lam", 2, 3, shape=60)
        pm.Normal("x", pm.Normal("mu", 1, tau=0.1 * lam)[group], tau=lam[group], observed=x)
    exact, rows = cc.derive(model), x[np.argsort(group)].reshape(60, 4)
    b = 3 + 2 * rows.var(axis=1) + 0.2 / 4.1 * (rows.mean(axis=1) - 1) ** 2
    m = (0.1 + rows.sum(axis=1)) / 4.1
    assert_parameters(exact, m=m, kappa=4.1, a=4, b=b)
    assert_allclose(exact.marginal("mu").ppf(0.9), stats.t(8, m, np.sqrt(b / 4 / 4.1)).ppf(0.9))


def test_rows_of_a_transition_matrix():
    path = np.random.default_rng(2).integers(4, size=200)
    with pm.Model() as model:
        pm.Categorical("next", pm.Dirichlet("P", np.full((4, 4), 0.5))[path[:-1]], observed=path[1:])
    alpha = np.full((4, 4), 0.5)
    np.add.at(alpha, (path[:-1], path[1:]), 1)
    exact = cc.derive(model)
    assert_parameters(exact, alpha=alpha)
    assert_allclose(exact.marginal("P").mean(), alpha / alpha.sum(axis=1, keepdims=True))
    assert_allclose(exact.sample(5, seed=0)["P"].sum(axis=2), 1)


def inverse_wishart(name, nu, Psi):
    def logp(value, scale):
        size = len(Psi)
        half_log_determinant = pt.log(pt.diagonal(pt.linalg.cholesky(value))).sum()
        normaliser = gammaln((nu - np.arange(size)) / 2).sum() + size * (size - 1) / 4 * np.log(np.pi)
        constant = nu / 2 * np.linalg.slogdet(Psi / 2)[1] - normaliser
        return constant - (nu + size + 1) * half_log_determinant - pt.sum(scale * pt.linalg.inv(value)) / 2

    return pm.CustomDist(name, Psi, logp=logp, signature="(d,d)->(d,d)", initval=Psi)


def test_an_inverse_wishart():
    with pm.Model() as model:
        Sigma = inverse_wishart("Sigma", 5, np.eye(3))
        pm.MvNormal("x", pm.MvNormal("mu", np.zeros(3), Sigma / 2), Sigma, observed=VECTORS)
    exact, mean = cc.derive(model), VECTORS.mean(axis=0)
    Psi = np.eye(3) + 9 * np.cov(VECTORS.T, bias=True) + 18 / 11 * np.outer(mean, mean)
    assert_parameters(exact, m=9 * mean / 11, kappa=11, Psi=Psi, nu=14)
    marginal, right = exact.marginal("Sigma"), stats.invwishart(14, Psi)
    assert_allclose([marginal.mean(), marginal.var()], [right.mean(), right.var()], rtol=1e-7)
    shares = np.mean(right.rvs(40_000, random_state=0) < marginal.ppf(0.2), axis=0)
    assert_allclose(shares, 0.2, atol=0.01)
    assert_allclose(exact.marginal("mu").var(), np.diag(right.mean()) / 11)


@pytest.mark.parametrize("rows", [(), (3,)])
def test_a_dirichlet_of_thousands_of_shares(rows):
    rng = np.random.default_rng(0)
    prior, counts = rng.uniform(0.2, 3, 2000), rng.multinomial(5000, rng.dirichlet(np.ones(2000)), rows)
    with pm.Model() as model:
        pm.Multinomial("y", 5000, pm.Dirichlet("p", prior, shape=counts.shape), observed=counts)
    exact = cc.derive(model)
    np.testing.assert_allclose(exact.parameters["alpha"], prior + counts, rtol=1e-10)
    evidence = np.sum(stats.dirichlet_multinomial(prior, 5000).logpmf(counts))
    assert exact.log_evidence == pytest.approx(evidence, abs=1e-7)
