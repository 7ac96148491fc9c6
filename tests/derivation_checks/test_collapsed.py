"""Steps with variables integrated out, marginals, states that the user gives, and formulas for steps."""

from functools import cache, partial
from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import conjucheck as cc
from conjucheck.elimination.eliminate import integrated_out
from conjucheck.factor_graph.joint import density_of

Y = np.array([0.4, 1.9, -0.7, 2.6])
MOVES = np.array([[0.9, 0.1], [0.3, 0.7]])


def groups(y=Y, s=2.0):
    with pm.Model() as model:
        lam, mu = pm.Gamma("lam", 2, 1), pm.Normal("mu", 0, s)
        pm.Normal("y", pm.Normal("theta", mu, 1, shape=len(y)), tau=lam, observed=y)
    return model


def centre(y=Y, s=2.0, within=1):
    def step(lam):
        precision = s**-2 + len(y) / (within + 1 / lam)
        return stats.norm(np.sum(y) / (within + 1 / lam) / precision, precision**-0.5)

    return {"mu": step}


def test_a_collapsed_step_is_told_from_a_plain_one():
    result = cc.verify_conditional(groups(), centre(), integrate_out=["theta"])
    assert result and "mu given lam, with theta integrated out" in result.message
    assert "mu: loc is" in cc.verify_conditional(groups(), centre(within=0), integrate_out="theta").message
    assert cc.verify_conditional(groups(), centre()).verdict == "fail"


def test_one_entry_may_be_integrated_out():
    def step(theta, lam, first=1):
        weight = 1 / (1 + 1 / lam)
        precision = 1 / 4 + 3 + weight
        return stats.norm((theta[first : first + 3].sum() + weight * Y[0]) / precision, precision**-0.5)

    check = partial(cc.verify_conditional, groups(), integrate_out=["theta[0]"])
    assert check({"mu": step}).verdict == "pass"
    assert check({"mu": lambda theta, lam: step(theta, lam, 0)}).verdict == "fail"


def test_with_nothing_left_the_claim_is_a_marginal():
    with pm.Model() as model:
        lam = pm.Gamma("lam", 3, 2)
        pm.Normal("mu", 1, tau=lam)
    result = cc.verify_conditional(model, {"mu": stats.t(6, 1, (2 / 3) ** 0.5)}, integrate_out=["lam"])
    assert result and "the marginal of mu" in result.message
    wrong = cc.verify_conditional(model, {"mu": stats.t(3, 1, (2 / 3) ** 0.5)}, integrate_out=["lam"])
    assert "df is 3, should be 6" in wrong.message


def test_a_share_of_a_simplex_and_a_sum_of_gaussians_have_marginals():
    with pm.Model() as shares:
        pm.Multinomial("counts", 9, pm.Dirichlet("w", np.ones(3)), observed=[2, 3, 4])
    assert cc.verify_conditional(shares, {"w[0]": stats.beta(3, 9)}, integrate_out=["w"])
    assert "b is 8, should be 9" in str(
        cc.verify_conditional(shares, {"w[0]": stats.beta(3, 8)}, None, ["w"])
    )
    with pm.Model() as walk:
        pm.Deterministic("x", pm.Normal("steps", shape=5).cumsum())
    assert cc.verify_conditional(walk, {"x[3]": stats.norm(0, 2)}, integrate_out=["x"])


def chain(length, moves=MOVES, reach=1):
    y = np.sin(np.arange(length))
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=length)
        for gap in range(1, reach + 1):
            pm.Potential(f"moves by {gap}", pt.log(moves)[z[:-gap], z[gap:]].sum())
        pm.Normal("y", z, 1, observed=y)
    return model, y


