"""From scores to pass, fail or inconclusive."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from conjucheck.judge.autocorrelation import MIN_DRAWS
from conjucheck.judge.findings import describe_faults, percent, probe_name
from conjucheck.judge.plots import pictures
from conjucheck.judge.repeats import Standstill, find_copying, find_standstill
from conjucheck.judge.significance import MAX_RHAT, MIN_ESS, Evidence
from conjucheck.judge.subject import Subject
from conjucheck.results.result import Result, Verdict, conclude

_LONG_ENOUGH_TO_MOVE = 200


def judge(subject: Subject, alpha: float, tolerance: float, facts: Mapping[str, Any]) -> Result:
    """`facts` go into the details as they are."""
    _, chains, draws = subject.scores.shape
    if draws < MIN_DRAWS:
        reason = (
            f"{chains:,} × {draws} draws are too short to judge; the axes are (chain, draw, ...). "
            "About 1,000 draws a chain would settle it."
        )
        return conclude(Verdict.INCONCLUSIVE, reason, details={**facts, "draws_needed": 1000})

    standstill, copying = find_standstill(subject), find_copying(subject)
    evidence = Evidence(
        subject.scores, subject.independent, alpha, tolerance, copying.copies if copying else 1
    )
    details = {**facts, **_figures(subject, evidence)}
    verdict = Verdict.INCONCLUSIVE
    if standstill and standstill.total:
        verdict, reason = Verdict.FAIL, f"{standstill.reason}."
    elif evidence.significant.any() or len(evidence.strays):
        verdict, reason = Verdict.FAIL, describe_faults(subject, evidence)
        reason += "".join(f" Also, {fault.reason}." for fault in (standstill, copying) if fault)
    elif copying:
        reason, details["draws_needed"] = f"{copying.reason}.", None
    elif standstill or not evidence.mixed or evidence.bound.max() > tolerance:
        reason, details["draws_needed"] = _unsettled(subject, evidence, standstill)
    else:
        verdict, reason = Verdict.PASS, _passed(subject, evidence)
    if divergences := facts.get("divergences"):
        reason += f" The sampler reported {divergences:,} divergence{'s' * (divergences > 1)}."
    shown = list(range(len(subject.coordinates))) if verdict == Verdict.PASS else _suspicion(evidence)
    return conclude(verdict, reason, details=details, panels=partial(pictures, subject, shown))


def _passed(subject: Subject, evidence: Evidence) -> str:
    _, chains, draws = subject.scores.shape
    caught = evidence.detectable
    return (
        f"{chains} × {draws:,} draws match {subject.title} within tolerance {evidence.tolerance:g}; "
        f"a shift of {caught['shift']:.2g} sd or a spread {percent(caught['spread'])} off "
        "would have been caught."
    )


def _unsettled(subject: Subject, evidence: Evidence, standstill: Standstill | None) -> tuple[str, int | None]:
    """The reason, and the draws a chain that would settle it."""
    draws = subject.scores.shape[2]
    if standstill and draws >= _LONG_ENOUGH_TO_MOVE:
        return f"{standstill.reason}. Check its starting point and step size.", None
    if standstill:
        cause = standstill.reason
    elif evidence.mixed:
        row = int(evidence.bound.argmax())
        cause = (
            f"no fault shows, but the {probe_name(subject, evidence.readings.probes[row])} could be off by "
            f"{evidence.bound[row]:.3g}, and the tolerance is {evidence.tolerance:g}"
        )
    else:
        cause = (
            f"the chains have not mixed in {subject.coordinates[evidence.slowest].name} "
            f"(ESS {evidence.min_ess:,.0f}, R-hat {evidence.max_rhat:.3f}; "
            f"a pass needs at least {MIN_ESS} and at most {MAX_RHAT})"
        )
    wanted = math.ceil(min(draws * evidence.growth, 1e15))
    unit = 10 ** max(len(str(wanted)) - 2, 0)
    needed = -(-wanted // unit) * unit
    return f"{cause}. About {needed:,} draws a chain would settle it.", needed


def _figures(subject: Subject, evidence: Evidence) -> dict[str, Any]:
    readings = evidence.readings
    columns = {
        "estimate": evidence.as_reported(readings.estimate),
        "lower": evidence.interval[0],
        "upper": evidence.interval[1],
        "ess": readings.ess,
        "significant": evidence.significant,
    }
    rows = zip(readings.probes, *(column.tolist() for column in columns.values()), strict=True)
    return {
        "min_ess": evidence.min_ess,
        "max_rhat": evidence.max_rhat,
        "detectable": evidence.detectable,
        "probes": [
            {"probe": probe_name(subject, probe), **dict(zip(columns, row, strict=True))}
            for probe, *row in rows
        ],
    }


def _suspicion(evidence: Evidence) -> list[int]:
    """The coordinates, the most suspect first."""
    order = np.argsort(-np.abs(evidence.readings.estimate) / evidence.error)
    return list(dict.fromkeys(i for row in order for i in evidence.readings.probes[row].coordinates))
