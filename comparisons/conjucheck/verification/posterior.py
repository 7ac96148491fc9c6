"""Is a claim the posterior of a model, or one of its full conditionals?"""

from dataclasses import replace
from typing import Any

import numpy as np

from conjucheck.claims.laws import number_text
from conjucheck.pymc_bridge.density import count_of, only, point_of, table_of
from conjucheck.pymc_bridge.joint import density_of
from conjucheck.results.result import Result, Verdict, conclude
from conjucheck.verification.diagnosis.findings import Finding
from conjucheck.verification.diagnosis.slips import digits_to_tell
from conjucheck.verification.identity.matching import matched_chain, names_in, require_complete, require_known
from conjucheck.verification.verdicts import Trial, failed, put_to_trial
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import whole_number

_SLICES = 5


def verify(model: Any, claim: Any, *, seed: int = 0) -> Result:
    """Check a posterior against a PyMC model by Bayes' rule, with no sampling.

    `claim` is a Solution, or a dict from each unobserved variable to a frozen SciPy distribution or to
    a function of earlier variables that returns one. A pass gives `log_evidence`. A fail names the slip.
    """
    return posterior_result(posterior_trial(model, claim, seed), claim)


def verify_conditional(model: Any, claim: Any, *, seed: int = 0) -> Result:
    """Check a Gibbs step: the distribution of the claim's variables given all of the model's others.

    The claim's functions may name any of those others, as in `{"mu": lambda lam: stats.norm(...)}`.
    """
    density, names, rng = density_of(model), names_in(claim), generator(seed)
    require_known(names, model)
    others = [name for name in density.variables if name not in names]
    if not others:
        return verify(model, claim, seed=seed)
    points = only(density.inner_points(48, rng), others)
    distinct = np.sort(np.unique(table_of(points), axis=0, return_index=True)[1])
    if not count_of(points):
        reason = f"no value of {', '.join(others)} was found at which the model has a density; check its data"
        return conclude(Verdict.INCONCLUSIVE, reason, name="verify")
    example: dict[str, np.ndarray] = {
        name: values[:1].astype(np.int64 if density.variables[name].discrete else np.float64)
        for name, values in points.items()
    }
    chain = matched_chain(claim, density.variables, example)
    trial = put_to_trial(density, chain, rng, [point_of(points, i) for i in distinct[:_SLICES]])
    return trial.result(f"the conditional of {', '.join(names)} given {', '.join(others)}")


def generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(whole_number("seed", seed))


def posterior_trial(model: Any, claim: Any, seed: int) -> Trial:
    density, names = density_of(model), names_in(claim)
    require_known(names, model)
    require_complete(names, density.variables)
    error = claim.error if isinstance(claim, Solution) else 0.0
    return put_to_trial(density, matched_chain(claim, density.variables), generator(seed), error=error)


def posterior_result(trial: Trial, claim: Any) -> Result:
    result = trial.result("the posterior")
    if result.verdict != Verdict.PASS:
        return result
    claimed = claim.log_evidence if isinstance(claim, Solution) else None
    constant = float(trial.agreements[0].constant)
    # With an improper prior the constant depends on how the prior was scaled, so it is no evidence.
    if claimed is None and (isinstance(claim, Solution) or trial.density.flat_prior):
        return result
    details = {**result.details, "log_evidence": constant}
    if claimed is not None and (finding := evidence_finding(trial, claimed)):
        return failed(
            [replace(finding, text=f"{finding.text}; the posterior is right")], details, result._panels
        )
    return replace(result, message=f"{result.message}. The log evidence is {constant:.10g}", details=details)


def evidence_finding(trial: Trial, claimed: float) -> Finding | None:
    """What is wrong with a claimed log evidence, given a trial that the posterior has passed."""
    (found,) = trial.agreements
    right, allowed = float(found.constant), found.constant_error
    if abs(claimed - right) <= allowed:
        return None
    digits = digits_to_tell(claimed, right)
    text = (
        f"the log evidence is {number_text(claimed, digits)}, should be {number_text(right, digits)} "
        f"(off by {claimed - right:+.6g})"
    )
    n = trial.density.responses.size
    with np.errstate(over="ignore"):
        slips = [
            (np.exp(right), "the evidence was given where its log is wanted"),
            (-right, "its sign is wrong"),
            (right + n / 2 * np.log(2 * np.pi), "the factor (2π)^(−N/2) is missing"),
        ]
    text += next(
        (f": {words}" for value, words in slips if abs(claimed - value) <= min(allowed, 1e-6 * abs(value))),
        "",
    )
    return Finding("", "evidence", text, "log_evidence", claimed, right)
