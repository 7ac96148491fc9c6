import numpy as np
import pytest
from scipy import stats

import conjucheck as cc
from benchmarks.zoo import autoregressive
from conjucheck.sampler_checks.judge.errors import Averages, ChainEstimator


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("shape", "axis"), [((4, 2000), None), ((500, 30), None), ((4, 2000), 1), ((16, 2000), 1)], ids=str
)
def test_the_error_is_the_scatter_of_the_mean_over_many_runs(rng, shape, axis):
    runs = autoregressive(rng, 0.8, (100, *shape))
    found = ChainEstimator()(runs if axis is None else rng.permuted(runs, axis=axis), np.ones(100))
    lags = np.arange(1, shape[1])
    time = 1 + 2 * np.sum((1 - lags / shape[1]) * 0.8**lags)
    # It is the largest of several estimates, so it may err further upwards than downwards.
    assert 0.85 < np.median(found.error) / np.sqrt(time / runs[0].size) < 1.3


def test_the_verdict_follows_the_estimator_that_is_given(rng, monkeypatch):
    draws = {"mu": rng.normal(0.15, 1, (4, 1000))}

    def worth(ess):
        def estimator(series, least_time):
            ones = np.ones(len(series))
            return Averages(series.mean(axis=(1, 2)), ones / ess**0.5, ess * ones, ess * ones, ones)

        monkeypatch.setattr(
            "conjucheck.sampler_checks.judge.verdict.estimator_for", lambda *_: (estimator, [])
        )
        return cc.check_draws(draws, {"mu": stats.norm()}).verdict

    assert (worth(4000), worth(200)) == ("fail", "inconclusive")
