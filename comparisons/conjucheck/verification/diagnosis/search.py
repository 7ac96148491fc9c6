"""Finds the slip in a claim that has failed.

With the earlier variables held fixed, the model's density is the last variable's true conditional, so that
factor can be checked and refitted alone. Dividing the true conditional out then exposes the one before it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from conjucheck.claims.conditional import ClaimFactor
from conjucheck.claims.named import NamedDistribution, call_text
from conjucheck.pymc_bridge.density import Density, Point, only, repeat
from conjucheck.verification.diagnosis.candidates import CANDIDATES
from conjucheck.verification.diagnosis.findings import (
    Finding,
    Refit,
    discrepancy_text,
    parameter_findings,
    point_text,
)
from conjucheck.verification.diagnosis.fitting import (
    adjusted,
    agreement_of,
    candidates_for,
    draws_of,
    first_exact,
    integrated,
    points_needed,
)
from conjucheck.verification.identity.conditionals import density_of_factor, depends
from conjucheck.verification.identity.residuals import Discrepancy
from conjucheck_analytic.factors.chain import Chain, Factor, Held
from conjucheck_arguments import Array

_STATES = 3
_MOST_EVALUATIONS = 200
"""The most evaluations of the model that one value of a marginal density may take."""


@np.errstate(all="ignore")
def diagnose(
    density: Density, chain: Chain, points: Sequence[Point], rng: np.random.Generator
) -> list[Finding]:
    """What is wrong with each variable, in the claim's order; nothing if the fault cannot be placed.

    Each variable is looked at given the others' values at `points`, which hold all of the model's variables.
    """
    names, cost = list(chain.factors), 1
    findings: list[Finding] = []
    while names:
        name = names.pop()
        others = [other for other in density.variables if other != name]
        states: list[Point] = [only(point, others) for point in points] if others else [{}]
        last = _Conditional(density, name, chain.factors[name], states, rng, thorough=cost == 1)
        discrepancy = last.first_discrepancy()
        right = last.refitted_at(last.states[0]) if discrepancy else None
        if discrepancy:
            findings[:0] = last.findings(discrepancy, right)
        if not names:
            break
        if discrepancy is None:
            density = integrated(density, name, last.factor)
            continue
        candidate = CANDIDATES.get(right.family) if right else None
        cost *= 2 * points_needed(candidate, right.shape) if right and candidate else _MOST_EVALUATIONS + 1
        if right is None or cost > _MOST_EVALUATIONS:
            text = f"{', '.join(names)} can be checked once that is mended"
            return [*findings[:-1], replace(findings[-1], text=f"{findings[-1].text}. The claim for {text}")]
        density = integrated(density, name, right)
    return findings


@dataclass
class _Conditional:
    """The last variable of a density, given the others at each of the `states`."""

    density: Density
    name: str
    factor: Factor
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
        found = self.factor.distribution_at(given) if isinstance(self.factor, ClaimFactor) else None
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
        along, claimed = self.density.given(given), self.claimed_at(given)
        family_tried_first = family or (claimed.family if claimed else "")
        candidates = candidates_for(along.variables[self.name])

        def start(n: int) -> Array:
            drawn = draws_of(Held(self.factor, given), n, self.rng)
            # The claim may be far too narrow, or lie outside the support.
            return np.concatenate([drawn, along.scatter(n // 2, self.rng)[self.name]])

        def among(same: bool) -> NamedDistribution | None:
            chosen = [each for each in candidates if (each.family == family_tried_first) == same]
            return first_exact(along, chosen, start, self.rng, thorough=self.thorough) if chosen else None

        found = among(same=True)
        if found is None and claimed and claimed.family == family_tried_first:
            found = adjusted(
                along, claimed, start(40 + 2 * len(self.factor.entries)), self.rng, thorough=self.thorough
            )
        return found or (None if family else among(same=False))

    def findings(self, discrepancy: Discrepancy, right: NamedDistribution | None) -> list[Finding]:
        name, given = self.name, self.states[0]
        claimed = self.claimed_at(given)
        where = f" at {point_text(given)}" if given else ""
        found = []
        if missing := self._missing_parents():
            parents = ", ".join(missing)
            text = f"{name} depends on {parents}, but the claim leaves out that dependence"
            found.append(Finding(name, "dependence", text))
        if right and claimed and right.family == claimed.family:
            values = draws_of(right.factor(), 16, self.rng)
            fits = [Refit(given, claimed, right), *self._other_fits(right.family)]
            return found + parameter_findings(name, fits, len(self.density.responses), values)
        if right and claimed and (claimed.family, right.family) == ("norm", "multivariate_normal"):
            return [*found, Finding(name, "dependence", _correlation_text(name, right, where))]
        not_claimed = f", not a {claimed.family}" if claimed else ""
        if right:
            text = f"{name}: the family is wrong:{where} it is {call_text(right)}{not_claimed}"
            if discrepancy.kind != "differs":
                text += f"; {discrepancy_text(discrepancy)}"
            return [*found, Finding(name, "family", text, right=right.family)]
        if discrepancy.kind != "differs":
            return [*found, Finding(name, "support", f"{name}: {discrepancy_text(discrepancy)}")]
        is_searched = claimed and any(
            each.family == claimed.family for each in candidates_for(self.density.variables[name])
        )
        if claimed and (is_searched or not claimed.shape):
            text = f"{name}: the family is wrong: no {claimed.family} was found to fit, nor any other"
            return [*found, Finding(name, "family", f"{text}; {discrepancy_text(discrepancy)}")]
        return [
            *found,
            Finding(name, "unknown", f"{name}: the claim is wrong: {discrepancy_text(discrepancy)}"),
        ]

    def _other_fits(self, family: str) -> list[Refit]:
        triples = [
            (given, self.claimed_at(given), self.refitted_at(given, family))
            for given in self.states[1:_STATES]
        ]
        return [
            Refit(*triple) for triple in triples if triple[1] and triple[2] and triple[1].family == family
        ]  # type: ignore[arg-type]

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


def _correlation_text(name: str, right: NamedDistribution, where: str) -> str:
    cov = right.parameters["cov"]
    correlation = cov / np.sqrt(np.outer(np.diag(cov), np.diag(cov)))
    i, j = np.unravel_index(np.abs(np.triu(correlation, 1)).argmax(), cov.shape)
    return (
        f"{name}: the dependence between its entries is missing: {name}[{i}] and {name}[{j}] have "
        f"correlation {correlation[i, j]:.3g};{where} it is {call_text(right)}"
    )
