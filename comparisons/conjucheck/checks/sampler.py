"""One verdict on a sampler, over many problems."""

from collections.abc import Iterable
from concurrent.futures import Executor, Future

from conjucheck.catalogue.selection import Selection, select
from conjucheck.checks.draws import check_settings
from conjucheck.checks.sampler_trial import Sampler, Trial
from conjucheck.judge.autocorrelation import MIN_DRAWS
from conjucheck.results.result import Result, Verdict, conclude, reason_of, worst
from conjucheck_arguments import whole_number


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

    `problems` holds names or tags ("easy", "hard"); `tags` keeps only the problems that have one of them.
    With an `executor` the problems run side by side, with the same results.
    """
    if not callable(sampler):
        raise ValueError(f"sampler must be a function of (target, draws, seed), not {type(sampler).__name__}")
    check_settings(alpha, tolerance)
    seed, max_draws = whole_number("seed", seed), whole_number("max_draws", max_draws, MIN_DRAWS)
    names = [problem.name for problem in select(problems, tags)]
    trial = Trial(sampler, seed, alpha / len(names), tolerance, max_draws)
    if executor is None:
        parts = [trial.run(name) for name in names]
    else:
        futures = {name: executor.submit(trial.run, name) for name in names}
        parts = [_outcome(name, future) for name, future in futures.items()]
    details = {"seed": seed, "alpha": alpha, "tolerance": tolerance}
    return conclude(
        worst(part.verdict for part in parts), _summary(parts, tolerance), details=details, parts=parts
    )


def _outcome(name: str, future: "Future[Result]") -> Result:
    try:
        return future.result()
    except Exception as error:
        reason = f"the executor could not run it: {type(error).__name__} ({error})."
        return conclude(Verdict.INCONCLUSIVE, reason, name=name)


def _summary(parts: list[Result], tolerance: float) -> str:
    open_parts = sorted((part for part in parts if not part), key=lambda part: part.verdict != Verdict.FAIL)
    if not open_parts:
        names = ", ".join(part.name for part in parts)
        return f"the draws match the exact posterior within tolerance {tolerance:g} on {names}."
    if len(parts) == 1:
        return f"on {parts[0].name}, {reason_of(parts[0])}"
    lines = [f"  {part.name}: {part.message}" for part in open_parts]
    return "\n".join([f"{len(open_parts)} of {len(parts)} problems did not pass.", *lines])
