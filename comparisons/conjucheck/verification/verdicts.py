"""Turns the comparison of a claim with a density into a Result."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from conjucheck.result import Result, Verdict, conclude
from conjucheck.verification.density import Density, count_of, only
from conjucheck.verification.diagnosis import diagnose
from conjucheck.verification.findings import Finding, offence_text
from conjucheck.verification.identity import Agreement, Offence, agreement
from conjucheck_analytic.chain import Chain, entry_name
from conjucheck_analytic.panels import CONTRAST, EXACT, SAMPLED, Panel, Series

_MOST_PANELS = 3


def judge(
    density: Density, chain: Chain, rng: np.random.Generator, *, error: float = 0.0
) -> tuple[Agreement, Callable[[str], Result]]:
    """The comparison, and a function that words it for a claim to be, say, "the posterior".

    The wording waits because diagnosing a fail costs more than finding it.
    """
    for name, factor in chain.factors.items():
        if factor.discrete != density.variables[name].discrete:
            kinds = ("continuous", "discrete")
            cause = f"it is {kinds[factor.discrete]}, and {name} is {kinds[not factor.discrete]}"
            finding = Finding(name, "family", f"{name}: the family is wrong: {cause}")
            nothing = Agreement({}, 0, np.zeros(0), np.zeros(0), offence=Offence("differs", {}, np.inf, 0))
            return nothing, lambda what: _failed([finding], {}, tuple)  # noqa: B023
    found = agreement(density, chain, rng, error=error)
    return found, partial(_worded, found, density, chain, rng)


def _worded(found: Agreement, density: Density, chain: Chain, rng: np.random.Generator, what: str) -> Result:
    near = np.abs(found.differences[: found.draws][found.compared[: found.draws]])
    details: dict[str, Any] = {
        "points": int(found.compared.sum()),
        "largest_difference": float(near.max()) if len(near) else None,
        "resolution": float(found.resolution),
    }
    panels = partial(_panels, found, chain)
    if found.offence:
        findings = diagnose(density, chain, found, rng) or [
            Finding(
                ", ".join(chain.factors), "unknown", f"the claim is not {what}: {offence_text(found.offence)}"
            )
        ]
        return _failed(findings, details, panels)
    if not found.holds:
        return conclude(Verdict.INCONCLUSIVE, _obstacle(found), details=details, panels=panels)
    reason = (
        f"the claim is {what}: it agrees with the model at {details['points']} points, to {near.max():.0e} in "
        f"log density on its own draws; a slip of {found.resolution:.0e} sd in location or spread would have shown"
    )
    if found.cut_short:
        reason += ". The model's density is zero somewhere in the claim's tail, too far out to carry weight"
    return conclude(Verdict.PASS, reason, details=details, panels=panels)


def _failed(findings: list[Finding], details: dict[str, Any], panels: Callable[[], Any]) -> Result:
    records = [finding.record() for finding in findings]
    reason = ". ".join(finding.text for finding in findings)
    return conclude(Verdict.FAIL, reason, details={**details, "findings": records}, panels=panels)


def _obstacle(found: Agreement) -> str:
    if found.enough:
        return (
            f"rounding hides any slip under {found.resolution:.1g} in log density; try the same derivation on "
            "less data, or on data nearer to 0"
        )
    if found.draws and not np.isfinite(found.model).any():
        return "the model has no finite density at any point tried; check that its data are possible under it"
    return (
        f"only {found.compared[: found.draws].sum()} of the claim's draws can be compared, as floating point "
        "pins the others to a boundary; try the same derivation with a less extreme prior"
    )


def _panels(found: Agreement, chain: Chain) -> list[Panel]:
    """The difference against each variable: flat if the claim is right."""
    if not found.compared.any():
        return []
    own = np.arange(count_of(found.points)) < found.draws
    # Far points would squeeze the rest of the picture to a dot.
    shown = found.compared & (found.claim > np.min(found.claim, where=own, initial=np.inf) - 10)
    panels = []
    for name, values in only(found.points, list(chain.factors)[:_MOST_PANELS]).items():
        x = values.reshape(len(values), -1)[:, 0]
        series = (
            [Series("dashed", [x[shown].min(), x[shown].max()], [0, 0], "a right claim", EXACT)]
            if shown.any()
            else []
        )
        for which, label, colour in ((own, "claim's draws", SAMPLED), (~own, "other points", CONTRAST)):
            if np.any(shown & which):
                series.append(
                    Series("points", x[shown & which], found.differences[shown & which], label, colour)
                )
        entry = entry_name(name, (0,) * (values.ndim - 1))
        panels.append(
            Panel(f"Model less claim, along {entry}", entry, "log density difference", tuple(series))
        )
    return panels
