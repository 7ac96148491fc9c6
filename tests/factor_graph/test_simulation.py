import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import conjucheck as cc
from conjucheck.factor_graph.simulation import NoPriorDraws, Simulation, predictive_draws
from conjucheck.sampling.cache import fingerprint
from conjucheck.sampling.target import Target


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def chain():
    """The second observed variable depends on the first."""
    with pm.Model() as model:
        mu = pm.Normal("mu", initval=0.5)
        x = pm.Normal("x", mu, observed=pm.Data("held", np.zeros(3)))
        pm.Normal("y", x.sum() + mu, observed=1.0)
    return model


def follows(values, distribution):
    return stats.kstest(values, distribution.cdf).pvalue > 1e-3


def test_variables_and_data_are_drawn_together(chain, rng):
    draws = Simulation(chain).draws(3000, rng)
    mu, x, y = draws["mu"], draws["x"], draws["y"]
    assert all(
        follows(noise, stats.norm) for noise in (mu, (x - mu[:, None]).ravel(), y - x.sum(axis=1) - mu)
    )
    assert_array_equal(Simulation(chain).draws(3000, np.random.default_rng(0))["y"], y)


def test_a_model_given_other_data_shares_its_code(chain):
    simulation, data = Simulation(chain), {"x": np.array([1.0, 2, 4]), "y": np.array(10.0)}
    assert cc.find_map(simulation.conditioned(data))["mu"] == pytest.approx((7 + 3) / 5)
    assert cc.find_map(chain)["mu"] == pytest.approx(1 / 5)
    targets = [Target(simulation.conditioned(each)) for each in (data, {"x": np.ones(3), "y": 0.0})]
    assert len({fingerprint([d.position, d.data], [d.logp]) for d in (t._density for t in targets)}) == 1
    assert targets[0].initial_point == [0.5]
    right = [stats.norm.logpdf([1, 2, 4, 3], mu).sum() for mu in (0, 2)]
    assert_allclose(simulation.log_likelihood({"mu": np.array([0.0, 2])}, data), right, rtol=1e-7)
    assert simulation.data_names() == {"x": "held"}


def test_a_transform_that_narrows_the_support_narrows_the_draws(rng):
    with pm.Model() as model:
        pm.Uniform("u", shape=2, transform=pm.distributions.transforms.ordered, initval=[0.1, 0.2])
        pm.Gamma("tiny", 0.002, 1)
    draws = Simulation(model).draws(2000, rng)
    assert all(follows(draws["u"][:, i], stats.beta(i + 1, 2 - i)) for i in range(2))
    assert np.mean(draws["tiny"] < 1e-300) == pytest.approx(stats.gamma(0.002).cdf(1e-300), abs=0.04)


def test_a_distribution_that_is_drawn_in_a_loop(rng):
    with pm.Model() as model:
        pm.AR("walk", [0.5], init_dist=pm.Normal.dist(), shape=2)
    walk = Simulation(model).draws(150, rng)["walk"]
    assert follows(walk[:, 1] - walk[:, 0] / 2, stats.norm)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: pm.HalfFlat("scale"), "that of scale is flat"),
        (lambda: pm.Potential("pull", -(pm.Normal("z") ** 2)), "the Potential pull"),
        (lambda: pm.CustomDist("mine", logp=lambda value: -(value**2)), "cannot draw mine"),
    ],
)
def test_what_cannot_be_drawn_is_named(build, cause, rng):
    with pm.Model() as model:
        pm.Normal("mu")
        build()
    with pytest.raises(NoPriorDraws, match=cause):
        Simulation(model).draws(1, rng)


def test_the_predictive_of_any_observed_variable(chain, rng):
    mu = rng.normal(size=2000)
    assert follows(predictive_draws(chain, {"mu": mu}, {}, rng, "x") - mu, stats.norm)
    assert follows(predictive_draws(chain, {"mu": mu}, {}, rng, "y") - mu, stats.norm)
    with pytest.raises(ValueError, match="no observed variable z"):
        predictive_draws(chain, {"mu": mu}, {}, rng, "z")


def test_the_predictive_of_a_mixture(rng):
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=2)
        pm.NormalMixture("x", [0.3, 0.7], mu, 1e-9, observed=np.zeros(5))
        pm.Normal("y", mu[[0, 1, 1]], 1e-9, observed=np.zeros(3))
    points = {"mu": rng.normal(size=(4000, 2))}
    nearest = np.abs(predictive_draws(model, points, {}, rng, "x")[:, None] - points["mu"])
    assert nearest.min(axis=1).max() < 1e-7
    assert nearest.argmin(axis=1).mean() == pytest.approx(0.7, abs=0.03)


def pooled(**settings):
    """Each y is Normal around the sum of the two entries of mu."""
    with pm.Model() as model:
        pm.CustomDist(
            "y",
            pm.Normal("mu", shape=2),
            logp=lambda value, mu: pm.logp(pm.Normal.dist(mu.sum(), 1), value),
            random=lambda mu, rng, size: rng.normal(mu.sum(), 1, size),
            **settings,
        )
    return model


POOLED = [{"observed": np.zeros(2)}, {"observed": np.zeros(2), "signature": "(k)->()"}]


@pytest.mark.parametrize("settings", POOLED)
def test_a_user_s_random_sees_one_point_at_a_time(settings, rng):
    model = pooled(**settings)
    draws = Simulation(model).draws(1000, rng)
    total = draws["mu"].sum(axis=1)
    assert follows((draws["y"] - total[:, None]).ravel(), stats.norm)
    assert follows(predictive_draws(model, {"mu": draws["mu"]}, {}, rng) - total, stats.norm)


@pytest.mark.parametrize(("slip", "verdict"), [(1, "pass"), (0.5, "fail")])
def test_a_gibbs_step_on_a_model_with_a_user_s_random(slip, verdict):
    covariance = np.linalg.inv(np.eye(2) + 2)

    def step(state, rng):
        mean = slip * state["y"].sum(axis=1, keepdims=True) * covariance.sum(axis=1)
        return {"mu": mean + rng.multivariate_normal([0, 0], covariance, size=len(mean))}

    assert cc.check_kernel(step, pooled(observed=np.zeros(2))).verdict == verdict


@pytest.mark.parametrize(
    ("distribution", "entry"),
    [
        (lambda s: pm.MatrixNormal("x", np.zeros((2, 3)), s * np.eye(2), colcov=np.eye(3)), (0, 0)),
        (lambda s: pm.KroneckerNormal("x", np.zeros(4), covs=[s * np.eye(2), np.eye(2)]), (0,)),
        (lambda s: pm.CAR("x", np.zeros(2), 1 - np.eye(2), 1e-9, 1 / s), (0,)),
    ],
)
def test_a_distribution_that_takes_one_matrix_at_a_time(distribution, entry, rng):
    with pm.Model() as model:
        distribution(pm.LogNormal("s", 0, 2))
    draws = Simulation(model).draws(300, rng)
    assert follows(draws["x"][:, *entry] / np.sqrt(draws["s"]), stats.norm)
