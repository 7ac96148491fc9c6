"""What `conjucheck run` does with one problem. PyMC is imported by the process that does it."""

import sys
import warnings
from contextlib import redirect_stdout
from copy import copy
from dataclasses import replace
from functools import cache
from typing import Any

from conjucheck.catalogue.problems import TOLERANCE, Problem
from conjucheck.results.result import Result, combine, reason_of

_HARDEST_DRAWS = 20_000


def check_problem(problem: Problem, seed: int, sampler: str, tolerance: float | None, alpha: float) -> Result:
    from conjucheck.sampler_checks.comparison import compare_problem

    # PyMC 5 warns of the speed of its C backend, which these checks do not use.
    warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
    check = _known_to_fail if "hardest" in problem.tags else compare_problem
    with redirect_stdout(sys.stderr):  # a user's claim may print
        result = check(problem, seed, sampler, tolerance, alpha)
    return replace(
        result, details={"about": problem.about, "source": problem.source, **result.details}, draws=None
    )


def _known_to_fail(
    problem: Problem, seed: int, sampler: str, tolerance: float | None, alpha: float
) -> Result:
    """The verdict is that of Bayes' rule alone. What NUTS does with its defaults is reported beside it."""
    from conjucheck.sampler_checks.comparison import facts, verification
    from conjucheck.sampler_checks.sampler import SamplerPlan, check_on_target
    from conjucheck.sampling.posterior import sample_posterior

    def nuts(target: Any, draws: int, seed: int) -> Any:
        return sample_posterior(target, draws=draws, seed=seed, sampler=sampler).positions

    # A family's problem builds both sides afresh whenever it is asked.
    problem = copy(problem)
    vars(problem).update(exact=cache(problem.exact), model=cache(problem.model))
    exact, tolerance = problem.exact(), tolerance or TOLERANCE
    verified = verification(problem.model(), exact)
    plan = SamplerPlan(nuts, seed, alpha, tolerance, _HARDEST_DRAWS, shows_progress=False)
    sampled = check_on_target(plan, problem.target())
    verdict = "verified." if verified else reason_of(verified)
    reason = f"{verdict} NUTS is known to get this problem wrong, and its outcome is {sampled.message}"
    details = {
        **facts(problem, exact, seed=seed, sampler=sampler, alpha=alpha, tolerance=tolerance),
        "nuts": sampled.verdict,
        "verify": verified.verdict,
        "known_outcome": True,
    }
    parts = (replace(sampled, name="posterior"), verified)
    return replace(combine([verified], reason, details=details), parts=parts)
