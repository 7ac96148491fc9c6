import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import quad
from scipy.special import expit, log_expit, logsumexp, ndtri

import conjucheck as cc
from tests.analytic.plane import Plane, rule

DOSES = np.c_[np.ones(4), [-0.86, -0.30, -0.05, 0.73]]
SIDES = pytest.mark.parametrize("side", ["analytic", "models"])


@pytest.mark.parametrize(
    ("precision", "mode"), [(0, [0.846580228091, 7.74881715059]), (0.01, [0.652315485527, 6.4935557598])]
)
def test_the_published_bioassay_modes(outside, precision, mode):
    table = pd.read_csv(outside / "bioassay.csv").assign(one=1)
    X, y, trials = table[["one", "log_dose"]], table["deaths"], table["animals"]
    exact = cc.analytic.logistic_regression(X, y, trials=trials, precision=precision)
    assert_allclose(exact.mode["w"], mode, rtol=2e-11)
    assert (exact.log_evidence is None) == (precision == 0)


@pytest.mark.sweep
@pytest.mark.parametrize("deaths", [[0, 1, 3, 5], [0, 0, 5, 5]], ids=["overlapping", "separable"])
def test_two_weights_agree_with_brute_force(deaths):
    exact = cc.analytic.logistic_regression(DOSES, deaths, trials=5, precision=0.01)
    deaths = np.array(deaths)

    def log_joint(w):
        logits = w @ DOSES.T
        ways = stats.binom.logpmf(deaths, 5, 0.5) + 5 * np.log(2)
        terms = ways + deaths * log_expit(logits) + (5 - deaths) * log_expit(-logits)
        return terms.sum(-1) + stats.norm.logpdf(w, 0, 10).sum(-1)

    edges = [-30, -8, -2, 2, 8, 30], [-20, 0, 14, 35, 90]
    plane = Plane(log_joint, *edges)
    point = np.array([2.0, 14.0])
    assert exact.error < 1e-9
    assert_allclose(exact.log_evidence, plane.log_mass, atol=1e-10, rtol=0)
    assert_allclose(exact.marginal("w").mean(), plane.mean(lambda w: w.T), rtol=1e-10)
    assert_allclose(exact.marginal("w").cdf(point), plane.mean(lambda w: (w < point).T), atol=1e-10)
    scores = exact.net.to_normal({"w": point[None]}, np.random.default_rng(0))["w"][0]
    slope_first = Plane(lambda w: log_joint(w[:, ::-1]), *edges[::-1])
    assert_allclose(scores[::-1], ndtri(slope_first.chained_cdf(point[::-1])), atol=1e-5)

    new, k = exact.predictive(X=[[1, 0.1], [1, -0.2]], trials=[3, 1]), np.arange(4)[:, None]
    mixed = plane.mean(lambda w: stats.binom.pmf(k, 3, expit(w @ [1, 0.1])))
    chance = plane.mean(lambda w: expit(w @ [1, -0.2]))
    assert_allclose(new.pmf(k), np.c_[mixed, [1 - chance, chance, 0, 0]], atol=1e-10)
    assert_allclose(new.sf(0), [1 - mixed[0], chance], atol=1e-10)

    draws = exact.sample(50_000, seed=0)["w"]
    product = draws.prod(axis=1)
    assert abs(product.mean() - plane.mean(lambda w: w.prod(axis=1))) < 4 * stats.sem(product)


@pytest.fixture(scope="module")
def three_columns():
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(12), rng.normal(size=(12, 2)) @ [[1, 0.6], [0, 1]]]
    inputs = dict(X=X, y=rng.binomial(3, expit(X @ [-0.5, 0.4, 1.2])), trials=3, precision=0.5)
    return inputs, cc.analytic.logistic_regression(**inputs)


