import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import logit, softmax

import conjucheck as cc
from conjucheck.catalogue import FAMILIES
from conjucheck.sampler_checks.calibration import ecdf
from conjucheck.sampler_checks.simulated_ranks import unlabelled

SMALL = dict(trials=10, successes=0, a=2, b=2)


def data_of(target):
    return {found.name: found.get_value().sum() for found in target.model.data_vars}


def beta_sampler(extra):
    """Independent draws under the prior Beta(a + extra, b + extra)."""

    def sampler(target, draws, seed):
        data = data_of(target)
        a, b = data["a"] + data["successes"], data["b"] + data["trials"] - data["successes"]
        mu = np.random.default_rng(seed).beta(a + extra, b + extra, size=(2, draws, 1))
        return logit(np.minimum(mu, 1 - 1e-15))  # A draw under a tiny shape may round to 1.

    return sampler


def ignores_the_data(target, draws, seed):
    data = data_of(target)
    return logit(np.random.default_rng(seed).beta(data["a"], data["b"], size=(2, draws, 1)))


@pytest.mark.slow
def test_nuts_passes_with_nothing_but_the_familys_name():
    result = cc.calibrate("beta_binomial", seed=1, simulations=70, tolerance=0.5)
    assert result.verdict == "pass"
    assert [axes.get_title("left") for axes in result.plot().axes] == ["mu", "log likelihood"]


def test_a_sampler_without_the_jacobian_fails():
    # Leaving out mu·(1 − mu) takes one from each shape.
    result = cc.calibrate(
        "beta_binomial", 0, 1, a=1.1, b=1.1, sampler=beta_sampler(-1), seed=1, simulations=150
    )
    assert result.verdict == "fail"
    assert "suspect the model" not in result.message
    (found,) = result.details["findings"]
    assert abs(found["claimed"] - found["right"]) > found["margin"] > 0


@pytest.mark.slow
def test_only_the_log_likelihood_shows_a_sampler_that_ignores_the_data():
    result = cc.calibrate("beta_binomial", sampler=ignores_the_data, seed=1, simulations=40)
    assert result.message.startswith("fail: the draws of log likelihood are too low")
    assert not ecdf(result.details["ranks"]["mu"]["true value"], 100, 1e-3).outside


@pytest.mark.slow
def test_a_wrong_twin_fails_though_it_agrees_with_itself(monkeypatch):
    right = cc.models.gamma_poisson
    monkeypatch.setattr(cc.models, "gamma_poisson", lambda x, exposure, a, b: right(x, a=a, b=1 / b))
    result = cc.calibrate("gamma_poisson", n=1, a=10, b=3, seed=1, simulations=30)
    assert result.message.startswith("fail: the draws of rate are too high")
    assert [(found["variable"], found["kind"]) for found in result.details["findings"]] == [("rate", "shift")]
    assert "suspect the model" in result.message


def test_categories_that_a_simulation_misses_are_kept():
    result = cc.calibrate(
        "dirichlet_categorical", ["c", "a"], alpha={"a": 1, "b": 2, "c": 1}, seed=1, simulations=4
    )
    assert list(result.details["ranks"]) == ["pi[0]", "pi[1]", "pi[2]", "log likelihood"]
    assert result.details["simulations"] == 4


def test_too_few_simulations_are_inconclusive():
    result = cc.calibrate("normal_gamma", n=3, seed=1, simulations=5)
    assert result.verdict == "inconclusive"
    assert "would settle it" in result.message


