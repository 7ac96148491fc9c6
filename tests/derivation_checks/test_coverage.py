"""A fault that lies in a tail, in a thin band, in one entry of many or at a rare state is still found."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import conjucheck as cc

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))]
Y = np.random.default_rng(0).normal(size=1000)
COUNTS = np.random.default_rng(0).poisson(2, 1000)
SD = 0.5**0.5


def entries_blamed(result):
    assert result.verdict == "fail"
    return {each.get("entry") for each in result.details["findings"]}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("low", "high"), [(1.5, np.inf), (3, np.inf), (-np.inf, -6), (2.0, 2.2)])
@pytest.mark.parametrize("error", [1, -np.inf])
def test_a_density_that_is_wrong_in_one_stretch_fails(low, high, error, seed):
    with pm.Model() as model:
        pm.Normal("u", 500, 0.01)

    def logp(u):
        z = (u - 500) / 0.01
        return -(z**2) / 2 + (error if low < z < high else 0)

    assert cc.verify_density(model, logp, seed=seed).verdict == "fail"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("error", [1, -np.inf])
def test_a_density_that_is_wrong_in_the_tail_of_one_entry_fails(error, seed):
    with pm.Model() as model:
        pm.Gamma("rate", 3, 1, shape=300)
    edge = stats.gamma(3).isf(1e-3)

    def logp(rate, error=error):
        return np.sum(2 * np.log(rate) - rate) + (error if rate[217] > edge else 0)

    assert cc.verify_density(model, lambda rate: logp(rate, 0), seed=seed)
    assert entries_blamed(cc.verify_density(model, logp, seed=seed)) == {(217,) if error == 1 else None}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_density_must_follow_the_model_through_a_thin_branch(seed):
    with pm.Model() as model:
        u = pm.Normal("u")
        pm.Potential("dip", pt.switch((u > 0.7) & (u < 0.701), -2.0, 0.0))
    assert cc.verify_density(model, lambda u: -u * u / 2 - 2 * (0.7 < u < 0.701), seed=seed)
    assert cc.verify_density(model, lambda u: -u * u / 2, seed=seed).verdict == "fail"
    assert cc.verify(model, {"u": stats.norm()}, seed=seed).verdict == "fail"


def test_a_gradient_that_is_wrong_in_a_tail_fails():
    with pm.Model() as model:
        pm.Normal("u")
    result = cc.verify_density(model, lambda u: -u * u / 2, lambda u: {"u": -np.clip(u, -3, 3)})
    assert result.verdict == "fail"


@pytest.mark.parametrize("wrong", [None, "z", "k"])
def test_a_density_is_tried_at_each_value_of_a_discrete_variable(wrong):
    with pm.Model() as model:
        pm.Normal("u", pm.Bernoulli("z", 0.3) + pm.Poisson("k", 3))

    def logp(z, k, u):
        prior = stats.bernoulli.logpmf(z, 0.4 if wrong == "z" else 0.3) + stats.poisson.logpmf(k, 3)
        return prior - (u - z - k) ** 2 / 2 + (wrong == "k" and k == 11)

    findings = cc.verify_density(model, logp).details.get("findings", [{"variable": None}])
    assert [each["variable"] for each in findings] == [wrong]


def with_a_cut(family, score, penalty=-np.inf):
    """A thousand conjugate entries and their posterior. The model cuts entry 617 off at a normal score."""
    with pm.Model() as model:
        if family == "normal":
            t, posterior = pm.Normal("t", shape=1000), stats.norm(Y / 2, SD)
            pm.Normal("y", t, observed=Y)
        else:
            t, posterior = pm.Gamma("t", 1, 1, shape=1000), stats.gamma(1 + COUNTS, scale=0.5)
            pm.Poisson("y", t, observed=COUNTS)
        edge = (posterior.isf if score > 0 else posterior.ppf)(special.ndtr(-abs(score)))[617]
        pm.Potential("cut", pt.switch(t[617] > edge if score > 0 else t[617] < edge, penalty, 0))
    return model, {"t": posterior}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", ["normal", "gamma"])
@pytest.mark.parametrize(("score", "penalty"), [(3, -np.inf), (-4, -np.inf), (3, -1.0)])
def test_one_entry_of_a_thousand_that_is_cut_off_is_named(family, score, penalty, seed):
    assert entries_blamed(cc.verify(*with_a_cut(family, score, penalty), seed=seed)) == {(617,)}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", ["normal", "gamma"])
@pytest.mark.parametrize("score", [9, -12])
def test_a_cut_that_takes_no_mass_is_no_fault(family, score, seed):
    assert cc.verify(*with_a_cut(family, score), seed=seed)


def test_a_truncated_prior_on_one_entry_is_named():
    upper = np.where(np.arange(1000) == 617, Y / 2 + 3 * SD, np.inf)
    with pm.Model() as model:
        pm.Normal("y", pm.TruncatedNormal("t", 0, 1, upper=upper, default_transform=None), observed=Y)
    assert entries_blamed(cc.verify(model, {"t": stats.norm(Y / 2, SD)})) == {(617,)}
    assert cc.verify(model, {"t": stats.truncnorm(-np.inf, (upper - Y / 2) / SD, Y / 2, SD)})


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("score", "verdict"), [(3.5, "fail"), (12, "pass")])
@pytest.mark.parametrize("weights", [np.eye(60)[17], np.linspace(-1, 2, 60)], ids=["an entry", "a sum"])
def test_a_bound_among_correlated_entries(weights, score, verdict, seed):
    cov = 0.99 + 0.01 * np.eye(60)
    with pm.Model() as model:
        w = pm.MvNormal("w", np.zeros(60), cov)
        pm.Potential("cut", pt.switch(weights @ w > score * np.sqrt(weights @ cov @ weights), -np.inf, 0))
    assert cc.verify(model, {"w": stats.multivariate_normal(cov=cov)}, seed=seed).verdict == verdict


@pytest.mark.parametrize("seed", SEEDS)
def test_a_bound_on_one_share_of_a_simplex(seed):
    with pm.Model() as model:
        p = pm.Dirichlet("p", np.full(200, 30.0))
        pm.Potential("cut", pt.switch(p[77] > stats.beta(30, 199 * 30).isf(1e-3), -np.inf, 0))
    assert cc.verify(model, {"p": stats.dirichlet(np.full(200, 30.0))}, seed=seed).verdict == "fail"


def mixture(n, clusters):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n) + 3 * rng.integers(clusters, size=n)
    with pm.Model() as model:
        mu, z = (
            pm.Normal("mu", 0, 5, shape=clusters),
            pm.Categorical("z", np.ones(clusters) / clusters, shape=n),
        )
        pm.Normal("x", mu[z], observed=x)
    return model, x


@pytest.mark.sweep
@pytest.mark.parametrize(("size", "cluster"), [(2, 0), (2, 2), (3, 1), (5, 2), (None, 0)])
def test_a_step_that_is_wrong_at_one_small_size_of_a_cluster_fails(size, cluster):
    model, x = mixture(60, 3)

    def means(z):
        counts = np.bincount(z, minlength=3)
        precision = 1 / 25 + counts + (counts[cluster] == size)
        return stats.norm(np.bincount(z, x, 3) / precision, precision**-0.5)

    result = cc.verify_conditional(model, {"mu": means})
    assert result.verdict == ("fail" if size else "pass")
    assert not size or np.sum(result.details["state"]["z"] == cluster) == size


@pytest.mark.parametrize("seed", SEEDS)
def test_a_wrong_label_among_a_thousand_is_named(seed):
    model, x = mixture(1000, 3)

    def labels(mu):
        logits = -((x[:, None] - mu) ** 2) / 2
        logits[333] /= 2
        return pm.Categorical.dist(logit_p=logits)

    assert entries_blamed(cc.verify_conditional(model, {"z": labels}, seed=seed)) == {(333,)}


def isotropic(x):
    with pm.Model() as model:
        pm.Normal("x", 0, tau=pm.Gamma("lam", 2, 1), observed=x)
    return model


def test_a_formula_is_tried_in_other_dimensions():
    def claim(x, half):
        return {"lam": stats.gamma(2 + x.size * half, scale=1 / (1 + np.sum(x**2) / 2))}

    x = Y[:10].reshape(5, 2)
    assert cc.verify_formula(isotropic, lambda x: claim(x, 0.5), x).details["fixed_shapes"] == {}
    result = cc.verify_formula(isotropic, lambda x: claim(x, 1 / x.shape[1]), x)
    assert result.verdict == "fail" and result.details["case"]["data"][0].shape[1] != 2

    def bivariate(x):
        assert x.shape[1] == 2
        return claim(x, 1 / x.shape[1])

    result = cc.verify_formula(isotropic, bivariate, x)
    assert result.verdict == "pass" and result.details["fixed_shapes"] == {"x": (5, 2)}


@pytest.mark.parametrize(("slip", "verdict"), [(False, "pass"), (True, "fail")])
def test_the_inputs_of_a_formula_follow_the_dimension(slip, verdict):
    def build_model(x, m, cov, D):
        with pm.Model() as model:
            pm.Normal("x", pm.MvNormal("mu", np.asarray(m), cov, shape=D), observed=x)
        return model

    def build_claim(x, m, cov, D):
        spread = np.linalg.inv(np.linalg.inv(cov) + (x.size / 2 if slip else len(x)) * np.eye(len(m)))
        return {"mu": stats.multivariate_normal(spread @ (np.linalg.solve(cov, m) + x.sum(axis=0)), spread)}

    result = cc.verify_formula(
        build_model, build_claim, Y[:8].reshape(4, 2), m=[0.5, 1.0], cov=np.eye(2), D=2
    )
    assert result.verdict == verdict


@pytest.mark.parametrize("prior", [lambda: pm.Uniform("mu", -1e7, 1e7), lambda: pm.Uniform("mu", -1e12, 1e3)])
def test_a_far_bound_does_not_rule_out_small_values(prior):
    with pm.Model() as model:
        pm.Normal("y", prior(), observed=[0.3, -0.1])
    assert cc.verify(model, {"mu": stats.norm(0.1, SD)})


@pytest.mark.parametrize("seed", SEEDS)
def test_wide_uniform_priors_on_many_entries_are_no_fault(seed):
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("t", -12, 12, shape=1000), observed=Y)
    assert cc.verify(model, {"t": stats.norm(Y)}, seed=seed)


def spike_and_slab(weight, place):
    return dict(w=[weight, 1 - weight], comp_dists=[pm.DiracDelta.dist(place), pm.Normal.dist()])


@pytest.mark.parametrize("place", [0.0, 0.2, 1.0])
def test_the_mass_of_a_spike_is_checked(place):
    with pm.Model() as model:
        pm.Mixture("x", **spike_and_slab(0.3, place))
    assert cc.verify(model, {"x": pm.Mixture.dist(**spike_and_slab(0.3, place))})
    for claim in pm.Mixture.dist(**spike_and_slab(0.2, place)), stats.norm():
        assert cc.verify(model, {"x": claim}).verdict == "fail"


def test_the_mass_at_a_hurdle_or_a_censoring_is_checked():
    with pm.Model() as model:
        pm.HurdleGamma("x", 0.4, 2, 1, shape=3)
    assert cc.verify(model, {"x": pm.HurdleGamma.dist(0.4, 2, 1, shape=3)})
    assert entries_blamed(cc.verify(model, {"x": pm.HurdleGamma.dist([0.4, 0.64, 0.4], 2, 1)})) == {(1,)}
    assert cc.verify(model, {"x": stats.gamma(np.full(3, 2))}).verdict == "fail"
    with pm.Model() as model:
        pm.Censored("x", pm.Normal.dist(), 0.5, None)
    assert cc.verify(model, {"x": pm.Censored.dist(pm.Normal.dist(), 0.5, None)})
    assert cc.verify(model, {"x": stats.truncnorm(0.5, np.inf)}).verdict == "fail"
