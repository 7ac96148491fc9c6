"""NUTS on the twin against the closed form: the posterior, and the predictive."""

from dataclasses import replace
from typing import Any

from threadpoolctl import threadpool_limits

from conjucheck import catalogue
from conjucheck.catalogue.problems import Problem, with_inputs
from conjucheck.checks.comparison.blame import assign_blame
from conjucheck.checks.comparison.rounds import Rounds
from conjucheck.checks.draws import check_settings
from conjucheck.checks.runner import chosen_seed
from conjucheck.judge.sequential import settle
from conjucheck.nuts.sampler import SAMPLERS
from conjucheck.results.result import Result
from conjucheck_arguments import choice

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
    return compare_problem(
        with_inputs(entry, entry.bind(*data, **inputs)), seed, sampler, tolerance, false_alarms
    )


def compare_problem(
    problem: Problem, seed: int | None, sampler: str, tolerance: float, alpha: float
) -> Result:
    check_settings(alpha, tolerance)
    choice("sampler", sampler, SAMPLERS)
    seed = chosen_seed(seed)
    # NUTS already has a thread a chain, and one BLAS thread keeps results the same however work is shared.
    with threadpool_limits(1):
        exact, target = problem.exact(), problem.target()
        rounds = Rounds(
            exact, target, problem._new_inputs(), seed, sampler, tolerance, problem._target_accept
        )
        # Many entries mean many probes, each with a smaller share of alpha.
        first = _FIRST_DRAWS * (2 if target.dim > 50 else 1)
        cap = min(_MAX_DRAWS, _MAX_NUMBERS // target.dim)
        result = settle(rounds.attempt, alpha=alpha, draws=first, max_draws=max(first, cap))
        result = assign_blame(result, exact, target)
    facts = {
        "family": problem.family,
        "seed": seed,
        "sampler": sampler,
        "alpha": alpha,
        "tolerance": tolerance,
    }
    answer = {
        "model": f"{problem._statement()}\n{exact.formula}",
        "parameters": exact.parameters,
        "log_evidence": exact.log_evidence,
    }
    return replace(result, name=problem.name, details={**facts, **answer, **result.details})
