"""The states of a hidden Markov model, and of a linear Gaussian model."""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats

import conjucheck as cc
from benchmarks.gallery import NUDGE, Derivation, nudged

T, AT = 50, 20
START, MEANS = np.array([0.5, 0.3, 0.2]), np.array([-1.5, 0.0, 2.0])
MOVES = np.array([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.25, 0.05, 0.7]])
RHO, Q, R, P0 = 0.9, 0.3, 0.8, 2.0


def hidden_markov_model(seed, means=None):
    """The chain is a potential on uniform labels. Without `means`, those are unknown."""
    rng = np.random.default_rng(seed)
    y = rng.normal(MEANS[rng.integers(3, size=T // 5).repeat(5)])
    with pm.Model() as model:
        mu = pm.Normal("mu", MEANS, 1) if means is None else pt.as_tensor(means)
        z = pm.Categorical("z", np.full(3, 1 / 3), shape=T)
        pm.Potential("chain", pt.log(START)[z[0]] + pt.log(MOVES)[z[:-1], z[1:]].sum())
        pm.Normal("y", mu[z], 1, observed=y)
    return y, model


def one_state(slip, seed):
    y, model = hidden_markov_model(seed)

    def step(z, mu):
        onward = {"the next state left out": 1, "the matrix transposed": MOVES[z[AT + 1]]}
        p = MOVES[z[AT - 1]] * onward.get(slip, MOVES[:, z[AT + 1]])
        p = p * stats.norm.pdf(y[AT - (slip == "the observation before")], mu, nudged(slip))
        return pm.Categorical.dist(p=p / p.sum())

    return partial(cc.verify_conditional, model, {f"z[{AT}]": step})


def forward_backward(slip, seed):
    y, model = hidden_markov_model(seed, MEANS)
    emissions = stats.norm.pdf(y[:, None], MEANS)
    forward, backward = START * emissions[0], np.ones(3)
    for t in range(1, AT + 1):
        forward = forward @ MOVES * emissions[t]
    for t in range(T - 1, AT, -1):
        backward = (MOVES.T if slip == "the matrix transposed" else MOVES) @ (emissions[t] * backward)
    p = forward * (1 if slip == "filtered, not smoothed" else backward) * nudged(slip) ** np.arange(3)
    p *= emissions[AT] if slip == "the observation counted twice" else 1
    claim = {f"z[{AT}]": pm.Categorical.dist(p=p / p.sum())}
    return partial(cc.verify_conditional, model, claim, integrate_out=["z"])


def kalman_smoother(slip, seed):
    """x[t] is RHO * x[t − 1] plus noise. P0, Q and R are the variances of x[0], that noise, and y's."""
    rng = np.random.default_rng(seed)
    y = np.cumsum(rng.normal(0, Q**0.5, T)) + rng.normal(0, R**0.5, T)
    with pm.Model() as model:
        x = pm.AR("x", rho=[RHO], sigma=Q**0.5, init_dist=pm.Normal.dist(0, P0**0.5), shape=T)
        pm.Normal("y", x, R**0.5, observed=y)

    filtered, (mean, var) = [], (0.0, P0)
    for observation in y:
        gain = var / (var + R)
        filtered.append((mean + gain * (observation - mean), (1 - gain) * var))
        mean, var = RHO * filtered[-1][0], RHO**2 * filtered[-1][1] + Q
    mean, var = filtered[-1]
    for m, v in reversed(filtered[AT:-1]):
        predicted = RHO**2 * v + Q
        gain = v * (1 if slip == "the gain without rho" else RHO) / predicted
        mean = m + gain * (mean - RHO * m)
        var = v + (gain if slip == "the gain not squared" else gain**2) * (var - predicted)
    mean, var = filtered[AT] if slip == "filtered, not smoothed" else (mean, var)
    claim = {f"x[{AT}]": stats.norm(mean, var**0.5 * nudged(slip))}
    return partial(cc.verify_conditional, model, claim, integrate_out=["x"])


DERIVATIONS = [
    Derivation(
        "gibbs_hidden_markov",
        one_state,
        dict.fromkeys(
            ["the next state left out", "the matrix transposed", "the observation before", NUDGE],
            f"z[{AT}].p",
        ),
    ),
    Derivation(
        "marginal_hidden_markov",
        forward_backward,
        dict.fromkeys(
            ["filtered, not smoothed", "the matrix transposed", "the observation counted twice", NUDGE],
            f"z[{AT}].p",
        ),
    ),
    Derivation(
        "marginal_kalman_smoother",
        kalman_smoother,
        {
            "filtered, not smoothed": f"x[{AT}].loc",
            "the gain without rho": f"x[{AT}].loc",
            "the gain not squared": f"x[{AT}].scale",
            NUDGE: f"x[{AT}].scale",
        },
    ),
]
