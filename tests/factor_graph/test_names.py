"""A variable may have any name. Bambi's hold bars and brackets, and NumPy reads some names as dtypes."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import conjucheck as cc

NAMES = [
    ("1|Subject_sigma", "C(x, Sum)", "long"),
    ("long", "2020_effect", "σ² in m"),
    ("lambda", "int", "a b"),
]
Y = np.array([0.3, 1.2, 0.8, 2.0])
# The textbook update of a Normal-Gamma prior with m = 0, kappa = 1, a = 3 and b = 2.
MEAN, SHAPE, RATE = Y.sum() / 5, 5, 2 + (Y @ Y - Y.sum() ** 2 / 5) / 2


def normal_gamma(precision, mean, data):
    with pm.Model() as model:
        tau = pm.Gamma(precision, 3, 2)
        pm.Normal(data, pm.Normal(mean, 0, 1 / pt.sqrt(tau)), tau=tau, observed=pm.Data(f"{data} (held)", Y))
    return model


@pytest.mark.parametrize("names", NAMES)
def test_the_density_the_mode_and_the_exact_answer(names):
    (precision, mean, _), model = names, normal_gamma(*names)
    solution = cc.derive(model)
    assert solution.marginal(precision).mean() == pytest.approx(SHAPE / RATE)
    assert cc.verify(model, solution).verdict == "pass"
    assert cc.find_map(model)[mean] == pytest.approx(MEAN)

    target = cc.Problem(model).target()
    assert target.logp([0, 0]) == pytest.approx(
        stats.gamma(3, 0, 0.5).logpdf(1) + stats.norm.logpdf([0, *Y]).sum()
    )
    assert target.constrain(target.prior_transform([0.5, 0.5]))[precision] == pytest.approx(
        stats.gamma(3, 0, 0.5).median()
    )


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("names", "sampler"), [(NAMES[0], "nutpie"), (NAMES[1], "nutpie"), (NAMES[0], "pymc")]
)
def test_sampling(names, sampler):
    assert cc.compare(normal_gamma(*names), sampler=sampler, tolerance=0.3, seed=1).verdict == "pass"


@pytest.mark.slow
def test_calibration():
    assert cc.calibrate(normal_gamma(*NAMES[1]), simulations=60, tolerance=0.6, seed=1).verdict == "pass"
