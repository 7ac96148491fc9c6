"""`verify_mean_field` and `verify_elbo`, on models that are not in the gallery."""

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, special, stats

import conjucheck as cc

RNG = np.random.default_rng(3)
X = RNG.normal(size=(20, 3)) + 0.6
Y = X @ [1.0, -0.5, 0.3] + RNG.normal(size=20)
NODES, WEIGHTS = special.roots_hermitenorm(100)
WEIGHTS /= WEIGHTS.sum()


@pytest.fixture(scope="module")
def model():
    with pm.Model() as built:
        pm.Normal("y", pm.Normal("mu", 0, 2), tau=pm.Gamma("tau", 2, 1), observed=Y)
    return built


def swept(tau_mean):
    precision = 1 / 4 + len(Y) * tau_mean
    mu = stats.norm(tau_mean * Y.sum() / precision, precision**-0.5)
    rate = 1 + (np.sum((Y - mu.mean()) ** 2) + len(Y) * mu.var()) / 2
    return {"mu": mu, "tau": stats.gamma(2 + len(Y) / 2, scale=1 / rate)}


def iterated(sweeps):
    q = swept(1.0)
    for _ in range(sweeps):
        q = swept(q["tau"].mean())
    return q


def test_a_fixed_point_passes_and_an_early_iterate_does_not(model):
    result = cc.testing.assert_mean_field(model, iterated(20))
    assert [part.name for part in result.parts] == ["mu", "tau"]
    assert result.details["resolution"] < 1e-5
    result = cc.verify_mean_field(model, iterated(1))
    assert result.verdict == "fail"
    assert "may not have converged" in result.message


def test_a_sweep_is_told_from_a_slip(model):
    q = iterated(0)
    result = cc.verify_mean_field(model, q, swept(q["tau"].mean()))
    assert [part.verdict for part in result.parts] == ["pass", "fail"]
    assert "it is the best given the updated mu" in result.message
    assert cc.verify_mean_field(model, {"tau": q["tau"]}, {"mu": swept(q["tau"].mean())["mu"]})


def test_a_factor_for_each_entry_is_the_best_given_the_other_entries():
    with pm.Model() as model:
        pm.Normal("y", X @ pm.Normal("w", shape=3), observed=Y)
    precision, old = np.eye(3) + X.T @ X, np.array([0.5, 0.1, -0.2])
    own = np.diag(precision)
    means = old + (X.T @ Y - precision @ old) / own
    q = {"w": stats.norm(old, 0.3)}
    assert (
        "entry by entry"
        in cc.testing.assert_mean_field(model, q, {"w": stats.norm(means, own**-0.5)}).message
    )
    marginal = np.sqrt(np.diag(np.linalg.inv(precision)))
    (finding,) = cc.verify_mean_field(model, q, {"w": stats.norm(means, marginal)}).details["findings"]
    assert finding["parameter"] == "scale"
    np.testing.assert_allclose(finding["right"], own**-0.5)


def test_labels_that_interact_are_updated_entry_by_entry():
    with pm.Model() as model:
        s = pm.Bernoulli("s", 0.3, shape=3)
        pm.Normal("y", X @ s, observed=Y)
    p, gram = np.array([0.8, 0.2, 0.5]), X.T @ X
    odds = special.logit(0.3) + X.T @ Y - gram @ p + np.diag(gram) * (p - 0.5)
    q = {"s": stats.bernoulli(p)}
    assert cc.verify_mean_field(model, q, {"s": stats.bernoulli(special.expit(odds))})
    assert (
        cc.verify_mean_field(model, q, {"s": stats.bernoulli(special.expit(odds + 1e-3))}).verdict == "fail"
    )


def test_all_the_data_counted_in_each_cluster():
    with pm.Model() as model:
        pm.Normal(
            "y", pm.Normal("mu", shape=3)[pm.Categorical("z", np.ones(3) / 3, shape=20)], 0.5, observed=Y
        )
    r = special.softmax(X, axis=1)
    factor = stats.norm(4 * Y @ r / (1 + 4 * r.sum(axis=0)), (1 + 4 * len(Y)) ** -0.5)
    assert (
        "N = 20 was used for N_k"
        in cc.verify_mean_field(model, {"z": pm.Categorical.dist(r)}, {"mu": factor}).message
    )


