import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import beta, gamma

import conjucheck_analytic as analytic
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional
from conjucheck_analytic.distributions.continuous import Beta
from conjucheck_analytic.distributions.counts import Categorical
from conjucheck_analytic.solution.solution import Solution
from tests.analytic.examples import EXAMPLES, ROWS, VALUES

STANDARD = analytic.normal_mean([], sigma=1, m=0, precision=1)


def solution_of(name, distribution, **keywords):
    return Solution(
        parameters={},
        net=BayesNet({name: Conditional(distribution)}),
        marginals={name: distribution},
        predictive=None,
        mode=None,
        log_evidence=None,
        formula="",
        responses=[],
        **keywords,
    )


def pareto(a):
    return analytic.pareto_uniform([], minimum=1, a=a)


# For whole shapes, the chance that one Beta variable exceeds another is a finite sum.
B_BEATS_A = sum(beta(12 + i, 90 + 83) / ((83 + i) * beta(1 + i, 83) * beta(12, 90)) for i in range(19))
KNOWN = {
    "smooth": (STANDARD, lambda mu: mu**2, 1, 1e-6),
    "step": (STANDARD, lambda mu: mu > 0.3, stats.norm.sf(0.3), 2e-4),
    "step on a slope": (STANDARD, lambda mu: mu + (mu > 1e-5), stats.norm.sf(1e-5), 2e-4),
    "rare event": (STANDARD, lambda mu: mu > 6, stats.norm.sf(6), 3e-10),
    "unseen event": (STANDARD, lambda mu: np.abs(mu - 1) < 1e-7, 2e-7 * stats.norm.pdf(1), 1e-4),
    "narrow peak": (STANDARD, lambda mu: stats.norm.pdf(mu, 1, 1e-3), stats.norm.pdf(1, 0, 1.0000005), 0.02),
    "lognormal": (STANDARD, lambda mu: np.exp(4 * mu), np.exp(8), 1),
    "pole": (STANDARD, lambda mu: np.abs(mu) ** -0.5, gamma(0.25) / (2**0.25 * np.sqrt(np.pi)), 3),
    "no variance": (pareto(1.3), lambda upper: upper, 1.3 / 0.3, 0.01),
    "A/B test": (
        solution_of("mu", Beta(np.array([12.0, 19]), np.array([90.0, 83]))),
        lambda mu: mu[:, 1] > mu[:, 0],
        B_BEATS_A,
        5e-4,
    ),
}


@pytest.mark.sweep
@pytest.mark.parametrize("name", KNOWN)
def test_the_error_covers_the_true_mean_and_is_small(name):
    solution, f, right, at_most = KNOWN[name]
    for seed in range(3):
        found = solution.expect(f, seed=seed)
        assert abs(found.value - right) <= found.error <= at_most


def test_a_near_certainty_keeps_its_doubt():
    poll = analytic.dirichlet_multinomial([727, 583, 137], alpha=1)
    found = poll.expect(lambda pi: pi[:, 0] > pi[:, 1])
    assert abs(found.value - stats.beta(728, 584).sf(0.5)) <= found.error < 3e-6
    assert float(found) == poll.expect(lambda pi: pi[:, 0] > pi[:, 1]).value


@pytest.mark.parametrize(
    ("solution", "f", "right"),
    [
        (pareto(1.0), lambda upper: upper, np.inf),
        (pareto(1.5), lambda upper: -(upper**2), -np.inf),
        (STANDARD, lambda mu: 1 / mu, np.nan),
        (analytic.normal_gamma([], m=0, kappa=1, a=0.5, b=1), lambda mu: mu, np.nan),
        (analytic.normal_gamma([], m=0, kappa=1, a=2, b=1), lambda mu: np.exp(mu), np.inf),
    ],
)
def test_a_mean_that_diverges(solution, f, right):
    found = solution.expect(f)
    assert_allclose([found.value, found.error], [right, np.inf])


def test_in_many_dimensions_a_heavy_tail_gives_an_estimate_with_no_bound():
    found = analytic.dirichlet_multinomial([0] * 7, alpha=1).expect(lambda pi: 1 / pi[:, 3])
    assert 0 < found.value < found.error == np.inf


def test_a_heavy_tail_that_starts_far_out_leaves_no_bound():
    assert STANDARD.expect(lambda mu: mu + 1e-9 * np.exp(0.7 * mu**2)).error == np.inf


@pytest.mark.sweep
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_scores_lead_back_to_their_values(example):
    net, rng = example.solve().net, np.random.default_rng(0)
    z = rng.normal(0, 1.2, (2500, sum(len(factor.entries) for factor in net.conditionals.values())))
    assert_allclose(np.hstack(list(net.to_normal(net.from_normal(z, rng), rng).values())), z, atol=1e-6)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("solution", "name"),
    [
        (analytic.regression_normal_gamma(ROWS, VALUES, precision=1, a=2, b=1), "w"),
        (analytic.wishart_precision(ROWS, mu=0, W=np.eye(2), nu=3), "Lambda"),
        (analytic.natural_categorical([0, 1, 2, 2], theta=[1, 1], nu=3), "eta"),
        (analytic.natural_gaussian(VALUES, theta=[0, 1], nu=1), "eta"),
        (analytic.linear_regression(np.eye(70), np.arange(70), sigma=1, precision=1), "w"),
    ],
)
def test_an_array_has_an_error_for_each_entry(solution, name):
    found, marginal = solution.expect(lambda **variables: variables[name]), solution.marginal(name)
    assert found.value.shape == found.error.shape == marginal.shape
    assert np.all(np.abs(found.value - marginal.mean()) <= found.error)
    assert np.all(found.error < 0.03 * marginal.std())


def test_a_discrete_variable_may_index():
    found = solution_of("k", Categorical(np.array([1.0, 2, 5]))).expect(lambda k: np.array([8.0, 4, 0])[k])
    assert abs(found.value - 2) <= found.error < 1e-3


def test_quadrature_is_taken_only_where_it_agrees():
    def with_quadrature(value):
        exact = solution_of("mu", Beta(2.0, 6.0), outer=("mu",), outer_mean=lambda f: (value, 1e-14))
        return exact.expect(lambda mu: mu)

    assert with_quadrature(0.25).error == 1e-14
    assert with_quadrature(np.inf).error == np.inf
    assert with_quadrature(0.26).value == pytest.approx(0.25, abs=1e-7)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda lamb: lamb, "did you mean 'lam'"),
        (lambda w: w[1] > w[0], r"first axis is the draw.*x\[:, 0\]"),
        (lambda w: np.log(w[:, 0] - 1), "f is NaN at w="),
        (lambda: 1, "must name at least one of the variables lam, w"),
        ("w", "f must be a function"),
    ],
)
def test_misuse_is_named(f, message):
    with pytest.raises(ValueError, match=message):
        analytic.regression_normal_gamma(ROWS, VALUES, precision=1, a=1, b=1).expect(f)
