"""Weighted draws, approximations, and the count of evaluations."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import cloudpickle
import numpy as np
import pytest
from scipy import special, stats

import conjucheck as cc
from benchmarks.zoo import autoregressive
from conjucheck.catalogue.problems import FamilyProblem
from conjucheck.elimination import derive as solution
from conjucheck.sampling.target import Target


def importance(target, draws, seed, power=1.0):
    """From the prior, in runs of unequal length."""
    rng = np.random.default_rng(seed)
    runs = [target.prior_transform(rng.random((2 * draws + 100 * i, target.dim))) for i in range(4)]
    return runs, [power * target.log_likelihood(run) for run in runs]


def exact(target, draws, seed):
    return target.sample(4 * draws, seed).reshape(4, draws, -1)


def test_weighted_draws_are_judged_by_their_weights_and_their_cost_is_reported():
    result = cc.check_sampler(importance, "bernoulli")
    assert result, result.message
    (part,) = result.parts
    assert result.details["evaluations"] == part.details["evaluations"] == 16_600
    assert part.details["ess_per_evaluation"] == pytest.approx(part.details["min_ess"] / 16_600)
    assert "Effective draws per evaluation" in result.message
    assert cc.check_sampler(lambda *given: importance(*given, power=0.7), "bernoulli").verdict == "fail"


def test_one_weighted_run_and_a_pair_of_plain_chains_are_told_apart():
    def one_run(*given):
        return tuple(np.concatenate(part) for part in importance(*given))

    assert cc.check_sampler(one_run, "bernoulli")
    assert cc.check_sampler(lambda *given: tuple(exact(*given)[:2]), "bernoulli")


def test_a_draw_with_no_weight_may_be_nan():
    def padded(*given):
        runs, log_weights = importance(*given)
        runs[0][5], log_weights[0][5] = np.nan, -np.inf
        return runs, log_weights

    assert cc.check_sampler(padded, "bernoulli")


def test_a_weighted_sampler_is_asked_for_more_only_while_it_gives_more():
    assert cc.check_sampler(lambda target, draws, seed: importance(target, draws // 20, seed), "bernoulli")
    (fixed,) = cc.check_sampler(lambda target, _, seed: importance(target, 100, seed), "bernoulli").parts
    assert (fixed.verdict, fixed.details["looks"]) == ("inconclusive", 2)
    assert "about as many as before" in fixed.message


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        ((np.ones((2, 9, 1)), np.full((2, 9), np.nan)), "log_weights holds NaN"),
        ((np.ones((2, 9, 1)), np.full((2, 9), -np.inf)), "all zero"),
        ((np.ones((2, 9, 1)), np.ones((2, 8))), "run 0 has shapes (9, 1) and (8,)"),
        ((np.ones((2, 9, 1)), np.ones(18)), "2 runs and 18 of weights"),
        ((np.ones((2, 9, 1)), None), "no arrays of real numbers"),
        ((np.full((2, 9, 1), np.nan), np.ones((2, 9))), "NaN or infinity"),
    ],
)
def test_bad_weighted_output_fails_with_the_cause(returned, expected):
    result = cc.check_sampler(lambda *_: returned, "bernoulli")
    assert result.verdict == "fail"
    assert expected in result.message


def test_an_approximation_is_judged_by_the_tolerance():
    def shifted(*given):
        draws = exact(*given)
        return draws + 0.15 * draws.std()

    verdicts = [
        cc.check_sampler(shifted, "coin", tolerance=tolerance, approximate=approximate).verdict
        for tolerance, approximate in [(0.3, False), (0.3, True), (0.05, True)]
    ]
    assert verdicts == ["fail", "pass", "fail"]


def in_a_fork(target):
    child = multiprocessing.get_context("fork").Process(target=target.logp, args=(target.initial_point,))
    child.start()
    child.join()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    ("work", "count"),
    [
        (lambda target: None, 0),
        (lambda target: target.logp(np.zeros((4, 1))), 4),
        (lambda target: (target.logp(np.zeros((9000, 1))), pickle.dumps(target)), None),
        (lambda target: (target.logp(np.zeros((9000, 1))), in_a_fork(target)), None),
    ],
)
def test_work_done_elsewhere_gives_no_figure(work, count):
    def sampler(target, draws, seed):
        work(target)
        return exact(target, draws, seed)

    result = cc.check_sampler(sampler, "bernoulli")
    assert (result.details["evaluations"], result.parts[0].details["ess_per_evaluation"]) == (count, None)


class Copying(ThreadPoolExecutor):
    """As a pool of processes does, but where calls can be counted."""

    def submit(self, *task):
        return super().submit(*cloudpickle.loads(cloudpickle.dumps(task)))


@pytest.mark.parametrize("pool", [nullcontext, Copying])
def test_a_target_and_its_answer_are_built_once(monkeypatch, pool):
    built = []

    def count(owner, name):
        build = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: built.append(name) or build(*given))

    own = cc.problem("coin").model()
    for counted in [
        (FamilyProblem, "model"),
        (FamilyProblem, "exact"),
        (Target, "__init__"),
        (solution, "derive"),
    ]:
        count(*counted)
    with pool() as executor:
        assert cc.check_sampler(exact, ["bernoulli", own], executor=executor)
    assert sorted(built) == ["__init__", "__init__", "derive", "exact", "model"]


def autoregressive_positions(seed, rho, shape, shift=0.0):
    """A chain on `bernoulli`, whose posterior is Beta(3, 9) and whose position is the logit."""
    scores = autoregressive(np.random.default_rng(seed), rho, shape) + shift
    return special.logit(stats.beta(3, 9).ppf(special.ndtr(scores)))[..., None]


def test_a_sampler_of_one_run_is_called_for_more_runs_when_it_looks_wrong():
    def shuffled(target, draws, seed):
        return np.random.default_rng(seed).permuted(autoregressive_positions(seed, 0.9, (1, draws)), axis=1)

    def shifted(target, draws, seed):
        return autoregressive_positions(seed, 0, (1, draws), shift=0.12)

    assert "fail" not in {
        cc.check_sampler(shuffled, "bernoulli", seed, max_draws=2000).verdict for seed in range(8)
    }
    (part,) = cc.check_sampler(shifted, "bernoulli").parts
    assert (part.verdict, part.details["chains"]) == ("fail", 8)


def test_one_weighted_run_with_wrong_weights_fails():
    def one_run(*given):
        return tuple(part[0] for part in importance(*given, power=0.8))

    assert cc.check_sampler(one_run, "bernoulli").verdict == "fail"


@pytest.mark.parametrize("chains", [1024, 2000])
def test_many_short_chains_are_judged_as_chains(chains):
    def short(target, draws, seed, shift=0.0):
        return autoregressive_positions(seed, 0.7, (chains, 50), shift)

    assert cc.check_sampler(short, "bernoulli")
    assert "too high" in cc.check_sampler(lambda *given: short(*given, 0.2), "bernoulli").message
    (part,) = cc.check_sampler(short, "bernoulli", tolerance=0.01).parts
    assert (part.verdict, part.details["looks"]) == ("inconclusive", 2)


@pytest.mark.parametrize("thinning", [1, 10])
def test_steps_that_are_given_as_chains_are_pointed_out(thinning):
    def swapped(target, draws, seed):
        return autoregressive_positions(seed, 0.7, (16, draws // thinning)).swapaxes(0, 1)

    result = cc.check_sampler(swapped, "bernoulli")
    assert not result and "axes" in result.message
