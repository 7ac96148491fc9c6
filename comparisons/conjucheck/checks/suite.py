"""What `conjucheck run` does with one problem: NUTS, and Bayes' rule on the model as written."""

import warnings
from dataclasses import replace

from conjucheck.catalogue.problems import Problem
from conjucheck.results.result import Result, Verdict, combine, reason_of


def check_problem(problem: Problem, seed: int, sampler: str, tolerance: float, alpha: float) -> Result:
    from conjucheck.checks.comparison.compare import compare_problem
    from conjucheck.verification import verify

    # PyMC 5 warns of the speed of its C backend, which these checks do not use.
    warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
    sampled = compare_problem(problem, seed, sampler, tolerance, alpha)
    verified = replace(verify(problem.model(), problem.exact()), name="verify")
    if verified.verdict == Verdict.PASS:
        verified = replace(verified, _panels=tuple)  # its plot would show rounding error and nothing else
    if sampled and verified:
        reason = f"verified; {reason_of(sampled)}"
    else:
        repeated = reason_of(verified) in sampled.message
        reason = f"NUTS says {sampled.message}" + ("" if repeated else f" Verify says {verified.message}")
    facts = {"about": problem.about, "source": problem.source}
    details = {**facts, **sampled.details, "nuts": sampled.verdict, "verify": verified.verdict}
    return replace(combine([sampled, verified], reason, details=details), parts=(*sampled.parts, verified))
