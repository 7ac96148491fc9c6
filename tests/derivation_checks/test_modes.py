"""A claim that is right wherever it has draws, for a model with mass elsewhere."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import conjucheck as cc


def bump(distance, log_height):
    return pm.Potential("bump", pt.logaddexp(0, log_height - distance**2 / 2))


def rare_component():
    pm.Normal("x", pm.NormalMixture("mu", [0.999, 0.001], [0, 700], [1, 1e-3]), 1e3, observed=0.0)
    return {"mu": stats.norm(0, (1 + 1e-6) ** -0.5)}


def at_a_computed_place():
    mu = pm.Normal("mu", 0, 1)
    bump((mu * 0.37 + 11) / 0.01, 450)
    return {"mu": stats.norm(0, 1)}


def a_spike_by_the_boundary():
    pm.Binomial("x", 10, pm.Mixture("mu", [0.999, 0.001], pm.Beta.dist([9, 5e3], [9, 5e7])), observed=0)
    return {"mu": stats.beta(9, 19)}


def in_ten_dimensions():
    place = np.linspace(-30, 40, 10)
    bump(pt.sqrt(pt.sum((pm.Normal("mu", 0, 1, shape=10) - place) ** 2)) / 0.01, place @ place / 2 + 46)
    return {"mu": stats.norm(np.zeros(10), 1)}


def outside_the_claim_s_support():
    mu = pm.Flat("mu")
    pm.Potential(
        "density", pt.logaddexp(pm.logp(pm.Gamma.dist(3, 1), mu), -(((mu * 0.37 + 11) / 1e-3) ** 2) / 2)
    )
    return {"mu": stats.gamma(3)}


def a_narrow_gap_in_the_bulk():
    mu = pm.Normal("mu", 0, 1)
    pm.Potential("gap", pt.switch(abs(3 * mu - 5) < 0.15, -np.inf, 0))
    return {"mu": stats.norm(0, 1)}


@pytest.mark.sweep
@pytest.mark.parametrize(
    "build",
    [
        rare_component,
        at_a_computed_place,
        a_spike_by_the_boundary,
        in_ten_dimensions,
        outside_the_claim_s_support,
        a_narrow_gap_in_the_bulk,
    ],
)
def test_mass_that_the_claim_lacks_is_found(build):
    with pm.Model() as model:
        claim = build()
    assert [cc.verify(model, claim, seed=seed).verdict for seed in range(2)] == ["fail"] * 2
