"""Models made to fool a grid, models to refuse, and random ones against a third source."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import betaln, softmax

import conjucheck as cc
from conjucheck_arguments import PastLimit

Y = np.array([1.3, -0.4, 2.2, 0.9, 1.7, -1.1])


def derived(build, **options):
    with pm.Model() as model:
        build()
    return cc.derive(model, **options)


def test_a_narrow_second_mode_far_away():
    def build():
        x = pm.Flat("x")
        pm.Potential("modes", pt.logaddexp(-(x**2) / 2, np.log(1e3) - ((x - 4321.5) / 1e-3) ** 2 / 2))

    assert derived(build).marginal("x").mean() == pytest.approx(4321.5 / 2)


def test_a_far_component_in_a_prior_that_looks_conjugate():
    def build():
        parts = [pm.Gamma.dist(2, 1), pm.Gamma.dist(mu=700, sigma=0.1)]
        pm.Poisson("y", 1e-3 * pm.Mixture("rate", [0.99, 0.01], parts), observed=1)

    weights = [0.99 * stats.nbinom(2, 1 / 1.001).pmf(1), 0.01 * stats.poisson(0.7).pmf(1)]
    assert derived(build).marginal("rate").sf(100) == pytest.approx(weights[1] / sum(weights))


def test_a_far_step_in_a_density_that_looks_conjugate():
    def build():
        rate = pm.Gamma("rate", 1, 1)
        pm.Potential("step", pt.where(pt.abs(rate - 300) < 0.01, 300.0, 0.0))

    share = 2 * np.sinh(0.01)
    assert derived(build).marginal("rate").sf(100) == pytest.approx(share / (1 + share))


def test_a_mode_on_the_boundary():
    exact = derived(lambda: pm.Normal("y", pm.HalfFlat("mu"), 1, observed=-3))
    assert exact.mode["mu"] == 0
    assert exact.marginal("mu").mean() == pytest.approx(stats.truncnorm(3, np.inf, -3).mean())


def test_a_constraint_far_in_the_tail_of_a_conjugate_model():
    def build():
        p = pm.Beta("p", 1, 1)
        pm.Potential("cut", pt.where(p < 0.9, 0, -np.inf))
        pm.Binomial("y", 10, p, observed=2)

    exact = derived(build)
    assert exact.log_evidence == pytest.approx(np.log(stats.beta(3, 9).cdf(0.9) / 11), abs=1e-9)
    assert exact.marginal("p").pdf(0.91) == 0


@pytest.mark.slow
def test_a_tail_with_no_mean():
    exact = derived(lambda: pm.Bernoulli("y", 1 / (1 + 1 / pm.HalfCauchy("odds", 1)), observed=1))
    assert exact.marginal("odds").mean() == np.inf
    assert exact.log_evidence == pytest.approx(np.log(0.5))


def test_a_funnel():
    def build():
        pm.Normal("x", 0, pt.exp(pm.Normal("v", 0, 3) / 2), shape=9)

    exact = derived(build)
    assert exact.marginal("v").ppf(0.001) == pytest.approx(stats.norm(0, 3).ppf(0.001))
    assert_allclose(exact.marginal("x").var(), np.exp(4.5), rtol=1e-6)


def test_three_hypotheses():
    def build():
        chances = pt.stack([0.5, pm.Beta("vague", 1, 1), pm.Beta("biased", 8, 2)])
        pm.Binomial("heads", 20, chances[pm.Categorical("h", [0.5, 0.3, 0.2])], observed=15)

    logs = np.log([0.5, 0.3, 0.2]) + np.array([20 * np.log(0.5), betaln(16, 6), betaln(23, 7) - betaln(8, 2)])
    exact, chances = derived(build), softmax(logs)
    assert_allclose(exact.marginal("h").pmf([0, 1, 2]), chances)
    assert exact.marginal("vague").mean() == pytest.approx(chances @ [0.5, 16 / 22, 0.5])
    assert exact.logpdf({"h": 3, "vague": 0.5, "biased": 0.5}) == -np.inf


def test_a_count_with_no_upper_bound():
    def build():
        pm.Binomial("seen", pm.NegativeBinomial("total", mu=100, alpha=3), pm.Beta("p", 20, 30), observed=60)

    total = np.arange(60, 5000)
    weights = stats.nbinom(3, 3 / 103).pmf(total) * stats.betabinom(total, 20, 30).pmf(60)
    assert derived(build).marginal("total").mean() == pytest.approx(np.average(total, weights=weights))


def test_a_change_point_with_unknown_noise():
    def build():
        mu, is_late = pm.Normal("mu", 0, 3, shape=2), np.arange(6) >= pm.DiscreteUniform("change", 1, 5)
        pm.Normal("y", mu[is_late.astype(int)], pm.HalfNormal("sigma"), observed=Y)

    def evidence(change):
        same = np.equal.outer(*[np.arange(6) >= change] * 2)

        def density(sigma):
            return stats.multivariate_normal(cov=9 * same + sigma**2 * np.eye(6)).pdf(Y) * stats.norm.pdf(
                sigma
            )

        return integrate.quad(density, 0.05, 9)[0]

    weights = np.array([evidence(change) for change in range(1, 6)])
    assert_allclose(derived(build).marginal("change").pmf(range(1, 6)), weights / weights.sum(), rtol=1e-6)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(3))
def test_a_random_hierarchy(seed):
    rng = np.random.default_rng(seed)
    group, x = rng.integers(4, size=15), rng.normal(size=15)
    unit = 10 ** rng.uniform(-3, 3)
    y = unit * rng.normal(rng.normal(size=4)[group] + x)

    def build():
        tau, mu = pm.HalfStudentT("tau", nu=4, sigma=unit), pm.Normal("mu", 0, 3 * unit)
        effects = mu + tau * pm.Normal("z", shape=4) if seed % 2 else pm.Normal("effects", mu, tau, shape=4)
        pm.Normal("y", effects[group] + pm.Normal("slope", 0, unit) * x, unit, observed=y)

    def moments(tau):
        cov = 9 + np.outer(x, x) + np.eye(15) + tau**2 * np.equal.outer(group, group)
        density = stats.multivariate_normal(cov=cov).pdf(y / unit) * 2 * stats.t(4).pdf(tau)
        return density * np.array([1, tau * unit, x @ np.linalg.solve(cov, y)])

    mass, *sums = integrate.quad_vec(moments, 0, 300, points=[1, 3, 10], epsrel=1e-10)[0]
    exact = derived(build)
    assert exact.log_evidence == pytest.approx(np.log(mass / unit**15), abs=1e-7)
    assert_allclose([exact.marginal(name).mean() for name in ("tau", "slope")], sums / mass, rtol=1e-6)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(3))
def test_random_hidden_states(seed):
    rng = np.random.default_rng(seed)
    counts, (a, b), coupling = rng.poisson(4, 7), rng.uniform(0.5, 3, (2, 2)), rng.normal()

    def build():
        z = pm.Bernoulli("z", 0.5, shape=7)
        pm.Potential("neighbours", coupling * pt.eq(z[1:], z[:-1]))
        pm.Poisson("counts", pm.Gamma("rate", a, b)[z], observed=counts)

    states = np.array(list(itertools.product([0, 1], repeat=7)))
    logs = coupling * np.sum(states[:, 1:] == states[:, :-1], axis=1)
    for k in (0, 1):
        shape, rate = a[k] + (states == k) @ counts, b[k] + np.sum(states == k, axis=1)
        logs -= stats.gamma(shape, scale=1 / rate).logpdf(1) + rate
    exact = derived(build)
    assert_allclose(exact.marginal("z").mean(), softmax(logs) @ states)
    assert exact.marginal("rate[1]").mean() == pytest.approx(softmax(logs) @ (shape / rate))


def scale_free_spread():
    tau = pt.exp(pm.Flat("log_tau"))
    pm.Normal("y", pm.Normal("theta", pm.Flat("mu"), tau, shape=6), 1, observed=Y)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda: pm.Normal("y", pm.Flat("a") + pm.Flat("b"), pm.HalfNormal("s"), observed=Y), "a|b"),
        (lambda: pm.Bernoulli("y", logit_p=pm.Flat("slope") * Y, observed=Y > 0), "slope"),
        (lambda: pm.Poisson("y", pt.exp(pm.Flat("log_rate", shape=5)), observed=[1, 0, 2, 3, 4]), "log_rate"),
        (lambda: pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("sigma"), observed=Y[:2]), "sigma"),
        (scale_free_spread, "log_tau"),
    ],
)
def test_an_improper_posterior_is_refused(build, name):
    with pytest.raises(ValueError, match="improper") as refusal:
        derived(build)
    refusal.match(name)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: pm.Bernoulli("y", logit_p=pm.Normal("w", shape=31) @ np.tri(31, 6), observed=Y > 0),
            "w: .* 31 entries.* 30",
        ),
        (
            lambda: pm.Normal("y", pm.Bernoulli("z", 0.5, shape=17).sum(), observed=1),
            "z: .*131,072 states.*65,536",
        ),
        (lambda: pm.Normal("y", pm.Normal("f", shape=2001).sum(), observed=1), "f: .*2,001 entries.*2,000"),
        (lambda: pm.Normal("y", pm.Normal("mu") + pm.Normal.dist(), observed=Y), "random"),
    ],
)
def test_a_model_past_the_limits_is_refused(build, message):
    with pytest.raises(ValueError if message == "random" else PastLimit, match=message):
        derived(build)


def test_an_improper_spread_is_refused_for_the_end_at_which_it_diverges():
    """With two groups and flat priors, p(y | tau) falls only as 1/tau."""
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Flat("mu"), pm.HalfFlat("tau"), shape=2)
        pm.Normal("y", theta, [15, 10], observed=[28, 8])
    with pytest.raises(ValueError, match=r"improper.*tau goes to inf"):
        cc.derive(model)
