"""Each rule serves every caller alike. Expected values come from recursions and SciPy's quadrature."""

import pickle

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, signal, special, stats

import conjucheck as cc

TRANSITIONS = np.array([[0.9, 0.1, 0], [0.2, 0.7, 0.1], [0.3, 0, 0.7]])
SERIES = np.random.default_rng(0).normal(size=30) + 2 * (np.sin(np.arange(30) / 4) > 0)


def hidden_markov(gap=None, in_pieces=False):
    with pm.Model() as model, np.errstate(divide="ignore"):
        gap = pm.Normal("gap", 2, 1) if gap is None else gap
        if in_pieces:
            z = pt.concatenate([pm.DiscreteUniform("first", 0, 2, shape=1, initval=[0]), labels("z", 29)])
        else:
            z = labels("z", 30)
        pm.Potential("chain", pt.as_tensor(np.log(3 * TRANSITIONS))[z[:-1], z[1:]].sum())
        pm.Normal("y", gap * z, 1, observed=SERIES)
    return model


def labels(name, length):
    return pm.DiscreteUniform(name, 0, 2, shape=length, initval=np.zeros(length, int))


def smoothed(gap):
    """The evidence, and the chances of each label."""
    emissions = stats.norm(gap * np.arange(3)).pdf(SERIES[:, None])
    alpha, beta = [emissions[0] / 3], [np.ones(3)]
    for forward, backward in zip(emissions[1:], emissions[:0:-1], strict=True):
        alpha.append(alpha[-1] @ TRANSITIONS * forward)
        beta.insert(0, TRANSITIONS @ (backward * beta[0]))
    return alpha[-1].sum(), np.multiply(alpha, beta) / alpha[-1].sum()


@pytest.mark.parametrize("in_pieces", [False, True])
def test_derive_and_a_collapsed_step_sum_the_same_hidden_markov_model(in_pieces):
    model, (evidence, chances) = hidden_markov(2.0, in_pieces), smoothed(2.0)
    exact = cc.derive(model)
    assert exact.log_evidence == pytest.approx(np.log(evidence), abs=1e-10)
    assert_allclose(exact.marginal("z").mean(), chances[in_pieces:] @ np.arange(3), atol=1e-12)
    draws = exact.sample(4000, 0)
    assert cc.check_draws({name: x.reshape(4, 1000, -1) for name, x in draws.items()}, exact)
    assert exact.logpdf(exact.mode) >= exact.logpdf(draws).max() - 1e-9
    hidden = list(draws)
    assert cc.verify_conditional(
        model, {"z[7]": pm.Categorical.dist(chances[7 + in_pieces])}, integrate_out=hidden
    )
    wrong = cc.verify_conditional(model, {"z[7]": pm.Categorical.dist(chances[12])}, integrate_out=hidden)
    assert wrong.verdict == "fail"


def test_a_chain_of_labels_under_an_unknown():
    def weighted(gap):
        evidence, chances = smoothed(gap)
        return 1e25 * evidence * stats.norm(2).pdf(gap) * np.array([1, gap, chances[3, 1]])

    mass, gap, chance = integrate.quad_vec(weighted, -6, 10, epsrel=1e-11, points=[-2, 0, 1, 2])[0]
    exact = pickle.loads(pickle.dumps(cc.derive(hidden_markov())))
    assert exact.log_evidence == pytest.approx(np.log(mass / 1e25), abs=1e-8)
    assert_allclose(
        [exact.marginal("gap").mean(), exact.marginal("z[3]").pmf(1)], [gap / mass, chance / mass], 1e-7
    )


def kalman(y, sigma, step):
    """The log evidence, and the last level's mean and variance."""
    m, v, total = 0.0, 100.0 - step**2, 0.0
    for value in y:
        v = v + step**2
        total = total - (np.log(2 * np.pi * (v + sigma**2)) + (value - m) ** 2 / (v + sigma**2)) / 2
        m, v = m + v / (v + sigma**2) * (value - m), v * sigma**2 / (v + sigma**2)
    return total, m, v


def local_level(length, step=None):
    rng = np.random.default_rng(1)
    y = 0.3 * np.cumsum(rng.normal(size=length)) + rng.normal(size=length)
    with pm.Model() as model:
        step = pm.HalfNormal("step", 1) if step is None else step
        level = pm.GaussianRandomWalk("level", sigma=step, init_dist=pm.Normal.dist(0, 10), shape=length)
        pm.Normal("y", level, 1, observed=y)
    return model, y


