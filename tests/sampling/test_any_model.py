"""The graph that is compiled, and the way back from it, for models as their users write them."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

from conjucheck.factor_graph.numpy_backend import numpy_function
from conjucheck.sampling import compiled
from conjucheck.sampling.target import Target

Y = np.array([0.5, 1.5, -1.0, 2.0])


def correlated():
    chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
    pm.MvNormal("y", pm.ZeroSumNormal("mu", shape=2), chol=chol, observed=Y.reshape(2, 2))


def ordered_mixture():
    mu = pm.Normal("mu", shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
    pm.NormalMixture("y", pm.Dirichlet("w", np.ones(2)), mu, observed=Y)


def indexed():
    effect = pm.Normal("effect", 0, pm.HalfCauchy("tau", 1), dims="group")
    pm.Normal("y", effect[pm.Data("index", np.array([0, 2, 1, 0]))], observed=pm.Data("held", Y))
    pm.Poisson("counts", pt.exp(effect[: pm.Data("first", np.array(2))]), observed=[1, 3])
    pm.Potential("pull", -(effect**4))


def imputed():
    pm.Gamma("y", pm.Exponential("shape", 1), 1, observed=np.array([1.0, np.nan, 2.0]))


def autoregression():
    pm.AR("y", pm.Uniform("rho", -1, 1, shape=1), init_dist=pm.Normal.dist(), observed=Y)


def nested():
    with pm.Model("inner"):
        end = pm.HalfNormal("end", observed=2.0)
    pm.Normal("y", pm.Uniform("mu", 0, end + pm.VonMises("angle", 0, 1) ** 2), observed=Y)


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("build", [correlated, ordered_mixture, indexed, imputed, autoregression, nested])
def test_a_target_has_the_model_s_own_density(build):
    with pm.Model(coords={"group": list("abc")}) as model:
        build()
    target = Target(model)
    x = np.random.default_rng(0).normal(size=(3, target.dim))
    evaluate = compiled._by_numpy(target._density, compiled._with_gradient(target._density))
    written = numpy_function(model.value_vars, [model.logp(), model.dlogp()])
    for found, right in zip(evaluate(x[0]), written(*target._space.split(x[0])), strict=True):
        assert_allclose(found, right, rtol=1e-6)
    assert_allclose(target._space.unconstrain(target.constrain(x)), x, atol=1e-10)