def test_three_weights_agree_with_brute_force(three_columns):
    inputs, exact = three_columns
    nodes, weights = rule([-7, 0.25, 8])
    w = np.stack(np.meshgrid(nodes, nodes, nodes, indexing="ij", copy=False), axis=-1)
    terms = np.log(np.einsum("i,j,k", weights, weights, weights)) - np.sum(w**2, axis=-1) / 4
    for row, y in zip(inputs["X"], inputs["y"], strict=True):
        terms += stats.binom.logpmf(y, 3, 0.5) + 3 * np.log(2) + y * (w @ row) + 3 * log_expit(-w @ row)
    log_mass = logsumexp(terms)
    w, chances = w.reshape(-1, 3), np.exp(terms - log_mass).ravel()

    assert abs(exact.log_evidence - (log_mass - 1.5 * np.log(4 * np.pi))) <= exact.error < 1e-7
    assert_allclose(exact.marginal("w").cdf(0.25), chances @ (w < 0.25), atol=exact.error, rtol=0)
    assert_allclose(exact.marginal("w").mean(), chances @ w, atol=1e-7, rtol=0)
    p = expit(w @ [1, 0.5, -1])
    mixed = [chances @ each for each in ((1 - p) ** 2, 2 * p * (1 - p), p**2)]
    assert_allclose(exact.predictive(X=[1, 0.5, -1], trials=2).pmf([0, 1, 2]), mixed, atol=1e-7, rtol=0)

    draws = exact.sample(20_000, seed=0)
    product = draws["w"].prod(axis=1)
    assert abs(product.mean() - chances @ w.prod(axis=1)) < 4 * stats.sem(product)
    scores = exact.net.to_normal(draws, np.random.default_rng(0))["w"]
    assert stats.kstest(scores, "norm").pvalue.min() > 1e-4


def test_three_weights_agree_with_what_is_derived_from_the_twin(three_columns):
    inputs, exact = three_columns
    twin = cc.models.logistic_regression(**inputs)
    derived = cc.derive(twin)
    assert abs(exact.log_evidence - derived.log_evidence) <= exact.error + derived.error
    assert_allclose(exact.summary(), derived.summary(), atol=1e-5)
    assert_allclose(exact.mode["w"], derived.mode["w"], atol=1e-5)
    assert cc.verify(twin, exact).verdict == "pass"


@pytest.mark.sweep
@pytest.mark.parametrize("size", [3, 2])
def test_a_predictive_far_sharper_than_the_posterior(size):
    """With no data, the log odds are Gaussian."""
    prior, row = cc.analytic.logistic_regression(np.zeros((0, size)), [], precision=0.01), np.arange(size) + 1
    k, log_odds = np.array([0, 1, 150, 300]), stats.norm(0, 10 * np.linalg.norm(row))

    def chance(k):
        cuts = [-20, -6, -1, 0, 1, 6, 20]
        return quad(lambda t: stats.binom.pmf(k, 300, expit(t)) * log_odds.pdf(t), -400, 400, points=cuts)[0]

    assert_allclose(prior.predictive(X=row, trials=300).pmf(k), [*map(chance, k)], atol=1e-8, rtol=0)


