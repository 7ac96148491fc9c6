"""The check of one step of a Markov chain."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from conjucheck import catalogue
from conjucheck.catalogue.problems import Problem
from conjucheck.results.result import Result, Verdict, conclude
from conjucheck.sampler_checks.draws import check_settings
from conjucheck.sampler_checks.kernel.posterior import PosteriorStarts, TargetStarts
from conjucheck.sampler_checks.kernel.starts import KernelFault, Starts
from conjucheck.sampler_checks.kernel.steps import Experiment, Step
from conjucheck.sampler_checks.kernel.verdict import judge_kernel
from conjucheck.user_code import Raised
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import PastLimit, whole_number

_CHAINS = 10_000
_MOST_VALUES = 50_000_000


def check_kernel(
    step: Step,
    on: Any,
    *,
    chains: int = _CHAINS,
    steps: int | None = None,
    group: int = 1,
    alpha: float = 1e-3,
    tolerance: float = 0.1,
    seed: int = 0,
) -> Result:
    """Does this step of a Markov chain leave the posterior unchanged?

    `step(state, rng)` moves all chains once, with a NumPy Generator, and returns the new state. It may
    change the state in place. The first axis is the chain, and discrete variables are integers.

    on                                state                                  starts at
    Solution, claim, Problem or name  {variable: array (chain, ...)}         exact draws
    Target                            array (chain, dim)                     the same, unconstrained
    pm.Model with a proper prior      the dict, with the observed variables  the prior, with fresh data

    `group=16` says that each 16 rows in turn interact, as an ensemble's walkers do. `chains` must be a
    multiple of it; the default is rounded down to one. A state holds at most 50 million values.

    A right kernel fails with chance at most `alpha`. A pass shows that no mean drifts by more than
    `tolerance` sds, nor any sd by more than that fraction; and that at the pace at which each entry moves,
    a long run is off by no more than about half an sd. It does not show that the kernel mixes.

    The chains take 5 steps. While a long run could be off by more than `tolerance`, fresh ones take 30, and
    then 200. With `steps`, only that number is tried. A drift is confirmed in 3 to 24 fresh runs.

    `details` holds `steps`; `bound`, the largest drift left open; `long_run_bound`, about how far off that
    leaves a long run, in posterior sds; `unmoved`, the entries that never move; and `probes`, each paired
    change. If the step raises, it holds the `traceback`.
    """
    if not callable(step):
        raise ValueError(f"step must be a function of (state, rng), not {type(step).__name__}")
    check_settings(alpha, tolerance)
    chains, group = whole_number("chains", chains, 2), whole_number("group", group, 1)
    steps = None if steps is None else whole_number("steps", steps, 1)
    if chains == _CHAINS:
        chains -= chains % group
    if chains % group or chains < 2 * group:
        fitting = max(2, chains // group) * group
        raise ValueError(f"chains must make two or more whole groups of {group:,}, as {fitting:,} do")
    # Streams apart from default_rng(seed), which the step may well use on its own.
    for_scores, for_runs = np.random.SeedSequence(whole_number("seed", seed), spawn_key=(2**31,)).spawn(2)
    facts = {"alpha": alpha, "tolerance": tolerance, "chains": chains, "steps": steps, "group": group}

    on = catalogue.resolved(on)
    if doubt := getattr(on, "_doubt", str)():
        return conclude(Verdict.INCONCLUSIVE, doubt, details=facts)
    starts = _starts(on, for_scores)
    if chains * starts.values_per_chain > _MOST_VALUES:
        raise PastLimit(
            f"a state of {chains:,} chains with {starts.values_per_chain:,} values each is past the limit of "
            f"{_MOST_VALUES:,} values. Use at most {_MOST_VALUES // starts.values_per_chain:,} chains, or a "
            "smaller model"
        )
    try:
        return judge_kernel(Experiment(step, starts, chains, group, for_runs), steps, alpha, tolerance, facts)
    except KernelFault as fault:
        raised = fault.__cause__.details if isinstance(fault.__cause__, Raised) else {}
        return conclude(Verdict.FAIL, f"{fault}.", details=facts | raised)


def _starts(on: Any, seed: np.random.SeedSequence) -> Starts:
    if isinstance(on, Solution | Mapping):
        return PosteriorStarts(on, seed)
    if isinstance(on, Problem):
        return PosteriorStarts(on.exact(), seed)
    # Only these forms wait for PyMC's import.
    import pymc as pm

    from conjucheck.sampler_checks.kernel.prior import PriorStarts
    from conjucheck.sampling.target import Target

    if isinstance(on, Target):
        return TargetStarts(on, seed)
    if isinstance(on, pm.Model):
        return PriorStarts(on, seed)
    raise ValueError(
        'on must be a Solution, a claim such as {"x": stats.norm()}, a Problem or its name, a Target or a '
        f"pm.Model, but it is of type {type(on).__name__}"
    )
