"""Every kind of output that a right sampler gives. None of it should fail.

A kind makes many runs at once, as {variable: array (run, chain, draw, ...)}.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats

import conjucheck as cc
from benchmarks import zoo
from benchmarks.weighted_draws import Method, importance, nested, smc, together
from conjucheck_arguments import Array

Rng = np.random.Generator
Make = Callable[[Rng, int], Any]

_BATCH = 100


@dataclass(frozen=True)
class Kind:
    about: str
    make: Make
    """Takes a number of runs. A plain array stands for the variable mu."""
    exact: Callable[[], Any] = zoo.standard_normal
    runs: int = 2_000
    batch: int = _BATCH

    def each_run(self, rng: Rng, runs: int) -> Iterator[dict[str, Array]]:
        for start in range(0, runs, self.batch):
            count = min(self.batch, runs - start)
            made = self.make(rng, count)
            made = made if isinstance(made, dict) else {"mu": made}
            yield from ({name: values[run] for name, values in made.items()} for run in range(count))


def chains(autocorrelation: float, *shape: int) -> Make:
    return lambda rng, runs: zoo.autoregressive(rng, autocorrelation, (runs, *shape))


def then(make: Make, change: Callable[[Rng, Array], Any]) -> Make:
    return lambda rng, runs: change(rng, make(rng, runs))


def normal_gamma(lam_score: Array, mu_score: Array) -> dict[str, Array]:
    """The draws of `zoo.midge` that have these normal scores."""
    p = zoo.midge().parameters
    lam = special.gammaincinv(p["a"], special.ndtr(lam_score)) / p["b"]
    return {"lam": lam, "mu": p["m"] + mu_score / np.sqrt(p["kappa"] * lam)}


def pair(autocorrelation: float) -> Make:
    return lambda rng, runs: normal_gamma(*zoo.autoregressive(rng, autocorrelation, (2, runs, 4, 1_000)))


def metropolis(exact: Any, step: float, count: int, draws: int) -> Make:
    """A random walk from an exact start. On whole numbers it tries a step of 1 with chance `step`."""
    discrete = hasattr(exact, "logpmf")
    logp = exact.logpmf if discrete else exact.logpdf

    def make(rng: Rng, runs: int) -> Array:
        x = exact.rvs((runs, count), random_state=rng).astype(float)
        here, kept = logp(x), np.empty((runs, count, draws))
        for draw in range(draws):
            noise = rng.standard_normal(x.shape)
            new = x + (np.sign(noise) * (rng.random(x.shape) < step) if discrete else step * noise)
            moved = zoo.accepts(rng, (there := logp(new)) - here)
            kept[..., draw] = x = np.where(moved, new, x)
            here = np.where(moved, there, here)
        return kept

    return make


def stretch_move(walkers: int, steps: int) -> Make:
    """Goodman and Weare's ensemble on N(0, 1), a half at a time."""

    def make(rng: Rng, runs: int) -> Array:
        halves, kept = rng.standard_normal((2, runs, walkers // 2)), np.empty((runs, walkers, steps))
        for step in range(steps):
            for x, others in halves, halves[::-1]:
                partner = np.take_along_axis(others, rng.integers(walkers // 2, size=x.shape), axis=1)
                new = partner + (1 + rng.random(x.shape)) ** 2 / 2 * (x - partner)
                np.copyto(x, new, where=zoo.accepts(rng, (x**2 - new**2) / 2))
            kept[..., step] = np.hstack(halves)
        return kept

    return make


def resampled(pool: int, draws: int, *, pools: int = 4, systematic: bool = False) -> Make:
    """Four chains of draws from N(0, 1.5²), resampled by their importance weights."""

    def one(rng: Rng) -> Array:
        x = 1.5 * rng.standard_normal(pool)
        total = np.cumsum(np.exp(((x / 1.5) ** 2 - x**2) / 2))
        count = 4 * draws // pools
        places = (np.arange(count) + rng.random()) / count if systematic else rng.random(count)
        return x[np.searchsorted(total, places * total[-1])]

    return lambda rng, runs: np.reshape([one(rng) for _ in range(runs * pools)], (runs, 4, draws))


def bootstrapped(rng: Rng, runs: int) -> Array:
    return np.take_along_axis(rng.normal(size=(runs, 4, 200)), rng.integers(200, size=(runs, 4, 2_000)), 2)


def shuffled(axis: int) -> Callable[[Rng, Array], Array]:
    return lambda rng, x: rng.permuted(x, axis=axis)


def flattened(rng: Rng, x: Array) -> Array:
    """As emcee's `get_chain(flat=True)`."""
    return x.swapaxes(1, 2).reshape(len(x), 1, -1)


def stored(exact: Any, draws: int, rounding: Callable[[Array], Array]) -> dict[str, Any]:
    return {
        "make": lambda rng, runs: rounding(exact.rvs((runs, 4, draws), random_state=rng)),
        "exact": lambda: {"mu": exact},
    }


def walked(exact: Any, step: float, count: int, draws: int, batch: int = 500) -> dict[str, Any]:
    return {"make": metropolis(exact, step, count, draws), "exact": lambda: {"mu": exact}, "batch": batch}


def significant(digits: int, x: Array) -> Array:
    scale = 10 ** (digits - 1 - np.floor(np.log10(np.abs(x))))
    return np.round(x * scale) / scale


def gaussian(entries: int, draws: int) -> dict[str, Any]:
    def exact() -> cc.Solution:
        return cc.analytic.linear_regression(np.empty((0, entries)), [], sigma=1, m=0, precision=1)

    make = then(chains(0.4, entries, 4, draws), lambda rng, x: {"w": np.moveaxis(x, 1, -1)})
    return {"make": make, "exact": exact, "batch": max(_BATCH // entries, 1)}


def weighted(method: Method, count: int, entries: int = 2) -> dict[str, Any]:
    def make(rng: Rng, runs: int) -> dict[str, Array]:
        return {name: each[None] for name, each in together([method(rng) for _ in range(count)]).items()}

    return {"make": make, "exact": lambda: {"w": stats.norm(np.zeros(entries))}, "runs": 500, "batch": 1}


def two_modes() -> dict[str, Any]:
    """Half of the mass lies in each of N(−4, 1) and N(4, 1), between which a chain jumps now and then."""
    edges = np.linspace(-12, 12, 4_801)
    masses = np.diff(special.ndtr(edges - 4) + special.ndtr(edges + 4))
    return {"mu": stats.rv_histogram((masses, edges), density=False)()}


def jumping(stay: float, draws: int, count: int = 4) -> Make:
    def make(rng: Rng, runs: int) -> Array:
        jumps = np.cumsum(rng.random((runs, count, draws)) < 1 / stay, axis=2) + rng.integers(
            2, size=(runs, count, 1)
        )
        return 4 * (-1.0) ** jumps + rng.standard_normal(jumps.shape)

    return make


def drifting(*shape: int) -> Make:
    quick, slow = chains(0.5, *shape), chains(0.999, *shape)
    return lambda rng, runs: 0.95**0.5 * quick(rng, runs) + 0.05**0.5 * slow(rng, runs)


NORMAL, CAUCHY = stats.norm(), stats.cauchy()
KINDS = {
    "independent": Kind("4 × 1,000", chains(0, 4, 1_000)),
    "plain": Kind("NormalGamma, 4 × 1,000, autocorrelation 0.5", pair(0.5), zoo.midge),
    "antithetic": Kind("4 × 1,000, autocorrelation −0.6", chains(-0.6, 4, 1_000)),
    "slow": Kind("4 × 1,000, 0.9", chains(0.9, 4, 1_000)),
    "very-slow": Kind("4 × 1,000, 0.99", chains(0.99, 4, 1_000)),
    "thinned": Kind("every 10th of 4 × 10,000, 0.9", then(chains(0.9, 4, 10_000), lambda _, x: x[..., ::10])),
    "one-chain": Kind("1 × 4,000, 0.5", chains(0.5, 1, 4_000)),
    "one-slow-chain": Kind("Metropolis with step 0.01, 1 × 1,000", **walked(NORMAL, 0.01, 1, 1_000)),
    "two-modes": Kind("4 × 1,000, a jump in 250 draws", jumping(250, 1_000), two_modes),
    "rare-jumps": Kind("the same, a jump in 5,000", jumping(5_000, 1_000), two_modes, runs=500),
    "first-mode": Kind("one such chain, a jump in 50,000", jumping(50_000, 1_000, 1), two_modes, runs=300),
    "heavy-tails": Kind(
        "Metropolis on a Cauchy, step 3, 4 × 25,000", **walked(CAUCHY, 3, 4, 25_000, batch=100), runs=300
    ),
    "heavy-tails-short": Kind("the same, 4 × 2,000", **walked(CAUCHY, 3, 4, 2_000), runs=500),
    "heavy-tail-one-chain": Kind(
        "the same on a half-Cauchy, 1 × 20,000", **walked(stats.halfcauchy(), 3, 1, 20_000), runs=300
    ),
    "slow-drift": Kind("4 × 4,000, 0.5, with 5% of the variance at 0.999", drifting(4, 4_000), runs=500),
    "one-drifting-chain": Kind("the same, 1 × 10,000", drifting(1, 10_000), runs=300),
    "skewed": Kind("Metropolis on Exponential(1), 4 × 5,000", **walked(stats.expon(), 2, 4, 5_000), runs=500),
    "short-chains": Kind("4,096 × 100, 0.9", chains(0.9, 4_096, 100), runs=100, batch=10),
    "shorter-chains": Kind("Metropolis, 1,000 × 10", **walked(NORMAL, 2.4, 1_000, 10), runs=1_000),
    "ensemble": Kind("stretch move, 16 × 1,000", stretch_move(16, 1_000), batch=500),
    "shuffled-ensemble": Kind(
        "the same, shuffled at each step", then(stretch_move(16, 1_000), shuffled(1)), runs=500, batch=500
    ),
    "flat-ensemble": Kind(
        "the same, as one chain", then(stretch_move(16, 1_000), flattened), runs=500, batch=500
    ),
    "shuffled-walkers": Kind("16 × 2,000, 0.9, at each step", then(chains(0.9, 16, 2_000), shuffled(1))),
    "shuffled-chains": Kind("8 × 500, 0.9, along each chain", then(chains(0.9, 8, 500), shuffled(2))),
    "four-shuffled": Kind("the same, 4 × 1,000", then(chains(0.9, 4, 1_000), shuffled(2)), runs=1_000),
    "two-shuffled": Kind("the same, 2 × 2,000", then(chains(0.9, 2, 2_000), shuffled(2)), runs=500),
    "one-shuffled": Kind("the same, 1 × 4,000", then(chains(0.9, 1, 4_000), shuffled(2)), runs=500),
    "bootstrap": Kind("4 × 2,000, each from 200 points", bootstrapped),
    "multinomial": Kind("4 × 1,000 from one weighted pool of 1,000", resampled(1_000, 1_000, pools=1)),
    "systematic": Kind("4 × 1,000, each from a weighted 500", resampled(500, 1_000, systematic=True)),
    "decimals": Kind(
        "N(0, 1) to 2 places, 4 × 1,000", **stored(NORMAL, 1_000, partial(np.round, decimals=2))
    ),
    "digits": Kind(
        "Beta(10.5, 0.5) to 6 digits, 4 × 10,000",
        **stored(stats.beta(10.5, 0.5), 10_000, partial(significant, 6)),
        runs=100,
    ),
    "float32": Kind(
        "Beta(10.1, 0.1), 4 × 1,000", **stored(stats.beta(10.1, 0.1), 1_000, np.float32), runs=100
    ),
    "float16": Kind("N(100, 0.1²), 4 × 1,000", **stored(stats.norm(100, 0.1), 1_000, np.float16), runs=300),
    "counts": Kind("Metropolis on Poisson(1), 4 × 2,000", **walked(stats.poisson(1), 1, 4, 2_000)),
    "indicator": Kind("a sticky Bernoulli(0.2), 4 × 1,000", **walked(stats.bernoulli(0.2), 0.04, 4, 1_000)),
    "10-entries": Kind("4 × 1,000, 0.4", **gaussian(10, 1_000), runs=500),
    "100-entries": Kind("4 × 1,000, 0.4", **gaussian(100, 1_000), runs=50),
    "1000-entries": Kind("4 × 1,000, 0.4", **gaussian(1_000, 1_000), runs=10),
}
CLUSTERED = smc(1_000, 3, systematic=False, step=0.05)
WEIGHTED = {
    "importance": Kind("1 × 4,000 from N(0.5, 1.5²)", **weighted(importance(4_000, 1.5, 0.5), 1)),
    "importance-runs": Kind("4 × 1,000 of the same", **weighted(importance(1_000, 1.5, 0.5), 4)),
    "importance-short": Kind("100 × 50 of the same", **weighted(importance(50, 1.5, 0.5), 100)),
    "importance-narrow": Kind("1 × 4,000 from N(0, 0.6²)", **weighted(importance(4_000, 0.6, 0, 1), 1, 1)),
    "weighted-chains": Kind("4 × 2,000, 0.8", **weighted(importance(2_000, 1.5, 0.5, rho=0.8), 4)),
    "smc": Kind("1 × 2,000, systematic, 5 moves", **weighted(smc(2_000, 5), 1)),
    "smc-runs": Kind("4 × 1,000 of the same", **weighted(smc(1_000, 5), 4)),
    "smc-copies": Kind("1 × 2,000, multinomial, 1 move", **weighted(smc(2_000, 1, systematic=False), 1)),
    "smc-copies-runs": Kind("4 × 1,000 of the same", **weighted(smc(1_000, 1, systematic=False), 4)),
    "smc-clustered": Kind("1 × 1,000, multinomial, tiny moves", **weighted(CLUSTERED, 1)),
    "smc-clustered-pair": Kind("2 × 1,000 of the same", **weighted(CLUSTERED, 2)),
    "smc-clustered-runs": Kind("8 × 1,000 of the same", **weighted(CLUSTERED, 8)),
    "nested": Kind("one run, 500 live points", **weighted(nested(500), 1)),
    "nested-runs": Kind("4 runs, 200 live points", **weighted(nested(200), 4)),
    "nested-10": Kind("one run, 200 live points, 10 entries", **weighted(nested(200, 10), 1, 10)),
}
