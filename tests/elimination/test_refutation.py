"""Work that reaches mass which a derived answer lacks refutes the answer, and does not fail."""

import pickle

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.graph.op import Op
from pytest import approx
from scipy import stats

import conjucheck as cc
from conjucheck.elimination import derive, origin
from conjucheck.elimination.eliminate import posteriors
from conjucheck.factor_graph.factor_graph import FactorGraph

# u ~ N(0, 10²), and a likelihood with a wide peak and a narrow one. The posterior mixes two Normals.
PLACES, WIDTHS, SHARES = np.array([0.0, 13.7]), np.array([1.0, 0.02]), np.array([0.5, 0.5])
MASSES = SHARES * stats.norm(0, np.hypot(10, WIDTHS)).pdf(PLACES)
SDS = (10**-2 + WIDTHS**-2) ** -0.5
MEANS = PLACES * (SDS / WIDTHS) ** 2
LOG_EVIDENCE, CHANCES = np.log(MASSES.sum()), MASSES / MASSES.sum()


def two_peaks(*, with_inner=False):
    with pm.Model() as model:
        u = pm.Normal("u", 0, 10)
        pm.NormalMixture("y", SHARES, u - PLACES, WIDTHS, observed=pm.Data("seen", 0.0))
        if with_inner:
            pm.Normal("v", u, 1, shape=3)
    return model


def right(rng, size):
    peak = (rng.random(size) < CHANCES[1]).astype(int)
    return rng.normal(MEANS[peak], SDS[peak])


@pytest.fixture
def blind(monkeypatch):
    """`derive` sees no density near the narrow peak unless hints lie there. The list tells of each search."""
    searches, solve, evaluate = [], derive.solve, FactorGraph.evaluate

    def hiding(graph, points):
        logs, sizes = evaluate(graph, points)
        return np.where(np.abs(points.get("u", 0) - MEANS[1]) < 1, -np.inf, logs), sizes

    def blindly(graph, rng, aim):
        searches.append(bool(np.any(np.abs(aim.hints.get("u", 0) - MEANS[1]) < 5 * SDS[1])))
        if searches[-1] and "always" not in searches:
            return solve(graph, rng, aim)
        with monkeypatch.context() as patch:
            patch.setattr(FactorGraph, "evaluate", hiding)
            return next(posteriors(graph, rng, aim))

    monkeypatch.setattr(derive, "solve", blindly)
    return searches


def test_the_answer_is_blind(blind):
    assert cc.derive(two_peaks()).log_evidence == approx(np.log(MASSES[0]))


@pytest.mark.parametrize("seed", range(3))
def test_right_draws_mend_the_answer(blind, seed):
    exact, rng = cc.derive(two_peaks(with_inner=seed == 2)), np.random.default_rng(seed)
    u = right(rng, (4, 2000))
    result = cc.check_draws({"u": u, "v": rng.normal(u[..., None], 1, (4, 2000, 3))}, exact)
    assert result, result.message
    assert result.details["missed_mass"] == approx(CHANCES[1])
    assert exact.log_evidence == approx(LOG_EVIDENCE)
    assert pickle.loads(pickle.dumps(exact)).marginal("u").mean() == approx(CHANCES @ MEANS)


@pytest.mark.parametrize("seed", range(3))
def test_wrong_draws_fail_against_the_mended_answer(blind, seed):
    rng = np.random.default_rng(seed)
    peak = rng.integers(2, size=(4, 2000))
    result = cc.check_draws({"u": rng.normal(MEANS[peak], SDS[peak])}, two_peaks())
    assert result.verdict == "fail" and result.details["missed_mass"] == approx(CHANCES[1])


def test_the_answer_is_mended_on_its_own_data(blind):
    model = two_peaks()
    exact = cc.derive(model)
    pm.set_data({"seen": 3.0}, model)
    assert cc.check_draws({"u": right(np.random.default_rng(0), (4, 2000))}, exact)
    assert exact.log_evidence == approx(LOG_EVIDENCE) and model["seen"].get_value() == 3


