"""Atoms, counts, circles, moving bounds and zero sums; and parts that share no unknown."""

import pickle
from functools import partial

import numpy as np
import pymc as pm
import pytensor.sparse as ps
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, sparse, special, stats

import conjucheck as cc
from conjucheck.elimination.barren import leaves
from conjucheck.factor_graph.factor_graph import FactorGraph
from conjucheck.factor_graph.joint import density_of

ONE = np.float64(1)
"""PyMC 5 keeps a plain 1.5 as a float32, and then takes its log to seven digits."""
OWN_ERROR = 1e-8 if pm.__version__.startswith("5") else 1e-10
"""Of the expected values. PyMC 5's Normal distribution function also holds √2 as a float32."""


def built(function):
    with pm.Model() as model:
        function()
    return model


def quad(f, low, high):
    return integrate.quad_vec(f, low, high, epsabs=1e-13, epsrel=1e-11)[0]


def assert_own_draws_pass(exact, n=2000):
    draws = exact.sample(n, 1)
    result = cc.check_draws({name: x.reshape(4, -1, *x.shape[1:]) for name, x in draws.items()}, exact)
    assert result, result.message


def censored(lower, upper):
    atoms = {lower: stats.norm.cdf(lower), upper: stats.norm.sf(upper)}
    return (
        lambda: pm.Censored("mu", pm.Normal.dist(0, ONE), np.float64(lower), np.float64(upper)),
        stats.norm.pdf,
        (lower, upper),
        atoms,
    )


ATOMS = {
    "censored below": censored(0, np.inf),
    "censored on both sides": censored(-0.5, 1.25),
    "hurdle": (
        lambda: pm.HurdleGamma("mu", 0.6, alpha=2, beta=1),
        lambda x: 0.6 * stats.gamma(2).pdf(x),
        (0, np.inf),
        {0: 0.4},
    ),
}


@pytest.mark.filterwarnings("ignore:No safe default transform")
@pytest.mark.parametrize("name", ATOMS)
def test_an_atom_in_an_unknown_keeps_its_mass(name):
    prior, density, (low, high), atoms = ATOMS[name]
    exact = pickle.loads(pickle.dumps(cc.derive(built(lambda: pm.Normal("y", prior(), 1, observed=1.0)))))

    def powers(x):
        return stats.norm.pdf(1 - x) * x ** np.arange(3)

    mass, mean, square = quad(lambda x: density(x) * powers(x), low, min(high, 40)) + sum(
        chance * powers(atom) for atom, chance in atoms.items() if chance
    )
    mu = exact.marginal("mu")
    assert abs(exact.log_evidence - np.log(mass)) <= exact.error + OWN_ERROR
    assert_allclose([mu.mean(), mu.var()], [mean / mass, square / mass - (mean / mass) ** 2], 100 * OWN_ERROR)
    assert mu.cdf(low) == pytest.approx(atoms[low] * powers(low)[0] / mass, rel=100 * OWN_ERROR)
    assert mu.ppf(mu.cdf(low) / 2) == pytest.approx(low, abs=1e-300)
    assert_own_draws_pass(exact)
    without = exact.sample(4000, 0)["mu"]
    assert cc.check_draws({"mu": without[without > low][:2000].reshape(4, -1)}, exact).verdict == "fail"


@pytest.mark.slow
def test_an_atom_under_another_unknown():
    def model():
        pm.Normal("y", pm.Censored("mu", pm.Normal.dist(pm.Normal("m")), 0, None), 1, observed=1.0)

    # Alone, mu is a censored Normal of variance 2.
    mass = stats.norm.pdf(1) / 2 + quad(lambda x: stats.norm(0, 2**0.5).pdf(x) * stats.norm.pdf(1 - x), 0, 40)
    exact = cc.derive(built(model))
    assert exact.log_evidence == pytest.approx(np.log(mass), abs=1e-8)
    assert exact.marginal("mu").cdf(0) == pytest.approx(stats.norm.pdf(1) / 2 / mass, abs=1e-7)
    assert_own_draws_pass(exact, 1200)


