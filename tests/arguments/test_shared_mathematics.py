"""What both sides call cannot be checked by comparing them, so it is held against paper and mpmath here."""

from functools import partial

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import betaln, gammaln

import conjucheck_arguments as check
from conjucheck_arguments import exponential_family, families, integrals
from conjucheck_arguments.exponential_family import NUMPY, ExponentialFamily
from conjucheck_arguments.families import logistic_arguments

POISSON = ExponentialFamily(
    log_h=lambda x, math: -math.gammaln(x + 1),
    u=lambda x, math: x,
    log_g=lambda eta, math: -math.exp(eta),
    x_range=(0, np.inf),
    discrete=True,
)
BERNOULLI = ExponentialFamily(
    log_h=lambda x, math: 0 * x,
    u=lambda x, math: x,
    log_g=lambda eta, math: -math.softplus(eta),
    x_range=(0, 1),
    discrete=True,
)
RAYLEIGH = ExponentialFamily(
    log_h=lambda x, math: math.log(x),
    u=lambda x, math: x**2,
    log_g=lambda eta, math: math.log(-2 * eta),
    x_range=(0, np.inf),
    eta_range=(-np.inf, 0),
)
GAUSSIAN = ExponentialFamily(
    log_h=lambda x, math: 0 * x - np.log(2 * np.pi) / 2,
    u=lambda x, math: [x, x**2],
    log_g=lambda eta, math: math.log(-2 * eta[1]) / 2 + eta[0] ** 2 / (4 * eta[1]),
    eta_range=[(-np.inf, np.inf), (-np.inf, 0)],
)


def test_an_integral_has_the_mass_mean_and_sd_of_a_known_density():
    laws = stats.gumbel_r([-300.0, 0.0, 4e3], [0.01, 1.0, 50.0])
    found = integrals.integrate(
        lambda t, loc, scale: 2.5 + stats.gumbel_r.logpdf(t, loc, scale),
        laws.ppf(0.99),
        args=np.array(laws.args),
    )
    np.testing.assert_allclose(found.log_mass, 2.5, rtol=1e-11)
    np.testing.assert_allclose([found.mean, found.sd], [laws.mean(), laws.std()], rtol=1e-10)
    assert integrals.integrate(lambda t: 0.1 * t, 0.0).log_mass[0] == np.inf


@pytest.mark.parametrize("ends", [(-2.0, 5.0), (3.0, np.inf), (-np.inf, -1.0), (-np.inf, np.inf)])
def test_the_map_from_the_line_has_its_slope_its_inverse_and_its_ends(ends):
    t, h = np.array([-1.3, 0.2, 2.0]), 1e-6
    x, log_slope = integrals.from_line(t, *ends)
    rise = integrals.from_line(t + h, *ends)[0] - integrals.from_line(t - h, *ends)[0]
    np.testing.assert_allclose(np.exp(log_slope), rise / (2 * h), rtol=1e-7)
    np.testing.assert_allclose(integrals.to_line(x, *ends), t)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(integrals.from_line(np.array([-np.inf, np.inf]), *ends)[0], ends)


def gaussian_log_mass():
    """The integral over eta[0] is Gaussian; the other is left to mpmath. theta = (2, 5) and nu = 3."""

    def over_first(s):
        return (2 * s) ** 1.5 * mpmath.exp(-5 * s + 4 * s / 3) * mpmath.sqrt(4 * mpmath.pi * s / 3)

    return float(mpmath.log(mpmath.quad(over_first, [0, 1, mpmath.inf])))


@pytest.mark.parametrize(
    ("family", "theta", "log_mass"),
    [
        (POISSON, 2.5, gammaln(2.5) - 2.5 * np.log(3)),
        (BERNOULLI, 0.8, betaln(0.8, 2.2)),
        (RAYLEIGH, 1.7, 3 * np.log(2) + gammaln(4) - 4 * np.log(1.7)),
        (GAUSSIAN, [2, 5], gaussian_log_mass()),
    ],
)
def test_the_conjugate_prior_has_the_mass_found_on_paper(family, theta, log_mass):
    x, sums, nu, found = exponential_family.conjugate_arguments([1, 1], family, theta, 3)
    assert found == pytest.approx(log_mass, abs=1e-9)
    assert (list(x), list(sums), nu) == ([1, 1], list(np.atleast_1d(theta)), 3)


def test_the_density_of_an_observation_is_scipys():
    x, table = exponential_family.whole_numbers(
        lambda x: exponential_family.observation_on_line(POISSON)(x, np.log(70)) - 70, POISSON.x_range
    )
    np.testing.assert_array_equal(x, np.arange(len(x)))
    np.testing.assert_allclose(table, stats.poisson(70).logpmf(x))
    assert stats.poisson(70).sf(x[-1]) < 1e-18
    assert exponential_family.whole_numbers(lambda x: -x / 10, (0, np.inf))[1][-1] < -40
    t = np.array([-1.0, 0.5])
    on_line = exponential_family.observation_on_line(RAYLEIGH)(t, -2.0) + np.log(4)
    np.testing.assert_allclose(on_line, stats.rayleigh(scale=0.5).logpdf(np.exp(t)) + t)
    np.testing.assert_allclose(exponential_family.eta_from_line(GAUSSIAN, [np.log(2), 3.0]), [3, -0.5])


