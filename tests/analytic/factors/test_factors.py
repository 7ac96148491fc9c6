import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import conjucheck_analytic as analytic
from conjucheck.sampler_checks.draws import check_draws
from conjucheck_analytic.distributions.bayes_net import BayesNet
from conjucheck_analytic.distributions.continuous import Beta, Gamma, Normal, StudentT
from conjucheck_analytic.distributions.counts import Categorical
from conjucheck_analytic.distributions.variance_gamma import VarianceGamma
from conjucheck_analytic.factors import DirichletFactor, GaussianFactor, ScalarFactor, WishartFactor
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
        (ScalarFactor(Beta(0.01, 0.01)), lambda rng, k: rng.beta(0.01 * k, 0.01, N)),
        (ScalarFactor(Gamma(0.001, 1.0)), lambda rng, k: rng.gamma(0.001 * k, size=N)),
        (DirichletFactor([0.01, 0.02, 0.5]), lambda rng, k: rng.dirichlet([0.01 * k, 0.02, 0.5], N)),
        (WishartFactor.from_scale(W, 4.5), lambda rng, k: stats.wishart(4.5 * k, W).rvs(N, rng)),
        (ScalarFactor(stats.poisson(3)), lambda rng, k: rng.poisson(3 * k, N)),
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
    rng, factor = np.random.default_rng(4), ScalarFactor(distribution)
    values = factor.sample(N, rng, {})
    assert_allclose(
        factor.to_normal(values, rng, {})[:2000],
        stats.norm.ppf(distribution.cdf(values[:2000, None])),
        0,
        1e-6,
    )


def test_scores_reach_far_into_both_tails():
    scores = ScalarFactor(stats.norm()).to_normal(np.array([-30.0, 30]), np.random.default_rng(0), {})
    assert_allclose(scores[:, 0], [-30, 30])


@pytest.mark.parametrize(
    ("factor", "inside", "outside"),
    [
        (ScalarFactor(Beta(2.0, 3.0)), 0.5, [-0.1, 1.1, np.nan]),
        (ScalarFactor(stats.poisson(3)), 2, [-1, 2.5, np.inf]),
        (ScalarFactor(stats.rv_discrete(values=([0, 2, 5], [0.2, 0.3, 0.5]))), 2, [3, 1, 2.5]),
        (ScalarFactor(stats.rv_discrete(values=([0.5, 2.5], [0.5, 0.5]))), 0.5, [1, 2]),
        (ScalarFactor(Categorical(np.array([1.0, 0, 1]))), 2, [1, 0.5]),
        (ScalarFactor(stats.bernoulli(1.0)), 1, [0]),
        (ScalarFactor(stats.rv_histogram(([1, 0, 1], [0, 1, 2, 3]))), 0.5, [1.5]),
        (DirichletFactor([1, 2, 3]), [0.2, 0.3, 0.5], [[0.2, 0.3, 0.6], [-0.1, 0.6, 0.5]]),
        (WishartFactor.from_scale(MATRIX, 3), MATRIX, [[[1, 2], [2, 1]], [[2, 0], [0.5, 1]], -MATRIX]),
        (GaussianFactor(np.zeros(2), np.linalg.cholesky(MATRIX)), [1, 2], [[np.nan, np.nan], [np.inf, 1]]),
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
    factor = ScalarFactor(lambda rate: stats.poisson(rate[:, None] * [1, 2]), (2,), discrete=True)
    assert_independent_normals(factor.to_normal(factor.sample(N, rng, given), rng, given))


FACTORS = {
    "lam": ScalarFactor(Gamma(3.0, 2.0)),
    "other": ScalarFactor(Beta(2.0, 2.0)),
    "mu": ScalarFactor(lambda lam: Normal(1.0, lam**-0.5)),
    "w": GaussianFactor(
        lambda **given: np.outer(given["mu"], [1, 2]),
        np.eye(2),
        weight=lambda lam: lam,
        shape=(2,),
        parents=["mu"],
    ),
}


def test_a_chain_follows_the_parents_of_its_factors():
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
    entry = ScalarFactor(stats.gamma([1, 2, 3], scale=2)).at({}).entry((1,))
    assert_allclose(
        [entry.mean(), entry.cdf(3.0), entry.entropy()], [4, 1 - 2.5 * np.exp(-1.5), 2.2703628455]
    )


@pytest.mark.parametrize(
    "factor",
    [
        analytic.von_mises_mean([], concentration=1, m=3, kappa=2).net.conditionals["mu"],
        ScalarFactor(stats.vonmises(2, loc=3)),
    ],
)
@pytest.mark.parametrize("turns", [0, 1, -3])
def test_an_angle_scores_the_same_on_any_turn(factor, turns):
    angles = np.array([0.1, 2.9, 3.5, 6.1])
    scores = factor.to_normal(angles + 2 * np.pi * turns, np.random.default_rng(0), {})
    assert_allclose(scores[:, 0], stats.norm.ppf(stats.vonmises(2).cdf(angles - 3)), 1e-9)
