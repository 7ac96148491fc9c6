"""Wrong draws fail, with a message that says what is wrong."""

import re

import numpy as np
import pytest
from scipy import stats

import conjucheck as cc
from benchmarks import zoo

NORMAL = {"mu": stats.norm(1.814, 0.0438)}
WIDE = {"w": stats.norm(np.zeros(60), 1)}


@pytest.fixture
def z(rng):
    return zoo.autoregressive(rng, 0.4, (4, 1000))


def failure(draws, exact, **options):
    result = cc.check_draws(draws, exact, **options)
    assert result.verdict == "fail", result.message
    return result.message


def faults(draws, exact):
    """The label and the kind of each finding of a fail."""
    result = cc.check_draws(draws, exact)
    assert result.verdict == "fail", result.message
    return [(finding.get("label"), finding["kind"]) for finding in result.details["findings"]]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda z: z + 0.3, r"mu is 0\.[23]\d* sd too high \(mean 1\.8\d+, exact 1\.81"),
        (lambda z: z - 500, r"mu is 500 sd too low"),
        (lambda z: z * 0.85, r"mu is 1\d% too narrow \(sd 0\.03\d+, exact 0\.0438; Monte Carlo"),
        (lambda z: z * 1.2, r"mu is (19|2\d)% too wide"),
        (lambda z: z * 1e-9, r"mu is 100% too narrow"),
        (lambda z: z * 1e200, r"times too wide"),
        (lambda z: (2 * stats.norm.cdf(z) - 1) * 3**0.5, r"mu has the wrong shape: .* quantile"),
        (lambda z: z + 20 * 0.8 ** np.arange(1000), r"too far out in the tail .* warm-up"),
    ],
)
def test_the_message_names_variable_direction_and_size(z, change, expected):
    assert re.search(expected, failure({"mu": 1.814 + 0.0438 * change(z)}, NORMAL))


def test_a_shift_is_not_called_a_spread(z):
    assert ("mu", "spread") not in faults({"mu": 1.814 + 0.0438 * (z + 1)}, NORMAL)


def test_one_wild_draw_fails(z):
    z[2, 700] = 12
    assert "1 draw of mu lies too far out" in failure({"mu": z}, {"mu": stats.norm()})


@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinite"), (1.01, "outside the support")]
)
def test_an_impossible_draw_fails(rng, value, cause):
    draws = rng.beta(3, 9, (4, 1000))
    draws[1, 5] = value
    message = failure({"mu": draws}, {"mu": stats.beta(3, 9)})
    assert cause in message
    assert "draw 5 of chain 1" in message


def test_heavy_tails_are_described_without_moments(z):
    assert "median" in failure({"x": stats.cauchy.ppf(stats.norm.cdf(z + 0.3))}, {"x": stats.cauchy()})


def test_right_marginals_with_the_dependence_destroyed_fail():
    exact = zoo.midge()
    lam, mu = (values.reshape(4, 1000) for values in exact.sample(4000, seed=1).values())
    assert "the dependence between mu and lam is wrong" in failure({"lam": lam, "mu": mu[::-1]}, exact)


def test_a_mean_field_fit_is_too_narrow_and_misses_the_correlation(rng):
    fitted = rng.normal(0, (1 - zoo.CORRELATION**2) ** 0.5, (4, 1000, 2))
    covariance = [[1, zoo.CORRELATION], [zoo.CORRELATION, 1]]
    for exact in zoo.correlated_pair(), {"w": stats.multivariate_normal(cov=covariance)}:
        message = failure({"w": fitted}, exact)
        assert "too narrow" in message
        assert "too wide" not in message
        assert "the correlation between w[0] and w[1] is missing" in message


def test_one_correlated_pair_among_many_is_found(rng):
    w = rng.normal(size=(4, 1000, 60))
    w[..., 50] = 0.2 * w[..., 7] + 0.96**0.5 * w[..., 50]
    assert "between w[7] and w[50] is spurious" in failure({"w": w}, WIDE)


def test_faults_too_small_for_any_one_entry_are_pooled(rng):
    w = rng.normal(size=(4, 1000, 60))
    assert "on average 1." in failure({"w": 1.015 * w}, WIDE)
    assert "varies too little" in failure({"w": w / np.sqrt(np.mean(w**2, axis=2, keepdims=True))}, WIDE)