# At the smaller step Cholesky would lose its digits, and QR takes over.
@pytest.mark.parametrize("step", [0.3, 1e-5])
def test_derive_solves_a_long_local_level_as_the_closed_form_does(step):
    model, y = local_level(3000, step)
    exact, (evidence, mean, variance) = cc.derive(model), kalman(y, 1, step)
    last = exact.marginal("level")[-1]
    assert_allclose([exact.log_evidence, last.mean(), last.var()], [evidence, mean, variance], 1e-8)
    closed = cc.analytic.local_level(y, sigma=1, step=step, precision=0.01).marginal("level")
    assert_allclose(exact.marginal("level").interval(), closed.interval(), atol=1e-7)


def test_a_band_under_an_unknown_step():
    model, y = local_level(300)
    steps = np.linspace(0.05, 1, 400)
    logs = kalman(y, 1, steps)[0] + stats.halfnorm.logpdf(steps)
    exact = cc.derive(model)
    assert exact.log_evidence == pytest.approx(
        special.logsumexp(logs) + np.log(steps[1] - steps[0]), abs=1e-7
    )
    assert exact.marginal("level")[-1].mean() == pytest.approx(special.softmax(logs) @ kalman(y, 1, steps)[1])


@pytest.mark.parametrize("tau", [0.7, 1e-6])
def test_group_effects_with_a_border_are_the_dense_answer(tau):
    rng = np.random.default_rng(2)
    group, x, y = rng.integers(90, size=300), rng.normal(size=300), rng.normal(size=300)
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 3)
        u, slope = pm.Normal("u", mu, tau, shape=90), pm.Normal("slope")
        pm.Deterministic("first", u[0] + slope)
        pm.Normal("y", u[group] + slope * x, 1, observed=y)
    same = group[:, None] == group
    cov = 9 + tau**2 * same + np.outer(x, x) + np.eye(300)
    cross = 9 + tau**2 * (group == 0) + x
    exact = cc.derive(model)
    assert exact.log_evidence == pytest.approx(stats.multivariate_normal(cov=cov).logpdf(y), abs=1e-7)
    first, weights = exact.marginal("first"), np.linalg.solve(cov, cross)
    assert_allclose([first.mean(), first.var()], [weights @ y, 10 + tau**2 - weights @ cross], 1e-7)


COUNTS = np.array([[0, 1], [4, 6], [2, 2], [9, 13], [1, 3]])


def glmm(centred=True, tau=0.8):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 2)
        u = pm.Normal("u", mu, tau, shape=5) if centred else mu + tau * pm.Normal("u", shape=5)
        pm.Poisson("y", pt.exp(u)[:, None], observed=COUNTS)
    return model


def glmm_on_a_grid():
    """The grids of mu and of an effect, the log of mu's marginal, and each effect's chances given mu."""
    mu, u = np.linspace(-4, 6, 501), np.linspace(-12, 12, 2401)
    likelihood = stats.poisson(np.exp(u)).pmf(COUNTS[..., None]).prod(axis=1)
    joint = stats.norm(mu[:, None, None], 0.8).pdf(u) * likelihood * (u[1] - u[0])
    masses = joint.sum(axis=2)
    return mu, u, stats.norm(0, 2).logpdf(mu) + np.log(masses).sum(axis=1), joint / masses[..., None]


@pytest.mark.slow
def test_derive_integrates_the_glmm_that_em_does():
    mu, u, logs, chances = glmm_on_a_grid()
    exact, effects = cc.derive(glmm()), np.einsum("m,mjk->jk", special.softmax(logs), chances)
    evidence = special.logsumexp(logs) + np.log(mu[1] - mu[0])
    assert abs(exact.log_evidence - evidence) <= exact.error < 1e-7
    assert_allclose(exact.marginal("u").mean(), effects @ u, atol=1e-7)
    below = integrate.simpson(effects[:, :1301], axis=1)
    assert_allclose(exact.marginal("u").cdf(u[1300]), below, atol=1e-7)
    assert cc.derive(glmm(centred=False)).log_evidence == pytest.approx(evidence, abs=1e-7)
    draws = exact.sample(2000, 0)
    assert cc.check_draws({name: x.reshape(4, 500, *x.shape[1:]) for name, x in draws.items()}, exact)

    def step(old):
        weights = stats.norm(old["mu"], 0.8).pdf(u) * stats.poisson(np.exp(u)).pmf(COUNTS[..., None]).prod(
            axis=1
        )
        return {"mu": np.sum(weights @ u / weights.sum(axis=1)) / (5 + 0.8**2 / 4)}

    assert cc.verify_em(glmm(), step, ["u"])


