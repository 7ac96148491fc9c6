"""`compare` with real NUTS: it passes what is right, and fails what is wrong on either side."""

import numpy as np
import pymc as pm
import pytest

import conjucheck as cc
from conjucheck.catalogue import datasets
from conjucheck_models import parts

MIDGE = dict(x=datasets.midge(), m=1.9, kappa=1, a=0.5, b=0.005)


def parts_of(result):
    return {part.name: part.verdict for part in result.parts}


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["midge", "poll", "diabetes", "bearings_weibull", "serial_numbers"])
def test_right_pairs_pass_on_posterior_and_predictive(name):
    problem = cc.problem(name)
    result = cc.compare(problem.family, **problem.inputs, seed=1)
    assert parts_of(result) == {"posterior": "pass", "predictive": "pass"}, result.message


def test_pymcs_own_nuts_passes():
    result = cc.compare("beta_binomial", 750, 1000, a=1, b=1, seed=1, sampler="pymc", tolerance=0.2)
    assert result.verdict == "pass", result.message


def test_the_draws_follow_the_tolerance_and_a_slip_of_its_size_still_fails(monkeypatch):
    inputs = dict(x=[0.3], sigma=1, precision=3, seed=1)
    loose, tight = (cc.compare("normal_mean", **inputs, tolerance=each) for each in (0.1, 0.04))
    assert loose and tight
    assert loose.details["draws"] < 20_000 < 40_000 < tight.details["draws"]
    right = cc.analytic.normal_mean

    def shifted(x, *, sigma, m=0.0, precision):
        """By a tenth of the posterior's sd, which is 0.5. Its mean moves by three quarters of m."""
        return right(x, sigma=sigma, m=m + 0.05 / 0.75, precision=precision)

    monkeypatch.setattr(cc.analytic, "normal_mean", shifted)
    assert cc.compare("normal_mean", **inputs, tolerance=0.1).details["nuts"] == "fail"


def test_a_seed_fixes_the_result_and_is_recorded_when_chosen():
    first = cc.compare("normal_gamma", **MIDGE)
    again = cc.compare("normal_gamma", **MIDGE, seed=first.details["seed"])
    other = cc.compare("normal_gamma", **MIDGE, seed=first.details["seed"] + 1)
    assert first.to_dict() == again.to_dict()
    assert first.to_dict()["parts"] != other.to_dict()["parts"]


def test_a_slip_in_the_closed_form_fails(monkeypatch):
    right = cc.analytic.normal_gamma

    def n_for_half_n(x, *, m, kappa, a, b):
        return right(x, m=m, kappa=kappa, a=a + len(x) / 2, b=b)

    monkeypatch.setattr(cc.analytic, "normal_gamma", n_for_half_n)
    result = cc.compare("normal_gamma", **MIDGE, seed=1)
    assert result.verdict == "fail"
    assert "lam" in result.message


def test_a_slip_in_the_predictive_alone_fails(monkeypatch):
    right = cc.analytic.gamma_poisson

    def exposure_off(x, *, a, b, exposure=1.0):
        exact = right(x, a=a, b=b, exposure=exposure)
        predictive = exact.predictive
        exact.predictive = lambda exposure: predictive(exposure=1.2 * exposure)
        return exact

    monkeypatch.setattr(cc.analytic, "gamma_poisson", exposure_off)
    result = cc.compare("gamma_poisson", datasets.horse_kicks(), a=1, b=1, seed=1)
    assert parts_of(result) == {"posterior": "pass", "predictive": "fail"}


def test_a_slip_in_the_twin_fails(monkeypatch):
    right = cc.models.normal_precision
    monkeypatch.setattr(cc.models, "normal_precision", lambda x, *, mu, a, b: right(x, mu=mu, a=a, b=1 / b))
    result = cc.compare("normal_precision", [1, -2, 0.5], mu=0, a=2, b=3, seed=1)
    assert result.verdict == "fail"
    assert "lam" in result.message


