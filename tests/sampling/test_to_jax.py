import sys

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.graph.op import Op

import conjucheck as cc


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.mark.sweep
@pytest.mark.parametrize(
    "name", ["midge", "poll", "wishart5", "nile", "four_modes", "rat_tumours", "bioassay"]
)
def test_it_is_the_targets_density_with_its_gradient(jax, name):
    target = cc.problem(name).target()
    x = target.sample(3, seed=0)
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(target.to_jax())))(x)
    assert target.evaluations == 0
    assert_allclose(values, target.logp(x), rtol=1e-10)
    assert_allclose(gradients, target.grad(x), rtol=1e-7, atol=1e-9)


def test_the_hessian_of_a_regression_is_minus_its_precision(jax):
    problem = cc.problem("diabetes")
    X, logp = problem.inputs["X"].to_numpy(), problem.target().to_jax()
    assert_allclose(
        -jax.jit(jax.hessian(logp))(np.ones(10)), X.T @ X / 54**2 + np.eye(10) / 300**2, rtol=1e-9
    )
    assert "callback" not in str(jax.make_jaxpr(logp)(np.ones(10)))
    assert logp(np.ones((3, 10))).shape == (3,)
    with pytest.raises(ValueError, match="must have shape"):
        logp(np.ones(9))


def test_there_is_no_density_where_a_parameter_is_out_of_range(jax):
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Normal("top"), observed=0.5)
        pm.Bernoulli("z", model["top"], observed=1)
    logp = cc.Problem(model).target().to_jax()
    assert np.isfinite(logp(np.array([[0.2], [0.7], [1.5], [np.nan]]))).tolist() == [
        False,
        True,
        False,
        False,
    ]


class Halved(Op):
    itypes = otypes = (pt.dscalar,)

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(inputs[0] / 2)


def test_an_operation_that_jax_lacks_is_named(jax):
    with pm.Model() as model:
        pm.Normal("y", Halved()(pm.Normal("mu")), observed=0.5)
    with pytest.raises(ValueError, match=r"cannot translate.*Halved"):
        cc.Problem(model).target().to_jax()


def test_the_absence_of_jax_is_told(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax.numpy", None)
    with pytest.raises(ImportError, match="pip install jax"):
        cc.problem("coin").target().to_jax()


@pytest.mark.slow
def test_blackjax_nuts_passes_on_it(jax):
    pytest.importorskip("blackjax")
    from benchmarks.survey.adapters.blackjax import nuts

    def sampler(target, draws, seed):
        keys = jax.random.split(jax.random.key(seed), (4, 2))
        return jax.lax.map(lambda key: nuts(target.to_jax(), target.initial_point, draws, *key), keys)

    assert cc.testing.assert_sampler(sampler, "midge").details["evaluations"] is None
