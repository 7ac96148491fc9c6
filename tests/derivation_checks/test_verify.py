import json
import pickle

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import conjucheck as cc
from conjucheck.results.result import panels_of
from tests.derivation_checks.textbook import (
    MIDGE,
    WINGS,
    coin_model,
    normal_gamma_claim,
    normal_gamma_model,
    normal_gamma_update,
    normal_model,
    poisson_model,
)

MILLION = 1_000_000


def assert_passes(model, claim):
    result = cc.verify(model, claim)
    assert result.verdict == "pass", result.message
    return result


def assert_fails(model, claim, words=""):
    result = cc.verify(model, claim)
    assert result.verdict == "fail", result.message
    assert words in result.message


def test_midge_passes_with_its_published_evidence():
    result = assert_passes(normal_gamma_model(), normal_gamma_claim(**MIDGE))
    assert result.log_evidence == pytest.approx(3.37927655736, abs=1e-10)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["largest_difference"] < 1e-11
    assert pickle.loads(pickle.dumps(result)).message == result.message


def test_the_shift_that_a_pass_promises_to_see_is_seen():
    model, sd = normal_model(), 1.75**-0.5
    mean = 0.075 * sd**2
    resolution = assert_passes(model, {"mu": stats.norm(mean, sd)}).details["resolution"]
    for seed in range(5):
        assert cc.verify(model, {"mu": stats.norm(mean + resolution * sd, sd)}, seed=seed).verdict == "fail"


def test_the_panel_is_flat_only_for_a_right_claim():
    def height(claim):
        (panel,) = panels_of(cc.verify(coin_model(), claim))
        return max(np.ptp(series.y) for series in panel.series)

    assert height({"p": stats.beta(10, 6)}) < 1e-10 < 0.1 < height({"p": stats.beta(9, 6)})


@pytest.mark.sweep
@pytest.mark.parametrize(("n", "offset"), [(1, 0), (1000, 1e8), (MILLION, 0), (MILLION, 1e6)])
def test_a_right_normal_gamma_passes_at_any_size(n, offset):
    x = np.random.default_rng(n).normal(offset + 2, 3, n)
    # PyMC 5 holds these in float32, and computes with them so.
    prior = {"m": offset, "kappa": 3, "a": 2.5, "b": 3}
    assert_passes(normal_gamma_model(x, **prior), normal_gamma_claim(**normal_gamma_update(x, **prior)))


@pytest.mark.slow
def test_half_a_count_is_seen_among_a_million():
    x = np.random.default_rng(0).poisson(3, MILLION)
    model = poisson_model(x, a=0.5, b=3)
    assert_passes(model, {"rate": stats.gamma(0.5 + x.sum(), scale=1 / (3 + MILLION))})
    assert_fails(model, {"rate": stats.gamma(x.sum(), scale=1 / (3 + MILLION))}, "rate: a is")


@pytest.mark.parametrize("noise", [{"sigma": 3}, {"tau": 3}])
def test_narrow_constants_spoil_neither_the_verdict_nor_the_evidence(noise):
    x = np.random.default_rng(0).normal(40, 1, 100_000)
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("mu", 0, tau=30000), observed=x, **noise)
    tau = noise.get("tau", 1 / 9)
    precision = 30000 + len(x) * tau
    posterior = stats.norm(tau * x.sum() / precision, precision**-0.5)
    mu = posterior.mean()
    evidence = (
        stats.norm(mu, tau**-0.5).logpdf(x).sum()
        + stats.norm(0, 30000**-0.5).logpdf(mu)
        - posterior.logpdf(mu)
    )
    assert cc.verify_evidence(model, evidence, {"mu": posterior}).verdict == "pass"


@pytest.mark.parametrize(
    ("heads", "tosses", "a"),
    [
        (750_000, MILLION, 1),
        (MILLION, MILLION, 0.5),
        (3, 10**9, 1),
        (10, 10, 0.01),
        (0, 0, 0.01),
        (0, 10, 0.001),
    ],
)
def test_a_right_beta_passes_beside_a_boundary(heads, tosses, a):
    assert_passes(coin_model(heads, tosses, a, a), {"p": stats.beta(a + heads, a + tosses - heads)})


