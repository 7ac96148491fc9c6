"""The proof of a fit: its closed form against the PyMC twin, on the user's own data."""

from dataclasses import replace

from conjucheck.checks.comparison.compare import compare
from conjucheck.own_data.fit import Fit
from conjucheck.results.result import Result, conclude, reason_of, worst
from conjucheck.verification import verify


def check(fit: Fit, *, sample: bool, seed: int | None) -> Result:
    """Bayes' rule at many points and, with `sample`, NUTS."""
    parts = [replace(verify(fit.family.twin(**fit.inputs), fit.solution), name="verify")]
    if sample:
        parts.append(replace(compare(fit.family.name, **fit.inputs, seed=seed), name="NUTS"))
    verdict = worst(part.verdict for part in parts)
    reason = "; ".join(f"{part.name}: {reason_of(part)}" for part in parts if part.verdict == verdict)
    return conclude(verdict, reason, name=fit.family.name, parts=parts)
