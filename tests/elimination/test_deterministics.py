"""A derived Solution reports the model's Deterministics, and its log prior."""

import pickle

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import conjucheck as cc

A, B = stats.beta(12, 90), stats.beta(19, 83)


def trial_model():
    with pm.Model(coords={"arm": ["a", "b"]}) as model:
        p = pm.Beta("p", 1, 1, dims="arm")
        pm.Binomial("y", 100, p, observed=[11, 18], dims="arm")
        pm.Deterministic("lift", p[1] / p[0] - 1)
        pm.Deterministic("better", p[1] > p[0])
        pm.Deterministic("odds", p / (1 - p), dims="arm")
        pm.Deterministic("best", p.argmax())
    return model


@pytest.fixture(scope="module")
def trial():
    return cc.derive(trial_model())


def lift_cdf(x):
    return A.expect(lambda a: B.cdf((1 + x) * a))


def test_a_lift_is_within_its_error(trial):
    lift, mean = trial.marginal("lift"), B.mean() * 101 / 11
    sd = np.sqrt(B.moment(2) * 101 * 100 / (11 * 10) - mean**2)
    assert lift.error < 2e-3
    assert_allclose([lift.mean(), lift.std()], [mean - 1, sd], rtol=1e-5)
    assert_allclose(lift.cdf([0, 0.5, 2]), [*map(lift_cdf, (0, 0.5, 2))], rtol=0, atol=lift.error)
    assert_allclose([*map(lift_cdf, lift.interval(0.9))], [0.05, 0.95], rtol=0, atol=lift.error)
    assert np.diff([*map(lift_cdf, lift.hdi(0.9))]) == pytest.approx(0.9, abs=2 * lift.error)
    assert np.ptp(lift.hdi(0.9)) < np.ptp(lift.interval(0.9))
    assert stats.kstest(lift.rvs(2000, 0), lift.cdf).pvalue > 1e-3
    found = trial.expect(lambda lift: lift)
    assert abs(found.value - (mean - 1)) <= found.error < 1e-4
    with pytest.raises(ValueError, match="lift is found from points, so it has no density"):
        lift.pdf(0)


@pytest.mark.parametrize("name", ["better", "best"])
def test_an_indicator_is_discrete_and_shows_no_false_digits(trial, name):
    indicator, right = trial.marginal(name), 1 - lift_cdf(0)
    assert_allclose(indicator.pmf([0, 1, 2]), [1 - right, right, 0], atol=indicator.error)
    assert indicator.interval() == (0, 1)
    assert indicator.mean() == round(indicator.mean(), 5) == pytest.approx(right, abs=indicator.error)


def test_a_monotone_function_of_one_entry_is_exact(trial):
    odds, right = trial.marginal("odds"), stats.betaprime([12, 19], [90, 83])
    assert_allclose(odds.interval(), right.interval(0.95), rtol=1e-10)
    assert_allclose(
        [odds.cdf(0.2), odds.sf(0.4), odds.pdf(0.2)], [right.cdf(0.2), right.sf(0.4), right.pdf(0.2)]
    )
    assert_allclose([odds.mean(), odds.std()], [right.mean(), right.std()], rtol=1e-5)
    assert trial.marginal("odds[b]").median() == pytest.approx(right.median()[1], rel=1e-10)


def derived(function, *variables):
    with pm.Model() as model:
        pm.Deterministic("f", function(*(make(f"x{i}") for i, make in enumerate(variables))))
    return cc.derive(model)


def normal(mu=0.0, sigma=1.0):
    return lambda name: pm.Normal(name, mu, sigma)


def gamma(a):
    return lambda name: pm.Gamma(name, a, 1)


def test_a_falling_function_is_exact_and_one_that_turns_is_not_taken_for_monotone():
    falling, right = derived(lambda x: 1 / x, gamma(5)).marginal("f"), stats.invgamma(5)
    x = np.array([-1, 0.1, 0.3, 2, 1e9])
    assert_allclose([falling.cdf(x), falling.pdf(x)], [right.cdf(x), right.pdf(x)], rtol=1e-7, atol=1e-11)
    assert_allclose(falling.ppf([0.1, 0.9]), right.ppf([0.1, 0.9]))
    square = derived(lambda x: x**2, normal(2)).marginal("f")
    assert square.cdf(0.5) == pytest.approx(stats.ncx2(1, 4).cdf(0.5), abs=square.error)