def test_an_explicit_inverse_is_allowed_its_rounding_and_no_more():
    X = np.vander(np.linspace(0, 1, 60), 7)
    y = X @ np.arange(7) + np.random.default_rng(0).normal(0, 0.5, 60)
    with pm.Model() as model:
        pm.Normal("y", X @ pm.Normal("w", 0, 100, shape=7), 0.5, observed=y)
    cov = np.linalg.inv(4 * X.T @ X + 1e-4 * np.eye(7))
    mean = cov @ X.T @ y * 4
    assert_passes(model, {"w": stats.multivariate_normal(mean, cov)})
    assert_fails(model, {"w": stats.multivariate_normal(mean, cov * 1.0001)}, "w: cov")


def test_a_slip_among_many_weights_is_named():
    X = np.random.default_rng(0).normal(size=(90, 80))
    with pm.Model() as model:
        pm.Normal("y", X @ pm.Normal("w", 0, 1, shape=80), 1, observed=X[:, 0])
    cov = np.linalg.inv(X.T @ X + np.eye(80))
    mean = cov @ X.T @ X[:, 0]
    assert_fails(model, {"w": stats.multivariate_normal(mean + np.eye(80)[7], cov)}, "w: mean[7] is")


@pytest.mark.parametrize("claimed", [stats.norm(1e9, 1e-9), stats.norm(0.5, 1e-20)])
def test_a_wild_claim_is_still_refitted(claimed):
    assert_fails(normal_model([1.0], sigma=1), {"mu": claimed}, "should be 0.707107")


def test_a_tiny_shape_hides_no_slip():
    model = poisson_model([0], a=0.001, b=0.001)
    assert_passes(model, {"rate": stats.gamma(0.001, scale=1 / 1.001)})
    assert_fails(model, {"rate": stats.gamma(0.002, scale=1 / 1.001)}, "should be 0.001")
    assert_fails(model, {"rate": stats.gamma(0.001, scale=1 / 2.001)}, "should be 1.001")


def test_no_usable_point_is_inconclusive():
    result = cc.verify(poisson_model([0], a=1e-9, b=1), {"rate": stats.gamma(1e-9, scale=0.5)})
    assert (result.verdict, result.log_evidence) == ("inconclusive", None)
    assert "boundary" in result.message


def test_rounding_that_could_hide_a_slip_is_inconclusive():
    result = cc.verify(coin_model(10**14, 2 * 10**14, 1, 1), {"p": stats.beta(1e14 + 1, 1e14 + 1)})
    assert result.verdict == "inconclusive"
    assert "rounding" in result.message


def test_impossible_data_is_not_blamed_on_the_claim():
    result = cc.verify(coin_model(heads=9, tosses=5), {"p": stats.beta(2, 2)})
    assert result.verdict == "inconclusive"
    assert "data" in result.message


def test_a_half_normal_claimed_for_a_normal_fails():
    model, sd = normal_model([1.0, -1.0]), 1.5**-0.5
    assert_fails(model, {"mu": stats.halfnorm(0, sd)}, "the family is wrong: it is norm(")
    with pm.Model() as flat:
        pm.Normal("x", pm.Flat("mu"), 1, observed=[0.0])
    assert_fails(flat, {"mu": stats.halfnorm(0, 1)}, "support is too narrow")


def test_a_normal_claimed_for_a_half_normal_fails():
    with pm.Model() as model:
        pm.Normal("x", pm.HalfNormal("mu", 1), 1, observed=[6.0])
    sd = 0.5**0.5
    assert_passes(model, {"mu": stats.truncnorm(-3 / sd, np.inf, 3, sd)})
    assert_fails(model, {"mu": stats.norm(3, sd)}, "support is too wide")


@pytest.mark.parametrize("factor", [1 + 1e-4, 1 - 1e-4])
def test_a_bound_that_is_slightly_off_fails(factor):
    with pm.Model() as model:
        pm.Uniform("x", 0, pm.Pareto("upper", 2, 1), observed=[1.0, 3.0, 2.5])
    assert_passes(model, {"upper": stats.pareto(5, scale=3)})
    assert_fails(model, {"upper": stats.pareto(5, scale=3 * factor)}, f"scale is {3 * factor:g}, should be 3")