@pytest.mark.slow
def test_topics():
    documents, words = np.repeat(np.arange(3), 6), RNG.integers(4, size=18)
    with pm.Model() as model:
        theta, phi = pm.Dirichlet("theta", np.full((3, 2), 0.5)), pm.Dirichlet("phi", np.full((2, 4), 0.1))
        pm.Categorical("words", phi[pm.Categorical("z", theta[documents])], observed=words)
    rng = np.random.default_rng(0)
    r, a, b = rng.dirichlet([1, 1], 18), rng.gamma(2, size=(3, 2)), rng.gamma(0.7, size=(2, 4)) + 0.1
    log_theta, log_phi = (special.digamma(x) - special.digamma(x.sum(axis=1, keepdims=True)) for x in (a, b))
    q = {"theta": pm.Dirichlet.dist(a), "phi": pm.Dirichlet.dist(b), "z": pm.Categorical.dist(r)}
    update = {
        "theta": pm.Dirichlet.dist(0.5 + np.eye(3)[documents].T @ r),
        "phi": pm.Dirichlet.dist(0.1 + r.T @ np.eye(4)[words]),
        "z": pm.Categorical.dist(logit_p=log_theta[documents] + log_phi.T[words]),
    }
    assert cc.verify_mean_field(model, q, update).details["resolution"] < 1e-5
    result = cc.verify_mean_field(model, q, {"z": pm.Categorical.dist(logit_p=log_phi.T[words])})
    assert result.details["findings"] and "the prior of z is left out" in result.message


def test_a_precision_matrix():
    with pm.Model() as model:
        precision = pm.Flat("Lambda", shape=(3, 3), initval=np.eye(3))
        pm.Potential("wishart", 1.5 * pm.math.logdet(precision) - precision.diagonal().sum() / 2)
        pm.MvNormal("x", pm.Normal("mu", shape=3), tau=precision, observed=X)
    m, cov, scale = np.array([0.5, 0.4, 0.7]), (np.eye(3) + 0.3) / 20, (np.eye(3) + 0.1) / 25
    q = {"mu": stats.multivariate_normal(m, cov), "Lambda": stats.wishart(25, scale)}
    new = np.linalg.inv(np.eye(3) + 20 * 25 * scale)
    result = cc.verify_mean_field(
        model, q, {"mu": stats.multivariate_normal(new @ (25 * scale) @ X.sum(axis=0), new)}
    )
    assert result and result.parts[0].details["exact"]


def test_a_factor_that_is_not_conjugate_is_averaged_numerically():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 2), pm.HalfCauchy("sigma", 1) + 0.1, observed=Y)
    q = {"sigma": stats.lognorm(0.3, scale=1.2), "mu": stats.norm(0.4, 0.3)}
    tau = WEIGHTS @ (1.2 * np.exp(0.3 * NODES) + 0.1) ** -2
    result = cc.verify_mean_field(model, q, {"mu": swept(tau)["mu"]})
    assert result and not result.parts[0].details["exact"]
    assert cc.verify_mean_field(model, q, {"mu": swept(1.01 * tau)["mu"]}).verdict == "fail"
    assert "the family is wrong" in cc.verify_mean_field(model, q, {"sigma": q["sigma"]}).message


def test_an_array_of_angles():
    angles = np.array([[0.3, 1.0, 0.6], [-2.0, -1.4, 3.0]])
    with pm.Model() as model:
        pm.VonMises("x", pm.VonMises("mu", 0, 1, shape=2)[:, None], 2, observed=angles)
    pull = 1 + 2 * np.exp(1j * angles).sum(axis=1)
    assert cc.verify_mean_field(model, {"mu": stats.vonmises(np.abs(pull), np.angle(pull))})


def test_the_bound_at_the_posterior_is_the_evidence():
    with pm.Model() as model:
        pm.Binomial("heads", 10, pm.Beta("p", 2, 3), observed=7)
    evidence = stats.betabinom.logpmf(7, 10, 2, 3)
    result = cc.testing.assert_elbo(model, cc.derive(model), evidence)
    assert abs(result.details["gap"]) < 1e-10
    assert result.log_evidence == pytest.approx(evidence)
    assert result.plot().axes


