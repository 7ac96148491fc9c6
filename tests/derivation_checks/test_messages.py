"""A fail names the entry and the variable as the user has them."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import conjucheck as cc


def test_half_a_count_is_put_in_the_user_s_terms():
    with pm.Model() as model:
        pm.Normal("x", 0, pm.math.sqrt(pm.InverseGamma("t2", 2, 1)), observed=[0.5, -1.5])
    message = cc.verify(model, {"t2": stats.invgamma(2.5, scale=2.25)}).message
    assert "t2: a is 2.5, should be 3: half a count too few, as from a missed factor of t2^−½" in message
    with pm.Model() as model:
        pm.Binomial("x", 10, pm.Beta("p", 1, 1), observed=7)
    assert cc.verify(model, {"p": stats.beta(7.5, 4)}).message.endswith("should be 8: half a count too few")


def test_a_wrong_entry_among_five_thousand_is_named():
    counts = np.random.default_rng(0).poisson(4, 5000)
    with pm.Model() as model:
        pm.Poisson("x", pm.Gamma("rate", 2, 1, shape=5000), observed=counts)
    shapes = 2 + counts + (np.arange(5000) == 3210)
    result = cc.verify(model, {"rate": stats.gamma(shapes, scale=0.5)})
    assert f"rate[3210]: a is {shapes[3210]}, should be {shapes[3210] - 1}" in result.message
    assert "other entries" not in result.message
    assert [(each["variable"], each["entry"]) for each in result.details["findings"]] == [("rate", (3210,))]
    message = cc.verify(model, {"rate": stats.gamma(2 + counts, scale=2)}).message
    assert "scale is 2, should be 0.5" in message and "other entries are off too" in message


@pytest.fixture(scope="module")
def hundred():
    X = np.random.default_rng(0).normal(size=(120, 100))
    with pm.Model() as model:
        pm.Normal("y", X @ pm.Normal("w", 0, 1, shape=100), 1, observed=X[:, 0])
    cov = np.linalg.inv(X.T @ X + np.eye(100))
    return model, cov @ X.T @ X[:, 0], cov


def test_a_wrong_variance_among_a_hundred_weights_is_named(hundred):
    model, mean, cov = hundred
    result = cc.verify(model, {"w": stats.multivariate_normal(mean, cov + np.diag(0.01 * np.eye(100)[42]))})
    assert f"w: cov[42,42] is {cov[42, 42] + 0.01:.6g}, should be {cov[42, 42]:.6g}" in result.message
    assert len(result.details["findings"]) == 1


def test_a_hundred_weights_taken_as_independent(hundred):
    model, mean, cov = hundred
    message = cc.verify(model, {"w": stats.norm(mean, np.diag(cov) ** 0.5)}).message
    assert "the dependence between its entries is missing" in message


def test_a_wrong_scale_among_a_hundred_independent_means_is_named():
    x = np.linspace(-3, 3, 100)
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("mu", 0, 1, shape=100), 1, observed=x)
    claim = stats.Normal(mu=x / 2, sigma=np.where(np.arange(100) == 61, 0.5, 0.5**0.5))
    assert "mu[61]: scale is 0.5, should be 0.707107" in cc.verify(model, {"mu": claim}).message


def test_a_newer_scipy_object_is_verified_and_diagnosed():
    with pm.Model() as model:
        pm.Poisson("x", pm.Gamma("rate", 2, 1), observed=[3, 4])
    Gamma = stats.make_distribution(stats.gamma)
    assert cc.verify(model, {"rate": Gamma(a=9) / 3}).verdict == "pass"
    assert "rate: a is 8, should be 9" in cc.verify(model, {"rate": Gamma(a=8) / 3}).message
    with pm.Model() as model:
        pm.NormalMixture("mu", [0.3, 0.7], [0, 3], [1, 2])
    parts = [stats.Normal(), stats.Normal(mu=3, sigma=2)]
    assert cc.verify(model, {"mu": stats.Mixture(parts, weights=[0.3, 0.7])}).verdict == "pass"
    assert "is off by" in cc.verify(model, {"mu": stats.Mixture(parts, weights=[0.4, 0.6])}).message


def undercounted():
    counts = np.array([3, 0, 5, 2])
    with pm.Model() as model:
        pm.Binomial("c", pm.Poisson("N", pm.HalfFlat("l"), shape=4), 0.4, observed=counts)
    return model, lambda share: {"N": lambda **state: stats.poisson(share * state["l"], loc=counts)}


def test_the_unseen_part_of_a_thinned_count():
    model, claim = undercounted()
    assert cc.verify_conditional(model, claim(0.6))
    (finding,) = cc.verify_conditional(model, claim(0.4)).details["findings"]
    np.testing.assert_allclose(finding["right"], 0.6 * finding["given"]["l"], rtol=1e-5)


def test_a_diagnosis_that_breaks_leaves_the_fail_standing(monkeypatch):
    monkeypatch.setattr("conjucheck.bayes_identity.verification.diagnose", lambda *arguments: 1 / 0)
    model, claim = undercounted()
    result = cc.verify_conditional(model, claim(0.4))
    assert result.verdict == "fail" and [each["kind"] for each in result.details["findings"]] == ["unknown"]


@pytest.mark.filterwarnings("ignore:The Wishart distribution")
def test_the_cast_of_a_wishart_s_nu_is_named():
    X = np.random.default_rng(0).normal(size=(6, 2))
    with pm.Model() as model:
        pm.MvNormal("X", np.zeros(2), tau=pm.Wishart("L", nu=3.5, V=np.eye(2)), observed=X)
    message = cc.verify(model, {"L": stats.wishart(9.5, np.linalg.inv(np.eye(2) + X.T @ X))}).message
    assert "pm.Wishart casts nu to an integer" in message and "half a count" not in message


@pytest.mark.parametrize("seed", range(3))
def test_a_wrong_step_is_shown_at_a_state_where_it_shows(seed):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 3) * pm.Bernoulli("z", 0.5), observed=4.5)
    claim = {"z": lambda mu: stats.bernoulli(special.expit(4.5 * mu - mu**2 / 2 + 0.06))}
    (finding,) = cc.verify_conditional(model, claim, seed=seed).details["findings"]
    mu = finding["given"]["mu"]
    assert finding["right"] == pytest.approx(special.expit(4.5 * mu - mu**2 / 2))
    assert abs(finding["claimed"] - finding["right"]) > 1e-3


def test_a_message_says_each_thing_once():
    with pm.Model() as model:
        pm.Binomial("x", 10, pm.Beta("p", 1, 1), observed=7)
    result = cc.verify(model, {"p": stats.beta(4, 8)})
    assert result.message.count("are swapped") == 1
    assert [each["slip"] for each in result.details["findings"]] == ["a and b are swapped"] * 2
    with pm.Model() as model:
        pm.Normal("b", pm.Normal("a"))
    assert (
        cc.verify_density(model, lambda a, b: -(a**2) / 2 - (b + a) ** 2 / 2).message.count("is wrong") == 1
    )


def test_a_wrong_entry_is_named_by_its_label():
    with pm.Model(coords={"year": range(1, 101)}) as model:
        pm.Normal("mu", dims="year")
    result = cc.verify(model, {"mu": stats.norm(np.arange(1, 101) == 40, 1)})
    assert result.message.startswith("fail: mu[40]:") and result.details["findings"][0]["entry"] == (39,)


def test_a_refit_keeps_its_digits_at_extreme_parameters():
    with pm.Model() as model:
        pm.Gamma("rate", 1e6, 4)
    (finding,) = cc.verify(model, {"rate": stats.gamma(1e6 + 1, scale=1 / 4)}).details["findings"]
    assert finding["parameter"] == "a" and finding["right"] == pytest.approx(1e6, rel=1e-12)
    with pm.Model() as model:
        pm.Gamma("rate", 0.01, 1)
    (finding,) = cc.verify(model, {"rate": stats.invgamma(1.01)}).details["findings"]
    assert (finding["kind"], finding["right"]) == ("family", "gamma")


def test_a_refit_keeps_inside_a_support_that_ends_near_the_mass():
    with pm.Model() as model:
        pm.Normal("x", pm.Uniform("mu", 0, 1), 0.01, observed=0.9)
    (finding,) = cc.verify(model, {"mu": stats.norm(0.9, 0.02)}).details["findings"]
    assert finding["parameter"] == "scale" and finding["right"] == pytest.approx(0.01)