@pytest.mark.parametrize(
    ("prior", "chances"),
    [
        (lambda: pm.Truncated("k", pm.Geometric.dist(0.3), 2, 6), lambda k: 0.7**k * ((k >= 2) & (k <= 6))),
        (
            lambda: pm.Truncated("k", pm.Poisson.dist(3), lower=1.0),
            lambda k: stats.poisson(3).pmf(k) * (k > 0),
        ),
        (
            lambda: pm.Censored("k", pm.Poisson.dist(3), None, 4),
            lambda k: stats.poisson(3).pmf(k) * (k < 4) + stats.poisson(3).sf(3) * (k == 4),
        ),
    ],
    ids=["truncated", "truncated below", "censored"],
)
def test_counts_are_counts_whatever_their_dtype(prior, chances):
    exact, k = cc.derive(built(lambda: pm.Normal("y", prior(), 1, observed=3.0))), np.arange(60)
    weights = chances(k) / chances(k).sum() * stats.norm.pdf(3 - k)
    assert exact.log_evidence == pytest.approx(np.log(weights.sum()), abs=1e-6)
    assert exact.marginal("k").mean() == pytest.approx(weights @ k / weights.sum())


@pytest.mark.filterwarnings("ignore:No safe default transform")
@pytest.mark.parametrize(
    ("prior", "words"),
    [
        (
            lambda: pm.CustomDist("k", 3.0, logp=lambda k, mu: pm.logp(pm.Poisson.dist(mu), k)),
            "whole numbers",
        ),
        (
            lambda: pm.CustomDist("k", dist=lambda size: pt.round(pm.Normal.dist(0, 3, size=size))),
            "whole numbers",
        ),
        (
            lambda: pm.CustomDist("k", dist=lambda size: pt.clip(pm.Normal.dist(size=size), 0.5, 9)),
            "value 0.5",
        ),
        (lambda: pm.Mixture("k", [0.3, 0.7], [pm.DiracDelta.dist(0.5), pm.Normal.dist()]), "value 0.5"),
    ],
    ids=["logp", "rounded", "clipped", "spike"],
)
def test_a_support_that_cannot_be_read_is_refused(prior, words):
    with pytest.raises(ValueError, match=f"k has .*{words}"):
        cc.derive(built(lambda: pm.Normal("y", prior(), 1, observed=1.0)))


def test_a_density_of_the_user_s_own_is_not_taken_for_a_count():
    def model():
        pm.Normal("y", pm.CustomDist("x", logp=lambda x: pm.logp(pm.Normal.dist(0, 5), x)), 1, observed=1.0)

    assert cc.derive(built(model)).marginal("x").mean() == pytest.approx(25 / 26)


def test_an_angle_is_told_about_its_mean_direction():
    y = np.array([3, -3.1, 2.9, -2.8])
    exact = cc.derive(
        built(lambda: pm.VonMises("y", pm.VonMises("m", 0, 0.1), pm.Gamma("k", 4, 1), observed=y))
    )
    m, k = np.linspace(0, 2 * np.pi, 2001), np.linspace(1e-3, 40, 1500)[:, None]
    logs = (
        0.1 * np.cos(m)
        + k * (np.cos(y[:, None] - m).sum(axis=0) - 5)
        - 4 * np.log(special.i0e(k))
        + 3 * np.log(k)
    )
    weights, angle = special.softmax(logs).sum(axis=0), exact.marginal("m")
    assert_allclose(
        [angle.mean(), angle.var()], [weights @ m, weights @ m**2 - (weights @ m) ** 2], atol=1e-5
    )
    assert angle.cdf(m[1100]) == pytest.approx(integrate.simpson(weights[:1101]), abs=1e-5)
    assert_own_draws_pass(exact)


