"""Dependence that right draws may have without showing it. A fail must survive each kind that applies.

A Monte Carlo error is estimated from the draws, so it misses whatever they happen not to hold: the order
that shuffling destroyed, an excursion into a tail that was not made, a mode that was not reached. Each
function here finds how few effective draws such a cause could leave, were the sampler right. An error that
so few would explain is inconclusive.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from conjucheck.sampler_checks.judge.arrangement import between_chains, clusters, shows_order
from conjucheck.sampler_checks.judge.autocorrelation import drift_variance
from conjucheck.sampler_checks.judge.errors import MANY_CHAINS, MIN_ESS
from conjucheck.sampler_checks.judge.excursions import time_in_tails
from conjucheck.sampler_checks.judge.figures import rounded_up
from conjucheck.sampler_checks.judge.modes import LONG_CHAIN, fewest_crossings
from conjucheck.sampler_checks.judge.probes import Probe, series_of
from conjucheck.sampler_checks.judge.significance import Significance
from conjucheck_arguments import Array

SAY_INDEPENDENT = "independent=True"
"""The command line spells it otherwise."""

_HIDDEN_TIME = {1: 200, 2: 16, 3: 5}
"""The autocorrelation time that so many runs may hide. One run can hide any, but a slower chain is seldom
taken for finished. Two or three that hid more would differ too much to fail, at the usual alpha."""
_COMPARED_MOMENTS = 4
"""Higher moments forget faster, so they add more noise than evidence."""
_EXAMINED_PROBES = 16
"""The strongest. The others are taken to be as slow as the slowest of these."""
_DRIFT_CHANCE = 0.01
"""That chains with no drift seem to have one. It costs about so much power."""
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


def doubts_about(tests: Significance, independent: bool) -> Iterator[Doubt]:
    """`independent` says that draws which show no dependence have none."""
    scored = tests.scored
    ordered = shows_order(scored)
    if independent and not ordered:
        return
    found: list[Callable[[Significance], Doubt | None]] = [_seldom_crossed] * tests.shows_a_fault
    if not ordered:
        found += [_hidden_in_few_runs, _hidden_between_chains]
    if tests.significant.any() and not scored.is_nested:
        found += [_long_excursions] * ordered + [_slow_drift]
    yield from filter(None, (find(tests) for find in found))


def _hidden_in_few_runs(tests: Significance) -> Doubt | None:
    """Independent draws look the same as a shuffled chain, or as particles with few ancestors."""
    scored = tests.scored
    _, chains, draws = scored.scores.shape
    if chains not in _HIDDEN_TIME:
        return None
    size = scored.weights.ess if scored.weights else chains * draws
    runs = "one run shows" if chains == 1 else f"{chains} runs show"
    reason = (
        f"{runs} no dependence, and shuffling or shared ancestors could hide enough to explain that. "
        f"Give several runs as chains, four or more, or {SAY_INDEPENDENT} if the draws are independent"
    )
    ess = max(size / _HIDDEN_TIME[chains], MIN_ESS)
    if tests.significant.any() and scored.independent > 1:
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

    examined = [row for row in tests.by_strength[:_EXAMINED_PROBES] if tests.significant[row]]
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
    drifts = [drift_variance(each / max(each.std(), 1), _DRIFT_CHANCE / len(series)) for each in series]
    # Draws that lack a drift of their scores are too narrow by its variance, but never too wide.
    too_wide = strongest.group == "spread" and estimates.mean[tests.by_strength[0]] > 0
    variance, freedom = drifts[-1] if too_wide else max(drifts)
    if not variance:
        return None
    reason = "the chains drift more slowly than their autocorrelation shows, which could explain that"
    ess = 1 / (1 / estimates.ess + variance / chains)
    return Doubt("slow_drift", ess, reason, _GROWTH * draws, freedom)
