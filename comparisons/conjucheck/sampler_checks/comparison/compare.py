"""A model against its exact answer: NUTS on the posterior and the predictive, and Bayes' rule."""

from dataclasses import replace
from typing import Any

from threadpoolctl import threadpool_limits

from conjucheck import catalogue
from conjucheck.bayes_identity.verification import verify
from conjucheck.catalogue.problems import TOLERANCE, Problem, own_problem, with_inputs
from conjucheck.results.result import Result, Verdict
from conjucheck.sampler_checks.comparison.blame import excused, joined
from conjucheck.sampler_checks.comparison.rounds import Rounds
from conjucheck.sampler_checks.draws import check_settings
from conjucheck.sampler_checks.judge.sequential import settle
from conjucheck.sampler_checks.runner import chosen_seed
from conjucheck.sampling.posterior import SAMPLERS
from conjucheck_arguments import choice


def compare(
    family: Any,
    /,
    *data: Any,
    seed: int | None = None,
    sampler: str = "nutpie",
    tolerance: float = 0.05,
    false_alarms: float = 1e-3,
    **inputs: Any,
) -> Result:
    """Sample a model with NUTS, judge the draws against its exact answer, and `verify` that answer.

    `family` is a family's name, with its own arguments as `data` and `inputs`; or a `pm.Model`, whose answer
    is derived; or a Problem. Sampling goes on until the verdict is settled or a cap is reached.
    `false_alarms` is the `alpha` of `check_draws`; here that name is the Dirichlet's.
    """
    if isinstance(family, str):
        entry = catalogue.family(family)
        problem: Problem = with_inputs(entry, entry.bind(*data, **inputs))
    else:
        problem = own_problem(family, data, inputs)
    result = compare_problem(problem, seed, sampler, tolerance, false_alarms)
    return replace(result, parts=result.parts[:-1])


def compare_problem(
    problem: Problem, seed: int | None, sampler: str, tolerance: float | None, alpha: float
) -> Result:
    """The parts are the posterior, the predictive if there is one, and last the verification.

    With no `tolerance`, it is the one that the model's sampler reaches in a minute or so.
    """
    check_settings(alpha, TOLERANCE if tolerance is None else tolerance)
    choice("sampler", sampler, SAMPLERS)
    seed = chosen_seed(seed)
    # NUTS already has a thread a chain, and one BLAS thread keeps results the same however work is shared.
    with threadpool_limits(1):
        rounds = Rounds(problem, seed, sampler, tolerance, alpha)
        tolerance = rounds.tolerance
        # Chains start at exact draws, so they could never show a mode that the exact answer lacks.
        verified = verification(rounds.model, rounds.exact)
        sampled = settle(rounds.attempt, alpha=alpha, draws=rounds.first_draws, max_draws=rounds.max_draws)
        if verified.verdict != Verdict.FAIL:
            sampled = excused(sampled, rounds.rounded)
    details = {
        **facts(problem, rounds.exact, seed=seed, sampler=sampler, alpha=alpha, tolerance=tolerance),
        **sampled.details,
        "nuts": sampled.verdict,
        "verify": verified.verdict,
    }
    parts = (*sampled.parts, verified)
    return replace(
        joined(sampled, verified), name=problem.name, details=details, parts=parts, draws=rounds.draws
    )


def verification(model: Any, exact: Any) -> Result:
    verified = replace(verify(model, exact), name="verify")
    # The plot of a pass would show rounding error and nothing else.
    return replace(verified, _panels=tuple) if verified else verified


def facts(problem: Problem, exact: Any, **settings: Any) -> dict[str, Any]:
    """What a stored result says of the problem. A claim has no formula, parameters or evidence to give."""
    return {
        "family": problem.family,
        **settings,
        "model": f"{problem._statement()}\n{getattr(exact, 'formula', 'as claimed')}",
        "parameters": getattr(exact, "parameters", {}),
        "log_evidence": getattr(exact, "log_evidence", None),
    }
