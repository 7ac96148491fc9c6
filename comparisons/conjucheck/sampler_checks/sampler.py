"""One verdict on a sampler, over many problems.

Alpha is divided evenly among the problems. On each, the sampler is called for more and more draws until they
pass or fail.
"""

import math
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from conjucheck.catalogue import Selection, select
from conjucheck.results.finding import Finding
from conjucheck.results.result import Result, Verdict, combine, conclude, reason_of
from conjucheck.sampler_checks.draws import check_draws, check_settings
from conjucheck.sampler_checks.judge.errors import MIN_DRAWS
from conjucheck.sampler_checks.judge.verdict import settle
from conjucheck.sampler_checks.judge.wording import failure
from conjucheck.sampler_checks.runner import broken, completed, seed_for
from conjucheck.sampler_checks.users_sampler import (
    Sampler,
    checked_draws,
    ready,
    require_sampler,
    side_by_side,
)
from conjucheck.sampling import PYTENSOR_LOCK
from conjucheck.user_code import Raised, call
from conjucheck_arguments import whole_number

if TYPE_CHECKING:
    from conjucheck.sampling.target import Target

_FIRST_DRAWS = 2_000
_LEAST_GROWTH = 1.1
"""A sampler whose draws grow by less than this from round to round ignores the number asked for."""
_RUNS = 8
"""Enough to differ by whatever dependence each of them hides."""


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
    approximate: bool = False,
) -> Result:
    """Does this sampler draw from the right posterior? The Result has a part for each problem.

    `sampler(target, draws, seed)` returns an array (chain, draws, target.dim), without warm-up.
    `target.logp(x)`, `target.grad(x)` and `target.initial_point` are in unconstrained space, and
    `target.model` is the PyMC model. The sampler is called again for more draws until the verdict is
    settled, up to `max_draws` a chain. It is also called again to confirm a marginal fail, or one that a few
    runs cannot prove. A right sampler fails with chance at most `alpha` in all.

    It may instead return `(draws, log_weights)`, with shapes (run, n, dim) and (run, n) for any n, or as
    two lists of independent runs of unequal length. With `approximate=True` an error fails only if it is
    shown to be beyond `tolerance`.

    `details["evaluations"]` counts the positions at which the sampler evaluated the Target, and is None if
    it sent the Target to other processes. Each part also has `ess_per_evaluation`, the least effective
    sample size of the last call over that call's evaluations. It is None unless they can account for the
    draws, with one or more for each new draw.

    `problems` holds Problems, models, names or tags ("easy", "hard"); `tags` keeps those that have one.
    With an `executor` the problems run side by side, with the same results.
    """
    require_sampler(sampler)
    check_settings(alpha, tolerance, approximate=approximate)
    seed, max_draws = whole_number("seed", seed), whole_number("max_draws", max_draws, MIN_DRAWS)
    chosen = select(problems, tags)
    targets = {problem: problem.target() for problem in chosen}
    for problem, target in targets.items():
        # A model with no exact answer is refused before anything is sampled. A family always has one.
        if not problem.family:
            target.exact()
    plan = _SamplerPlan(sampler, seed, alpha / len(chosen), tolerance, max_draws, approximate)
    tasks = {problem: partial(_check, plan, target) for problem, target in targets.items()}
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
    counts = [part.details.get("evaluations", 0) for part in parts]
    details = {
        "seed": seed,
        "alpha": alpha,
        "tolerance": tolerance,
        "evaluations": None if None in counts else sum(counts),
    }
    return combine(parts, _summary(parts, tolerance), details=details)


@dataclass(frozen=True)
class _SamplerPlan:
    sampler: Sampler
    seed: int
    alpha: float
    tolerance: float
    max_draws: int
    approximate: bool


