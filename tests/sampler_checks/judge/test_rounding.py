"""Rounding is named, is never blamed on the sampler, and hides no larger fault."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

import conjucheck as cc
from benchmarks import zoo
from benchmarks.right_draws import significant
from conjucheck.sampler_checks.judge.rounding import find_rounding


def places(count):
    return partial(np.round, decimals=count)


def bfloat16(x):
    return ((np.float32(x).view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)


@pytest.mark.parametrize(
    ("rounding", "name"),
    [
        (places(0), "whole numbers"),
        (places(3), "3 decimal places"),
        (lambda x: np.round(np.float32(x), 2), "2 decimal places"),
        (lambda x: np.array([float(f"{value:.6g}") for value in x]), "6 significant digits"),
        (np.float32, "float32"),
        (np.float16, "float16"),
        (bfloat16, "bfloat16"),
    ],
)
def test_the_rounding_is_recognised_and_can_be_repeated(rng, rounding, name):
    x = 5 * rng.normal(size=3000)
    found = find_rounding(np.float64(rounding(x)))
    assert found.name == name
    assert np.mean(np.isclose(found(x), rounding(x), rtol=1e-6, atol=0)) > 0.99


@pytest.mark.parametrize(("centre", "scale"), [(0, 1), (0, 1e-30), (1e9, 1e-3), (1, 1e-12), (0, 1e200)])
def test_whole_floats_are_not_called_rounded(rng, centre, scale):
    assert find_rounding(rng.normal(centre, scale, 3000)) is None


@pytest.mark.parametrize(
    ("exact", "rounding", "draws", "verdict"),
    [
        (stats.beta(10.5, 0.5), partial(significant, 6), 10_000, "pass"),
        (stats.beta(10.1, 0.1), np.float32, 10_000, "inconclusive"),
        (stats.gamma(0.5), places(3), 2000, "pass"),
        (stats.gamma(3), places(1), 10_000, "pass"),
        (stats.norm(1000, 0.5), np.float16, 2000, "pass"),
        (stats.norm(0.3, 0.2), places(0), 2000, "inconclusive"),
    ],
)
def test_rounded_draws_do_not_fail(rng, exact, rounding, draws, verdict):
    result = cc.check_draws({"x": rounding(exact.rvs((4, draws), random_state=rng))}, {"x": exact})
    assert result.verdict == verdict, result.message
    assert f"rounded to {result.details['rounding']}" in result.message


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("exact", "rounding"),
    [
        (zoo.midge(), places(2)),
        (cc.analytic.dirichlet_multinomial([5, 0, 2], alpha=0.5), places(2)),
        (cc.analytic.dirichlet_multinomial([5, 0, 2], alpha=0.5), places(5)),
        (cc.analytic.normal_wishart(np.eye(2), m=0, kappa=1, W=np.eye(2), nu=2), np.float16),
    ],
    ids=["conditional", "off the simplex", "zeros on the simplex", "matrix"],
)
def test_rounded_joint_draws_do_not_fail(exact, rounding):
    draws = {name: rounding(x).reshape(4, -1, *x.shape[1:]) for name, x in exact.sample(8000, seed=1).items()}
    result = cc.check_draws(draws, exact)
    assert result.verdict != "fail", result.message
    assert "rounded to" in result.message


@pytest.mark.parametrize(
    ("drawn", "exact", "rounding"),
    [
        (stats.norm(0, 0.9), stats.norm(), np.float32),
        (stats.norm(0.2, 1), stats.norm(), places(1)),
        (stats.beta(10.1, 0.2), stats.beta(10.1, 0.1), np.float32),
        (stats.uniform(-0.1, 1.1), stats.uniform(), places(3)),
        (stats.norm(0, 1e-9), stats.norm(0, 0.01), places(0)),
    ],
)
def test_rounding_excuses_only_what_it_can_cause(rng, drawn, exact, rounding):
    result = cc.check_draws({"x": rounding(drawn.rvs((4, 1000), random_state=rng))}, {"x": exact})
    assert result.verdict == "fail", result.message


@pytest.mark.parametrize("alpha", [0.01, 0.05, 0.09])
def test_shares_that_a_subtraction_made_zero_are_no_fail(alpha):
    claim, rng = {"p": stats.dirichlet([alpha] * 4)}, np.random.default_rng(0)

    def stick_breaking(state, rng):
        breaks = rng.beta(alpha, alpha * np.array([3, 2, 1]), (len(state["p"]), 3))
        left = np.cumprod(np.c_[np.ones(len(breaks)), 1 - breaks], axis=1)
        return {"p": left * np.c_[breaks, np.ones(len(breaks))]}

    draws = {"p": stick_breaking({"p": range(10_000)}, rng)["p"].reshape(4, -1, 4)}
    for result in (cc.check_draws(draws, claim), cc.check_kernel(stick_breaking, claim)):
        assert result.verdict != "fail", result.message
        assert result or "p[3] is exactly 0" in result.message


def test_zeros_where_nothing_is_tiny_still_fail():
    draws = np.random.default_rng(0).normal(size=(4, 1000))
    assert cc.check_draws({"x": draws * (draws > 0)}, {"x": stats.norm()}).verdict == "fail"
