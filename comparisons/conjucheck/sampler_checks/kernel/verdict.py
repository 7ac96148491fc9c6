"""From a trial to pass, fail or inconclusive."""

from functools import partial
from typing import Any

import numpy as np

from conjucheck.results.result import Result, Verdict, conclude
from conjucheck.sampler_checks.judge.cancellation import find_cancellation
from conjucheck.sampler_checks.judge.figures import rounded_up
from conjucheck.sampler_checks.judge.findings import describe_faults
from conjucheck.sampler_checks.judge.probes import Probe
from conjucheck.sampler_checks.kernel.findings import describe_drift, listed, probe_name, steps_text, unmoved
from conjucheck.sampler_checks.kernel.plots import drift_by_step
from conjucheck.sampler_checks.kernel.reruns import doubt_about, in_errors
from conjucheck.sampler_checks.kernel.steps import Experiment
from conjucheck.sampler_checks.kernel.trial import Trial

_NEAR = 0.75
_PANELS = 3
_LONG_RUN = 0.5
"""In posterior sds, the error of a long run that a pass may leave open.

It is what the spread of a blind random walk, which has no limit at all, is estimated to be off by.
"""
_MOST_STEPS_ADVISED = 10_000
_LOOKS = {5: 0.8, 30: 0.1, 200: 0.1}
"""The steps of each run that a slow kernel gets, with that run's share of alpha."""


def judge_kernel(
    experiment: Experiment, steps: int | None, alpha: float, tolerance: float, facts: dict[str, Any]
) -> Result:
    trial = _deciding_trial(experiment, {steps: 1.0} if steps else _LOOKS, alpha, tolerance)
    starts = trial.starts
    stuck = unmoved(starts, trial.states[0], trial.moved)
    details = {**facts, "steps": trial.steps, "unmoved": stuck, **_figures(trial)}
    if not any(moved.any() for moved in trial.moved.values()):
        verdict, stuck = Verdict.INCONCLUSIVE, []
        reason = (
            f"nothing moves: all {experiment.chains:,} chains are where they started after "
            f"{steps_text(trial.steps)}. That leaves any distribution unchanged, and samples none."
        )
    elif trial.strength > 1:
        verdict, reason = _alarmed(trial)
    elif reason := _too_few_chains(trial) or _too_slow(trial):
        verdict = Verdict.INCONCLUSIVE
    else:
        verdict, reason = Verdict.PASS, _passed(trial, details)
    if stuck:
        reason += f" {listed(stuck)} never move{'s' * (len(stuck) == 1)}."
    shown = trial.suspects[:_PANELS] if trial.strength > 1 else _least_settled(trial)
    panels = partial(drift_by_step, starts, trial.states, shown, experiment.group, alpha)
    return conclude(verdict, " ".join([reason, *starts.notes()]), details=details, panels=panels)


def _deciding_trial(experiment: Experiment, looks: dict[int, float], alpha: float, tolerance: float) -> Trial:
    """Longer and longer runs, until one shows a fault or more steps would show no more."""
    passing = None
    for steps, share in looks.items():
        trial = _trial(experiment, steps, alpha * share, tolerance)
        if trial.strength <= 1 and trial.bound > tolerance:
            # Chains that move further scatter more, so there may be enough of them only for a shorter run.
            return passing or trial
        if trial.strength > 1 or not trial.is_too_short:
            break
        passing = None if _too_slow(trial) else trial
    return trial


def _trial(experiment: Experiment, steps: int, alpha: float, tolerance: float) -> Trial:
    """A near miss, either way, gets a second run. Confirming each alarm more than pays for that."""
    trial = Trial(experiment, steps, alpha, tolerance)
    is_near = trial.strength > _NEAR or _NEAR * trial.bound < tolerance < trial.bound
    return Trial(experiment, steps, alpha, tolerance) if trial.strength <= 1 and is_near else trial


