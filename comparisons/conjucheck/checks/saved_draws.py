"""Judging the draws that another sampler saved for a problem."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from conjucheck.catalogue.problems import Problem
from conjucheck.checks.draws import check_draws
from conjucheck.claims import as_chain
from conjucheck.files.matching import read_draws
from conjucheck.results.result import Result, Verdict, conclude, reason_of
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array, whole_number

# CmdStan writes 6 significant digits by default, or 8 in newer versions.
_SHORT_DIGITS = (6, 7, 8, 9)


def check_files(
    problem: Problem,
    paths: Sequence[Path],
    renames: Mapping[str, str],
    *,
    warm_up: int,
    alpha: float,
    tolerance: float,
) -> Result:
    if (wrong := wrong_claim(problem)) is not None:
        return replace(wrong, name=problem.name, details={**wrong.details, "notes": ()})
    exact = problem.exact()
    shapes = {name: factor.shape for name, factor in as_chain(exact).factors.items()}
    saved = read_draws(
        paths, shapes, getattr(exact, "labels", {}), renames, whole_number("--warmup", warm_up)
    )
    result = check_draws(saved, exact, alpha, tolerance)
    digits = _digits(saved.variables) if result.verdict == Verdict.FAIL else None
    if digits and _rounding_explains(saved.variables, digits, exact, alpha):
        result = conclude(
            Verdict.INCONCLUSIVE,
            f"the draws have {digits} significant digits, and exact draws rounded so fail too. "
            "Save them with all their digits (in CmdStan, sig_figs=18).",
            details=result.details,
        )
    details = {
        **result.details,
        "files": [str(path) for path in paths],
        "means": {name: _mean(values) for name, values in saved.variables.items()},
        "notes": saved.notes,
    }
    return replace(result, name=problem.name, details=details)


def wrong_claim(problem: Problem) -> Result | None:
    """A fail, if the problem's answer is a user's claim that Bayes' rule refutes."""
    if problem._claim is None:
        return None
    from conjucheck.verification import verify

    verified = verify(problem.model(), problem.exact())
    reason = f"the claim itself is not the model's posterior: {reason_of(verified)}"
    return replace(verified, message=f"fail: {reason}") if verified.verdict == Verdict.FAIL else None


def _mean(values: Array) -> Array:
    with np.errstate(all="ignore"):
        return values.mean(axis=(0, 1))


def _last_place(values: Array, digits: int) -> Array:
    return 10.0 ** (np.floor(np.log10(np.maximum(np.abs(values), 1e-290))) - digits + 1)


def _rounded(values: Array, digits: int) -> Array:
    step = _last_place(values, digits)
    return np.round(values / step) * step


def _digits(draws: Mapping[str, Array]) -> int | None:
    """The number of significant digits that the draws were written with, if it is small."""
    if not all(np.isfinite(values).all() for values in draws.values()):
        return None
    for digits in _SHORT_DIGITS:
        if all(np.allclose(_rounded(x, digits), x, rtol=1e-14, atol=0) for x in draws.values()):
            return digits
    return None


def _rounding_explains(draws: Mapping[str, Array], digits: int, exact: Solution, alpha: float) -> bool:
    """Whether exact draws, rounded alike, have about the same means and fail as well."""
    chains, length = next(iter(draws.values())).shape[:2]
    rounded = {
        name: _rounded(values, digits).reshape(draws[name].shape)
        for name, values in as_chain(exact).sample(chains * length, np.random.default_rng(0)).items()
    }
    for name, values in rounded.items():
        slack = values.std(axis=(0, 1)) + _last_place(_mean(values), digits)
        if np.any(np.abs(_mean(draws[name]) - _mean(values)) > slack):
            return False
    return check_draws(rounded, exact, alpha).verdict == Verdict.FAIL
