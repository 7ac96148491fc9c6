"""Samplers with a real fault, each beside its right counterpart.

A kernel takes the state of many chains at once, and `faulty` switches the one line that goes wrong. Those of
`ZOO` are each written for one posterior. Those of `ON_TARGETS` are whole samplers, for any Target.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.signal import lfilter
from scipy.special import logsumexp, ndtr, softmax

import conjucheck as cc
from conjucheck_arguments import Array

WARM_UP = 200
WINGS = np.array([1.64, 1.70, 1.72, 1.74, 1.82, 1.82, 1.82, 1.90, 2.08])
WING_PRIOR = {"m": 1.9, "kappa": 1.0, "a": 0.5, "b": 0.005}
CORRELATION = 0.6
NOISE = 0.8


@dataclass(frozen=True)
class Specimen:
    fault: str
    exact: Callable[[], "cc.Solution"]
    kernel: Callable[..., Iterator[dict]]
    in_one_step: bool = True
    """Whether the fault lies in a single step, and not in what one step hands to the next."""
    init: Callable[[dict, np.random.Generator], dict] | None = None
    """Adds what the kernel carries besides the variables."""

    def step(self, state: dict[str, Array], rng: np.random.Generator, *, faulty: bool) -> dict[str, Array]:
        return next(self.kernel(rng, faulty, **state))

    def draws(self, chains: int, draws: int, seed: int, *, faulty: bool) -> dict[str, Array]:
        """{variable: array (chain, draw, ...)}, from an exact start and after warm-up."""
        rng = np.random.default_rng(seed)
        start = self.exact().sample(chains, rng)
        states = self.kernel(rng, faulty, **(self.init(start, rng) if self.init else start))
        kept = [next(states) for _ in range(WARM_UP + draws)][WARM_UP:]
        return {name: np.stack([state[name] for state in kept], axis=1) for name in start}


def standard_normal() -> cc.Solution:
    return cc.analytic.normal_mean([], sigma=1, m=0, precision=1)


def horse_kicks() -> cc.Solution:
    return cc.analytic.gamma_poisson([122], exposure=200, a=1, b=1)


def no_events() -> cc.Solution:
    return cc.analytic.gamma_poisson([], a=1, b=1)


def midge() -> cc.Solution:
    return cc.analytic.normal_gamma(WINGS, **WING_PRIOR)


def correlated_pair() -> cc.Solution:
    covariance = np.array([[1, CORRELATION], [CORRELATION, 1]])
    return cc.analytic.linear_regression(
        np.empty((0, 2)), [], sigma=1, m=0, precision=np.linalg.inv(covariance)
    )


def accepts(rng: np.random.Generator, log_ratio: Array) -> np.ndarray:
    return np.log(rng.random(log_ratio.shape)) < log_ratio


def langevin(
    rng: np.random.Generator, faulty: bool, mu: Array, step: float = 0.3
) -> Iterator[dict[str, Array]]:
    while True:
        new = (1 - step) * mu + np.sqrt(2 * step) * rng.standard_normal(mu.shape)
        forth, back = (new - (1 - step) * mu) ** 2, (mu - (1 - step) * new) ** 2
        log_ratio = (mu**2 - new**2) / 2 + (forth - back) / (4 * step)
        mu = new if faulty else np.where(accepts(rng, log_ratio), new, mu)
        yield {"mu": mu}


def walk_in_logs(rng: np.random.Generator, faulty: bool, rate: Array) -> Iterator[dict[str, Array]]:
    while True:
        new = rate * np.exp(0.2 * rng.standard_normal(rate.shape))
        jacobian = 0 if faulty else np.log(new / rate)
        rate = np.where(accepts(rng, 122 * np.log(new / rate) - 201 * (new - rate) + jacobian), new, rate)
        yield {"rate": rate}


def independent_proposals(
    rng: np.random.Generator, faulty: bool, mu: Array, width: float = 2.5
) -> Iterator[dict[str, Array]]:
    while True:
        new = width * rng.standard_normal(mu.shape)
        hastings = 0 if faulty else (new**2 - mu**2) / (2 * width**2)
        mu = np.where(accepts(rng, (mu**2 - new**2) / 2 + hastings), new, mu)
        yield {"mu": mu}


def redrawn_proposals(rng: np.random.Generator, faulty: bool, rate: Array) -> Iterator[dict[str, Array]]:
    while True:
        new = rate + rng.standard_normal(rate.shape)
        while (outside := new < 0).any():
            new[outside] = rate[outside] + rng.standard_normal(outside.sum())
        truncation = 0 if faulty else np.log(ndtr(rate) / ndtr(new))
        rate = np.where(accepts(rng, rate - new + truncation), new, rate)
        yield {"rate": rate}


def adaptive_walk(rng: np.random.Generator, faulty: bool, mu: Array) -> Iterator[dict[str, Array]]:
    scale, steps = np.ones_like(mu), 0
    while True:
        new = mu + scale * rng.standard_normal(mu.shape)
        moved = accepts(rng, (mu**2 - new**2) / 2)
        mu, steps = np.where(moved, new, mu), steps + 1
        if faulty or steps < WARM_UP // 2:
            scale = scale * np.exp(moved - 0.44)
        yield {"mu": mu}


def random_walk(rng: np.random.Generator, faulty: bool, mu: Array) -> Iterator[dict[str, Array]]:
    while True:
        waiting = np.ones(mu.shape, dtype=bool)
        while waiting.any():
            new = mu + 2.4 * rng.standard_normal(mu.shape)
            moved = waiting & accepts(rng, (mu**2 - new**2) / 2)
            mu = np.where(moved, new, mu)
            waiting &= ~moved & faulty
        yield {"mu": mu}


def walk_with_one_key(rng: np.random.Generator, faulty: bool, mu: Array) -> Iterator[dict[str, Array]]:
    while True:
        noise = rng.standard_normal(mu.shape)
        uniform = ndtr(noise) if faulty else rng.random(mu.shape)
        new = mu + 2.4 * noise
        mu = np.where(np.log(uniform) < (mu**2 - new**2) / 2, new, mu)
        yield {"mu": mu}


def hamiltonian(
    rng: np.random.Generator, faulty: bool, mu: Array, step: float = 0.3, leaps: int = 4
) -> Iterator[dict[str, Array]]:
    while True:
        start = rng.standard_normal(mu.shape)
        new, momentum = mu, start - step / 2 * mu
        for leap in range(leaps):
            new = new + step * momentum
            last = leap == leaps - 1
            momentum = momentum - (step / 2 if last and not faulty else step) * new
        mu = np.where(accepts(rng, (mu**2 + start**2 - new**2 - momentum**2) / 2), new, mu)
        yield {"mu": mu}


def with_momentum(state: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
    return state | {"momentum": rng.standard_normal(state["mu"].shape)}


def generalised_hamiltonian(
    rng: np.random.Generator, faulty: bool, mu: Array, momentum: Array, step: float = 1.8, kept: float = 0.9
) -> Iterator[dict[str, Array]]:
    """One leap, with a momentum that is only partly refreshed (Horowitz 1991)."""
    while True:
        start = kept * momentum + np.sqrt(1 - kept**2) * rng.standard_normal(mu.shape)
        new = mu + step * (start - step / 2 * mu)
        end = start - step / 2 * (mu + new)
        moved = accepts(rng, (mu**2 + start**2 - new**2 - end**2) / 2)
        mu, momentum = np.where(moved, new, mu), np.where(moved, end, start if faulty else -start)
        yield {"mu": mu, "momentum": momentum}


def log_estimate(mu: Array, rng: np.random.Generator, *, size_biased: bool = False) -> Array:
    """The density of N(0, 1) times lognormal noise of mean 1. The size bias shifts its log by NOISE²."""
    return -(mu**2) / 2 + rng.normal(NOISE**2 / 2 if size_biased else -(NOISE**2) / 2, NOISE, mu.shape)


def with_estimate(state: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
    return state | {"estimate": log_estimate(state["mu"], rng, size_biased=True)}


def pseudo_marginal(
    rng: np.random.Generator, faulty: bool, mu: Array, estimate: Array
) -> Iterator[dict[str, Array]]:
    """Metropolis on an unbiased estimate of the density, which must be kept (Andrieu and Roberts 2009)."""
    while True:
        new = mu + 2.4 * rng.standard_normal(mu.shape)
        here, there = log_estimate(mu, rng) if faulty else estimate, log_estimate(new, rng)
        moved = accepts(rng, there - here)
        mu, estimate = np.where(moved, new, mu), np.where(moved, there, here)
        yield {"mu": mu, "estimate": estimate}


def gibbs_on_a_pair(rng: np.random.Generator, faulty: bool, w: Array) -> Iterator[dict[str, Array]]:
    sd = np.sqrt(1 - CORRELATION**2)
    while True:
        first = rng.normal(CORRELATION * w[:, 1], sd)
        second = rng.normal(CORRELATION * (w[:, 0] if faulty else first), sd)
        w = np.column_stack([first, second])
        yield {"w": w}


def wing_precision(rng: np.random.Generator, mu: Array, counted: int) -> Array:
    """lam given mu. The prior on mu counts as one more observation."""
    m, kappa, a, b = WING_PRIOR.values()
    squares = ((WINGS - mu[:, None]) ** 2).sum(axis=1) + kappa * (mu - m) ** 2
    return rng.gamma(a + counted / 2, 1 / (b + squares / 2))


def wing_mean(rng: np.random.Generator, lam: Array) -> Array:
    weight = WING_PRIOR["kappa"] + len(WINGS)
    return rng.normal((WING_PRIOR["kappa"] * WING_PRIOR["m"] + WINGS.sum()) / weight, (weight * lam) ** -0.5)


def gibbs_on_a_scale(
    rng: np.random.Generator, faulty: bool, lam: Array, mu: Array
) -> Iterator[dict[str, Array]]:
    while True:
        new = wing_precision(rng, mu, len(WINGS) + 1)
        lam, mu = new, wing_mean(rng, lam if faulty else new)
        yield {"lam": lam, "mu": mu}


def gibbs_with_a_derived_shape(
    rng: np.random.Generator, faulty: bool, lam: Array, mu: Array
) -> Iterator[dict[str, Array]]:
    while True:
        lam = wing_precision(rng, mu, len(WINGS) if faulty else len(WINGS) + 1)
        mu = wing_mean(rng, lam)
        yield {"lam": lam, "mu": mu}


ZOO = (
    Specimen("Langevin with no Metropolis step", standard_normal, langevin),
    Specimen("Missing Jacobian", horse_kicks, walk_in_logs),
    Specimen("Missing Hastings term", standard_normal, independent_proposals),
    Specimen("Proposals redrawn into the support", no_events, redrawn_proposals),
    Specimen("Adaptation that never stops", standard_normal, adaptive_walk, in_one_step=False),
    Specimen("Rejections not recorded", standard_normal, random_walk),
    Specimen("One random number used twice", standard_normal, walk_with_one_key),
    Specimen("Leapfrog ends on a whole step", standard_normal, hamiltonian),
    Specimen(
        "Momentum not flipped on rejection", standard_normal, generalised_hamiltonian, init=with_momentum
    ),
    Specimen("Current estimate made afresh", standard_normal, pseudo_marginal, init=with_estimate),
    Specimen("Gibbs on a stale mean", correlated_pair, gibbs_on_a_pair),
    Specimen("Gibbs on a stale precision", midge, gibbs_on_a_scale),
    Specimen("Gibbs shape short by a half", midge, gibbs_with_a_derived_shape),
)


Density = Callable[[Array], tuple[Array, Array]]
Move = Callable[[Density, Array, float, np.random.Generator, bool], tuple[Array, Array]]


def clipped_langevin(
    density: Density, x: Array, step: float, rng: np.random.Generator, faulty: bool, limit: float = 2.0
) -> tuple[Array, Array]:
    """MALA with a bounded drift (Roberts and Tweedie 1996). Gives the new state and the chance of moving."""
    here, gradient = density(x)
    noise = rng.standard_normal(x.shape)
    new = x + step**2 / 2 * gradient.clip(-limit, limit) + step * noise
    there, gradient = density(new)
    back = (x - new) / step - step / 2 * (gradient if faulty else gradient.clip(-limit, limit))
    log_ratio = np.nan_to_num(there - here + (noise**2 - back**2).sum(axis=1) / 2, nan=-np.inf)
    return np.where(accepts(rng, log_ratio)[:, None], new, x), np.exp(np.minimum(log_ratio, 0))


def multinomial_hamiltonian(
    density: Density, x: Array, step: float, rng: np.random.Generator, faulty: bool, leaps: int = 7
) -> tuple[Array, Array]:
    """Picks a point of a trajectory by its energy. The start must lie at a random place in it (Neal 1994)."""
    forwards = np.full(len(x), leaps) if faulty else rng.integers(leaps + 1, size=len(x))
    first = rng.standard_normal(x.shape)
    here, slope = density(x)
    points, logs = [x], [here - (first**2).sum(axis=1) / 2]
    new, momentum, gradient = x, first, slope
    for leap in range(leaps):
        turns = (forwards == leap)[:, None]
        new, gradient = np.where(turns, x, new), np.where(turns, slope, gradient)
        momentum = np.where(turns, -first, momentum) + step / 2 * gradient
        new = new + step * momentum
        there, gradient = density(new)
        momentum = momentum + step / 2 * gradient
        points.append(new)
        logs.append(there - (momentum**2).sum(axis=1) / 2)
    gains = np.nan_to_num(np.array(logs) - logs[0], nan=-np.inf)
    chosen = np.argmax(gains + rng.gumbel(size=gains.shape), axis=0)
    return np.array(points)[chosen, np.arange(len(x))], np.exp(np.minimum(gains[1:], 0)).mean(axis=0)


@np.errstate(all="ignore")
def tuned_chains(
    move: Move, acceptance: float, target: Any, draws: int, seed: int, *, faulty: bool, chains: int = 16
) -> Array:
    """Whitens the Target by its curvature at the mode, and tunes the step to this rate during warm-up."""
    rng, nudges = np.random.default_rng(seed), 1e-5 * np.eye(target.dim)
    mode = minimize(lambda x: -target.logp(x), target.initial_point, jac=lambda x: -target.grad(x)).x
    root = np.linalg.cholesky(np.linalg.inv((target.grad(mode - nudges) - target.grad(mode + nudges)) / 2e-5))

    def whitened(z: Array) -> tuple[Array, Array]:
        logp, gradient = target.logp_and_grad(mode + z @ root.T)
        return logp, gradient @ root

    z, step, kept = rng.standard_normal((chains, target.dim)), 0.5, []
    for number in range(WARM_UP + draws):
        z, chances = move(whitened, z, step, rng, faulty)
        if number < WARM_UP:
            step *= np.exp((chances.mean() - acceptance) / np.sqrt(1 + number))
        kept.append(z)
    return mode + np.stack(kept[WARM_UP:], axis=1) @ root.T


def tempered_particles(target: Any, draws: int, seed: int, *, faulty: bool, runs: int = 4) -> dict[str, list]:
    """SMC from the prior, in steps that halve the effective size (Del Moral, Doucet and Jasra 2006)."""

    def spare_size(step: float, log_likelihood: Array) -> float:
        return 1 / np.square(softmax(step * log_likelihood)).sum() - draws / 2

    def run(rng: np.random.Generator) -> tuple[Array, Array, float]:
        x, power, log_evidence = target.prior_transform(rng.random((draws, target.dim))), 0.0, 0.0
        while spare_size(1 - power, log_likelihood := target.log_likelihood(x)) < 0:
            step = brentq(spare_size, 1e-12, 1 - power, (log_likelihood,))
            power, log_evidence = power + step, log_evidence + logsumexp(step * log_likelihood, b=1 / draws)
            x = rng.choice(x, draws, p=softmax(step * log_likelihood))
            root = np.linalg.cholesky(np.atleast_2d(np.cov(x.T))) * 2 / np.sqrt(target.dim)
            here = power * target.logp(x) + (1 - power) * target.log_prior(x)
            for _ in range(10 + 3 * target.dim):
                new = x + rng.standard_normal(x.shape) @ root.T
                there = power * target.logp(new) + (1 - power) * target.log_prior(new)
                moved = accepts(rng, there - here)
                x, here = np.where(moved[:, None], new, x), np.where(moved, there, here)
        log_weights = (1 - power) * log_likelihood
        return x, log_weights, log_evidence + (0 if faulty else logsumexp(log_weights, b=1 / draws))

    found = zip(*map(run, np.random.default_rng(seed).spawn(runs)), strict=True)
    return dict(zip(("draws", "log_weights", "log_evidence"), map(list, found), strict=True))


ON_TARGETS: dict[str, Callable[..., Any]] = {
    "Gradient clipped in the proposal only": partial(tuned_chains, clipped_langevin, 0.57),
    "Trajectory grown only forwards": partial(tuned_chains, multinomial_hamiltonian, 0.8),
    "Last increment of the evidence dropped": tempered_particles,
}


def autoregressive(rng: np.random.Generator, autocorrelation: float, shape: tuple[int, ...]) -> Array:
    """Right draws of N(0, 1), correlated along the last axis."""
    noise = rng.standard_normal(shape)
    noise[..., 1:] *= np.sqrt(1 - autocorrelation**2)
    return lfilter([1], [1, -autocorrelation], noise)