@pytest.mark.parametrize(
    ("model", "mean"),
    [
        (
            lambda: pm.TruncatedNormal("y", 0, ONE, upper=pm.Normal("x")),
            -quad(lambda x: np.exp(2 * stats.norm.logpdf(x) - stats.norm.logcdf(x)), -12, 12),
        ),
        (lambda: pm.Uniform("y", 0, pm.Uniform("x", 0, 1)), 0.25),
    ],
    ids=["truncated", "uniform"],
)
def test_a_bound_that_is_another_unknown(model, mean):
    exact = cc.derive(built(model))
    assert abs(exact.log_evidence) <= exact.error + OWN_ERROR < 1e-7
    assert exact.marginal("y").mean() == pytest.approx(mean, abs=1e-7)


@pytest.mark.slow
def test_a_marginal_with_a_moving_bound_states_its_error():
    y = cc.derive(built(lambda: pm.Uniform("y", 0, pm.Uniform("x", 0, 1)))).marginal("y")
    places = np.linspace(0.01, 0.99, 57)
    assert np.abs(y.cdf(places) - places * (1 - np.log(places))).max() <= y.error < 1e-3


def test_five_logits_are_five_small_problems():
    y = np.array([1, 4, 5, 9, 10])
    exact = cc.derive(
        built(lambda: pm.Binomial("y", 10, logit_p=pm.Normal("a", 0, 1.5 * ONE, shape=5), observed=y))
    )
    mass, mean = quad(
        lambda a: np.outer([1, a], stats.norm(0, 1.5).pdf(a) * stats.binom(10, special.expit(a)).pmf(y)),
        -20,
        20,
    )
    assert exact.log_evidence == pytest.approx(np.log(mass).sum(), abs=1e-8)
    assert_allclose(exact.marginal("a").mean(), mean / mass, atol=1e-8)
    assert_allclose(exact.mode["a"] / 1.5**2, y - 10 * special.expit(exact.mode["a"]), atol=1e-6)


def test_five_groups_each_with_its_own_sigma():
    group, y = np.tile(np.arange(5), 4), np.random.default_rng(0).normal(size=20)

    def model():
        mu, sigma = pm.Normal("mu", 0, 5, shape=5), pm.HalfNormal("sigma", 2, shape=5)
        pm.Normal("y", mu[group], sigma[group], observed=y)

    def weighted(sigma):
        rows, cov = y.reshape(4, 5).T, 25 + sigma**2 * np.eye(4)
        weights = stats.halfnorm(0, 2).pdf(sigma) * stats.multivariate_normal(cov=cov).pdf(rows)
        return weights * [np.ones(5), np.full(5, sigma), 25 * rows.sum(axis=1) / (100 + sigma**2)]

    exact, (mass, sigma, mu) = cc.derive(built(model)), quad(weighted, 1e-3, 20)
    assert exact.log_evidence == pytest.approx(np.log(mass).sum(), abs=1e-7)
    assert_allclose(
        [exact.marginal("sigma").mean(), exact.marginal("mu").mean()], [sigma, mu] / mass, atol=1e-7
    )
    assert exact.logpdf(exact.mode) > exact.logpdf(exact.sample(100, 0)).max()
    assert_own_draws_pass(pickle.loads(pickle.dumps(exact)))


NEIGHBOURS = np.eye(5, k=1) + np.eye(5, k=-1)
DESIGN = sparse.csr_matrix(np.eye(5) + np.eye(5, k=2))
GAUSSIANS = {
    "CAR": (
        lambda: pm.CAR("u", np.zeros(5), NEIGHBOURS, 0.7, 2.0),
        np.linalg.inv(2 * (np.diag(NEIGHBOURS.sum(axis=0)) - 0.7 * NEIGHBOURS)),
        np.eye(5),
    ),
    "a sparse design": (
        lambda: ps.structured_dot(ps.as_sparse_variable(DESIGN), pm.Normal("u", shape=5)[:, None])[:, 0],
        np.eye(5),
        DESIGN.toarray(),
    ),
    "ZeroSumNormal": (lambda: pm.ZeroSumNormal("u", sigma=2.0, shape=5), 4 * (np.eye(5) - 0.2), np.eye(5)),
}