@pytest.mark.slow
def test_a_collapsed_step_integrates_group_effects_too():
    exact = cc.derive(glmm()).marginal("mu")
    assert (
        cc.verify_conditional(
            glmm(), {"mu": stats.norm(exact.mean(), exact.std())}, integrate_out=["u"]
        ).verdict
        == "fail"
    )
    y = np.array([0.3, -1.2, 2.5])
    with pm.Model() as model:
        shift = pm.Bernoulli("shift", 0.5)
        u = pm.Logistic("u", shape=3)
        pm.Normal("y", shift + u, 1, observed=y)
    masses = [
        np.prod(
            [
                integrate.quad(lambda u, r=r: stats.logistic.pdf(u) * stats.norm.pdf(r - u), -40, 40)[0]
                for r in y - k
            ]
        )
        for k in (0, 1)
    ]
    chance = masses[1] / sum(masses)
    assert cc.verify_conditional(model, {"shift": stats.bernoulli(chance)}, integrate_out=["u"])
    assert (
        cc.verify_conditional(model, {"shift": stats.bernoulli(chance + 1e-4)}, integrate_out=["u"]).verdict
        == "fail"
    )


def test_groups_with_a_far_mode_are_left_to_cubature():
    y = np.arange(5) * 70.0
    with pm.Model() as model:
        u = pm.NormalMixture("u", [0.5, 0.5], [0, 300], [1, 1], shape=5)
        pm.StudentT("y", 3, mu=u, sigma=200, observed=y)
    z, weights = np.polynomial.hermite_e.hermegauss(20)
    near, far = (stats.t(3, centre + z, 200).pdf(y[:, None]) @ weights for centre in (0, 300))
    assert_allclose(cc.derive(model).marginal("u").sf(150), far / (near + far), 1e-6)


def test_parts_that_share_no_unknown_are_solved_alone():
    data = {"a": [0.3, 1.1, -0.4], "b": [2.0, 2.6, 4.1]}

    def part(name):
        pm.StudentT(
            f"y_{name}", 4, mu=pm.Normal(f"mu_{name}"), sigma=pm.HalfNormal(f"sd_{name}"), observed=data[name]
        )

    with pm.Model() as both:
        part("a"), part("b")
    exact, evidence = cc.derive(both), 0
    for name, y in data.items():
        mu, sd = np.meshgrid(np.linspace(-8, 8, 1601), np.exp(np.linspace(-9, 2.5, 600)))
        logs = stats.t(4, mu, sd).logpdf(np.reshape(y, (3, 1, 1))).sum(axis=0) + np.log(sd)
        logs += stats.norm.logpdf(mu) + stats.halfnorm.logpdf(sd)
        evidence += special.logsumexp(logs) + np.log(0.01 * 11.5 / 599)
        assert exact.marginal(f"mu_{name}").mean() == pytest.approx(
            np.sum(special.softmax(logs) * mu), abs=1e-6
        )
    assert exact.log_evidence == pytest.approx(evidence, abs=1e-6)


def test_a_collapsed_step_keeps_an_ordering_that_only_a_transform_states():
    with pm.Model() as model:
        cut = pm.Normal("cut", shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
        pm.Normal("y", pm.Normal("noise", shape=2) + cut, observed=[0.0, 0.0])
    unordered = {"cut": stats.norm([0, 0], np.sqrt(2 / 3))}
    assert cc.verify_conditional(model, unordered, integrate_out=["noise"]).verdict == "fail"


@pytest.mark.slow
def test_a_recursion_in_scan():
    """An ARMA(1, 1) by its innovations, with a second tap and an output that is not fed back."""
    y = signal.lfilter([1, 0.25, 0.1], [1, -0.25], np.random.default_rng(3).normal(size=200))
    with pm.Model() as model:
        phi, theta = pm.Uniform("phi", -0.5, 0.5), pm.Uniform("theta", -0.5, 0.5)

        def step(now, before, older, last, phi, theta):
            error = now - phi * before - theta * last - 0.1 * older
            return error, -(error**2) / 2

        _, terms = pytensor.scan(
            step,
            [pt.as_tensor(y[1:]), pt.as_tensor(y[:-1])],
            [dict(initial=pt.zeros(2), taps=[-2, -1]), None],
            [phi, theta],
            return_updates=False,
        )
        pm.Potential("y", terms)
    nodes, weights = np.polynomial.legendre.leggauss(80)
    (phi, theta), errors = np.meshgrid(nodes / 2, nodes / 2), [0, 0]
    for now, before in zip(y[1:], y[:-1], strict=True):
        errors.append(now - phi * before - theta * errors[-1] - 0.1 * errors[-2])
    logs = np.log(np.outer(weights, weights) / 4) - sum(error**2 for error in errors) / 2
    assert cc.derive(model).marginal("theta").mean() == pytest.approx(
        np.sum(special.softmax(logs) * theta), abs=1e-7
    )
