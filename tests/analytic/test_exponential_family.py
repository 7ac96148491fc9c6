from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import quad

import conjucheck as cc
from conjucheck_models.exponential_family import draw_eta, draw_observations

POISSON = cc.ExponentialFamily(
    log_h=lambda x, math: -math.gammaln(x + 1),
    u=lambda x, math: x,
    log_g=lambda eta, math: -math.exp(eta),
    x_range=(0, np.inf),
    discrete=True,
)
GAUSSIAN = cc.ExponentialFamily(
    log_h=lambda x, math: -np.log(2 * np.pi) / 2,
    u=lambda x, math: [x, x**2],
    log_g=lambda eta, math: math.log(-2 * eta[1]) / 2 + eta[0] ** 2 / (4 * eta[1]),
    eta_range=[(-np.inf, np.inf), (-np.inf, 0)],
)
GAMMA = cc.ExponentialFamily(
    log_h=lambda x, math: -math.log(x),
    u=lambda x, math: [math.log(x), -x],
    log_g=lambda eta, math: eta[0] * math.log(eta[1]) - math.gammaln(eta[0]),
    x_range=(0, np.inf),
    eta_range=[(0, np.inf), (0, np.inf)],
)
POWER = cc.ExponentialFamily(
    log_h=lambda x, math: -math.log(x),
    u=lambda x, math: math.log(x),
    log_g=lambda eta, math: math.log(eta),
    x_range=(0, 1),
    eta_range=(0, np.inf),
)


def test_a_family_that_is_not_shipped_gets_its_update_its_twin_and_a_pass():
    maxwell = cc.ExponentialFamily(
        log_h=lambda x, math: 2 * math.log(x) + np.log(4 / np.sqrt(np.pi)),
        u=lambda x, math: x**2,
        log_g=lambda eta, math: 1.5 * math.log(-eta),
        x_range=(0, np.inf),
        eta_range=(-np.inf, 0),
    )
    speeds, inputs = [1.0, 2.0, 0.5, 1.5], dict(family=maxwell, theta=2, nu=1)

    exact = cc.analytic.exponential_family(speeds, **inputs)
    assert exact.parameters == {"theta": 9.5, "nu": 5}
    assert_allclose(exact.marginal("eta").cdf(-1), stats.gamma(8.5, scale=1 / 9.5).sf(1), rtol=1e-11)
    assert_allclose(exact.mode["eta"], -7.5 / 9.5, rtol=1e-8)

    assert cc.verify(cc.models.exponential_family(speeds, **inputs), exact).verdict == "pass"
    result = cc.compare("exponential_family", speeds, **inputs, seed=0)
    assert result.verdict == "pass", result.message


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("family", "name", "x", "theta", "nu"),
    [
        (POISSON, "natural_poisson", [3, 0, 1], 2.5, 1.5),
        (POISSON, "natural_poisson", [0], 0.01, 0.01),
        (POISSON, "natural_poisson", [210, 190] * 500, 0, 0),
        (GAUSSIAN, "natural_gaussian", [0.3, 2.0, -1.1], [3, 8.5], 2),
        (GAUSSIAN, "natural_gaussian", [18.1, 17.2, 19.0, 18.4], [0.18, 3.25], 0.01),
        (GAUSSIAN, "natural_gaussian", [100.1, 99.2, 101.0, 100.4], [0, 0], 0),
    ],
)
def test_quadrature_matches_the_closed_forms(family, name, x, theta, nu):
    ours = cc.analytic.exponential_family(x, family=family, theta=theta, nu=nu)
    known = getattr(cc.analytic, name)(x, theta=theta, nu=nu)
    draws, rng = known.sample(1_000, seed=0), np.random.default_rng(0)
    assert ours.log_evidence == pytest.approx(known.log_evidence, abs=1e-9)
    assert ours.log_evidence == pytest.approx(known.log_evidence, abs=ours.error)
    assert_allclose(ours.logpdf(draws), known.logpdf(draws), atol=1e-9)
    assert_allclose(ours.summary(), known.summary(), rtol=1e-8)
    assert_allclose(ours.mode["eta"], known.mode["eta"], rtol=1e-6)
    assert_allclose(ours.predictive().pdf(x[:2]), known.predictive().pdf(x[:2]), rtol=1e-8)
    assert stats.kstest(ours.net.to_normal(draws, rng)["eta"], "norm").pvalue.min() > 1e-4
    # The closed form's first score is that of the same conditional, and its second that of the same marginal.
    assert_allclose(ours.net.to_normal(draws, rng)["eta"], known.net.to_normal(draws, rng)["eta"], atol=1e-5)
    assert stats.kstest(known.net.to_normal(ours.sample(5_000, 0), rng)["eta"], "norm").pvalue.min() > 1e-4


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("family", "name", "theta"), [(POISSON, "natural_poisson", 3), (GAUSSIAN, "natural_gaussian", [3, 8.5])]
)
def test_the_predictive_and_the_twins_draws_need_only_h_g_and_u(family, name, theta):
    known, rng = getattr(cc.analytic, name)([], theta=theta, nu=2), np.random.default_rng(0)
    ours, theirs = (
        cc.analytic.exponential_family([], family=family, theta=theta, nu=2).predictive(),
        known.predictive(),
    )
    assert_allclose(
        [ours.cdf(1), ours.std(), ours.ppf(0.9)], [theirs.cdf(1), theirs.std(), theirs.ppf(0.9)], rtol=1e-8
    )
    eta = draw_eta(family, np.atleast_1d(theta), 2, 10_000, rng)
    assert cc.check_draws({"eta": np.squeeze(eta.reshape(4, 2_500, -1))}, known).verdict == "pass"
    assert (
        stats.kstest(theirs.to_normal(draw_observations(family, eta, rng), rng)[:, 0], "norm").pvalue > 1e-4
    )