@pytest.mark.parametrize("name", GAUSSIANS)
def test_these_are_gaussian(name):
    (effects, prior, X), y = GAUSSIANS[name], np.arange(5.0)
    exact = cc.derive(built(lambda: pm.Normal("y", pm.Normal("mu") + effects(), 1, observed=y)))
    cov = 1 + X @ prior @ X.T + np.eye(5)
    gain = np.linalg.solve(cov, X @ prior).T
    assert exact.error == 0
    assert_allclose(exact.marginal("u").mean(), gain @ y, atol=1e-7)
    assert_allclose(exact.marginal("u").var(), np.diag(prior - gain @ X @ prior), 1e-6)
    if name != "CAR":  # PyMC leaves a constant out of that density
        assert exact.log_evidence == pytest.approx(stats.multivariate_normal(cov=cov).logpdf(y))
    assert_own_draws_pass(exact)


def test_zero_sum_effects_of_an_unknown_scale():
    y = np.array([-2.0, 0.5, 1, 3])

    def model():
        pm.Normal("y", pm.ZeroSumNormal("u", sigma=pm.HalfNormal("tau"), shape=4), 1, observed=y)

    def weighted(tau):
        weight = stats.halfnorm.pdf(tau) * stats.multivariate_normal(
            cov=tau**2 * (np.eye(4) - 0.25) + np.eye(4)
        ).pdf(y)
        return weight * np.r_[1, tau**2 / (1 + tau**2) * (y - y.mean())]

    exact, (mass, *means) = cc.derive(built(model)), quad(weighted, 0, 12)
    assert exact.log_evidence == pytest.approx(np.log(mass), abs=1e-6)
    assert_allclose(exact.marginal("u").mean(), means / mass, atol=1e-6)
    assert_own_draws_pass(exact)


@pytest.mark.parametrize("both_outer", [False, True])
def test_a_count_whose_size_a_label_switches(both_outer):
    def model():
        z = pm.Bernoulli("z", 0.5)
        n = pm.Poisson("n", pt.switch(z, 1000, 10))
        pm.Normal("y", n + (pm.Normal("offset", z, 1e-3) if both_outer else 0), 1000, observed=500.0)

    n = np.arange(2000)
    masses = [
        stats.poisson(rate).pmf(n) @ stats.norm(n + z * both_outer, 1000).pdf(500)
        for z, rate in enumerate([10, 1000])
    ]
    exact = cc.derive(built(model))
    assert exact.log_evidence == pytest.approx(np.log(np.mean(masses)), abs=1e-8)
    assert exact.marginal("z").mean() == pytest.approx(masses[1] / sum(masses), abs=1e-8)


def test_labels_that_are_all_but_certain():
    truth = np.arange(10) % 2
    y = 50 * truth + np.random.default_rng(0).normal(size=10)
    exact = cc.derive(
        built(
            lambda: pm.Normal("y", 50 * pm.Bernoulli("z", 0.5, shape=10), pm.HalfNormal("s", 2), observed=y)
        )
    )
    mass = quad(
        lambda s: stats.halfnorm(0, 2).pdf(s) * np.prod(stats.norm([[0], [50]], s).pdf(y).mean(axis=0)),
        0.01,
        30,
    )
    assert exact.log_evidence == pytest.approx(np.log(mass), abs=1e-6)
    assert_allclose(exact.marginal("z").mean(), truth, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (
            lambda: pm.Normal("y", pm.Normal("w") * np.array([1, np.nan, 2]), observed=[1, 2, 3]),
            r"y\[1\] = 2 is NaN",
        ),
        (lambda: pm.LogNormal("y", pm.Normal("w"), observed=[1, 3, 0]), r"y\[2\] = 0 is 0"),
    ],
)
def test_impossible_data_is_named_by_its_row(model, words):
    with pytest.raises(ValueError, match=words):
        cc.derive(built(model))


