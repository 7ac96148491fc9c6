"""Users' own models, sampled by whatever suits them."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytensor.graph.op import Op
from scipy import stats

import conjucheck as cc
from conjucheck.sampling.posterior import sample_posterior
from conjucheck.sampling.target import Target


class Square(Op):
    """Only Python can run it."""

    itypes, otypes = (pt.dscalar,), (pt.dscalar,)

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(inputs[0] ** 2)


class DifferentiableSquare(Square):
    def grad(self, inputs, gradients):
        return [2 * inputs[0] * gradients[0]]


def is_near(values, distribution):
    return cc.check_draws({"z": values}, {"z": distribution}, tolerance=0.3).verdict == "pass"


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("op", "method"), [(DifferentiableSquare, "NUTS"), (Square, "PyMC's compound step")])
def test_an_operation_that_numba_cannot_compile(op, method):
    with pm.Model() as model:
        pm.Potential("pull", -2 * op()(pm.Flat("z") - 3))
    found = sample_posterior(model, draws=600, tune=200, seed=0)
    assert found.method == method
    assert is_near(found.values["z"], stats.norm(3, 0.5))


def test_a_parameter_out_of_range_has_no_density():
    with pm.Model() as model:
        pm.Poisson("y", pm.Flat("rate"), observed=0)
    target = Target(model)
    assert (target.logp([2.0]), target.logp([-2.0])) == (-2, -np.inf)


def test_a_discrete_model_has_no_target_and_gets_the_compound_step(capfd):
    with pm.Model() as model:
        k = pm.Bernoulli("k", 0.5)
        pm.Normal("y", pm.Normal("z", k, 1), 1, observed=1.5)
    with pytest.raises(ValueError, match=r"a Target needs .* k is discrete"):
        Target(model)
    near = {"k": np.array([0.0, 1.0]), "z": np.array([0.0, 1.0])}
    found, again = (sample_posterior(model, draws=500, tune=100, seed=1, chains=2, near=near) for _ in "ab")
    assert found.values["k"].shape == found.values["z"].shape == (2, 500)
    assert found.values["k"].mean() == pytest.approx(1 / (1 + np.exp(-0.5)), abs=0.08)
    assert_array_equal(found.values["z"], again.values["z"])
    assert found.gradients > 0 and capfd.readouterr() == ("", "")


IN_ANOTHER_PROCESS = """
import pickle, sys
import numpy as np
from conjucheck.sampling.posterior import sample_posterior
logp, target, same = pickle.loads(sys.stdin.buffer.read())
x = np.array([0.3, -0.8, 0.2])
positions = sample_posterior(target, draws=20, tune=20, chains=2, seed=0).positions
found = logp(x), target.grad(x), target.constrain(x), pickle.loads(same) is target, positions
pickle.dump(found, sys.stdout.buffer)
"""


@pytest.mark.sweep
@pytest.mark.parametrize("without_numba", ["0", "1"])
def test_a_target_works_in_another_process(without_numba):
    with pm.Model() as model:
        pm.CustomDist(
            "z",
            logp=lambda z: -(z**2),
            transform=pm.distributions.transforms.log,
            initval=np.ones(3),
            shape=3,
        )
    target = Target(model)
    x = np.array([0.3, -0.8, 0.2])
    here = target.logp(x), target.grad(x), target.constrain(x)["z"]
    sent = pickle.dumps((target.logp, target, pickle.dumps(target)))
    environment = os.environ | {"NUMBA_DISABLE_JIT": without_numba}
    returned = subprocess.check_output(
        [sys.executable, "-c", IN_ANOTHER_PROCESS], input=sent, env=environment
    )
    logp, gradient, values, is_loaded_once, positions = pickle.loads(returned)
    for found, right in zip((logp, gradient, values["z"]), here, strict=True):
        assert_allclose(found, right, rtol=1e-12)
    assert is_loaded_once and positions.std(axis=1).min() > 0


def test_ctrl_c_in_the_compound_step_ends_every_chain(monkeypatch):
    with pm.Model() as model:
        pm.Binomial("heads", 10, 0.5 + 0.2 * pm.Bernoulli("biased", 0.5), observed=7)
    steps, astep = [], pm.BinaryGibbsMetropolis.astep

    def interrupted_once(self, point, *logp):
        steps.append(point)
        if len(steps) == 5:
            raise KeyboardInterrupt
        return astep(self, point, *logp)

    monkeypatch.setattr(pm.BinaryGibbsMetropolis, "astep", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        sample_posterior(model, draws=100, tune=10, seed=1)
    assert len(steps) == 6
