"""Weighted draws: right ones do not fail, wrong weights do, and degenerate weights are inconclusive."""

import json
import pickle

import numpy as np
import pytest
import xarray
from scipy import special, stats

import conjucheck as cc
from benchmarks.false_alarms import verdicts
from benchmarks.right_draws import WEIGHTED
from benchmarks.weighted_draws import importance, nested, smc, together
from conjucheck.results.result import panels_of
from conjucheck.sampler_checks.judge.errors import ChainEstimator
from conjucheck.sampler_checks.judge.weights import WeightedEstimator, normalised
from conjucheck_analytic.numerics.tails import pareto_shape

EXACT = {"mu": stats.norm(10, 2)}


def proposed(rng, proposal=stats.norm(11, 3), shape=(4, 1000), exact=EXACT["mu"]):  # noqa: B008
    x = proposal.rvs(shape, random_state=rng)
    return x, exact.logpdf(x) - proposal.logpdf(x)


def judged(x, log_weights, exact=EXACT, **options):
    return cc.check_draws({"mu": x}, exact, log_weights=log_weights, **options)


def test_right_weights_pass_whatever_each_runs_constant(rng):
    x, logs = proposed(rng)
    result, moved = judged(x, logs), judged(x, logs + np.c_[[-5000, 0, 3, 800]])
    assert (result.verdict, moved.message) == ("pass", result.message)
    shares = special.softmax(logs, axis=1) / 4
    assert result.details["weights_ess"] == pytest.approx(1 / np.sum(shares**2))
    assert result.details["probes"][0]["estimate"] == pytest.approx(np.sum(shares * (x - 10) / 2), abs=1e-6)
    json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize("fault", [0, 0.3])
def test_equal_weights_are_the_same_as_none(rng, fault):
    x = rng.normal(10 + fault, 2, (4, 1000))
    plain = cc.check_draws({"mu": x}, EXACT)
    assert judged(x, np.zeros(x.shape) + np.arange(4)[:, None]).to_dict() == plain.to_dict()
    padding = [(0, 0), (0, 50)]
    padded = judged(np.pad(x, padding), np.pad(np.zeros(x.shape), padding, constant_values=-np.inf))
    assert padded.to_dict() == plain.to_dict()
    assert judged(x, 1e-6 * rng.pareto(1, x.shape)).verdict == plain.verdict


def test_a_fail_gives_weighted_figures(rng):
    x, logs = proposed(rng, shape=(1, 4000), exact=stats.norm(10.8, 2))
    assert f"too high (mean {special.softmax(logs[0]) @ x[0]:.4g}, exact 10;" in judged(x[0], logs[0]).message


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (lambda x, logs: 0 * logs, "too wide"),
        (lambda x, logs: EXACT["mu"].logpdf(x), "too narrow"),
        (lambda x, logs: 2 * logs, "too narrow"),
        (lambda x, logs: np.roll(logs, 1, axis=1), "too wide"),
        (lambda x, logs: special.softmax(logs, axis=1), "give the weights' logs"),
    ],
    ids=["ignored", "no proposal", "twice", "misaligned", "no log"],
)
def test_wrong_weights_fail(rng, wrong, words):
    x, logs = proposed(rng)
    result = judged(x, wrong(x, logs))
    assert result.verdict == "fail"
    assert words in result.message


def test_a_draw_with_no_weight_may_be_anything(rng):
    exact = {"mu": stats.gamma(3)}
    x, logs = proposed(rng, stats.t(5, 3, 2.5), exact=exact["mu"])
    assert (x < 0).any()
    x[0, 600:], logs[0, 600:] = np.nan, -np.inf
    x[1, :2], logs[1, :2] = (np.inf, 0), -1e300
    assert judged(x, logs, exact)
    x[2, 7], logs[2, 7:9] = -1, (0, -np.inf)
    assert "1 of the 4,000 draws of mu is outside the support" in judged(x, logs, exact).message


