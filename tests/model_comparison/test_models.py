"""Bayes factors of PyMC models, against SciPy's densities and quadrature."""

import pickle
import subprocess
import sys

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms
from pytest import approx
from scipy import integrate, stats

import conjucheck as cc

Y = np.array([0.8, -0.3, 1.1, 0.4, 0.9, 0.2, 1.5, -0.1])
X = np.linspace(-1, 2, 8)
ONES = np.ones((8, 8))


def built(write):
    with pm.Model() as model:
        write()
    return model


def with_mean(prior, y=Y, **settings):
    return built(lambda: pm.Normal("y", prior(), 1, observed=y, **settings))


def plain():
    return pm.Normal("d", 0, 1)


def with_potential(potential, prior=plain):
    def mean():
        d = prior()
        pm.Potential("extra", potential(d))
        return d

    return mean


def cut(d):
    return pt.switch(d > 0, 0, -np.inf)


def log_evidence(prior):
    ends = np.clip(prior.support(), -12, 12)
    return np.log(integrate.quad(lambda d: prior.pdf(d) * stats.norm(d).pdf(Y).prod(), *ends, epsabs=0)[0])


NULL = stats.norm.logpdf(Y).sum()


def test_a_point_null():
    expected = stats.multivariate_normal(cov=np.eye(8) + ONES).logpdf(Y) - NULL
    free, null = with_mean(plain), with_mean(lambda: 0)
    assert cc.bayes_factor(free, null).log_factor == approx(expected)
    assert not null.free_RVs
    assert cc.bayes_factor(pm.do(free, {"d": 0.0}), cc.Problem(free)).log_factor == approx(-expected)
    assert cc.bayes_factor(with_mean(lambda: 1), null).log_factor == approx(Y.sum() - 4)
    coin = built(lambda: pm.Bernoulli("x", 0.5, observed=[1] * 10))
    assert cc.bayes_factor(cc.analytic.beta_bernoulli([1] * 10, a=1, b=1), coin).factor == approx(1024 / 11)


def test_a_held_variable():
    model = built(lambda: pm.Normal("y", pm.Flat("mu") + plain() * X, 1, observed=Y))
    assert cc.bayes_factor(
        cc.derive(model, given={"d": 0}), with_mean(lambda: pm.Flat("mu"))
    ).factor == approx(1)


@pytest.mark.parametrize(
    "prior",
    [
        with_potential(cut),
        with_potential(lambda d: pt.log(d > 0)),
        with_potential(lambda d: pt.switch(d < 0, -np.inf, np.log(2))),
        with_potential(lambda d: pm.logp(pm.HalfNormal.dist(), d), lambda: pm.HalfFlat("d")),
        lambda: pm.Normal("d", 0, 1, default_transform=transforms.log, initval=1),
        lambda: pm.Normal("d", 0, 1, transform=transforms.Interval(0, None), initval=1),
        lambda: pm.CustomDist("d", logp=lambda d: -d * d / 2, default_transform=transforms.log, initval=1),
        lambda: pm.HalfNormal("d", 1),
    ],
)
def test_a_cut_prior_is_scaled_to_one(prior):
    result = cc.bayes_factor(with_mean(prior), with_mean(plain))
    assert result.log_factor == approx(log_evidence(stats.halfnorm()) - log_evidence(stats.norm()), abs=1e-7)
    assert round(result.factor, 2) == 1.87


def test_a_peak_on_the_cut():
    model = with_mean(with_potential(lambda d: pt.switch(d >= 0, 0, -np.inf)), -Y)
    expected = np.log(2 * np.exp(log_evidence(stats.norm())) - np.exp(log_evidence(stats.halfnorm()))) - NULL
    assert cc.bayes_factor(model, with_mean(lambda: 0, -Y)).log_factor == approx(expected)


def test_a_narrower_interval_on_a_bounded_prior():
    narrow = transforms.Interval(0, 1)
    model = with_mean(lambda: pm.Uniform("d", -2, 2, default_transform=narrow, initval=0.5))
    assert cc.bayes_factor(model, with_mean(lambda: 0)).log_factor == approx(
        log_evidence(stats.uniform()) - NULL
    )


