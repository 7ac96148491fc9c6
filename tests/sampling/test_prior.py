import pickle

import numpy as np
import pymc as pm
import pytest
from pymc.distributions import transforms
from scipy import special, stats

import conjucheck as cc
from conjucheck.catalogue import PROBLEMS

N = 3000


def target_of(build):
    with pm.Model() as model:
        build()
    return cc.Problem(model).target()


def cube(target, n=N):
    return np.random.default_rng(0).random((n, target.dim))


def prior_draws(target):
    return target.constrain(target.prior_transform(cube(target)))


def assert_drawn_from(values, distribution):
    assert stats.kstest(np.ravel(values), distribution.cdf).pvalue > 1e-4


def test_prior_and_likelihood_carry_their_constants_on_condensed_data():
    target = cc.problem("horse_kicks").target()
    inputs, z = cc.problem("horse_kicks").inputs, np.array([[-0.7], [0.2]])
    prior = stats.gamma(inputs["a"], scale=1 / inputs["b"]).logpdf(np.exp(z[:, 0])) + z[:, 0]
    likelihood = stats.poisson(np.exp(z)).logpmf(np.asarray(inputs["x"])).sum(axis=1)
    np.testing.assert_allclose(target.log_prior(z), prior, rtol=1e-10)
    np.testing.assert_allclose(target.log_likelihood(z), likelihood, rtol=1e-10)
    assert target.log_prior(z[0]) + target.log_likelihood(z[0]) == pytest.approx(target.logp(z[0]))
    assert target.log_likelihood([np.nan]) == target.log_likelihood([[np.nan]])[0] == -np.inf


def test_a_transform_that_cuts_the_support_leaves_a_normalised_prior_and_the_same_evidence():
    target = cc.problem("serial_numbers").target()
    z = np.linspace(-40, 40, 8001)
    assert np.trapezoid(np.exp(target.log_prior(z[:, None])), z) == pytest.approx(1, abs=1e-6)
    x = target.prior_transform((np.arange(N)[:, None] + 0.5) / N)
    evidence = special.logsumexp(target.log_likelihood(x)) - np.log(N)
    assert evidence == pytest.approx(target.exact().log_evidence, abs=1e-4)


@pytest.mark.slow
def test_each_variable_follows_its_parents():
    def build():
        scale = pm.HalfNormal("scale", 2)
        pm.TruncatedNormal("cut", 0, scale, lower=0, shape=2)
        pm.Uniform("below", 0, scale)
        pm.GaussianRandomWalk("walk", sigma=scale, init_dist=pm.Normal.dist(), shape=3)

    target = target_of(build)
    found = prior_draws(target)
    scale = found["scale"]
    assert_drawn_from(scale, stats.halfnorm(scale=2))
    assert_drawn_from(found["cut"] / scale[:, None], stats.halfnorm())
    assert_drawn_from(found["below"] / scale, stats.uniform())
    assert_drawn_from(np.diff(found["walk"]) / scale[:, None], stats.norm())
    u = cube(target, 3)
    np.testing.assert_allclose(target.prior_transform(u), [target.prior_transform(row) for row in u])


def ordered():
    pm.Normal("x", shape=4, transform=transforms.ordered, initval=np.arange(4.0))


def lkj():
    pm.LKJCholeskyCov("x", n=3, eta=2, sd_dist=pm.Exponential.dist(1), compute_corr=False)


@pytest.mark.parametrize(
    ("build", "statistic", "right"),
    [
        (lambda: pm.Dirichlet("x", [0.2, 1, 3]), lambda x: x[:, 1], stats.beta(1, 3.2)),
        (ordered, lambda x: special.ndtr(x[:, 1]), stats.beta(2, 3)),
        (lkj, lambda x: x[:, 3] / np.linalg.norm(x[:, 3:], axis=1), stats.beta(2.5, 2.5, -1, 2)),
        (
            lambda: pm.MvStudentT("x", nu=3, mu=[0, 1], scale=np.eye(2) + 1),
            lambda x: x[:, 1] - x[:, 0],
            stats.t(3, 1, np.sqrt(2)),
        ),
        (lambda: pm.Wald("x", 1, 2), lambda x: x, stats.invgauss(0.5, scale=2)),
        (lambda: pm.SkewNormal("x", alpha=[3, -1]), lambda x: x[:, 1], stats.skewnorm(-1)),
    ],
)
def test_priors_without_a_quantile_function(build, statistic, right):
    assert_drawn_from(statistic(prior_draws(target_of(build))["x"]), right)


def test_a_vague_prior_and_the_corners_of_the_cube_give_finite_positions():
    target = target_of(lambda: pm.Normal("mu", 0, tau=pm.Gamma("tau", 0.001, 0.001)))
    assert np.isfinite(target.prior_transform([[0, 0], [1, 1], [0.2, 0.7]])).all()


def test_improper_priors_and_points_outside_the_cube_are_refused():
    with pytest.raises(ValueError, match="the prior of lam is improper"):
        cc.problem("newcomb").target().prior_transform([0.5, 0.5])
    walk = target_of(lambda: pm.GaussianRandomWalk("w", init_dist=pm.Flat.dist(), shape=4))
    with pytest.raises(ValueError, match="the prior of w is improper"):
        walk.prior_transform([0.5] * 4)
    target = cc.problem("coin").target()
    for u, expected in [([1.5], "between 0 and 1"), ([np.nan], "between 0 and 1"), ([0.5, 0.5], "shape")]:
        with pytest.raises(ValueError, match=expected):
            target.prior_transform(u)


def test_a_wishart_prior_has_its_marginals_also_after_pickling():
    problem = cc.problem("penguin_bill_spread")
    found = prior_draws(pickle.loads(pickle.dumps(problem.target())))["Lambda"]
    W, nu = np.asarray(problem.inputs["W"]), problem.inputs["nu"]
    assert_drawn_from(found.sum(axis=(1, 2)) / W.sum(), stats.chi2(nu))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["natural_midge", "rat_tumours", "penguin_curve", "roulette", "penguins"])
def test_the_map_agrees_with_the_prior_draws_of_pymc(name):
    target = PROBLEMS[name].target()
    right = pm.draw(target.model.free_RVs, 1000, random_seed=0, mode="FAST_COMPILE")
    for found, drawn in zip(prior_draws(target).values(), right, strict=True):
        assert stats.ks_2samp(found.reshape(N, -1)[:, -1], drawn.reshape(1000, -1)[:, -1]).pvalue > 1e-4
