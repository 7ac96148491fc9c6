"""Claims about what is left once the parameters are integrated out: the evidence and the predictive."""

from dataclasses import replace
from typing import Any

import numpy as np

from conjucheck.derivation.conjugacy import chain_of, closed_form, refitted
from conjucheck.pymc_bridge.density import Density, Point, count_of, point_of
from conjucheck.pymc_bridge.joint import density_of
from conjucheck.pymc_bridge.model import checked_model
from conjucheck.results.result import Result, Verdict, conclude, reason_of
from conjucheck.verification.diagnosis.findings import point_text
from conjucheck.verification.identity.matching import matched_chain, names_in, require_known
from conjucheck.verification.identity.points import own_draws
from conjucheck.verification.posterior import generator, posterior_verification
from conjucheck.verification.verdicts import verification_of
from conjucheck_analytic.factors.chain import Chain, Points
from conjucheck_arguments import Array, number


def verify_evidence(model: Any, log_evidence: float, posterior: Any = None, *, seed: int = 0) -> Result:
    """Check a claimed log p(data), which is the log joint less the log posterior at any point.

    `posterior` is a claim or a Solution, and is verified too. Without one, the model must be conjugate.
    """
    claimed = float(number("log_evidence", log_evidence))
    if posterior is None:
        density, rng = density_of(model), generator(seed)
        try:
            blocks, _ = closed_form(density, rng)
        except ValueError as error:
            raise ValueError(
                f"the evidence needs the posterior, so give one as `posterior`: {error}"
            ) from None
        checked = verification_of(density, chain_of(blocks), rng)
    else:
        checked = posterior_verification(model, posterior, seed)
    checked = replace(checked, log_evidence=claimed)
    result = checked.result("the posterior")
    if not result and not checked.wrong_evidence:
        return replace(result, message=f"{result.verdict}: the posterior comes first: {reason_of(result)}")
    (found,) = checked.agreements
    details = {
        **result.details,
        "log_evidence": float(found.constant),
        "resolution": float(found.constant_error),
    }
    if not result:
        return replace(result, details=details)
    reason = f"the log evidence is {found.constant:.10g}, as claimed, to within {found.constant_error:.0e}"
    if checked.density.flat_prior:
        reason += ". A flat prior counts as a density of 1 here"
    return conclude(Verdict.PASS, reason, name="verify", details=details, panels=result._panels)


def verify_predictive(model: Any, claim: Any, *, seed: int = 0) -> Result:
    """Check the distribution of new data, with the model's other variables integrated out.

    The claim names either an observed variable, for one more observation like its others, or unobserved
    variables that stand for the new data. Given the new data, the model must be one that `derive` solves.
    """
    names, rng = names_in(claim), generator(seed)
    observed = [rv.name for rv in checked_model(model).observed_RVs if rv.name in names]
    if len(observed) > 1:
        raise ValueError(f"the claim may name one observed variable, but it names {', '.join(observed)}")
    density = density_of(model, *observed)
    require_known([name for name in names if name not in observed], model)
    chain = matched_chain(claim, density.variables)
    if len(names) < len(density.variables):
        density = _integrated(density, chain, rng)
    return verification_of(density, chain, rng).result(f"the predictive of {', '.join(names)}")


def _integrated(joint: Density, chain: Chain, rng: np.random.Generator) -> Density:
    """p(data, new) = p(data, new, θ) / p(θ | data, new), with that posterior fitted afresh for each `new`."""
    names = list(chain.factors)
    start = _possible_value(joint, chain, rng)
    try:
        blocks, _ = closed_form(joint.given(start), rng)
    except ValueError as error:
        raise ValueError(
            f"given {point_text(start)}, {error}. Or pass the predictive and the posterior given the "
            "new data to verify, as one claim"
        ) from None
    known: dict[bytes, tuple[Points, Array] | None] = {}

    def posterior_points(new: Point) -> tuple[Points, Array] | None:
        fixed = np.random.default_rng(0)
        found = refitted(blocks, joint.given(new), fixed)
        if found is None:
            return None
        posterior = chain_of(found)
        points = own_draws(posterior, joint.variables, 3, fixed)
        return points, posterior.logpdf(points)

    probe = point_of(own_draws(chain_of(blocks), joint.variables, 1, rng), 0)

    def at(new: Point, moved: int | None) -> tuple[float, float]:
        if joint.at({**probe, **new}, None)[0] == -np.inf:
            return -np.inf, 0.0
        key = b"".join(np.asarray(new[name], dtype=float).tobytes() for name in names)
        if key not in known:
            known[key] = posterior_points(new)
        if (fitted := known[key]) is None or not len(fitted[1]):
            return np.nan, 0.0
        points, own = fitted
        values, sizes = np.transpose(
            [joint.at({**point_of(points, i), **new}, moved) for i in range(len(own))]
        )
        ratios = values - own
        # The ratio is the same at every θ only if the fit is the posterior.
        is_constant = np.ptp(ratios) <= 1e-8 + 1e-13 * sizes.max()
        return (float(np.median(ratios)), float(sizes.max())) if is_constant else (np.nan, 0.0)

    return joint.over(names, at)


def _possible_value(joint: Density, chain: Chain, rng: np.random.Generator) -> Point:
    """A value of the new data that the model allows, as the claim's draws need not be."""
    inner = joint.inner_points(24, rng)
    draws = own_draws(chain, joint.variables, 8, rng)
    rest = joint.scatter(1, rng) if not count_of(inner) else inner
    for source in (draws, inner):
        for i in range(count_of(source)):
            new = {name: source[name][i] for name in chain.factors}
            if np.isfinite(joint.at({**point_of(rest, 0), **new}, None)[0]):
                return new
    raise ValueError(f"the model has no density at any value of {', '.join(chain.factors)} that was tried")
