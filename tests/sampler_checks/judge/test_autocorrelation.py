import arviz as az
import numpy as np
import pytest

from benchmarks.zoo import autoregressive
from conjucheck.sampler_checks.judge.errors import geyer, mixing


@pytest.mark.parametrize("rho", [0, 0.4, 0.9, 0.99])
@pytest.mark.parametrize("shape", [(4, 1000), (1, 3000), (8, 500)])
def test_ess_and_rhat_agree_with_arviz(rho, shape):
    z = autoregressive(np.random.default_rng(1), rho, shape)
    series = np.array([z, z**2, z < -1], dtype=np.float32)
    found = geyer(series)
    for x, time, rhat in zip(series.astype(float), found.time, found.rhat, strict=True):
        # ArviZ adds the first lag past the cut, which is noise of about 2 / √N.
        assert x.size / time == pytest.approx(az.ess(x, method="mean"), rel=0.05)
        if len(x) > 1:
            assert rhat == pytest.approx(az.rhat(x, method="split"), rel=1e-5)


@pytest.mark.parametrize("rho", [-0.5, 0, 0.5, 0.9])
def test_time_is_that_of_theory(rho):
    z = autoregressive(np.random.default_rng(2), rho, (20, 4, 10_000))
    assert np.median(mixing(z).time) == pytest.approx((1 + rho) / (1 - rho), rel=0.05)


def test_a_weak_slow_component_is_not_lost_in_fast_noise():
    rng = np.random.default_rng(3)
    z = 0.03**0.5 * autoregressive(rng, 0.99, (50, 4, 1000)) + 0.97**0.5 * rng.normal(size=(50, 4, 1000))
    right = 0.03 * 199 + 0.97
    assert np.median(geyer(z).time) < np.median(mixing(z).time)
    assert np.median(mixing(z).time) > 0.6 * right


@pytest.mark.parametrize("value", [0, 0.3, -1e-20])
def test_a_constant_series_has_not_mixed(value):
    assert geyer(np.full((1, 4, 1000), value, dtype=np.float32)).rhat[0] == np.inf


@pytest.mark.parametrize("rho", [-0.6, 0, 0.5, 0.8])
@pytest.mark.parametrize("apart", [0, 0.1])
def test_a_series_gets_the_same_figures_beside_one_that_needs_every_lag(rho, apart):
    rng = np.random.default_rng(4)
    z = autoregressive(rng, rho, (6, 4, 1001)) + apart * rng.normal(size=(6, 4, 1))
    beside = np.array(geyer(np.concatenate([z, autoregressive(rng, 0.99, (1, 4, 1001))])))
    alone = np.hstack([geyer(each[None]) for each in z])
    assert alone == pytest.approx(beside[:, :-1], rel=1e-9)
