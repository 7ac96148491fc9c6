"""Kernels that start at exact draws."""

import json
import pickle
import re
import sys
from functools import partial

import numpy as np
import pytest
from scipy import stats

import conjucheck as cc
from benchmarks.kernel_steps import birth_and_death, metropolis, rotation, stretch, walk_on
from benchmarks.zoo import ZOO, midge
from conjucheck.results.result import panels_of
from conjucheck.sampler_checks.judge.probes import Probe
from conjucheck.sampler_checks.kernel.drift import measure
from conjucheck.testing import assert_kernel

NORMAL = {"x": stats.norm()}
IN_ONE_STEP = [specimen for specimen in ZOO if specimen.in_one_step]


def moving(change):
    return lambda state, rng: {"x": change(state["x"], rng)}


@pytest.mark.sweep
@pytest.mark.parametrize("specimen", IN_ONE_STEP, ids=lambda specimen: specimen.fault)
def test_each_fault_of_the_zoo_is_caught_and_its_mended_kernel_passes(specimen):
    exact = specimen.exact()
    failed = cc.check_kernel(partial(specimen.step, faulty=True), exact, init=specimen.init)
    assert failed.verdict == "fail"
    assert any(finding["variable"] in exact.net.conditionals for finding in failed.details["findings"])
    assert cc.check_kernel(partial(specimen.step, faulty=False), exact, init=specimen.init)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x, rng: rng.normal(0.1, 1, x.shape), r"x is 0\.(09\d?|1|11) sd too high"),
        (lambda x, rng: rng.normal(0, 0.9, x.shape), r"x is (9\.\d|10|11)% too narrow"),
        (lambda x, rng: x - 0.002, r"x drifts down, and is 0\.01 sd too low"),
        (lambda x, rng: x * 1.003, r"x drifts outwards, and is about 1\.5% too wide"),
        (lambda x, rng: np.where(rng.random(x.shape) < 1e-4, 50, x[::-1]), "too far out in the tail"),
    ],
)
def test_a_fail_gives_the_variable_the_direction_and_the_size(change, words):
    result = cc.check_kernel(moving(change), NORMAL)
    assert result.verdict == "fail"
    assert re.search(words, result.message), result.message
    found = result.details["findings"][0]
    assert found["variable"] == "x" and abs(found["claimed"] - found["right"]) > found["margin"]


def test_one_wrong_entry_among_many_is_named():
    scales = np.where(np.arange(30) == 17, 1.06, 1)
    result = cc.check_kernel(
        moving(lambda x, rng: rng.normal(0, scales, x.shape)), {"x": stats.norm([0] * 30)}
    )
    found = result.details["findings"][0]
    assert (result.verdict, found["label"], found["kind"]) == ("fail", "x[17]", "spread")
    assert 1.01 < found["claimed"] / found["right"] < 1.1


def test_a_slow_loss_of_correlation_is_caught():
    def step(x, rng):
        return 0.9995 * x + (1 - 0.9995**2) ** 0.5 * rng.standard_normal(x.shape)

    result = cc.check_kernel(moving(step), {"x": stats.multivariate_normal(cov=[[1, 0.99], [0.99, 1]])})
    assert result.verdict == "fail"


def test_discrete_states_are_integers_and_are_judged():
    def step(k, rng, rate=3.0):
        assert k.dtype == np.int64
        new = k + rng.choice([-1, 1], k.shape)
        return np.where(
            np.log(rng.random(k.shape)) < np.subtract(*stats.poisson.logpmf([new, k], rate)), new, k
        )

    counts = {"x": stats.poisson(3)}
    assert cc.check_kernel(moving(step), counts)
    assert "too high" in cc.check_kernel(moving(partial(step, rate=3.3)), counts).message
    assert "x became no whole number" in cc.check_kernel(moving(lambda k, rng: k + 0.5), counts).message
    assert cc.check_kernel(moving(lambda k, rng: rng.random(k.shape) < 0.3), {"x": stats.bernoulli(0.3)})


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (stats.dirichlet([2, 3, 4]), stats.dirichlet([3, 3, 4])),
        (stats.wishart(5, np.eye(2)), stats.wishart(6, np.eye(2))),
    ],
    ids=["simplex", "matrix"],
)
def test_a_constrained_array_is_judged(right, wrong):
    def checked(drawn):
        return cc.check_kernel(moving(lambda x, rng: drawn.rvs(len(x), rng)), {"x": right}, chains=2000)

    assert checked(right)
    assert re.search(r"^fail: .* x\[[\d,]+\] is .* too high", checked(wrong).message)