GAMMA = stats.gamma(3, scale=0.5).logpdf


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("prior", "log_prior", "factor"),
    [
        (lambda: pm.InverseGamma("a", 3, 2), stats.invgamma(3, scale=2).logpdf, stats.invgamma(0.8, scale=2)),
        (lambda: pm.Gamma("a", 3, 2), GAMMA, stats.gamma(0.05)),
        (lambda: pm.Gamma("a", 3, 2), GAMMA, stats.geninvgauss(0.5, 2)),
        (lambda: pm.Normal("a", 1, 2), stats.norm(1, 2).logpdf, stats.truncnorm(-0.3, np.inf)),
        (lambda: pm.Laplace("a", 0.2, 2), stats.laplace(0.2, 2).logpdf, stats.norm(0.5, 1)),
        (lambda: pm.StudentT("a", 3), stats.t(3).logpdf, stats.t(4, 1)),
        (lambda: pm.Poisson("a", 3), stats.poisson(3).logpmf, stats.nbinom(4, 0.4)),
    ],
    ids=["inverse gamma", "sparse gamma", "GIG", "truncated", "corner", "heavy tails", "counts"],
)
def test_the_bound_with_no_data_is_minus_the_divergence(prior, log_prior, factor):
    with pm.Model() as model:
        prior()
    if hasattr(factor, "pmf"):
        value = factor.expect(log_prior) + factor.entropy()
    else:
        low, high = factor.support()
        halves = integrate.tanhsinh(
            lambda x: factor.pdf(x) * (log_prior(x) - factor.logpdf(x)), [low, 0.2], [0.2, high]
        )
        value = halves.integral.sum()
    assert cc.verify_elbo(model, {"a": factor}, value)
    assert cc.verify_elbo(model, {"a": factor}, value + 0.02).verdict == "fail"


@pytest.mark.parametrize(
    ("trials", "verdict"), [(1, "pass"), pytest.param(3000, "inconclusive", marks=pytest.mark.slow)]
)
def test_a_bound_with_no_closed_form_is_right_or_inconclusive(trials, verdict):
    with pm.Model() as model:
        pm.Binomial("y", trials, logit_p=X @ pm.Normal("w", shape=3), observed=trials * (Y > 0))
    m, cov = np.array([1.0, -0.4, 0.3]), (np.eye(3) - 0.2) / 4
    logits = X @ m + np.outer(NODES, np.sqrt(np.sum(X @ cov * X, axis=1)))
    value = trials * WEIGHTS @ special.log_expit(np.where(Y > 0, logits, -logits)).sum(axis=1)
    value -= (m @ m + np.trace(cov) - 3 - np.linalg.slogdet(cov)[1]) / 2
    q = {"w": stats.multivariate_normal(m, cov)}
    result = cc.verify_elbo(model, q, value)
    assert result.verdict == verdict
    assert cc.verify_elbo(model, q, value + 2 * result.details["resolution"]).verdict == "fail"


def test_a_q_that_leaves_the_support_has_no_bound(model):
    result = cc.verify_elbo(model, {"mu": stats.norm(), "tau": stats.norm(1, 1)}, -40.0)
    assert result.verdict == "fail" and "−inf" in result.message
    assert (
        cc.verify_elbo(model, {"mu": stats.norm(), "tau": stats.norm(6, 1)}, -40.0).verdict == "inconclusive"
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"mu": lambda sd: stats.norm(0, sd)}, "takes sd, which is not an earlier variable"),
        ({"mu": [0.0, 1.0]}, r"mu in q must have shape \(\)"),
        ({"mu": stats.norm([0, 1])}, r"mu has shape \(2,\)"),
        ({"mu": stats.poisson(2)}, "factor for mu is discrete, but mu is continuous"),
        ({"nu": stats.norm()}, "names nu"),
        ({"tau": None}, "q omits tau"),
    ],
    ids=["argument", "point mass", "shape", "discrete", "name", "omitted"],
)
def test_a_bad_q_is_refused(model, change, words):
    q = {name: factor for name, factor in (iterated(0) | change).items() if factor is not None}
    with pytest.raises(ValueError, match=words):
        cc.verify_mean_field(model, q)
    with pytest.raises(ValueError, match=words):
        cc.verify_elbo(model, q, 0.0)
