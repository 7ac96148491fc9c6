import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.testing import assert_allclose
from scipy import stats

from conjucheck.factor_graph.density import point_of
from conjucheck.factor_graph.joint import density_of

INF = np.inf


def test_the_bounds_of_discrete_variables():
    with pm.Model() as model:
        p = pm.Dirichlet("p", np.ones(4))
        pm.Categorical("label", p, shape=3)
        n = pm.DiscreteUniform("n", 2, pm.Data("most", 9))
        pm.Binomial("k", n, p[0], shape=2)
        count = pm.Poisson("count", 3)
        pm.BetaBinomial("part", n=count + 1, alpha=1, beta=1)
        pm.Multinomial("cells", [5, 7], p)
        pm.Truncated("cut", pm.Poisson.dist(3), upper=6)
        pm.Censored("clipped", pm.Poisson.dist(3), lower=1, upper=4)
        pm.ZeroInflatedBinomial("inflated", psi=0.5, n=8, p=0.5)
    assert {name: found.bounds for name, found in density_of(model).variables.items()} == {
        "p": (-INF, INF),
        "label": (0, 3),
        "n": (2, 9),
        "k": (0, 9),
        "count": (0, INF),
        "part": (0, INF),
        "cells": (0, 7),
        "cut": (0, 6),
        "clipped": (1, 4),
        "inflated": (0, 8),
    }


def test_many_points_get_what_each_gets_alone():
    with pm.Model() as model:
        scale = pm.Normal("scale", 1, 1)
        mu = pm.Normal("mu", [0, 1], 2, transform=pm.distributions.transforms.ordered)
        k = pm.Categorical("k", [0.3, 0.7])
        pm.MvNormal("y", mu[k] * np.ones(2), pt.eye(2) * scale + 0.1, observed=[[1.0, 2], [0, 1]])
    density, rng = density_of(model), np.random.default_rng(0)
    for points in (density.prior(80, rng), density.scatter(80, rng)):
        alone = np.transpose([density.at(point_of(points, i), None) for i in range(80)])
        assert 0 < np.isfinite(alone[0]).sum() < 80
        assert_allclose(density(points)[0], alone[0], rtol=1e-12)
    rest = density.given({"scale": np.array(2.0), "k": np.array(1)})
    mu = np.sort(rng.normal(size=(50, 2)))
    likelihood = stats.multivariate_normal(cov=2 * np.eye(2) + 0.1).logpdf(
        [[1.0, 2], [0, 1]] - mu[:, 1:, None]
    )
    right = (
        stats.norm.logpdf(2, 1) + np.log(0.7) + (stats.norm.logpdf(mu, [0, 1], 2) + likelihood).sum(axis=1)
    )
    assert_allclose(rest({"mu": mu})[0], right, rtol=1e-7)


def test_a_hard_constraint_leaves_the_initial_point():
    with pm.Model() as model:
        z = pm.Normal("z", shape=40, initval=np.full(40, 0.5))
        pm.HalfNormal("s", initval="prior")
        pm.Potential("signs", pt.where(pt.all(z > 0), 0, -INF))
    density, rng = density_of(model), np.random.default_rng(0)
    assert_allclose(density.inner_points(24, rng)["z"], np.full((1, 40), 0.5))
    assert density.initial(rng)["s"] != density.initial(rng)["s"]


def test_prior_draws_of_labels_have_their_chances():
    chances = np.array([[0.2, 0.0, 0.8], [0.5, 0.4, 0.1]])
    with pm.Model() as model:
        pm.Categorical("z", chances, shape=(4, 2))
    z = density_of(model).prior(2500, np.random.default_rng(0))["z"]
    assert_allclose(np.mean(z[..., None] == np.arange(3), axis=(0, 1)), chances, atol=0.02)
