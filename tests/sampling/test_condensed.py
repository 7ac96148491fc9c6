"""Condensed data is sampled when it keeps the likelihood, and never when it does not."""

import numpy as np
import pymc as pm
import pytest

import conjucheck as cc
from conjucheck.catalogue import FAMILIES, PROBLEMS, condense, datasets
from conjucheck.sampling.separation import condensed
from conjucheck.sampling.target import Target
from conjucheck_models import parts

OFFERED = [name for name, problem in PROBLEMS.items() if problem.family and FAMILIES[problem.family].condense]


def is_taken(model, rule):
    target = Target(model)
    return condensed(target._space, target._space.terms(jacobian=True), target._start, rule) is not None


@pytest.mark.sweep
@pytest.mark.parametrize("name", OFFERED)
def test_the_rule_of_each_entry_is_taken(name):
    problem = cc.problem(name)
    assert is_taken(problem.model(), FAMILIES[problem.family].condense)


def one_weight_too_many(weights):
    return weights + np.eye(len(weights))[0]


@pytest.mark.parametrize("name", ["midge", "newcomb", "horse_kicks", "penguin_mass", "penguins", "roulette"])
@pytest.mark.parametrize("slip", [one_weight_too_many, lambda weights: 1.0001 * weights])
def test_a_rule_with_a_slip_is_not_taken(name, slip):
    def wrong(data):
        replaced, weights = FAMILIES[cc.problem(name).family].condense(data)
        return replaced, slip(weights)

    assert not is_taken(cc.problem(name).model(), wrong)


def test_a_rule_that_keeps_the_mean_but_not_the_scatter_is_not_taken():
    assert is_taken(cc.problem("midge_mean").model(), condense.extremes())
    assert not is_taken(cc.problem("midge").model(), condense.extremes())


def test_a_wrong_likelihood_is_sampled_as_written():
    with pm.Model() as model:
        (x,) = parts.data(x=datasets.newcomb())
        pm.Laplace("observed", mu=pm.Normal("mu", 25, 100), b=10, observed=x)
    assert not is_taken(model, condense.moments)
