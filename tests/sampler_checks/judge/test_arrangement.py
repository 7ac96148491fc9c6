"""Right draws do not fail in whatever order they come, and wrong ones still do."""

import numpy as np
import pytest
from scipy import stats

import conjucheck as cc
from benchmarks import right_draws
from benchmarks.false_alarms import verdicts
from benchmarks.zoo import autoregressive, standard_normal

EXACT = standard_normal()


def judged(draws, **options):
    return cc.check_draws({"mu": draws}, EXACT, **options)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("kind", "runs", "passes"),
    [
        ("shuffled-walkers", 15, 12),
        ("flat-ensemble", 10, 6),
        ("shuffled-chains", 30, 0),
        ("bootstrap", 20, 12),
        ("multinomial", 20, 15),
        ("systematic", 20, 18),
        ("short-chains", 2, 2),
        ("shorter-chains", 5, 5),
        ("indicator", 20, 0),
    ],
)
def test_right_draws_do_not_fail(kind, runs, passes):
    found = verdicts(kind, runs)
    assert found["fail"] == 0
    assert found["pass"] >= passes


@pytest.mark.parametrize(
    "kind", ["shuffled-walkers", "flat-ensemble", "bootstrap", "multinomial", "systematic", "shorter-chains"]
)
def test_wrong_draws_in_the_same_order_fail(rng, kind):
    (draws,) = right_draws.KINDS[kind].make(rng, 1)
    assert "too high" in judged(draws + 0.5).message
    assert "too narrow" in judged(draws * 0.6).message


def test_shuffling_walkers_does_not_raise_their_ess(rng):
    z = autoregressive(rng, 0.9, (16, 4000))
    assert judged(rng.permuted(z, axis=0)).details["min_ess"] == pytest.approx(z.size / 19, rel=0.4)


def test_entries_with_opposite_autocorrelations_are_not_taken_for_interleaved_chains(rng):
    draws = {name: autoregressive(rng, rho, (4, 4000)) for name, rho in (("slow", 0.5), ("antithetic", -0.5))}
    result = cc.check_draws(draws, dict.fromkeys(draws, stats.norm()))
    assert result and "interleaved" not in result.message


def test_interleaved_chains_are_taken_apart(rng):
    z = autoregressive(rng, 0.9, (200, 100))
    flat = judged(z.T.ravel()[:-7])
    assert "200 interleaved chains" in flat.message
    assert flat.details["min_ess"] == pytest.approx(judged(z).details["min_ess"], rel=0.1)


@pytest.mark.parametrize(
    "arrange",
    [
        lambda x, rng: x.reshape(4, -1),
        lambda x, rng: x[None],
        lambda x, rng: np.sort(x).reshape(4, -1),
        lambda x, rng: np.sort(x).reshape(-1, 4).T,
        lambda x, rng: np.sort(x.reshape(4, -1)),
        lambda x, rng: rng.permuted(np.tile(x[:2000], (4, 1)), axis=1),
        lambda x, rng: np.float32(x).reshape(4, -1),
        lambda x, rng: np.round(x, 4).reshape(4, -1),
    ],
    ids=["one pool", "one chain", "sorted", "dealt out", "each sorted", "same draws", "float32", "rounded"],
)
def test_resampled_draws_are_worth_no_more_than_their_pool(rng, arrange):
    result = judged(arrange(rng.choice(rng.normal(size=200), 8000), rng))
    assert result.verdict != "fail"
    assert result.details["min_ess"] <= 200


def test_one_variable_may_be_resampled_while_another_moves_on(rng):
    draws = {"a": rng.choice(rng.normal(size=200), (4, 2000)), "b": rng.normal(size=(4, 2000))}
    result = cc.check_draws(draws, {"a": stats.norm(), "b": stats.norm()})
    assert result.verdict != "fail"
    assert "copies of 200 points" in result.message


def test_resampled_counts_are_told_from_counts_that_tie_by_chance(rng):
    exact, fresh = {"k": stats.poisson([20, 20, 20])}, rng.poisson(20, (4, 2000, 3))
    assert cc.check_draws({"k": fresh}, exact).details["min_ess"] > 6000
    assert cc.check_draws({"k": rng.choice(fresh[0, :200], (4, 2000))}, exact).details["min_ess"] <= 200


def test_one_slow_chain_is_inconclusive():
    assert verdicts("one-slow-chain", 150, alpha=0.05) == {"inconclusive": 150}


@pytest.mark.parametrize("change", [lambda z: z * 0.9, lambda z: z + 2 * 0.9 ** np.arange(100)])
def test_many_short_chains_fail_when_wrong_or_not_yet_stationary(rng, change):
    assert judged(change(autoregressive(rng, 0.9, (1024, 100)))).verdict == "fail"


def test_many_chains_that_never_move_do_not_pass(rng):
    assert "stuck" in judged(np.repeat(rng.normal(size=(4096, 1)), 10, axis=1)).message


@pytest.mark.sweep
@pytest.mark.parametrize("move", ["StretchMove", "DEMove"])
def test_emcees_own_output(rng, move):
    emcee = pytest.importorskip("emcee")
    moves = getattr(emcee.moves, move)()
    sampler = emcee.EnsembleSampler(16, 2, lambda x: -(x**2).sum(axis=1) / 2, moves=moves, vectorize=True)
    start = emcee.State(rng.normal(size=(16, 2)), random_state=np.random.RandomState(1).get_state())
    sampler.run_mcmc(start, 1500)
    steps, exact = sampler.get_chain(), {"w": stats.norm([0, 0])}
    shuffled = np.array([rng.permutation(step) for step in steps])
    for draws in steps.swapaxes(0, 1), shuffled.swapaxes(0, 1), sampler.get_chain(flat=True)[None]:
        result = cc.check_draws({"w": draws}, exact, tolerance=0.5)
        assert result, result.message
        assert result.details["min_ess"] < 3000
        assert cc.check_draws({"w": 0.5 * draws}, exact).verdict == "fail"