def test_a_problem_its_name_and_its_target():
    problem = cc.problem("midge")
    for on in (problem, "midge"):
        assert cc.check_kernel(lambda state, rng: problem.exact().sample(len(state["mu"]), rng), on)
    target = problem.target()
    assert cc.check_kernel(walk_on(target, np.array([0.7, 0.07])), target)
    assert "too wide" in cc.check_kernel(walk_on(target, np.array([0.7, 0.07]), power=0.8), target).message
    assert "shape (10000,), but it must keep shape (10000, 2)" in str(
        cc.check_kernel(lambda x, _: x[:, 0], target)
    )


def test_a_wrong_claim_cannot_judge():
    problem = cc.Problem(cc.problem("horse_kicks").model(), {"rate": stats.gamma(3)})
    result = cc.check_kernel(lambda state, rng: {"rate": rng.gamma(3, size=10_000)}, problem)
    assert result.message.startswith("inconclusive: the exact answer given is not the model's posterior")


def test_an_ensemble_is_judged_by_its_groups():
    on = {"x": stats.norm(np.zeros(3))}
    assert cc.check_kernel(stretch, on, group=16)
    assert "too wide" in cc.check_kernel(partial(stretch, slip="power"), on, group=16).message
    assert cc.check_kernel(partial(stretch, walkers=32), on, group=32).details["chains"] == 9_984


