"""Estimates of the evidence, with an error or from several runs."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import conjucheck as cc
from benchmarks.false_alarms import EVIDENCE, verdicts
from conjucheck.sampler_checks.judge.evidence import TOLERANCE, as_estimate, judge_evidence

RIGHT = stats.norm(0, 5**0.5).logpdf(1.5)


@pytest.fixture(scope="module")
def model():
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("mu", 0, 2), 1, observed=1.5)
    return model


def judged(estimates, error=None):
    return judge_evidence(as_estimate(estimates, error), 0, 0, 1e-3, TOLERANCE)


def test_an_estimate_of_a_model(model):
    result = cc.verify_evidence(model, RIGHT + 0.15, error=0.1)
    assert (result.verdict, result.log_evidence) == ("pass", pytest.approx(RIGHT))
    assert "0.5 too high" in cc.verify_evidence(model, RIGHT + 0.5, error=0.1).message
    assert cc.verify_evidence(model, RIGHT + np.array([0.1, -0.1, 0.05, 0.2]))
    assert cc.verify_evidence(model, RIGHT + 0.01, error=0).verdict == "fail"


def test_a_problem_brings_its_posterior(model):
    assert cc.verify_evidence(cc.problem("midge"), 3.3, error=0.1).log_evidence == pytest.approx(
        3.37927655736
    )
    wrong = cc.Problem(model, {"mu": stats.norm(1, 1)})
    assert "the posterior comes first" in cc.verify_evidence(wrong, RIGHT, error=0.1).message


def test_the_limits_are_normal_for_an_error_and_students_for_a_list():
    assert [judged(off, 0.1).verdict for off in (0.328, 0.330, -0.333, -0.335)] == ["pass", "fail"] * 2
    runs = 0.001 * np.array([-2, -1, 0, 1, 2])
    found = [judged(runs + errors * stats.sem(runs)).verdict for errors in (3.25, 3.35, 8.5, 8.7)]
    assert found == ["pass", "inconclusive", "inconclusive", "fail"]


@pytest.mark.parametrize(
    ("estimates", "error"),
    [([1.6, 1.85, 2.0, 2.27], None), ([4.6, 4.85, 5.0, 5.27], None), ([3.0, 3.02, 3.05], None), (0.8, 0.9)],
)
def test_an_estimate_far_off_does_not_pass(estimates, error):
    assert not cc.verify_evidence("midge", estimates, error=error)


def test_runs_are_averaged_in_the_evidence_and_not_in_its_log():
    assert judged(np.log([0.5, 1, 1.5, 2])).details["estimate"] == pytest.approx(np.log(1.25))


def test_single_importance_weights_are_right_though_their_logs_are_skewed(rng):
    exact, narrow = (
        stats.multivariate_normal(np.zeros(11)),
        stats.multivariate_normal(cov=0.75**2 * np.eye(11)),
    )
    x = narrow.rvs((20, 1000), random_state=rng)
    logs = exact.logpdf(x) - narrow.logpdf(x)
    found = [judged(each).verdict for each in logs]
    assert "fail" not in found and found.count("pass") >= 17
    assert {judged(each + shift).verdict for each in logs for shift in (-4, 4)} == {"fail"}
    assert not any(judged(each + 0.76) for each in logs)


def test_estimates_whose_logs_are_unbiased_do_not_fail(rng):
    assert judged(rng.normal(0, 0.3, 10))
    assert "nested sampling" in judged(rng.normal(0, 1, 400)).message


def test_a_log_estimate_is_rightly_too_low(rng):
    logs = rng.normal(-0.5, 1, 400)
    assert judged(logs)
    assert judged(-logs).verdict == judged(logs - 0.6).verdict == "fail"


@pytest.mark.parametrize("estimate", [(0, 2), (-40, 100), (3, 1e200), ([-9, 4, 7],), ([0.1, 0.2],)])
def test_a_huge_error_buys_no_pass(estimate):
    result = judged(*estimate)
    assert result.verdict == "inconclusive"
    assert "too uncertain" in result.message


def test_stated_errors_never_go_below_the_scatter():
    assert judged([0.1, 0.2], [0.2, 0.15])
    assert "more than their stated error" in judged([0.3, -0.1, 0.2, 0.4, 0.1], 0.01).message
    assert judged([0.3, -0.1, 0.2, 0.4, 0.1], 0.01)


def test_runs_with_one_seed_count_as_one():
    assert judged([0.2] * 9, 0.1)
    assert (judged([0.2] * 9).verdict, "own seed" in judged([0.2] * 9).message) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("estimate", "error", "words"),
    [
        (0, -1, "error must be zero or positive"),
        (0, np.nan, "error must be finite"),
        ([0, -np.inf], None, "log_evidence must be finite"),
        ([], None, "a number or a list"),
        ([[0, 1]], None, "a number or a list"),
        ([0, 1, 2], [1, 1], "error"),
    ],
)
def test_bad_estimates_are_refused(model, estimate, error, words):
    with pytest.raises(ValueError, match=words):
        cc.verify_evidence(model, estimate, error=error)


@pytest.mark.slow
@pytest.mark.parametrize("kind", EVIDENCE)
def test_false_alarms_are_consistent_with_alpha(kind):
    assert verdicts(kind, 200, alpha=0.05)["fail"] <= stats.binom.isf(0.01, 200, 0.05)