def test_a_far_draw_is_a_fault_only_if_it_has_weight(rng):
    x, logs = proposed(rng, stats.cauchy(10, 2))
    assert judged(x, logs)
    x[0, 5], logs[0, 5] = 24, 0
    assert (
        "1 draw of mu lies too far out in the tail (the farthest is 24, at draw 5" in judged(x, logs).message
    )


@pytest.mark.parametrize(
    ("log_weights", "words"),
    [
        ([[0, np.nan, 0, 0]] * 2, "NaN in 2 of 8 places, first at draw 1 of chain 0"),
        ([[0, 0, 0, np.inf]] * 2, r"\+inf"),
        ([[0] * 4, [-np.inf] * 4], "chain 1 are all zero"),
        (np.zeros((4, 2)), r"which is \(2, 4\), but it has shape \(4, 2\)"),
        (np.zeros(8), "shape"),
        ([[0] * 4, [0] * 3], "Pad runs"),
        (0.0, "shape"),
        ("weights", "real numbers"),
    ],
)
def test_bad_weights_are_refused(rng, log_weights, words):
    with pytest.raises(ValueError, match=words):
        judged(rng.normal(size=(2, 4)), log_weights)


def test_weights_may_be_labelled_or_lie_among_the_draws(rng):
    x, logs = proposed(rng)
    assert judged(x, xarray.DataArray(logs.T, dims=("draw", "chain")))
    assert cc.check_draws({"mu": x, ".log_weight": logs}, EXACT)


def test_degenerate_weights_are_inconclusive_with_the_cause(rng):
    heavy = judged(*proposed(rng, stats.norm(10, 0.4)))
    assert (heavy.verdict, heavy.details["draws_needed"]) == ("inconclusive", None)
    assert heavy.details["pareto_k"] > 0.7
    assert "Pareto k" in heavy.message
    few = judged(*proposed(rng, stats.uniform(-300, 600)))
    assert few.verdict == "inconclusive"
    assert "effective size" in few.message
    x, logs = proposed(rng)
    logs[:, 0] = 100
    assert "effective size of 4 " in judged(x, logs).message
    assert judged(x, logs).plot()


@pytest.mark.parametrize("sd", [0.6, 1, 1.2])
def test_a_narrow_proposal_with_right_weights_neither_fails_nor_passes(rng, sd):
    assert {judged(*proposed(rng, stats.norm(10, sd))).verdict for _ in range(15)} == {"inconclusive"}


def test_weights_that_were_not_drawn_excuse_no_excess_of_spread(rng):
    """Long stays of a chain, saved as counts, are uneven weights."""
    for _ in range(5):
        x, counts = rng.normal(10, 2.4, 2000), rng.geometric(0.4, 2000)
        assert "too wide" in judged(x, np.log(counts)).message


def test_a_proposal_that_misses_a_tail_or_a_mode_does_not_pass(rng):
    for _ in range(5):
        assert not judged(*proposed(rng, stats.uniform(0, 14)))
    edges = np.linspace(-8, 28, 3601)
    modes = stats.rv_histogram(
        (np.diff(0.97 * special.ndtr(edges) + 0.03 * special.ndtr(edges - 20)), edges)
    )()
    result = judged(*proposed(rng, stats.norm(0, 1.5), (1, 1500), modes), {"mu": modes}, tolerance=0.5)
    assert not result


@pytest.mark.parametrize("k", [-0.3, 0.3, 0.9])
def test_the_pareto_shape(rng, k):
    assert pareto_shape(stats.genpareto(k).ppf(np.arange(0.5, 5000) / 5000)) == pytest.approx(k, abs=0.01)


@pytest.mark.parametrize(
    ("method", "most"),
    [(importance(500, 1.5, 0.5), 1.3), (importance(2000, 1.5, rho=0.8), 1.4), (nested(40, 10), 1.3)],
    ids=["importance", "chain", "nested"],
)
def test_the_error_of_one_run_is_the_scatter_over_many(rng, method, most):
    means, errors = [], []
    for run in (method(rng) for _ in range(150)):
        series = np.sum(run.draws**2 - 1, axis=1) / np.sqrt(2 * run.draws.shape[1])
        estimator = WeightedEstimator(normalised(run.log_weights[None]), ChainEstimator())
        found = estimator(series[None, None], np.zeros(1))
        means.append(found.mean), errors.append(found.error)
    assert 0.85 < np.mean(errors) / np.std(means) < most * 1.2


