"""Keys that are entries or Deterministics, and functions that take those."""

from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import conjucheck as cc
from conjucheck.factor_graph.deterministics import Deterministic, inverse_of
from conjucheck.factor_graph.joint import density_of

X = np.array([0.3, -1.2, 2.1, 0.8])
COV = np.array([[2.0, 0.6, 0.3], [0.6, 1.0, -0.4], [0.3, -0.4, 1.5]])


@cache
def normal_gamma():
    with pm.Model() as model:
        lam = pm.Gamma("lam", 2, 1)
        sigma2 = pm.Deterministic("sigma2", 1 / lam)
        pm.Normal("x", pm.Normal("mu", 0, pt.sqrt(sigma2)), tau=lam, observed=X)
    return model


def test_a_posterior_in_the_variance_has_the_evidence_of_a_student_t():
    a, b = 4, 1 + (X @ X - X.sum() ** 2 / 5) / 2
    claim = {
        "sigma2": stats.invgamma(a, scale=b),
        "mu": lambda lam: stats.norm(X.sum() / 5, (5 * lam) ** -0.5),
    }
    evidence = stats.multivariate_t(np.zeros(4), (np.eye(4) + 1) / 2, df=4).logpdf(X)
    assert cc.verify(normal_gamma(), claim).log_evidence == pytest.approx(evidence, abs=1e-9)
    no_jacobian = cc.verify(normal_gamma(), claim | {"sigma2": stats.invgamma(a - 2, scale=b)})
    assert "sigma2: a is 2, should be 4" in no_jacobian.message


def test_a_step_may_take_a_deterministic():
    step = {"mu": lambda sigma2: stats.norm(X.sum() / 5, (sigma2 / 5) ** 0.5)}
    assert cc.verify_conditional(normal_gamma(), step, given=[{"sigma2": 40.0}]).verdict == "pass"


@cache
def functions():
    with pm.Model() as model:
        s, u, x = pm.HalfNormal("s", shape=2), pm.Beta("u", 2, 2), pm.Normal("x", shape=3)
        w, k = pm.Dirichlet("w", np.ones(3)), pm.Poisson("k", 2)
        for name, graph in {
            "square": s * s,
            "odds": u / (1 - u),
            "falling": pt.sigmoid(-x * [1, 2, 3]),
            "walk": 2 * x.cumsum() + 1,
            "folded": x**2,
            "clipped": pt.maximum(x, 0) ** 2,
            "product": s * u,
            "total": x.sum(),
            "sorted": pt.sort(x),
            "logs": pt.log(w),
            "next": k + 1,
        }.items():
            pm.Deterministic(name, graph)
    return density_of(model)


@pytest.mark.parametrize(
    ("name", "values", "log_slope"),
    [
        ("square", [[1e-30, 0.7], [3.0, 1e20]], lambda s: np.log(2 * s).sum(axis=1)),
        ("odds", [1e-12, 0.4, 0.999], lambda u: -2 * np.log1p(-u)),
        (
            "falling",
            [[0.0, -1.0, 30.0]],
            lambda x: np.log(6) + stats.logistic.logpdf(x * [1, 2, 3]).sum(axis=1),
        ),
        ("walk", [[0.5, -1.0, 3.0]], lambda x: np.log(8)),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_one_to_one_function_is_inverted_with_its_jacobian(name, values, log_slope):
    function, values = Deterministic(name, functions().joint), np.array(values)
    inverse = inverse_of(function, functions())
    found, log_jacobian = inverse.backward(function({inverse.source: values}))
    np.testing.assert_allclose(found, values, rtol=1e-11, atol=1e-14 * (name == "falling"))
    np.testing.assert_allclose(log_jacobian, -log_slope(values), atol=1e-10)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("folded", "neither rises nor falls"),
        ("clipped", "neither rises nor falls"),
        ("product", "depends on s, u"),
        ("total", r"has shape \(\)"),
        ("sorted", "mixes the entries"),
        ("logs", "constrain each other"),
        ("next", "discrete"),
    ],
)
def test_any_other_function_is_refused(name, words):
    with pytest.raises(ValueError, match=words):
        inverse_of(Deterministic(name, functions().joint), functions())


