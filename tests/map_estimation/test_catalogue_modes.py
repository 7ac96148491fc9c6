import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import conjucheck as cc
from conjucheck.catalogue import PROBLEMS


@pytest.mark.sweep
@pytest.mark.parametrize(
    "name", [name for name, each in PROBLEMS.items() if each.family and name not in ("pumps", "two_modes")]
)
def test_the_twin_and_the_closed_form_have_the_same_mode(name):
    exact, model = PROBLEMS[name].exact(), PROBLEMS[name].model()
    if "discrete" in PROBLEMS[name].tags:
        with pytest.raises(ValueError, match="is discrete"):
            cc.find_map(model)
        return
    if exact.mode is None:
        with pytest.raises(ValueError, match=r"no (finite|single) mode"):
            cc.find_map(model)
        return
    found = cc.find_map(model)
    assert found.keys() == exact.mode.keys()
    for variable, value in exact.mode.items():
        assert_allclose(found[variable], value, rtol=0, atol=1e-10 * np.abs(value).max())
        assert_array_equal(found[variable] == 0, value == 0)


def test_a_hierarchy_with_a_far_off_pole_has_its_ordinary_peak():
    """It is unbounded only where `shape` and `beta` are both near 0."""
    x, exposure, a, b = map(PROBLEMS["pumps"].inputs.get, ("x", "exposure", "a", "b"))
    shape, beta, rate = map(cc.find_map(PROBLEMS["pumps"].model()).get, ("shape", "beta", "rate"))
    assert_allclose(rate, (x + shape - 1) / (exposure + beta), rtol=1e-10)
    assert beta == pytest.approx((a - 1 + len(x) * shape) / (b + rate.sum()), rel=1e-10)
    assert np.sum(np.log(beta * rate) - special.digamma(shape)) == pytest.approx(1, rel=1e-9)


def test_the_mode_of_a_mixture_is_a_fixed_point_of_em():
    problem = PROBLEMS["two_modes"]
    x, sigma, weight, m, precision = map(problem.inputs.get, ("x", "sigma", "weight", "m", "precision"))
    mu = cc.find_map(problem.model())["mu"]
    shares = [weight, 1 - weight] * stats.norm.pdf(np.c_[x], mu, sigma)
    shares /= shares.sum(axis=1, keepdims=True) * sigma**2
    assert_allclose(mu, (x @ shares + precision * m) / (shares.sum(axis=0) + precision), rtol=1e-12)
