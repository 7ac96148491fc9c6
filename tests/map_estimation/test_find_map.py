"""Users' own models, each with a mode that is known on paper or from another solver."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn.linear_model import Lasso

import conjucheck as cc

f64 = np.float64


def coin(successes, trials, a, b, **options):
    with pm.Model() as model:
        pm.Binomial("s", trials, pm.Beta("mu", f64(a), f64(b), **options), observed=successes)
    return model


def regression(X, y, prior, sigma=1.0):
    with pm.Model() as model:
        pm.Normal("y", X @ prior(), f64(sigma), observed=y)
    return model


def logistic(x, y, prior):
    with pm.Model() as model:
        w = prior()
        pm.Bernoulli("y", logit_p=w[0] + w[1] * np.array(x, float), observed=y)
    return model


@pytest.mark.parametrize(
    ("successes", "trials", "a", "b", "mode"),
    [(2, 10, 1, 1, 0.2), (0, 10, 3, 3, 1 / 7), (1, 10**9, 1, 1, 1e-9), (3, 10, 0.5, 0.5, 2.5 / 9)],
)
def test_the_jacobian_is_left_out(successes, trials, a, b, mode):
    assert cc.find_map(coin(successes, trials, a, b)) == {"mu": pytest.approx(mode, rel=1e-13, abs=0)}


def test_a_poisson_rate():
    with pm.Model() as model:
        pm.Poisson("x", 2 * pm.Gamma("rate", f64(3), f64(5)), observed=3)
    assert cc.find_map(model)["rate"] == pytest.approx(5 / 7, rel=1e-14)


@pytest.mark.parametrize("options", [{}, {"default_transform": None}])
@pytest.mark.parametrize(("successes", "trials"), [(0, 10), (10, 10), (1826250, 1826250)])
def test_a_mode_on_the_boundary_is_exact(successes, trials, options):
    assert cc.find_map(coin(successes, trials, 1, 1, **options))["mu"] == successes / trials


def test_a_simplex_in_each_row():
    with pm.Model() as model:
        pm.Multinomial("x", 5, pm.Dirichlet("pi", np.ones((2, 3))), observed=[[0, 2, 3], [1, 4, 0]])
    assert_allclose(cc.find_map(model)["pi"], [[0, 0.4, 0.6], [0.2, 0.8, 0]], rtol=1e-13)


@pytest.mark.parametrize(
    ("inner", "observed", "mode"),
    [
        (lambda end: pm.Uniform("mu", 0, end), 9.0, 4 + 19**0.5),
        (lambda end: pm.Pareto("mu", 2, end), -6.0, (61**0.5 - 7) / 2),
    ],
)
def test_an_edge_that_moves_with_another_variable(inner, observed, mode):
    with pm.Model() as model:
        pm.Normal("y", inner(pm.Gamma("end", 5, 1)), 1, observed=observed)
    assert cc.find_map(model) == pytest.approx({"end": mode, "mu": mode}, rel=1e-13)


def test_a_student_t_regression_has_its_ordinary_peak():
    y = stats.t(3, 5, 2).rvs(200, random_state=0)
    with pm.Model() as model:
        pm.StudentT("y", nu=pm.HalfFlat("nu"), mu=pm.Flat("mu"), sigma=pm.HalfFlat("sigma"), observed=y)
    expected = optimize.fmin(stats.t.nnlf, [3, 5, 2], (y,), xtol=1e-9, ftol=1e-12, disp=False)
    assert_allclose(list(cc.find_map(model).values()), expected, rtol=1e-6)


@pytest.mark.parametrize("counts", [[3, 0, 7, 0], [0, 0, 5, 0], [10**9, 3 * 10**9, 1, 0]])
def test_empty_categories_are_exactly_zero(counts):
    with pm.Model() as model:
        pm.Multinomial("x", sum(counts), pm.Dirichlet("pi", np.ones(4)), observed=counts)
    assert_allclose(cc.find_map(model)["pi"], np.divide(counts, sum(counts)), rtol=1e-12)


def test_bounded_weights_match_bounded_least_squares():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 12)), 3 * rng.normal(size=30)
    mode = cc.find_map(regression(X, y, lambda: pm.Uniform("w", -0.25, 0.5, shape=12)))["w"]
    expected = optimize.lsq_linear(X, y, (-0.25, 0.5), method="bvls", tol=1e-14)
    assert_allclose(mode, expected.x, atol=1e-13)
    assert_array_equal(np.isin(mode, (-0.25, 0.5)), expected.active_mask != 0)


def test_ordered_means_are_pooled_as_in_isotonic_regression():
    y = np.array([1.0, 3.0, 2.0, 5.0])
    with pm.Model() as model:
        mu = pm.Flat("mu", shape=4, transform=pm.distributions.transforms.ordered, initval=np.arange(4.0))
        pm.Normal("y", mu, 1, observed=y)
    assert_allclose(cc.find_map(model)["mu"], [1, 2.5, 2.5, 5], rtol=1e-14)


@pytest.mark.parametrize(("rows", "columns"), [(60, 8), (40, 300)])
def test_laplace_priors_give_the_lasso_with_its_zeros(rows, columns):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    y = X[:, :3] @ [2, -1, 0.5] + rng.normal(size=rows)
    mode = cc.find_map(regression(X, y, lambda: pm.Laplace("w", 0, f64(0.25), shape=columns)))["w"]
    expected = Lasso(alpha=4 / rows, fit_intercept=False, tol=1e-15, max_iter=10**5).fit(X, y).coef_
    assert_allclose(mode, expected, atol=1e-11)
    assert_array_equal(mode == 0, expected == 0)
    assert 0 < np.count_nonzero(mode) < columns


def test_a_corner_away_from_zero():
    centre = np.array([0.3, 0.3, -7.1])
    model = regression(np.eye(3), [0.9, -2, -7], lambda: pm.Laplace("w", centre, 1))
    mode = cc.find_map(model)["w"]
    assert mode[0] == 0.3 and mode[2] == -7.1
    assert mode[1] == pytest.approx(-1, rel=1e-14)


def test_a_corner_in_a_potential_beside_an_unknown_noise():
    y = np.array([0.5, -1.0, 0.25, 1.0])
    with pm.Model() as model:
        mu = pm.Flat("mu", initval=3.0)
        pm.Potential("penalty", -4 * pt.maximum(mu, -mu))
        pm.Normal("y", mu, pm.HalfFlat("sigma"), observed=y)
    assert cc.find_map(model) == {"mu": 0, "sigma": pytest.approx(np.sqrt(np.mean(y**2)), rel=1e-14)}


@pytest.mark.sweep
@pytest.mark.parametrize("p", [0.5, 1.01, 1.1, 1.5, 3])
@pytest.mark.parametrize("y", [0.8, 1.3, -4.0])
def test_lp_priors(p, y):
    with pm.Model() as model:
        mu = pm.Flat("mu")
        pm.Potential("prior", -(pt.abs(mu) ** f64(p)))
        pm.Normal("y", mu, 1, observed=f64(y))
    grid = np.append(0, np.geomspace(1e-14, abs(y), 4000))
    best = np.argmin((grid - abs(y)) ** 2 / 2 + grid**p)
    slope = lambda m: m - abs(y) + p * m ** (p - 1)  # noqa: E731
    expected = best and optimize.brentq(slope, grid[best] / 1.2, grid[best] * 1.2, xtol=1e-300)
    assert cc.find_map(model)["mu"] == pytest.approx(np.sign(y) * expected, rel=1e-11, abs=0)


@pytest.mark.parametrize(("centre", "spread"), [(0, 1), (1e9, 1), (0, 1e-9), (5e7, 1e7)])
def test_maximum_likelihood_in_any_units(centre, spread):
    y = centre + spread * np.random.default_rng(2).normal(size=50)
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("sigma"), observed=y)
    assert_allclose(list(cc.find_map(model).values()), [y.mean(), y.std()], rtol=1e-11)


def test_a_variable_that_keeps_its_own_transform():
    y = np.array([1.0, 5.0, -3.0, 9.0])
    with pm.Model() as model:
        pm.Normal("y", pm.ZeroSumNormal("effect", shape=4), 1, observed=y)
    assert_allclose(cc.find_map(model)["effect"], (y - y.mean()) / 2, rtol=1e-13)


@pytest.mark.slow
def test_a_density_with_no_second_derivative():
    times = np.array([0.5, 1.2, 2.0, 3.0, 3.0])
    with pm.Model() as model:
        pm.Censored("t", pm.Gamma.dist(pm.HalfFlat("shape"), 1), lower=None, upper=3, observed=times)
    loss = lambda a: -stats.gamma.logpdf(times[:3], a).sum() - 2 * stats.gamma.logsf(3, a)  # noqa: E731
    expected = optimize.minimize_scalar(loss, (1, 4), tol=1e-12).x
    assert cc.find_map(model)["shape"] == pytest.approx(expected, rel=1e-7)


def test_a_start_in_a_valley_is_left():
    with pm.Model() as model:
        mu = pm.Flat("mu")
        pm.Potential("two_peaks", -((mu**2 - 4) ** 2))
    assert abs(cc.find_map(model)["mu"]) == pytest.approx(2, rel=1e-14)


@pytest.mark.parametrize("start", [0.0, 1.0])
def test_a_peak_with_no_curvature(start):
    with pm.Model() as model:
        pm.Potential("quartic", -(pm.Flat("mu", initval=start) ** 4))
    assert cc.find_map(model)["mu"] == pytest.approx(0, abs=1e-12)


def test_a_very_weak_prior_still_gives_separable_data_a_mode():
    model = logistic([-1, 1], [0, 1], lambda: pm.Normal("w", 0, f64(1e6), shape=2))
    expected = optimize.brentq(lambda w: 2 * special.expit(-w) - 1e-12 * w, 1, 50)
    assert_allclose(cc.find_map(model)["w"], [0, expected], atol=1e-4)


def horseshoe(y):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, pm.HalfCauchy("local", 1)), 1, observed=y)
    return model


def centred_hierarchy():
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 50), pm.HalfCauchy("tau", 5), shape=4)
        pm.Normal("y", theta, 3, observed=[28.0, 8, -3, 70])
    return model


def perfect_fit():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("w") * np.arange(5.0), pm.HalfFlat("sigma"), observed=0.3 * np.arange(5))
    return model


def sparse_dirichlet():
    with pm.Model() as model:
        pm.Multinomial("x", 5, pm.Dirichlet("pi", np.full(3, 0.5)), observed=[3, 0, 2])
    return model


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("build", "where"),
    [
        (lambda: coin(0, 10, 0.5, 0.5), "mu approaches 0"),
        (lambda: coin(10, 10, 0.5, 0.5), "mu approaches 1"),
        (lambda: coin(0, 0, 0.5, 0.5), "mu approaches"),
        (lambda: coin(0, 10, 0.999, 1), "mu approaches 0"),
        (lambda: horseshoe(0.5), "local approaches 0"),
        (lambda: horseshoe(10.0), "local approaches 0"),
        (lambda: horseshoe(1e6), "local approaches 0"),
        (centred_hierarchy, "tau approaches 0"),
        (perfect_fit, "sigma approaches 0"),
        (sparse_dirichlet, "pi approaches 0"),
    ],
)
def test_an_unbounded_density_is_refused(build, where):
    with pytest.raises(ValueError, match=f"no finite mode: the density is unbounded as {where}"):
        cc.find_map(build())


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([-2, -1, 1, 2], [0, 0, 1, 1]),
        ([1, 2, 3, 3, 3, 4, 50], [0, 0, 0, 1, 1, 1, 1]),
        ([1e6, 2e6, 3e6], [1, 1, 1]),
        ([1e-6, 2e-6, 3e-6], [1, 0, 0]),
    ],
)
def test_separable_data_has_no_finite_mode(x, y):
    with pytest.raises(ValueError, match=r"no finite mode.* w runs off"):
        cc.find_map(logistic(x, y, lambda: pm.Flat("w", shape=2)))


def test_a_density_that_rises_for_ever():
    with pm.Model() as model:
        pm.Potential("slope", 2 * pm.Flat("mu"))
    with pytest.raises(ValueError, match="no finite mode"):
        cc.find_map(model)


@pytest.mark.parametrize(
    "build",
    [
        lambda: coin(0, 0, 1, 1),
        lambda: regression(np.outer([1.0, 2, 3], [1, 0.3]), [1, 2, 4], lambda: pm.Flat("w", shape=2)),
    ],
)
def test_a_level_ridge_is_no_single_mode(build):
    with pytest.raises(ValueError, match="no single mode"):
        cc.find_map(build())


def test_an_edge_that_the_data_puts_there():
    with pm.Model() as model:
        upper = pm.Pareto("upper", 2, 1, initval=500)
        pm.Uniform("x", 0, upper, observed=[3.1, 47.3, 20.0])
        pm.Normal("y", pm.Flat("mu"), upper, observed=[1.0, 4.0])
    assert cc.find_map(model) == {"upper": 47.3, "mu": pytest.approx(2.5, rel=1e-14)}


def test_a_laplace_likelihood_gives_the_median():
    y = 7 + np.random.default_rng(4).standard_cauchy(101)
    with pm.Model() as model:
        pm.Laplace("y", pm.Flat("mu"), pm.HalfFlat("b"), observed=y)
    assert_allclose(
        list(cc.find_map(model).values()), [np.median(y), np.abs(y - np.median(y)).mean()], rtol=1e-13
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_slanted_corner_is_not_taken_for_a_mode(seed):
    rng = np.random.default_rng(seed)
    with pm.Model() as model:
        pm.Laplace(
            "y", rng.normal(size=(21, 2)) @ pm.Normal("w", 0, 9, shape=2), 1, observed=3 + rng.normal(size=21)
        )
    with pytest.raises(ValueError, match="corner that depends on several variables"):
        cc.find_map(model)


def test_a_search_that_sticks_is_not_a_mode():
    with pm.Model() as model:
        w = pm.Normal("w", [0, 1], 1)
        pm.Potential("cliff", pt.switch(w.sum() < 2, 5 * w.sum(), -100))
    with pytest.raises(ValueError, match="did not converge in w"):
        cc.find_map(model)


def test_what_has_no_mode_to_find_is_refused():
    with pm.Model() as discrete:
        pm.Normal("y", pm.Poisson("k", 3), 1, observed=2)
    with pm.Model() as impossible:
        pm.Exponential("y", pm.Exponential("rate", 1), observed=-1)
    for model, cause in [
        (discrete, "k is discrete"),
        (impossible, "not finite at its initial point"),
        (pm.Model(), "no free variables"),
        ("coin", "must be a pm.Model"),
    ]:
        with pytest.raises(ValueError, match=cause):
            cc.find_map(model)


@pytest.mark.parametrize(
    ("prior", "mode"),
    [
        (lambda: pm.Truncated("x", pm.Exponential.dist(2), lower=1, upper=3), 1),
        (lambda: pm.Truncated("x", pm.Exponential.dist(2), lower=1.5), 1.5),
        (lambda: pm.Truncated("x", pm.Exponential.dist(2), upper=3), 0),
        (lambda: pm.Truncated("x", pm.Exponential.dist(2), lower=-1, upper=3), 0),
        (lambda: pm.Truncated("x", pm.Beta.dist(2, 1), lower=0.5), 1),
        (lambda: pm.TruncatedNormal("x", 5, 1, upper=[2, 7]), [2, 5]),
        (
            lambda: pm.Exponential(
                "y", pm.Truncated("x", pm.Exponential.dist(1), 0, 2), observed=[0.125] * 4
            ),
            2,
        ),
    ],
)
def test_the_mode_of_a_truncated_distribution(prior, mode):
    with pm.Model() as model:
        prior()
    assert_array_equal(cc.find_map(model)["x"], mode)


def test_thousands_of_independent_entries():
    counts = np.random.default_rng(0).poisson(2, 3000)
    with pm.Model() as model:
        pm.Poisson("x", pm.Gamma("rate", 1, 0.5, shape=3000), observed=counts)
    assert_allclose(cc.find_map(model)["rate"], counts / 1.5, rtol=1e-12)


def test_hundreds_of_small_groups():
    y = np.random.default_rng(0).normal(3, 2, (6, 300))
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu", shape=300), pm.HalfFlat("sigma", shape=300), observed=y)
    assert_allclose(list(cc.find_map(model).values()), [y.mean(axis=0), y.std(axis=0)], rtol=1e-11)


def test_too_many_entries_that_depend_on_one_another():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("w", shape=2001).sum(), 1, observed=1)
    with pytest.raises(ValueError, match=r"2,001 entries of w .* at most 2,000"):
        cc.find_map(model)
