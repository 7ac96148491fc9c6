import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import tanhsinh

from conjucheck_analytic.distributions.circular import VonMises, VonMisesSum
from conjucheck_analytic.distributions.continuous import Beta, Gamma, Normal, StudentT
from conjucheck_analytic.distributions.counts import (
    BetaBinomial,
    BetaNegativeBinomial,
    Categorical,
    NegativeBinomial,
)
from conjucheck_analytic.distributions.gaussian import MultivariateNormal, MultivariateT
from conjucheck_analytic.distributions.heavy_tailed import (
    BetaPrime,
    Burr,
    Exponentiated,
    Pareto,
    UniformBelowPareto,
)
from conjucheck_analytic.distributions.multivariate import DirichletMultinomial
from conjucheck_analytic.distributions.wishart_entries import VarianceGamma, inverse_wishart_entries
from tests.analytic import oracle
from tests.analytic.oracle import mp

LEVELS = np.array([1e-6, 0.013, 0.31, 0.52, 0.93, 1 - 1e-6])
IN_SCIPY = [
    (Beta(2.5, 0.7), stats.beta(2.5, 0.7)),
    (Gamma(3.5, 2.0), stats.gamma(3.5, scale=0.5)),
    (Normal(1.0, 2.0), stats.norm(1, 2)),
    (StudentT(1.0, 2.0, 4.5), stats.t(4.5, 1, 2)),
    (Burr(3.5, 2.0), stats.lomax(3.5, scale=2)),
    (Burr(3.5, 8.0, 3.0), stats.burr12(3, 3.5, scale=2)),
    (BetaPrime(2.5, 4.5, 3.0), stats.betaprime(2.5, 4.5, scale=3)),
    (Pareto(2.0, 3.5), stats.pareto(3.5, scale=2)),
    (Categorical(np.array([3.0, 1.0])), stats.bernoulli(0.25)),
    (NegativeBinomial(2.5, 3.0), stats.nbinom(2.5, 0.25)),
    (BetaBinomial(30, 2.5, 0.7), stats.betabinom(30, 2.5, 0.7)),
    (BetaNegativeBinomial(3.0, 6.5, 2.5), stats.betanbinom(3, 6.5, 2.5)),
]
NOT_IN_SCIPY = [
    UniformBelowPareto(2.0, 5.5),
    VonMises(3.0, 2.5),
    VonMises(-1.0, 0.0),
    VonMises(1.0, 1e6),
    VonMisesSum(3.0, 4.0, 2.5),
    VonMisesSum(0.5, 1e5, 30.0),
    VarianceGamma(1.5, 0.6, 0.8),
    VarianceGamma(7.0, -0.999, 0.04),
    VarianceGamma(59.0, 0.1, 2.0),
    VarianceGamma(1e6, 0.6, 0.8),
    inverse_wishart_entries(np.array([[2, 1.2], [1.2, 2]]), 14.0).entry((0, 1)),
]
EVERY = [
    *(ours for ours, _ in IN_SCIPY),
    *NOT_IN_SCIPY,
    Exponentiated(StudentT(0.5, 1.0, 9.0), 2.0),
    Exponentiated(Burr(9.0, 4.0), 2.0),
]


@pytest.mark.parametrize(("ours", "theirs"), IN_SCIPY, ids=[repr(ours) for ours, _ in IN_SCIPY])
def test_agrees_with_scipy_where_scipy_is_accurate(ours, theirs):
    x = np.append(theirs.ppf(LEVELS), [-1, 0, 0.5, 1, 2])
    density = "logpmf" if ours.discrete else "logpdf"
    for method in (density, "cdf", "sf"):
        assert_allclose(getattr(ours, method)(x), getattr(theirs, method)(x), 1e-9, 1e-14, err_msg=method)
    for method in ("ppf", "isf"):
        assert_allclose(getattr(ours, method)(LEVELS), getattr(theirs, method)(LEVELS), 1e-8, err_msg=method)
    for method in ("mean", "var", "std", "median", "support"):
        assert_allclose(getattr(ours, method)(), getattr(theirs, method)(), 1e-12, err_msg=method)
    assert_allclose(ours.interval(0.9), theirs.interval(0.9), 1e-10)


