"""NUTS on the twin against the closed form: the posterior, and the predictive."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from conjucheck import catalogue
from conjucheck.catalogue.records import Family, Inputs
from conjucheck.catalogue.signatures import data_arguments
from conjucheck.checks.comparison.blame import assign_blame
from conjucheck.checks.comparison.trial import Trial
from conjucheck.checks.draws import check_settings
from conjucheck.judge.sequential import settle
from conjucheck.nuts.sampler import SAMPLERS
from conjucheck.nuts.target import Target
from conjucheck.results.result import Result
from conjucheck_analytic.numerics.text import numbers
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import choice, whole_number

_FIRST_DRAWS = 10_000
_MAX_DRAWS = 200_000
_MAX_NUMBERS = 10_000_000
"""Draws times dimensions in one chain, which bounds the memory."""


def compare(
    family: str,
    /,
    *data: Any,
    seed: int | None = None,
    sampler: str = "nutpie",
    tolerance: float = 0.05,
    false_alarms: float = 1e-3,
    **inputs: Any,
) -> Result:
    """Sample the family's twin with NUTS, and judge the draws against its closed form.

    `data` and `inputs` are the family's own arguments. Sampling goes on until the verdict is settled or
    a cap is reached. `false_alarms` is the `alpha` of `check_draws`; here that name is the Dirichlet's.
    """
    entry = catalogue.family(family)
    return compare_inputs(entry, entry.bind(*data, **inputs), seed, sampler, tolerance, false_alarms)


def compare_inputs(
    family: Family, inputs: Inputs, seed: int | None, sampler: str, tolerance: float, alpha: float
) -> Result:
    check_settings(alpha, tolerance)
    choice("sampler", sampler, SAMPLERS)
    seed = int(np.random.default_rng().integers(2**32)) if seed is None else whole_number("seed", seed)
    # NUTS already has a thread a chain, and one BLAS thread keeps results the same however work is shared.
    with threadpool_limits(1):
        exact, target = family.closed_form(**inputs), Target(family.twin(**inputs))
        trial = Trial(
            exact, target, family.new_inputs(inputs), seed, sampler, tolerance, family.target_accept
        )
        # Many entries mean many probes, each with a smaller share of alpha.
        first = _FIRST_DRAWS * (2 if target.dim > 50 else 1)
        cap = min(_MAX_DRAWS, _MAX_NUMBERS // target.dim)
        result = settle(trial.attempt, alpha=alpha, draws=first, max_draws=max(first, cap))
        result = assign_blame(result, exact, target)
    facts = {"family": family.name, "seed": seed, "sampler": sampler, "alpha": alpha, "tolerance": tolerance}
    answer = {
        "model": _model_text(family, inputs, exact),
        "parameters": exact.parameters,
        "log_evidence": exact.log_evidence,
    }
    return replace(result, name=family.name, details={**facts, **answer, **result.details})


def _model_text(family: Family, inputs: Inputs, exact: Solution) -> str:
    """The `~` lines of the closed form's docstring, the values in them, and the posterior."""
    paragraphs = (inspect.getdoc(family.closed_form) or "").split("\n\n")
    given = ", ".join(
        f"{name}={numbers(value)}"
        for name, value in inputs.items()
        if name not in data_arguments(family) and np.asarray(value).dtype.kind in "iufU"
    )
    return "\n\n".join([*paragraphs[1:2], f"With {given}, the posterior is\n{exact.formula}"])
