"""Kernels that start in the prior, with no exact answer."""

from functools import partial

import numpy as np
import pymc as pm
import pytest

import conjucheck as cc
from benchmarks.kernel_steps import mixture_model, normal_model, schools_model
from benchmarks.zoo import accepts
from conjucheck.factor_graph.simulation import Simulation
from conjucheck.sampler_checks.kernel.prior import ConditionalScores


@pytest.fixture(scope="module")
def normal():
    return normal_model()


def test_a_right_gibbs_sampler_passes_whether_or_not_it_returns_the_data(normal):
    model, step = normal
    assert cc.check_kernel(step, model)
    result = cc.check_kernel(lambda state, rng: {"y": state["y"].astype("f")} | step(state, rng), model)
    assert result and len(result.plot().axes) == 3


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        ("no data", "the log likelihood of y falls"),
        ("shape", "tau given the rest drifts down"),
        ("wide", "mu given the rest drifts outwards"),
        ("shift", "mu given the rest drifts up"),
    ],
)
def test_a_slip_is_named(normal, slip, words):
    model, step = normal
    result = cc.check_kernel(partial(step, slip=slip), model)
    assert result.verdict == "fail" and words in result.message


def test_a_step_must_keep_the_data_and_the_support(normal):
    model, _ = normal
    redrawn = cc.check_kernel(lambda state, rng: state | {"y": rng.permutation(state["y"])}, model)
    assert redrawn.message.startswith("fail: in step 1, the kernel changed the observed y")
    for tau in (-1.0, 0.0):
        result = cc.check_kernel(lambda state, rng, tau=tau: state | {"tau": np.full(10_000, tau)}, model)
        assert result.message.startswith("fail: in step 1, tau is outside the support in 10,000 of")


def test_one_update_of_a_sweep_can_be_checked_alone(normal):
    model, step = normal
    result = cc.check_kernel(lambda state, rng: state | {"tau": step(state, rng)["tau"]}, model)
    assert result and result.message.endswith("mu never moves.")
    assert "nothing moves" in cc.check_kernel(lambda state, rng: state, model).message
    creeps = cc.check_kernel(lambda state, rng: state | {"mu": rng.normal(state["mu"], 1e-4)}, model)
    assert "mu barely moves" in creeps.message


def test_one_wrong_spread_among_many_shows_where_the_data_say_much():
    with pm.Model(coords={"site": [f"s{i}" for i in range(30)]}) as model:
        pm.Normal("y", pm.Normal("effect", 0, 30, dims="site"), observed=np.zeros(30))

    def step(state, rng, width):
        variance, widths = 900 / 901, np.where(np.arange(30) == 23, width, 1)
        return {"effect": rng.normal(variance * state["y"], variance**0.5 * widths)}

    assert cc.check_kernel(partial(step, width=1), model, chains=4000, steps=1)
    result = cc.check_kernel(partial(step, width=1.2), model, chains=4000, steps=1)
    found = result.details["findings"][0]
    assert (found["label"], found["entry"], found["kind"]) == ("effect[s23] given the rest", (23,), "spread")
    assert found["claimed"] > found["margin"]


def test_conditional_scores_are_those_of_the_gaussian_conditionals():
    with pm.Model() as model:
        pm.Normal("y", pm.GaussianRandomWalk("x", init_dist=pm.Normal.dist(), steps=5), observed=np.zeros(6))
    simulation = Simulation(model)
    state = simulation.draws(100, np.random.default_rng(0))
    scores = ConditionalScores(simulation, "x", state, most_blocks=6)
    differences = np.eye(6) - np.eye(6, k=-1)
    precision = differences.T @ differences + np.eye(6)
    expected = (state["x"] @ precision - state["y"]) / np.sqrt(np.diag(precision))
    np.testing.assert_allclose(scores(state, range(6)), expected.clip(-4, 4).T[scores.entries], atol=1e-3)
    assert sorted(scores.entries) == list(range(6))


def test_entries_with_no_conditional_score_are_named():
    with pm.Model() as model:
        pm.ZeroSumNormal("x", shape=3)

    def step(state, rng):
        x = rng.standard_normal(state["x"].shape)
        return {"x": x - x.mean(axis=1, keepdims=True)}

    result = cc.check_kernel(step, model)
    assert result and "Entries of x are tied" in result.message


def test_a_vague_hierarchical_prior():
    model, step = schools_model()
    result = cc.check_kernel(step, model)
    assert result and "too extreme for floating point" in result.message


def test_labels_and_a_simplex():
    model, step = mixture_model(n=4)
    assert cc.check_kernel(step, model)
    assert "w drifts inwards" in cc.check_kernel(partial(step, slip="no weights"), model, chains=2000).message
    for name, change in {"z": lambda z: z + 1, "w": lambda w: 0.9 * w}.items():
        result = cc.check_kernel(lambda s, _, n=name, f=change: s | {n: f(s[n])}, model, chains=100)
        assert f"{name} is outside the support" in result.message


def test_several_observed_variables_and_draws_that_round_to_an_edge():
    with pm.Model() as model:
        p = pm.Beta("p", 0.02, 0.02)
        pm.Binomial("first", 10, p, observed=3)
        pm.Bernoulli("second", p, observed=[1, 0, 1])

    def step(state, rng, reads_second=True):
        heads = state["first"] + reads_second * state["second"].sum(axis=1)
        return {"p": rng.beta(0.02 + heads, 10.02 + 3 * reads_second - heads)}

    assert cc.check_kernel(step, model)
    result = cc.check_kernel(partial(step, reads_second=False), model)
    assert result.verdict == "fail" and "second" in result.message


def test_a_heavy_tailed_prior_whose_draws_numpy_sometimes_refuses():
    with pm.Model() as model:
        pm.Poisson("y", pm.math.exp(pm.Cauchy("eta", 0, 1)), observed=3)

    def step(state, rng, prior=1):
        eta, y = state["eta"], state["y"]
        new = eta + 2 * rng.standard_normal(eta.shape) / np.sqrt(1 + y)
        log_ratio = y * (new - eta) - np.exp(new) + np.exp(eta) + prior * np.log((1 + eta**2) / (1 + new**2))
        return {"eta": np.where(accepts(rng, log_ratio), new, eta)}

    assert cc.check_kernel(step, model)
    assert "eta" in cc.check_kernel(partial(step, prior=0), model, chains=2000).message


def test_a_step_that_makes_the_data_impossible():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("top", 3, 1), observed=[0.5, 0.7])
    result = cc.check_kernel(lambda state, rng: {"top": 1 + rng.pareto(3, 10_000)}, model)
    assert result.message.startswith("fail: in step 1, top makes the data y impossible")


def test_a_model_that_cannot_be_simulated_is_refused():
    with pm.Model() as flat:
        pm.Normal("y", pm.Flat("mu"), observed=1)
    with pm.Model() as tilted:
        pm.Potential("tilt", pm.Normal("mu"))
    for model, cause in ((flat, "that of mu is flat"), (tilted, "the Potential tilt")):
        with pytest.raises(ValueError, match=cause):
            cc.check_kernel(lambda state, rng: state, model)


@pytest.mark.slow
@pytest.mark.parametrize("slip", ["", "shape", "wide", "shift"])
def test_a_vague_prior_costs_no_power(slip):
    model, step = normal_model(sd=1000, a=0.001, b=0.001)
    assert cc.check_kernel(partial(step, slip=slip), model).verdict == ("fail" if slip else "pass")
