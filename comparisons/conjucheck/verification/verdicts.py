"""Compares a claim with a density, and words the outcome."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from conjucheck.pymc_bridge.density import Density, Point, count_of, only, point_of
from conjucheck.results.result import Result, Verdict, conclude
from conjucheck.verification.diagnosis.findings import Finding, offence_text
from conjucheck.verification.diagnosis.search import diagnose
from conjucheck.verification.identity.conditionals import Held
from conjucheck.verification.identity.residuals import FLOOR, Agreement, agreement
from conjucheck.verification.identity.rounding import inversion_error
from conjucheck_analytic.factors.chain import Chain, entry_name
from conjucheck_analytic.solution.panels import CONTRAST, EXACT, SAMPLED, Panel, Series

_MOST_PANELS = 3
_ANCHORS = 3


@dataclass(frozen=True)
class Trial:
    """A claim, compared along each slice that `givens` fixes. The costly diagnosis waits for `result`."""

    density: Density
    chain: Chain
    givens: Sequence[Point]
    agreements: Sequence[Agreement]
    """They stop at the first offence. There are none if the claim confuses discrete with continuous."""
    rng: np.random.Generator

    @property
    def verdict(self) -> Verdict:
        if not self.agreements or self.agreements[-1].offence:
            return Verdict.FAIL
        held = sum(found.holds for found in self.agreements)
        return Verdict.PASS if 2 * held > len(self.agreements) else Verdict.INCONCLUSIVE

    def result(self, what: str) -> Result:
        """`what` is what the claim is meant to be, such as "the posterior"."""
        if not self.agreements:
            return failed(_confusions(self.density, self.chain))
        verdict = self.verdict
        alike = [found for found in self.agreements if found.holds == (verdict == Verdict.PASS)]
        found = alike[-1]
        details: dict[str, Any] = {
            "points": sum(int(each.compared.sum()) for each in alike),
            "largest_difference": max(each.largest_difference for each in alike),
            "resolution": max(float(each.resolution) for each in alike),
        }
        panels = partial(_panels, found, list(self.chain.factors))
        if found.offence:
            unplaced = f"the claim is not {what}: {offence_text(found.offence)}"
            findings = diagnose(self.density, self.chain, self._anchors(), self.rng)
            return failed(findings or [Finding("", "unknown", unplaced)], details, panels)
        if verdict == Verdict.INCONCLUSIVE:
            return conclude(
                verdict, _obstacle(found, self.density), name="verify", details=details, panels=panels
            )
        reason = (
            f"the claim is {what}: it agrees with the model at {details['points']} points, to "
            f"{details['largest_difference']:.0e} in log density on its own draws; a shift of "
            f"{details['resolution']:.0e} sd would have shown"
        )
        if any(each.cut_short for each in alike):
            reason += ". The model's support ends, but too far out in the tail to matter"
        return conclude(verdict, reason, name="verify", details=details, panels=panels)

    def _anchors(self) -> list[Point]:
        """Typical points where the model has a density, each on its own slice, and the offending one."""
        found, at = self.agreements[-1], len(self.agreements) - 1
        usable = np.flatnonzero(np.isfinite(found.model))[:_ANCHORS]
        anchors: list[Point] = [
            {**self.givens[(at - turn) % len(self.givens)], **point_of(found.points, i)}
            for turn, i in enumerate(usable)
        ]
        return [*anchors, {**self.givens[at], **found.offence.point}] if found.offence else anchors


def put_to_trial(
    density: Density,
    chain: Chain,
    rng: np.random.Generator,
    givens: Sequence[Point] = ({},),
    error: float = 0.0,
) -> Trial:
    agreements = []
    for given in () if _confusions(density, chain) else givens:
        held = Chain({name: Held(factor, given) for name, factor in chain.factors.items()})
        found = agreement(density.given(given), held, rng, error=error)
        if found.offence and (lost := inversion_error(chain)) > FLOOR / 100:
            found = agreement(density.given(given), held, rng, error=error + lost)
        agreements.append(found)
        if found.offence:
            break
    return Trial(density, chain, givens, agreements, rng)


def _confusions(density: Density, chain: Chain) -> list[Finding]:
    kinds = ("continuous", "discrete")
    return [
        Finding(
            name,
            "family",
            f"{name}: the family is wrong: it is {kinds[factor.discrete]}, "
            f"and {name} is {kinds[not factor.discrete]}",
        )
        for name, factor in chain.factors.items()
        if factor.discrete != density.variables[name].discrete
    ]


def failed(
    findings: list[Finding], details: Mapping[str, Any] | None = None, panels: Callable[[], Any] = tuple
) -> Result:
    reason = ". ".join(finding.text for finding in findings)
    details = {**(details or {}), "findings": [finding.record() for finding in findings]}
    return conclude(Verdict.FAIL, reason, name="verify", details=details, panels=panels)


def _obstacle(found: Agreement, density: Density) -> str:
    if found.enough:
        return (
            f"rounding hides any slip under {found.resolution:.1g} in log density; try the same derivation "
            "on less data, or on data that is centred and less collinear"
        )
    if found.draws and not np.isfinite(found.model).any():
        raised = "".join(f" (it raised {type(error).__name__}: {error})" for error in density.errors)
        return f"the model has no finite density at any point tried{raised}; check that its data are possible"
    return (
        f"only {found.compared[: found.draws].sum()} of the claim's draws can be compared, as floating point "
        "pins the others to a boundary; try the same derivation with a less extreme prior"
    )


def _panels(found: Agreement, names: list[str]) -> list[Panel]:
    """The difference against each variable: flat if the claim is right."""
    if not found.compared.any():
        return []
    own = np.arange(count_of(found.points)) < found.draws
    # Far points would squeeze the rest of the picture to a dot.
    shown = found.compared & (found.claim > found.lowest - 10)
    panels = []
    for name, values in only(found.points, names[:_MOST_PANELS]).items():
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
