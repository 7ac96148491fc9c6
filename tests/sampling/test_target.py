import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import conjucheck as cc
from conjucheck.factor_graph.numpy_backend import numpy_function
from conjucheck.factor_graph.simulation import predictive_draws
from conjucheck.sampling.target import Target


@pytest.fixture(scope="module")
def coin():
    return Target(cc.problem("coin").model())


def test_the_density_is_the_posterior_of_the_log_odds(coin):
    def right(z):
        return 751 * special.log_expit(z) + 251 * special.log_expit(-z)

    assert coin.logp([1.3]) - coin.logp([-0.4]) == pytest.approx(right(1.3) - right(-0.4), rel=1e-12)
    assert coin.grad([1.3]) == pytest.approx([751 - 1002 * special.expit(1.3)], rel=1e-12)


def test_a_notebook_shows_its_name_and_dimension():
    assert repr(cc.problem("midge").target()) == "Target(name='midge', dim=2)"


def test_nonsense_has_no_density_and_a_wrong_shape_is_refused(coin):
    assert coin.logp([np.nan]) == -np.inf
    with pytest.raises(ValueError, match=r"x must have shape \(1,\)"):
        coin.logp([0.0, 0.0])


@pytest.mark.parametrize("name", ["poll", "penguins", "serial_numbers", "penguin_mass"])
def test_constrain_undoes_unconstrain(name):
    problem = cc.problem(name)
    target, points = Target(problem.model()), problem.exact().sample(5, seed=0)
    for variable, values in target.constrain(target._space.unconstrain(points)).items():
        np.testing.assert_allclose(values, points[variable], rtol=1e-9)


def test_the_wishart_transform_has_the_right_jacobian():
    W, nu = np.array([[2, 0.5], [0.5, 1]]), 2.5
    model = cc.models.wishart_precision([], mu=0, W=W, nu=nu)
    target, z, step = Target(model), np.array([0.3, -0.8, 0.2]), 1e-6

    def entries(at):
        return target.constrain(at)["Lambda"][..., [0, 1, 1], [0, 0, 1]]

    jacobian = (entries(z + step * np.eye(3)) - entries(z - step * np.eye(3))) / (2 * step)
    right = stats.wishart(nu, W).logpdf(target.constrain(z)["Lambda"]) + np.linalg.slogdet(jacobian)[1]
    assert numpy_function(model.value_vars, [model.logp()])(z)[0] == pytest.approx(right, abs=1e-7)


def test_predictive_draws_follow_each_point_and_the_new_rows():
    model = cc.models.linear_regression(np.eye(2), [0, 0], sigma=1e-9, precision=1)
    w, rows = np.array([[1.0, 2], [3, 4], [5, 7]]), np.array([[1.0, 1], [0, 2]])
    draws = predictive_draws(model, {"w": w}, {"X": rows}, np.random.default_rng(0))
    np.testing.assert_allclose(draws, w @ rows.T, atol=1e-7)


def test_graphs_give_minus_infinity_out_of_range_and_read_data_afresh():
    with pm.Model() as model:
        pm.Normal("x", pm.Data("centre", 0.0), pm.Flat("sd"), observed=np.float64(1))
    logp = numpy_function(model.value_vars, [model.logp()])
    assert logp(-1.0) == [-np.inf]
    pm.set_data({"centre": 3.0}, model)
    assert logp(2.0)[0] == pytest.approx(stats.norm(3, 2).logpdf(1))


def test_many_positions_give_what_each_gives_alone():
    target = cc.problem("midge").target()
    x = np.asfortranarray(target.sample(12, seed=0))
    x[3] = np.nan
    values, gradients = target.logp_and_grad(x)
    np.testing.assert_array_equal(values, [target.logp(row) for row in x])
    np.testing.assert_array_equal(gradients, [target.grad(row) for row in x])
    assert values[3] == -np.inf
    assert target.logp(x.reshape(3, 4, 2)).shape == (3, 4)
    assert target.grad(x[:1]).shape == (1, 2)


def test_exact_draws_are_in_the_targets_own_space():
    x = cc.problem("coin").target().sample(20_000, seed=0)
    assert x.shape == (20_000, 1)
    assert stats.kstest(special.expit(x[:, 0]), stats.beta(751, 251).cdf).pvalue > 1e-3


def test_exact_draws_include_a_twins_auxiliary_variable():
    assert cc.problem("sleep_horseshoe").target().sample(3, seed=0).shape == (3, 2)


def test_evaluations_are_counted_by_position():
    target = cc.problem("midge").target()
    target.logp([0, 0]), target.grad(np.zeros((5, 2))), target.logp_and_grad([0, 0])
    assert target.evaluations == 7


def test_jax_can_trace_and_differentiate_a_target():
    jax = pytest.importorskip("jax")
    target = cc.problem("midge").target()
    x = target.sample(3, seed=0).astype(np.float32)
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(target.logp)))(x)
    assert target.evaluations == 3
    np.testing.assert_allclose(values, target.logp(x), rtol=1e-6)
    np.testing.assert_allclose(gradients, target.grad(x), rtol=1e-6)
    np.testing.assert_allclose(jax.jit(target.log_likelihood)(x), target.log_likelihood(x), atol=1e-5)


def test_positions_are_judged_in_the_targets_space():
    target = cc.problem("midge").target()
    x = target.sample(4000, seed=0).reshape(4, 1000, 2)
    assert cc.check_draws(x, target)
    assert cc.check_draws(target.constrain(x), target)
    assert cc.check_draws(np.add(x, [0.3, 0]), target).verdict == "fail"
    with pytest.raises(ValueError, match=r"must have shape \(chain, draw, 2\).*\[None\]"):
        cc.check_draws(x[0], target)
    with pytest.raises(ValueError, match=r"must have shape \(\.\.\., 2\)"):
        target.constrain(x[..., :1])


def test_an_infinite_position_is_not_taken_for_the_edge_of_the_support():
    target = cc.problem("sunrise").target()
    x = target.sample(4000, seed=0).reshape(4, 1000, 1)
    x[1, 5] = np.inf
    assert cc.check_draws(x, target).verdict == "fail"
    assert cc.check_draws(x, target, log_weights=np.where(np.isinf(x[..., 0]), -np.inf, 0)).verdict != "fail"
