"""Judging the draws that another sampler saved for a problem."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from conjucheck.catalogue.problems import Problem
from conjucheck.claims import as_net
from conjucheck.readers.matching import read_draws
from conjucheck.readers.weights import LOG_WEIGHT
from conjucheck.results.result import Result, Verdict, conclude
from conjucheck.sampler_checks.draws import check_draws, names_in_model
from conjucheck.sampler_checks.judge.doubts import SAY_INDEPENDENT
from conjucheck.sampler_checks.judge.weights import Weights, normalised
from conjucheck_arguments import Array, whole_number


def check_files(
    problem: Problem,
    paths: Sequence[Path],
    renames: Mapping[str, str],
    *,
    warm_up: int,
    alpha: float,
    tolerance: float,
    approximate: bool = False,
    independent: bool = False,
) -> Result:
    if doubt := problem._doubt():
        return conclude(Verdict.INCONCLUSIVE, doubt, name=problem.name, details={"notes": ()})
    exact = problem.exact()
    shapes = {name: factor.shape for name, factor in as_net(exact).conditionals.items()}
    labels, others = names_in_model(problem, exact)
    saved = read_draws(paths, shapes, labels, renames, whole_number("--warmup", warm_up), others)
    result = check_draws(saved, exact, alpha, tolerance, approximate=approximate, independent=independent)
    weights = normalised(saved.variables[LOG_WEIGHT]) if LOG_WEIGHT in saved.variables else None
    details = {
        **result.details,
        "files": [str(path) for path in paths],
        "means": {name: _mean(saved.variables[name], weights) for name in shapes},
        "notes": saved.notes,
    }
    message = result.message.replace(SAY_INDEPENDENT, "--independent")
    return replace(result, name=problem.name, message=message, details=details)


def _mean(values: Array, weights: Weights | None) -> Array:
    with np.errstate(all="ignore"):
        return np.tensordot(weights.shares, weights.filled(values)) if weights else values.mean(axis=(0, 1))
