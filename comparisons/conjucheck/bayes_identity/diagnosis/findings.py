"""What is wrong with one variable of a claim, in words and as a record."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from conjucheck.bayes_identity.diagnosis.slips import (
    digits_to_tell,
    is_but_should_be,
    known_slip,
    other_form,
)
from conjucheck.bayes_identity.diagnosis.state_slips import state_slip
from conjucheck.bayes_identity.residuals import Discrepancy
from conjucheck.claims.named import NamedDistribution, number_text
from conjucheck.factor_graph.density import Point
from conjucheck.results.finding import Finding
from conjucheck_analytic.distributions.bayes_net import entry_name
from conjucheck_arguments import Array

Found = TypeVar("Found")
_MOST_LABELS = 25
_POWERS = {-0.5: "({k}*{x})**-0.5", 0.5: "({x}/{k})**0.5", -1.0: "1/({k}*{x})", 1.0: "{x}/{k}"}


@dataclass(frozen=True)
class Refit:
    """A variable's claimed and right distributions, given the variables before it."""

    given: Point
    claimed: NamedDistribution
    right: NamedDistribution

    @classmethod
    def of(cls, given: Point, claimed: NamedDistribution, right: NamedDistribution) -> "Refit":
        """With both under the user's names, or both under SciPy's."""
        right = replace(right, spelling=None).spelled_like(claimed)
        return cls(given, replace(claimed, spelling=right.spelling), right)


def diagnosed(diagnosis: Callable[[], Found]) -> Found | None:
    """What a diagnosis finds, or None if it breaks. The fail has been shown already, and must stand."""
    try:
        return diagnosis()
    except Exception:
        logging.getLogger("conjucheck").debug("The diagnosis of a fail broke.", exc_info=True)
        return None


def point_text(point: Point) -> str:
    return ", ".join(f"{name}={_value_text(value)}" for name, value in point.items())


def _value_text(value: Array) -> str:
    """Labels are short, and the one that matters may be the last, or the one that none has."""
    if value.ndim != 1 or np.any(value % 1) or np.ptp(value) > 9:
        return number_text(value)
    if len(value) <= _MOST_LABELS:
        return f"[{', '.join(map(number_text, value))}]"
    counts = zip(*np.unique(value, return_counts=True), strict=True)
    return f"[{', '.join(f'{count} entries of {label:g}' for label, count in counts)}]"


def discrepancy_text(discrepancy: Discrepancy) -> str:
    where = point_text(discrepancy.point)
    if discrepancy.kind == "differs":
        size, allowed = discrepancy.size, discrepancy.allowed
        return f"at {where} its log density is off by {size:.3g} (rounding explains {allowed:.3g})"
    if discrepancy.kind == "claim is zero":
        return f"its support is too narrow: it rules out {where}, which the model allows"
    return f"its support is too wide: it allows {where}, which the model rules out"


def atom_finding(point: Point, usual: Point) -> Finding:
    """The two points differ in the one entry that lies on the atom, unless both lie on it."""
    name = next((name for name in point if np.any(point[name] != usual[name])), next(iter(point)))
    index = tuple(map(int, np.unravel_index(np.argmax(point[name] != usual[name]), np.shape(point[name]))))
    text = f"{entry_name(name, index)}: the claim has the wrong chance of exactly {point[name][index]:.6g}"
    return Finding(name, "support", text, entry=index or None)


def undefined_finding(given: Point, variable: str, error: Exception) -> Finding:
    text = (
        f"{variable}: the claim has no distribution at {point_text(given)}, which the model allows ({error})"
    )
    return Finding(variable, "undefined", text, given=given)


def evidence_finding(claimed: float, right: float, allowed: float, observations: int) -> Finding | None:
    if abs(claimed - right) <= allowed:
        return None
    text = f"the log evidence {is_but_should_be(claimed, right)} (off by {claimed - right:+.6g})"
    with np.errstate(over="ignore"):
        slips = {
            ": the evidence was given where its log is wanted": np.exp(right),
            ": its sign is wrong": -right,
            ": the factor (2π)^(−N/2) is missing": right + observations / 2 * np.log(2 * np.pi),
        }
    named = (
        words for words, value in slips.items() if abs(claimed - value) <= min(allowed, 1e-6 * abs(value))
    )
    return Finding(
        "", "evidence", f"{text}{next(named, '')}; the posterior is right", "log_evidence", claimed, right
    )


