import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import conjucheck_analytic as analytic
from conjucheck.sampler_checks.draws import check_draws
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional
from conjucheck_analytic.distributions.continuous import Beta, Gamma, Normal, StudentT
from conjucheck_analytic.distributions.counts import Categorical
from conjucheck_analytic.distributions.dirichlet import Dirichlet
from conjucheck_analytic.distributions.gaussian import (
    JointGaussian,
    MultivariateNormal,
    MultivariateT,
    Stacking,
)
from conjucheck_analytic.distributions.wishart import InverseWishart, Wishart
from conjucheck_analytic.distributions.wishart_entries import VarianceGamma
from conjucheck_analytic.numerics.banded import Band
from tests.analytic.examples import EXAMPLES, MATRIX

N = 20_000
W = np.array([[2, 0.5, -0.3], [0.5, 1, 0.2], [-0.3, 0.2, 3]])
PINNED = {
    "beta": lambda: analytic.beta_bernoulli([], a=0.01, b=0.01),
    "beta at 1": lambda: analytic.beta_binomial(10, 10, a=0.01, b=0.01),
    "dirichlet": lambda: analytic.dirichlet_categorical([], alpha=[1e-4] * 4),
    "sparse dirichlet": lambda: analytic.dirichlet_multinomial([0, 3, 0, 0], alpha=0.003),
    "gamma": lambda: analytic.gamma_poisson([0], a=0.001, b=0.001),
    "normal gamma": lambda: analytic.normal_gamma([], m=0, kappa=1, a=0.001, b=0.001),
    "geometric": lambda: analytic.beta_geometric([], a=0.001, b=1),
    "pareto": lambda: analytic.pareto_uniform([], minimum=1, a=0.001),
    "wishart": lambda: analytic.wishart_precision([], mu=0, W=W, nu=2.01),
}


def assert_independent_normals(scores, independent=True):
    assert stats.kstest(scores, "norm").pvalue.min() > 1e-5
    if independent:
        size = scores.shape[1]
        correlation = np.corrcoef(np.hstack([scores, scores**2]).T)
        assert np.abs(correlation - np.eye(2 * size)).max() < 5.5 / np.sqrt(len(scores))


def posterior_scores(solution, rng):
    draws = solution.sample(N, rng)
    assert np.isfinite(solution.logpdf(draws)).all()
    return np.hstack(list(solution.net.to_normal(draws, rng).values()))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_exact_draws_score_as_independent_normals(example):
    solution, rng = example.solve(), np.random.default_rng(1)
    assert_independent_normals(posterior_scores(solution, rng))
    predictive = solution.predictive(**example.new)
    assert_independent_normals(predictive.to_normal(predictive.rvs(N, rng), rng), not predictive.discrete)


@pytest.mark.parametrize("name", PINNED)
def test_draws_that_rounding_pins_to_a_bound(name):
    solution, rng = PINNED[name](), np.random.default_rng(2)
    assert_independent_normals(posterior_scores(solution, rng))
    if name != "wishart":
        predictive = solution.predictive()
        assert_independent_normals(predictive.to_normal(predictive.rvs(N, rng), rng), independent=False)


# Given a lam that was kept from underflow, mu lacks the far tails of its marginal: a stated limit.
@pytest.mark.parametrize("name", [name for name in PINNED if name != "normal gamma"])
def test_pinned_draws_pass_the_judge(name):
    solution = PINNED[name]()
    draws = {key: value.reshape(4, -1, *value.shape[1:]) for key, value in solution.sample(8000, 0).items()}
    result = check_draws(draws, solution)
    assert result.verdict == "pass", result.message


@pytest.mark.parametrize(
    ("factor", "draw"),
    [
        (Conditional(Beta(0.01, 0.01)), lambda rng, k: rng.beta(0.01 * k, 0.01, N)),
        (Conditional(Gamma(0.001, 1.0)), lambda rng, k: rng.gamma(0.001 * k, size=N)),
        (
            Conditional(Dirichlet(np.array([0.01, 0.02, 0.5], float))),
            lambda rng, k: rng.dirichlet([0.01 * k, 0.02, 0.5], N),
        ),
        (Conditional(Wishart.from_scale(W, 4.5)), lambda rng, k: stats.wishart(4.5 * k, W).rvs(N, rng)),
        (Conditional(stats.poisson(3)), lambda rng, k: rng.poisson(3 * k, N)),
    ],
)
def test_scores_accept_other_generators_and_still_see_a_wrong_shape(factor, draw):
    rng = np.random.default_rng(3)
    assert_independent_normals(factor.to_normal(draw(rng, 1), rng, {}))
    assert stats.kstest(factor.to_normal(draw(rng, 1.3), rng, {}), "norm").pvalue.min() < 1e-10


