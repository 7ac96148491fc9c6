"""Layered models as their users write them, against published or independently computed answers."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes

import conjucheck as cc

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
TWO_GROUPS = [-2.1, -1.7, -2.4, -1.2, -2.0, 1.8, 2.3, 1.5, 2.6, 1.9, 2.2, 2.4]


def assert_answers(exact, log_evidence, **means):
    assert exact.log_evidence == pytest.approx(log_evidence, abs=1e-6)
    for name, mean in means.items():
        assert exact.marginal(name).mean() == pytest.approx(mean, rel=1e-6)


def schools(centred):
    with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        if centred:
            theta = pm.Normal("theta", mu, tau, dims="school")
        else:
            theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", dims="school"), dims="school")
        pm.Normal("y", theta, pm.Data("errors", ERRORS), observed=pm.Data("effects", EFFECTS))
    return model


@pytest.mark.sweep
@pytest.mark.parametrize("centred", [True, False])
def test_eight_schools(centred):
    exact = cc.derive(schools(centred))
    assert_answers(exact, -31.3113473523, mu=4.39682071383, tau=3.59770548410, **{"theta[A]": 6.21188420406})
    sds = [exact.marginal(name).std() for name in ("mu", "tau", "theta[A]")]
    assert_allclose(sds, [3.31770446314, 3.21995841466, 5.59312619533], rtol=1e-6)
    assert "tau by adaptive quadrature" in exact.formula
    assert 0 < exact.error < 1e-6


@pytest.mark.slow
def test_pumps(outside):
    failures, hours = pd.read_csv(outside / "pumps.csv").to_numpy().T
    with pm.Model() as model:
        rate = pm.Gamma("rate", pm.Exponential("shape", 1), pm.Gamma("beta", 0.1, 1), shape=10)
        pm.Poisson("failures", rate * hours, observed=failures)
    rates = {"rate[0]": 0.05981827284, "rate[9]": 1.989834914}
    assert_answers(cc.derive(model), -36.5776949948, shape=0.697168642, beta=0.9268070524, **rates)


def test_coal_mining(outside):
    years, disasters = pd.read_csv(outside / "coal_mining.csv").to_numpy().T
    with pm.Model() as model:
        is_early = years < pm.DiscreteUniform("change", years[1], years[-1])
        pm.Poisson(
            "x", pt.switch(is_early, pm.Exponential("early", 1), pm.Gamma("late", 1, 1)), observed=disasters
        )
    exact = cc.derive(model)
    assert_answers(exact, -176.8570346724, change=1851 + 40.00275811, early=3.066227072, late=0.9360636606)
    assert exact.marginal("change").pmf(1851 + 41) == pytest.approx(0.2401496334, abs=1e-9)


def test_variable_selection():
    X, y = load_diabetes(return_X_y=True)
    with pm.Model() as model:
        effect = pm.Deterministic(
            "effect", pm.Bernoulli("included", 0.5, shape=10) * pm.Normal("w", 0, 300, shape=10)
        )
        pm.Normal("y", X @ effect, 54, observed=y - y.mean())
    means = {"included[0]": 0.1625372875, "included[4]": 0.6285392654, "effect[2]": 523.0262644}
    assert_answers(cc.derive(model), -2406.9044521174, **means)


@pytest.mark.sweep
@pytest.mark.parametrize("labelled", [True, False])
def test_a_mixture(labelled):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 3, shape=2)
        if labelled:
            pm.Normal("x", mu[pm.Categorical("z", [0.4, 0.6], shape=12)], 1, observed=TWO_GROUPS)
        else:
            pm.NormalMixture("x", [0.4, 0.6], mu, 1, observed=TWO_GROUPS)
    assert_answers(cc.derive(model), -24.0579121011, mu=[-0.6301352992, 0.8602611468])


@pytest.mark.sweep
@pytest.mark.parametrize(
    "name",
    ["kidiq-kidscore_momiq", "mesquite-logmesquite", "sblrc-blr", "kilpisjarvi_mod-kilpisjarvi", "arK-arK"],
)
def test_a_regression_of_posteriordb(outside, name):
    stated = json.loads((outside / "posteriordb" / "answers.json").read_text())[name]
    table = pd.read_csv(outside / "posteriordb" / f"{name}.csv")
    y, X = table.pop("y").to_numpy(), table.to_numpy()
    with pm.Model() as model:
        w = (
            pm.Normal("w", stated["w_mean"], stated["w_sd"])
            if stated["w_sd"]
            else pm.Flat("w", shape=X.shape[1])
        )
        half = {"half_cauchy": pm.HalfCauchy, "half_normal": pm.HalfNormal}.get(stated["sigma_prior"])
        pm.Normal(
            "y", X @ w, half("sigma", stated["sigma_scale"]) if half else pm.HalfFlat("sigma"), observed=y
        )
    exact = cc.derive(model)
    for moment, key in (("mean", "exact_mean"), ("std", "exact_sd")):
        found = np.hstack([getattr(exact.marginal(variable), moment)() for variable in ("w", "sigma")])
        assert_allclose((found - stated[key]) / stated["exact_sd"], 0, atol=1e-5)


@pytest.mark.slow
def test_the_hyperparameters_of_a_gaussian_process(outside):
    x, y = pd.read_csv(outside / "pdb_gp_regr.csv").to_numpy().T
    with pm.Model() as model:
        length, amplitude = pm.Gamma("length", 25, 4), pm.HalfNormal("amplitude", 2)
        process = pm.gp.Marginal(cov_func=amplitude**2 * pm.gp.cov.ExpQuad(1, length))
        process.marginal_likelihood("y", x[:, None], y, sigma=pt.sqrt(pm.HalfNormal("variance", 1)))
    exact = cc.derive(model)
    means = np.array([exact.marginal(name).mean() for name in ("length", "amplitude", "variance")])
    assert_allclose((means - [6.87435, 2.44240, 1.82873]) / [0.013, 0.008, 0.005], 0, atol=3)
