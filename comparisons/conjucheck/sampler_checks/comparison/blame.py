"""One verdict from NUTS and from Bayes' rule. When they disagree, which side is at fault?"""

import numpy as np

from conjucheck.results.result import Result, Verdict, combine, conclude, reason_of
from conjucheck_analytic.distributions.bayes_net import BayesNet


def excused(sampled: Result, rounded: dict[str, float]) -> Result:
    """Draws that NUTS could not make properly say nothing against the exact answer."""
    if sampled or not (cause := _handicap(sampled, rounded)):
        return sampled
    reason = f"{cause}, so the draws cannot decide. What they show: {reason_of(sampled)}"
    return conclude(Verdict.INCONCLUSIVE, reason, details=sampled.details, parts=sampled.parts)


def joined(sampled: Result, verified: Result) -> Result:
    method = sampled.details["method"]
    if sampled and verified:
        reason = f"verified; {reason_of(sampled)}"
    elif verified.verdict == Verdict.FAIL:
        reason = f"the two densities differ: {reason_of(verified)} {method} says {sampled.message}"
    elif not verified:
        reason = f"{method} says {sampled.message} Verify says {verified.message}"
    else:
        is_suspect = sampled.parts[0].verdict == sampled.verdict == Verdict.FAIL
        reason = f"{reason_of(sampled)} The two densities agree{f', so suspect {method}' * is_suspect}."
    return combine([sampled, verified], reason)


def rounded_shares(chain: BayesNet) -> dict[str, float]:
    """For each continuous variable, the share of its values that float64 puts on an end of its range."""
    return {
        name: np.mean((np.abs(values) < 1e-300) | (np.abs(values - 1) < 3e-16) | (np.abs(values) > 1e300))
        for name, values in chain.sample(2000, np.random.default_rng(0)).items()
        if not chain.conditionals[name].discrete
    }


def _handicap(sampled: Result, rounded: dict[str, float]) -> str | None:
    for name, share in rounded.items():
        if share:
            return f"float64 rounds about {share:.1%} of the posterior of {name} to the end of its range"
    if sampled.details["divergences"]:
        return "NUTS diverged"
    posterior = sampled.parts[0].details
    if posterior.get("min_ess", np.inf) < posterior["draws"] / 200:
        return "the chains barely mix, as happens between distant peaks"
    return None
