"""One verdict on a sampler, over many problems."""

import traceback
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np

from conjucheck.catalogue.problems import Problem
from conjucheck.catalogue.selection import Selection, select
from conjucheck.checks.draws import check_draws, check_settings
from conjucheck.checks.runner import broken, completed, seed_for
from conjucheck.checks.users_sampler import (
    PYTENSOR_LOCK,
    Sampler,
    checked_positions,
    prepared,
    require_sampler,
)
from conjucheck.judge.autocorrelation import MIN_DRAWS
from conjucheck.judge.sequential import settle
from conjucheck.results.result import Result, Verdict, combine, conclude, reason_of
from conjucheck_arguments import whole_number

_FIRST_DRAWS = 2_000


def check_sampler(
    sampler: Sampler,
    problems: Selection = None,
    seed: int = 0,
    *,
    tags: str | Iterable[str] | None = None,
    alpha: float = 1e-3,
    tolerance: float = 0.1,
    max_draws: int = 100_000,
    executor: Executor | None = None,
) -> Result:
    """Does this sampler draw from the right posterior? The Result has a part for each problem.

    `sampler(target, draws, seed)` returns an array (chain, draws, target.dim), without warm-up.
    `target.logp(x)`, `target.grad(x)` and `target.initial_point` are in unconstrained space, and
    `target.model` is the PyMC model. The sampler is called again for more draws until the verdict is
    settled, up to `max_draws` a chain. A right sampler fails with chance at most `alpha` in all.

    `problems` holds Problems, models, names or tags ("easy", "hard"); `tags` keeps those that have one.
    With an `executor` the problems run side by side, with the same results.
    """
    require_sampler(sampler)
    check_settings(alpha, tolerance)
    seed, max_draws = whole_number("seed", seed), whole_number("max_draws", max_draws, MIN_DRAWS)
    chosen = select(problems, tags)
    for problem in chosen:
        # A model with no Target or no exact answer is refused before anything is sampled.
        problem.target()
        problem.exact()
    settings = (seed, alpha / len(chosen), tolerance, max_draws)
    tasks = {problem: partial(_check, sampler, problem, *settings) for problem in chosen}
    found = {}
    for problem, outcome in completed(tasks, executor):
        try:
            found[problem] = outcome()
        except Exception as error:
            if executor is None:
                raise
            cause = f"the executor could not run it: {type(error).__name__} ({error})."
            found[problem] = broken(problem.name, cause)
    parts = [found[problem] for problem in chosen]
    details = {"seed": seed, "alpha": alpha, "tolerance": tolerance}
    return combine(parts, _summary(parts, tolerance), details=details)


def _check(
    sampler: Sampler, problem: Problem, seed: int, alpha: float, tolerance: float, max_draws: int
) -> Result:
    with PYTENSOR_LOCK:
        if doubt := problem._doubt():
            return conclude(Verdict.INCONCLUSIVE, doubt, name=problem.name)
        exact, target = problem.exact(), prepared(problem)

    def attempt(draws: int, alpha: float, number: int) -> Result:
        own_seed = seed_for(seed, problem.name, number)
        try:
            returned = sampler(target, draws, own_seed)
        except (Exception, SystemExit) as error:
            reason = (
                f"the sampler raised {type(error).__name__} ({error}) on {draws:,} draws, seed {own_seed}."
            )
            return conclude(Verdict.FAIL, reason, details={"traceback": traceback.format_exc()})
        try:
            positions = checked_positions(returned, draws, target.dim)
        except ValueError as error:
            return conclude(Verdict.FAIL, f"{error}.")
        with PYTENSOR_LOCK, np.errstate(all="ignore"):
            values = target.constrain(positions)
        return check_draws(values, exact, alpha, tolerance, seed=own_seed)

    return replace(settle(attempt, alpha=alpha, draws=_FIRST_DRAWS, max_draws=max_draws), name=problem.name)


def _summary(parts: list[Result], tolerance: float) -> str:
    open_parts = sorted((part for part in parts if not part), key=lambda part: part.verdict != Verdict.FAIL)
    if not open_parts:
        names = ", ".join(part.name for part in parts)
        return f"the draws match the exact posterior within tolerance {tolerance:g} on {names}."
    if len(parts) == 1:
        return f"on {parts[0].name}, {reason_of(parts[0])}"
    lines = [f"  {part.name}: {part.message}" for part in open_parts]
    return "\n".join([f"{len(open_parts)} of {len(parts)} problems did not pass.", *lines])
