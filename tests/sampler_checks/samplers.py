"""Samplers for the tests. They are in a module so that other processes can import them."""

import numpy as np


def on_a_grid(target, draws, seed, power=1.0):
    """Independent draws from a one-dimensional target, raised to `power`."""
    grid = np.linspace(-8, 4, 6001)
    logp = power * np.array([target.logp(x) for x in grid[:, None]])
    weights = np.exp(logp - logp.max())
    rng = np.random.default_rng(seed)
    cells = rng.choice(grid, (4, draws, 1), p=weights / weights.sum())
    return cells + rng.uniform(-0.001, 0.001, cells.shape)


def broken_on_the_coin(target, draws, seed):
    if target.name == "coin":
        raise ZeroDivisionError("step size is zero")
    return on_a_grid(target, draws, seed)
