"""Compares a claim with a density, and words the outcome."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from conjucheck.bayes_identity.diagnosis.findings import (
    atom_finding,
    diagnosed,
    discrepancy_text,
    evidence_finding,
    point_text,
    undefined_finding,
)
from conjucheck.bayes_identity.diagnosis.search import diagnose
from conjucheck.bayes_identity.plots import difference_panels
from conjucheck.bayes_identity.points import affordable
from conjucheck.bayes_identity.residuals import DRAWS, FLOOR, THOROUGH, Agreement, agreement
from conjucheck.bayes_identity.rounding import (
    EPS,
    distributions_at,
    float32_roundoff,
    inversion_error,
    parameter_error,
)
from conjucheck.bayes_identity.undefined import loses_precision, undefined_at, undefined_points
from conjucheck.factor_graph.density import Density, Point, count_of, only, point_of, repeat, take
from conjucheck.results.finding import Finding
from conjucheck.results.result import Result, Verdict, conclude
from conjucheck_analytic.distributions.bayes_net import BayesNet, Points

_DIAGNOSED_POINTS = 3
_THOROUGH_STATES = 16
_REMOTE = 100
_POOLED = 512
_CLEARER = 10
"""A later state is reported only if the slip shows so many times better there, as the first is typical."""


@dataclass(frozen=True)
class Verification:
    """A claim, compared at each state of the other variables. The costly diagnosis waits for `result`."""

    density: Density
    net: BayesNet
    states: Sequence[Point]
    agreements: Sequence[Agreement]
    """They stop at the discrepancy to report. There are none if the claim takes discrete for continuous."""
    rng: np.random.Generator
    log_evidence: float | None = None
    """As claimed."""

    @property
    def verdict(self) -> Verdict:
        return Verdict.FAIL if self.wrong_evidence else self._density_verdict

    @property
    def _density_verdict(self) -> Verdict:
        if not self.agreements or self.agreements[-1].discrepancy:
            return Verdict.FAIL
        # A state that floating point cannot resolve is left out, so long as most are not.
        held = sum(found.holds for found in self.agreements)
        return Verdict.PASS if 2 * held > len(self.agreements) else Verdict.INCONCLUSIVE

    @property
    def wrong_evidence(self) -> Finding | None:
        if self.log_evidence is None or self._density_verdict != Verdict.PASS:
            return None
        right, size = float(self.agreements[0].constant), self.density.responses.size
        return evidence_finding(self.log_evidence, right, self.evidence_error, size)

    @property
    def evidence_error(self) -> float:
        """How far a right log evidence may be from the constant."""
        found = self.agreements[0]
        size = self.density.at(point_of(found.points, int(found.compared.argmax())), None)[1]
        return float(found.constant_error + float32_roundoff(self.density, [self.log_evidence or 0]) * size)

    def result(self, what: str) -> Result:
        """`what` is what the claim is meant to be, such as "the posterior"."""
        if not self.agreements:
            return failed(_wrong_kinds(self.density, self.net))
        verdict = self._density_verdict
        alike = [found for found in self.agreements if found.holds == (verdict == Verdict.PASS)]
        found = alike[-1]
        details: dict[str, Any] = {
            "points": sum(int(each.compared.sum()) for each in alike),
            "largest_difference": max(each.largest_difference for each in alike),
            "resolution": max(float(each.resolution) for each in alike),
        }
        panels = partial(difference_panels, found, list(self.net.conditionals))
        if finding := self.wrong_evidence:
            return failed([finding], details | {"log_evidence": float(found.constant)}, panels)
        if found.discrepancy and found.discrepancy.cause:
            return failed(
                [undefined_finding(found.discrepancy.point, *found.discrepancy.cause)], details, panels
            )
        if found.discrepancy and found.discrepancy.is_atom:
            return failed([atom_finding(found.discrepancy.point, point_of(found.points, 0))], details, panels)
        if found.discrepancy:
            unplaced = f"the claim is not {what}: {discrepancy_text(found.discrepancy)}"
            points = self._points_to_diagnose()
            findings = diagnosed(partial(diagnose, self.density, self.net, points, self.rng))
            return failed(findings or [Finding("", "unknown", unplaced)], details, panels)
        is_discrete = all(factor.discrete for factor in self.net.conditionals.values())
        smallest = "an error of {:.0e} in a log odds" if is_discrete else "a shift of {:.0e} sd"
        reason = (
            f"the claim is {what}: it agrees with the model at {details['points']} points, to "
            f"{details['largest_difference']:.0e} in log density on its own draws; "
            f"{smallest.format(details['resolution'])} would have shown"
        )
        if verdict == Verdict.INCONCLUSIVE:
            reason = _why_inconclusive(found, self.density)
        elif any(each.cut_short for each in alike):
            reason += ". The model's support ends, but too far out in the tail to matter"
        if any(each.is_float32 for each in alike):
            reason += ". That allows for float32 in the data or the claim; in float64 the check is sharper"
        return conclude(verdict, reason, name="verify", details=details, panels=panels)

    def _points_to_diagnose(self) -> list[Point]:
        """Typical points where the model has a density, each at another state, and the wrong one."""
        found, at = self.agreements[-1], len(self.agreements) - 1
        usable = np.flatnonzero(np.isfinite(found.model))[:_DIAGNOSED_POINTS]
        points: list[Point] = [
            {**self.states[(at - turn) % len(self.states)], **point_of(found.points, i)}
            for turn, i in enumerate(usable)
        ]
        return [*points, {**self.states[at], **found.discrepancy.point}] if found.discrepancy else points


def verification_of(
    density: Density,
    net: BayesNet,
    rng: np.random.Generator,
    possible: Points | None = None,
    error: float = 0.0,
) -> Verification:
    """`possible` holds a point of the whole density for each state. The first is typical."""
    points = [point_of(possible, i) for i in range(count_of(possible))] if possible else [{}]
    states = [
        {name: value for name, value in point.items() if name not in net.conditionals} for point in points
    ]
    agreements, density = [], _with_pooled_prior(density, rng) if len(points) > 1 else density
    first_wrong, clearest = None, 0
    for i, point in enumerate([] if _wrong_kinds(density, net) else points):
        share = 1 / (min(len(points), _THOROUGH_STATES) if i < _THOROUGH_STATES else len(points))
        agreements.append(_agreement_at(density, net, point, points[0], error, share, rng))
        if agreements[-1].discrepancy and first_wrong is None:
            first_wrong = clearest = i
        if first_wrong is not None:
            # At a state where a chance is next to 1, a large slip may show only in the fifth digit.
            if _visibility(agreements[-1]) > _CLEARER * _visibility(agreements[clearest]):
                clearest = i
            if _CLEARER * _visibility(agreements[clearest]) > 0.1 or i == first_wrong + _THOROUGH_STATES:
                break
    return Verification(
        density, net, states, agreements[: None if first_wrong is None else clearest + 1], rng
    )


@np.errstate(all="ignore")
def _visibility(found: Agreement) -> float:
    """The largest gap between the right density and the claimed one, as a share of the claim's peak."""
    if not found.discrepancy or found.discrepancy.kind != "differs":
        return float(bool(found.discrepancy))
    right, claimed = (found.model - found.constant)[found.compared], found.claim[found.compared]
    return float(np.max(np.abs(np.exp(right - claimed.max()) - np.exp(claimed - claimed.max()))))


