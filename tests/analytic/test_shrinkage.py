"""The Laplace, Lᵖ and horseshoe means, against mpmath."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import conjucheck as cc

X = [0.9, -0.4, 2.1]
SIGMA = 1.3


def horseshoe_density(mu):
    """Meijer's G function, where the product uses the exponential integral."""
    u = (mu / 0.4) ** 2 / 2
    return mp.hyperu(1, 1, u) / (0.4 * mp.sqrt(2 * mp.pi**3))


def lp_density(p):
    return lambda mu: p * mp.exp(-(abs(mu / 0.4) ** p)) / (0.8 * mp.gamma(1 / p))


PRIORS = {
    "laplace": ("laplace_mean", {"scale": 0.4}, lp_density(1)),
    "lp_half": ("lp_mean", {"scale": 0.4, "p": 0.5}, lp_density(0.5)),
    "lp_three": ("lp_mean", {"scale": 0.4, "p": 3}, lp_density(3)),
    "horseshoe": ("horseshoe_mean", {"tau": 0.4}, horseshoe_density),
}


@pytest.mark.sweep
@pytest.mark.parametrize(("family", "prior", "density"), PRIORS.values(), ids=PRIORS)
def test_every_member_agrees_with_mpmath(family, prior, density):
    exact = getattr(cc.analytic, family)(X, sigma=SIGMA, **prior)
    joint = mp.memoize(lambda mu: density(mu) * mp.fprod(mp.npdf(x, mu, SIGMA) for x in X))

    def integral(f, points=(-8, 0, 0.5, 2, 9)):
        return float(mp.quad(lambda mu: joint(mu) * f(mu), points, maxdegree=5))

    evidence, mu, new = integral(lambda mu: 1), exact.marginal("mu"), exact.predictive()
    mean = integral(lambda mu: mu) / evidence
    variance = integral(lambda mu: (mu - mean) ** 2) / evidence
    assert exact.error < 1e-9
    assert_allclose(exact.log_evidence, np.log(evidence), atol=1e-10, rtol=0)
    assert_allclose([mu.mean(), mu.var()], [mean, variance], rtol=1e-10)
    assert_allclose(mu.pdf(0.3), float(joint(mp.mpf(0.3))) / evidence, rtol=1e-10)
    assert_allclose(mu.cdf(0.5), integral(lambda mu: 1, (-8, 0, 0.5)) / evidence, rtol=1e-10)
    assert_allclose(mu.cdf(mu.ppf([1e-12, 0.3])), [1e-12, 0.3], rtol=1e-9)
    assert_allclose(mu.sf(mu.isf([1e-12, 0.3])), [1e-12, 0.3], rtol=1e-9)
    assert_allclose(new.pdf(2.0), integral(lambda mu: mp.npdf(2, mu, SIGMA)) / evidence, rtol=1e-10)
    assert_allclose(new.cdf(2.0), integral(lambda mu: mp.ncdf(2, mu, SIGMA)) / evidence, rtol=1e-10)
    assert_allclose([new.mean(), new.var()], [mean, variance + SIGMA**2], rtol=1e-10)


@pytest.mark.parametrize("x", [[], [0.1], X, [40.0] * 5, [1e3, 1e3 + 1]])
@pytest.mark.parametrize("scale", [1e-3, 0.4, 1e3])
def test_lp_is_laplace_at_one_and_normal_at_two(x, scale):
    others = {
        1: cc.analytic.laplace_mean(x, sigma=SIGMA, scale=scale),
        2: cc.analytic.normal_mean(x, sigma=SIGMA, m=0, precision=2 / scale**2),
    }
    for p, other in others.items():
        exact = cc.analytic.lp_mean(x, sigma=SIGMA, scale=scale, p=p)
        ours, theirs = exact.marginal("mu"), other.marginal("mu")
        q, close = [1e-6, 0.4, 0.99], 1e-7 * theirs.std()
        assert_allclose(ours.ppf(q), theirs.ppf(q), atol=close, rtol=1e-14)
        assert_allclose([ours.mean(), ours.std()], [theirs.mean(), theirs.std()], atol=close, rtol=1e-14)
        assert_allclose(exact.mode["mu"], other.mode["mu"], atol=close, rtol=1e-14)
        assert_allclose(exact.log_evidence, other.log_evidence, atol=1e-9, rtol=1e-13)
        y = theirs.mean() + np.array([0.5, -60]) * SIGMA
        assert_allclose(exact.predictive().logpdf(y), other.predictive().logpdf(y), rtol=1e-8)


