"""Densities made to fool a grid. Each is normalised, so its log mass must be 0 to within the stated error."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import quad
from scipy.special import log_expit, ndtri

from conjucheck_analytic.numerics import progress
from conjucheck_analytic.quadrature.integrand import ImproperPosterior
from tests.analytic.quadrature.densities import (
    LINE,
    POSITIVE,
    either,
    gamma,
    inverse_gamma,
    normal,
    solved,
    student,
)

INF, NAN = np.inf, np.nan

KNOWN = {
    "narrow and far from the origin": (stats.norm(1e4, 1e-3), 1e4),
    "wide": (stats.norm(-3e12, 1e11), -3e12),
    "a kink": (stats.laplace(0.3), 0.3),
    "a mode on the bound": (stats.expon(5), 5),
    "a pole at zero": (stats.gamma(0.02), None),
    "poles at both bounds": (stats.beta(0.2, 0.2), None),
    "a pole inside": (stats.dgamma(0.5), None),
    "a long tail": (stats.lognorm(3), np.exp(-9)),
    "a variance that only just exists": (stats.t(2.2), 0),
    "no variance": (stats.invgamma(1.1), 1 / 2.1),
    "no mean": (stats.halfcauchy(), 0),
    "no mean on either side": (stats.cauchy(), 0),
}


def assert_normalised(posterior, largest_error=1e-6):
    assert abs(posterior.log_mass) <= posterior.error <= largest_error


@pytest.mark.sweep
@pytest.mark.parametrize(("known", "mode"), KNOWN.values(), ids=KNOWN)
def test_one_variable_agrees_with_scipy(known, mode):
    posterior = solved(known.logpdf, known.support())
    ours, q = posterior.marginals["x"], np.array([1e-4, 0.3, 0.9])
    spread = np.ptp(known.interval(0.9))
    assert_normalised(posterior)
    assert_allclose(ours.mean(), known.mean(), atol=1e-8 * spread, rtol=1e-9)
    assert_allclose(ours.std(), INF if np.isnan(known.std()) else known.std(), rtol=1e-8)
    assert_allclose(ours.cdf(known.ppf(q)), known.cdf(known.ppf(q)), atol=posterior.error)
    assert_allclose(known.sf(ours.isf(q[1:])), q[1:], atol=1e-8)
    assert_allclose(ours.logpdf(known.ppf(q)), known.logpdf(known.ppf(q)), atol=1e-8)
    found = posterior.mode()
    assert (
        found is None
        if mode is None
        else found["x"] == pytest.approx(mode, abs=1e-6 * min(spread, 1 + abs(mode)))
    )


HIDDEN = {
    "a narrow mode far away": (lambda x: either(normal(x), normal(x, 1e4, 1e-3)), 5e3, 5e3, 1e4),
    "a spike on top": (
        lambda x: either(normal(x), normal(x, 0.7, 1e-3), 0.01),
        0.007,
        np.sqrt(0.99485101),
        0.7,
    ),
    "a thin, wide floor": (lambda x: either(normal(x), normal(x, 0, 1e9)), 0, 1e9 / np.sqrt(2), 0),
    "a speck that moves the variance": (
        lambda x: either(normal(x), normal(x, 1e6, 1e3), 1e-13),
        1e-7,
        np.sqrt(1.1000001),
        0,
    ),
    "a jump": (lambda x: np.where(x > 0.3, 0.3 - x, -INF), 1.3, 1, 0.3),
}


@pytest.mark.parametrize(("log_f", "mean", "sd", "mode"), HIDDEN.values(), ids=HIDDEN)
def test_mass_that_is_easy_to_miss_is_found(log_f, mean, sd, mode):
    posterior = solved(log_f, LINE)
    assert_normalised(posterior)
    marginal = posterior.marginals["x"]
    assert_allclose([marginal.mean(), marginal.std()], [mean, sd], atol=1e-7 * sd)
    assert posterior.mode()["x"] == pytest.approx(mode, abs=1e-6)


def test_a_hint_finds_a_mode_that_no_search_could():
    def log_f(x):
        return either(normal(x), np.where(abs(x - 123.456) < 1e-6, normal(x, 123.456, 1e-7), -INF))

    assert_normalised(solved(log_f, LINE, hints={"x": [3.0, 123.4560002]}))


def test_a_plateau_or_two_equal_peaks_have_no_mode():
    assert solved(lambda x: 0 * x, (2, 3)).mode() is None
    assert solved(lambda x: np.where(abs(x - 40) < 1, 0, -INF), LINE).mode() is None
    assert solved(lambda x: either(normal(x, -3), normal(x, 3)), LINE).mode() is None


CHAINS = {
    "strong correlation": [lambda: stats.norm(5, 100), lambda x: stats.norm(3 * x, 0.01)],
    "a funnel": [lambda: stats.norm(0, 3), lambda x: stats.norm(1, np.exp(x / 2))],
    "a curved ridge": [lambda: stats.norm(), lambda x: stats.norm(x**2, 0.2)],
    "three, with a ridge": [
        lambda: stats.norm(),
        lambda x: stats.norm(x),
        lambda x, y: stats.norm(x - y, 0.01),
    ],
    "three, with a scale": [
        lambda: stats.invgamma(5),
        lambda x: stats.norm(0, np.sqrt(x)),
        lambda x, y: stats.norm(y, np.sqrt(x)),
    ],
}


@pytest.mark.sweep
@pytest.mark.parametrize("links", CHAINS.values(), ids=CHAINS)
def test_scores_and_draws_follow_each_conditional(links):
    def conditionals(values):
        return [link(*values[:k]) for k, link in enumerate(links)]

    def log_f(*values):
        return sum(known.logpdf(value) for known, value in zip(conditionals(values), values, strict=True))

    posterior = solved(log_f, links[0]().support(), *[LINE] * (len(links) - 1), cost=1e5)
    assert_normalised(posterior)
    rng = np.random.default_rng(0)
    draws = posterior.net.sample(2_000, rng)
    values = list(draws.values())
    true = [ndtri(known.cdf(value)) for known, value in zip(conditionals(values), values, strict=True)]
    assert_allclose(np.hstack(list(posterior.net.to_normal(draws, rng).values())).T, true, atol=1e-4)
    assert stats.kstest(true, "norm", axis=1).pvalue.min() > 1e-4
    assert_allclose(posterior.net.logpdf(draws), log_f(*values) - posterior.log_mass, atol=1e-11)
    assert_allclose(
        posterior.net.conditionals["x"].logpdf(values[0], {}), links[0]().logpdf(values[0]), atol=1e-4
    )


def test_an_entry_that_was_sheared_has_its_own_marginal():
    y = solved(lambda x, y: gamma(x, 3) + normal(y, x, 0.2), POSITIVE, LINE, cost=1e5).marginals["y"]
    below = quad(lambda x: stats.gamma(3).pdf(x) * stats.norm(x, 0.2).cdf(2), 0, 5, points=[2])[0]
    density = quad(lambda x: stats.gamma(3).pdf(x) * stats.norm(x, 0.2).pdf(2), 0, 5, points=[2])[0]
    assert_allclose([y.cdf(2), y.pdf(2), y.ppf(below), y.var()], [below, density, 2, 3.04], rtol=1e-8)


@pytest.mark.sweep
@pytest.mark.parametrize(("a", "moments"), [(1.5, [2, INF, 0, 2]), (0.5, [INF, INF, NAN, INF])])
def test_a_moment_that_diverges_only_along_a_ridge(a, moments):
    """Given x, y is Gaussian. Alone it is a Student-t with 2a degrees of freedom."""
    posterior = solved(lambda x, y: inverse_gamma(x, a) + normal(y, 0, np.sqrt(x)), POSITIVE, LINE, cost=1e5)
    x, y = posterior.marginals.values()
    assert_allclose([x.mean(), x.var(), y.mean(), y.var()], moments, atol=1e-7)


def test_a_narrow_second_mode_among_three_variables():
    def log_f(x, y, z):
        return either(
            normal(x) + normal(y) + normal(z), normal(x, 30, 0.2) + normal(y, -12, 0.2) + normal(z, 7, 0.2)
        )

    posterior = solved(log_f, LINE, LINE, LINE)
    assert_normalised(posterior)
    assert posterior.marginals["y"].cdf(-6.5) == pytest.approx(0.5, abs=posterior.error)
    assert_allclose(list(posterior.mode().values()), [30, -12, 7], atol=1e-6)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(8))
def test_the_errors_of_random_mixtures_are_bounds(seed):
    """Up to three skewed or heavy-tailed peaks, in one or two variables, at any scale."""
    rng, size = np.random.default_rng(seed), 1 + seed % 2
    unit, count = 10 ** rng.uniform(-3, 4), rng.integers(1, 4)
    centres = unit * (rng.normal(0, 100, size) + rng.normal(0, 8, (count, size)))
    scales, shares = unit * np.exp(rng.normal(0, 0.7, (count, size))), rng.dirichlet(np.ones(count))
    df = rng.uniform(4, 30, count)

    def log_f(*values):
        z = (np.transpose(values)[:, None] - centres) / scales
        terms = student(z[..., 0], df) - np.log(scales).sum(axis=1) + np.log(shares)
        return np.logaddexp.reduce(terms + np.sum(z[..., 1:] - np.exp(z[..., 1:]), axis=2), axis=1)

    posterior = solved(log_f, *[LINE] * size, cost=5e4)
    assert_normalised(posterior)
    cut = centres[0, 0] + unit
    below = shares @ stats.t(df, centres[:, 0], scales[:, 0]).cdf(cut)
    assert abs(posterior.marginals["x"].cdf(cut) - below) <= posterior.error
    for f, true in ((lambda x: x - cut, shares @ (centres[:, 0] - cut)), (lambda x: x < cut, below)):
        value, error = posterior.expect(lambda given, f=f: f(given["x"]))
        assert abs(value - true) <= error


IMPROPER = {
    "flat": (lambda x: 0 * x, [LINE], "x goes to -inf"),
    "one-sided": (log_expit, [LINE], "x goes to inf"),
    "a pole of 1/x": (lambda x: -np.log(x) - x, [POSITIVE], "x goes to 0"),
    "a floor far below the peak": (
        lambda x: np.logaddexp(normal(np.log(x), 0, 0.1), -80) - np.log(x),
        [POSITIVE],
        "x goes to 0",
    ),
    "only a sum is known": (lambda x, y: normal(x + y), [LINE, LINE], "combination of x and y"),
    "only a difference is known": (lambda x, y: normal(x - y, 5, 1e-3), [LINE] * 2, "combination of x and y"),
    "a ridge in unlike units": (lambda x, y: normal(1e3 * x + y), [LINE] * 2, "combination of x and y"),
    "a ridge with heavy tails": (lambda x, y: student(x + y - 3, 4), [LINE] * 2, "combination of x and y"),
    "a ridge in two of three": (
        lambda x, y, z: normal(x, 1) + normal(y + 2 * z),
        [LINE] * 3,
        "combination of y and z",
    ),
    "every slice is proper": (
        lambda x, y: np.log(x) / 2 - np.log1p(x**2) - (y / x) ** 2,
        [POSITIVE, LINE],
        "goes to",
    ),
}


@pytest.mark.parametrize(("log_f", "ends", "words"), IMPROPER.values(), ids=IMPROPER)
def test_an_improper_posterior_is_refused_as_such(log_f, ends, words):
    with pytest.raises(ImproperPosterior, match=f"improper.*{words}"):
        solved(log_f, *ends, cost=1e5)


@pytest.mark.parametrize("length", [1e3, 1e6])
def test_a_long_ridge_that_ends_is_integrated(length):
    assert_normalised(solved(lambda x, y: normal(x + y, 5) + normal(y, 0, length), LINE, LINE, cost=1e5))


REFUSED = {
    "NaN in the bulk": (lambda x: np.where(x < 3, normal(x), NAN), [LINE], "cannot be computed near x = 3"),
    "no mass anywhere": (lambda x: 0 * x - INF, [LINE], "x is zero"),
    "noise": (lambda x: normal(x) + 1e-3 * np.sin(1e9 * x), [LINE], "too rough.*limit is 1e-06"),
    "a jump askew": (
        lambda x, y: np.where(x < y, normal(x) + normal(y), -INF),
        [LINE, LINE],
        "x, y does not converge",
    ),
    "only a product is known": (lambda x, y: normal(x * y, 1, 0.1), [POSITIVE, POSITIVE], "improper"),
}


@pytest.mark.sweep
@pytest.mark.parametrize(("log_f", "ends", "words"), REFUSED.values(), ids=REFUSED)
def test_what_does_not_converge_is_refused(log_f, ends, words):
    with pytest.raises(ValueError, match=words):
        solved(log_f, *ends, cost=1e7)


def test_a_costly_density_is_evaluated_sparingly():
    counts = []

    def log_f(x):
        counts.append(len(x))
        return gamma(x, 500)

    assert_normalised(solved(log_f, POSITIVE, cost=1e9), 1e-9)
    assert sum(counts) < 500


def test_only_long_work_shows_progress_and_a_log_hears_of_it_once(capsys, monkeypatch):
    monkeypatch.setattr(progress.Progress, "_logged", set())
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    for delay, said in ((np.inf, ""), (-1.0, "integrating over x"), (-1.0, "")):
        monkeypatch.setattr(progress, "_FIRST_REPORT", delay)
        solved(normal, LINE)
        shown = capsys.readouterr()
        assert (shown.out, shown.err.partition(":")[0]) == ("", said)
