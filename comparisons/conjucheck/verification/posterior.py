"""Is a claim the posterior of a model?"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from conjucheck.claims.laws import number_text
from conjucheck.result import Result, Verdict
from conjucheck.verification.findings import Finding
from conjucheck.verification.identity import Agreement
from conjucheck.verification.matching import matched_chain, names_in, require_complete, require_known
from conjucheck.verification.model import density_of
from conjucheck.verification.slips import digits_to_tell
from conjucheck.verification.verdicts import judge
from conjucheck_analytic.solution import Solution
from conjucheck_arguments import whole_number


def verify(model: Any, claim: Any, *, seed: int = 0) -> Result:
    """Check a posterior against a PyMC model by Bayes' rule, with no sampling.

    `claim` is a Solution, or a dict from each unobserved variable to a frozen SciPy distribution or to
    a function of earlier variables that returns one. A pass gives `log_evidence`. A fail names the slip.
    """
    return checked_posterior(model, claim, seed)[1]()


def checked_posterior(model: Any, claim: Any, seed: int) -> tuple[Agreement, Callable[[], Result]]:
    density = density_of(model)
    names = names_in(claim)
    require_known(names, model)
    require_complete(names, density.variables)
    solution = claim if isinstance(claim, Solution) else None
    chain = matched_chain(claim, density.variables)
    found, worded = judge(density, chain, generator(seed), error=solution.error if solution else 0.0)

    def result() -> Result:
        outcome = replace(worded("the posterior"), name="verify")
        if not found.holds:
            return outcome
        if solution is None:
            return _with_evidence(outcome, found)
        # With an improper prior the constant depends on how the prior was scaled, so it is no evidence.
        return (
            outcome
            if solution.log_evidence is None
            else against_evidence(outcome, found, solution.log_evidence)
        )

    return found, result


def generator(seed: Any) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else whole_number("seed", seed))


def evidence_differs(found: Agreement, claimed: float) -> bool:
    return not abs(claimed - found.constant) <= 2 * found.constant_error


def against_evidence(passed: Result, found: Agreement, claimed: float) -> Result:
    """A passed posterior, held to a claimed log evidence too."""
    result = _with_evidence(passed, found)
    if not evidence_differs(found, claimed):
        return result
    digits = digits_to_tell(claimed, found.constant)
    text = (
        f"the log evidence is {number_text(claimed, digits)}, should be {number_text(found.constant, digits)} "
        f"(off by {claimed - found.constant:+.6g}); the posterior itself is right"
    )
    finding = Finding("", "evidence", text, "log_evidence", claimed, found.constant)
    details = {**result.details, "findings": [finding.record()]}
    return replace(result, verdict=Verdict.FAIL, message=f"{Verdict.FAIL}: {text}", details=details)


def _with_evidence(passed: Result, found: Agreement) -> Result:
    return replace(
        passed,
        message=f"{passed.message}. The log evidence is {found.constant:.10g}",
        details={**passed.details, "log_evidence": float(found.constant)},
    )
