"""A Gibbs step is right only if it is right at every state."""

from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import conjucheck as cc

POINTS = np.array([-4.1, -3.6, -4.4, 0.2, -0.3, 0.5, 4.2, 3.7, 4.6, 3.9])


@cache
def rare_slab(chance=0.1):
    with pm.Model() as model:
        g = pm.Bernoulli("g", chance)
        b = pm.Normal("b", 0, pt.switch(g, 10, 0.1))
        pm.Normal("y", b, pt.sqrt(pm.InverseGamma("s2", 2, 2)), observed=2.0)
    return model


def slope(g, s2):
    precision = (0.01 if g else 100) + 1 / s2
    return stats.norm(2 / s2 / precision, precision**-0.5)


@pytest.mark.parametrize(("chance", "seed"), [(0.1, 0), (0.1, 1), (1e-9, 2)])
def test_a_step_that_is_wrong_at_a_rare_indicator_fails_there(chance, seed):
    claim = {"b": lambda g, s2: stats.norm(1000, 1) if g else slope(g, s2)}
    result = cc.verify_conditional(rare_slab(chance), claim, seed=seed)
    assert (result.verdict, result.details["state"]["g"]) == ("fail", 1)
    assert "g=1" in result.message


def test_a_pass_says_which_states_it_tried():
    result = cc.verify_conditional(rare_slab(), {"b": slope})
    assert result.verdict == "pass"
    assert f"{result.details['states']} states, with 2 values of g" in result.message
    assert result.details["states"] > 8 and not result.details["never_varied"]


def test_a_step_that_is_wrong_only_in_the_prior_s_tail_fails():
    result = cc.verify_conditional(rare_slab(), {"b": lambda g, s2: slope(g, min(s2, 8))})
    assert result.verdict == "fail" and result.details["state"]["s2"] > 8


def test_a_variable_that_never_varies_is_named():
    with pm.Model() as model:
        g = pm.Bernoulli("g", 0.5)
        pm.Potential("on", pt.switch(g, 0, -np.inf))
        pm.Normal("b", g, 1)
    result = cc.verify_conditional(model, {"b": stats.norm(1, 1)})
    assert (result.verdict, result.details["never_varied"]) == ("pass", ["g"])
    assert "g never varied" in result.message


def test_each_of_many_change_points_is_tried():
    counts = np.r_[np.full(15, 9), np.full(65, 1)]
    with pm.Model() as model:
        change, rate = pm.DiscreteUniform("change", 0, 80), pm.Gamma("rate", 2, 1)
        pm.Poisson("x", pt.switch(np.arange(80) < change, rate, 1.0), observed=counts)

    def step(change, wrong_at=None):
        return stats.gamma(2 + counts[:change].sum() + (change == wrong_at), scale=1 / (1 + change))

    assert "81 values of change" in cc.verify_conditional(model, {"rate": step}).message
    message = cc.verify_conditional(model, {"rate": lambda change: step(change, 71)}).message
    assert message.startswith("fail") and "change=71" in message


@cache
def mixture():
    with pm.Model() as model:
        z = pm.Categorical("z", np.full(3, 1 / 3), shape=len(POINTS))
        mu, sd = pm.Normal("mu", 0, 10, shape=3), pm.HalfNormal("sd", 1)
        pm.Normal("x", mu[z], sd, observed=POINTS)
    return model


def centres(z, sd, mean=lambda x: x.sum() / max(len(x), 1), count=len):
    members = [POINTS[z == k] for k in range(3)]
    n = np.array([count(x) for x in members])
    precision = 0.01 + n / sd**2
    return stats.norm(n * np.array([mean(x) for x in members]) / sd**2 / precision, precision**-0.5)


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
def test_empty_and_full_clusters_are_tried():
    assert cc.verify_conditional(mixture(), {"mu": centres}).verdict == "pass"
    empty = cc.verify_conditional(mixture(), {"mu": lambda z, sd: centres(z, sd, mean=np.mean)})
    (finding,) = empty.details["findings"]
    assert empty.verdict == "fail" and finding["kind"] == "undefined" and "z" in finding["given"]
    assert len(set(empty.details["state"]["z"])) < 3
    full = cc.verify_conditional(
        mixture(), {"mu": lambda z, sd: centres(z, sd, count=lambda x: min(len(x), 9))}
    )
    assert full.verdict == "fail" and len(set(full.details["state"]["z"])) == 1


def test_chances_that_round_or_underflow_are_not_held_against_a_step():
    with pm.Model() as model:
        z, mu = pm.Bernoulli("z", 0.3, shape=len(POINTS)), pm.Normal("mu", 0, 30, shape=2)
        pm.Normal("x", mu[z], 0.5, observed=POINTS)

    def multiplied_out(mu, prior=0.3):
        off, on = (1 - prior) * stats.norm.pdf(POINTS, mu[0], 0.5), prior * stats.norm.pdf(POINTS, mu[1], 0.5)
        return stats.bernoulli(on / (on + off))

    def in_logs(mu):
        return stats.bernoulli(
            special.expit(special.logit(0.3) + 2 * ((POINTS - mu[0]) ** 2 - (POINTS - mu[1]) ** 2))
        )

    for step in (multiplied_out, in_logs):
        result = cc.verify_conditional(model, {"z": step})
        assert result.verdict == "pass", result.message
    assert cc.verify_conditional(model, {"z": lambda mu: multiplied_out(mu, 0.31)}).verdict == "fail"


