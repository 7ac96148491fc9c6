"""Models whose mass hides from a search. The right values come from grids in NumPy, or from SciPy."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import conjucheck as cc

_rng = np.random.default_rng(1)
TIMES = np.sort(_rng.uniform(0, 1000, 60))
WAVE = np.sin(2 * np.pi * TIMES / _rng.uniform(1.5, 6)) + 0.5 * _rng.normal(size=60)
PERIODS = np.linspace(2.72, 2.745, 4001)
"""All other periods have under 1e-15 of the mass."""
ROWS = np.array([0.3, 1.9, 1.2, 2.4, 0.8])
EXCLUSIONS = {
    "abs": lambda u: pt.abs(u - 2) < 0.03,
    "two comparisons": lambda u: (u > 1.97) & (u < 2.03),
    "square": lambda u: (u - 2) ** 2 < 0.03**2,
}


def log_integral(logs, x):
    return logsumexp(logs, axis=-1) + np.log(np.ptp(x) / (len(x) - 1))


def test_a_period_among_hundreds_of_others():
    with pm.Model() as model:
        pm.Normal("y", pt.sin(2 * np.pi * TIMES / pm.Uniform("P", 1, 100)), 0.5, observed=WAVE)
    logs = stats.norm.logpdf(WAVE, np.sin(2 * np.pi * TIMES / PERIODS[:, None]), 0.5).sum(axis=1) - np.log(99)
    exact = cc.derive(model)
    assert abs(exact.log_evidence - log_integral(logs, PERIODS)) < exact.error + 1e-12 < 1e-10
    assert exact.marginal("P").mean() == pytest.approx(softmax(logs) @ PERIODS, abs=1e-9)
    assert "ruled out by interval bounds" in exact.formula


@pytest.mark.parametrize("waves", [pytest.param(1, marks=pytest.mark.slow), 3])
def test_a_period_behind_amplitudes_that_are_integrated_out(waves):
    def design(P, math):
        phase = 2 * np.pi * TIMES / P
        return math.stack([math.sin(phase), math.cos(phase), TIMES / 1e3][:waves], axis=1)

    with pm.Model() as model:
        pm.Normal("y", design(pm.Uniform("P", 1, 100), pt) @ pm.Normal("A", shape=waves), 0.5, observed=WAVE)
    grid = PERIODS[::5]
    covariances = (X @ X.T + 0.25 * np.eye(60) for X in (design(P, np) for P in grid))
    logs = [stats.multivariate_normal.logpdf(WAVE, cov=each) - np.log(99) for each in covariances]
    exact = cc.derive(model)
    assert abs(exact.log_evidence - log_integral(logs, grid)) < exact.error + 1e-12
    assert ("interval bounds" if waves == 1 else "a scan of P from 1 to 100") in exact.formula


def test_more_turns_than_can_be_scanned_are_refused():
    with pm.Model() as model:
        phase = 1e4 * TIMES * pm.Uniform("f", 0, 1)
        pm.Normal("y", pt.sin(phase) * pm.Normal("A", shape=3).sum(), 0.5, observed=WAVE)
    with pytest.raises(ValueError, match="f passes through a periodic function"):
        cc.derive(model)


@pytest.mark.sweep
@pytest.mark.parametrize("has_bounds", [True, False])
@pytest.mark.parametrize("y", [[5000.0], pytest.param([5000.0, 700.0], marks=pytest.mark.slow)])
def test_a_mode_for_each_hypothesis(y, has_bounds):
    y, units = np.array(y), np.array([1, 2.54, 30.48, 91.44, 0.1])
    with pm.Model() as model:
        z, u = pm.Categorical("z", np.full(5, 0.2)), pm.LogNormal("u", 5, 3, shape=len(y))
        if not has_bounds:
            pm.Potential("no interval form", 1e-300 * pt.arctan2(u, 1))
        pm.Normal("y", u * pt.as_tensor(units)[z], 0.1, observed=y)
    noise = np.linspace(-1, 1, 201)
    priors = stats.lognorm.logpdf(y[:, None] + noise, 3, scale=np.exp(5) * units[:, None, None])
    logs = log_integral(priors + stats.norm.logpdf(noise, 0, 0.1), noise).sum(axis=1) + np.log(0.2)
    exact = cc.derive(model)
    assert abs(exact.log_evidence - logsumexp(logs)) < exact.error + 1e-11
    assert exact.marginal("z").pdf(np.arange(5)) == pytest.approx(softmax(logs), abs=1e-8)
    assert ("interval bounds" if has_bounds else "a climb in each discrete state") in exact.formula


def excluded(form):
    with pm.Model() as model:
        u = pm.Normal("u", 0, 10)
        pm.Normal("y", u, 1, observed=ROWS)
        pm.Potential("hole", pt.switch(EXCLUSIONS[form](u), -np.inf, 0))
    return model, stats.norm(ROWS.sum() / 5.01, 5.01**-0.5)


@pytest.mark.parametrize("form", EXCLUSIONS)
def test_a_narrow_exclusion(form):
    model, whole = excluded(form)
    right = stats.multivariate_normal.logpdf(ROWS, cov=100 + np.eye(5)) + np.log(
        whole.cdf(1.97) + whole.sf(2.03)
    )
    exact = cc.derive(model)
    assert abs(exact.log_evidence - right) < exact.error < 1e-10


@pytest.mark.parametrize("form", EXCLUSIONS)
def test_verify_fails_the_answer_that_ignores_an_exclusion(form):
    model, whole = excluded(form)
    assert {cc.verify(model, {"u": whole}, seed=seed).verdict for seed in range(3)} == {"fail"}


def test_an_exclusion_of_a_scale_beside_a_gaussian_block():
    def log_evidence(has_hole):
        with pm.Model() as model:
            tau = pm.HalfNormal("tau", 5)
            pm.Normal("y", pm.Normal("theta", 0, tau, shape=5), 1, observed=ROWS)
            pm.Potential("hole", pt.switch((tau - 1) ** 2 < 1e-8 * has_hole, -np.inf, 0))
        return cc.derive(model).log_evidence

    inside = 2e-4 * stats.halfnorm.pdf(1, 0, 5) * stats.norm.pdf(ROWS, 0, 2**0.5).prod()
    assert np.exp(log_evidence(False)) - np.exp(log_evidence(True)) == pytest.approx(inside, rel=1e-5)


@pytest.mark.slow
def test_a_thin_band_askew_to_the_axes_is_refused():
    with pm.Model() as model:
        u = pm.Normal("u", shape=2)
        pm.Potential("hole", pt.switch((u[0] - u[1] - 0.3) ** 2 < 1e-10, -np.inf, 0))
    with pytest.raises(ValueError, match=r"\bu\b"):
        cc.derive(model)


def test_a_smooth_spike_away_from_the_numbers_of_the_model():
    with pm.Model() as model:
        u = pm.Normal("u")
        pm.Potential("spike", pt.logaddexp(0, 12 - (u**3 - 0.4) ** 2 / 2e-12))
    root = 0.4 ** (1 / 3)
    spike = np.exp(12) * np.sqrt(2 * np.pi) * 1e-6 / (3 * root**2) * stats.norm.pdf(root)
    assert cc.derive(model).log_evidence == pytest.approx(np.log1p(spike), abs=1e-10)


def test_rounding_in_a_far_tail_is_not_taken_for_a_mode():
    counts = np.array([0, 1, 1, 2, 3, 3, 4, 6, 7, 9])
    with pm.Model() as model:
        pm.BetaBinomial("y", alpha=pm.HalfNormal("a", 3), beta=pm.HalfCauchy("b", 2), n=10, observed=counts)
    logs = np.linspace(-9, 9, 301)
    a, b = np.exp(logs)[:, None], np.exp(logs)
    table = stats.betabinom.logpmf(counts[:, None, None], 10, a, b).sum(axis=0) + np.log(a * b)
    table += stats.halfnorm.logpdf(a, 0, 3) + stats.halfcauchy.logpdf(b, 0, 2)
    assert cc.derive(model).log_evidence == pytest.approx(
        log_integral(log_integral(table, logs), logs), abs=1e-8
    )


@pytest.mark.parametrize(
    "likelihood",
    [
        lambda u: pm.Normal("y", pt.sin(u[:, None] + TIMES), 0.05, observed=np.tile(np.sin(TIMES), (35, 1))),
        lambda u: pm.Potential("y", pt.logaddexp(-(u**4), -(((u - 7.7 * 1.9) / 1e-2) ** 2) / 2 + 3)),
        lambda u: pm.Potential("y", pt.switch(pt.abs(u - 0.4) < 1e-4, -np.inf, -(u**4))),
        lambda u: pm.Potential("y", 9 * pt.maximum(0, 1 - pt.abs(u**3 - 0.4) / 1e-5) - u**4),
        lambda u: pm.Potential("y", pt.logaddexp(-(u**4), 9 - ((u - 0.4) / 1e-5) ** 2)),
    ],
    ids=["periodic", "far mode", "exclusion", "tent", "spike"],
)
def test_a_group_with_hidden_mass_is_refused(likelihood):
    with pm.Model() as model:
        likelihood(pm.Normal("u", pm.Uniform("m", -1, 1), 10, shape=35))
    with pytest.raises(ValueError, match=r"\bu\b"):
        cc.derive(model)
