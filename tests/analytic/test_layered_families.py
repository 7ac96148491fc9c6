"""The layered families against published answers, and against sums and matrices worked another way."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import gammaln, logsumexp

import conjucheck as cc
from conjucheck.catalogue import FAMILIES

RNG = np.random.default_rng(0)


@cache
def solved(name):
    return cc.problem(name).exact()


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("name", "log_evidence", "means"),
    [
        (
            "eight_schools",
            -31.3113473523,
            {"mu": 4.39682071383, "tau": 3.5977054841, "theta[0]": 6.21188420406},
        ),
        ("rat_tumours", -162.2373590804, {"mu": 0.1442973054, "theta[70]": 0.21085684, "kappa": np.inf}),
        ("pumps", -36.5776949948, {"shape": 0.697168642, "beta": 0.9268070524, "rate[0]": 0.05981827284}),
        ("pumps", -36.5776949948, {"rate[9]": 1.989834914}),
        ("coal_mining", -176.8570346724, {"change": 40.00275811, "early": 3.066227072, "late": 0.9360636606}),
        ("nile", -640.3805408207, {"level[0]": 1111.219863073, "level[49]": 834.763258994}),
        ("diabetes_selection", -2406.9044521174, {"included[age]": 0.1625372875, "w[bmi]": 523.0262644}),
        (
            "diabetes_selection",
            -2406.9044521174,
            {"included[s1]": 0.6285392654, "included[s2]": 0.4104080473},
        ),
        ("two_modes", -24.0579121011, {"mu[0]": -0.6301352992, "mu[1]": 0.8602611468}),
    ],
)
def test_known_evidence_and_means(name, log_evidence, means):
    assert solved(name).log_evidence == pytest.approx(log_evidence, abs=1e-7)
    assert dict(solved(name).summary()["mean"][list(means)]) == pytest.approx(means, abs=1e-7)


def test_known_spreads_and_chances():
    sds = solved("eight_schools").summary()["sd"][["mu", "tau", "theta[0]"]]
    assert_allclose(sds, [3.31770446314, 3.21995841466, 5.59312619533], atol=1e-8, rtol=0)
    assert_allclose(solved("nile").marginal("level").std()[[0, 49]], [63.371641425, 48.236468256], rtol=1e-10)
    assert solved("coal_mining").marginal("change").pmf(41) == pytest.approx(0.2401496334, abs=1e-9)


@pytest.mark.parametrize(
    ("problem", "columns"),
    [
        ("eight_schools", {"y": "effect", "sigma": "se"}),
        ("rat_tumours", {"successes": "tumours", "trials": "rats"}),
        ("pumps", {"x": "failures", "exposure": "thousand_hours"}),
        ("coal_mining", {"x": "disasters"}),
        ("nile", {"y": "volume"}),
    ],
)
def test_the_built_in_tables_are_the_published_ones(outside, problem, columns):
    table = pd.read_csv(outside / f"{problem}.csv")
    for argument, column in columns.items():
        assert_allclose(cc.problem(problem).inputs[argument], table[column], rtol=1e-15)


@pytest.mark.parametrize("precision", [0, 0.3])
def test_the_smoother_is_the_dense_gaussian_posterior(precision):
    y, steps = RNG.normal(size=7).cumsum(), np.diff(np.eye(7), axis=0)
    inputs = dict(sigma=0.6, step=1.4, m=2, precision=precision)
    exact = cc.analytic.local_level(y, **inputs)
    first = np.eye(7)[0]
    cov = np.linalg.inv(np.eye(7) / 0.36 + steps.T @ steps / 1.96 + precision * np.diag(first))
    dense = stats.multivariate_normal(cov @ (y / 0.36 + precision * 2 * first), cov)
    points = exact.sample(5, seed=1)
    assert_allclose(exact.logpdf(points), dense.logpdf(points["level"]))
    assert_allclose(exact.marginal("level").var(), np.diag(cov))
    assert exact.predictive(ahead=3).var() == pytest.approx(cov[-1, -1] + 3 * 1.96 + 0.36)
    assert (exact.log_evidence is None) == (precision == 0)
    assert cc.verify(cc.models.local_level(y, **inputs), exact).verdict == "pass"


def test_a_long_series_reaches_the_steady_state_with_no_dense_matrix():
    exact = cc.analytic.local_level(np.zeros(200_000), sigma=1, step=1, precision=1)
    assert exact.marginal("level").var()[100_000] == pytest.approx(5**-0.5)
    assert exact.sample(2, seed=1)["level"].shape == (2, 200_000)


def test_a_change_point_and_its_next_count_by_the_textbook_sums():
    def log_stretch(x, a=2.5, b=0.7):
        shape = a + sum(x)
        return a * np.log(b) - gammaln(a) + gammaln(shape) - shape * np.log(b + len(x)) - gammaln(x + 1).sum()

    def log_evidence(x):
        return logsumexp([log_stretch(x[:k]) + log_stretch(x[k:]) for k in range(1, 6)]) - np.log(5)

    x = np.array([4, 6, 3, 0, 1, 2])
    exact = cc.analytic.poisson_change_point(x, a=2.5, b=0.7)
    assert exact.log_evidence == pytest.approx(log_evidence(x), abs=1e-12)
    assert exact.predictive().logpmf(3) == pytest.approx(log_evidence(np.r_[x, 3]) - log_evidence(x))


def test_selection_weighs_each_subset_by_the_density_of_y():
    X, y = RNG.normal(size=(2, 3)), RNG.normal(size=2)
    scale, inclusion = np.array([0.5, 2, 3]), np.array([0.2, 0.5, 0.9])
    subsets = np.array(list(itertools.product([0, 1], repeat=3)))
    joint = [
        stats.multivariate_normal.pdf(y, cov=(X * g * scale**2) @ X.T + 0.49 * np.eye(2))
        * stats.bernoulli.pmf(g, inclusion).prod()
        for g in subsets
    ]
    exact = cc.analytic.spike_and_slab(X, y, sigma=0.7, scale=scale, inclusion=inclusion)
    assert exact.log_evidence == pytest.approx(np.log(sum(joint)))
    assert_allclose(exact.marginal("included").mean(), np.average(subsets, axis=0, weights=joint))


def test_a_mixture_with_narrow_distant_modes_is_the_sum_over_its_labels():
    x, sigma = np.array([-300.0, -300.02, 40.0, 40.01, 39.98]), 0.02

    def log_cluster(points):
        """A normal's evidence, one point after another."""
        mean, variance, total = 5.0, 1e4, 0.0
        for point in points:
            total += stats.norm.logpdf(point, mean, np.sqrt(variance + sigma**2))
            gain = variance / (variance + sigma**2)
            mean, variance = mean + gain * (point - mean), gain * sigma**2
        return total

    labels = np.array(list(itertools.product([True, False], repeat=5)))
    joint = [np.log(np.where(z, 0.3, 0.7)).sum() + log_cluster(x[z]) + log_cluster(x[~z]) for z in labels]
    exact = cc.analytic.normal_mixture(x, sigma=sigma, weight=0.3, m=5, precision=1e-4)
    assert exact.log_evidence == pytest.approx(logsumexp(joint), abs=1e-8)
    assert exact.marginal("mu").cdf(0)[0] == pytest.approx(0.7)


