"""Samplers with a real fault, each beside its right counterpart.

A kernel takes the state of many chains at once, and `faulty` switches the one line that goes wrong.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtr

import conjucheck as cc
from conjucheck_arguments import Array

WARM_UP = 200
WINGS = np.array([1.64, 1.70, 1.72, 1.74, 1.82, 1.82, 1.82, 1.90, 2.08])
WING_PRIOR = {"m": 1.9, "kappa": 1.0, "a": 0.5, "b": 0.005}
CORRELATION = 0.6


@dataclass(frozen=True)
class Specimen:
    fault: str
    exact: Callable[[], "cc.Solution"]
    kernel: Callable[..., Iterator[dict]]
    in_one_step: bool = True
    """Whether the fault lies in a single step, and not in what one step hands to the next."""

    def step(self, state: dict[str, Array], rng: np.random.Generator, *, faulty: bool) -> dict[str, Array]:
        return next(self.kernel(rng, faulty, **state))

    def draws(self, chains: int, draws: int, seed: int, *, faulty: bool) -> dict[str, Array]:
        """{variable: array (chain, draw, ...)}, from an exact start and after warm-up."""
        rng = np.random.default_rng(seed)
        states = self.kernel(rng, faulty, **self.exact().sample(chains, rng))
        kept = [next(states) for _ in range(WARM_UP + draws)][WARM_UP:]
        return {name: np.stack([state[name] for state in kept], axis=1) for name in kept[0]}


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
    Specimen("Gibbs on a stale mean", correlated_pair, gibbs_on_a_pair),
    Specimen("Gibbs on a stale precision", midge, gibbs_on_a_scale),
    Specimen("Gibbs shape short by a half", midge, gibbs_with_a_derived_shape),
)


def autoregressive(rng: np.random.Generator, autocorrelation: float, shape: tuple[int, ...]) -> Array:
    """Right draws of N(0, 1), correlated along the last axis."""
    noise = rng.standard_normal(shape)
    noise[..., 1:] *= np.sqrt(1 - autocorrelation**2)
    return lfilter([1], [1, -autocorrelation], noise)
