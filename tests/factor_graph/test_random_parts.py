"""A density that draws random numbers is refused by every call that reads a model."""

import gc
import weakref

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.builders import OpFromGraph
from scipy import stats

import conjucheck as cc
from conjucheck.factor_graph.joint import density_of
from conjucheck.factor_graph.model import checked_model
from conjucheck.factor_graph.simulation import Simulation, predictive_draws
from conjucheck.sampling.posterior import sample_posterior
from conjucheck.sampling.target import Target

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
X = np.linspace(-1, 3, 40)


def in_a_scan(mu):
    def step(before, rng):
        after, noise = pm.Normal.dist(rng=rng).owner.outputs
        return before + noise, after

    start = [mu, pytensor.shared(np.random.default_rng(0))]
    return pytensor.scan(step, outputs_info=start, n_steps=3, return_updates=False)[0][-1]


def in_a_subgraph(mu):
    rng = pytensor.shared(np.random.default_rng(0))
    inner = [mu.type(), rng.type()]
    return OpFromGraph(inner, [inner[0] + pm.Gamma.dist(2, 1, rng=inner[1])])(mu, rng)


def noisy_logp(value, mu):
    return -((value - mu - pm.Laplace.dist(0, 1)) ** 2)


RANDOM = {
    "y has a random part, a pm.Minibatch": lambda mu: pm.Normal(
        "y", mu, observed=pm.Minibatch(X, batch_size=10), total_size=40
    ),
    "y .* pm.Minibatch": lambda mu: pm.Normal("y", mu * pm.Minibatch(X, batch_size=2), observed=[1, 2]),
    "y .* unnamed normal draw": lambda mu: pm.Normal("y", mu + pm.Normal.dist(), observed=X),
    "z .* exponential": lambda mu: pm.Normal("z", mu, pm.Exponential.dist(1)),
    "p .* uniform": lambda mu: pm.Potential("p", mu * pt.random.uniform()),
    "y .* bernoulli": lambda mu: pm.Normal("y", mu * pt.random.RandomStream(1).bernoulli(0.5), observed=X),
    "y .* normal": lambda mu: pm.Normal("y", in_a_scan(mu), observed=X),
    "y .* gamma": lambda mu: pm.Normal("y", in_a_subgraph(mu), observed=X),
    "y .* laplace": lambda mu: pm.CustomDist("y", mu, logp=noisy_logp, observed=X),
    "y .* beta": lambda mu: pm.Censored("y", pm.Normal.dist(mu * pm.Beta.dist(2, 2)), -1, 3, observed=X),
    "y .* pm.Simulator": lambda mu: pm.Simulator(
        "y", lambda rng, mu, size: rng.normal(mu, 1, size), mu, observed=X
    ),
}
READERS = (
    cc.derive,
    cc.find_map,
    Target,
    Simulation,
    lambda model: cc.verify(model, {"mu": stats.norm()}),
    lambda model: cc.verify_conditional(model, {"mu": stats.norm()}),
    lambda model: cc.verify_evidence(model, 0.0),
    lambda model: cc.verify_predictive(model, {"y": stats.norm()}),
    lambda model: sample_posterior(model, draws=10, seed=0),
    lambda model: predictive_draws(model, {"mu": np.zeros(2)}, {}, np.random.default_rng(0)),
)


@pytest.mark.sweep
@pytest.mark.parametrize("named", RANDOM)
def test_a_random_part_is_named_by_every_call(named):
    with pm.Model() as model:
        RANDOM[named](pm.Normal("mu"))
    for read in READERS:
        with pytest.raises(ValueError, match=f"log density of {named}"):
            read(model)


def test_a_variable_of_another_model_is_named():
    with pm.Model():
        other = pm.Normal("other")
    with pm.Model() as model:
        pm.Normal("mu", other)
    with pytest.raises(ValueError, match="the normal draw other"):
        cc.find_map(model)


def test_a_random_part_is_found_in_a_model_that_had_none_before():
    with pm.Model() as model:
        mu = pm.Flat("mu")
        pm.Normal("y", mu, observed=X)
        assert cc.find_map(model)["mu"] == pytest.approx(1)
        pm.Potential("p", mu * pt.random.uniform())
    with pytest.raises(ValueError, match="log density of p has a random part"):
        cc.find_map(model)


def test_a_model_that_was_cleared_can_be_forgotten():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), observed=pm.Data("x", X))
    alive = weakref.ref(checked_model(model))
    del model
    gc.collect()
    assert alive() is None


def shifted(mu, size):
    return mu + pm.Exponential.dist(1, size=size)


Y = np.array([0.5, 1.0, 2.0])
COMPONENTS = {
    "mixture": (
        lambda mu: pm.Mixture("y", [0.5, 0.5], [pm.Normal.dist(mu), pm.Laplace.dist(0, 1)], observed=Y),
        np.log((stats.norm.pdf(Y, 0.25) + stats.laplace.pdf(Y)) / 2),
    ),
    "truncated": (
        lambda mu: pm.Truncated("y", pm.Logistic.dist(mu), lower=0, observed=Y),
        stats.logistic.logpdf(Y, 0.25) - stats.logistic.logsf(0, 0.25),
    ),
    "censored": (
        lambda mu: pm.Censored("y", pm.Normal.dist(mu), None, 2, observed=Y),
        np.append(stats.norm.logpdf(Y[:2], 0.25), stats.norm.logsf(2, 0.25)),
    ),
    "random walk": (
        lambda mu: pm.GaussianRandomWalk("y", mu, 1, init_dist=pm.Normal.dist(0.25), observed=Y),
        stats.norm.logpdf(np.diff(Y, prepend=0), 0.25),
    ),
    "autoregression": (
        lambda mu: pm.AR("y", mu[None], init_dist=pm.Normal.dist(), ar_order=1, observed=Y),
        stats.norm.logpdf(Y, [0, 0.125, 0.25]),
    ),
    "custom": (lambda mu: pm.CustomDist("y", mu, dist=shifted, observed=Y), stats.expon.logpdf(Y, 0.25)),
    "potential": (lambda mu: pm.Potential("p", pm.logp(pm.Normal.dist(mu), Y)), stats.norm.logpdf(Y, 0.25)),
    "unused": (lambda mu: pm.Deterministic("d", mu + pm.Normal.dist()), np.zeros(1)),
}


@pytest.mark.sweep
@pytest.mark.parametrize("kind", COMPONENTS)
def test_a_component_is_no_random_part(kind):
    build, terms = COMPONENTS[kind]
    with pm.Model() as model:
        build(pm.Flat("mu"))
    assert density_of(model).at({"mu": 0.25}, None)[0] == pytest.approx(terms.sum(), rel=1e-7)


def test_the_scales_of_a_covariance_are_no_random_part():
    with pm.Model() as model:
        pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
    density, rng = density_of(model), np.random.default_rng(0)
    assert np.isfinite(density(density.prior(40, rng))[0]).sum() == 40