SINC = [stats.norm.expect(lambda b, k=k: np.sinc(b / np.pi) ** k) for k in (1, 2)]
MOMENTS = {
    "a ratio of Normals": (lambda a, b: a / b, [normal(1), normal(1)], np.nan, np.inf),
    "with its pole far out": (lambda a, b: a / b, [normal(1), normal(100)], np.nan, np.inf),
    "a pole of one sign": (lambda b: 1 / b**2, [normal(10)], np.inf, np.inf),
    "a pole that is divided out": (
        lambda b: pt.sin(b) / b,
        [normal()],
        SINC[0],
        np.sqrt(SINC[1] - SINC[0] ** 2),
    ),
    "a pole that is squashed": (lambda b: pt.sign(1 / b), [normal()], 0, 1),
    "a pole at a bound": (lambda x: -1 / x, [gamma(0.9)], -np.inf, np.inf),
    "no variance": (lambda x: 1 / x, [gamma(1.9)], 1 / 0.9, np.inf),
    "both": (lambda x, y: y / x, [gamma(4), gamma(3)], 1, 1),
    "the exponential of a t": (lambda x, z: pt.exp(z / x**0.5), [gamma(50), normal()], np.inf, np.inf),
    "a lognormal": (lambda z: pt.exp(z), [normal()], np.exp(0.5), np.sqrt(np.e**2 - np.e)),
    "a wide one": (lambda z: pt.exp(z), [normal(0, 20)], np.nan, np.nan),
    "a log sigmoid": (lambda z: pt.log(pt.sigmoid(z)) - pt.log(pt.sigmoid(-z)), [normal()], 0, 1),
    "a wave": (pt.cos, [lambda name: pm.Cauchy(name, 0, 1)], np.exp(-1), np.sqrt(0.5 - np.exp(-2) / 2)),
    "steps": (lambda z: pt.floor(z) % 2, [normal()], 0.5, 0.5),
    "a count that may be 0": (lambda k: 1 / k, [lambda name: pm.Poisson(name, 2)], np.inf, np.inf),
    "and rarely is": (lambda k: 1 / k, [lambda name: pm.Poisson(name, 60)], np.inf, np.inf),
}


@pytest.mark.parametrize("case", MOMENTS)
def test_a_moment_is_right_or_not_a_number(case):
    function, variables, mean, sd = MOMENTS[case]
    found = derived(function, *variables).marginal("f")
    assert_allclose([found.mean(), found.std()], [mean, sd], rtol=1e-3, atol=1e-3)
    assert np.isfinite(found.interval(0.5)).all()


def test_expect_knows_a_pole_that_no_point_comes_near():
    found = derived(lambda a, b: a / b, normal(1), normal(100)).expect(lambda f: f)
    assert_allclose([found.value, found.error], [np.nan, np.inf])


@pytest.mark.slow
def test_an_ld50_has_an_interval_but_no_mean():
    dose, deaths = np.array([-0.86, -0.3, -0.05, 0.73]), np.array([0, 1, 3, 5])
    with pm.Model() as model:
        a, b = pm.Normal("a", 0, 10), pm.Normal("b", 0, 10)
        pm.Binomial("y", 5, logit_p=a + b * dose, observed=deaths)
        pm.Deterministic("ld50", -a / b)
    exact = cc.derive(model)
    # A grid in (ld50, b), on which the event has a straight edge. Negative slopes hold under 1e-5.
    edges = np.linspace(-3, 3, 1501)
    x, b = (edges[1:] + edges[:-1])[:, None] / 2, np.linspace(0.05, 50, 500)
    chances = special.expit((b * (dose[:, None, None] - x)).T)
    masses = (b * np.exp(-(b**2) * (1 + x**2) / 200) * stats.binom.pmf(deaths, 5, chances).prod(-1).T).sum(1)
    ld50 = exact.marginal("ld50")
    below = np.interp(ld50.interval(), edges[1:], masses.cumsum() / masses.sum())
    assert_allclose(below, [0.025, 0.975], rtol=0, atol=ld50.error)
    assert np.isnan(ld50.mean())
    assert exact.expect(lambda ld50: ld50).error == np.inf
    found = exact.expect(lambda ld50, b: (ld50 < 0) & (b > 0))
    assert found.value == pytest.approx(masses[:750].sum() / masses.sum(), abs=1e-4)  # the grid's error


def test_the_summary_and_arviz_have_them_and_draws_do_not(trial):
    assert list(trial.summary().index) == ["p[a]", "p[b]", "lift", "better", "odds[a]", "odds[b]", "best"]
    assert list(trial.sample(2)) == ["p"]
    posterior = trial.to_arviz(draws=5, seed=0).posterior
    assert_allclose(posterior["odds"].sel(arm="b"), 1 / (1 / posterior["p"].sel(arm="b") - 1))
    assert_array_equal(posterior["better"], posterior["lift"] > 0)
    assert cc.check_draws(trial.to_arviz(seed=1), trial)
    pickled = pickle.dumps(trial)
    assert len(pickled) < 2e6
    assert pickle.loads(pickled).marginal("lift").interval() == trial.marginal("lift").interval()


