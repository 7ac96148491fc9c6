"""One verdict on a sampler, over many problems.

Alpha is divided evenly among the problems. On each, the sampler is called for more and more draws until they
pass or fail.
"""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from conjucheck.catalogue import Selection, select
from conjucheck.catalogue.problems import Problem
from conjucheck.results.finding import Finding
from conjucheck.results.result import Result, Verdict, combine, conclude, reason_of, reworded
from conjucheck.sampler_checks.draws import check_draws, check_settings
from conjucheck.sampler_checks.judge.errors import MIN_DRAWS
from conjucheck.sampler_checks.judge.verdict import settle
from conjucheck.sampler_checks.judge.weights import normalised
from conjucheck.sampler_checks.judge.wording import failure
from conjucheck.sampler_checks.runner import broken, completed, seed_for
from conjucheck.sampling import PYTENSOR_LOCK
from conjucheck.user_code import Raised, call
from conjucheck_arguments import Array, whole_number

if TYPE_CHECKING:
    from conjucheck.sampling.target import Target

Sampler = Callable[[Any, int, int], ArrayLike | tuple[Any, Any]]

_FIRST_DRAWS = 2_000
_LEAST_GROWTH = 1.1
"""A sampler whose draws grow by less than this from round to round ignores the number asked for."""
_RUNS = 8
"""Enough to differ by whatever dependence each of them hides."""
_SMALLER_STEPS = 0.9
"""Steps along a chain are under this share of the distance between chains, unless it forgets at once."""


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
        _ready(target).exact()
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
            outputs.append(_checked_draws(returned, draws, target.dim))
        except Raised as error:
            text = f"{error} on {draws:,} draws, seed {seed}"
            return failure(Finding("", "output", text), error.details), 0
        except ValueError as error:
            return failure(Finding("", "output", str(error)), {}), 0
    positions, log_weights = _side_by_side(outputs)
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
        reason = f"{reason_of(result)} Asked for more draws, the sampler gave about as many as before."
        return reworded(result, reason, draws_needed=None)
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


def prepared(problem: Problem) -> Any:
    """The problem's Target, ready for use; or else its model."""
    from conjucheck.factor_graph.model import NoTarget

    try:
        return _ready(problem.target())
    except NoTarget:
        return problem.model()


def _ready(target: Any) -> Any:
    """With its graphs built before any thread needs them, and no evaluations counted."""
    target.logp(target.initial_point)
    target.constrain(target.initial_point[None])
    target._start_counting()
    return target


def require_sampler(sampler: object) -> None:
    if not callable(sampler):
        raise ValueError(f"sampler must be a function of (target, draws, seed), not {type(sampler).__name__}")


def _checked_draws(returned: Any, draws: int, dim: int) -> tuple[Array, Array | None]:
    """Positions (chain, draw, dim), and their log weights if the sampler gave any."""
    if not _is_weighted(returned):
        return checked_positions(returned, draws, dim), None
    wanted = f"weighted draws must be (draws, log_weights), with shapes (run, n, {dim}) and (run, n)"
    try:
        runs = [[np.asarray(run, dtype=float) for run in part] for part in _by_run(*returned)]
    except (TypeError, ValueError):
        raise ValueError(f"{wanted}, but the sampler returned no arrays of real numbers") from None
    if len(runs[0]) != len(runs[1]) or not runs[0]:
        raise ValueError(f"{wanted}, but there are {len(runs[0]):,} runs and {len(runs[1]):,} of weights")
    for i, (run, own) in enumerate(zip(*runs, strict=True)):
        if own.ndim != 1 or run.shape != (len(own), dim):
            raise ValueError(f"{wanted}, but run {i} has shapes {run.shape} and {own.shape}")
    positions, log_weights = _padded(runs[0], 0), _padded(runs[1], -np.inf)
    positions[normalised(log_weights).shares == 0] = 0
    return _finite(positions), log_weights


def _side_by_side(outputs: list[tuple[Array, Array | None]]) -> tuple[Array, Array | None]:
    """What `_checked_draws` gave for several calls, as the chains of one."""
    if len(outputs) == 1:
        return outputs[0]
    # Weights that are all equal are judged as none.
    weights = [np.zeros(positions.shape[:2]) if logs is None else logs for positions, logs in outputs]
    runs = [run for positions, _ in outputs for run in positions]
    return _padded(runs, 0), _padded([run for logs in weights for run in logs], -np.inf)


def _padded(runs: list[Array], filler: float) -> Array:
    padded = np.full((len(runs), max(map(len, runs)), *runs[0].shape[1:]), filler, dtype=np.float64)
    for row, run in zip(padded, runs, strict=True):
        row[: len(run)] = run
    return padded


def _is_weighted(returned: Any) -> bool:
    """A pair may also be two plain chains."""
    if not (isinstance(returned, tuple) and len(returned) == 2):
        return False
    try:
        return not np.ndim(returned[0]) == np.ndim(returned[1]) == 2
    except ValueError:  # runs of unequal length
        return True


def _by_run(positions: Any, log_weights: Any) -> tuple[Any, Any]:
    is_one_run = len(log_weights) and np.ndim(next(iter(log_weights))) == 0 and np.ndim(positions) == 2
    return ([positions], [log_weights]) if is_one_run else (positions, log_weights)


def checked_positions(returned: Any, draws: int, dim: int) -> Array:
    wanted = f"the sampler must return an array of real numbers with shape (chain, {draws}, {dim})"
    try:
        positions = np.asarray(returned)
    except (TypeError, ValueError):
        raise ValueError(f"{wanted}, but it returned no regular array") from None
    if positions.dtype.kind not in "iuf":
        held = f" of {positions.dtype}" if positions.ndim else ""
        raise ValueError(f"{wanted}, but it returned {type(returned).__name__}{held}")
    if positions.ndim != 3 or positions.shape[2] != dim or not positions.size:
        raise ValueError(f"{wanted}, but it returned shape {positions.shape}")
    if _looks_swapped(_finite(positions), draws):
        raise ValueError(f"{wanted}, but it returned shape {positions.shape}: swap the first two axes")
    return positions.astype(np.float64, copy=False)


def _looks_swapped(positions: Array, draws: int) -> bool:
    """A sampler may thin its draws, or run many short chains, and those may even be `draws` in number."""
    if not len(positions) == draws > positions.shape[1]:
        return False
    if positions.shape[1] == 1:
        return True
    across, along = (np.abs(np.diff(positions, axis=axis)).mean() for axis in (0, 1))
    return not along < _SMALLER_STEPS * across


def _finite(positions: Array) -> Array:
    # A transform can turn an infinite position into a harmless value at the edge of the support.
    if bad := np.count_nonzero(~np.isfinite(positions)):
        chain, draw, _ = np.argwhere(~np.isfinite(positions))[0]
        raise ValueError(
            f"the sampler returned NaN or infinity in {bad:,} of {positions.size:,} values, "
            f"first at draw {draw} of chain {chain}"
        )
    return positions.astype(np.float64, copy=False)