@pytest.mark.parametrize("length", [6, 14], ids=["every combination", "along the chain"])
def test_a_sum_over_labels_is_that_of_enumeration(length):
    (model, y), paths = chain(length), np.array(list(product([0, 1], repeat=length)))
    logs = np.log(MOVES)[paths[:, :-1], paths[:, 1:]].sum(axis=1) + stats.norm.logpdf(y, paths).sum(axis=1)
    density = integrated_out(density_of(model), {"z": np.arange(length) != 4}, np.random.default_rng(0))
    expected = [special.logsumexp(logs[paths[:, 4] == value]) - length * np.log(2) for value in (0, 1)]
    np.testing.assert_allclose(density({"z": np.outer([0.0, 1.0], np.ones(length))})[0], expected, atol=1e-9)


@cache
def logistic():
    with pm.Model() as model:
        w = pm.Normal("w", pm.Normal("m"), pm.HalfNormal("s"), shape=2)
        pm.Bernoulli("y", logit_p=np.array([[1, 0], [1, 1], [1, 2]]) @ w, observed=[1, 0, 1])
    return model


@pytest.mark.parametrize(
    ("model", "claim", "integrate_out", "words"),
    [
        (logistic, {"m": stats.norm()}, ["w"], "w cannot be integrated out: .* neither Gaussian nor"),
        (groups, {"mu": stats.norm()}, ["theta", "lam"], "theta, lam cannot be integrated out together"),
        (lambda: chain(20, reach=2)[0], {"z[0]": stats.bernoulli(0.5)}, ["z"], "z cannot .* no Markov chain"),
        (groups, {"mu": stats.norm()}, ["y"], "integrate_out names y, which is observed"),
        (groups, {"mu": stats.norm()}, ["mu"], "both the claim and integrate_out"),
        (groups, {"mu": stats.norm()}, [3], "list of names"),
        (groups, {"mu": lambda theta: stats.norm()}, ["theta"], "takes theta, which is integrated out"),
    ],
)
def test_what_cannot_be_integrated_out_is_refused(model, claim, integrate_out, words):
    with pytest.raises(ValueError, match=words):
        cc.verify_conditional(model(), claim, integrate_out=integrate_out)


def test_a_value_at_which_the_integral_has_no_closed_form_is_not_passed_over():
    with pm.Model() as model:
        k = pm.DiscreteUniform("k", 0, 999)
        pm.Poisson("y", pm.Gamma("rate", 2, 1) + 3 * pt.eq(k, 17), observed=4)
    result = cc.verify_conditional(model, {"k": stats.randint(0, 1000)}, integrate_out=["rate"])
    assert result.verdict == "inconclusive" and "k=17" in result.message


def test_a_given_state_is_tried():
    right = centre()["mu"]
    claim = {"mu": lambda lam: right(lam * (1 + (lam == 123)))}
    result = cc.verify_conditional(groups(), claim, [{"lam": 2, "mu": 0}, {"lam": 123}], ["theta"])
    assert (result.verdict, result.details["state"]["lam"]) == ("fail", 123)
    assert "given[1]" in result.message


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([{"lam": -1}], r"given\[0\] is impossible"),
        ([{"lambda": 1}], r"given\[0\] names lambda.*did you mean lam"),
        ([{"theta": [1, 2]}], r"must have shape \(4,\)"),
        ([{"lam": np.nan}], "finite"),
        ([1.0], "must be a dict"),
        ("lam", "must be a list"),
    ],
)
def test_a_bad_state_is_refused(given, words):
    with pytest.raises(ValueError, match=words):
        cc.verify_conditional(groups(), centre(), given)


def test_a_formula_for_a_step_is_tried_on_other_priors():
    check = partial(cc.verify_conditional, integrate_out=["theta"])
    result = cc.verify_formula(groups, lambda y, s: centre(y, s**0.5), Y, s=1.0, check=check)
    assert result.verdict == "fail" and "the slip hides at the example's s" in result.message
    with pytest.raises(ValueError, match="check must be a function"):
        cc.verify_formula(groups, centre, Y, s=1.0, check="conditional")


@pytest.mark.slow
def test_a_right_formula_for_a_step_passes():
    check = partial(cc.verify_conditional, integrate_out=["theta"])
    assert cc.verify_formula(groups, centre, Y, s=1.0, check=check).verdict == "pass"