def test_small_errors_in_conditionals_cannot_hide_a_wrong_marginal(rng):
    """A random walk of 50 steps, each 0.04 sd too long, ends 0.28 sd off."""
    differences = np.eye(50) - np.eye(50, k=-1)
    exact = cc.analytic.linear_regression(differences, np.zeros(50), sigma=1, m=0, precision=0)
    steps = rng.normal(size=(4, 1000, 50))
    assert cc.check_draws({"w": steps.cumsum(axis=2)}, exact)
    assert re.search(
        r"w\[4\d\] is 0\.[23]\d* sd too high", failure({"w": (steps + 0.04).cumsum(axis=2)}, exact)
    )


def test_labels_name_the_entry(rng):
    import pandas as pd

    design = pd.DataFrame(np.eye(2), columns=["age", "bmi"])
    exact = cc.analytic.linear_regression(design, [0, 0], sigma=1, m=0, precision=0)
    assert faults({"w": rng.normal([0, 0.5], 1, (4, 1000, 2))}, exact)[0] == ("w[bmi]", "shift")


def test_discrete_draws_are_judged_too(rng):
    claim = {"k": stats.poisson(3)}
    assert cc.check_draws({"k": rng.poisson(3, (4, 1000))}, claim)
    assert "too high" in failure({"k": rng.poisson(3.4, (4, 1000))}, claim)
    assert "outside the support" in failure({"k": rng.poisson(3, (4, 1000)) + 0.5}, claim)


@pytest.mark.sweep
@pytest.mark.parametrize("specimen", zoo.ZOO, ids=lambda specimen: specimen.kernel.__name__)
def test_each_sampler_of_the_zoo_fails_and_passes_once_mended(specimen):
    failure(specimen.draws(300, 1000, seed=1, faulty=True), specimen.exact())
    result = cc.check_draws(specimen.draws(40, 2500, seed=1, faulty=False), specimen.exact())
    assert result, result.message


@pytest.mark.parametrize("entry", [0, 1, 2])
def test_every_marginal_is_probed_whatever_the_order_of_conditioning(entry):
    exact = cc.analytic.linear_regression(np.empty((0, 3)), [], sigma=1, m=0, precision=np.eye(3) + 5)
    w = exact.sample(4000, seed=1)["w"][None]
    w[..., entry] *= 0.8
    assert re.match(
        rf"fail: w\[{entry}\] is (19|2\d)% too narrow \(sd", failure({"w": w}, exact, independent=True)
    )


def test_an_impossible_discrete_draw_fails(rng):
    draws = rng.choice([0, 2, 5], (4, 1000), p=[0.3, 0.3, 0.4])
    exact = {"k": stats.rv_discrete(values=([0, 2, 5], [0.3, 0.3, 0.4]))}
    assert cc.check_draws({"k": draws}, exact)
    draws[1, ::100] = 3
    assert "10 of the 4,000 draws of k are outside the support; the first is 3" in failure(
        {"k": draws}, exact
    )


@pytest.mark.parametrize(("first", "second"), [(0, 1), (17, 43)])
def test_a_pair_that_is_dependent_only_in_size_is_named(rng, first, second):
    w = rng.normal(size=(4, 1000, 60))
    w[..., second] = w[..., first] * rng.choice([-1, 1], (4, 1000))
    assert f"between w[{first}] and w[{second}] is wrong: they are far" in failure({"w": w}, WIDE)


@pytest.mark.parametrize(("low", "high"), [(-3, 3), (-np.inf, 3), (-3.05, np.inf)])
def test_missing_tails_fail(rng, low, high):
    for z in stats.truncnorm(low, high).rvs((3, 4, 10_000), random_state=rng):
        assert re.search(r"in 0\.0+% of the draws, exact 0\.1%", failure({"x": z}, {"x": stats.norm()}))


def test_clipped_tails_are_not_taken_for_resampling(rng):
    z = np.clip(zoo.autoregressive(rng, 0.3, (4, 10_000)), -3, 3)
    assert "exact 0.1%" in failure({"x": z}, {"x": stats.norm()})


def test_a_marginal_with_no_mean_beside_a_discrete_variable(rng):
    exact = {"k": stats.bernoulli(0.3), "x": stats.pareto(0.5)}
    draws = {name: each.rvs((4, 1000), random_state=rng) for name, each in exact.items()}
    assert cc.check_draws(draws, exact)
    assert re.match(r"fail: x is .* too high \(median", failure({**draws, "x": draws["x"] ** 1.4}, exact))