@pytest.mark.parametrize("distribution", NOT_IN_SCIPY, ids=repr)
def test_tails_and_moments_are_integrals_of_the_density(distribution):
    low, high = distribution.support()
    quantiles = distribution.ppf(LEVELS)
    kinks = [point for point in (0.0, 2.0) if quantiles[0] < point < quantiles[-1]]
    edges = np.unique([low, *quantiles, *kinks, high])

    def pieces(weight):
        return tanhsinh(lambda x: weight(x) * distribution.pdf(x), edges[:-1], edges[1:], minlevel=6).integral

    below = np.cumsum(pieces(np.ones_like))
    assert_allclose(below[-1], 1, 1e-9)
    assert_allclose(below[np.searchsorted(edges, quantiles) - 1], LEVELS, 1e-8)
    assert_allclose(distribution.sf(distribution.isf(LEVELS)), LEVELS, 1e-8)
    mean = distribution.mean()
    assert abs(pieces(lambda x: x - mean).sum()) < 1e-8 * distribution.std()
    assert_allclose(pieces(lambda x: (x - mean) ** 2).sum(), distribution.var(), 1e-8)


@pytest.mark.parametrize("distribution", EVERY, ids=repr)
def test_draws_follow_the_distribution(distribution):
    rng = np.random.default_rng(0)
    scores = distribution.to_normal(distribution.rvs(20_000, rng), rng)
    assert stats.kstest(scores[:, 0], "norm").pvalue > 1e-4


@pytest.mark.parametrize("distribution", EVERY, ids=repr)
def test_nan_and_infinity(distribution):
    assert np.isnan([distribution.logpdf(np.nan), distribution.cdf(np.nan), distribution.ppf(1.5)]).all()
    assert list(distribution.cdf([-np.inf, np.inf])) == [0, 1]
    assert list(distribution.logpdf([-np.inf, np.inf])) == [-np.inf, -np.inf]
    assert np.isnan(distribution.to_normal([np.nan, np.inf], np.random.default_rng(0))).all()


def by_quadrature(log_density, x, step):
    """The tail beyond x, for a density that falls by about e in each `step`."""
    x = mp.mpf(x)
    with mp.workdps(40):
        peak = log_density(x)
        return abs(
            mp.quad(lambda t: mp.exp(log_density(t) - peak), [x, x + 5 * step, x + 40 * step])
        ) * mp.exp(peak)


@pytest.mark.sweep
@pytest.mark.parametrize("a", [5e4, 1e8, 1e12])
@pytest.mark.parametrize("z", [-20, -6, -3, 3, 6])
def test_tails_at_large_shapes(a, z):
    shape = mp.mpf(a)
    for ours, density in (
        (Gamma(a, 1.0), lambda t: oracle.gamma(t, shape, 1)),
        (Beta(a, 3 * a), lambda t: oracle.beta(t, shape, 3 * shape)),
    ):
        x = ours.mean() + z * ours.std()
        tail = ours.sf(x) if z > 0 else ours.cdf(x)
        assert_allclose(tail, float(by_quadrature(density, x, ours.std() / z)), 1e-8)


def test_beta_binomial_tails_with_very_many_trials():
    # With a = 2 and b = 1, P(K ≤ k) = (k + 1)(k + 2) / ((n + 1)(n + 2)).
    n, k = 10**12, np.array([0, 7, 5000, 1e6, 123456789012, 1e12 - 9000, 1e12 - 1])
    ours = BetaBinomial(n, 2.0, 1.0)
    assert_allclose(ours.cdf(k), (k + 1) * (k + 2) / ((n + 1.0) * (n + 2)), 1e-10)
    assert_allclose(ours.sf(k), (n - k) * (n + k + 3) / ((n + 1.0) * (n + 2)), 1e-10)
    assert_allclose(ours.ppf([0.25, 0.81]), [0.5e12, 0.9e12], 1e-10)


