"""What is wrong with one variable, given the others."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import softmax

from conjucheck.bayes_identity.ascent import is_constrained
from conjucheck.bayes_identity.bisection import wrong_entry
from conjucheck.bayes_identity.conditionals import density_of_factor, depends
from conjucheck.bayes_identity.diagnosis.candidates import CANDIDATES
from conjucheck.bayes_identity.diagnosis.entries import (
    chance_finding,
    density_of_entry,
    depends_on_the_rest,
    is_wrong_elsewhere,
)
from conjucheck.bayes_identity.diagnosis.findings import (
    Refit,
    discrepancy_text,
    parameter_findings,
    point_text,
)
from conjucheck.bayes_identity.diagnosis.fitting import (
    adjusted,
    agreement_of,
    candidates_for,
    draws_of,
    first_exact,
)
from conjucheck.bayes_identity.diagnosis.state_slips import factor_slip
from conjucheck.bayes_identity.points import difference_of, log_density
from conjucheck.bayes_identity.residuals import Discrepancy
from conjucheck.claims.conditional import ClaimedConditional, distribution_of
from conjucheck.claims.named import NamedDistribution, call_text
from conjucheck.factor_graph.density import Density, Point, repeat
from conjucheck.results.finding import Finding
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional, Held, entry_name
from conjucheck_arguments import Array

_STATES = 3
_FEW_ENTRIES, _MOST_ENTRIES = 6, 50
"""Of independent entries that are refitted together."""


@dataclass
class VariableDiagnosis:
    """The last variable of a density, given the others at each of the `states`."""

    density: Density
    name: str
    factor: Conditional
    states: list[Point]
    rng: np.random.Generator
    thorough: bool

    def first_discrepancy(self) -> Discrepancy | None:
        """Also brings the state at which it is wrong to the front."""
        for i, given in enumerate(self.states):
            found = agreement_of(self.density.given(given), Held(self.factor, given), self.rng, self.thorough)
            if found.discrepancy:
                self.states.insert(0, self.states.pop(i))
                return found.discrepancy
        return None

    def claimed_at(self, given: Point) -> NamedDistribution | None:
        """As the user wrote it or, for a Solution's factor, as a fit to its density."""
        found = distribution_of(self.factor, given)
        if found and found.parameters:
            return found
        held = Held(self.factor, given)
        variable = self.density.variables[self.name]
        own = density_of_factor(held, self.density.given(given))
        return first_exact(
            own, candidates_for(variable), lambda n: draws_of(held, n, self.rng), self.rng, thorough=False
        )

    def refitted_at(self, given: Point, family: str | None = None) -> NamedDistribution | None:
        """In the claim's own family if possible. With `family`, only that one is tried."""
        # Only a thorough refit finds bounds, and a candidate finds its own.
        thorough = self.thorough and family not in CANDIDATES
        along, claimed = self.density.given(given), self.claimed_at(given)
        family_tried_first = family or (claimed.family if claimed else "")
        candidates = candidates_for(along.variables[self.name])

        def start(n: int) -> Array:
            drawn = draws_of(Held(self.factor, given), n, self.rng)
            # The claim may be far too narrow, or lie outside the support.
            scattered = along.scatter(n // 2, self.rng)[self.name]
            return np.clip(np.concatenate([drawn, scattered]), *along.variables[self.name].bounds)

        def among(same: bool) -> NamedDistribution | None:
            chosen = [each for each in candidates if (each.family == family_tried_first) == same]
            return first_exact(along, chosen, start, self.rng, thorough=thorough) if chosen else None

        found = among(same=True)
        if found is None and claimed and claimed.family == family_tried_first:
            found = adjusted(
                along, claimed, start(40 + 2 * len(self.factor.entries)), self.rng, thorough=thorough
            )
        return found or (None if family else among(same=False))

    @cached_property
    def right(self) -> NamedDistribution | None:
        """The right distribution at the first state, unless the claim is a table or is taken row by row."""
        written = distribution_of(self.factor, self.states[0])
        is_table = written is not None and written.family == "rv_discrete"
        is_long = len(self.factor.entries) > _MOST_ENTRIES and (written is None or written.entrywise)
        return (
            None
            if is_table or is_long or (written and _is_taken_apart(written))
            else self.refitted_at(self.states[0])
        )

    @property
    def _where(self) -> str:
        return f" at {point_text(self.states[0])}" if self.states[0] else ""

    def findings(self, discrepancy: Discrepancy) -> list[Finding]:
        found = self._refit_findings(discrepancy) if self.right else self._other_findings(discrepancy)
        found = [self._with_factor(finding) for finding in found]
        if missing := self._missing_parents():
            text = f"{self.name} depends on {', '.join(missing)}, but the claim leaves out that dependence"
            return [Finding(self.name, "dependence", text), *found]
        return found

    def _with_factor(self, finding: Finding) -> Finding:
        """Adds the factor that the chances of a label lack, if it is one of the other variables."""
        if finding.quantity not in ("p", "logit_p") or (np.ndim(finding.right) and not self._is_categorical):
            return finding
        claimed, right = (_chances(np.asarray(x), finding.quantity) for x in (finding.found, finding.right))
        slip = factor_slip(claimed, right, self.states[0])
        return replace(finding, text=f"{finding.text}: {slip}") if slip else finding

    @property
    def _is_categorical(self) -> bool:
        written = distribution_of(self.factor, self.states[0])
        return written is not None and written.family in ("categorical", "multinomial")

    def _refit_findings(self, discrepancy: Discrepancy) -> list[Finding]:
        name, given, right = self.name, self.states[0], self.right
        claimed = self.claimed_at(given)
        assert right is not None
        if claimed and right.family == claimed.family:
            fits = [Refit.of(given, claimed, right)]
            for other in self.states[1:_STATES]:
                there, right_there = self.claimed_at(other), self.refitted_at(other, right.family)
                if there and right_there and there.family == right.family:
                    fits.append(Refit.of(other, there, right_there))
            fits = [fit for fit in fits if fit.right.written.keys() == fits[0].right.written.keys()]
            return parameter_findings(
                name, fits, self.density.responses, draws_of(right.factor(), 16, self.rng)
            )
        if claimed and (claimed.family, right.family) == ("norm", "multivariate_normal"):
            return [Finding(name, "dependence", _correlation_text(name, right, self._where))]
        not_claimed = f", not a {claimed.family}" if claimed else ""
        text = f"{name}: the family is wrong:{self._where} it is {call_text(right)}{not_claimed}"
        return [Finding(name, "family", f"{text}; {discrepancy_text(discrepancy)}", right=right.family)]

    def _other_findings(self, discrepancy: Discrepancy) -> list[Finding]:
        name, given, shape = self.name, self.states[0], self.factor.shape
        along, held = self.density.given(given), Held(self.factor, given)
        if (
            self.factor.discrete
            and not shape
            and (finding := chance_finding(along, held, self._where, self.rng))
        ):
            return [replace(finding, given=given or None)]
        if shape and (findings := self._entry_findings(along, held, discrepancy)):
            return findings
        opening, text = f"{name}:{self._where}", discrepancy_text(discrepancy)
        if discrepancy.kind != "differs":
            return [Finding(name, "support", f"{opening} {text}")]
        claimed = None if len(held.entries) > _MOST_ENTRIES else self.claimed_at(given)
        searched = [each.family for each in candidates_for(along.variables[name])]
        if claimed and (claimed.family in searched or not shape):
            cause = f"the family is wrong: no {claimed.family} was found to fit, nor any other"
            return [Finding(name, "family", f"{opening} {cause}; {text}")]
        return [Finding(name, "unknown", f"{opening} the claim is wrong: {text}")]

    def _entry_findings(self, along: Density, held: Conditional, discrepancy: Discrepancy) -> list[Finding]:
        """Finds one entry that is off, and diagnoses it as a variable of its own."""
        name, written = self.name, distribution_of(held, {})
        draws = draws_of(held, 8, self.rng)
        possible = [*draws[np.isfinite(along({name: draws})[0])], *along.inner_points(8, self.rng)[name]]
        rows = written.rows if written and written.rows else held.shape
        if not possible or (rows == held.shape and is_constrained(draws) and not held.discrete):
            return []
        wrong, net = discrepancy.point[name], BayesNet({name: held})
        if discrepancy.reference:
            possible.insert(0, discrepancy.reference[name])
        usual = next((each for each in possible if np.any(each != wrong)), wrong)
        if np.isneginf(held.logpdf(usual[None], {})[0]):
            # The model may rule out every value that the claim allows, so the claim alone is asked.
            index = wrong_entry(partial(log_density, net), {name: draws[0]}, name, usual, rows)
        else:
            index = wrong_entry(difference_of(along, net), {name: usual}, name, wrong, rows)
        label = entry_name(name, index, along.variables[name].labels)
        text = f"{label} is off{self._where}: {discrepancy_text(discrepancy)}"
        if not (written and written.rows and written.parameters):
            return [Finding(name, "unknown", text, entry=index)]
        if depends_on_the_rest(along, draws, index):
            return [
                Finding(
                    name,
                    "dependence",
                    f"{name}: the dependence between its entries is missing, and {text}",
                    entry=index,
                )
            ]
        factor = ClaimedConditional(label, written.unit(index), {}, [])
        alone = VariableDiagnosis(
            density_of_entry(along, usual, index, label), label, factor, [{}], self.rng, self.thorough
        )
        again = alone.first_discrepancy()
        findings = alone.findings(again) if again else [Finding(name, "unknown", text)]
        remarks = [
            self._where.strip() * bool(again),
            "other entries are off too" * is_wrong_elsewhere(along, held, draws, index),
        ]
        if any(remarks):
            findings[-1] = replace(
                findings[-1], text=f"{findings[-1].text} ({'; '.join(filter(None, remarks))})"
            )
        return [replace(each, variable=name, entry=index, given=self.states[0] or None) for each in findings]

    def _missing_parents(self) -> list[str]:
        """The earlier variables that shape the model's conditional, and not the claim's."""
        given = self.states[0]
        values = draws_of(Held(self.factor, given), 6, self.rng)
        missing = []
        for parent in given:
            moves = [{**given, parent: other[parent]} for other in self.states[1:]]
            claimed = [self.factor.logpdf(values, repeat(point, len(values))) for point in (given, *moves)]
            ignored = all(np.array_equal(each, claimed[0]) for each in claimed)
            if ignored and any(depends(self.density, self.name, values, given, moved) for moved in moves):
                missing.append(parent)
        return missing


def _is_taken_apart(claimed: NamedDistribution) -> bool:
    """Whether one wrong entry or row is looked for, as least squares cannot refit them all together."""
    if not claimed.rows or not claimed.parameters:
        return False
    is_many = math.prod(claimed.rows) > _FEW_ENTRIES and claimed.family not in CANDIDATES
    return is_many or not claimed.entrywise or claimed.family.startswith("pm.")


def _chances(parameter: Array, name: str) -> Array:
    if parameter.ndim:
        return parameter if name == "p" else softmax(parameter)
    return np.array([1 - parameter, parameter]) if name == "p" else softmax([0, parameter])


def _correlation_text(name: str, right: NamedDistribution, where: str) -> str:
    cov = right.parameters["cov"]
    correlation = cov / np.sqrt(np.outer(np.diag(cov), np.diag(cov)))
    i, j = np.unravel_index(np.abs(np.triu(correlation, 1)).argmax(), cov.shape)
    return (
        f"{name}: the dependence between its entries is missing: {name}[{i}] and {name}[{j}] have "
        f"correlation {correlation[i, j]:.3g};{where} it is {call_text(right)}"
    )
