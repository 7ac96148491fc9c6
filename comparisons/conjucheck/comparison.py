"""NUTS on the twin against the closed form: the posterior, and the predictive."""

import inspect
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from conjucheck import catalogue
from conjucheck.catalogue.records import Family, Inputs
from conjucheck.judge import check_draws, check_predictive, settle
from conjucheck.judge.checks import check_settings
from conjucheck.result import Result, Verdict, conclude, reason_of, worst
from conjucheck.sampling.nuts import SAMPLERS, Run, sample
from conjucheck.sampling.predictive import predictive_draws
from conjucheck.sampling.target import Target
from conjucheck_analytic.solution import Solution
from conjucheck_arguments import choice, whole_number

_FIRST_DRAWS = 10_000
_MAX_DRAWS = 200_000
_MAX_NUMBERS = 10_000_000
"""Draws times dimensions in one chain, which bounds the memory."""
_CAREFUL = 0.99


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
        trial = _Trial(family, exact, target, family.new_inputs(inputs), seed, sampler, tolerance)
        cap = max(_FIRST_DRAWS, min(_MAX_DRAWS, _MAX_NUMBERS // target.dim))
        result = settle(trial.attempt, alpha=alpha, draws=_FIRST_DRAWS, max_draws=cap)
        result = _blame_sampler_if_due(result, exact, target)
    facts = {"family": family.name, "seed": seed, "sampler": sampler, "alpha": alpha, "tolerance": tolerance}
    answer = {
        "model": _model_text(family, exact),
        "parameters": exact.parameters,
        "log_evidence": exact.log_evidence,
    }
    return replace(result, name=family.name, details={**facts, **answer, **result.details})


@dataclass(frozen=True)
class _Trial:
    family: Family
    exact: Solution
    target: Target
    new_inputs: Inputs
    seed: int
    sampler: str
    tolerance: float

    def attempt(self, draws: int, alpha: float, look: int) -> Result:
        nuts_seed, predictive_seed, judge_seed = map(
            int, np.random.SeedSequence([self.seed, look]).generate_state(3)
        )
        run = self._sample(draws, nuts_seed)
        values = self.target.constrain(run.positions)
        parts = [
            replace(
                check_draws(values, self.exact, alpha / 2, self.tolerance, seed=judge_seed), name="posterior"
            )
        ]
        if all(np.isfinite(value).all() for value in values.values()):
            points = {name: value.reshape(-1, *value.shape[2:]) for name, value in values.items()}
            new = predictive_draws(
                self.target.model, points, self.new_inputs, np.random.default_rng(predictive_seed)
            )
            predictive = check_predictive(
                new.reshape(-1, draws, *new.shape[1:]),
                self.exact.predictive(**self.new_inputs),
                alpha / 2,
                self.tolerance,
                seed=judge_seed + 1,
            )
            parts.append(replace(predictive, name="predictive"))
        return _summed_up(parts, run, self.tolerance)

    def _sample(self, draws: int, seed: int) -> Run:
        # Warm-up alone cannot find data in odd units. Chains forget their start, or never pass.
        near = self.exact.full_chain.sample(16, np.random.default_rng(seed))
        settings: dict[str, Any] = {"draws": draws, "seed": seed, "sampler": self.sampler, "near": near}
        run = sample(self.target, target_accept=self.family.target_accept, **settings)
        if run.divergences and self.family.target_accept < _CAREFUL:
            return sample(self.target, target_accept=_CAREFUL, **settings)
        return run


def _summed_up(parts: list[Result], run: Run, tolerance: float) -> Result:
    verdict = worst(part.verdict for part in parts)
    chains, draws = run.positions.shape[:2]
    details: dict[str, Any] = {"draws": chains * draws, "divergences": run.divergences}
    if all("detectable" in part.details for part in parts):
        details["detectable"] = {
            kind: max(part.details["detectable"][kind] for part in parts) for kind in ("shift", "spread")
        }
    if verdict == Verdict.PASS:
        caught = details["detectable"]
        reason = (
            f"posterior and predictive match within {tolerance:g} on {chains} × {draws:,} draws, which would "
            f"show a shift of {caught['shift']:.2g} sd or a spread {caught['spread']:.1%} off."
        )
    else:
        culprits = [part for part in parts if part.verdict == verdict]
        reason = reason_of(culprits[0])
        needed = [part.details.get("draws_needed") for part in culprits]
        details["draws_needed"] = None if None in needed else max(needed)  # type: ignore[type-var]
    if run.divergences:
        reason += f" NUTS diverged {run.divergences:,} time{'s' * (run.divergences > 1)}."
    return conclude(verdict, reason, details=details, parts=parts)


def _blame_sampler_if_due(result: Result, exact: Solution, target: Target) -> Result:
    """Draws that NUTS could not make properly say nothing against a closed form that verifies."""
    if result.verdict == Verdict.PASS or not (cause := _handicap(result, exact)):
        return result
    from conjucheck.verification import verify

    if verify(target.model, exact).verdict == Verdict.FAIL:
        return result
    reason = f"{cause}, so the draws cannot decide. What they show: {reason_of(result)}"
    return conclude(Verdict.INCONCLUSIVE, reason, details=result.details, parts=result.parts)


def _handicap(result: Result, exact: Solution) -> str | None:
    for name, values in exact.sample(2000, seed=0).items():
        pinned = np.mean((np.abs(values) < 1e-300) | (np.abs(values - 1) < 3e-16) | (np.abs(values) > 1e300))
        if pinned:
            return f"float64 rounds about {pinned:.1%} of the posterior of {name} to the end of its range"
    return "NUTS diverged even with small steps" if result.details["divergences"] else None


def _model_text(family: Family, exact: Solution) -> str:
    """The `~` lines of the closed form's docstring, and the posterior that they lead to."""
    paragraphs = (inspect.getdoc(family.closed_form) or "").split("\n\n")
    return "\n\n".join([*paragraphs[1:2], exact.formula])
