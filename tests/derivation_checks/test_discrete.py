"""Discrete variables: every value is tried, and a chance may be rounded."""

from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import conjucheck as cc


def table(weights, values=None):
    weights = np.asarray(weights, dtype=float)
    return stats.rv_discrete(
        values=(np.arange(len(weights)) if values is None else values, weights / weights.sum())
    )


def changed(weights, **factors):
    weights = np.array(weights, dtype=float)
    for value, factor in factors.items():
        weights[int(value[1:])] *= factor
    return weights


@cache
def thousand():
    with pm.Model() as model:
        pm.Categorical("k", np.full(1000, 0.001))
    return model


@pytest.mark.parametrize("seed", range(3))
def test_two_wrong_chances_in_a_thousand_are_named(seed):
    result = cc.verify(thousand(), {"k": table(changed(np.ones(1000), k137=1.9, k802=0.1))}, seed=seed)
    assert result.verdict == "fail"
    assert "k=802 is 0.0001, should be 0.001" in result.message
    assert "k=137 is 0.0019, should be 0.001" in result.message


def test_a_possible_value_needs_a_chance_and_an_impossible_one_must_have_none():
    assert cc.verify(thousand(), {"k": table(np.ones(1000))}).verdict == "pass"
    assert (
        "k=400 is 0, should be 0.001"
        in cc.verify(thousand(), {"k": table(changed(np.ones(1000), k400=0))}).message
    )
    stray = table(np.r_[np.ones(1000), 1e-3], np.r_[:1000, 2500])
    assert "k=2500 is 9.99999e-07, should be 0" in cc.verify(thousand(), {"k": stray}).message


def test_the_bulk_of_an_infinite_support_is_listed():
    with pm.Model() as model:
        pm.Poisson("n", 3000)
    weights = stats.poisson(3000).pmf(np.arange(5000))
    assert cc.verify(model, {"n": table(weights)}).verdict == "pass"
    assert "n=3191 is" in cc.verify(model, {"n": table(changed(weights, n3191=1.5))}).message


def test_each_entry_takes_each_value():
    with pm.Model() as model:
        k = pm.DiscreteUniform("k", 0, 299, shape=12)
        pm.Potential("dent", pt.switch(pt.eq(k[7], 211), -0.5, 0))
    result = cc.verify(model, {"k": stats.randint(np.zeros(12), 300)})
    assert result.verdict == "fail" and "k[7]=211" in result.message


def test_a_rare_combination_is_tried():
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.02, shape=6)
        pm.Potential("dent", pt.switch(pt.eq(z, [1, 0, 1, 1, 0, 1]).all(), 1.0, 0))
    assert cc.verify(model, {"z": stats.bernoulli(np.full(6, 0.02))}).verdict == "fail"


@pytest.mark.parametrize(
    "at_rare", [lambda: stats.norm(90, 1.01), lambda: stats.halfnorm(90, 1), lambda: stats.norm(90, np.nan)]
)
def test_a_conditional_that_is_wrong_at_a_rare_parent_fails(at_rare):
    weights = np.array([1, 1, 1e-20, 1])
    with pm.Model() as model:
        pm.Normal("mu", 45 * pm.Categorical("z", weights / weights.sum()), 1)
    assert cc.verify(model, {"z": table(weights), "mu": lambda z: stats.norm(45 * z, 1)}).verdict == "pass"
    result = cc.verify(
        model, {"z": table(weights), "mu": lambda z: at_rare() if z == 2 else stats.norm(45 * z, 1)}
    )
    assert result.verdict == "fail" and "z=2" in result.message


@cache
def indicator(x):
    with pm.Model() as model:
        pm.Normal("x", abs(x) * pm.Bernoulli("z", 0.5), 1, observed=x)
    return model


@pytest.mark.parametrize(
    ("x", "claimed", "verdict"),
    [
        (7.0, stats.bernoulli(special.expit(24.5)), "pass"),
        (7.0, table([1 - special.expit(24.5), special.expit(24.5)]), "pass"),
        (7.0, stats.bernoulli(special.expit(24.4)), "fail"),
        (7.0, stats.bernoulli(1.0), "fail"),
        (10.0, stats.bernoulli(special.expit(50)), "pass"),
        (10.0, stats.bernoulli(special.expit(25)), "fail"),
        (10.0, stats.bernoulli(0.0), "fail"),
        (-6.0, stats.bernoulli(special.expit(-54)), "pass"),
        (-6.0, stats.bernoulli(1 - special.expit(54)), "pass"),
        (-6.0, stats.bernoulli(special.expit(-53)), "fail"),
    ],
)
def test_a_chance_next_to_one_is_allowed_its_last_digit_and_no_more(x, claimed, verdict):
    result = cc.verify(indicator(x), {"z": claimed})
    assert result.verdict == verdict, result.message


def test_a_binomial_with_a_chance_next_to_one():
    with pm.Model() as model:
        pm.Potential("tilt", 27 * pm.Binomial("k", 9, 0.5))
    assert cc.verify(model, {"k": stats.binom(9, special.expit(27))}).verdict == "pass"
    assert cc.verify(model, {"k": stats.binom(9, special.expit(26))}).verdict == "fail"


def test_counts_that_are_split():
    with pm.Model() as model:
        split = pm.Multinomial("split", 7, [0.5, 0.3, 0.2])
        pm.Potential("tilt", split[0] * np.log(2))
    assert cc.verify(model, {"split": stats.multinomial(7, np.array([1, 0.3, 0.2]) / 1.5)}).verdict == "pass"
    assert cc.verify(model, {"split": stats.multinomial(7, [0.5, 0.3, 0.2])}).verdict == "fail"
