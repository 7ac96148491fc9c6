"""Is a claim the posterior of a model?"""

from dataclasses import replace
from typing import Any

import numpy as np

from conjucheck.bayes_identity.statement import Names, Statement, matched_net, names_in, restated
from conjucheck.bayes_identity.verdicts import Verification, verification_of
from conjucheck.factor_graph.joint import density_of
from conjucheck.results.result import Result
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import whole_number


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
    message = f"{result.message}. The log evidence is {constant:.10g}"
    return replace(result, message=message, details={**result.details, "log_evidence": constant})


def generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(whole_number("seed", seed))


def posterior_verification(model: Any, claim: Any, seed: int) -> Verification:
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
    return replace(checked, log_evidence=evidence)
