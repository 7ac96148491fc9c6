"""One row of the table of families reaches derive, the diagnosis of a slip, mean field and EM."""

import mpmath
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import conjucheck as cc

X = np.array([0.3, -1.9, 1.2, 2.4, -0.8])


def a_variance(x):
    """Under a Gamma(2, 4) prior, its posterior is ∝ v^(p − 1)·exp(−(a·v + b/v)/2) for these p, a and b."""
    with pm.Model() as model:  # PyMC 5 inverts a whole-number rate in float32, where 1/4 is exact
        pm.Normal("x", 0, pm.math.sqrt(pm.Gamma("v", 2, 4)), observed=x)
    return model, (2 - len(x) / 2, 8.0, x @ x)


def in_scipy(p, a, b):
    return stats.geninvgauss(p, np.sqrt(a * b), scale=np.sqrt(b / a))


@pytest.mark.parametrize(("n", "sd"), [(1, 1e-3), (6, 1), (3000, 0.01), (3000, 30)])
def test_derive_finds_the_generalised_inverse_gaussian(n, sd):
    model, (p, a, b) = a_variance(sd * np.random.default_rng(0).normal(size=n))
    exact = cc.derive(model)
    assert exact.error == 0
    # A parameter is read off differences of the log density, so it is right only to their rounding.
    assert_allclose([exact.parameters[name] for name in "pab"], [p, a, b], rtol=1e-7, atol=1e-13)

    def integral(power, end=mpmath.inf):
        centre, width = mpmath.log(exact.marginal("v").median()), (p**2 + a * b) ** -0.25
        cuts = [centre + width * k for k in (-60, -20, -8, -3, -1, 0, 1, 3, 8, 20)]

        def log_f(u):
            return (p + power) * u - (a * mpmath.exp(u) + b * mpmath.exp(-u)) / 2

        cuts = [*(cut for cut in cuts if cut < mpmath.log(end)), min(cuts[-1], mpmath.log(end))]
        return mpmath.quad(lambda u: mpmath.exp(log_f(u) - log_f(centre)), cuts) * mpmath.exp(log_f(centre))

    v, total = exact.marginal("v"), integral(0)
    assert v.mean() == pytest.approx(float(integral(1) / total), rel=1e-8)
    assert v.var() == pytest.approx(float(integral(2) / total - (integral(1) / total) ** 2), rel=1e-6)
    assert float(integral(0, v.ppf(0.01)) / total) == pytest.approx(0.01, rel=1e-6)
    assert exact.log_evidence == pytest.approx(
        float(mpmath.log(16 * total)) - n / 2 * np.log(2 * np.pi), abs=1e-7
    )


def test_a_wrong_claim_is_told_that_family():
    x = np.append(X, 1.0)
    model, right = a_variance(x)
    assert cc.verify(model, {"v": in_scipy(*right)})
    (finding,) = cc.verify(model, {"v": stats.invgamma(5, scale=x @ x / 2)}).details["findings"]
    assert (finding["kind"], finding["right"]) == ("family", "geninvgauss")
    (finding,) = cc.verify(model, {"v": in_scipy(0, *right[1:])}).details["findings"]
    assert finding["parameter"] == "p" and finding["right"] == pytest.approx(-1)


def test_mean_field_takes_it_as_a_factor():
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("mu"), pm.math.sqrt(pm.Gamma("v", 3, 3)), observed=X)
    q = {"mu": stats.norm(0.2, 0.5), "v": in_scipy(1.0, 2.0, 3.0)}
    squares = np.sum((X - 0.2) ** 2 + 0.25)
    precision = 1 + len(X) * np.sqrt(2 / 3) * special.kv(0, 6**0.5) / special.kv(1, 6**0.5)
    update = {
        "v": in_scipy(0.5, 6, squares),
        "mu": stats.norm(X.mean() * (1 - 1 / precision), precision**-0.5),
    }
    assert cc.verify_mean_field(model, q, update)
    result = cc.verify_mean_field(model, q, {"v": stats.gamma(3)})
    assert [finding["right"] for finding in result.details["findings"]] == ["geninvgauss"]


@pytest.mark.parametrize(("power", "verdict"), [(1, "pass"), (2, "fail")])
def test_em_takes_it_as_a_latent_variable(power, verdict):
    """A Laplace error is Normal with an exponential variance, and E[1/v] is then 1/|residual|."""
    with pm.Model() as model:
        pm.Normal("x", pm.Flat("mu"), pm.math.sqrt(pm.Exponential("v", 0.5, shape=5)), observed=X)

    def step(old):
        return {"mu": np.average(X, weights=np.abs(X - old["mu"]) ** -power)}

    assert cc.verify_em(model, step, ["v"]).verdict == verdict


def test_derive_and_the_diagnosis_name_the_same_families():
    with pm.Model() as model:
        pm.Uniform("x", 0, pm.Pareto("top", 2, 1), observed=[0.5, 2.5, 1.5])
    assert "Pareto" in cc.derive(model).formula
    assert "pareto(b=5, scale=2.5)" in cc.verify(model, {"top": stats.gamma(3)}).message
    with pm.Model() as model:
        pm.Wald("w", 2, 3)
    assert cc.derive(model).parameters == pytest.approx({"mu": 2, "lam": 3})
    assert "invgauss(mu=0.666667, scale=3)" in cc.verify(model, {"w": stats.gamma(3)}).message