def _alarmed(trial: Trial) -> tuple[Verdict, str]:
    experiment, tests = trial.experiment, trial.telling
    if trial.draws and (doubt := find_cancellation(trial.draws.scored)):
        return Verdict.INCONCLUSIVE, doubt
    # One chain that lies too far out is wrong whatever the others do.
    if np.isfinite(trial.strength):
        first = in_errors(trial.suspects, trial.scores[0], trial.scores[tests.step], experiment.group)
        if doubt := doubt_about(experiment, trial.suspects, tests.step, first, trial.alpha):
            return Verdict.INCONCLUSIVE, doubt
    if not (trial.draws and trial.draws_are_off):
        return (
            Verdict.FAIL,
            f"after {steps_text(tests.step)} from {trial.starts.origin}, {describe_drift(tests)}",
        )
    found = describe_faults(trial.draws.scored, trial.draws)
    return Verdict.FAIL, f"the chains drift. Over {steps_text(trial.steps)} from exact draws, {found}"


def _too_few_chains(trial: Trial) -> str:
    if trial.bound <= trial.tolerance:
        return ""
    experiment = trial.experiment
    # Twice as many, to leave room for the estimates' own scatter.
    groups = rounded_up(2 * experiment.chains / experiment.group * (trial.bound / trial.tolerance) ** 2, 2)
    return (
        f"no fault shows, but a drift of {rounded_up(trial.bound, 3):g} sd is left open, and the "
        f"tolerance is {trial.tolerance:g}. "
        f"About {round(groups) * experiment.group:,} chains would settle it."
    )


def _too_slow(trial: Trial) -> str:
    starts, errors = trial.starts, trial.long_run.max(axis=0)
    if 0 < (error := errors.max()) <= _LONG_RUN:
        return ""
    slow = [starts.rows[i] for i in np.argsort(-errors) if errors[i] > _LONG_RUN]
    names = list(dict.fromkeys(starts.entry(row.variable, row.place) for row in slow) or starts.shapes)
    # The bound falls with the root of the steps. Twice as many leave room for its scatter.
    needed = 2 * trial.steps * (error / _LONG_RUN) ** 2
    more = f", or give steps={rounded_up(needed, 1):.0f}" if 0 < needed < _MOST_STEPS_ADVISED else ""
    left_open = f": a long run could be off by {rounded_up(error, 2):g} posterior sd" if error else ""
    return (
        f"no fault shows, but {listed(names)} barely move{'s' * (len(names) == 1)} in "
        f"{steps_text(trial.steps)}, so a wrong kernel would look the same{left_open}. "
        f"Tune the kernel to move more{more}."
    )


def _passed(trial: Trial, details: dict[str, Any]) -> str:
    experiment, starts, (means, spreads) = trial.experiment, trial.starts, trial.long_run
    slowest = starts.rows[int(trial.long_run.max(axis=0).argmax())]
    reason = (
        f"{experiment.chains:,} chains do not drift in {steps_text(trial.steps)} from {starts.origin}: "
        f"means stay within {details['bound']:g} {starts.rows[0].unit} and spreads within "
        f"{100 * details['bound']:g}%. At the pace at which {starts.entry(slowest.variable, slowest.place)} "
        f"moves, a long run could still be off by about {details['long_run_bound']:g} posterior sd."
    )
    rows = [starts.rows[i] for i in np.flatnonzero((means > 0) & (spreads == 0))]
    if mirrored := [row.name for row in rows if row.variable not in starts.discrete]:
        reason += f" The kernel only mirrors {listed(mirrored)}, so it cannot sample on its own."
    return reason


def _least_settled(trial: Trial) -> list[Probe]:
    row, last = int(trial.long_run.max(axis=0).argmax()), len(trial.starts.rows) - 1
    return [
        Probe("mean", "mean", (row,)),
        Probe("spread", "spread", (row,)),
        Probe("density", "mean", (last,)),
    ]


def _figures(trial: Trial) -> dict[str, Any]:
    tests, long_run = trial.telling, float(trial.long_run.max())
    columns = {"drift": tests.drift.mean, "margin": tests.margin, "significant": tests.strength > 1}
    rows = zip(tests.drift.probes, *(column.tolist() for column in columns.values()), strict=True)
    return {
        "bound": trial.bound and min(rounded_up(trial.bound, 2), max(trial.bound, trial.tolerance)),
        "long_run_bound": rounded_up(long_run, 2) if long_run else np.inf,
        "probes": [
            {"probe": probe_name(trial.starts, probe), **dict(zip(columns, row, strict=True))}
            for probe, *row in rows
        ],
    }