def test_chains_that_move_as_one_count_as_one():
    step = moving(lambda x, rng: rng.standard_normal(len(x) // 100).repeat(100))
    assert "chains would settle it" in cc.check_kernel(step, NORMAL, group=100).message


@pytest.mark.parametrize(
    "step", [partial(metropolis, shared=True), moving(lambda x, rng: 0.9 * x + 0.19**0.5 * rng.normal())]
)
def test_a_random_number_that_all_chains_share_is_named(step):
    assert str(cc.check_kernel(step, NORMAL)).startswith("inconclusive: the chains are not independent")


def test_a_shared_step_size_is_harmless_and_hides_no_fault():
    def step(x, rng, width):
        kept = rng.uniform(0.5, 0.99)
        return kept * x + width * (1 - kept**2) ** 0.5 * rng.standard_normal(x.shape)

    assert cc.check_kernel(moving(partial(step, width=1)), NORMAL)
    assert "too wide" in cc.check_kernel(moving(partial(step, width=1.3)), NORMAL).message


def test_a_drift_that_does_not_recur_is_no_pass():
    shifts = iter([1.0])
    result = cc.check_kernel(moving(lambda x, rng: rng.normal(next(shifts, 0), 1, x.shape)), NORMAL, steps=1)
    assert result.message.startswith("inconclusive: a drift in one run did not recur")


def test_no_movement_is_no_pass_and_what_stays_is_named():
    assert str(cc.check_kernel(lambda state, rng: state, NORMAL)).startswith("inconclusive: nothing moves")
    on = {**NORMAL, "fixed": stats.norm(), "w": stats.norm([0, 0])}

    def step(state, rng):
        state["w"][:, 0] = rng.standard_normal(len(state["w"]))
        return state | metropolis(state, rng)

    result = cc.check_kernel(step, on)
    assert result.message.startswith("pass") and result.message.endswith("fixed and w[1] never move.")
    assert result.details["unmoved"] == ["fixed", "w[1]"]


@pytest.mark.parametrize(
    "step",
    [
        partial(metropolis, scale=0.01),
        partial(metropolis, scale=3000),
        partial(rotation, by=1e-5),
        moving(lambda x, rng: x.astype(np.float32)),
        moving(lambda x, rng: x + 0.01 * rng.standard_normal(x.shape)),
        moving(lambda x, rng: 0.01 * rng.standard_normal(x.shape) - x),
    ],
    ids=["small", "seldom accepted", "skewed", "rounding", "wrong and small", "wrong, small and mirrored"],
)
def test_a_kernel_that_barely_moves_in_the_steps_given_is_inconclusive(step):
    calls = []
    result = cc.check_kernel(lambda state, rng: calls.append(1) or step(state, rng), NORMAL, steps=5)
    assert result.message.startswith("inconclusive: no fault shows, but x barely moves")
    assert len(calls) == result.details["steps"] == 5


def autoregression(x, rng, kept, mean=0.0):
    """Its stationary distribution is N(mean, 1)."""
    return mean + kept * (x - mean) + np.sqrt(1 - np.square(kept)) * rng.standard_normal(x.shape)


@pytest.mark.parametrize(
    ("kept", "mean", "verdict", "steps"),
    [
        (0.5, 0, "pass", 5),
        (0.999, 0, "pass", 200),
        (0.999, 0.2, "fail", 200),
        (1 - 1e-6, 0, "inconclusive", 200),
        (1 - 1e-6, 0.6, "inconclusive", 200),
    ],
)
def test_one_slow_entry_gets_more_steps(kept, mean, verdict, steps):
    step = moving(partial(autoregression, kept=np.array([0, kept]), mean=np.array([0, mean])))
    result = cc.check_kernel(step, {"x": stats.norm([0, 0])})
    assert result.verdict == verdict
    assert result.details["steps"] == steps
    assert result or "x[1]" in result.message


@pytest.mark.parametrize("size", [0.005, 0.008, 0.011, 0.014])
def test_a_blind_random_walk_never_passes(size):
    assert not cc.check_kernel(moving(lambda x, rng: rng.normal(x, size)), NORMAL)


def test_a_label_that_is_all_but_certain_is_not_taken_for_a_slow_one():
    chances = np.array([0.5, 1e-3, 1e-4, 1e-5])
    result = cc.check_kernel(
        moving(lambda x, rng: rng.random(x.shape) < chances), {"x": stats.bernoulli(chances)}
    )
    assert result.verdict == "pass" and result.details["steps"] == 5


@pytest.mark.slow
@pytest.mark.parametrize(("slip", "verdict"), [("", "pass"), ("count", "fail")])
def test_birth_and_death(slip, verdict):
    problem = cc.problem("diabetes_selection")
    assert cc.check_kernel(partial(birth_and_death(problem.inputs), slip=slip), problem).verdict == verdict


def test_the_long_run_bound_covers_a_known_error():
    result = cc.check_kernel(moving(partial(autoregression, kept=0.98, mean=0.05)), NORMAL, steps=5)
    assert result.details["bound"] < 0.05 < result.details["long_run_bound"] < 0.5


@pytest.mark.parametrize("steps", [4, 5])
def test_a_flip_is_judged_even_if_it_comes_back(steps):
    result = cc.check_kernel(moving(lambda x, rng: -x), NORMAL, steps=steps)
    assert result and "only mirrors x" in result.message
    assert "too high" in cc.check_kernel(moving(lambda x, rng: 0.3 - x), NORMAL, steps=steps).message


def test_the_margin_of_rare_jumps_is_poisson_s():
    start, end = np.zeros((2, 1, 1000))
    end[0, :4] = 1
    drift = measure([Probe("mean", "mean", (0,))], start, end, 1, np.zeros(1))
    assert stats.poisson.cdf(4, 4 + 1000 * drift.reach(1e-4)[0]) == pytest.approx(1e-4)


@pytest.mark.parametrize("returns", [True, False])
def test_a_step_may_work_in_place(returns):
    def step(state, rng, width):
        state["x"][:] = rng.normal(0, width, len(state["x"]))
        return state if returns else None

    assert cc.check_kernel(partial(step, width=1), NORMAL)
    assert cc.check_kernel(partial(step, width=1.1), NORMAL).verdict == "fail"


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda state, rng: 1 / 0, "raised ZeroDivisionError: division by zero ("),
        (lambda state, rng: sys.exit(0), "raised SystemExit"),
        (lambda state, rng: None, "returned NoneType, but must return the new state"),
        (lambda state, rng: state["x"], "returned ndarray, but must return the new state"),
        (lambda state, rng: {"y": state["x"]}, "returned no x and the unknown y"),
        (moving(lambda x, rng: x[:, None]), "x with shape (10000, 1), but it must keep shape (10000,)"),
        (moving(lambda x, rng: x + 0j), "an array of complex128 for x"),
        (
            moving(lambda x, rng: np.where(np.arange(len(x)) == 7, np.nan, x)),
            "NaN or infinite in 1 of 10,000",
        ),
        (moving(lambda x, rng: x - 0.1), "draws of x are outside the support"),
    ],
)
def test_a_broken_step_fails_with_the_cause(step, cause):
    result = cc.check_kernel(step, {"x": stats.expon()})
    assert result.message.startswith("fail: in step 1, ") and cause in result.message
    assert ("<lambda>" in result.details.get("traceback", "")) == cause.startswith("raised")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"step": 3}, "step must be a function"),
        ({"on": [1, 2]}, "on must be a Solution"),
        ({"on": "midges"}, "did you mean 'midge'"),
        ({"chains": 1}, "chains must be"),
        ({"steps": 0}, "steps must be"),
        ({"group": 2.5}, "group must be"),
        ({"chains": 1000, "group": 16}, "whole groups of 16, as 992 do"),
        ({"alpha": 0}, "alpha must be"),
        ({"chains": 10**9}, "past the limit"),
    ],
)
def test_bad_arguments_are_refused(arguments, words):
    with pytest.raises(ValueError, match=words):
        cc.check_kernel(**{"step": metropolis, "on": NORMAL, **arguments})


