"""From scores to pass, fail or inconclusive."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from conjucheck.results.result import Result, Verdict, conclude
from conjucheck.sampler_checks.judge.approximation import worst_errors
from conjucheck.sampler_checks.judge.arrangement import without_interleaving
from conjucheck.sampler_checks.judge.autocorrelation import MIN_DRAWS
from conjucheck.sampler_checks.judge.cancellation import find_cancellation
from conjucheck.sampler_checks.judge.clauses import describe_gap
from conjucheck.sampler_checks.judge.doubts import Doubt, doubts_about
from conjucheck.sampler_checks.judge.draws import ScoredDraws
from conjucheck.sampler_checks.judge.errors import MIN_ESS, Estimator
from conjucheck.sampler_checks.judge.figures import rounded_up
from conjucheck.sampler_checks.judge.findings import describe_faults, probe_name
from conjucheck.sampler_checks.judge.modes import fewest_crossings, find_unexplored, find_unproposed
from conjucheck.sampler_checks.judge.plots import histograms
from conjucheck.sampler_checks.judge.repeats import StuckChain, find_copying, find_stuck_chain
from conjucheck.sampler_checks.judge.significance import MAX_RHAT, OUTRIGHT_SHARE, Significance
from conjucheck.sampler_checks.judge.weights import MAX_PARETO_K, Weights

EstimatorFor = Callable[[ScoredDraws, float], tuple[Estimator, list[str]]]
"""Takes draws and how many times over they repeat. Gives their estimator of error, and notes for the user."""

MORE_DIGITS = "Keep more digits (in CmdStan, sig_figs=18)."

_LONG_ENOUGH_TO_MOVE = 200
_MARGINAL = 1.5
"""In margins. An error that was estimated at two thirds of its size would make such a fail."""


def judge(
    scored: ScoredDraws,
    alpha: float,
    tolerance: float,
    facts: Mapping[str, Any],
    estimator_for: EstimatorFor,
    approximate: bool = False,
    independent: bool = False,
) -> Result:
    """`facts` go into the details as they are. The last two arguments are as for `check_draws`."""
    _, chains, draws = scored.scores.shape
    if draws < MIN_DRAWS:
        reason = (
            f"{chains:,} × {draws} draws are too short to judge; the axes are (chain, draw, ...). "
            "About 1,000 draws a chain would settle it."
        )
        return conclude(Verdict.INCONCLUSIVE, reason, details={**facts, "draws_needed": 1000})
    if scored.weights and scored.weights.doubt:
        return _degenerate(scored, scored.weights, facts)

    if not (copying := find_copying(scored)) and not scored.weights:
        scored = without_interleaving(scored)
    stuck = find_stuck_chain(scored)
    estimator, notes = estimator_for(scored, copying.copies if copying else 1)
    tests = Significance.of(scored, alpha, tolerance, estimator, approximate)
    # An approximation is a distribution that is drawn from directly.
    cautious, doubt = _allowing_for_doubts(tests, independent or approximate)

    details = {**facts, **_figures(scored, tests), "detectable": cautious.detectable}
    verdict = Verdict.FAIL
    if stuck and stuck.total:
        reason = f"{stuck.reason}."
    elif tests.shows_a_fault and (reason := find_cancellation(scored)):
        verdict, details["draws_needed"] = Verdict.INCONCLUSIVE, None
    elif cautious.shows_a_fault:
        reason = describe_faults(scored, cautious)
        reason += "".join(f" Also, {fault.reason}." for fault in (stuck, copying) if fault)
        reason += f" That is beyond the tolerance of {tolerance:g}." * approximate
        if (crossings := fewest_crossings(scored, tests.suspects)) and not crossings.number:
            details["missed_mode"] = True
        if cautious.strength.max() < _MARGINAL and not len(tests.outliers):
            details["marginal"] = True
    elif copying:
        verdict, reason, details["draws_needed"] = Verdict.INCONCLUSIVE, f"{copying.reason}.", None
    elif not approximate and (gaps := find_unexplored(scored, alpha * OUTRIGHT_SHARE)):
        missed = "; ".join(map(describe_gap, gaps))
        reason = f"{missed}. No chain covers the posterior in {scored.scores.shape[2]:,} draws."
    elif not approximate and (gap := find_unproposed(scored)):
        verdict, details["draws_needed"] = Verdict.INCONCLUSIVE, 4 * draws
        reason = f"{describe_gap(gap)}. No weight can make up for that: widen the proposal, or draw more."
    elif doubt and not stuck:
        verdict, reason = Verdict.INCONCLUSIVE, f"{describe_faults(scored, tests)} But {doubt.reason}."
        reason += f" Try {doubt.draws_needed:,} draws a chain." if doubt.draws_needed else ""
        details |= {"doubt": doubt.kind, "draws_needed": doubt.draws_needed}
    elif stuck or not tests.mixed or tests.excused.any() or tests.bound.max() > tolerance:
        verdict = Verdict.INCONCLUSIVE
        reason, details["draws_needed"] = _unsettled(scored, tests, stuck, draws)
        if stuck:
            details["stuck_chain"] = True
    else:
        verdict, reason = Verdict.PASS, _passed(tests, details["bound"], f"{chains:,} × {draws:,}")
    if scored.weights:
        reason += f" The weights have {scored.weights.summary}."
    if approximate:
        summary, worst = worst_errors(tests)
        reason, details = f"{reason} {summary}", details | worst
    if divergences := facts.get("divergences"):
        notes.append(f"The sampler reported {divergences:,} divergence{'s' * (divergences > 1)}.")
    shown = list(range(len(scored.coordinates))) if verdict == Verdict.PASS else tests.suspects
    reason = " ".join([reason, *scored.notes, *notes])
    return conclude(verdict, reason, details=details, panels=partial(histograms, scored, shown))


def _allowing_for_doubts(tests: Significance, independent: bool) -> tuple[Significance, Doubt | None]:
    """The tests with the errors that all doubts allow, and the doubt that left no fault, if one did."""
    cautious = tests
    for doubt in doubts_about(tests, independent):
        cautious = replace(cautious, estimates=cautious.estimates.worth_at_most(doubt.ess, doubt.freedom))
        if tests.shows_a_fault and not cautious.shows_a_fault:
            return cautious, doubt
    return cautious, None


def bound_text(bound: float) -> str:
    """What a pass has shown."""
    return f"means are right to {bound:g} sd and spreads to {100 * bound:g}%"


def _degenerate(scored: ScoredDraws, weights: Weights, facts: Mapping[str, Any]) -> Result:
    """More draws cure a small effective size. They do not cure a heavy tail."""
    needed = int(rounded_up(scored.scores.shape[2] * max(2, 4 * weights.least_ess / weights.ess), 2))
    details = {**facts, "draws_needed": None if (weights.pareto_k or 0) > MAX_PARETO_K else needed}
    panels = partial(histograms, scored, list(range(len(scored.coordinates))))
    return conclude(Verdict.INCONCLUSIVE, f"{weights.doubt}.", details=details, panels=panels)


def _passed(tests: Significance, bound: float, size: str) -> str:
    scored = tests.scored
    what = "weighted draws" if scored.weights else "draws"
    match = f"are within the tolerance of {tests.tolerance:g} of" if tests.approximate else "match"
    reason = f"{size} {what} {match} {scored.title}: {bound_text(bound)}."
    if scored.independent > 2:
        return f"{reason} Dependence was checked in all pairs of entries, but not in larger sets."
    if scored.independent < 2 <= len(scored.coordinates):
        return f"{reason} Each entry was checked on its own."
    return reason


def _unsettled(
    scored: ScoredDraws, tests: Significance, stuck: StuckChain | None, draws: int
) -> tuple[str, int | None]:
    """The reason, and the draws a chain that would settle it."""
    if stuck and scored.scores.shape[2] >= _LONG_ENOUGH_TO_MOVE:
        return f"{stuck.reason}. Check its starting point and step size.", None
    if tests.rounding_error.max() > tests.tolerance / 2:
        row = int(tests.rounding_error.argmax())
        name = probe_name(scored, tests.estimates.probes[row])
        return (
            f"no fault shows, but rounding alone may move the {name} "
            f"by {tests.rounding_error[row]:.2g}, and the tolerance is {tests.tolerance:g}. {MORE_DIGITS}"
        ), None
    if stuck:
        cause = stuck.reason
    elif tests.excused.any():
        name = probe_name(scored, tests.estimates.probes[int(np.argmax(tests.strength * tests.excused))])
        cause = (
            f"the {name} looks off, but rare large weights that were not drawn could make up for it. "
            "A wider proposal would tell"
        )
    elif tests.mixed:
        row = int(tests.bound.argmax())
        cause = (
            f"no fault {'beyond the tolerance ' * tests.approximate}shows, but the "
            f"{probe_name(scored, tests.estimates.probes[row])} could be off by "
            f"{rounded_up(tests.bound[row], 3):g}, and the tolerance is {tests.tolerance:g}"
        )
    elif scored.weights and tests.min_ess < MIN_ESS:
        cause = (
            f"the weighted draws are worth only {math.floor(tests.min_ess):,} independent ones in "
            f"{scored.coordinates[tests.slowest].name}, and a pass needs at least {MIN_ESS}"
        )
    else:
        cause = (
            f"the chains have not mixed in {scored.coordinates[tests.slowest].name} "
            f"(ESS {math.floor(tests.min_ess):,}, R-hat {tests.max_rhat:.3f}; "
            f"a pass needs at least {MIN_ESS} and at most {MAX_RHAT})"
        )
    needed = int(rounded_up(min(draws * tests.growth, 1e15), 2) + 0.5)
    return f"{cause}. About {needed:,} draws a chain would settle it.", needed


def _figures(scored: ScoredDraws, tests: Significance) -> dict[str, Any]:
    estimates = tests.estimates
    columns = {
        "estimate": tests.as_reported(estimates.mean),
        "lower": tests.interval[0],
        "upper": tests.interval[1],
        "ess": estimates.ess,
        "significant": tests.significant,
    }
    rows = zip(estimates.probes, *(column.tolist() for column in columns.values()), strict=True)
    bound = float(np.max(tests.bound))
    return {
        "min_ess": tests.min_ess,
        "max_rhat": tests.max_rhat,
        "bound": min(rounded_up(bound, 2), max(bound, tests.tolerance)),
        "probes": [
            {"probe": probe_name(scored, probe), **dict(zip(columns, row, strict=True))}
            for probe, *row in rows
        ],
    }
