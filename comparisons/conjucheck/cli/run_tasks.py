"""The checks that `conjucheck run` makes, by name."""

import warnings
import zlib
from dataclasses import dataclass, replace

from conjucheck import catalogue
from conjucheck.results.result import Result, Verdict, conclude, reason_of, worst


@dataclass(frozen=True)
class Settings:
    seed: int
    sampler: str
    tolerance: float
    alpha: float
    """The share of one problem."""


def check(name: str, settings: Settings) -> Result:
    """Never raises: a check that breaks is inconclusive, and says why."""
    # PyMC 5 warns of the speed of its C backend, which these checks do not use.
    warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
    try:
        return replace(
            _problem(name, settings) if name in catalogue.PROBLEMS else _equivalence(name), name=name
        )
    except Exception as error:
        return broken(name, f"{type(error).__name__}: {error}".splitlines()[0])


def broken(name: str, cause: str) -> Result:
    return conclude(
        Verdict.INCONCLUSIVE, f"could not be checked: {cause}", name=name, details={"error": cause}
    )


def _problem(name: str, settings: Settings) -> Result:
    from conjucheck.checks.comparison import compare_inputs

    problem = catalogue.problem(name)
    family, inputs = catalogue.family(problem.family), problem.inputs
    # A problem's draws do not depend on which others run beside it.
    seed = settings.seed * 2**32 + zlib.crc32(name.encode())
    sampled = compare_inputs(family, inputs, seed, settings.sampler, settings.tolerance, settings.alpha)
    result = with_verification(sampled, family.twin(**inputs), family.closed_form(**inputs))
    return replace(result, details={"about": problem.about, "source": problem.source, **result.details})


def with_verification(sampled: Result, model: object, exact: object) -> Result:
    """The NUTS verdict, beside that of Bayes' rule on the twin as written."""
    from conjucheck.verification import verify

    verified = replace(verify(model, exact), name="verify")
    if verified.verdict == Verdict.PASS:
        verified = replace(verified, _panels=tuple)  # its plot would show rounding error and nothing else
    verdict = worst([sampled.verdict, verified.verdict])
    if verdict == Verdict.PASS:
        reason = f"verified; {reason_of(sampled)}"
    else:
        repeated = reason_of(verified) in sampled.message
        reason = f"NUTS says {sampled.message}" + ("" if repeated else f" Verify says {verified.message}")
    details = {**sampled.details, "nuts": sampled.verdict, "verify": verified.verdict}
    return conclude(verdict, reason, name=sampled.name, details=details, parts=(*sampled.parts, verified))


def _equivalence(name: str) -> Result:
    from conjucheck.penalties import equivalence

    return equivalence(name)