@pytest.mark.parametrize("mean", [0.5, 1.4, 1.6, -4.0])
def test_the_mode_below_p_one_is_the_higher_of_two_peaks(mean):
    grid = np.linspace(-5, 5, 100_001)
    best = grid[np.argmax(-((grid - mean) ** 2) / 2 - np.sqrt(np.abs(grid)))]
    assert_allclose(cc.analytic.lp_mean([mean], sigma=1, scale=1, p=0.5).mode["mu"], best, atol=1e-4)


@pytest.mark.parametrize(("x", "scale"), [([], 2), ([0.3], 1), ([0.3], 1e-4), ([-50], 0.1)])
def test_laplace_draws_follow_the_posterior(x, scale):
    mu = cc.analytic.laplace_mean(x, sigma=1, scale=scale).marginal("mu")
    assert stats.kstest(mu.rvs(20_000, random_state=1), mu.cdf).pvalue > 1e-4


def test_a_density_that_rounding_has_roughened_is_refused():
    with pytest.raises(ValueError, match="quadrature cannot reach"):
        cc.analytic.lp_mean([1e6], sigma=1, scale=1e-3, p=2)


def test_with_no_data_the_prior_comes_back():
    laplace = cc.analytic.laplace_mean([], sigma=1, scale=2)
    assert_allclose(laplace.marginal("mu").cdf([-3, 1]), stats.laplace(0, 2).cdf([-3, 1]), rtol=1e-13)
    horseshoe = cc.analytic.horseshoe_mean([], sigma=1, tau=2)
    assert_allclose(horseshoe.marginal("local").cdf([0.1, 50]), stats.halfcauchy.cdf([0.1, 50]), rtol=1e-10)
    assert np.isnan(horseshoe.marginal("mu").mean())
    assert horseshoe.marginal("mu").std() == horseshoe.predictive().std() == np.inf
    assert horseshoe.mode is None
    assert_allclose([laplace.log_evidence, horseshoe.log_evidence], 0, atol=1e-12)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("family", "x", "prior"),
    [
        ("horseshoe_mean", [8.0], {"tau": 1e-13}),
        ("horseshoe_mean", [1e6], {"tau": 1e-3}),
        ("horseshoe_mean", [0.0], {"tau": 1e6}),
        ("lp_mean", [6.0], {"scale": 1e-10, "p": 0.11}),
        ("lp_mean", [30.0], {"scale": 1, "p": 200}),
        ("laplace_mean", [1e9], {"scale": 1}),
    ],
)
def test_extreme_cases_verify(family, x, prior):
    exact = getattr(cc.analytic, family)(x, sigma=1, **prior)
    result = cc.verify(getattr(cc.models, family)(x, sigma=1, **prior), exact)
    assert result.verdict == "pass", result.message
    assert_allclose(result.log_evidence, exact.log_evidence, rtol=1e-9)
    assert_allclose(exact.predictive().var(), exact.marginal("mu").var() + 1, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("x", "tau"), [(3.0, 0.1), (100.0, 1)], ids=["two peaks", "large effect"])
def test_nuts_gets_through_both_of_the_horseshoes_funnels(x, tau):
    result = cc.compare("horseshoe_mean", [x], sigma=1, tau=tau, seed=0)
    assert result.verdict == "pass", result.message
    assert result.details["divergences"] == 0
