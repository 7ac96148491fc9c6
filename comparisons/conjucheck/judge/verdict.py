"""From scores to pass, fail or inconclusive."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from conjucheck.judge.autocorrelation import MIN_DRAWS
from conjucheck.judge.draws import ScoredDraws
from conjucheck.judge.errors import Estimator
from conjucheck.judge.findings import describe_faults, percent, probe_name
from conjucheck.judge.plots import histograms
from conjucheck.judge.repeats import StuckChain, find_copying, find_stuck_chain
from conjucheck.judge.significance import MAX_RHAT, MIN_ESS, Significance
from conjucheck.results.result import Result, Verdict, conclude

_LONG_ENOUGH_TO_MOVE = 200


def judge(
    scored: ScoredDraws, alpha: float, tolerance: float, facts: Mapping[str, Any], estimator: Estimator
) -> Result:
    """`facts` go into the details as they are."""
    _, chains, draws = scored.scores.shape
    if draws < MIN_DRAWS:
        reason = (
            f"{chains:,} × {draws} draws are too short to judge; the axes are (chain, draw, ...). "
            "About 1,000 draws a chain would settle it."
        )
        return conclude(Verdict.INCONCLUSIVE, reason, details={**facts, "draws_needed": 1000})

    stuck, copying = find_stuck_chain(scored), find_copying(scored)
    copies = copying.copies if copying else 1
    tests = Significance(scored.scores, scored.independent, alpha, tolerance, estimator, copies)
    details = {**facts, **_figures(scored, tests)}
    verdict = Verdict.INCONCLUSIVE
    if stuck and stuck.total:
        verdict, reason = Verdict.FAIL, f"{stuck.reason}."
    elif tests.significant.any() or len(tests.outliers):
        verdict, reason = Verdict.FAIL, describe_faults(scored, tests)
        reason += "".join(f" Also, {fault.reason}." for fault in (stuck, copying) if fault)
    elif copying:
        reason, details["draws_needed"] = f"{copying.reason}.", None
    elif stuck or not tests.mixed or tests.bound.max() > tolerance:
        reason, details["draws_needed"] = _unsettled(scored, tests, stuck)
    else:
        verdict, reason = Verdict.PASS, _passed(scored, tests)
    if divergences := facts.get("divergences"):
        reason += f" The sampler reported {divergences:,} divergence{'s' * (divergences > 1)}."
    shown = list(range(len(scored.coordinates))) if verdict == Verdict.PASS else _most_suspect(tests)
    return conclude(verdict, reason, details=details, panels=partial(histograms, scored, shown))


def _passed(scored: ScoredDraws, tests: Significance) -> str:
    _, chains, draws = scored.scores.shape
    caught = tests.detectable
    return (
        f"{chains} × {draws:,} draws match {scored.title} within tolerance {tests.tolerance:g}; "
        f"a shift of {caught['shift']:.2g} sd or a spread {percent(caught['spread'])} off "
        "would have been caught."
    )


def _unsettled(scored: ScoredDraws, tests: Significance, stuck: StuckChain | None) -> tuple[str, int | None]:
    """The reason, and the draws a chain that would settle it."""
    draws = scored.scores.shape[2]
    if stuck and draws >= _LONG_ENOUGH_TO_MOVE:
        return f"{stuck.reason}. Check its starting point and step size.", None
    if stuck:
        cause = stuck.reason
    elif tests.mixed:
        row = int(tests.bound.argmax())
        cause = (
            f"no fault shows, but the {probe_name(scored, tests.estimates.probes[row])} could be off by "
            f"{tests.bound[row]:.3g}, and the tolerance is {tests.tolerance:g}"
        )
    else:
        cause = (
            f"the chains have not mixed in {scored.coordinates[tests.slowest].name} "
            f"(ESS {tests.min_ess:,.0f}, R-hat {tests.max_rhat:.3f}; "
            f"a pass needs at least {MIN_ESS} and at most {MAX_RHAT})"
        )
    wanted = math.ceil(min(draws * tests.growth, 1e15))
    unit = 10 ** max(len(str(wanted)) - 2, 0)
    needed = -(-wanted // unit) * unit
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
    return {
        "min_ess": tests.min_ess,
        "max_rhat": tests.max_rhat,
        "detectable": tests.detectable,
        "probes": [
            {"probe": probe_name(scored, probe), **dict(zip(columns, row, strict=True))}
            for probe, *row in rows
        ],
    }


def _most_suspect(tests: Significance) -> list[int]:
    """The coordinates, the most suspect first."""
    order = np.argsort(-np.abs(tests.estimates.mean) / tests.error)
    return list(dict.fromkeys(i for row in order for i in tests.estimates.probes[row].coordinates))
