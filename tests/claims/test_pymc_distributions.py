"""PyMC's distributions as the entries of a claim."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import conjucheck as cc
from conjucheck.claims import as_net, pymc_graphs
from conjucheck.claims.reading import as_named
from conjucheck.factor_graph.numpy_backend import numpy_function

pytestmark = pytest.mark.filterwarnings("ignore:The Wishart distribution")

P = np.array([[0.2, 0.5, 0.3], [0.7, 0.1, 0.2]])
S = np.array([[2.0, 0.6], [0.6, 1.0]])
V = np.array([0.7, 1.9])
SPELLED = [
    (pm.Normal, dict(mu=V, sigma=2)),
    (pm.Normal, dict(mu=0.3, tau=V)),
    (pm.StudentT, dict(nu=4, mu=1, lam=3)),
    (pm.TruncatedNormal, dict(mu=V, sigma=2, lower=0, upper=3)),
    (pm.LogNormal, dict(mu=0.4, sigma=V)),
    (pm.Gamma, dict(alpha=3, beta=V)),
    (pm.Exponential, dict(lam=3)),
    (pm.Exponential, dict(scale=3)),
    (pm.InverseGamma, dict(alpha=3, beta=V)),
    (pm.Wald, dict(mu=V, lam=3, alpha=0.5)),
    (pm.Beta, dict(alpha=2, beta=V)),
    (pm.VonMises, dict(mu=1, kappa=2)),
    (pm.Bernoulli, dict(logit_p=V)),
    (pm.Poisson, dict(mu=V)),
    (pm.Categorical, dict(p=P)),
    (pm.Categorical, dict(logit_p=np.log(P[0]))),
    (pm.Dirichlet, dict(a=5 * P)),
    (pm.Multinomial, dict(n=[4, 6], p=P)),
    (pm.MvNormal, dict(mu=V, tau=S)),
    (pm.MvNormal, dict(mu=P.T, cov=S)),
    (pm.MvNormal, dict(mu=V, chol=np.linalg.cholesky(S))),
    (pm.MvStudentT, dict(nu=5, mu=P.T, scale=S)),
    (pm.DirichletMultinomial, dict(n=6, a=5 * P[0])),
    (pm.MatrixNormal, dict(mu=S, rowchol=np.linalg.cholesky(S), colchol=np.diag(V))),
    (pm.Wishart, dict(nu=5, V=S)),
    (pm.Weibull, dict(alpha=2, beta=V)),
    (pm.Laplace, dict(mu=V, b=3)),
    (pm.Binomial, dict(n=7, p=P[0])),
]
COMPOSED = {
    "half-normal": lambda: pm.HalfNormal.dist(V, shape=(3, 2)),
    "truncated": lambda: pm.Truncated.dist(pm.Exponential.dist(V), lower=0.5),
    "mixture": lambda: pm.Mixture.dist([0.3, 0.7], [pm.Normal.dist(), pm.Normal.dist(3, 2)]),
    "expression": lambda: pm.math.exp(pm.Logistic.dist(V, 0.2)),
}


def assert_is_as_in_pymc(rv):
    factor, rng = as_net({"x": rv}).conditionals["x"], np.random.default_rng(0)
    draws = factor.sample(400, rng, {})
    expected = [numpy_function([], [pm.logp(rv, draw.astype(rv.dtype))])()[0].sum() for draw in draws[:2]]
    np.testing.assert_allclose(factor.logpdf(draws[:2], {}), expected, rtol=1e-6)
    assert stats.kstest(factor.to_normal(draws, rng, {}).ravel(), "norm").pvalue > 1e-4


@pytest.mark.sweep
@pytest.mark.parametrize(("family", "parameters"), SPELLED, ids=lambda each: getattr(each, "__name__", ""))
def test_a_family_keeps_its_density_and_the_user_s_names(family, parameters):
    rv = family.dist(**parameters)
    assert_is_as_in_pymc(rv)
    found = as_named(rv)
    assert found.written.keys() == parameters.keys()
    for name, value in found.rewritten().written.items():
        np.testing.assert_allclose(value, np.broadcast_to(parameters[name], value.shape))


@pytest.mark.parametrize("name", COMPOSED)
def test_a_composed_distribution_keeps_its_density(name):
    assert_is_as_in_pymc(COMPOSED[name]())


def test_a_form_is_built_once_for_all_values_of_its_parameters():
    pymc_graphs._forms.clear()
    scales = (0.3, 0.7, 1.1)
    found = [as_named(pm.Truncated.dist(pm.Laplace.dist(0.1, b), lower=0.1)) for b in scales]
    assert len(pymc_graphs._forms) == 1
    densities = [each.conditional().logpdf(np.array([1.1]), {})[0] for each in found]
    np.testing.assert_allclose(densities, stats.expon.logpdf(1, scale=scales))


def test_a_random_walk_is_a_claim_but_draws_cannot_be_held_against_it():
    walk = pm.GaussianRandomWalk.dist(sigma=0.5, init_dist=pm.Normal.dist(), steps=3)
    with pm.Model() as model:
        pm.MvNormal("x", np.zeros(4), 1 + 0.25 * np.minimum.outer(range(4), range(4)))
    assert cc.verify(model, {"x": walk}).verdict == "pass"
    with pytest.raises(ValueError, match="no distribution function"):
        cc.check_draws({"x": np.random.default_rng(0).normal(size=(4, 100, 4))}, {"x": walk})


def test_stick_breaking_weights_keep_to_the_simplex():
    with pm.Model() as model:
        pm.Dirichlet("x", [1, 2])
    assert cc.verify(model, {"x": pm.StickBreakingWeights.dist(2, 1)}).verdict == "pass"
    assert cc.verify(model, {"x": pm.StickBreakingWeights.dist(3, 1)}).verdict == "fail"


def test_draws_of_labels_and_of_rows_are_checked():
    rng = np.random.default_rng(0)
    draws = {
        "z": np.stack([rng.choice(3, (4, 1000), p=p) for p in P], axis=-1),
        "theta": np.stack([rng.dirichlet(5 * p, (4, 1000)) for p in P], axis=-2),
    }
    claim = {"z": pm.Categorical.dist(p=P), "theta": pm.Dirichlet.dist(5 * P)}
    assert cc.check_draws(draws, claim).verdict == "pass"
    assert cc.check_draws(draws, claim | {"z": pm.Categorical.dist(p=P[::-1])}).verdict == "fail"
    assert cc.check_draws(draws, claim | {"theta": pm.Dirichlet.dist(9 * P)}).verdict == "fail"


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (lambda: pm.Normal, r"pm.Normal.dist\(...\)"),
        (lambda: pm.math.ones(3), "nothing random"),
        (lambda: pm.Gamma.dist(-1, 1), r"pm.Gamma\(alpha=-1, beta=1\), whose parameters are out of range"),
        (lambda: pm.Laplace.dist(0, -1), "out of range"),
        (lambda: pm.Normal.dist(pm.Normal.dist()), "random parameter"),
        (pm.Flat.dist, "pm.Flat, for which PyMC gives no density or no draws"),
        (lambda: pm.CustomDist.dist(logp=lambda x: -x * x), "no density or no draws"),
    ],
)
def test_what_is_no_distribution_is_refused(entry, words):
    with pytest.raises(ValueError, match=words):
        as_net({"x": entry()})


GRID = np.linspace(0, 2, 9)
# PyMC has no distribution function for these, or one that fails on arrays or between the whole numbers.
IN_SCIPY = {
    "hypergeometric": (lambda: pm.HyperGeometric.dist(20, 7, 12), stats.hypergeom(20, 7, 12)),
    "beta-binomial": (lambda: pm.BetaBinomial.dist(n=9, alpha=V, beta=3), stats.betabinom(9, V, 3)),
    "sums past a byte": (
        lambda: pm.BetaBinomial.dist(n=120, alpha=99, beta=99),
        stats.betabinom(120, 99, 99),
    ),
    "skew normal": (lambda: pm.SkewNormal.dist(alpha=3, mu=V, sigma=2), stats.skewnorm(3, V, 2)),
    "kinked": (lambda: pm.AsymmetricLaplace.dist(kappa=2, mu=0, b=1), stats.laplace_asymmetric(2)),
    "heavy tailed": (lambda: pm.HalfStudentT.dist(1, 2), stats.halfcauchy(0, 2)),
    "folded": (lambda: abs(pm.Normal.dist(1, 1)), stats.foldnorm(1)),
    "interpolated": (lambda: pm.Interpolated.dist(GRID, GRID), stats.triang(1, 0, 2)),
    "counts as floats": (
        lambda: pm.Truncated.dist(pm.Geometric.dist(0.3), 2, 6),
        stats.boltzmann(-np.log(0.7), 5, loc=2),
    ),
    "zero-inflated": (
        lambda: pm.ZeroInflatedPoisson.dist(0.6, 3),
        stats.rv_discrete(values=(range(40), 0.6 * stats.poisson.pmf(range(40), 3) + 0.4 * np.eye(40)[0]))(),
    ),
    "hurdle": (
        lambda: pm.HurdlePoisson.dist(0.6, 3),
        stats.rv_discrete(
            values=(range(40), [0.4, *0.6 * stats.poisson.pmf(range(1, 40), 3) / stats.poisson.sf(0, 3)])
        )(),
    ),
}


@pytest.mark.parametrize("name", IN_SCIPY)
def test_draws_score_as_they_do_against_the_same_distribution_of_scipy_s(name):
    claim, reference = {"x": IN_SCIPY[name][0]()}, IN_SCIPY[name][1]
    draws = reference.rvs((4000, *np.shape(reference.median())), random_state=0).astype(float)
    ours, theirs = (
        as_net(each).to_normal({"x": draws}, np.random.default_rng(0))["x"]
        for each in (claim, {"x": reference})
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    draws = draws.reshape(4, 1000, *draws.shape[1:])
    assert cc.check_draws({"x": draws}, claim).verdict == "pass"
    assert cc.check_draws({"x": np.maximum(draws, draws[::-1])}, claim).verdict == "fail"
