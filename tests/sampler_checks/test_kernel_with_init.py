"""Kernels that carry more than the model's variables."""

from functools import partial

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import conjucheck as cc
from benchmarks.zoo import accepts, generalised_hamiltonian, with_momentum

NORMAL = {"mu": stats.norm()}


def test_a_fault_that_gathers_in_the_momentum_is_given_time_to_show():
    def step(state, rng, faulty):
        return next(generalised_hamiltonian(rng, faulty, **state, step=1.5, kept=0.99))

    failed = cc.check_kernel(partial(step, faulty=True), NORMAL, init=with_momentum)
    assert (failed.verdict, failed.details["steps"] > 5) == ("fail", True)
    passed = cc.check_kernel(partial(step, faulty=False), NORMAL, init=with_momentum)
    assert (passed.verdict, passed.details["steps"]) == ("pass", 200)


def test_on_a_target_the_position_is_x_and_the_rest_may_be_anything():
    target = cc.problem("horse_kicks").target()

    def init(x, rng):
        return {"x": x, "cache": (target.logp(x),), "settings": {"scale": 0.2}}

    def step(state, rng, stale=False):
        (here,), new = (
            state["cache"],
            state["x"] + rng.normal(0, state["settings"]["scale"], state["x"].shape),
        )
        moved = accepts(rng, (there := target.logp(new)) - here)
        kept = here if stale else np.where(moved, there, here)
        return state | {"x": np.where(moved[:, None], new, state["x"]), "cache": (kept,)}

    assert cc.testing.assert_kernel(step, target, init=init, steps=10)
    assert cc.check_kernel(partial(step, stale=True), target, init=init).verdict == "fail"


def test_on_a_model_init_sees_the_data_and_the_step_may_work_in_place():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=np.zeros(3))

    def step(state, rng):
        state["mu"] = rng.normal(state["total"] / 4, 0.5)

    def init(state, rng, share=1.0):
        return {"mu": state["mu"], "total": share * state["y"].sum(axis=1)}

    assert cc.check_kernel(step, model, init=init, steps=5)
    assert cc.check_kernel(step, model, init=partial(init, share=0.8), steps=5).verdict == "fail"


def stays(state, rng):
    return state


@pytest.mark.parametrize(
    ("init", "step", "words"),
    [
        (lambda state, rng: state["p"], stays, "init raised KeyError"),
        (lambda state, rng: state["mu"], stays, "init returned ndarray"),
        (lambda state, rng: {"position": state["mu"]}, stays, "init returned no mu"),
        (lambda state, rng: {"mu": 0 * state["mu"]}, stays, "init changed mu"),
        (with_momentum, lambda state, rng: {"mu": state["mu"]}, "the kernel returned no momentum"),
        (None, with_momentum, "give init"),
    ],
)
def test_a_broken_state_fails_with_the_cause(init, step, words):
    result = cc.check_kernel(step, NORMAL, init=init, chains=100)
    assert (result.verdict, words in result.message) == ("fail", True), result.message


def test_an_init_that_is_no_function_is_refused():
    with pytest.raises(ValueError, match="init must be a function"):
        cc.check_kernel(stays, NORMAL, init={"momentum": 0})
