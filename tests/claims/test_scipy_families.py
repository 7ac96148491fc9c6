"""Every distribution of SciPy's is taken as a claim, with SciPy's own density and draws."""

import pickle

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.stats._distr_params import distcont, distdiscrete

import conjucheck as cc
from conjucheck.claims import as_net

# SciPy takes seconds or minutes to draw from these, or to integrate them.
SLOW = {"gausshyper", "genhyperbolic", "ksone", "kstwo", "levy_stable", "norminvgauss", "studentized_range"}
EXAMPLES = {
    name: shapes for name, shapes in distcont + distdiscrete if name not in SLOW and isinstance(name, str)
}
GAMMA, POISSON = stats.make_distribution(stats.gamma), stats.make_distribution(stats.poisson)
ROWS, COLUMNS = np.array([[2.0, 0.6], [0.6, 1.0]]), np.eye(3) + 0.4


class TwoNormals(stats.rv_continuous):
    def _pdf(self, x):
        return 0.3 * stats.norm.pdf(x) + 0.7 * stats.norm.pdf(x, 3, 2)

    def _rvs(self, size, random_state):
        z = random_state.standard_normal(size)
        return np.where(random_state.random(size) < 0.3, z, 3 + 2 * z)


# Each claim, and the same distribution in SciPy's older form.
NEWER = {
    "standard": (stats.Normal(), stats.norm()),
    "normal": (stats.Normal(mu=[1.0, 2.0], sigma=3), stats.norm([1, 2], 3)),
    "uniform": (stats.Uniform(a=1, b=[2.0, 4.0]), stats.uniform(1, [1, 3])),
    "made": (3 * GAMMA(a=2) + 1, stats.gamma(2, 1, 3)),
    "made, discrete": (POISSON(mu=[2.5, 40]), stats.poisson([2.5, 40])),
    "binomial": (stats.Binomial(n=7, p=0.2), stats.binom(7, 0.2)),
    "truncated": (stats.truncate(stats.Normal(), lb=0.5), stats.truncnorm(0.5, np.inf)),
    "transformed": (stats.exp(stats.Normal()), stats.lognorm(1)),
    "mixture": (
        stats.Mixture([stats.Normal(), stats.Normal(mu=3, sigma=2)], weights=[0.3, 0.7]),
        TwoNormals()(),
    ),
}


def log_density(distribution, values):
    terms = getattr(distribution, "logpmf", None) or distribution.logpdf
    return terms(values).reshape(len(values), -1).sum(axis=1)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_scalar_family(name):
    frozen, rng = getattr(stats, name)(*EXAMPLES[name]), np.random.default_rng(0)
    chain = as_net({"x": frozen})
    points = chain.sample(12, rng)
    assert points["x"].shape == (12,)
    np.testing.assert_allclose(chain.logpdf(points), log_density(frozen, points["x"]), rtol=1e-12)
    scores = chain.to_normal(points, rng)["x"][:, 0]
    assert np.all(np.abs(scores) < 5)
    if not chain.conditionals["x"].discrete and name != "vonmises":
        np.testing.assert_allclose(stats.norm.cdf(scores), frozen.cdf(points["x"]), atol=1e-7)


@pytest.mark.parametrize(
    ("claimed", "older"),
    [
        *NEWER.values(),
        2 * (stats.hypergeom(np.array([20, 30]), 7, 12),),
        2 * (stats.poisson_binom([[0.1, 0.5, 0.3], [0.9, 0.2, 0.6]]),),
        2 * (stats.rv_histogram(([1, 3, 2], [0, 1, 2, 3])),),
    ],
    ids=[*NEWER, "hypergeom", "poisson_binom", "histogram"],
)
def test_draws_are_judged_against_it(claimed, older):
    chain, rng = as_net({"x": claimed}), np.random.default_rng(0)
    own = chain.sample(4000, rng)["x"]
    np.testing.assert_allclose(chain.logpdf({"x": own}), log_density(older, own), rtol=1e-9)
    draws = older.rvs(size=own.shape, random_state=rng).reshape(4, 1000, *own.shape[1:])
    assert cc.check_draws({"x": draws}, {"x": claimed}).verdict == "pass"
    assert cc.check_draws({"x": own.reshape(draws.shape)}, {"x": claimed}).verdict == "pass"
    assert cc.check_draws({"x": np.maximum(draws, draws[::-1])}, {"x": claimed}).verdict == "fail"


@pytest.mark.parametrize(
    "frozen",
    [
        stats.multinomial(9, [0.2, 0.0, 0.5, 0.3]),
        stats.dirichlet_multinomial([1.0, 2.5, 4.0], 9),
        stats.matrix_normal(np.arange(6.0).reshape(2, 3), ROWS, COLUMNS),
    ],
    ids=["multinomial", "dirichlet_multinomial", "matrix_normal"],
)
def test_counts_and_matrices(frozen):
    chain, rng = as_net({"x": frozen}), np.random.default_rng(0)
    points = chain.sample(4000, rng)
    np.testing.assert_allclose(chain.logpdf(points), log_density(frozen, points["x"]), rtol=1e-9)
    mean = frozen.mean() if callable(frozen.mean) else frozen.mean
    np.testing.assert_allclose(points["x"].mean(axis=0), mean, atol=0.15)
    assert cc.check_draws({"x": points["x"][None]}, {"x": frozen}).verdict == "pass"
    assert cc.check_draws({"x": points["x"][None] + 1}, {"x": frozen}).verdict == "fail"