def test_the_live_points_are_read_from_the_weights(rng):
    assert 1 / normalised(nested(300)(rng).log_weights[None]).shrinkage == pytest.approx([300], rel=0.05)
    for other in importance(4000, 2), importance(4000, 2, rho=0.999), smc(2000, 1):
        assert normalised(other(rng).log_weights[None]).shrinkage is None


def test_the_error_is_never_below_the_spread_between_runs(rng):
    x, logs = proposed(rng, shape=(6, 4000))
    x += 2 * np.array([[-0.2], [-0.1], [0], [0.2], [0.3], [0.4]])
    result = judged(x, logs)
    means = np.sum(special.softmax(logs, axis=1) * (x - 10) / 2, axis=1)
    assert result.verdict == "inconclusive"
    assert result.details["probes"][0]["upper"] > means.mean() + 3 * stats.sem(means)


def test_copies_are_worth_no_more_than_their_points(rng):
    x, logs = proposed(rng, shape=400)
    picked = rng.integers(400, size=(1, 8000))
    assert judged(x[picked], logs[picked]).details["min_ess"] < 400
    assert "seed" in judged(np.tile(x, (4, 1)), np.tile(logs, (4, 1))).message


def test_nested_runs_that_all_climb_one_way_are_no_copies(rng):
    """The prior is flat on (0, 100), and the likelihood is exp(−mu)."""
    x = 100 * np.exp(-np.cumsum(rng.exponential(1 / 300, (3, 4000)), axis=1))
    assert judged(x, -x - np.arange(4000) / 300, {"mu": stats.expon()})


@pytest.mark.parametrize("kind", ["smc", "smc-runs", "nested", "nested-runs", "importance-runs"])
def test_right_methods_pass_and_wrong_ones_fail(rng, kind):
    assert verdicts(kind, 3) == {"pass": 3}
    (run,) = WEIGHTED[kind].each_run(rng, 1)
    assert "too narrow" in cc.check_draws(run | {"w": 0.8 * run["w"]}, WEIGHTED[kind].exact()).message


def test_a_dependence_that_only_the_weights_hold(rng):
    x = 1.3 * rng.standard_normal((2, 4000, 3))
    tied = stats.multivariate_normal(np.zeros(3), [[1, 0, 0.4], [0, 1, 0], [0.4, 0, 1]])
    logs = tied.logpdf(x) - stats.norm(0, 1.3).logpdf(x).sum(axis=-1)
    assert judged(x, logs, {"mu": tied})
    assert "mu[0] and mu[2] is spurious" in judged(x, logs, {"mu": stats.norm(np.zeros(3))}).message


def test_counts_with_weights(rng):
    k, exact = rng.poisson(5, (2, 3000)), {"mu": stats.poisson(4)}
    assert judged(k, k * np.log(4 / 5), exact)
    assert "too high" in judged(k, k * np.log(4.5 / 5), exact).message


def test_the_plot_is_weighted_and_shows_the_weights(rng):
    result = cc.check_draws(together([importance(20_000, 3, 1, entries=1)(rng)]), {"w": stats.norm([0])})
    histogram, weights = panels_of(pickle.loads(pickle.dumps(result)))
    bars = histogram.series[0]
    assert bars.y == pytest.approx(np.diff(special.ndtr(bars.x)) / np.diff(bars.x), abs=0.08)
    assert "effective size" in weights.title
    assert weights.series[0].y[-1] == pytest.approx(1)
    assert len(result.plot().axes) == 2


@pytest.mark.slow
@pytest.mark.parametrize("kind", WEIGHTED)
def test_false_alarms_are_consistent_with_alpha(kind):
    assert verdicts(kind, 40, alpha=0.05)["fail"] <= stats.binom.isf(0.01, 40, 0.05)