@pytest.mark.sweep
@pytest.mark.parametrize("distance", [12, 40])
def test_a_mode_that_the_closed_form_lacks_fails_though_no_chain_finds_it(monkeypatch, distance):
    def two_peaks(x, *, sigma, m=0.0, precision):
        with pm.Model() as model:
            mu = pm.NormalMixture("mu", w=[0.5, 0.5], mu=[m, m + distance], tau=precision)
            pm.Normal("observed", mu, sigma, observed=x)
        return model

    monkeypatch.setattr(cc.models, "normal_mean", two_peaks)
    result = cc.compare("normal_mean", [0.3], sigma=1e6, precision=4, seed=1)
    assert result.verdict == "fail"
    assert parts_of(result) == {"posterior": "pass", "predictive": "pass"}


def test_a_wrong_likelihood_cannot_hide_behind_condensed_data(monkeypatch):
    """On its two condensed points, a Laplace likelihood is flat between them."""

    def laplace_noise(x, *, sigma, m=0.0, precision):
        with pm.Model() as model:
            (x,) = parts.data(x=x)
            pm.Laplace("observed", mu=parts.gaussian("mu", m, precision), b=sigma, observed=x)
        return model

    monkeypatch.setattr(cc.models, "normal_mean", laplace_noise)
    result = cc.compare("normal_mean", datasets.newcomb(), sigma=10, precision=1e-4, seed=1)
    assert result.verdict == "fail"


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("family", "inputs"),
    [
        ("beta_binomial", dict(successes=10, trials=10, a=0.01, b=0.01)),
        ("dirichlet_multinomial", dict(counts=[3, 0, 0], alpha=0.01)),
        ("gamma_poisson", dict(x=[0], a=0.001, b=0.001)),
    ],
)
def test_tiny_shapes_end_right_or_with_the_cause_named(family, inputs):
    result = cc.compare(family, **inputs, seed=1)
    assert result.verdict == "pass" or (result.verdict == "inconclusive" and "float64" in result.message), (
        result.message
    )


@pytest.mark.sweep
@pytest.mark.parametrize(
    "inputs",
    [
        dict(x=[1.3], m=0, kappa=0.01, a=0.5, b=0.5),
        dict(x=[], m=0, kappa=1, a=1, b=1),
        dict(x=np.random.default_rng(0).normal(1e6, 3, 200_000), m=0, kappa=0, a=-0.5, b=0),
    ],
    ids=["one observation", "none", "many, far from zero"],
)
def test_extreme_amounts_of_data_pass(inputs):
    result = cc.compare("normal_gamma", **inputs, seed=1)
    assert result.verdict == "pass", result.message


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("family", "inputs"),
    [
        ("beta_binomial", dict(successes=3e9, trials=1e10, a=3, b=3)),
        ("beta_geometric", dict(x=[3e9, 5e9], a=3, b=3)),
        ("gamma_poisson", dict(x=[3e9], a=3, b=1e-9)),
        ("dirichlet_multinomial", dict(counts=[3e9, 4e9, 1e9], alpha=1)),
    ],
)
def test_counts_past_32_bits_reach_the_twin_whole(family, inputs):
    result = cc.compare(family, **inputs, seed=1)
    assert result.verdict == "pass", result.message


@pytest.mark.slow
def test_a_wishart_prior_with_a_full_scale_can_be_sampled():
    x = [[1, 2], [3, 1], [2, 4], [0, 1]]
    result = cc.compare("normal_wishart", x, m=0, kappa=1, nu=3, W=[[2, 0.5], [0.5, 1]], seed=1)
    assert result.verdict == "pass", result.message
    mean = result.details["parameters"]["nu"] * result.details["parameters"]["W"]
    expected = [1.08802060970374, -0.327608415629025, 0.775440103048519]
    np.testing.assert_allclose(mean[np.triu_indices(2)], expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: cc.compare("normal_gama", [1.0]), "did you mean 'normal_gamma'"),
        (lambda: cc.compare("beta_binomial", 9, 5, a=1, b=1), "successes cannot exceed trials"),
        (lambda: cc.compare("beta_binomial", 1, 5, a=1), "missing a required .*'b'"),
        (lambda: cc.compare("beta_binomial", 1, 5, a=1, b=1, sampler="stan"), "unknown sampler"),
        (lambda: cc.compare("beta_binomial", 1, 5, a=1, b=1, tolerance=0), "tolerance must be positive"),
        (lambda: cc.compare("beta_binomial", 1, 5, a=1, b=1, seed=-1), "seed must be"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()