def test_the_plot_shows_the_drift_by_step():
    result = pickle.loads(pickle.dumps(cc.check_kernel(moving(lambda x, rng: x + 0.01), NORMAL)))
    band, line, _ = next(panel for panel in panels_of(result) if panel.title == "mean of x").series
    np.testing.assert_allclose(line.y, 0.01 * np.arange(6), atol=1e-5)
    assert band.upper[-1] < 0.05
    assert result.plot().axes[0].get_xlabel() == "step"


def test_a_result_repeats_with_its_seed_and_is_plain_data():
    def checked(seed):
        step = partial(IN_ONE_STEP[-1].step, faulty=False)
        return json.dumps(assert_kernel(step, midge(), seed=seed).to_dict(), allow_nan=False)

    assert checked(1) == checked(1) != checked(2)
    with pytest.raises(AssertionError, match="nothing moves"):
        assert_kernel(lambda state, rng: state, NORMAL)


@pytest.mark.slow
def test_a_variance_off_by_one_percent_is_caught_with_a_million_chains():
    result = cc.check_kernel(moving(lambda x, rng: rng.normal(0, 1.01**0.5, x.shape)), NORMAL, chains=10**6)
    assert re.search(r"^fail: .* x is 0\.[45]\d% too wide", result.message)


@pytest.mark.slow
@pytest.mark.parametrize("step", [metropolis, partial(metropolis, scale=300), rotation])
def test_alarms_are_no_more_frequent_than_alpha(step):
    results = [cc.check_kernel(step, NORMAL, chains=1000, alpha=0.05, seed=seed) for seed in range(200)]
    alarms = sum(not result and "no fault shows" not in result.message for result in results)
    assert alarms <= stats.binom.isf(1e-3, 200, 0.05)