def test_one_with_a_random_part_is_refused_by_name():
    exact = derived(lambda x: x + pm.Normal.dist(), normal())
    for ask in (lambda: exact.marginal("f"), lambda: exact.expect(lambda f: f)):
        with pytest.raises(ValueError, match="f has a random part"):
            ask()
    with pytest.warns(UserWarning, match="f is left out"):
        assert list(exact.summary().index) == ["x0"]
    with pytest.warns(UserWarning, match="f is left out"):
        assert list(exact.to_arviz(draws=5).posterior) == ["x0"]


def test_one_that_is_often_nan_is_refused():
    with pytest.raises(ValueError, match=r"f is NaN on a share 0\.5"):
        derived(pt.log, normal()).marginal("f").mean()


def test_data_and_held_values_are_those_that_were_solved_with():
    with pm.Model() as model:
        scale, x, held = pm.Data("scale", 2.0), pm.Gamma("x", 3, 1), pm.Normal("held")
        pm.Normal("z", 0, scale)
        pm.Deterministic("f", scale * x**2 + held)
        pm.Deterministic("fixed", scale * held)
    exact = cc.derive(model, given={"held": 5})
    pm.set_data({"scale": 100.0}, model)
    assert exact.marginal("f").mean() == pytest.approx(29)
    assert list(exact.summary().loc["fixed"]) == [10, 0, 10, 10]
    data = exact.to_arviz(draws=5)
    assert_allclose(data.log_prior["z"], stats.norm(0, 2).logpdf(data.posterior["z"]))


@pytest.mark.slow
def test_thousands_of_entries():
    x = np.linspace(-1, 1, 20_001)
    with pm.Model() as model:
        w = pm.Normal("w", 0, 1, shape=2)
        pm.Deterministic("rate", pt.exp(w[0] + w[1] * x[::20]))
        pm.Deterministic("finer", pt.exp(w[0] + w[1] * x))
    exact = cc.derive(model)
    assert "rate is left out" in exact._repr_html_()
    with pytest.warns(UserWarning, match="finer is left out: it has 20,001 entries"):
        rows = exact.summary()[2:]
    right, error = stats.lognorm(np.hypot(1, x[::20])), exact.marginal("rate").error
    assert np.all(np.abs(rows["mean"] - right.mean()) <= error * right.std())
    assert_allclose(right.cdf(rows["upper"]), 0.975, rtol=0, atol=error)
    one = exact.marginal("finer[10000]")
    assert one.cdf(1) == pytest.approx(0.5, abs=one.error)


def test_a_variable_with_no_exact_marginal_gets_a_sampled_one():
    with pm.Model() as model:
        a = pm.Gamma("a", 20, 2)
        pm.Poisson("y", a, observed=[9, 11, 10])
        pm.InverseGamma("u", a, 1)
    exact = cc.derive(model)
    exact._marginals = {"a": exact.marginal("a")}
    u, right = exact.marginal("u"), stats.gamma(50, scale=0.2).expect(lambda a: stats.invgamma(a).cdf(0.1))
    assert u.cdf(0.1) == pytest.approx(right, abs=u.error)
    assert u.mean() == u.std() == np.inf
    assert len(exact.panels()) == 2
    assert cc.check_draws(exact.to_arviz(seed=1), exact)


def test_the_log_prior_has_each_variables_own_term():
    with pm.Model(coords={"group": ["a", "b"], "kind": ["x", "y", "z"]}) as model:
        rate = pm.Gamma("rate", 2, 4, dims="group")
        pm.Poisson("counts", rate, observed=[1, 4])
        share = pm.Dirichlet("share", np.ones((2, 3)) * 2, dims=("group", "kind"))
        pm.Multinomial("votes", 5, share, observed=[[3, 2, 0], [1, 1, 3]])
    data = cc.derive(model).to_arviz(draws=5, seed=0)
    assert_allclose(data.log_prior["rate"], stats.gamma(2, scale=1 / 4).logpdf(data.posterior["rate"]))
    assert_allclose(data.log_prior["share"], np.log(120 * data.posterior["share"].prod("kind")))
    assert data.log_prior["share"].dims == ("chain", "draw", "group")
    assert list(data.log_prior["group"].values) == ["a", "b"]


@pytest.mark.skipif(az.__version__.startswith("0."), reason="the summary of sensitivity came with ArviZ 1")
@pytest.mark.parametrize(("prior_sd", "is_sensitive"), [(0.3, True), (100, False)])
def test_prior_sensitivity(prior_sd, is_sensitive):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, prior_sd)
        pm.Normal("y", mu, 1, observed=[2.9, 3.4, 2.2, 3.1])
        pm.Deterministic("ratio", pt.exp(mu))
    found = az.psense_summary(cc.derive(model).to_arviz(seed=0))
    assert list(found["prior"] > 0.05) == [is_sensitive] * 2