@pytest.mark.filterwarnings("ignore:Data in y contains missing values")
def test_missing_counts_cost_nothing():
    rng, years, missing = np.random.default_rng(0), np.arange(111), [39, 83]
    y = np.ma.masked_array(np.r_[rng.poisson(3, 40), rng.poisson(1, 71)], np.isin(years, missing))

    def model():
        rate = pt.switch(
            pm.DiscreteUniform("s", 0, 110) >= years, pm.Exponential("a", 1), pm.Exponential("b", 1)
        )
        pm.Poisson("y", rate, observed=y)

    is_early = years <= years[:, None]
    sums, counts = (
        np.array([side @ x for side in (is_early, ~is_early)]) for x in (y.filled(0), 1.0 * ~y.mask)
    )
    logs = np.sum(special.gammaln(1 + sums) - (1 + sums) * np.log(1 + counts), axis=0)
    early, late = ((1 + sums) / (1 + counts))[..., None]
    exact = cc.derive(built(model))
    assert exact.log_evidence == pytest.approx(
        special.logsumexp(logs) - np.log(111) - special.gammaln(1 + y.compressed()).sum()
    )
    found = exact.marginal("y_unobserved")
    assert found.error < 0.01  # from Sobol points, as its parents are not all outer
    assert np.all(
        np.abs(found.mean() - special.softmax(logs) @ np.where(is_early[:, missing], early, late))
        < found.error * found.std()
    )
    assert_own_draws_pass(exact)


def test_an_unobserved_count_in_a_poisson_regression():
    x, y = np.linspace(0, 1, 5), np.array([1, 3, 2, 6, 8])

    def model():
        a, b = pm.Normal("a", 0, 2), pm.Normal("b", 0, 2)
        pm.Poisson("y", pt.exp(a + b * x), observed=y)
        pm.Poisson("new", pt.exp(a + 1.25 * b))

    a, b = np.meshgrid(np.linspace(-6, 4, 500), np.linspace(-3, 9, 500))
    weights = special.softmax(
        stats.poisson(np.exp(a[..., None] + b[..., None] * x)).logpmf(y).sum(axis=2) - (a**2 + b**2) / 8
    )
    exact, rates = pickle.loads(pickle.dumps(cc.derive(built(model)))), np.exp(a + 1.25 * b)
    new = exact.marginal("new")
    assert_allclose(
        [new.mean(), new.pmf(10)],
        [np.sum(weights * rates), np.sum(weights * stats.poisson(rates).pmf(10))],
        1e-6,
    )
    assert round(new.mean(), 3) == 12.607
    assert list(exact.summary().index) == ["a", "b", "new"]


def test_a_leaf_that_a_potential_or_a_transform_cuts_is_not_barren():
    def model(cut):
        a, b = pm.HalfNormal("a"), pm.HalfNormal("b")
        pm.StudentT("y", 3, mu=a, sigma=b, observed=[0.5, 1])
        new = pm.Normal(
            "new", -a, shape=2, transform=pm.distributions.transforms.log if cut else None, initval=[1, 1]
        )
        pm.Potential("tilt", pt.zeros(()) if cut else -(new.sum() ** 4))

    for cut in (False, True):
        assert not leaves(FactorGraph.of(density_of(built(partial(model, cut))), np.random.default_rng(0)))


def test_a_smooth_spike_on_a_normal_is_not_taken_for_a_normal():
    def spike(u):
        return 30 / (1 + ((u**3 - 0.4) / 1e-6) ** 4)

    exact = cc.derive(built(lambda: pm.Potential("spike", spike(pm.Normal("u", 0, ONE)))))
    centre = 0.4 ** (1 / 3)
    extra = (
        1e-6
        * integrate.quad(
            lambda t: stats.norm.pdf(centre + 1e-6 * t) * np.expm1(spike(centre + 1e-6 * t)),
            -50,
            50,
            points=[0],
            limit=200,
        )[0]
    )
    assert exact.log_evidence == pytest.approx(np.log1p(extra), abs=1e-6)
