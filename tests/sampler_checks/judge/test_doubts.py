"""Right draws do not fail for dependence that they cannot show, and wrong ones still fail or never pass."""

import numpy as np
import pytest
from scipy import special, stats

import conjucheck as cc
from benchmarks.false_alarms import verdicts
from benchmarks.right_draws import KINDS, WEIGHTED, metropolis
from benchmarks.zoo import autoregressive


def judged(draws, exact=stats.norm(), **options):  # noqa: B008
    return cc.check_draws({"mu": draws}, {"mu": exact}, **options)


@pytest.mark.parametrize(
    ("kind", "runs", "doubt"),
    [
        ("one-shuffled", 20, "hidden_dependence"),
        ("two-shuffled", 40, "hidden_dependence"),
        ("smc-clustered", 20, "hidden_dependence"),
        ("heavy-tails-short", 80, "long_excursions"),
        ("one-drifting-chain", 60, "slow_drift"),
        ("first-mode", 5, "missed_mode"),
    ],
)
def test_right_draws_that_look_wrong_are_inconclusive_with_the_cause(rng, kind, runs, doubt):
    row = (KINDS | WEIGHTED)[kind]
    exact = row.exact()
    results = [cc.check_draws(draws, exact) for draws in row.each_run(rng, runs)]
    assert "fail" not in {result.verdict for result in results}
    assert doubt in {result.details.get("doubt") for result in results}


@pytest.mark.parametrize("chains", [1, 2])
def test_a_small_error_in_few_runs_fails_only_if_they_are_said_to_be_independent(rng, chains):
    draws = rng.normal(0.15, 1, (chains, 4000 // chains))
    result = judged(draws, tolerance=0.5)
    assert (result.verdict, result.details["doubt"]) == ("inconclusive", "hidden_dependence")
    assert "too high" in result.message and "independent=True" in result.message
    assert judged(draws, independent=True).verdict == judged(draws.reshape(8, -1)).verdict == "fail"


def test_particles_with_a_dozen_ancestors_are_told_by_their_clusters(rng):
    for _ in range(10):
        particles = rng.normal(rng.choice(rng.normal(size=(12, 3)), 2000), 0.05) / np.hypot(1, 0.05)
        assert judged(particles[None], stats.norm(np.zeros(3))).verdict == "inconclusive"
    correlated = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], (1, 4000))
    assert judged(correlated, stats.norm([0, 0])).verdict == "fail"


def test_one_run_passes_when_right_and_fails_by_a_large_error(rng):
    z = rng.normal(size=(1, 4000))
    assert judged(z)
    assert {judged(wrong).verdict for wrong in (z + 0.5, 0.5 * z, 1.5 * z)} == {"fail"}
    assert judged(z + judged(z).details["detectable"]["shift"]).verdict == "fail"


@pytest.mark.parametrize("rho", [-0.4, 0.4])
def test_one_run_that_shows_its_dependence_keeps_its_power(rng, rho):
    assert judged(autoregressive(rng, rho, (1, 4000)) + 0.2).verdict == "fail"


def test_saying_independent_does_not_override_dependence_that_shows(rng):
    assert judged(autoregressive(rng, 0.95, (1, 4000)), independent=True).details["min_ess"] < 200
    with pytest.raises(ValueError, match="independent must be True or False"):
        judged(np.zeros((1, 9)), independent="yes")


def test_draws_with_no_weight_do_not_make_a_run_seem_ordered(rng):
    x = rng.normal(0.15, 1.2, (1, 8000))
    logs = np.where(rng.random(x.shape) < 0.3, -np.inf, (x - 0.15) ** 2 * (1 / 1.44 - 1) / 2)
    assert judged(x, log_weights=logs).details["doubt"] == "hidden_dependence"
    assert judged(x, log_weights=logs, independent=True).verdict == "fail"


def test_one_run_of_rounded_draws_passes(rng):
    exact = stats.norm(100, 0.1)
    assert judged(np.float16(exact.rvs((1, 20_000), random_state=rng)), exact)


@pytest.mark.parametrize("wrong", [stats.t(3), stats.cauchy(1), stats.norm(0, 2)])
def test_a_random_walk_on_the_wrong_heavy_tail_fails(rng, wrong):
    (draws,) = metropolis(wrong, 3, 8, 2500)(rng, 1)
    assert judged(draws, stats.cauchy()).verdict == "fail"


def test_a_third_mode_that_was_not_reached_is_no_fault_in_short_chains(rng):
    edges = np.linspace(-20, 30, 5001)
    masses = np.diff(sum(special.ndtr(edges - centre) for centre in (-12, 6, 14)))
    exact = stats.rv_histogram((masses, edges), density=False)()
    draws = rng.normal(rng.choice([-12, 6], (4, 1000)))
    assert judged(draws, exact).details["doubt"] == "missed_mode"
    assert judged(draws, exact, independent=True).verdict == "fail"


def test_counts_that_move_freely_on_one_side_of_their_median_fail(rng):
    assert judged(np.minimum(rng.poisson(20, (4, 1000)), 19), stats.poisson(20)).verdict == "fail"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["heavy-tails", "rare-jumps", "slow-drift"])
def test_false_alarms_are_consistent_with_alpha(kind):
    assert verdicts(kind, 50)["fail"] <= stats.binom.isf(0.01, 50, 1e-3)
