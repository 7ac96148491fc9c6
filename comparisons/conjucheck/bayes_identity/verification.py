"""`verify`, and the verdict on any claim about a density.

A posterior is compared with its model once. A conditional is compared at each of many states of the other
variables, and one state at which it is wrong is a fail.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from conjucheck.bayes_identity.agreement import DRAWS, THOROUGH, Agreement, Discrepancy, agreement
from conjucheck.bayes_identity.diagnosis.search import STATES, diagnose
from conjucheck.bayes_identity.diagnosis.slips import diagnosed, evidence_slip
from conjucheck.bayes_identity.points import affordable
from conjucheck.bayes_identity.rounding import FLOOR, claim_error, float32_roundoff
from conjucheck.bayes_identity.statement import Names, Statement, matched_net, names_in, restated
from conjucheck.bayes_identity.wording import discrepancy_text, failed, is_but_should_be, point_text
from conjucheck.claims.conditional import ClaimedConditional
from conjucheck.factor_graph.density import Density, Point, count_of, only, point_of, repeat, take
from conjucheck.factor_graph.joint import density_of
from conjucheck.results.finding import Finding
from conjucheck.results.result import Result, Verdict, conclude, reason_of, reworded
from conjucheck_analytic.distributions.bayes_net import BayesNet, Points, entry_name
from conjucheck_analytic.distributions.jointly import sampling_error
from conjucheck_analytic.numerics.text import within
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import whole_number

_THOROUGH_STATES = 16
"""So many states share one full search. Each later one has a smaller share."""
_REMOTE = 100
"""In nats below the typical state."""
_POOLED = 512
"""Prior draws that all states share."""
_CLEARER = 10
"""A later state is reported only if the slip shows so many times better there, as the first is typical."""


def verify(model: Any, claim: Any, *, seed: int = 0) -> Result:
    """Check a posterior against a PyMC model by Bayes' rule, with no sampling.

    `claim` is a Solution, or a dict from each unobserved variable, or a one-to-one Deterministic of it, to
    a distribution of SciPy or PyMC, or to a function of earlier variables that returns one. A pass gives
    `log_evidence`. A fail names the slip.
    """
    checked = posterior_verification(model, claim, seed)
    result = checked.result("the posterior")
    # With an improper prior the constant depends on how the prior was scaled, so it is no evidence.
    is_improper = checked.log_evidence is None and (isinstance(claim, Solution) or checked.density.flat_prior)
    if not result or is_improper:
        return result
    constant = float(checked.agreements[0].constant)
    shown = within(constant, checked.sampling_error) if checked.sampling_error else f"{constant:.10g}"
    return reworded(result, f"{reason_of(result)}. The log evidence is {shown}", log_evidence=constant)


def generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(whole_number("seed", seed))


def posterior_verification(model: Any, claim: Any, seed: int) -> "Verification":
    names = Names(density_of(model))
    statement = Statement(names, {text: names.key(text) for text in names_in(claim)})
    density = statement.over(names.density)
    if omitted := [name for name in density.variables if name not in statement.claimed]:
        raise ValueError(
            f"the claim omits {', '.join(omitted)}; give a distribution for each of "
            f"{', '.join(density.variables)}, or use verify_conditional for one variable given the rest"
        )
    error, evidence = (claim.error, claim.log_evidence) if isinstance(claim, Solution) else (0.0, None)
    net = matched_net(restated(claim, statement), density.variables)
    checked = verification_of(density, net, generator(seed), error=error)
    return replace(checked, log_evidence=evidence, sampling_error=error if sampling_error(net) else 0)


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
    sampling_error: float = 0.0
    """Of a claim that was importance sampled. The identity cannot see it, as it lies in the constant."""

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
        claimed, right, allowed = self.log_evidence, float(self.agreements[0].constant), self.evidence_error
        if abs(claimed - right) <= allowed:
            return None
        return Finding(
            "",
            "evidence",
            f"the log evidence {is_but_should_be(claimed, right)}",
            quantity="log_evidence",
            found=claimed,
            right=right,
            margin=allowed,
            slip=evidence_slip(claimed, right, allowed, self.density.responses.size),
            remarks=(f"off by {claimed - right:+.6g}",),
            comment="the posterior is right",
        )

    @property
    def evidence_error(self) -> float:
        """How far a right log evidence may be from the constant."""
        found = self.agreements[0]
        size = self.density.at(point_of(found.points, int(found.compared.argmax())), None)[1]
        rounding = found.constant_error + float32_roundoff(self.density, [self.log_evidence or 0]) * size
        # That error holds 99 times in 100, and a fail must be surer.
        return float(rounding + 2 * self.sampling_error)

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
        panels = partial(found.panels, list(self.net.conditionals))
        if finding := self.wrong_evidence:
            return failed([finding], details | {"log_evidence": float(found.constant)}, panels)
        if found.discrepancy:
            findings, hidden = self._diagnosis(found, found.discrepancy)
            unplaced = Finding(
                "", "unknown", f"the claim is not {what}: {discrepancy_text(found.discrepancy)}"
            )
            result = failed(findings or [unplaced], details, panels)
            later = (
                f". The claim for {', '.join(hidden)} can be checked once that is mended" if hidden else ""
            )
            return reworded(result, reason_of(result) + later)
        is_discrete = all(conditional.discrete for conditional in self.net.conditionals.values())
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

    def _diagnosis(self, found: Agreement, discrepancy: Discrepancy) -> tuple[list[Finding], list[str]]:
        """The findings, and the variables that they keep from being checked."""
        if discrepancy.cause:
            return [_undefined_finding(discrepancy.point, *discrepancy.cause)], []
        if discrepancy.is_atom:
            return [_atom_finding(discrepancy.point, point_of(found.points, 0))], []
        # Typical points where the model has a density, each at another state, and then the wrong one.
        at, usable = len(self.agreements) - 1, np.flatnonzero(np.isfinite(found.model))[:STATES]
        points: list[Point] = [
            {**self.states[(at - turn) % len(self.states)], **point_of(found.points, i)}
            for turn, i in enumerate(usable)
        ]
        points.append({**self.states[at], **discrepancy.point})
        return diagnosed(partial(diagnose, self.density, self.net, points, self.rng)) or ([], [])


def verification_of(
    density: Density,
    net: BayesNet,
    rng: np.random.Generator,
    possible: Points | None = None,
    error: float = 0.0,
) -> Verification:
    """Compares the claim `net` with a density, at each state of the variables that the claim leaves out.

    `possible` holds a point of all the variables for each state, and the first is typical. `error` is the
    relative error that the claim declares.
    """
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
        lost, is_float32 = claim_error(density, net, here, rng)
        if lost > FLOOR / 100:
            found = replace(compared(error + lost), is_float32=is_float32)
    if found.discrepancy and state and any(each.loses_precision(here) for each in _written(net).values()):
        # So far from the posterior, the claim's terms underflow before it can divide them.
        is_remote = found.model.max() < density.at(typical, None)[0] - _REMOTE
        return replace(found, discrepancy=None, enough=False) if is_remote else found
    continuous = [name for name, variable in density.variables.items() if not variable.discrete]
    doubtful: list[Point] = [
        {**state, **each}
        for each in found.undefined_points([name for name in continuous if name not in state])
    ]
    if not found.draws:
        doubtful += [point] if state else []
    usual = only(typical or here, continuous) if typical or here else {}
    undefined = next(filter(None, (_undefined_at(net, each, usual) for each in doubtful)), None)
    return replace(found, discrepancy=found.discrepancy or undefined)


def _undefined_at(net: BayesNet, point: Point, usual: Point) -> Discrepancy | None:
    """Where a claim's function returns no distribution, whether that is a slip or only floating point.

    `usual` has typical values for the continuous variables. A matrix that is singular only without those is
    ill-conditioned, and no slip. Nor is a ratio of densities whose terms both underflow.
    """
    for name, conditional in _written(net).items():
        if error := conditional.error_at(point):
            is_singular = isinstance(error.__cause__, np.linalg.LinAlgError)
            if (is_singular and not conditional.error_at({**point, **usual})) or conditional.loses_precision(
                point
            ):
                return None
            return Discrepancy("undefined", only(point, conditional.parents), cause=(name, error))
    return None


def _written(net: BayesNet) -> dict[str, ClaimedConditional]:
    """The conditionals that the user wrote, rather than took from a Solution."""
    return {name: each for name, each in net.conditionals.items() if isinstance(each, ClaimedConditional)}


def _undefined_finding(given: Point, variable: str, error: Exception) -> Finding:
    text, comment = "the claim has no distribution", f"the model allows that state ({error})"
    return Finding(variable, "undefined", text, given=given, label=variable, comment=comment, is_local=True)


def _atom_finding(point: Point, usual: Point) -> Finding:
    """The two points differ in the one entry that lies on the atom, unless both lie on it."""
    name = next((name for name in point if np.any(point[name] != usual[name])), next(iter(point)))
    index = tuple(map(int, np.unravel_index(np.argmax(point[name] != usual[name]), np.shape(point[name]))))
    text = f"the claim has the wrong chance of exactly {point[name][index]:.6g}"
    return Finding(name, "support", text, entry=index or None, label=entry_name(name, index))


def _wrong_kinds(density: Density, net: BayesNet) -> list[Finding]:
    kinds = ("continuous", "discrete")
    return [
        Finding(
            name,
            "family",
            f"the family is wrong: it is {kinds[each.discrete]}, and {name} is {kinds[not each.discrete]}",
            label=name,
        )
        for name, each in net.conditionals.items()
        if each.discrete != density.variables[name].discrete
    ]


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