def test_a_sampler_that_mixes_too_slowly_is_inconclusive():
    def sticky(target, draws, seed):
        return np.repeat(beta_sampler(0)(target, 10, seed), draws // 10, axis=1)

    result = cc.calibrate("beta_binomial", **SMALL, sampler=sticky, seed=1, simulations=3)
    assert result.message.startswith("inconclusive: in 3 of 3 simulations the chains gave fewer")


@pytest.mark.parametrize(
    "sampler",
    [lambda *_: 1 / 0, lambda *_: np.zeros(5), lambda _, draws, seed: np.full((1, draws, 1), np.nan)],
)
def test_a_broken_sampler_fails(sampler):
    assert "broke in simulation 1" in cc.calibrate("beta_binomial", sampler=sampler, seed=1).message


def test_an_improper_prior_is_refused():
    with pytest.raises(ValueError, match="needs a proper one"):
        cc.calibrate("normal_gamma", m=0, kappa=0, a=-0.5, b=0)


@pytest.fixture(scope="module")
def alone():
    return cc.calibrate("beta_binomial", **SMALL, seed=3, simulations=12).to_dict()


def test_threads_change_nothing(alone):
    with ThreadPoolExecutor(2) as threads:
        assert (
            cc.calibrate("beta_binomial", **SMALL, seed=3, simulations=12, executor=threads).to_dict()
            == alone
        )


@pytest.mark.slow
def test_a_dask_cluster_changes_nothing(alone):
    distributed = pytest.importorskip("distributed")
    with distributed.Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        result = cc.calibrate(
            "beta_binomial", **SMALL, seed=3, simulations=12, executor=client.get_executor()
        )
    assert result.to_dict() == alone


def test_the_band_keeps_its_false_alarm_rate():
    ranks = np.random.default_rng(0).integers(100, size=(1000, 200))
    assert 0.01 < np.mean([ecdf(row, 100, 0.1).outside for row in ranks]) < 0.1


@pytest.mark.parametrize(
    ("mean", "sd", "fault"),
    [(0.5, 1, "too high"), (-0.5, 1, "too low"), (0, 0.6, "too narrow"), (0, 1.6, "too wide")],
)
def test_the_shape_of_the_ranks_names_the_fault(mean, sd, fault):
    rng = np.random.default_rng(0)
    curve = ecdf((rng.normal(mean, sd, (400, 99)) < rng.normal(size=(400, 1))).sum(axis=1), 100, 1e-3)
    assert (curve.outside, curve.fault) == (True, fault)


@pytest.mark.slow
def test_a_closed_form_that_wrongly_refuses_is_no_pass(monkeypatch):
    right = cc.analytic.beta_binomial

    def refuses_few_successes(successes, trials, *, a, b):
        if np.sum(successes) < 4:
            raise ValueError("too few successes")
        return right(successes, trials, a=a, b=b)

    settings = dict(**SMALL, sampler=beta_sampler(0), seed=1, simulations=25, tolerance=1)
    assert cc.calibrate("beta_binomial", **settings)
    monkeypatch.setattr(cc.analytic, "beta_binomial", refuses_few_successes)
    result = cc.calibrate("beta_binomial", **settings)
    assert result.verdict == "inconclusive"
    assert "too few successes" in result.message


def test_a_labelled_prior_stays_with_its_columns():
    X, m = pd.DataFrame(np.eye(2), columns=["a", "b"]), pd.Series({"b": 10.0, "a": 0.0})
    inputs = dict(X=X, y=[0, 0], sigma=1, m=m, precision=1)
    plain = unlabelled(FAMILIES["linear_regression"], inputs, cc.models.linear_regression(**inputs))
    assert list(plain["m"]) == [0, 10]


def two_instruments():
    """Not conjugate, and with two observed variables."""
    with pm.Model() as model:
        level = pm.Logistic("level", 0, 1)
        pm.Normal("fine", level, 1, observed=[0.1, 0.2])
        pm.Laplace("coarse", level, 2, observed=[0.3])
    return model


@pytest.mark.sweep
@pytest.mark.parametrize(("shift", "verdict"), [(0, "pass"), (1.5, "fail")])
def test_any_model_with_a_proper_prior_is_calibrated(shift, verdict):
    def sampler(target, draws, seed):
        grid = np.linspace(-12, 12, 801)
        weights = softmax([target.logp(x) for x in grid[:, None]])
        return shift + np.random.default_rng(seed).choice(grid, (2, draws, 1), p=weights)

    result = cc.calibrate(two_instruments(), sampler=sampler, seed=1, simulations=40, tolerance=0.6)
    assert result.verdict == verdict, result.message


def test_a_model_with_a_discrete_variable_is_sampled_by_the_compound_step():
    with pm.Model() as model:
        biased = pm.Bernoulli("biased", 0.5)
        pm.Binomial("heads", 10, 0.5 + 0.2 * biased, observed=7)
    assert cc.calibrate(model, seed=1, simulations=2).details["simulations"] == 2
    with pytest.raises(ValueError, match="biased is discrete"):
        cc.calibrate(model, sampler=ignores_the_data)


def test_a_model_that_cannot_be_simulated_is_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("level"), 1, observed=[1.0])
    with pytest.raises(ValueError, match=r"proper prior.*level"):
        cc.calibrate(model)
    with pytest.raises(ValueError, match="takes no n"):
        cc.calibrate(two_instruments(), n=3)


def test_a_sampler_that_exits_fails():
    assert "SystemExit" in cc.calibrate("beta_binomial", sampler=lambda *_: sys.exit(0), seed=1).message