def _with_pooled_prior(density: Density, rng: np.random.Generator) -> Density:
    """Drawing afresh at each state would cost more than the comparison does."""
    pool = density.prior(max(affordable(density, _POOLED), 16), rng)
    return replace(density, prior=lambda n, rng: take(pool, rng.permutation(count_of(pool))[:n]))


@np.errstate(all="ignore")
def _agreement_at(
    density: Density,
    net: BayesNet,
    point: Point,
    typical: Point,
    error: float,
    share: float,
    rng: np.random.Generator,
) -> Agreement:
    """At the state that `point` has, if it has one."""
    state = {name: value for name, value in point.items() if name not in net.conditionals}
    along = density.given(state) if state else density
    if state:
        along = replace(along, initial=lambda rng: repeat(only(point, list(net.conditionals)), 1))

    def compared(error: float) -> Agreement:
        return agreement(
            along, net.given(state), rng, error=error, draws=DRAWS if share >= THOROUGH else 8, share=share
        )

    found = compared(error)
    here = {**point, **point_of(found.points, 0)} if found.draws else point
    if found.discrepancy:
        parameters = [value for each in distributions_at(net, here) for value in each.parameters.values()]
        coarse = float32_roundoff(density, parameters)
        lost = inversion_error(net, here, coarse or 10 * EPS)
        lost += parameter_error(net, here, coarse, rng) if coarse else 0
        if lost > FLOOR / 100:
            found = replace(compared(error + lost), is_float32=bool(coarse))
    if found.discrepancy and state and loses_precision(net, here):
        # So far from the posterior, the claim's terms underflow before it can divide them.
        is_remote = found.model.max() < density.at(typical, None)[0] - _REMOTE
        return replace(found, discrepancy=None, enough=False) if is_remote else found
    continuous = [name for name, variable in density.variables.items() if not variable.discrete]
    doubtful: list[Point] = [
        {**state, **each}
        for each in undefined_points(found, [name for name in continuous if name not in state])
    ]
    if not found.draws:
        doubtful += [point] if state else []
    usual = only(typical or here, continuous) if typical or here else {}
    undefined = next(filter(None, (undefined_at(net, each, usual) for each in doubtful)), None)
    return replace(found, discrepancy=found.discrepancy or undefined)


def _wrong_kinds(density: Density, net: BayesNet) -> list[Finding]:
    kinds = ("continuous", "discrete")
    text = "{0}: the family is wrong: it is {1}, and {0} is {2}"
    return [
        Finding(name, "family", text.format(name, kinds[factor.discrete], kinds[not factor.discrete]))
        for name, factor in net.conditionals.items()
        if factor.discrete != density.variables[name].discrete
    ]


def failed(
    findings: list[Finding], details: Mapping[str, Any] | None = None, panels: Callable[[], Any] = tuple
) -> Result:
    reason = ". ".join(dict.fromkeys(finding.text for finding in findings))
    details = {**(details or {}), "findings": [finding.record() for finding in findings]}
    return conclude(Verdict.FAIL, reason, name="verify", details=details, panels=panels)


def _why_inconclusive(found: Agreement, density: Density) -> str:
    if found.unknown:
        return (
            f"the model's density could not be computed at {point_text(found.unknown)}: what is integrated "
            "out has no closed form there, or rounding spoils it"
        )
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