def test_a_solution_keeps_the_integral_as_written_and_its_own_data():
    model = built(
        lambda: pm.Normal("y", with_potential(lambda d: cut(d - pm.Data("low", 0.0)))(), observed=Y)
    )
    exact, written = cc.derive(model), log_evidence(stats.halfnorm()) - np.log(2)
    assert exact.log_evidence == approx(written) and cc.verify_evidence(model, written)
    pm.set_data({"low": -1.0}, model)
    for each in (exact, pickle.loads(pickle.dumps(exact))):
        assert cc.bayes_factor(each, with_mean(lambda: 0)).log_factor == approx(written + np.log(2) - NULL)


def test_a_cut_under_a_parent():
    model = with_mean(with_potential(cut, lambda: pm.Normal("d", pm.Normal("m", 1, 2), 1)))
    prior = stats.truncnorm(-(5**-0.5), np.inf, 1, 5**0.5)
    assert cc.bayes_factor(model, with_mean(lambda: 0)).log_factor == approx(log_evidence(prior) - NULL)


def test_an_icar_prior():
    ring = np.roll(np.eye(8, dtype=int), 1, axis=0)
    model = with_mean(lambda: pm.ICAR("phi", ring + ring.T, sigma=1))
    precision = 2 * np.eye(8) - ring - ring.T + ONES / (0.001 * 8) ** 2
    expected = stats.multivariate_normal(cov=np.eye(8) + np.linalg.inv(precision)).logpdf(Y) - NULL
    assert cc.bayes_factor(model, with_mean(lambda: 0)).log_factor == approx(expected, abs=1e-6)


