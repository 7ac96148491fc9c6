"""Moments that are made far in a tail, or only where another variable is unusual."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import conjucheck as cc

COUNTS = [9, 11, 10]


def inverse_gamma(least_shape=0.0, *, counts=False, tosses=False):
    with pm.Model() as model:
        a = pm.Gamma("a", 20, 2)
        u = pm.InverseGamma("u", a + least_shape, 1)
        if counts:
            pm.Poisson("counts", a, observed=COUNTS)
        if tosses:
            pm.Bernoulli("toss", u / (1 + u), observed=1)
    return cc.derive(model).marginal("u")


@pytest.mark.parametrize("data", [{}, {"counts": True}, {"tosses": True}], ids=["none", "on a", "on u"])
def test_a_shape_that_may_be_below_one_leaves_no_mean(data):
    u = inverse_gamma(**data)
    assert u.mean() == u.std() == np.inf


@pytest.mark.parametrize("least_shape", [2.0, 2.5])
def test_a_shape_that_cannot_be_small_leaves_both_moments(least_shape):
    """With 2, a tiny `a` is rounded onto the pole of the variance, which is finite all the same."""
    u, a = inverse_gamma(least_shape, counts=True), stats.gamma(20 + sum(COUNTS), scale=1 / 5)
    mean = a.expect(lambda a: 1 / (a + least_shape - 1))
    square = a.expect(lambda a: 1 / (a + least_shape - 1) / (a + least_shape - 2))
    assert_allclose([u.mean(), u.std()], [mean, np.sqrt(square - mean**2)], rtol=1e-5)


def test_one_rare_state_leaves_no_mean():
    with pm.Model() as model:
        a = pm.Binomial("a", 200, 0.5)
        pm.InverseGamma("u", a + 0.5, 1)
        pm.Poisson("y", a + 1, observed=100)
    assert cc.derive(model).marginal("u").mean() == np.inf


def test_degrees_of_freedom_that_may_be_below_one_leave_the_mean_undefined():
    with pm.Model() as model:
        nu = pm.Gamma("nu", 20, 1)
        pm.StudentT("u", nu)
        pm.Poisson("y", nu, observed=20)
    u = cc.derive(model).marginal("u")
    assert_allclose([u.mean(), u.std()], [np.nan, np.inf])


def test_a_variance_that_diverges_beyond_a_valley():
    """E[u² | s] = exp(2s²) outgrows the prior's exp(−s²/2), but only far from the posterior of s."""
    with pm.Model() as model:
        s = pm.HalfNormal("s", 1)
        pm.LogNormal("u", 0, s)
        pm.Normal("y", 0, s, observed=np.full(30, 0.1))
    assert cc.derive(model).marginal("u").std() == np.inf


def wide_lognormal(sigma):
    """The posterior is 2u / (1 + u) times the prior, so far out its moments are twice the prior's."""
    with pm.Model() as model:
        u = pm.LogNormal("u", 0, sigma)
        pm.Normal("v", 0, u)
        pm.Bernoulli("y", u / (1 + u), observed=1)
    return cc.derive(model)


@pytest.mark.parametrize("sigma", [6, 10])
def test_a_wide_lognormal_has_huge_finite_moments(sigma):
    exact, sd = wide_lognormal(sigma), np.sqrt(2) * np.exp(sigma**2)
    u, v = exact.marginal("u"), exact.marginal("v")
    assert_allclose([u.mean(), u.std()], [2 * np.exp(sigma**2 / 2), sd], rtol=1e-6)
    assert v.std() == pytest.approx(sd, rel=1e-5)


def test_a_moment_that_is_made_where_the_density_overflows_cannot_be_found():
    assert np.isnan(wide_lognormal(15).marginal("u").std())


def test_a_moment_that_is_made_past_overflow_is_not_called_infinite():
    with pm.Model() as model:
        u = pm.LogNormal("u", 0, 15)
        pm.Bernoulli("y", u / (1 + u), observed=1)
    u = cc.derive(model).marginal("u")
    assert_allclose([u.mean(), u.std()], [2 * np.exp(15**2 / 2), np.nan], rtol=1e-5)