@pytest.mark.parametrize("seed", range(3))
def test_an_answer_that_stays_blind_judges_nothing(blind, seed):
    blind.append("always")
    exact = cc.derive(two_peaks())
    result = cc.check_draws({"u": right(np.random.default_rng(seed), (4, 2000))}, exact)
    assert (result.verdict, result.details["doubt"]) == ("inconclusive", "answer")
    assert "u=13.7" in result.message or "u=13.6" in result.message
    own = {"u": exact.sample(8000, seed)["u"].reshape(4, -1)}
    assert cc.check_draws(own, exact).verdict == "inconclusive"


def test_a_refusal_on_the_second_search_is_inconclusive(blind, monkeypatch):
    def refusing(*arguments):
        raise ValueError("the density is too rough")

    exact = cc.derive(two_peaks())
    monkeypatch.setattr(origin.Origin, "again", refusing)
    result = cc.check_draws({"u": right(np.random.default_rng(0), (4, 2000))}, exact)
    assert result.verdict == "inconclusive" and "too rough" in result.message


@pytest.mark.parametrize("seed", range(2))
def test_a_sampler(blind, seed):
    def sampler(target, draws, seed):
        return right(np.random.default_rng(seed), (4, draws, 1))

    assert cc.check_sampler(sampler, [two_peaks()], seed)


@pytest.mark.parametrize("on_target", [False, True])
def test_a_kernel(blind, on_target):
    def step(state, rng, shift=0.0):
        return right(rng, state.shape) + shift if on_target else {"u": right(rng, len(state["u"])) + shift}

    problem = cc.Problem(two_peaks())
    on = problem.target() if on_target else problem
    result = cc.check_kernel(step, on)
    assert result and result.details["missed_mass"] == approx(CHANCES[1]), result.message
    assert cc.check_kernel(lambda state, rng: step(state, rng, 0.01), on).verdict == "fail"


def test_the_command(blind, tmp_path):
    from conjucheck.cli import main

    model = "from tests.elimination.test_refutation import two_peaks\nmodel = two_peaks()\n"
    (tmp_path / "model.py").write_text(model)
    np.savez(tmp_path / "draws.npz", u=right(np.random.default_rng(0), (4, 2000)))
    assert main(["check", str(tmp_path / "model.py"), str(tmp_path / "draws.npz")]) == 0
    assert blind == [False, True]


@pytest.mark.slow
def test_compare(blind, monkeypatch):
    from conjucheck.sampler_checks import comparison
    from conjucheck.sampling.posterior import PosteriorDraws

    def sampled(source, *, chains, draws, seed, **settings):
        return PosteriorDraws({"u": right(np.random.default_rng(seed), (chains, draws))}, 0, draws, "NUTS")

    monkeypatch.setattr(comparison, "sample_posterior", sampled)
    result = cc.compare(two_peaks(), seed=1)
    assert result and result.log_evidence == approx(LOG_EVIDENCE), result.message


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_an_evidence_above_the_answers(blind, seed):
    assert cc.verify_evidence(two_peaks(), LOG_EVIDENCE, seed=seed)
    assert cc.verify_evidence(cc.Problem(two_peaks()), LOG_EVIDENCE + 0.01, error=0.02, seed=seed)
    assert cc.verify_evidence(two_peaks(), LOG_EVIDENCE + 1, seed=seed).verdict == "fail"


def test_a_pass_and_a_closed_form_cost_no_search(blind):
    exact = cc.derive(two_peaks())
    assert cc.check_draws({"u": exact.sample(8000, 0)["u"].reshape(4, -1)}, exact)
    with pm.Model() as closed:
        pm.Normal("y", pm.Normal("u"), observed=1)
    assert cc.check_draws({"u": right(np.random.default_rng(0), (4, 2000))}, closed).verdict == "fail"
    assert len(blind) == 2  # one for each model