def test_a_function_may_return_a_newer_object():
    claim = {"lam": GAMMA(a=3), "x": lambda lam: GAMMA(a=2) / lam, "y": lambda x: stats.Normal(mu=x, sigma=2)}
    chain = as_net(claim)
    lam, x, y = (points := chain.sample(20, np.random.default_rng(0))).values()
    expected = (
        stats.gamma.logpdf(lam, 3) + stats.gamma.logpdf(x, 2, scale=1 / lam) + stats.norm.logpdf(y, x, 2)
    )
    np.testing.assert_allclose(chain.logpdf(points), expected)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (stats.Normal, "unfrozen distribution stats.Normal"),
        (stats.Normal(mu=0, sigma=-1), "out of range"),
        (GAMMA(a=-1), "out of range"),
        (stats.vonmises_fisher([0, 1], 2), "of type vonmises_fisher_frozen; use"),
        (stats.poisson(3, loc=0.5), "loc that is no whole number"),
        (stats.levy_stable(1, 0.5, scale=2), 'use parameterization="S0"'),
        (stats.multinomial([3, 4], [0.5, 0.5]), "a stack of multinomial"),
    ],
)
def test_what_is_not_taken_is_refused(entry, words):
    with pytest.raises(ValueError, match=words):
        as_net({"x": entry})


def test_a_function_of_a_whole_vector_of_labels_is_not_given_the_batch():
    claim = {"z": stats.bernoulli([0.5] * 3), "x": lambda z: stats.norm(5.0 * (np.sum(z) == 3), 1)}
    points = as_net(claim).sample(400, np.random.default_rng(0))
    assert points["x"][points["z"].all(axis=1)].mean() == pytest.approx(5, abs=0.6)


def stable(loc=0.0):
    frozen = stats.levy_stable(1.5, 0.9, loc)
    frozen.parameterization = "S0"
    return frozen


def stable_logpdf(x):
    """By inverting the characteristic function of Nolan's S0 form, with alpha = 1.5 and beta = 0.9."""

    def wave(t):
        return np.exp(-(t**1.5)) * np.cos(t * x + 0.9 * np.tan(0.75 * np.pi) * (t - t**1.5))

    return np.log(integrate.quad(wave, 0, 30)[0] / np.pi)


@pytest.mark.parametrize("passed_on", [lambda chain: chain, lambda chain: pickle.loads(pickle.dumps(chain))])
def test_a_setting_of_a_frozen_distribution_is_kept(passed_on):
    alone = passed_on(as_net({"x": stable()}))
    assert alone.logpdf({"x": np.array([0.5])}) == pytest.approx(stable_logpdf(0.5))
    m = np.linspace(0, 1, 9)
    given = passed_on(as_net({"m": stats.uniform(), "x": lambda m: stable(m)}))
    assert given.logpdf({"m": m, "x": m + 0.5}) == pytest.approx(stable_logpdf(0.5))


class Shifted(stats.rv_continuous):
    shift = 0.0

    def _pdf(self, x):
        return stats.norm.pdf(x - self.shift)

    def _ppf(self, q):
        return stats.norm.ppf(q) + self.shift


def test_an_attribute_of_a_user_s_own_family_is_kept():
    family, frozen = Shifted(), Shifted()(scale=1)
    family.shift = frozen.dist.shift = 2.0
    for entry in (family, frozen):
        assert as_net({"x": entry}).logpdf({"x": np.array([2.0])}) == pytest.approx(stats.norm.logpdf(0))


def test_a_wrapped_cauchy_may_be_turned():
    claim = {"x": stats.wrapcauchy(0.3, loc=2)}
    angles = (2 - np.log(0.3) * np.random.default_rng(0).standard_cauchy((4, 1000))) % (2 * np.pi)
    assert cc.check_draws({"x": angles}, claim).verdict == "pass"
    assert cc.check_draws({"x": angles + 1}, claim).verdict == "fail"
    chain = as_net(claim)
    assert np.isfinite(chain.logpdf(chain.sample(100, np.random.default_rng(0)))).all()


def test_a_table_of_fractions_reaches_the_user_s_functions_unrounded():
    claim = {"s": stats.rv_discrete(values=([0.5, 1.7], [0.3, 0.7])), "x": lambda s: stats.norm(0, s)}

    def redraw(state, rng):
        s = rng.choice([0.5, 1.7], len(state["s"]), p=[0.3, 0.7])
        return {"s": s, "x": rng.normal(0, s)}

    assert cc.check_kernel(redraw, claim).verdict == "pass"