def test_an_ordered_prior_is_scaled_to_one():
    def mean():
        return pm.Normal("m", shape=2, transform=transforms.ordered, initval=[-1, 1])[np.arange(8) // 4]

    halves = [stats.norm(half.sum() / 5, 5**-0.5) for half in Y.reshape(2, 4)]
    expected = 2 * stats.norm(halves[1].mean() - halves[0].mean(), 0.4**0.5).sf(0)
    found = cc.bayes_factor(with_mean(mean), with_mean(lambda: pm.Normal("m", shape=2)[np.arange(8) // 4]))
    assert abs(found.log_factor - np.log(expected)) <= found.error <= 0.01


def flat_mean_evidence(cov):
    """The limit of a wide Normal prior, times its width."""
    return stats.multivariate_normal(cov=cov + 1e7 * ONES).logpdf(Y)


@pytest.mark.parametrize(
    ("mean", "cov"),
    [
        (lambda mu: mu + plain() * X, np.outer(X, X)),
        (lambda mu: pm.Deterministic("line", pm.Data("x", X) * plain() + mu), np.outer(X, X)),
        (lambda mu: pm.Normal("theta", mu, 1, shape=2)[np.arange(8) // 4], np.kron(np.eye(2), ONES[:4, :4])),
    ],
)
def test_a_shared_flat_intercept(mean, cov):
    found = cc.bayes_factor(with_mean(lambda: mean(pm.Flat("mu"))), with_mean(lambda: pm.Flat("mu")))
    assert found.log_factor == approx(
        flat_mean_evidence(np.eye(8) + cov) - flat_mean_evidence(np.eye(8)), abs=1e-5
    )


def test_a_flat_location_under_other_tails():
    heavy = built(lambda: pm.StudentT("y", 4, mu=pm.Flat("mu"), sigma=1, observed=Y))
    masses = [
        integrate.quad(lambda m, f=f: f.pdf(Y - m).prod(), -20, 20, epsabs=0)[0]
        for f in (stats.t(4), stats.norm)
    ]
    assert cc.bayes_factor(heavy, with_mean(lambda: pm.Flat("mu"))).factor == approx(masses[0] / masses[1])


@pytest.mark.slow
def test_the_jzs_t_test():
    def test(effect):
        sigma = pm.HalfFlat("sigma")
        pm.Potential("jeffreys", -pt.log(sigma))
        pm.Normal("y", effect(sigma), sigma, observed=Y)

    def against(effect):
        return cc.bayes_factor(built(lambda: test(effect)), built(lambda: test(lambda sigma: 0))).factor

    t, prior = stats.ttest_1samp(Y, 0).statistic, stats.cauchy(0, 0.707)
    expected = integrate.quad(lambda d: prior.pdf(d) * stats.nct(7, d * 8**0.5).pdf(t), -4, 8)[0] / stats.t(
        7
    ).pdf(t)
    assert against(lambda sigma: sigma * pm.Cauchy("delta", 0, 0.707)) == approx(expected, rel=1e-6)
    assert against(lambda sigma: pm.Cauchy("mu", 0, 0.707 * sigma)) == approx(expected, rel=1e-6)


def as_potential(y, sd=1):
    return built(lambda: pm.Potential("fit", pm.logp(pm.Normal.dist(pm.Normal("d", 0, sd), 1), y).sum()))


def test_one_likelihood_as_a_potential_under_two_priors():
    expected = log_evidence(stats.norm()) - log_evidence(stats.norm(0, 3))
    assert cc.bayes_factor(as_potential(Y), as_potential(Y, 3)).log_factor == approx(expected)


def test_named_dimensions():
    import pymc.dims as pmd

    def model(has_slope):
        with pm.Model(coords={"row": range(8)}) as found:
            x, y = (pmd.Data(name, values, dims="row") for name, values in (("x", X), ("seen", Y)))
            mean = pmd.Flat("mu") + pmd.Normal("d") * x if has_slope else pmd.Flat("mu")
            pmd.Normal("y", mean, 1, observed=y, dims="row")
        return found

    expected = flat_mean_evidence(np.eye(8) + np.outer(X, X)) - flat_mean_evidence(np.eye(8))
    assert cc.bayes_factor(model(True), model(False)).log_factor == approx(expected, abs=1e-5)


def censored(prior):
    return built(lambda: pm.Censored("y", pm.Normal.dist(prior()), None, 1.5, observed=Y))


def test_data_that_both_censor():
    def log_likelihood(d):
        return stats.norm(d).logpdf(Y[Y < 1.5]).sum() + stats.norm(d).logsf(1.5)

    found = cc.bayes_factor(censored(lambda: 1), censored(lambda: 0))
    assert found.log_factor == approx(log_likelihood(1) - log_likelihood(0))


def flat(name="mu"):
    return with_mean(lambda: pm.Flat(name))


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        (flat, lambda: with_mean(lambda: 0), "a has an improper prior on mu.*does not share"),
        (flat, lambda: flat("other"), "does not share"),
        (flat, lambda: with_mean(lambda: pm.HalfFlat("mu")), "does not share"),
        (flat, lambda: with_mean(lambda: 1000 * pm.Flat("mu")), "another role"),
        (flat, lambda: with_mean(lambda: pm.Flat("mu") * X), "another role"),
        (flat, lambda: with_mean(lambda: (mu := pm.Flat("mu")) + mu), "another role"),
        (flat, lambda: with_mean(lambda: pm.Flat("mu") * pm.Gamma("k", 9, 9)), "another role"),
        (
            lambda: with_mean(lambda: pm.GaussianRandomWalk("w", init_dist=pm.Flat.dist(), steps=7)),
            lambda: with_mean(plain),
            "improper prior on w.*Flat",
        ),
        (lambda: with_mean(with_potential(lambda d: -abs(d))), lambda: with_mean(plain), "Potential extra"),
        (
            lambda: with_mean(with_potential(lambda d: pt.constant(3.0))),
            lambda: with_mean(plain),
            "Potential extra",
        ),
        (lambda: as_potential(Y), lambda: as_potential(Y + 1), "likelihood is a Potential"),
        (lambda: as_potential(Y), lambda: with_mean(plain), "likelihood is a Potential"),
        (lambda: censored(plain), lambda: with_mean(plain), "censored in only one"),
        (lambda: built(plain), lambda: built(plain), "observes no data"),
        (lambda: with_mean(plain, total_size=80), lambda: with_mean(plain), "total_size"),
        (lambda: with_mean(plain), lambda: with_mean(lambda: 0, Y[::-1]), "responses differ"),
        (
            lambda: with_mean(plain, [1, 2]),
            lambda: built(lambda: pm.Poisson("y", 2, observed=[1, 2])),
            "discrete",
        ),
    ],
)
def test_refusals(a, b, cause):
    with pytest.raises(ValueError, match=cause):
        cc.bayes_factor(a(), b())


def test_a_total_size_that_scales_nothing():
    assert cc.bayes_factor(with_mean(plain, total_size=8), with_mean(plain)).factor == approx(1)


def test_closed_forms_do_not_import_pymc():
    code = (
        "import sys, conjucheck as cc; coin = cc.analytic.beta_bernoulli([1, 0], a=1, b=1); "
        "cc.bayes_factor(coin, coin); assert not {'pymc', 'pytensor'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