def test_a_meta_analysis_moves_with_its_data_under_a_flat_prior():
    y, sigma = pd.Series([1.0, 4, -2], ["Oslo", "Lima", "Pune"]), [1, 2, 1.5]
    near, far = (cc.analytic.hierarchical_normal(y + d, sigma, precision=0, tau_scale=1) for d in (0, 1e6))
    assert near.log_evidence is None
    assert list(near.summary().index) == ["tau", "mu", "theta[Oslo]", "theta[Lima]", "theta[Pune]"]
    assert_allclose(far.marginal("theta").mean() - 1e6, near.marginal("theta").mean(), atol=1e-8)


@pytest.mark.sweep
@pytest.mark.parametrize(
    "name", ["eight_schools", "rat_tumours", "pumps", "coal_mining", "two_modes", "nile"]
)
def test_new_data_drawn_by_the_model_follows_the_predictive(name):
    problem, rng = cc.problem(name), np.random.default_rng(3)
    family = FAMILIES[problem.family]
    new = family.new_inputs(problem.inputs)
    draws = family.draw_new(solved(name).sample(20_000, seed=2), problem.inputs | new, rng)
    cuts = np.quantile(draws, [0.1, 0.5, 0.9], method="lower")
    assert_allclose(
        solved(name).predictive(**new).cdf(cuts), (draws[:, None] <= cuts).mean(axis=0), atol=0.015
    )


def test_the_centred_schools_differ_only_in_what_the_sampler_sees():
    usual, centred = (cc.problem(name).model() for name in ("eight_schools", "eight_schools_centred"))
    assert {rv.name for rv in centred.free_RVs} == {rv.name for rv in usual.free_RVs}
    assert usual.rvs_to_transforms[usual["theta"]] and not centred.rvs_to_transforms[centred["theta"]]


@pytest.mark.parametrize(
    ("family", "inputs", "words"),
    [
        (
            "spike_and_slab",
            dict(X=np.eye(17), y=np.ones(17), sigma=1, scale=1, inclusion=0.5),
            "17 columns.* 16",
        ),
        ("spike_and_slab", dict(X=[1], y=[1], sigma=1, scale=1, inclusion=1), "inclusion must be above 0"),
        ("poisson_change_point", dict(x=[3], a=1, b=1), "x must have 2 or more entries"),
        ("poisson_change_point", dict(x=np.ones(65_538), a=1, b=1), "the limit is 65,537"),
        ("normal_mixture", dict(x=[1], sigma=1, weight=0.5, precision=0), "precision must be positive"),
        ("hierarchical_normal", dict(y=[1, 2], sigma=[1, 0], precision=1, tau_scale=1), r"sigma\[1\] is 0"),
    ],
)
def test_bad_input_is_refused(family, inputs, words):
    with pytest.raises(ValueError, match=words):
        getattr(cc.analytic, family)(**inputs)