def test_a_second_mode_far_from_the_claim_is_found():
    with pm.Model() as model:
        pm.NormalMixture("mu", [0.5, 0.5], [3, 60], 0.01)
    assert_fails(model, {"mu": stats.norm(3, 0.01)})


def test_data_potentials_and_arrays():
    counts = np.array([[1.0, 0, 4], [2, 2, 7]])
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 1, shape=(2, 3))
        pm.Poisson("x", pm.Deterministic("mean", 2 * rate), observed=pm.Data("counts", counts))
        pm.Potential("tilt", -0.25 * rate)
    assert_passes(model, {"rate": stats.gamma(2 + counts, scale=1 / 3.25)})
    pm.set_data({"counts": counts + np.eye(2, 3, 2)}, model=model)
    assert_fails(model, {"rate": stats.gamma(2 + counts, scale=1 / 3.25)}, "a[0,2] is 6, should be 7")


def test_a_discrete_variable_and_one_that_depends_on_it():
    centres = np.array([-1.0, 0.5, 4.0])
    with pm.Model() as model:
        z = pm.Categorical("z", [0.2, 0.3, 0.5])
        pm.Normal("x", pm.Normal("mu", pt.as_tensor(centres)[z], 1), 1, observed=-2.0)
    weights = np.array([0.2, 0.3, 0.5]) * stats.norm(centres, 2**0.5).pdf(-2)

    def claim(weights):
        table = stats.rv_discrete(values=([0, 1, 2], weights / weights.sum()))
        return {"z": table, "mu": lambda z: stats.norm((centres[z] - 2) / 2, 0.5**0.5)}

    assert assert_passes(model, claim(weights)).log_evidence == pytest.approx(np.log(weights.sum()))
    # The last value has probability 0.0004, so it is not among the claim's draws.
    assert_fails(model, claim(weights * [1, 1, 2]), "z=2")
    assert_fails(model, claim(weights * [1, 1, 0]), "z=2")


def test_a_count_with_a_shifted_posterior():
    with pm.Model() as model:
        pm.Binomial("seen", pm.Poisson("n", 12), 0.25, observed=4)
    assert_passes(model, {"n": stats.poisson(9, loc=4)})
    assert_fails(model, {"n": stats.poisson(12, loc=4)}, "n: mu is 12, should be 9")


def test_a_vector_of_indicators():
    x = np.array([-1.0, 0.3, 9.0])
    with pm.Model() as model:
        pm.Normal("x", 2 * pm.Bernoulli("z", 0.5, shape=3), 1, observed=x)
    p = special.expit(2 * x - 2)
    assert_passes(model, {"z": stats.bernoulli(p)})
    assert_fails(model, {"z": stats.bernoulli(np.array([p[0], 0.5, p[2]]))}, "p[1] is 0.5")


def test_a_transform_that_restricts_the_support_counts():
    with pm.Model() as model:
        pm.Normal("mu", [0, 1], 1, transform=pm.distributions.transforms.ordered, initval=[0, 1])
    assert_fails(model, {"mu": stats.norm([0, 1], 1)}, "support is too wide")


def test_a_simplex_is_not_a_cube():
    with pm.Model() as model:
        pm.Beta("p", [2, 3], 1)
    assert_fails(model, {"p": stats.dirichlet([2, 3])})


def test_a_saturated_sigmoid_is_no_fault_of_the_claim():
    with pm.Model() as model:
        eta = pm.Flat("eta")
        pm.Potential("density", 0.1 * pt.log(1 - pt.sigmoid(eta)) + pt.log(pt.sigmoid(eta)))
        pm.Bernoulli("x", logit_p=eta, observed=[1, 1])

    class LogOdds(stats.rv_continuous):
        """Of a Beta(3, 0.1), which has a fortieth of its mass where 1 − sigmoid rounds to 0."""

        def _logpdf(self, x):
            return 3 * special.log_expit(x) + 0.1 * special.log_expit(-x) - special.betaln(3, 0.1)

        def _rvs(self, size, random_state):
            return np.log(random_state.gamma(3, size=size) / random_state.gamma(0.1, size=size))

    assert_passes(model, {"eta": LogOdds()()})