def test_a_claim_must_keep_to_the_range_of_a_deterministic():
    with pm.Model() as model:
        pm.Deterministic("shifted", pm.HalfNormal("s") + 1)
    assert cc.verify(model, {"shifted": stats.halfnorm(1)}).verdict == "pass"
    assert cc.verify(model, {"shifted": stats.norm(1)}).verdict == "fail"


@pytest.mark.filterwarnings("ignore:The Wishart distribution")
def test_a_covariance_may_stand_for_a_precision():
    with pm.Model() as model:
        pm.Deterministic("Sigma", pt.linalg.inv(pm.Wishart("Lambda", 6, COV, initval=COV)))
    assert cc.verify(model, {"Sigma": stats.invwishart(6, np.linalg.inv(COV))}).verdict == "pass"


@cache
def gaussian():
    with pm.Model(coords={"input": ["age", "bmi", "dose"]}) as model:
        pm.MvNormal("w", np.zeros(3), COV, dims="input")
    return model


def entry_given(i, others):
    slopes = np.linalg.solve(COV[np.ix_(others, others)], COV[others, i])
    return lambda w: stats.norm(slopes @ w[others], (COV[i, i] - slopes @ COV[others, i]) ** 0.5)


def test_an_entry_s_function_takes_the_array():
    result = cc.verify_conditional(gaussian(), {"w[bmi]": entry_given(1, [0, 2])})
    assert result and "given the rest of w" in result.message


def test_a_step_that_reads_its_own_entry_is_told_so():
    right = entry_given(1, [0, 2])
    result = cc.verify_conditional(gaussian(), {"w[1]": lambda w: right(w + 1e-3 * w[1])})
    assert result.verdict == "fail" and "current value of w[1]" in result.message


def test_entries_in_one_claim_are_a_chain():
    chain = {"w[-1]": stats.norm(0, 1.5**0.5), "w[0]": entry_given(0, [2]), "w[1]": entry_given(1, [0, 2])}
    assert cc.verify(gaussian(), chain).log_evidence == pytest.approx(0, abs=1e-9)
    sweep = {"w[0]": entry_given(0, [1, 2]), "w[1]": entry_given(1, [0, 2])}
    assert "separate calls" in cc.verify_conditional(gaussian(), sweep).message


@pytest.mark.parametrize(
    ("model", "claim", "words"),
    [
        (gaussian, {"w[3]": stats.norm()}, r"w has shape \(3,\)"),
        (gaussian, {"w[0:2]": stats.norm()}, "one position"),
        (gaussian, {"w[0,1]": stats.norm()}, r"w has shape \(3,\)"),
        (gaussian, {"v[0]": stats.norm()}, "names v, which the model does not have"),
        (gaussian, {"w[2]": stats.norm(), "w[-1]": stats.norm()}, "two ways"),
        (normal_gamma, {"lam": stats.expon(), "sigma2": stats.expon()}, "two ways"),
        (normal_gamma, {"lam": lambda sigma2: stats.expon()}, "depends on lam, which is not an earlier"),
        (normal_gamma, {"mu": lambda lam: stats.norm(), "lam": lambda mu: stats.expon()}, "separate Gibbs"),
        (normal_gamma, {"mu": lambda sigma2, tau: stats.norm()}, "takes tau"),
        (lambda: functions().joint.model, {"w[0]": stats.beta(1, 2)}, "other entries of w determine"),
    ],
)
def test_a_key_or_an_argument_that_makes_no_sense_is_refused(model, claim, words):
    with pytest.raises(ValueError, match=words):
        cc.verify_conditional(model(), claim)
