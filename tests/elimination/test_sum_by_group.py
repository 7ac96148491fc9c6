"""Counts with no bound, and chains side by side, are summed out of a collapsed step."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import conjucheck as cc


@pytest.mark.slow
def test_a_thinned_poisson_count_is_poisson():
    y = np.array([300, 0, 700, 400])
    with pm.Model() as model:
        N = pm.Poisson("N", pm.Gamma("lam", 2, 0.01), shape=4, initval=y + 1)
        pm.Binomial("y", N, 0.4, observed=y)
    for seen, verdict in ((0.4, "pass"), (0.401, "fail")):
        claim = {"lam": stats.gamma(2 + y.sum(), scale=1 / (0.01 + 4 * seen))}
        assert cc.verify_conditional(model, claim, integrate_out=["N"]).verdict == verdict


def test_chains_in_the_columns_of_an_array():
    """The rows of P sum to 1, so the two chains leave only the chance of their first labels."""
    P = pt.constant([[0.9, 0.1], [0.3, 0.7]])
    with pm.Model() as model:
        p, z = pm.Beta("p", 2, 3), pm.DiscreteUniform("z", 0, 1, shape=(8, 2))
        pm.Potential("moves", pt.log(P[z[:-1], z[1:]]))
        pm.Potential("first", pt.log(pt.switch(z[0], 2 * p, p)))
    assert cc.verify_conditional(model, {"p": stats.beta(4, 3)}, integrate_out=["z"])
    assert cc.verify_conditional(model, {"p": stats.beta(3, 3)}, integrate_out=["z"]).verdict == "fail"
