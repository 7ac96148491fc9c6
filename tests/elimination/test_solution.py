"""What a derived Solution offers beyond its marginals."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import conjucheck as cc
from tests.derivation_checks.textbook import coin_model, poisson_model
from tests.elimination.test_derive import assert_parameters
from tests.elimination.test_published import EFFECTS, ERRORS, schools


@pytest.fixture(scope="module")
def exact():
    return cc.derive(schools(centred=True))


def test_a_gibbs_step():
    step = cc.derive(schools(centred=True), given={"mu": 1.0, "tau": 4})
    precision = ERRORS**-2 + 1 / 16
    assert_parameters(step, m=(EFFECTS / ERRORS**2 + 1 / 16) / precision, precision=precision)
    assert step.log_evidence == pytest.approx(stats.norm(1, np.hypot(4, ERRORS)).logpdf(EFFECTS).sum())


def test_given_values_are_read_by_their_labels():
    theta = pd.Series(np.arange(8.0), list("HGFEDCBA"))
    step = cc.derive(schools(centred=True), given={"theta": theta, "tau": 5})
    assert_parameters(step, m=28 / 9, precision=9 / 25)
    assert step.log_evidence is None


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"y": 1}, "given names y"),
        ({"theta": [1, 2]}, "shape"),
        ({"tau": -1}, "no finite density with tau as given"),
        ({"mu": 0, "tau": 1, "theta": 0}, "nothing is left"),
        ([1.0], "must be a dict"),
    ],
)
def test_bad_given_values(given, message):
    with pytest.raises(ValueError, match=message):
        cc.derive(schools(centred=True), given=given)


def test_it_pickles_and_its_draws_pass(exact):
    copy = pickle.loads(pickle.dumps(exact))
    draws = {name: x.reshape(4, -1, *x.shape[1:]) for name, x in copy.sample(4000, seed=0).items()}
    assert cc.check_draws(
        draws, cc.analytic.hierarchical_normal(EFFECTS, ERRORS, m=0, precision=1 / 25, tau_scale=5)
    )
    assert copy.marginal("theta[B]").mean() == exact.marginal("theta").mean()[1]


def test_the_pointwise_log_likelihood(exact):
    data = exact.to_arviz(draws=5, seed=0)
    assert_allclose(data.log_likelihood["y"], stats.norm(data.posterior["theta"], ERRORS).logpdf(EFFECTS))


def test_predictives():
    counts = np.arange(11)
    assert_allclose(cc.derive(poisson_model()).predictive().pmf(counts), stats.nbinom(12, 7 / 8).pmf(counts))
    assert_allclose(cc.derive(coin_model()).predictive().pmf(counts), stats.betabinom(10, 10, 6).pmf(counts))
    with pm.Model() as model:
        pm.Exponential("wait", pm.Gamma("rate", 2, 1), observed=pm.Data("waits", [0.5, 2.5]))
        pm.Multinomial("votes", 5, pm.Dirichlet("share", np.ones(3)), observed=[[3, 2, 0]])
    both = cc.derive(model)
    pm.set_data({"waits": [9.0]}, model)
    assert both.predictive(name="wait").ppf(0.9) == pytest.approx(stats.lomax(4, scale=4).ppf(0.9))
    votes = both.predictive(name="votes")
    assert votes.pmf([1, 2, 2]) == pytest.approx(stats.dirichlet_multinomial([4, 3, 1], 5).pmf([1, 2, 2]))
    assert_allclose(votes.rvs(4000, 0).mean(axis=0), [2.5, 1.875, 0.625], atol=0.1)
    with pytest.raises(ValueError, match="choose one"):
        both.predictive()


def test_no_predictive_where_each_observation_has_its_own_parameters(exact):
    with pytest.raises(ValueError, match="parameters of its own"):
        exact.predictive()