@pytest.mark.sweep
@pytest.mark.parametrize(("trials", "precision"), [(1, 1), (1, 0.1), (1, 0.02), (30, 0.1), (10**4, 0.01)])
def test_the_stated_error_of_three_weights_covers_the_true_one(trials, precision):
    """Orthonormal rows make the evidence a product of three single integrals, at any angle to the axes."""
    X, y = stats.ortho_group.rvs(3, random_state=0), np.array([0, trials // 3, trials])
    exact = cc.analytic.logistic_regression(X, y, trials=trials, precision=precision)
    t, weights = rule([-120, -40, -15, -5, -1, -0.5, 0, 5, 15, 40, 120])
    terms = stats.binom.pmf(y[:, None], trials, expit(t)) * stats.norm.pdf(t, 0, precision**-0.5)
    assert abs(exact.log_evidence - np.log(terms @ weights).sum()) <= exact.error


def test_far_tails_and_tiny_chances_keep_their_digits():
    prior = cc.analytic.logistic_regression(np.zeros((0, 2)), [], precision=[[2, 1], [1, 3]])
    assert_allclose(prior.marginal("w").cdf(-6), stats.norm(0, np.sqrt([0.6, 0.4])).cdf(-6), rtol=1e-8)
    exact = cc.analytic.logistic_regression([1], [100], trials=10**6, precision=0)
    assert_allclose(exact.predictive(X=[1], trials=8).pmf(8), stats.betabinom(8, 100, 999_900).pmf(8), 1e-7)


def test_one_flat_intercept_is_a_beta_on_the_log_odds():
    exact = cc.analytic.logistic_regression(np.ones(10), [1, 1] + [0] * 8, precision=0)
    assert_allclose(expit(exact.marginal("w").ppf(0.01)), stats.beta(2, 8).ppf(0.01), rtol=1e-10)
    assert_allclose(exact.predictive(X=[1], trials=4).pmf(2), stats.betabinom(4, 2, 8).pmf(2), rtol=1e-10)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("X", "y", "precision"),
    [
        (np.c_[np.ones(6), 2000 + np.arange(6)], [0, 0, 1, 0, 1, 1], 0),
        (np.c_[np.ones(4), [-2, -1, 1, 2]], [0, 0, 1, 1], 1e-4),
        (np.zeros((0, 2)), [], [[2, 1], [1, 3]]),
    ],
    ids=["uncentred", "wedge", "no data"],
)
def test_hard_shapes_verify_and_can_be_drawn(X, y, precision):
    exact = cc.analytic.logistic_regression(X, y, precision=precision)
    assert cc.verify(cc.models.logistic_regression(X, y, precision=precision), exact).verdict == "pass"
    ranks = exact.marginal("w").cdf(exact.sample(20_000, seed=0)["w"])
    assert stats.kstest(ranks, "uniform").pvalue.min() > 1e-4


@SIDES
@pytest.mark.parametrize(
    ("y", "precision"), [([0, 0, 5, 5], 0), ([0, 0, 3, 5], 0), ([5, 5, 5, 5], [0, 1]), ([0, 0, 0, 5], [1, 0])]
)
def test_separable_data_under_a_flat_prior_is_refused(side, y, precision):
    with pytest.raises(ValueError, match="improper: X separates"):
        getattr(cc, side).logistic_regression(DOSES, y, trials=5, precision=precision)


def test_separation_is_found_among_many_columns_and_one_crossing_row_ends_it():
    X = np.random.default_rng(0).normal(size=(300, 8)) * np.geomspace(1e-4, 1e4, 8)
    y = X @ (1 / X.std(axis=0)) > 0
    with pytest.raises(ValueError, match="separates"):
        cc.models.logistic_regression(X, y, precision=0)
    y[np.argmax(X @ (1 / X.std(axis=0)))] = False
    assert cc.models.logistic_regression(X, y, precision=0)["w"].type.shape == (8,)


@pytest.mark.slow
def test_a_wedge_keeps_its_digits_until_it_is_refused():
    X, y = np.c_[np.ones(4), [-2, -1, 1, 2]], [0, 0, 1, 1]
    exact = cc.analytic.logistic_regression(X, y, precision=1e-4)
    assert exact.error < 1e-7
    intercept, slope = np.meshgrid(np.arange(-500, 500, 0.5), np.arange(-30, 700, 0.2), sparse=True)
    logs = sum(log_expit(np.sign(x) * (intercept + slope * x)) for x in X[:, 1])
    density = np.exp(logs - 1e-4 * (intercept**2 + slope**2) / 2)
    rare = np.sum(density * expit(intercept - 3 * slope)) / density.sum()
    assert_allclose(exact.predictive(X=[[1, -3], [0, 0]]).pmf(1), [rare, 0.5], rtol=1e-6)
    with pytest.raises(ValueError, match="give a larger precision"):
        cc.analytic.logistic_regression(X, y, precision=1e-6)


def test_what_quadrature_cannot_do_is_refused():
    with pytest.raises(ValueError, match="X has 4 columns"):
        cc.analytic.logistic_regression(np.eye(4), [0, 1, 1, 0], precision=1)
    with pytest.raises(ValueError, match="30,000 distinct rows"):
        cc.analytic.logistic_regression(np.arange(30_000), np.ones(30_000), precision=1)


@pytest.mark.parametrize("offset", [1e8, 1e10, 1e12])
def test_a_column_far_from_zero_is_refused_with_advice(offset):
    X = np.c_[np.ones(6), offset + np.arange(6)]
    with pytest.raises(ValueError, match="Centre and rescale X"):
        cc.analytic.logistic_regression(X, [0, 1, 0, 1, 0, 1], precision=1e-30)