def test_a_users_family_is_read_as_it_was_written():
    x = np.array([0.5, 3.0])
    np.testing.assert_allclose(NUMPY.gammaln(x), np.log([np.sqrt(np.pi), 2]))
    np.testing.assert_allclose(NUMPY.softplus(x), np.log(1 + np.exp(x)))
    np.testing.assert_array_equal(exponential_family.statistics(GAUSSIAN, x), [[0.5, 3], [0.25, 9]])
    assert exponential_family.as_eta(GAUSSIAN, (1, -2)) == [1, -2]
    inside = exponential_family.in_range(BERNOULLI, np.array([-1, 0, 0.5, 1, 2]))
    assert list(inside) == [False, True, False, True, False]


def test_flat_directions_are_the_null_space_in_any_units():
    units = np.array([1e-6, 1.0, 1e6])
    rows = np.array([[1.0, -1.0, 0.0], [0.0, 1.0, -2.0]]) * units
    (direction,) = check.flat_directions(rows.T @ rows).T
    np.testing.assert_allclose(direction * units / (direction * units)[2], [2, 2, 1])
    assert not check.flat_directions(np.array([[1, 1 - 1e-9], [1 - 1e-9, 1]])).size


def test_a_gaussian_prior_keeps_its_numbers():
    matrix = [[2, 1], [1, 3]]
    for given, meant in ((4, [[4, 0], [0, 4]]), ([4, 5], [[4, 0], [0, 5]]), (matrix, matrix)):
        m, precision = check.gaussian_prior([7, 8], given, 2)
        assert (m.tolist(), precision.tolist()) == ([7, 8], meant)
    W, nu = check.wishart_prior(matrix, 2.5)
    assert (W.tolist(), nu) == (matrix, 2.5)


def test_jitter_is_added_only_to_a_nearly_singular_kernel():
    assert families.needed_jitter(np.array([[4, 1], [1, 4.0]])) == 0
    assert families.needed_jitter(np.full((2, 2), 4.0)) == pytest.approx(8e-14, rel=1e-12, abs=0)


def test_categories_are_numbered_by_their_labels():
    def numbered(x, alpha):
        codes, values, labels = check.categories(x, alpha)
        return codes.tolist(), values.tolist(), labels

    assert numbered(["c", "a", "c"], {"b": 1, "c": 2, "a": 3}) == ([1, 2, 1], [1, 2, 3], ["b", "c", "a"])
    assert numbered(["c", "a", "b", "c"], [1, 2, 3]) == ([2, 0, 1, 2], [1, 2, 3], ["a", "b", "c"])
    assert numbered(pd.Categorical(["a", "z"], ["z", "q", "a"]), 2) == ([2, 0], [2, 2, 2], ["z", "q", "a"])
    table, alpha, labels = check.category_counts({"c": 5, "a": 7}, {"a": 1, "b": 2, "c": 3})
    assert (table.tolist(), alpha.tolist(), labels) == ([[7, 0, 5]], [1, 2, 3], ["a", "b", "c"])
    x, theta, nu, _ = families.categorical_arguments(["c", "a", "b"], [1, 2], 7)
    assert (x.tolist(), theta.tolist(), nu) == ([2, 0, 1], [1, 2], 7)
    assert check.binary("x", ["yes", "no", "true", "false"]).tolist() == [1, 0, 1, 0]


def test_labels_move_entries_and_factors_to_their_places():
    order, root = ["b", "c", "a"], np.array([[1.0, 2, 3], [0, 4, 5], [0, 0, 6]])
    assert check.aligned("m", {"a": 1, "b": 2, "c": 3}, order).tolist() == [2, 3, 1]
    moved = check.aligned("W", check.carried(root.T @ root, ["a", "b", "c"], root=root), order)
    assert moved.tolist() == [[20, 26, 2], [26, 70, 3], [2, 3, 1]]
    assert check.root_of(moved).tolist() == [[2, 3, 1], [4, 5, 0], [0, 6, 0]]
    (y,) = check.by_row(pd.Series(0, order), y=pd.Series({"a": 1, "b": 2, "c": 3}))
    assert y.tolist() == [2, 3, 1]


X, Y, K = [[1, 2], [3, 5], [4, 1]], [0, 2, 1], [2, 3, 4]


@pytest.mark.parametrize(
    ("checked", "given"),
    [
        (check.design, (X, Y)),
        (check.binomial_counts, (Y, K)),
        (partial(check.beta_prior, successes=1, failures=1), (2, 3)),
        (partial(check.gamma_prior, informs_a=1, informs_b=1), (2, 3)),
        (partial(check.mean_prior, np.ones(2)), (2, 3)),
        (partial(check.normal_gamma_prior, np.ones(2)), (2, 3, 4, 5)),
        (partial(check.regression_noise_prior, np.eye(2), np.ones(2), np.ones(2), np.eye(2)), (2, 3)),
        (partial(logistic_arguments, nnls=None), (X, Y, K, [[2, 1], [1, 3]])),
        (families.process_arguments, (X, Y, 2, [3, 4], 5)),
        (families.bernoulli_arguments, ([0, 1], 2, 3)),
        (families.poisson_arguments, (Y, 2, 3)),
        (families.gaussian_arguments, (Y, [2, 5], 3)),
        (families.hierarchical_normal, (Y, K, 5, 6, 7)),
        (families.hierarchical_binomial, (Y, K)),
        (families.hierarchical_poisson, (Y, K, 5, 6)),
        (families.poisson_change_point, (Y, 5, 6)),
        (families.spike_and_slab, (X, Y, 2, [3, 4], [0.1, 0.2])),
        (families.normal_mixture, (Y, 2, 0.3, 4, 5)),
        (families.local_level, (Y, 2, 3, 4, 5)),
    ],
)
def test_a_check_hands_back_the_numbers_that_it_was_given(checked, given):
    found = [np.ravel(value).tolist() for value in checked(*given) if value is not None]
    assert found == [np.ravel(value).tolist() for value in given]
