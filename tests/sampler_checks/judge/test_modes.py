"""A sampler that never reaches part of the posterior fails and is told which. One that is slow does not."""

import re

import numpy as np
import pytest
from scipy import special, stats

import conjucheck as cc
from benchmarks.right_draws import jumping, two_modes
from benchmarks.zoo import autoregressive
from conjucheck.sampler_checks.judge.verdict import settle

TWO_MODES = two_modes()
SCALE = {"tau": stats.halfcauchy(scale=3)}


def settled(sample, exact, max_draws=30_000):
    def attempt(draws, alpha, number):
        return cc.check_draws(dict.fromkeys(exact, sample(draws)), exact, alpha, 0.1)

    return settle(attempt, alpha=1e-3, draws=2000, max_draws=max_draws)


def test_chains_in_one_mode_fail_at_the_cap(rng):
    result = settled(lambda draws: autoregressive(rng, 0.5, (4, draws)) - 4, TWO_MODES)
    assert re.search(r"^fail: .*mu is above -?0\.\d+ in none of the draws, exact 50%", result.message)
    assert result.details["draws"] == 120_000


def test_chains_in_separate_modes_fail_once_they_are_long(rng):
    def sample(draws):
        return autoregressive(rng, 0.5, (4, draws)) + np.array([[4], [4], [-4], [-4]])

    assert cc.check_draws({"mu": sample(2000)}, TWO_MODES).verdict == "inconclusive"
    message = settled(sample, TWO_MODES).message
    assert re.match(
        r"fail: mu is below \S+ in none of the draws of chain [01], exact 50%; mu is above", message
    )


def test_a_neck_that_is_missed_fails_though_one_chain_sticks_at_it(rng):
    def sample(draws):
        shares = 0.1 + 0.9 * special.ndtr(autoregressive(rng, 0.9, (4, draws)))
        shares[0, draws // 2 :] = 0.101
        return SCALE["tau"].ppf(shares)

    message = settled(sample, SCALE).message
    assert re.search(r"^fail: .*tau is below 0\.47\d* in none of the draws, exact 10%", message), message


def test_a_neck_that_is_seldom_entered_is_named(rng):
    shares = rng.random((4, 4000))
    shares = np.where((shares < 0.1) & (rng.random(shares.shape) < 0.8), rng.random(shares.shape), shares)
    message = cc.check_draws({"tau": SCALE["tau"].ppf(shares)}, SCALE).message
    assert re.search(r"tau is below 0\.236, its 5% quantile, in 1\.\d+% of the draws, exact 5%", message), (
        message
    )


@pytest.mark.sweep
@pytest.mark.parametrize("stay", [500, 5000])
def test_a_sampler_that_jumps_seldom_does_not_fail(rng, stay):
    for _ in range(5):
        assert settled(lambda draws: jumping(stay, draws)(rng, 1)[0], TWO_MODES).verdict == "inconclusive"


def test_one_short_visit_to_the_other_mode_proves_nothing(rng):
    draws = rng.normal(-4, 1, (4, 1000))
    draws[1, 500:510] += 8
    result = cc.check_draws({"mu": draws}, TWO_MODES)
    assert result.verdict == "inconclusive"
    assert "only 2 times" in result.message


def test_a_wrong_weight_fails_when_the_chains_cross_often(rng):
    draws = rng.normal(np.where(rng.random((4, 1000)) < 0.005, 4, -4))
    assert cc.check_draws({"mu": draws}, TWO_MODES).verdict == "fail"


@pytest.mark.parametrize("rho", [0.995, 0.9999])
def test_long_slow_chains_do_not_fail(rng, rho):
    for z in autoregressive(rng, rho, (4, 4, 20_000)):
        assert cc.check_draws({"mu": z}, {"mu": stats.norm()}).verdict != "fail"
