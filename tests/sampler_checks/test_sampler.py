import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pytest

import conjucheck as cc
from benchmarks.zoo import ON_TARGETS
from conjucheck.catalogue import select
from conjucheck.sampling.posterior import sample_posterior
from tests.sampler_checks.samplers import broken_on_the_coin, on_a_grid

BOTH = ["coin", "bernoulli"]


def test_a_right_sampler_passes_with_alpha_divided():
    result = cc.check_sampler(on_a_grid, BOTH, alpha=0.002)
    assert result, result.message
    assert [(part.name, part.details["alpha"]) for part in result.parts] == [
        ("coin", 5e-4),
        ("bernoulli", 5e-4),
    ]


def test_a_tempered_sampler_is_too_wide():
    assert "too wide" in cc.check_sampler(partial(on_a_grid, power=0.8), "coin").message


def test_a_slow_sampler_is_asked_for_more_with_a_new_seed():
    calls = []

    def slow(target, draws, seed):
        calls.append((draws, seed))
        return np.repeat(on_a_grid(target, draws // 10, seed), 10, axis=1)

    assert cc.check_sampler(slow, "bernoulli")
    draws, seeds = zip(*calls, strict=True)
    assert draws[1] > draws[0]
    assert len(set(seeds)) == len(seeds)
    capped = cc.check_sampler(slow, "bernoulli", max_draws=1000)
    assert capped.verdict == "inconclusive"
    assert "cap of 1,000" in capped.message


def test_a_sampler_that_raises_on_one_problem_is_run_on_the_rest():
    result = cc.check_sampler(broken_on_the_coin, BOTH)
    assert [part.verdict for part in (result, *result.parts)] == ["fail", "fail", "pass"]
    assert "coin: fail: the sampler raised ZeroDivisionError: step size is zero" in result.message
    assert "broken_on_the_coin" in result.parts[0].details["traceback"]


def test_a_sampler_that_exits_fails_its_problem_alone():
    def leaves(target, draws, seed):
        return sys.exit(0) if target.name == "coin" else on_a_grid(target, draws, seed)

    result = cc.check_sampler(leaves, BOTH)
    assert [part.verdict for part in (result, *result.parts)] == ["fail", "fail", "pass"]
    assert "raised SystemExit" in result.message


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        (None, "returned NoneType"),
        ({"mu": [1.0]}, "returned dict"),
        ([[1.0], [1.0, 2.0]], "no regular array"),
        (np.zeros((2000, 1)), "shape (chain, 2000, 1), but it returned shape (2000, 1)"),
        (np.zeros((4, 2000, 2)), "returned shape (4, 2000, 2)"),
        (np.zeros((2000, 4, 1)), "swap the first two axes"),
        (np.full((4, 2000, 1), np.nan), "NaN"),
        (np.full((4, 2000, 1), np.inf), "infinity"),
        (np.zeros((4, 2000, 1)), "never moves"),
    ],
)
def test_what_is_not_draws_fails_clearly(returned, expected):
    result = cc.check_sampler(lambda *_: returned, "bernoulli")
    assert result.verdict == "fail"
    assert expected in result.message


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"problems": "cion"}, "did you mean 'coin'"),
        ({"problems": []}, "nothing to check"),
        ({"problems": "coin", "tags": "hard"}, "nothing to check"),
        ({"tags": "medium"}, "unknown tag"),
        ({"sampler": "nuts"}, "sampler must be a function"),
        ({"alpha": 2}, "alpha must be"),
        ({"max_draws": 0}, "max_draws must be"),
    ],
)
def test_bad_arguments_are_refused(arguments, expected):
    with pytest.raises(ValueError, match=expected):
        cc.check_sampler(**{"sampler": on_a_grid, **arguments})


def test_tags_select_problems():
    hard = {problem.name for problem in select("hard", None)}
    assert {"ill_conditioned", "wide_regression", "funnel", "sparse_dirichlet", "wishart5"} <= hard
    assert select(None, "hard") == select("hard", None)
    assert [problem.name for problem in select(None, None) if "easy" not in problem.tags] == ["funnel"]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["Gradient clipped in the proposal only", "Trajectory grown only forwards"])
def test_the_default_problems_catch_a_fault_that_gaussians_hide(fault):
    steepest = select(None, None)[-2:]
    assert cc.check_sampler(partial(ON_TARGETS[fault], faulty=True), steepest).verdict == "fail"
    cc.testing.assert_sampler(partial(ON_TARGETS[fault], faulty=False), steepest)


@pytest.fixture(scope="module")
def serial():
    return cc.check_sampler(on_a_grid, BOTH, seed=3).to_dict()


@pytest.mark.slow
def test_the_seed_decides_the_draws(serial):
    assert cc.check_sampler(on_a_grid, BOTH, seed=4).to_dict()["parts"] != serial["parts"]


@pytest.mark.sweep
@pytest.mark.parametrize(
    "pool", [partial(ThreadPoolExecutor, 2), partial(ProcessPoolExecutor, 1, get_context("spawn"))]
)
def test_an_executor_gives_the_same_results(serial, pool):
    with pool() as executor:
        assert cc.check_sampler(on_a_grid, BOTH, seed=3, executor=executor).to_dict() == serial


def test_a_dask_cluster_gives_the_same_results(serial):
    distributed = pytest.importorskip("distributed")
    with distributed.Client(
        n_workers=2, processes=False, dashboard_address=None, protocol="inproc://"
    ) as client:
        result = cc.check_sampler(on_a_grid, BOTH, seed=3, executor=client.get_executor())
    assert result.to_dict() == serial


def test_a_sampler_that_cannot_be_sent_to_a_worker_is_not_judged():
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        result = cc.check_sampler(lambda *_: None, "coin", executor=executor)
    assert result.verdict == "inconclusive"
    assert "the executor could not run it" in result.message


def nuts(target, draws, seed):
    return sample_posterior(target, draws=draws, seed=seed).positions


@pytest.mark.slow
def test_nuts_passes_the_eight_schools_and_is_told_of_the_neck_that_it_misses_when_centred():
    non_centred, centred = cc.check_sampler(nuts, ["eight_schools", "eight_schools_centred"], seed=1).parts
    assert non_centred, non_centred.message
    assert centred.verdict == "fail"
    assert "tau is below" in centred.message
