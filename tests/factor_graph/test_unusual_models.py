"""Models written with `pymc.dims` or in float32 get the answers of the same model written plainly."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import conjucheck as cc
from conjucheck.factor_graph.joint import density_of
from conjucheck.factor_graph.simulation import Simulation
from conjucheck.sampling.target import Target

pytestmark = pytest.mark.filterwarnings("ignore:.* module is experimental")
TIMES = np.array([[3.0, 1], [0.5, 2], [7, 5]])
SHAPE, RATES = 2.5 + 2, 1.25 + TIMES.sum(axis=1)


def with_dims():
    import pymc.dims as pmd

    with pm.Model(coords={"site": list("abc"), "day": [1, 2]}) as model:
        rate = pmd.Gamma("rate", 2.5, np.float64(1.25), dims="site")
        pmd.Exponential(
            "y", rate, observed=pmd.Data("times", TIMES, dims=("site", "day")), dims=("site", "day")
        )
    return model


def in_float32():
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2.5, pm.Data("b", 1.25), shape=3)
        pm.Exponential("y", rate[:, None], observed=TIMES)
    return model


@pytest.fixture(params=[(with_dims, "float64"), (in_float32, "float32")], ids=["dims", "float32"])
def model(request):
    build, precision = request.param
    with pytensor.config.change_flags(floatX=precision):
        yield build()


def test_the_exact_answer(model):
    assert cc.verify(model, {"rate": stats.gamma(SHAPE, scale=1 / RATES)}).verdict == "pass"
    assert cc.verify(model, {"rate": stats.gamma(SHAPE + 0.01, scale=1 / RATES)}).verdict == "fail"
    assert_allclose(cc.derive(model).marginal("rate").mean(), SHAPE / RATES, rtol=1e-7)
    assert_allclose(cc.find_map(model)["rate"], (SHAPE - 1) / RATES, rtol=1e-12)


def test_the_target(model):
    target, x = Target(model), np.array([0.3, -0.4, 1.1])
    assert_allclose(target.grad(x), SHAPE - RATES * np.exp(x), rtol=1e-12)
    assert_allclose(target.constrain([[x, -x]])["rate"], np.exp([[x, -x]]), rtol=1e-14)


def test_simulation(model):
    simulation, rng = Simulation(model), np.random.default_rng(0)
    draws = simulation.draws(4000, rng)
    assert_allclose(np.mean(draws["y"] * draws["rate"][..., None], axis=0), np.ones((3, 2)), atol=0.08)
    data = {"y": draws["y"][0]}
    mode = cc.find_map(simulation.conditioned(data))["rate"]
    assert_allclose(mode, 3.5 / (1.25 + data["y"].sum(axis=1)), rtol=1e-6)


def test_dims_with_a_simplex_a_transposed_variable_and_a_discrete_one():
    import pymc.dims as pmd

    with pm.Model(coords={"kind": range(3), "group": range(2)}) as model:
        a = pmd.as_xtensor(np.array([2.0, 3, 4]), dims=("kind",))
        p = pmd.Dirichlet("p", a, core_dims="kind", dims=("kind", "group"))
        pmd.Categorical("k", p, core_dims="kind")
    density, p = density_of(model), np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]]).T
    right = stats.dirichlet([2, 3, 4]).logpdf(p).sum() + np.log(0.5 * 0.6)
    assert density.at({"p": p, "k": np.array([2, 0])}, None)[0] == pytest.approx(right, rel=1e-12)
    assert density.variables["k"].bounds == (0, 2)
    assert np.isfinite(density(density.prior(50, np.random.default_rng(0)))[0]).all()


def test_one_more_observation_with_dims():
    import pymc.dims as pmd

    with pm.Model(coords={"row": range(3)}) as model:
        y = pmd.as_xtensor(np.array([1.0, 2, 5]), dims=("row",))
        pmd.Normal("y", pmd.Normal("mu", 0, 1), 1, observed=y)
    assert cc.verify_predictive(model, {"y": stats.norm(2, 1.25**0.5)}).verdict == "pass"


def test_data_rounded_to_float32_does_not_fail_a_right_claim():
    x = np.random.default_rng(0).normal(3, 0.7, 200)
    precision = 1 / 1.3**2 + 200 / 0.7**2
    right = stats.norm((0.1 / 1.3**2 + x.sum() / 0.7**2) / precision, precision**-0.5)
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        pm.Normal("x", pm.Normal("mu", 0.1, 1.3), 0.7, observed=pm.Data("held", x))
    assert cc.verify(model, {"mu": right}).verdict == "pass"
    assert cc.find_map(model)["mu"] == pytest.approx(right.mean(), rel=1e-6)
