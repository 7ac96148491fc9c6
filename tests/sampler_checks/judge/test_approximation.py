"""With `approximate=True` the tolerance decides, and the message says how far off the draws are."""

import numpy as np
import pytest
from scipy import stats

import conjucheck as cc

EXACT = {"mu": stats.norm(10, 2)}


def judged(draws, exact=EXACT, **options):
    return cc.check_draws({"mu": draws}, exact, approximate=True, **options)


@pytest.mark.parametrize(("shift", "ratio"), [(0.15, 1), (-0.15, 1), (0, 1.15), (0, 0.85)])
def test_the_tolerance_decides(rng, shift, ratio):
    draws = rng.normal(10 + 2 * shift, 2 * ratio, (4, 10_000))
    assert cc.check_draws({"mu": draws}, EXACT).verdict == "fail"
    found = [judged(draws, tolerance=tolerance) for tolerance in (0.1, 0.15, 0.2)]
    assert [result.verdict for result in found] == ["fail", "inconclusive", "pass"]
    assert "beyond the tolerance of 0.1" in found[0].message
    for result in found:
        assert result.details["worst_shift"] == pytest.approx(shift, abs=0.02)
        assert result.details["worst_spread_ratio"] == pytest.approx(ratio, abs=0.015)
        assert result.details["worst_lost_correlation"] is None


@pytest.mark.parametrize(("shift", "ratio"), [(1 / 3, 0), (1000, 1), (0, 500)])
def test_the_figures_of_a_gross_error(rng, shift, ratio):
    z = stats.zscore(rng.normal(size=(2, 500)), axis=None)
    details = judged(10 + 2 * (shift + ratio * z)).details
    assert (details["worst_shift"], details["worst_spread_ratio"]) == pytest.approx((shift, ratio), abs=1e-5)


def test_mean_field_loses_spread_and_correlation(rng):
    """The best factors of a Gaussian have its conditional variances."""
    exact = {"mu": stats.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]])}
    draws = rng.normal(0, 0.8, (1, 20_000, 2))
    result = judged(draws, exact)
    assert result.verdict == "fail"
    assert result.details["worst_spread_ratio"] == pytest.approx(0.8, abs=0.02)
    assert result.details["worst_lost_correlation"] == pytest.approx(0.6, abs=0.03)
    assert "between mu[0] and mu[1]" in result.message
    assert judged(draws, exact, tolerance=0.6)


def test_small_errors_in_many_entries_and_far_tails_are_tolerated(rng):
    assert judged(rng.normal(0.1, 1.05, (4, 2000, 20)), {"mu": stats.norm(np.zeros(20))})
    assert judged(10 + 1.9 * rng.standard_t(8, (2, 25_000)))
    assert judged(rng.uniform(6.6, 13.4, (2, 25_000)))


def test_a_wrong_shape_fails_though_mean_and_spread_are_right(rng):
    assert "wrong shape" in judged(rng.choice([8, 12], (4, 2000)) + rng.normal(0, 0.1, (4, 2000))).message


def test_the_draws_needed_allow_for_the_error_that_stays(rng):
    result = judged(rng.normal(10.32, 2, (4, 500)))
    assert result.verdict == "inconclusive"
    assert judged(rng.normal(10.32, 2, (4, result.details["draws_needed"])))


def test_an_error_at_the_tolerance_seldom_fails_or_passes(rng):
    found = [judged(rng.normal(10.4, 2, (1, 1000)), alpha=0.05).verdict for _ in range(100)]
    assert max(found.count("fail"), found.count("pass")) <= stats.binom.isf(0.01, 100, 0.05)


def test_with_weights(rng):
    x = rng.normal(10, 3, (2, 10_000))
    logs = stats.norm(10.25, 2).logpdf(x) - stats.norm(10, 3).logpdf(x)
    assert judged(x, log_weights=logs).details["worst_shift"] == pytest.approx(0.125, abs=0.025)
    assert [judged(x, log_weights=logs, tolerance=each).verdict for each in (0.05, 0.2)] == ["fail", "pass"]


def test_what_no_tolerance_excuses(rng):
    assert "outside the support" in judged(rng.normal(3, 2, (4, 100)), {"mu": stats.gamma(3)}).message
    with pytest.raises(ValueError, match="True or False"):
        cc.check_draws({"mu": np.zeros((1, 9))}, EXACT, approximate=0.1)