@pytest.fixture(scope="module")
def schools():
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = pm.Normal("theta", mu, tau, shape=8)
        pm.Normal("y", theta, [15, 10, 16, 11, 9, 11, 10, 18], observed=[28, 8, -3, 7, -1, 1, 18, 12])
    return cc.derive(model)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: {"mu": x["mu"] + 1},
        lambda x: {"mu": x["mu"] + 1e4},
        lambda x: {"tau": x["tau"] * 30},
        lambda x: {"tau": -x["tau"]},
        lambda x: {"tau": np.where(x["tau"] < 2, 1e-14, x["tau"])},
        lambda x: {"tau": x["tau"] * 1e-14, "theta": x["mu"][..., None] + 1e-14 * x["theta"]},
        lambda x: {"theta": np.where(x["theta"] > 20, np.nan, x["theta"])},
    ],
)
def test_wrong_draws_still_fail(schools, spoil):
    draws = {name: x.reshape(4, -1, *x.shape[1:]) for name, x in schools.sample(4000, 0).items()}
    result = cc.check_draws(draws | spoil(draws), schools)
    assert result.verdict == "fail" and "missed_mass" not in result.details, result.message


def test_fractions_of_a_count_still_fail():
    with pm.Model() as model:
        pm.Normal("y", pm.Poisson("n", 20), 3, observed=[15, 18])
    exact = cc.derive(model)
    assert cc.check_draws({"n": exact.sample(4000, 0)["n"].reshape(4, -1) + 0.5}, exact).verdict == "fail"


def test_a_mode_between_two_that_were_found(blind):
    blind.append("always")
    places, widths = np.r_[PLACES, 27], np.r_[WIDTHS, 1]
    with pm.Model() as model:
        pm.NormalMixture("y", np.ones(3) / 3, pm.Flat("u") - places, widths, observed=0.0)
    rng = np.random.default_rng(0)
    peak = rng.integers(3, size=(4, 2000))
    result = cc.check_draws({"u": rng.normal(places[peak], widths[peak])}, model)
    assert (result.verdict, result.details["doubt"]) == ("inconclusive", "answer")


class Needle(Op):
    """A log likelihood with a peak at 0, and a needle that no search could find. Nothing is patched."""

    itypes, otypes = [pt.dscalar], [pt.dscalar]
    places, widths = np.array([0.0, 23.4567]), np.array([1.0, 1e-6])
    masses = np.array([1, 10]) * stats.norm(0, np.hypot(10, widths)).pdf(places)

    def perform(self, node, inputs, outputs):
        z = (inputs[0] - self.places) / self.widths
        outputs[0][0] = np.asarray(
            np.logaddexp(*(np.log([1, 10] / self.widths / (2 * np.pi) ** 0.5) - z * z / 2))
        )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_needle_in_a_users_own_operation(seed):
    with pm.Model() as model:
        pm.Potential("fit", Needle()(pm.Normal("u", 0, 10)))
    exact, rng, evidence = (
        cc.derive(model, seed=seed),
        np.random.default_rng(seed),
        np.log(Needle.masses.sum()),
    )
    assert exact.log_evidence == approx(np.log(Needle.masses[0]))
    assert cc.verify_evidence(model, evidence, exact).verdict == "inconclusive"
    assert cc.verify_evidence(model, evidence - 3, exact).verdict == "fail"
    assert cc.check_draws({"u": rng.normal(0.3, 1, (4, 2000))}, exact).verdict == "fail"

    peak = (rng.random((4, 2000)) < Needle.masses[1] / Needle.masses.sum()).astype(int)
    draws = rng.normal(Needle.places[peak], (10**-2 + Needle.widths[peak] ** -2) ** -0.5)
    result = cc.check_draws({"u": draws}, exact)
    assert result, result.message
    assert cc.verify_evidence(model, evidence, exact)
