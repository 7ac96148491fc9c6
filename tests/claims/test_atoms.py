"""Claims that have a density and also mass at single points."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import conjucheck as cc
from conjucheck.claims import as_net


class HurdleExponential(stats.rv_continuous):
    def _cdf(self, x):
        return np.where(x < 0, 0, 1 - 0.6 * np.exp(-x))

    def _pdf(self, x):
        return np.where(x > 0, 0.6 * np.exp(-x), 0)

    def _ppf(self, q):
        return np.maximum(np.log(0.6 / (1 - q)), 0)


def or_else(atom, chance, rng, others):
    return np.where(rng.random(others.shape) < chance, atom, others)


# Each claim, and NumPy's draws from it. They are right if `t` is 1.
CASES = {
    "censored": (
        lambda: pm.Censored.dist(pm.Normal.dist(), -1, 1),
        lambda rng, size, t: rng.normal(0, t, size).clip(-1, 1),
    ),
    "censored below": (
        lambda: pm.Censored.dist(pm.Normal.dist(), 0, None),
        lambda rng, size, t: rng.normal(t - 1, 1, size).clip(0),
    ),
    "censored, then moved": (
        lambda: 0.1 + 0.3 * pm.Censored.dist(pm.Normal.dist(), -1, 1),
        lambda rng, size, t: rng.normal(0.1, 0.3 * t, size).clip(-0.2, 0.4),
    ),
    "censored entries": (
        lambda: pm.Censored.dist(pm.Normal.dist([0, 1]), [-1, -np.inf], [1, 0.3]),
        lambda rng, size, t: rng.normal([0, t], 1, (*size, 2)).clip([-1, -np.inf], [1, 0.3]),
    ),
    "hurdle": (
        lambda: pm.HurdleGamma.dist(0.6, 2, 1),
        lambda rng, size, t: or_else(0, 0.4 * t, rng, rng.gamma(2, 1, size)),
    ),
    "spike and slab": (
        lambda: pm.Mixture.dist([0.3, 0.7], [pm.DiracDelta.dist(0.2), pm.Normal.dist()]),
        lambda rng, size, t: or_else(0.2, 0.3 * t, rng, rng.standard_normal(size)),
    ),
    "a user's own family": (
        HurdleExponential,
        lambda rng, size, t: or_else(0, 0.4 * t, rng, rng.exponential(1, size)),
    ),
}


@pytest.mark.parametrize(("t", "verdict"), [(1, "pass"), (1.4, "fail")])
@pytest.mark.parametrize("name", CASES)
def test_draws_and_kernels_are_judged(name, t, verdict):
    if name == "censored, then moved" and pm.__version__.startswith("5"):
        pytest.skip("PyMC 5 has no distribution function for it, so it is refused")
    claim, draw = {"x": CASES[name][0]()}, CASES[name][1]
    assert cc.check_draws({"x": draw(np.random.default_rng(0), (4, 1000), t)}, claim).verdict == verdict
    assert cc.check_kernel(lambda state, rng: {"x": draw(rng, (10_000,), t)}, claim).verdict == verdict


def test_draws_that_miss_the_atoms_fail():
    draws = stats.truncnorm(-1, 1).rvs((4, 1000), random_state=0)
    assert cc.check_draws({"x": draws}, {"x": CASES["censored"][0]()}).verdict == "fail"


def test_an_atom_may_depend_on_an_earlier_variable():
    claim = {"c": stats.norm(), "x": lambda c: pm.Censored.dist(pm.Normal.dist(), None, c)}
    c = np.repeat([-1.0, 0.5], 500)
    shares = stats.norm.cdf(as_net(claim).to_normal({"c": c, "x": c}, np.random.default_rng(0))["x"][:, 0])
    # The atom at c takes the whole of the tail above c.
    assert stats.kstest((shares - stats.norm.cdf(c)) / stats.norm.sf(c), "uniform").pvalue > 1e-3


def test_draws_that_rightly_hold_one_value_are_not_stuck():
    result = cc.check_draws({"x": np.full((4, 1000), 1.5)}, {"x": pm.DiracDelta.dist(1.5)})
    assert result.verdict == "pass"
