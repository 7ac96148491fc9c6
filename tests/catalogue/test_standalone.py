"""The problems of no family, against what is known of them from elsewhere."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import conjucheck as cc


def test_neals_funnel_has_the_moments_of_a_lognormal_scale():
    exact = cc.problem("neals_funnel").exact()
    assert_allclose(exact.marginal("v").cdf([-5, 0, 7.5]), stats.norm(0, 3).cdf([-5, 0, 7.5]), atol=1e-8)
    assert_allclose(exact.marginal("x").var(), np.full(9, np.exp(4.5)), rtol=1e-6)


def test_the_banana_has_the_moments_of_a_chi_square():
    y = cc.problem("banana").exact().marginal("y")
    assert (y.mean(), y.var()) == pytest.approx((0, 1 + 2 * 0.03**2 * 10**4), abs=1e-6)


def test_the_four_modes_have_the_masses_that_quadrature_gives():
    problem = cc.problem("four_modes")
    y, offsets, sigma, weights, scale = problem.inputs.values()
    x = np.linspace(-25, 25, 5001)[:, None, None]
    densities = stats.norm.pdf(x, 0, scale) * stats.norm.pdf(y, x + offsets, np.c_[sigma])
    integrals, moments = (integrate.trapezoid(each, dx=0.01, axis=0) for each in (densities, x * densities))
    masses, exact = weights * integrals.prod(axis=1), problem.exact()
    assert exact.log_evidence == pytest.approx(np.log(masses.sum()), abs=1e-9)
    assert_allclose(exact.marginal("x").mean(), masses @ (moments / integrals) / masses.sum(), atol=1e-9)


def test_draws_that_give_the_four_modes_equal_shares_fail():
    exact, rng = cc.problem("four_modes").exact(), np.random.default_rng(0)
    shares, means, sds = exact.parameters.values()

    def draws(chances):
        modes = rng.choice(4, (4, 1000), p=chances)
        return {"x": rng.normal(means[modes], sds[modes, None])}

    assert cc.check_draws(draws(shares), exact)
    assert cc.check_draws(draws(np.full(4, 0.25)), exact).verdict == "fail"


@pytest.mark.slow
def test_the_glmm_agrees_with_a_grid():
    problem = cc.problem("surgical")
    deaths, operations, scale = problem.inputs.values()
    # Midpoints in sigma, as the integrand is even in it.
    sigma, mu, z = np.arange(0.02, 4, 0.04), np.arange(-6, 1, 0.04), np.arange(-7, 7, 0.04)
    theta = mu[:, None] + sigma[:, None, None] * z
    weights = np.outer(stats.halfnorm.pdf(sigma), stats.norm.pdf(mu, 0, scale)) * 0.04**2
    logs = special.log_expit(theta), special.log_expit(-theta)
    for y, n in zip(deaths[::-1], operations[::-1], strict=True):
        group = special.comb(n, y) * np.exp(y * logs[0] + (n - y) * logs[1]) * stats.norm.pdf(z) * 0.04
        others, weights = weights, weights * group.sum(axis=2)
    exact, evidence = problem.exact(), weights.sum()
    assert exact.log_evidence == pytest.approx(np.log(evidence), abs=1e-6)
    assert exact.marginal("sigma").var() + exact.marginal("sigma").mean() ** 2 == pytest.approx(
        sigma**2 @ weights.sum(axis=1) / evidence, abs=1e-6
    )
    first, shares = exact.marginal("theta[0]"), others[..., None] * group / evidence
    assert first.mean() == pytest.approx(np.sum(shares * theta), abs=1e-6)
    assert first.var() == pytest.approx(np.sum(shares * (theta - first.mean()) ** 2), abs=1e-6)
    assert first.cdf(-3.501) == pytest.approx(shares[theta < -3.501].sum(), abs=1e-3)


def test_a_problem_of_no_family_is_not_taken_for_one():
    with pytest.raises(ValueError, match="banana is a problem, not a family"):
        cc.compare("banana")