@pytest.mark.parametrize(
    "distribution",
    [
        Beta(751.0, 251.0),
        Beta(0.5, 3.0),
        Gamma(1e12, 1.0),
        StudentT(1e9, 0.1, 3.0),
        stats.triang(0.3),
        VarianceGamma(1.5, 0.6, 0.8),
        VarianceGamma(32.0, 0.3, 1.0),
    ],
)
def test_interpolated_scores_match_direct_ones(distribution):
    rng, factor = np.random.default_rng(4), Conditional(distribution)
    values = factor.sample(N, rng, {})
    assert_allclose(
        factor.to_normal(values, rng, {})[:2000],
        stats.norm.ppf(distribution.cdf(values[:2000, None])),
        0,
        1e-6,
    )


def test_scores_reach_far_into_both_tails():
    scores = Conditional(stats.norm()).to_normal(np.array([-30.0, 30]), np.random.default_rng(0), {})
    assert_allclose(scores[:, 0], [-30, 30])


@pytest.mark.parametrize(
    ("factor", "inside", "outside"),
    [
        (Conditional(Beta(2.0, 3.0)), 0.5, [-0.1, 1.1, np.nan]),
        (Conditional(stats.poisson(3)), 2, [-1, 2.5, np.inf]),
        (Conditional(stats.rv_discrete(values=([0, 2, 5], [0.2, 0.3, 0.5]))), 2, [3, 1, 2.5]),
        (Conditional(stats.rv_discrete(values=([0.5, 2.5], [0.5, 0.5]))), 0.5, [1, 2]),
        (Conditional(Categorical(np.array([1.0, 0, 1]))), 2, [1, 0.5]),
        (Conditional(stats.bernoulli(1.0)), 1, [0]),
        (Conditional(stats.rv_histogram(([1, 0, 1], [0, 1, 2, 3]))), 0.5, [1.5]),
        (
            Conditional(Dirichlet(np.array([1, 2, 3], float))),
            [0.2, 0.3, 0.5],
            [[0.2, 0.3, 0.6], [-0.1, 0.6, 0.5]],
        ),
        (Conditional(Wishart.from_scale(MATRIX, 3)), MATRIX, [[[1, 2], [2, 1]], [[2, 0], [0.5, 1]], -MATRIX]),
        (
            Conditional(MultivariateNormal(np.zeros(2), np.linalg.cholesky(MATRIX))),
            [1, 2],
            [[np.nan, np.nan], [np.inf, 1]],
        ),
    ],
)
def test_outside_the_support(factor, inside, outside):
    values = np.array([inside, *outside], dtype=float)
    scores, density = factor.to_normal(values, np.random.default_rng(0), {}), factor.logpdf(values, {})
    assert scores.shape[1] == len(factor.entries)
    assert np.isfinite([*scores[0], density[0]]).all()
    assert np.isnan(scores[1:]).all()
    assert (density[1:] == -np.inf).all()


def test_a_conditional_scipy_distribution():
    rng = np.random.default_rng(5)
    given = {"rate": rng.gamma(3, size=N)}
    factor = Conditional(lambda rate: stats.poisson(rate[:, None] * [1, 2]), (2,), discrete=True)
    assert_independent_normals(factor.to_normal(factor.sample(N, rng, given), rng, given))


FACTORS = {
    "lam": Conditional(Gamma(3.0, 2.0)),
    "other": Conditional(Beta(2.0, 2.0)),
    "mu": Conditional(lambda lam: Normal(1.0, lam**-0.5)),
    "w": Conditional(
        lambda mu, lam: MultivariateNormal(np.outer(mu, [1, 2]), np.eye(2), weight=lam[:, None]), (2,)
    ),
}


def test_a_net_follows_the_parents_of_its_conditionals():
    net = BayesNet(FACTORS)
    assert [factor.parents for factor in FACTORS.values()] == [(), (), ("lam",), ("mu", "lam")]
    assert list(net.marginal(["mu"]).conditionals) == ["lam", "mu"]
    held = net.given({"lam": 4.0, "mu": 3.0}).marginal(["w"])
    assert_allclose(held.logpdf({"w": np.array([[2.0, 5]])}), stats.norm([3, 6], 0.5).logpdf([2, 5]).sum())
    with pytest.raises(ValueError, match="mu depends on lam, so it can be held only if lam is"):
        net.given({"mu": 3.0})
    with pytest.raises(ValueError, match="mu depends on lam, so lam must come first"):
        BayesNet({name: FACTORS[name] for name in ("mu", "lam")})