def test_a_narrow_beta_binomial_is_a_binomial():
    ours, limit = BetaBinomial(10**7, 1e22, 3e22), stats.binom(10**7, 0.25)
    k = limit.ppf([1e-12, 1e-4, 0.3, 0.99])
    assert_allclose(ours.cdf(k), limit.cdf(k), 1e-9)


@pytest.mark.parametrize("a", [1e-6, 0.3, 4.0])
def test_beta_geometric_tail_has_its_closed_form(a):
    counts, b = [0, 10, 5000, 1e7, 1e13, 1e20, 1e60], mp.mpf(2.5)
    right = [float(mp.beta(a, b + k + 1) / mp.beta(a, b)) for k in counts]
    assert_allclose(BetaNegativeBinomial(1.0, a, 2.5).sf(counts), right, 1e-10)


def test_student_tail_beyond_the_square_of_a_float():
    df, x = mp.mpf(0.002), mp.mpf(1e250)
    right = mp.betainc(df / 2, 0.5, 0, df / (df + x**2), regularized=True) / 2
    ours = StudentT(0.0, 1.0, 0.002)
    assert_allclose(ours.sf(1e250), float(right), 1e-10)
    assert_allclose(ours.isf(float(right)), 1e250, 1e-8)


@pytest.mark.parametrize("df", [1.2, 6.0, 70.0, 400.0])
def test_variance_gamma_density_is_the_bessel_formula(df):
    ours, order, rho = VarianceGamma(df, 0.6, 0.8), (mp.mpf(df) - 1) / 2, mp.mpf(0.6)
    for x in ours.ppf([0.001, 0.4, 0.99]):
        y = mp.mpf(x) / (1 - rho**2)
        density = abs(x) ** order * mp.besselk(order, abs(y)) * mp.exp(rho * y)
        density /= mp.gamma(df / 2) * mp.sqrt(2 ** (2 * order) * mp.pi * (1 - rho**2))
        assert_allclose(ours.pdf(x), float(density), 1e-10)


def test_array_parameters_work_entry_by_entry():
    ours = Gamma(np.array([1.0, 2, 3]), 2.0)
    assert_allclose(ours.ppf([[0.1], [0.9]]), stats.gamma([1, 2, 3], scale=0.5).ppf([[0.1], [0.9]]))
    assert [ours.rvs(size).shape for size in (None, 5, (5, 3))] == [(3,), (5, 3), (5, 3)]


def test_multivariate_distributions_agree_with_scipy():
    loc, cov, alpha = np.array([1.0, -2]), np.array([[2, 0.5], [0.5, 1]]), np.array([1.5, 4])
    core = MultivariateNormal(loc, np.linalg.cholesky(np.linalg.inv(cov)).T)
    counts = stats.dirichlet_multinomial(alpha, 7)
    for ours, log_density, mean, covariance in (
        (core, stats.multivariate_normal(loc, cov).logpdf, loc, cov),
        (MultivariateT(core, 5.0), stats.multivariate_t(loc, cov, 5).logpdf, loc, cov * 5 / 3),
        (DirichletMultinomial(7, alpha), counts.logpmf, counts.mean(), counts.cov()),
    ):
        draws = ours.rvs(5, random_state=0)
        assert_allclose(ours.logpdf(draws), log_density(draws), 1e-12)
        assert_allclose(ours.mean(), mean, 1e-12)
        assert_allclose(ours.cov(), covariance, 1e-12)
        assert_allclose(ours.var(), np.diag(covariance), 1e-12)
        with pytest.raises(ValueError, match="x must have 2 entries"):
            ours.logpdf([1, 2, 4])
