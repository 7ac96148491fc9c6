"""Work that was done in float32 passes to a stated resolution, and a slip in it still fails."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import conjucheck as cc

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3)).astype(np.float32)
Y = (X @ [1, -2, 0.5] + RNG.normal(3, 1, 200)).astype(np.float32)
OUTCOMES = pytest.mark.parametrize(("slip", "verdict"), [(1, "pass"), (1.01, "fail")])


def a_mean(y):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 10), observed=y)
    return model


@OUTCOMES
@pytest.mark.parametrize("in_float32", ["both", "the claim alone", "a sum alone"])
def test_a_posterior(in_float32, slip, verdict):
    data = Y + np.float64(1e-9) if in_float32 == "the claim alone" else Y
    total = float(Y.sum()) if in_float32 == "a sum alone" else Y.sum()
    result = cc.verify(a_mean(data), {"mu": stats.norm(total / 200.01, slip * 200.01**-0.5)})
    assert result.verdict == verdict
    assert 1e-7 < result.details["resolution"] < 1e-3


def test_a_slip_of_that_size_fails_in_float64():
    y = Y + np.float64(1e-9)
    assert cc.verify(a_mean(y), {"mu": stats.norm(y.sum() / 200.0099, 200.01**-0.5)}).verdict == "fail"


@OUTCOMES
def test_a_regression_and_its_gibbs_step(slip, verdict):
    with pm.Model() as model:
        pm.Normal("y", X @ pm.Normal("w", shape=3), tau=pm.Gamma("lam", 2, 1), observed=Y)
    gram, moments = X.T @ X, X.T @ Y

    def weights(lam):
        cov = np.linalg.inv(np.eye(3) + lam * gram)
        return stats.multivariate_normal(lam * cov @ moments, slip * cov)

    assert cc.verify_conditional(model, {"w": weights}).verdict == verdict


@OUTCOMES
def test_a_density_and_its_gradient(slip, verdict):
    def logp(mu):
        return mu * Y.sum() - 200.01 * mu**2 / 2

    assert cc.verify_density(a_mean(Y), lambda mu: slip * logp(mu)).verdict == verdict
    result = cc.verify_density(a_mean(Y), logp, lambda mu: {"mu": Y.sum() - slip * 200.01 * mu})
    assert result.verdict == verdict


@OUTCOMES
def test_the_evidence_and_the_elbo(slip, verdict):
    value = np.float32(slip * stats.multivariate_normal(cov=100 + np.eye(200)).logpdf(Y))
    q = {"mu": stats.norm(Y.sum(dtype=float) / 200.01, 200.01**-0.5)}
    assert cc.verify_evidence(a_mean(Y), value).verdict == verdict
    assert cc.verify_elbo(a_mean(Y), q, value).verdict == verdict


@OUTCOMES
def test_an_em_step(slip, verdict):
    y = Y + np.float32(100)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("z", pm.Flat("mu"), shape=200), observed=y)
    assert (
        cc.verify_em(model, lambda old: {"mu": slip * (old["mu"] + y.mean()) / 2}, ["z"]).verdict == verdict
    )