def test_a_scipy_distribution_gives_its_entries():
    entry = Conditional(stats.gamma([1, 2, 3], scale=2)).at({}).entry((1,))
    assert_allclose(
        [entry.mean(), entry.cdf(3.0), entry.entropy()], [4, 1 - 2.5 * np.exp(-1.5), 2.2703628455]
    )


@pytest.mark.parametrize(
    "factor",
    [
        analytic.von_mises_mean([], concentration=1, m=3, kappa=2).net.conditionals["mu"],
        Conditional(stats.vonmises(2, loc=3)),
    ],
)
@pytest.mark.parametrize("turns", [0, 1, -3])
def test_an_angle_scores_the_same_on_any_turn(factor, turns):
    angles = np.array([0.1, 2.9, 3.5, 6.1])
    scores = factor.to_normal(angles + 2 * np.pi * turns, np.random.default_rng(0), {})
    assert_allclose(scores[:, 0], stats.norm.ppf(stats.vonmises(2).cdf(angles - 3)), 1e-9)


def scaled_rows(rng):
    """Each kind of joint distribution, with two independent rows."""
    covs, means, alphas = np.array([W, 2 * W.T @ W]), rng.normal(size=(2, 3)), rng.uniform(0.5, 4, (2, 3))
    normal = MultivariateNormal.from_covariance(means, covs)
    return [
        (Dirichlet(alphas), map(stats.dirichlet, alphas)),
        (normal, map(stats.multivariate_normal, means, covs)),
        (MultivariateT(normal, np.array([3.0, 9])), map(stats.multivariate_t, means, covs, [3, 9])),
        (Wishart.from_scale(covs, np.array([3.5, 9])), map(stats.wishart, [3.5, 9], covs)),
        (InverseWishart(np.array([3.5, 9]), covs), map(stats.invwishart, [3.5, 9], covs)),
    ]


@pytest.mark.parametrize("kind", range(5))
def test_rows_are_independent_and_each_has_scipy_s_density(kind):
    rng = np.random.default_rng(6)
    distribution, rows = scaled_rows(rng)[kind]
    conditional = Conditional(distribution)
    draws = conditional.sample(N, rng, {})
    known = sum(np.array([row.logpdf(x) for x in draws[:5, i]]) for i, row in enumerate(rows))
    assert_allclose(conditional.logpdf(draws[:5], {}), known, rtol=1e-9)
    scores = conditional.to_normal(draws, rng, {})
    assert_independent_normals(scores, independent=False)
    for each in (scores, scores**2):
        assert np.abs(np.corrcoef(each.T) - np.eye(each.shape[1])).max() < 5.5 / np.sqrt(N)
    if distribution.inverts(scores.shape[1], has_parents=False):
        assert_allclose(conditional.from_normal(scores[:50], rng, {}), draws[:50], rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("width", [1, 2, 4])
def test_a_band_with_a_border_is_the_dense_gaussian(width):
    rng, layout = np.random.default_rng(7), Stacking({"walk": (9,), "w": (2,), "mu": ()})
    rows = np.abs(rng.normal(size=(5, 9, width))) * (
        np.add.outer(np.arange(9), np.arange(width)) < 9
    ) + np.eye(1, width)
    border = np.triu(rng.normal(size=(5, 12, 3)), -9) + 4 * np.eye(12, 3, -9)
    joint = JointGaussian(layout, rng.normal(size=(5, 12)), border, Band(rows))
    root = np.concatenate([np.pad(joint.band.dense(), ((0, 0), (0, 3), (0, 0))), border], axis=2)
    assert_allclose(joint.sparse_root().toarray(), root[0])
    covariances = np.linalg.inv(root.mT @ root)
    assert_allclose(joint.sd**2, np.diagonal(covariances, axis1=1, axis2=2))
    slopes = rng.normal(size=(5, 2, 12))
    spread = np.diagonal(slopes @ covariances @ slopes.mT, axis1=1, axis2=2)
    assert_allclose(joint.combination(np.zeros(2), slopes).var(), spread)
    x = rng.normal(size=(5, 12))
    given = layout.split(x)
    known = [
        stats.multivariate_normal(*each[:2]).logpdf(each[2])
        for each in zip(joint.mean, covariances, x, strict=True)
    ]
    assert_allclose(sum(joint.conditional(name, given).logpdf(given[name]) for name in given), known)
