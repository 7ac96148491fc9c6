"""Estimates of the evidence, with an error or from several runs."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import conjucheck as cc
from benchmarks.false_alarms import EVIDENCE, verdicts
from conjucheck.judge.evidence import TOLERANCE, as_estimate, judge_evidence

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
    runs = 0.01 * np.array([-2, -1, 0, 1, 2])
    limit = 8.610 * stats.sem(runs)
    assert [judged(runs + share * limit).verdict for share in (0.99, 1.01)] == ["pass", "fail"]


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
