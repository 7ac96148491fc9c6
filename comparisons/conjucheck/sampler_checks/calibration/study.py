"""Many simulations, and the verdict on their ranks."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from conjucheck import catalogue
from conjucheck.catalogue.families import Family
from conjucheck.catalogue.problems import Problem, own_problem, with_inputs
from conjucheck.results.result import Result, Verdict, conclude
from conjucheck.sampler_checks.calibration import uniformity
from conjucheck.sampler_checks.calibration.ranking import KEPT, Outcome, Plan, run
from conjucheck.sampler_checks.calibration.simulator import simulator_of, unlabelled
from conjucheck.sampler_checks.calibration.uniformity import Ecdf
from conjucheck.sampler_checks.draws import check_settings
from conjucheck.sampler_checks.runner import chosen_seed, completed
from conjucheck.sampler_checks.users_sampler import Sampler, prepared, require_sampler
from conjucheck_arguments import whole_number

_REFERENCES = ("true value", "exact draw")
_BATCH = 10
_PANELS = 6
# A share of doubtful simulations this small cannot move the ECDF by much of its band.
_NEGLIGIBLE = 0.01


def calibrate(
    family: Any,
    /,
    *data: Any,
    simulations: int = 400,
    n: int | None = None,
    sampler: Sampler | None = None,
    executor: Executor | None = None,
    seed: int | None = None,
    false_alarms: float = 1e-3,
    tolerance: float = 0.2,
    **inputs: Any,
) -> Result:
    """Simulation-based calibration of a sampler (by default NUTS) on a model with a proper prior.

    `family` is a `pm.Model`, a Problem, or a family's name. Arguments of a family that are not given come
    from its first problem. Observations only lend their size, and for a family `n` sets another.
    `sampler(target, draws, seed)` is as in `check_sampler`. A right sampler
    fails with chance at most `false_alarms`, and a pass rules out that the CDF of any rank is off by more
    than `tolerance`. The result is the same with any `executor`, and with none.
    """
    if isinstance(family, str):
        entry = catalogue.family(family)
        problem: Problem = with_inputs(entry, _arguments(entry, data, inputs, n))
    else:
        problem = own_problem(family, data, [*inputs, *["n"] * (n is not None)])
    simulations = whole_number("simulations", simulations, 1)
    check_settings(false_alarms, tolerance)
    if sampler is not None:
        require_sampler(sampler)
        problem.target()
    plan = Plan(problem, sampler, chosen_seed(seed))
    # Bad input is refused here and not in a worker, and workers find the code already compiled.
    simulator_of(problem).simulate(np.random.default_rng(0))
    prepared(problem)
    size = _BATCH if executor else simulations
    starts = range(0, simulations, size)
    tasks = {start: partial(run, plan, range(simulations)[start : start + size]) for start in starts}
    # Workers that are threads share this limit, and would restore it in any order.
    with threadpool_limits(1):
        batches = {start: batch() for start, batch in completed(tasks, executor)}
    outcomes = [outcome for start in starts for outcome in batches[start]]
    return _judge(plan, outcomes, false_alarms, tolerance)


def _arguments(family: Family, data: Sequence[Any], given: dict[str, Any], n: int | None) -> dict[str, Any]:
    names = family.data_arguments
    if len(data) > len(names):
        raise ValueError(f"{family.name} takes {' and '.join(names)} as data, and the rest by name")
    given = {**dict(zip(names, data, strict=False)), **given}
    example = family.problems[0].inputs
    if names[0] in given:
        # Per-row constants of the example do not fit other data.
        example = {name: value for name, value in example.items() if name not in names}
    inputs = family.bind(**{**example, **given})
    if n is not None:
        n = whole_number("n", n, 1)
        inputs = unlabelled(family, inputs, family.twin(**inputs))
        inputs |= {name: np.resize(inputs[name], (n, *inputs[name].shape[1:])) for name in names}
    return inputs


def _judge(plan: Plan, outcomes: list[Outcome], alpha: float, tolerance: float) -> Result:
    settings = {"seed": plan.seed, "alpha": alpha, "tolerance": tolerance}
    for place, outcome in enumerate(outcomes):
        if outcome.fault:
            reason = f"the sampler broke in simulation {place + 1}: {outcome.fault}."
            return conclude(Verdict.FAIL, reason, name=plan.problem.name, details=settings)
    usable = [outcome for outcome in outcomes if outcome.ranks]
    ranks: dict[str, dict[str, list[int]]] = {}
    for outcome in usable:
        for name, found in outcome.ranks.items():
            for reference, rank in zip(_REFERENCES, found, strict=False):
                ranks.setdefault(name, {}).setdefault(reference, []).append(rank)
    tests = sum(map(len, ranks.values()))
    curves = {
        name: {label: uniformity.ecdf(found, KEPT + 1, alpha / tests) for label, found in groups.items()}
        for name, groups in ranks.items()
    }
    least_likely = sorted(curves, key=lambda name: min(curve.p_value for curve in curves[name].values()))
    shown = [name for name in curves if name in least_likely[:_PANELS]]
    verdict, reason = _verdict(
        {name: curves[name] for name in least_likely}, outcomes, tolerance, alpha / max(tests, 1)
    )
    divergences = sum(outcome.divergences for outcome in usable)
    details = {
        **settings,
        "simulations": len(usable),
        "unmixed": sum(not outcome.mixed for outcome in usable),
        "divergences": divergences,
        "max_rank": KEPT,
        "ranks": ranks,
    }
    return conclude(
        verdict,
        f"{reason}{f' NUTS diverged {divergences:,} times in all.' * (divergences > 0)}",
        name=plan.problem.name,
        details=details,
        panels=lambda: [uniformity.panel(name, curves[name]) for name in shown],
    )


def _verdict(
    curves: dict[str, dict[str, Ecdf]], outcomes: list[Outcome], tolerance: float, each_alpha: float
) -> tuple[Verdict, str]:
    """`curves` come with the least likely first."""
    total = len(outcomes)
    refusals = [outcome.refusal for outcome in outcomes if outcome.refusal]
    if len(refusals) > _NEGLIGIBLE * total:
        return Verdict.INCONCLUSIVE, (
            f"{len(refusals):,} of {total:,} simulated data sets could not be used ({refusals[0]}). "
            "Give a less extreme prior."
        )
    unmixed = sum(not outcome.mixed for outcome in outcomes)
    if unmixed > _NEGLIGIBLE * total:
        return Verdict.INCONCLUSIVE, (
            f"in {unmixed:,} of {total:,} simulations the chains gave fewer than {KEPT} effective draws, "
            "which bends the ranks by itself. Tune the sampler, or thin inside it."
        )
    # True values first: if only exact draws are out of place, the sampler is not to blame.
    for reference in _REFERENCES:
        for name, found in curves.items():
            if reference in found and found[reference].outside:
                return Verdict.FAIL, _failure(name, reference, found[reference], total)
    unsolved = [outcome.unsolved for outcome in outcomes if outcome.unsolved]
    if len(unsolved) > _NEGLIGIBLE * total:
        return Verdict.INCONCLUSIVE, (
            f"the closed form refused {len(unsolved):,} of {total:,} data sets that the twin took "
            f"({unsolved[0]}), so the twin could not be held against it."
        )
    bound = max(curve.bound for found in curves.values() for curve in found.values())
    if bound > tolerance:
        needed = float(f"{max(1.5 * total, uniformity.simulations_for(tolerance, each_alpha)):.2g}")
        return Verdict.INCONCLUSIVE, (
            f"no fault shows in {total:,} simulations, but the CDF of a rank could still be off by "
            f"{min(bound, 1):.2f}, against a tolerance of {tolerance:g}. About {needed:,.0f} would settle it."
        )
    return Verdict.PASS, (
        f"the ranks of {len(curves)} test quantities are uniform over {total:,} simulations; "
        f"the CDF of each is within {bound:.2f}."
    )


def _failure(name: str, reference: str, curve: Ecdf, total: int) -> str:
    place = np.argmax(np.maximum(curve.difference - curve.upper, curve.lower - curve.difference))
    level = uniformity.LEVELS[place]
    blame = " The ranks of true values show no fault, so suspect the model before the sampler."
    return (
        f"the draws of {name} are {curve.fault}: in {level + curve.difference[place]:.0%} of {total:,} "
        f"simulations the {reference} lay below their {level:.0%} quantile, and chance explains "
        f"{level + curve.lower[place]:.0%} to {level + curve.upper[place]:.0%}."
        f"{blame * (reference != _REFERENCES[0])}"
    )
