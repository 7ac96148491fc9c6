"""Random small models of discrete variables with hard constraints. Their conditionals come by enumeration."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import conjucheck as cc


class RandomModel:
    """A label k, two indicators z and a label j, under a random table in which a third is impossible.

    A continuous b has a mean and a lower bound of its own at each of their values.
    """

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        shape = (rng.integers(2, 5), 2, 2, rng.integers(2, 4))
        priors = [special.softmax(rng.normal(0, 3, size)) for size in (shape[0], 2, shape[3])]
        tilts = np.where(rng.random(shape) < 1 / 3, -np.inf, rng.normal(0, 2, shape))
        tilts[:2, 0, 0, 0] = 0
        self.means, self.bounds = rng.normal(0, 2, shape), rng.normal(-1, 1, shape)
        with pm.Model() as self.model:
            k, j = pm.Categorical("k", priors[0]), pm.Categorical("j", priors[2])
            z = pm.Bernoulli("z", priors[1][1], shape=2)
            cell = ((2 * k + z[0]) * 2 + z[1]) * shape[3] + j
            b = pm.Normal("b", pt.as_tensor(self.means.ravel())[cell], 1)
            pm.Potential("tilt", pt.as_tensor(tilts.ravel())[cell])
            pm.Potential("bound", pt.switch(b > pt.as_tensor(self.bounds.ravel())[cell], 0, -np.inf))
        self.log_weights = tilts + np.log(
            np.einsum("a,b,c,d->abcd", priors[0], priors[1], priors[1], priors[2])
        )

    def any_state(self, possible):
        states = np.argwhere(possible)
        return tuple(states[self.rng.integers(len(states))])

    def step_for_b(self, wrong_at=None):
        def step(k, z, j):
            state = (k, *z, j)
            mean = self.means[state] + 0.01 * (state == wrong_at)
            return stats.truncnorm(self.bounds[state] - mean, np.inf, mean)

        return {"b": step}

    def step_for_k(self, wrong_at=None):
        def step(z, j, b):
            rest = (slice(None), *z, j)
            logs = np.where(
                b > self.bounds[rest], self.log_weights[rest] - (b - self.means[rest]) ** 2 / 2, -np.inf
            )
            chances = special.softmax(logs + 0.01 * np.arange(len(logs)) * ((*z, j) == wrong_at))
            return stats.rv_discrete(values=(np.arange(len(logs)), chances))

        return {"k": step}


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(2))
def test_right_steps_pass_and_a_slip_at_any_one_state_fails(seed):
    case = RandomModel(seed)
    possible = np.isfinite(case.log_weights)
    # A slip in the chances of k shows only where it has a choice.
    steps = [
        (case.step_for_b, case.any_state(possible)),
        (case.step_for_k, case.any_state(possible.sum(axis=0) > 1)),
    ]
    for step, wrong_at in steps:
        right = cc.verify_conditional(case.model, step(), seed=seed)
        assert right.verdict == "pass", right.message
        wrong = cc.verify_conditional(case.model, step(wrong_at), seed=seed)
        assert wrong.verdict == "fail", wrong.message
        state = wrong.details["state"]
        assert (*state["z"], state["j"]) == wrong_at[-3:]
