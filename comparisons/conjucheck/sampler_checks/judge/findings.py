"""Chooses which of the probes' findings a message tells."""

import numpy as np

from conjucheck.sampler_checks.judge.clauses import (
    WRONG_SHAPE,
    describe_correlation,
    describe_gap,
    describe_outliers,
    describe_probe,
    describe_share,
)
from conjucheck.sampler_checks.judge.correlations import worst_correlation
from conjucheck.sampler_checks.judge.draws import ScoredDraws
from conjucheck.sampler_checks.judge.modes import NOTABLE_DRAWS, widest_gap
from conjucheck.sampler_checks.judge.probes import Probe, share_sd
from conjucheck.sampler_checks.judge.significance import Significance

_SPELLED_OUT = 2
_NOTABLE_MASS = 0.02


def describe_faults(scored: ScoredDraws, tests: Significance) -> str:
    """The plainest account of the significant probes.

    One fault trips many: a wrong marginal upsets every score that is conditioned on it. So faults of
    single entries come first, then correlations, and the rest only if those leave nothing to say.
    """
    probes = tests.estimates.probes
    found = [row for row in tests.by_strength if tests.significant[row]]
    single = [row for row in found if len(probes[row].coordinates) == 1]
    marginal = [row for row in single if not scored.coordinates[probes[row].coordinates[0]].given]
    moments = [row for row in marginal if probes[row].group in ("mean", "spread")]
    clauses = _moments(scored, tests, moments)
    correlation = worst_correlation(scored, tests.suspects, tests.min_ess) if found else None
    if correlation and abs(correlation.drawn - correlation.exact) > correlation.margin:
        clauses.append(describe_correlation(correlation))
    missed = _gap(scored, tests, marginal) or (_thin_tail(scored, tests, marginal) if clauses else [])
    if not clauses and len(tests.outliers) and all(probes[row].group == "tail" for row in found):
        clauses = [describe_outliers(scored, tests)]
    if not clauses:
        strong = [row for row in found if tests.strength[row] > tests.strength[found[0]] / 2]
        pairs = [row for row in strong if probes[row].group == "pair"]
        singles = [row for row in single if row in strong and (not pairs or probes[row].kind != "quantile")]
        clauses = [describe_probe(scored, tests, row) for row in pairs[:1] + singles[:1] or found[:1]]
    return "; ".join(clauses + missed) + "."


def probe_name(scored: ScoredDraws, probe: Probe) -> str:
    names = [scored.coordinates[i].name for i in probe.coordinates]
    if probe.group == "pooled":
        return f"{probe.kind} over all entries"
    if probe.kind == "quantile":
        return f"{100 * probe.level:g}% quantile of {names[0]}"
    if probe.kind == "spread dependence":
        return f"spread of {names[0]} against {names[1]}"
    return f"{probe.kind} of {' and '.join(names)}"


def _moments(scored: ScoredDraws, tests: Significance, rows: list[int]) -> list[str]:
    probes = tests.estimates.probes
    shifted = {probes[row].coordinates for row in rows if probes[row].group == "mean"}
    clauses: list[str] = []
    named = set()
    for row in rows[: 2 * _SPELLED_OUT]:
        clause = describe_probe(scored, tests, row)
        # Under a skewed density a shift changes the spread of the scores too, and either way.
        side_effect = probes[row].group == "spread" and probes[row].coordinates in shifted
        if not (side_effect and WRONG_SHAPE in clause) and len(clauses) < _SPELLED_OUT:
            clauses.append(clause)
            named.add(probes[row].coordinates)
    if clauses and (others := len({probes[row].coordinates for row in rows} - named)):
        clauses.append(f"{others} more {'entry is' if others == 1 else 'entries are'} off too")
    return clauses


def _gap(scored: ScoredDraws, tests: Significance, rows: list[int]) -> list[str]:
    probes, estimates = tests.estimates.probes, tests.estimates
    suspects = list(dict.fromkeys(probes[row].coordinates[0] for row in rows))[:_SPELLED_OUT]
    for i in suspects if scored.control is None else []:
        gap, least = widest_gap(scored, i), max(_NOTABLE_MASS, NOTABLE_DRAWS / estimates.ess[i])
        if least < gap.mass < 0.99 and gap.coordinate.in_own_units:
            return [describe_gap(gap)]
    return []


def _thin_tail(scored: ScoredDraws, tests: Significance, rows: list[int]) -> list[str]:
    """The clearest tail that has under half of its share."""
    probes, estimates = tests.estimates.probes, tests.estimates
    for row in rows:
        level = probes[row].level
        lacking = estimates.mean[row] * share_sd(level) * np.sign(level - 0.5)
        if probes[row].kind == "quantile" and lacking > min(level, 1 - level) / 2:
            coordinate = scored.coordinates[probes[row].coordinates[0]]
            share = describe_share(scored, coordinate, level, estimates.mean[row], tests.margin[row])
            return [f"{coordinate.name} is {share}"]
    return []
