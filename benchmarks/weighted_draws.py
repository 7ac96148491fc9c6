"""Right samplers whose draws have weights: importance sampling, SMC and nested sampling.

Each makes one run, as (draws, log weights, log evidence). The posterior is N(0, 1) in every entry.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from benchmarks import zoo
from conjucheck_arguments import Array

Rng = np.random.Generator

_RADIUS = 12


class Run(NamedTuple):
    draws: Array
    """(draw, entry)"""
    log_weights: Array
    log_evidence: float
    """An estimate, whose right value is 0."""


Method = Callable[[Rng], Run]


def log_ratio(x: Array, sd: float, mean: float = 0.0) -> Array:
    """Of the posterior's density to that of N(mean, sd²)."""
    return np.sum(((x - mean) / sd) ** 2 / 2 - x**2 / 2 + np.log(sd), axis=-1)


def _log_mean(logs: Array) -> float:
    return float(np.logaddexp.reduce(logs) - np.log(len(logs)))


def importance(draws: int, sd: float, mean: float = 0.0, entries: int = 2, rho: float = 0.0) -> Method:
    """From the proposal N(mean, sd²), which a chain with autocorrelation `rho` explores."""

    def run(rng: Rng) -> Run:
        x = mean + sd * zoo.autoregressive(rng, rho, (entries, draws)).T
        logs = log_ratio(x, sd, mean)
        return Run(x, logs, _log_mean(logs))

    return run


def smc(
    particles: int,
    moves: int,
    entries: int = 2,
    systematic: bool = True,
    prior_sd: float = 5,
    step: float = 2.4,
) -> Method:
    """Tempering from N(0, prior_sd²), with Metropolis moves after each resampling. The last weights stay."""
    powers = (np.geomspace(prior_sd**-2, 1, 5) - prior_sd**-2) / (1 - prior_sd**-2)

    def run(rng: Rng) -> Run:
        x, evidence = prior_sd * rng.standard_normal((particles, entries)), 0.0
        for before, power in pairwise(powers):
            logs = (power - before) * log_ratio(x, prior_sd)
            evidence += _log_mean(logs)
            if power == powers[-1]:
                break
            places = (
                (np.arange(particles) + rng.random()) / particles if systematic else rng.random(particles)
            )
            x = x[np.searchsorted(np.cumsum(special.softmax(logs))[:-1], places)]
            precision = power + (1 - power) / prior_sd**2
            for _ in range(moves):
                new = x + step / np.sqrt(entries * precision) * rng.standard_normal(x.shape)
                x = np.where(zoo.accepts(rng, precision * np.sum(x**2 - new**2, axis=1) / 2)[:, None], new, x)
        return Run(x, logs, evidence)

    return run


def _log_peak(entries: int) -> float:
    """The likelihood's greatest value, which makes the evidence 1."""
    return entries / 2 * np.log(_RADIUS**2 / 2) - special.gammaln(entries / 2 + 1)


def nested(live: int, entries: int = 2) -> Method:
    """With exact draws inside each contour, from a flat prior on a ball. The live points come last."""

    def run(rng: Rng) -> Run:
        # It stops when the volume that is left holds about a tenth of the evidence.
        inner = 2 * special.gammaincinv(entries / 2, 0.1) * rng.uniform(0.9, 1.1)
        steps = int(live * entries / 2 * np.log(_RADIUS**2 / inner))
        dead = -np.cumsum(rng.exponential(1 / live, steps))
        log_volumes = np.append(dead, dead[-1] - np.sort(rng.exponential(size=live)))
        distances = _RADIUS * np.exp(log_volumes / entries)
        x = rng.standard_normal((len(distances), entries))
        x *= (distances / np.linalg.norm(x, axis=1))[:, None]
        widths = np.append(
            np.log(-np.expm1(-1 / live)) - np.arange(steps) / live, [-steps / live - np.log(live)] * live
        )
        logs = widths + _log_peak(entries) - distances**2 / 2
        return Run(x, logs, float(np.logaddexp.reduce(logs)))

    return run


def delta_error(run: Run) -> float:
    """Of importance sampling's log evidence."""
    return float(np.sqrt(np.square(special.softmax(run.log_weights)).sum() - 1 / len(run.draws)))


def skilling_error(run: Run, live: int) -> float:
    """Of nested sampling's: √(H / live), where H is the information that the posterior gained."""
    entries = run.draws.shape[1]
    log_likelihoods = _log_peak(entries) - np.sum(run.draws**2, axis=1) / 2
    return float(np.sqrt((special.softmax(run.log_weights) @ log_likelihoods - run.log_evidence) / live))


def reweighted(method: Method, change: Callable[[Run], Array]) -> Method:
    """With other log weights."""
    return lambda rng: (run := method(rng))._replace(log_weights=change(run))


def together(runs: list[Run]) -> dict[str, Any]:
    """As `check_draws` takes them: shorter runs are padded with draws that have no weight."""
    longest = max(len(run.draws) for run in runs)
    draws = np.full((len(runs), longest, runs[0].draws.shape[1]), np.nan)
    logs = np.full(draws.shape[:2], -np.inf)
    for i, run in enumerate(runs):
        draws[i, : len(run.draws)], logs[i, : len(run.draws)] = run.draws, run.log_weights
    return {"w": draws, ".log_weight": logs}