def _check(plan: _SamplerPlan, target: "Target") -> Result:
    with PYTENSOR_LOCK:
        if doubt := target._doubt():
            return conclude(Verdict.INCONCLUSIVE, doubt, name=target.name)
        ready(target).exact()
    attempt = partial(_attempt, plan, target, [])
    result = settle(attempt, alpha=plan.alpha, draws=_FIRST_DRAWS, max_draws=plan.max_draws)
    details = {"ess_per_evaluation": None, **result.details, "evaluations": target._counted()}
    return replace(result, name=target.name, details=details)


def _attempt(
    plan: _SamplerPlan, target: "Target", sizes: list[int], draws: int, alpha: float, number: int
) -> Result:
    """One round. `sizes` holds how many draws the earlier rounds gave."""
    seed = seed_for(plan.seed, target.name, number)
    result, size = _judged(plan, target, draws, alpha, [seed])
    if result.details.get("doubt") == "hidden_dependence":
        # Fresh calls are independent runs, whatever each of them hides.
        calls = max(math.ceil(_RUNS / result.details["chains"]), 2)
        result, _ = _judged(plan, target, draws, alpha, [seed_for(seed, call) for call in range(calls)])
    sizes.append(size)
    return _in_draws_asked(result, draws, sizes)


def _judged(
    plan: _SamplerPlan, target: "Target", draws: int, alpha: float, seeds: list[int]
) -> tuple[Result, int]:
    """The verdict on the chains of one call for each seed, and the length of the longest."""
    before, outputs = target.evaluations, []
    for seed in seeds:
        try:
            returned = call("the sampler", plan.sampler, target, draws, seed)
            outputs.append(checked_draws(returned, draws, target.dim))
        except Raised as error:
            text = f"{error} on {draws:,} draws, seed {seed}"
            return failure(Finding("", "output", text), error.details), 0
        except ValueError as error:
            return failure(Finding("", "output", str(error)), {}), 0
    positions, log_weights = side_by_side(outputs)
    with PYTENSOR_LOCK, np.errstate(all="ignore"):
        values = target.constrain(positions)
    result = check_draws(
        values,
        target.exact(),
        alpha,
        plan.tolerance,
        seed=seeds[0],
        log_weights=log_weights,
        approximate=plan.approximate,
    )
    spent = (target._counted() or 0) - before
    # With fewer evaluations than new draws, the work was done elsewhere, as on `target.model`.
    moves = int(np.diff(positions, axis=1).any(axis=2).sum())
    if "min_ess" in result.details and spent >= max(moves, 1):
        efficiency = result.details["min_ess"] / spent
        result = replace(result, details={**result.details, "ess_per_evaluation": efficiency})
    return result, positions.shape[1]


def _in_draws_asked(result: Result, asked: int, sizes: list[int]) -> Result:
    """A sampler may give more or fewer draws than were `asked` for, or take no notice of that number."""
    needed = result.details.get("draws_needed")
    if result.verdict != Verdict.INCONCLUSIVE or needed is None:
        return result
    if len(sizes) > 1 and sizes[-1] < _LEAST_GROWTH * sizes[-2]:
        message = f"{result.message} Asked for more draws, the sampler gave about as many as before."
        return replace(result, message=message, details={**result.details, "draws_needed": None})
    return replace(result, details={**result.details, "draws_needed": math.ceil(needed * asked / sizes[-1])})


def _summary(parts: list[Result], tolerance: float) -> str:
    open_parts = sorted((part for part in parts if not part), key=lambda part: part.verdict != Verdict.FAIL)
    if not open_parts:
        names = ", ".join(part.name for part in parts)
        rates = {part.name: part.details["ess_per_evaluation"] for part in parts}
        listed = ", ".join(f"{rate:.2g} on {name}" for name, rate in rates.items() if rate)
        cost = f" Effective draws per evaluation: {listed}." if listed else ""
        return f"the draws match the exact posterior within tolerance {tolerance:g} on {names}.{cost}"
    if len(parts) == 1:
        return f"on {parts[0].name}, {reason_of(parts[0])}"
    lines = [f"  {part.name}: {part.message}" for part in open_parts]
    return "\n".join([f"{len(open_parts)} of {len(parts)} problems did not pass.", *lines])
