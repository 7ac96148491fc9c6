"""Dependence that right draws may have without showing it. A fail must survive each kind that applies.

A Monte Carlo error is estimated from the draws, so it misses whatever they happen not to hold: the order
that shuffling destroyed, an excursion into a tail that was not made, a mode that was not reached. Each
function here finds how few effective draws such a cause could leave, were the sampler right. An error that
so few would explain is inconclusive.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from conjucheck.sampler_checks.judge.arrangement import between_chains, clusters, shows_order
from conjucheck.sampler_checks.judge.errors import MANY_CHAINS, MIN_ESS, Floats, autocovariance
from conjucheck.sampler_checks.judge.exploration import LONG_CHAIN, fewest_crossings, time_in_tails
from conjucheck.sampler_checks.judge.probes import Probe, series_of
from conjucheck.sampler_checks.judge.significance import Significance
from conjucheck.sampler_checks.judge.wording import rounded_up
from conjucheck_arguments import Array

_HIDDEN_TIME = {1: 200, 2: 16, 3: 5}
"""The autocorrelation time that so many runs may hide. One run can hide any, but a slower chain is seldom
taken for finished. Two or three that hid more would differ too much to fail, at the usual alpha."""
_COMPARED_MOMENTS = 4
"""Higher moments forget faster, so they add more noise than evidence."""
_EXAMINED_PROBES = 16
"""The strongest. The others are taken to be as slow as the slowest of these."""
_DRIFT_CHANCE = 0.01
"""That chains with no drift seem to have one. It costs about so much power."""
_STRETCHES = 8
"""Of a chain, in which to look for a drift. Each must be long, and there must be enough to compare."""
_QUICK_LAGS = 3
"""Times the lag at which the autocorrelation is down to a quarter. A steady decay has then left 1/64."""
_GROWTH = 4
"""So many times the draws halve the error that a doubt allows."""


class Doubt(NamedTuple):
    kind: str
    """Its name in the details of a Result."""
    ess: Array | float
    """The effective draws that are left, for each probe or for all."""
    reason: str
    draws_needed: int | None
    freedom: float = np.inf
    """The degrees of freedom of `ess`, where it is an estimate."""


def allowing_for_doubts(
    tests: Significance, independent: bool, option: str
) -> tuple[Significance, Doubt | None]:
    """The tests with the errors that all doubts allow, and the doubt that left no fault, if one did.

    `independent` says that draws which show no dependence have none, and `option` is how a user says so.
    """
    cautious = tests
    for doubt in filter(None, _doubts(tests, independent, option)):
        cautious = replace(cautious, estimates=cautious.estimates.worth_at_most(doubt.ess, doubt.freedom))
        if tests.shows_a_fault and not cautious.shows_a_fault:
            return cautious, doubt
    return cautious, None


def _doubts(tests: Significance, independent: bool, option: str) -> Iterator[Doubt | None]:
    ordered = shows_order(tests.scored)
    if independent and not ordered:
        return
    if tests.shows_a_fault:
        yield _seldom_crossed(tests)
    if not ordered:
        yield _hidden_in_few_runs(tests, option)
        yield _hidden_between_chains(tests)
    if tests.faults and not tests.scored.is_nested:
        if ordered:
            yield _long_excursions(tests)
        yield _slow_drift(tests)


def _seldom_crossed(tests: Significance) -> Doubt | None:
    """The shares of two modes are known only as well as the number of crossings between them allows."""
    _, chains, draws = tests.scored.scores.shape
    crossings = fewest_crossings(tests.scored, tests.suspects)
    if crossings is None or (not crossings.number and draws >= LONG_CHAIN):
        return None
    ess, name, cut = chains * draws / crossings.time, crossings.coordinate.name, f"{crossings.cut:.4g}"
    if crossings.number:
        times = "once" if crossings.number == 1 else f"{crossings.number} times"
        reason = f"{name} crosses {cut} only {times}, too seldom to tell"
        return Doubt("few_crossings", ess, reason, int(rounded_up(draws * max(2 * MIN_ESS / ess, 2), 2)))
    reason = f"{name} never crosses {cut}, and a right sampler may need longer to leave its first mode"
    return Doubt("missed_mode", ess, reason, LONG_CHAIN)


def _hidden_in_few_runs(tests: Significance, option: str) -> Doubt | None:
    """Independent draws look the same as a shuffled chain, or as particles with few ancestors."""
    scored = tests.scored
    _, chains, draws = scored.scores.shape
    if chains not in _HIDDEN_TIME:
        return None
    size = scored.weights.ess if scored.weights else chains * draws
    runs = "one run shows" if chains == 1 else f"{chains} runs show"
    reason = (
        f"{runs} no dependence, and shuffling or shared ancestors could hide enough to explain that. "
        f"Give several runs as chains, four or more, or {option} if the draws are independent"
    )
    ess = max(size / _HIDDEN_TIME[chains], MIN_ESS)
    if tests.faults and scored.independent > 1:
        ess = min(ess, max(clusters(scored), 1))
    return Doubt("hidden_dependence", ess, reason, None)


def _hidden_between_chains(tests: Significance) -> Doubt | None:
    """Chains that hide their dependence differ by it, though a few may not differ enough to prove it."""
    scored = tests.scored
    _, chains, draws = scored.scores.shape
    if not 1 < chains < MANY_CHAINS or scored.weights:
        return None
    # Under independence each moment adds 1 to this.
    differences = between_chains(scored.scores[tests.suspects[0]], _COMPARED_MOMENTS) / (chains - 1)
    # The product of two scores forgets twice as fast as either.
    time = np.maximum((1 + differences - _COMPARED_MOMENTS) / (1 + tests.estimates.of_group("pair")), 1)
    reason = "the chains show no dependence, yet differ enough to hide some that would explain that"
    return Doubt("hidden_dependence", chains * draws / time, reason, _GROWTH * draws)


def _long_excursions(tests: Significance) -> Doubt:
    """Most runs of a chain that is slow in its tails lack the rare long excursions there."""
    scored, estimates = tests.scored, tests.estimates
    _, chains, draws = scored.scores.shape

    def added_time(probe: Probe) -> float:
        # Products of scores are slow where the squares of their factors are.
        alone = probe if len(probe.coordinates) == 1 else Probe("spread", "spread")
        rows = {*(probe.coordinates or tests.suspects[:1])}
        # A conditional score is slow while what it is given lies far out, for which the first entry stands.
        rows |= {0 for row in rows if scored.coordinates[row].given}
        return max((time_in_tails(scored.scores[row], alone, scored.weights) for row in rows), default=0)

    examined = tests.faults[:_EXAMINED_PROBES]
    times = [added_time(estimates.probes[row]) for row in examined]
    added = max(times) * tests.significant
    added[examined] = times
    reason = (
        "the chains are so slow in the tails that rare long excursions could explain that. "
        "Larger steps there, or a transform that lightens the tails, would help"
    )
    return Doubt(
        "long_excursions", 1 / (1 / estimates.ess + added / (chains * draws)), reason, _GROWTH * draws
    )


def _slow_drift(tests: Significance) -> Doubt | None:
    """A drift that outlasts a chain shifts all of it, so its variance is averaged only over the chains."""
    scored, estimates = tests.scored, tests.estimates
    _, chains, draws = scored.scores.shape
    if chains >= MANY_CHAINS or scored.weights:
        return None
    strongest = estimates.probes[tests.by_strength[0]]
    series = [scored.scores[row] for row in tests.suspects[:1]]
    # A drift that moves a quantile shows best in the scores themselves.
    if strongest.kind != "quantile" and strongest.group != "mean":
        series.append(series_of(strongest, scored.scores, scored.independent))
    drifts = [_drift_variance(each / max(each.std(), 1), _DRIFT_CHANCE / len(series)) for each in series]
    # Draws that lack a drift of their scores are too narrow by its variance, but never too wide.
    too_wide = strongest.group == "spread" and estimates.mean[tests.by_strength[0]] > 0
    variance, freedom = drifts[-1] if too_wide else max(drifts)
    if not variance:
        return None
    reason = "the chains drift more slowly than their autocorrelation shows, which could explain that"
    ess = 1 / (1 / estimates.ess + variance / chains)
    return Doubt("slow_drift", ess, reason, _GROWTH * draws, freedom)


def _drift_variance(series: Floats, chance: float) -> tuple[float, int]:
    """The variance of a slow drift under quick noise in `series` (chain, draw), and its degrees of freedom.

    It is what the means of long stretches vary by, beyond what the quick part explains; or 0, unless chains
    with no drift would vary so much with less than this `chance`.
    """
    stretches = np.array_split(series, min(_STRETCHES, series.shape[1]), axis=1)
    means = np.array([stretch.mean(axis=1, dtype=np.float64) for stretch in stretches])
    covariance = autocovariance((series - series.mean(dtype=np.float64))[None])[0]
    window = _QUICK_LAGS * np.argmax(covariance < covariance[0] / 4)
    quick = max(2 * covariance[: window + 1 if window else None].sum() - covariance[0], covariance[0])
    found, quick, freedom = means.var(ddof=1), quick * means.size / series.size, means.size - 1
    drifts = freedom * found > quick * special.chdtri(freedom, chance)
    return float(found - quick) * drifts, freedom