def parameter_findings(
    variable: str, fits: Sequence[Refit], responses: Array, values: Array
) -> list[Finding]:
    """One for each wrong parameter. `values` are draws of the first fit's right distribution."""
    first = fits[0]
    # The fit is only so precise, so a parameter is wrong by what it does to the density, not by its digits.
    effects = {name: _effect(first, name, values) for name in first.right.written}
    strongest = max(effects.values())
    least = min(strongest, max(1e-6, 1e-6 * min(strongest, 1e2)))
    wrong = [name for name, effect in effects.items() if effect >= least]
    findings, named = [], set()
    for name in wrong:
        finding = _parameter_finding(variable, name, fits)
        slip = state_slip(first.claimed, first.right, name, first.given)
        slip = slip or known_slip(variable, first.claimed, first.right, name, responses)
        findings.append(
            replace(finding, text=f"{finding.text}: {slip}") if slip not in named and slip else finding
        )
        named.add(slip)
    # A state of many variables is long, so it is given once.
    where = f" at {point_text(first.given)}"
    if first.given and findings and where in findings[0].text:
        findings[1:] = [replace(each, text=each.text.replace(where, " there")) for each in findings[1:]]
    return findings


def _effect(fit: Refit, name: str, values: Array) -> float:
    mixed = fit.right.rewritten(**{name: fit.claimed.written[name]})
    if not mixed.valid:
        return np.inf
    with np.errstate(all="ignore"):
        first, second = (each.factor().logpdf(values, {}) for each in (mixed, fit.right))
        change = np.where(first == second, 0, np.abs(first - second))
    return float(np.nan_to_num(change, nan=np.inf, posinf=np.inf).max())


def _parameter_finding(variable: str, name: str, fits: Sequence[Refit]) -> Finding:
    first = fits[0]
    claimed, right = np.broadcast_arrays(first.claimed.written[name], first.right.written[name])
    gaps = np.nan_to_num(np.abs(claimed - right), posinf=1e300)
    differing = gaps > 1e-4 * gaps.max()
    whole = claimed.size <= (6 if claimed.ndim < 2 else 4) and differing.sum() > 1
    whole = whole and not np.any(np.isinf(claimed) & (claimed == right))
    index = () if whole else tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
    text = f"{variable}: {entry_name(name, index)} {is_but_should_be(claimed[index], right[index])}"
    varies = any(
        not np.allclose(getattr(fit, side).written[name], getattr(first, side).written[name], 1e-6, 1e-12)
        for fit in fits
        for side in ("claimed", "right")
    )
    if varies or (first.given and len(fits) == 1):
        text += f" at {point_text(first.given)}"

    notes = [
        varies and _as_formulas(name, fits),
        not first.right.spelling and other_form(first.right.family, name, claimed[index], right[index]),
        first.right.family == "categorical" and name == "logit_p" and "as logs of chances",
        index and differing.sum() > 1 and f"{differing.sum()} of its {gaps.size} entries are off",
    ]
    if remarks := "; ".join(note for note in notes if note):
        text += f" ({remarks})"
    return Finding(variable, "parameter", text, name, claimed, right, first.given or None)


def _as_formulas(name: str, fits: Sequence[Refit]) -> str | None:
    """How a parameter goes with the earlier variables, where that is simple."""
    claimed = np.array([fit.claimed.written[name] for fit in fits])
    right = np.array([fit.right.written[name] for fit in fits])
    for parent, value in fits[0].given.items():
        if value.ndim == 0 and claimed.ndim == right.ndim == 1:
            x = np.array([fit.given[parent] for fit in fits])
            is_, should = (_power_law(parent, x, y, digits_to_tell(claimed, right)) for y in (claimed, right))
            if should:
                return f"that is {is_}, and should be {should}" if is_ else f"it should be {should}"
    if claimed.shape != right.shape:
        return None
    sizes = np.maximum(np.abs(claimed), np.abs(right))
    with np.errstate(all="ignore"):
        ratios = (claimed / right)[sizes > 1e-6 * sizes.max()]
    if len(ratios) and np.all(
        np.abs(ratios - ratios[0]) < min(1e-6 * abs(ratios[0]), abs(ratios[0] - 1) / 10)
    ):
        return f"it is {ratios[0]:.{digits_to_tell(ratios[0], 1)}g} times the right value everywhere"
    return None


def _power_law(parent: str, x: Array, y: Array, digits: int) -> str | None:
    for power, form in _POWERS.items():
        with np.errstate(all="ignore"):
            weights = (y / x**power) ** (-1 / abs(power))
        if np.ptp(x) > 0 and np.allclose(weights, weights[0], rtol=1e-6, atol=0):
            return form.format(k=number_text(weights[0], digits), x=parent)
    return None
