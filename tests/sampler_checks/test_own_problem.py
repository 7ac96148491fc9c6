"""A user's own PyMC model stands wherever a built-in problem does."""

import pickle
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import conjucheck as cc
from tests.sampler_checks.samplers import on_a_grid

POSTERIOR = {"rate": stats.gamma(2 + 10 + 2, scale=1 / (1 + 4 + 3))}


def visits():
    """Two observed variables: counts in four days, and two waiting times."""
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 1)
        pm.Poisson("counts", rate, observed=pm.Data("seen", [3, 0, 2, 5]))
        pm.Exponential("waits", rate, observed=[1.25, 1.75])
    return model


def test_compare_derives_the_answer_and_keeps_its_draws():
    result = cc.compare(visits(), seed=1)
    assert result, result.message
    assert result.draws["rate"].shape[0] == 4
    assert result.draws["rate"].mean() == pytest.approx(14 / 8, rel=0.01)
    assert cc.check_draws(result.draws, POSTERIOR)


def test_compare_holds_a_model_against_the_claim_given():
    assert cc.compare(cc.Problem(visits(), POSTERIOR), seed=1)
    forgot_the_waits = {"rate": stats.gamma(12, scale=1 / 5)}
    assert cc.compare(cc.Problem(visits(), forgot_the_waits), seed=1).verdict == "fail"


def test_the_derived_answer_follows_the_models_data():
    mine = cc.Problem(visits())
    assert mine.exact() is mine.exact()
    pm.set_data({"seen": [3, 0, 2, 15]}, model=mine.model())
    assert mine.exact().marginal("rate").mean() == pytest.approx(24 / 8)


def test_a_sampler_is_checked_on_own_and_built_in_problems_together():
    mine = cc.Problem(visits(), name="visits")
    result = cc.check_sampler(on_a_grid, [mine, "bernoulli"])
    assert [(part.name, part.verdict) for part in result.parts] == [("visits", "pass"), ("bernoulli", "pass")]
    assert cc.check_sampler(partial(on_a_grid, power=0.8), visits()).verdict == "fail"


def test_a_wrong_claim_is_not_held_against_a_sampler_nor_for_it():
    tempered = cc.Problem(visits(), {"rate": stats.gamma(0.8 * 14, scale=1 / (0.8 * 8))})
    for power in (1.0, 0.8):
        result = cc.check_sampler(partial(on_a_grid, power=power), tempered)
        assert result.verdict == "inconclusive"
        assert "not the model's posterior" in result.message


@pytest.mark.slow
def test_a_problem_travels_to_another_process():
    mine = cc.Problem(visits(), {"rate": lambda: POSTERIOR["rate"]})
    assert pickle.loads(pickle.dumps(mine)).name == "model"
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert cc.check_sampler(on_a_grid, mine, executor=executor)


@cc.testing.parametrize_with_problems([cc.Problem(visits(), name="visits"), "bernoulli"])
def test_pytest_hands_over_each_problem(problem):
    target = problem.target()
    assert (target.name, target.dim) == (problem.name, 1)
    assert np.isfinite(target.logp(target.initial_point))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: cc.Problem("midge"), "must be a pm.Model"),
        (lambda: cc.Problem(visits(), exact=3), "must be a Solution or a dict"),
        (lambda: cc.Problem(visits(), name=3), "name must be"),
        (lambda: cc.compare(visits(), a=1), "takes no a"),
        (lambda: cc.compare(visits(), [1, 2]), "takes no data"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()