def test_two_parameters_with_no_closed_form_verify():
    x, inputs = [0.8, 2.2, 1.4, 3.9], dict(family=GAMMA, theta=[0, -3], nu=2)
    exact = cc.analytic.exponential_family(x, **inputs)
    result = cc.verify(cc.models.exponential_family(x, **inputs), exact)
    assert result.verdict == "pass", result.message
    assert_allclose(result.log_evidence, exact.log_evidence, rtol=1e-10)


def test_a_bounded_x_and_two_batches():
    first = cc.analytic.exponential_family([0.9, 0.6], family=POWER, theta=-1, nu=1)
    second = cc.analytic.exponential_family([0.7], family=POWER, **first.parameters)
    eta = stats.gamma(4, scale=1 / (1 - np.log(0.54)))
    assert_allclose(second.log_evidence, np.log(quad(lambda e: eta.pdf(e) * e * 0.7 ** (e - 1), 0, 60)[0]))
    assert_allclose(first.predictive().cdf(0.7), quad(lambda e: eta.pdf(e) * 0.7**e, 0, 60)[0])


def test_a_density_that_rises_to_the_end_of_its_range_has_no_mode():
    cut = replace(POISSON, eta_range=(-np.inf, 0))
    assert cc.analytic.exponential_family([5, 6], family=cut, theta=1, nu=1).mode is None


@pytest.mark.sweep
@pytest.mark.parametrize("side", ["analytic", "models"])
@pytest.mark.parametrize(
    ("family", "x", "theta", "words"),
    [
        (replace(POWER, log_g=lambda eta, math: math.log(2 * eta)), [0.5], -1, "has mass 2 over x_range"),
        (replace(POWER, x_range=(0, np.inf)), [0.5], -1, "does not normalise"),
        (replace(POISSON, log_h=lambda x, math: 0 * x), [3], 1, "whole numbers|does not normalise"),
        (replace(POISSON, x_range=(0, 6)), [1], 1, "does not normalise"),
        (replace(GAUSSIAN, log_h=lambda x, math: 0.0), [1, 2], [0, 1], "has mass 2.5066"),
        (POWER, [0.5], 3, "improper"),
        (POISSON, [0], 0, "improper"),
        (GAUSSIAN, [1], [1, 1], "improper"),
        (POWER, [0.5, 1.5], -1, r"x\[1\] is 1.5"),
        (POWER, [0.0], -1, "where h is positive"),
        (POISSON, [0.5], 1, "whole numbers"),
        (GAUSSIAN, [1], 1, "theta must be 2 numbers"),
        (replace(GAUSSIAN, u=lambda x, math: x), [1, 2], [0, 1], "one statistic for each"),
        ("poisson", [1], 1, "family must be"),
    ],
)
def test_what_is_not_a_family_or_has_no_posterior_is_refused(side, family, x, theta, words):
    with pytest.raises(ValueError, match=words):
        getattr(cc, side).exponential_family(x, family=family, theta=theta, nu=1)


def test_a_range_must_run_upwards():
    with pytest.raises(ValueError, match="eta_range must be a pair"):
        replace(POWER, eta_range=(1, 0))