@cache
def probit(rows, initval=True):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, 2))
    y = X @ [1, -1] + rng.normal(size=rows) > 0
    with pm.Model() as model:
        z = pm.Normal("z", X @ pm.Normal("w", 0, 2, shape=2), 1, initval=2.0 * y - 1 if initval else None)
        pm.Potential("signs", pt.switch(pt.eq(z > 0, y), 0, -np.inf))
    return model, X, y


def latent(X, y, scale=1.0, shift=True):
    def step(w):
        bound = -(X @ w) / scale * shift
        return stats.truncnorm(np.where(y, bound, -np.inf), np.where(y, np.inf, bound), X @ w, scale)

    return {"z": step}


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("rows", "initval", "seed"), [(5, True, 0), (25, True, 1), (25, True, 2), (25, False, 3)]
)
def test_the_probit_s_latent_step_passes(rows, initval, seed):
    model, X, y = probit(rows, initval)
    result = cc.verify_conditional(model, latent(X, y), seed=seed)
    assert (result.verdict, result.details.get("never_varied")) == ("pass", []), result.message


def test_wrong_steps_under_a_hard_constraint_fail():
    model, X, y = probit(25)
    one_flipped = y ^ (np.arange(25) == 17)
    for claim in (latent(X, y, scale=1.01), latent(X, y, shift=False), {"z": lambda w: stats.norm(X @ w, 1)}):
        assert cc.verify_conditional(model, claim).verdict == "fail"
    findings = cc.verify_conditional(model, latent(X, one_flipped)).details["findings"]
    assert {(each["variable"], each["entry"]) for each in findings} == {("z", (17,))}
    assert "should be" in cc.verify_conditional(model, latent(X, ~y)).message


def test_a_bound_that_is_slightly_off_in_one_entry_fails():
    model, X, y = probit(25)
    right, slip = latent(X, y)["z"], 1e-3 * (np.arange(25) == 3)

    def step(w):
        low, high, *rest = right(w).args
        return stats.truncnorm(low + slip, high - slip, *rest)

    (finding,) = cc.verify_conditional(model, {"z": step}).details["findings"]
    assert (finding["variable"], finding["entry"], finding["parameter"]) == ("z", (3,), "a")


def test_a_possible_state_is_found_without_an_initval():
    model, X, _ = probit(25, initval=False)
    cov = np.linalg.inv(X.T @ X + np.eye(2) / 4)
    assert cc.verify_conditional(model, {"w": lambda z: stats.multivariate_normal(cov @ X.T @ z, cov)})


def test_a_step_may_divide_by_a_variable_whose_initial_value_is_zero():
    with pm.Model() as model:
        pm.Normal("b", 0, pt.sqrt(pm.Exponential("v", 0.5)))
    assert cc.verify_conditional(model, {"v": lambda b: stats.geninvgauss(0.5, abs(b), scale=abs(b))})


def test_labels_may_be_rows_with_a_single_one():
    with pm.Model() as model:
        z = pm.Multinomial("z", 1, [0.2, 0.3, 0.5], shape=(len(POINTS), 3))
        pm.Normal("x", z @ pm.Normal("mu", 0, 5, shape=3), 1, observed=POINTS)

    def step(mu, weights=(0.2, 0.3, 0.5)):
        logs = np.log(weights) + stats.norm.logpdf(POINTS[:, None], mu)
        return pm.Multinomial.dist(1, special.softmax(logs, axis=1))

    assert cc.verify_conditional(model, {"z": step}).verdict == "pass"
    findings = cc.verify_conditional(model, {"z": lambda mu: step(mu, np.ones(3))}).details["findings"]
    assert [finding["parameter"] for finding in findings] == ["p"]


def test_the_polya_gamma_step_of_a_logistic_regression():
    x = POINTS[:3] / 4
    with pm.Model() as model:
        psi, omega = x * pm.Normal("w"), pm.PolyaGamma("omega", 1, 0, shape=3)
        pm.Potential("y", np.array([0.5, -0.5, 0.5]) * psi - omega * psi**2 / 2)
    assert cc.verify_conditional(model, {"omega": lambda w: pm.PolyaGamma.dist(1, x * w)}).verdict == "pass"
    for seed in range(2):
        result = cc.verify_conditional(model, {"omega": lambda w: pm.PolyaGamma.dist(2, x * w)}, seed=seed)
        assert "h is 2, should be 1" in result.message


def test_the_count_of_all_points_for_that_of_a_cluster_is_named():
    claim = {"mu": lambda z, sd: centres(z, sd, count=lambda x: len(POINTS))}
    assert "N was used for N_k" in cc.verify_conditional(mixture(), claim).message


def test_lost_prior_odds_are_named():
    with pm.Model() as model:
        pm.Normal("x", pm.Bernoulli("z", 0.2, shape=len(POINTS)), 1, observed=POINTS)
    assert "the odds are 4 times" in str(cc.verify(model, {"z": pm.Bernoulli.dist(logit_p=POINTS - 0.5)}))


def test_the_probit_s_weights_are_tried_at_other_latents_than_the_initial_ones():
    model, X, _ = probit(25)
    cov = np.linalg.inv(X.T @ X + np.eye(2) / 4)
    right = cc.verify_conditional(model, {"w": lambda z: stats.multivariate_normal(cov @ X.T @ z, cov)})
    assert (right.verdict, right.details["never_varied"]) == ("pass", [])
    signs_alone = {"w": lambda z: stats.multivariate_normal(cov @ X.T @ np.sign(z), cov)}
    assert cc.verify_conditional(model, signs_alone).verdict == "fail"