def test_multivariate_t_inverse_wishart_and_angles():
    cov = np.array([[2.0, 0.5], [0.5, 1.0]])
    with pm.Model() as model:
        pm.MvStudentT("w", nu=4, mu=[1, 2], scale=cov)
    assert_passes(model, {"w": stats.multivariate_t([1, 2], cov, df=4)})
    assert_fails(model, {"w": stats.multivariate_t([1, 2], 2 * cov, df=4)}, "the covariance was given")

    def inverse_wishart(value, scale):
        log_determinant = 2 * pt.log(pt.diagonal(pt.linalg.cholesky(value))).sum()
        return -(4 + 3) / 2 * log_determinant - pt.trace(pt.linalg.solve(value, scale)) / 2

    rows = np.array([[1.0, 2], [-1, 0.5], [0, 3]])
    with pm.Model() as model:
        Sigma = pm.CustomDist("Sigma", cov, logp=inverse_wishart, signature="(d,d)->(d,d)")
        pm.MvNormal("x", np.zeros(2), cov=Sigma, observed=rows)
    assert_passes(model, {"Sigma": stats.invwishart(7, cov + rows.T @ rows)})
    assert_fails(model, {"Sigma": stats.invwishart(6, cov + rows.T @ rows)}, "df is 6, should be 7")

    with pm.Model() as model:
        pm.VonMises("angle", 3, 0.5)
    assert_passes(model, {"angle": stats.vonmises(0.5, loc=3)})


def test_a_flat_prior_has_no_evidence():
    with pm.Model() as model:
        pm.Normal("x", pm.Flat("mu"), 1, observed=[1.0])
    assert assert_passes(model, {"mu": stats.norm(1, 1)}).log_evidence is None


def test_a_solution_answers_for_its_evidence_too():
    exact = cc.analytic.normal_gamma(WINGS, m=1.9, kappa=1, a=0.5, b=0.005)
    assert_passes(normal_gamma_model(), exact)
    exact.log_evidence += 1e-5
    assert_fails(normal_gamma_model(), exact, "the log evidence is 3.379286")


@pytest.mark.parametrize(
    ("claim", "words"),
    [
        ({"lam": stats.gamma(5)}, "omits mu"),
        ({"mu": lambda lam: stats.norm(0, lam)}, "omits lam"),
        ({"lam": stats.gamma(5), "mean": stats.norm()}, "names mean, which the model does not have"),
        ({"lam_log__": stats.norm(), "mu": stats.norm()}, "did you mean lam?"),
        ({"lam": stats.gamma(5), "mu": stats.norm(), "x": stats.norm()}, "x, which is observed"),
        ({"lam": stats.gamma(5), "mu": stats.norm([0, 1])}, r"has shape \(2,\), but mu has shape \(\)"),
        ({"lam": stats.gamma, "mu": stats.norm()}, "unfrozen"),
        ([stats.norm()], "dict from variable name"),
    ],
)
def test_a_claim_that_does_not_match_the_model_is_refused(claim, words):
    with pytest.raises(ValueError, match=words):
        cc.verify(normal_gamma_model(), claim)


def test_the_model_must_be_one_with_a_posterior():
    with pytest.raises(ValueError, match=r"must be a pm\.Model"):
        cc.verify(normal_gamma_model, {"mu": stats.norm()})
    with pytest.raises(ValueError, match="no unobserved variable"):
        cc.verify(pm.Model(), {"mu": stats.norm()})


@pytest.mark.parametrize(("extra", "verdict"), [(0, "pass"), (1, "fail")])
def test_a_flat_matrix_that_serves_as_a_covariance_is_positive_definite(extra, verdict):
    X = np.random.default_rng(0).normal(size=(12, 2))
    with pm.Model() as model:
        pm.MvNormal("X", np.zeros(2), cov=pm.Flat("S", shape=(2, 2)), observed=X)
    # |S|^(−N/2) is the inverse Wishart's |S|^(−(df + D + 1)/2) at df = N − 3.
    assert cc.verify(model, {"S": stats.invwishart(9 + extra, X.T @ X)}).verdict == verdict

    def logp(S):
        return -(12 + extra) / 2 * np.log(np.linalg.det(S)) - np.trace(np.linalg.solve(S, X.T @ X)) / 2

    assert cc.verify_density(model, logp).verdict == verdict
