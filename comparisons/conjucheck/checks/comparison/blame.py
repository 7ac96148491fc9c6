"""When draws and closed form disagree, which of them is at fault?"""

from dataclasses import replace

import numpy as np

from conjucheck.nuts.target import Target
from conjucheck.results.result import Result, Verdict, conclude, reason_of
from conjucheck.verification import verify
from conjucheck_analytic.solution.solution import Solution


def assign_blame(result: Result, exact: Solution, target: Target) -> Result:
    """Draws that NUTS could not make properly say nothing against a closed form that verifies."""
    if result.verdict == Verdict.PASS:
        return result
    posterior, cause = result.parts[0], _handicap(result, exact)
    if not cause and posterior.verdict != Verdict.FAIL:
        return result
    verified = verify(target.model, exact)
    if cause and verified.verdict != Verdict.FAIL:
        reason = f"{cause}, so the draws cannot decide. What they show: {reason_of(result)}"
        return conclude(Verdict.INCONCLUSIVE, reason, details=result.details, parts=result.parts)
    if verified.verdict == Verdict.PASS:
        return replace(result, message=f"{result.message} The two densities agree, so suspect NUTS.")
    if verified.verdict == Verdict.FAIL:
        reason = f"{reason_of(result)} The two densities differ: {reason_of(verified)}"
        return conclude(Verdict.FAIL, reason, details=result.details, parts=result.parts)
    return result


def _handicap(result: Result, exact: Solution) -> str | None:
    for name, values in exact.sample(2000, seed=0).items():
        pinned = np.mean((np.abs(values) < 1e-300) | (np.abs(values - 1) < 3e-16) | (np.abs(values) > 1e300))
        if pinned:
            return f"float64 rounds about {pinned:.1%} of the posterior of {name} to the end of its range"
    if result.details["divergences"]:
        return "NUTS diverged even with small steps"
    posterior = result.parts[0].details
    if posterior.get("min_ess", np.inf) < posterior["draws"] / 200:
        return "NUTS's chains barely mix, as happens between distant peaks"
    return None
