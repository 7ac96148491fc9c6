"""One round of a comparison: sample, then judge the posterior and the predictive."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from conjucheck.catalogue.problems import COMPOUND_TOLERANCE, TOLERANCE, Prediction, Problem
from conjucheck.catalogue.weak_priors import Inputs
from conjucheck.claims import as_net
from conjucheck.results.result import Result, combine, reason_of
from conjucheck.sampler_checks.comparison.blame import rounded_shares
from conjucheck.sampler_checks.draws import check_draws, check_predictive
from conjucheck.sampler_checks.judge.verdict import bound_text
from conjucheck.sampler_checks.runner import seed_for
from conjucheck.sampler_checks.users_sampler import prepared
from conjucheck.sampling.posterior import PosteriorDraws, sample_posterior
from conjucheck.sampling.target import Target
from conjucheck_arguments import Array

_CHAINS = 4
_FEWEST_DRAWS = 2_000
_MOST_FIRST_DRAWS, _MOST_FIRST_COMPOUND_DRAWS = 40_000, 4_000
"""More must wait until a round has shown what a draw costs."""
_MAX_DRAWS = 200_000
_MAX_NUMBERS = 10_000_000
"""Draws times dimensions in one chain, which bounds the memory."""
_CAREFUL = 0.99
_SMALL_STEPS = 5
"""About how many times the work grows at that rate of acceptance."""
_MAX_GRADIENTS = 50_000_000
"""The work that one more round may take. Counting it, not timing it, keeps results repeatable."""
_OVERESTIMATE = 4
"""The draws needed are a rough figure, and may be this many times too large where a few chains differ."""


class Rounds:
    def __init__(
        self, problem: Problem, seed: int, sampler: str, tolerance: float | None, alpha: float
    ) -> None:
        self.problem, self.seed, self.sampler = problem, seed, sampler
        self.exact, self.source = problem.exact(), prepared(problem)
        has_target = isinstance(self.source, Target)
        self.model = self.source.model if has_target else self.source
        self.chain = getattr(self.exact, "full_net", None) or as_net(self.exact)
        self.tolerance = tolerance or (TOLERANCE if has_target else COMPOUND_TOLERANCE)
        self.target_accept = problem._target_accept
        self.draws: dict[str, Array] = {}
        self.rounded = rounded_shares(self.chain)
        # Where float64 loses much of the posterior, more work could not settle anything.
        self.is_hopeless = max(self.rounded.values(), default=0) > 0.01

        dim = sum(len(factor.entries) for factor in self.chain.conditionals.values())
        usual_time = 6.0 if not has_target else 2.3 if dim == 1 else 2.0
        needed = draws_to_pass(dim, problem._effort.autocorrelation_time or usual_time, self.tolerance, alpha)
        most = _MOST_FIRST_DRAWS if has_target else _MOST_FIRST_COMPOUND_DRAWS
        self.first_draws = int(np.clip(needed, _FEWEST_DRAWS, most))
        cap = 0 if self.is_hopeless else min(_MAX_DRAWS, _MAX_NUMBERS // dim)
        self.max_draws = max(self.first_draws, cap)

    def attempt(self, draws: int, alpha: float, number: int) -> Result:
        nuts_seed, predictive_seed, judge_seed = (seed_for(self.seed, number, use) for use in range(3))
        run = self._sample(draws, nuts_seed)
        self.draws = run.values
        new = self._prediction(np.random.default_rng(predictive_seed))
        settings = (alpha / 2 if new else alpha, self.tolerance)
        parts = [replace(check_draws(self.draws, self.exact, *settings, seed=judge_seed), name="posterior")]
        if new:
            values = new.draws.reshape(-1, draws, *new.draws.shape[1:])
            predictive = check_predictive(values, new.exact, *settings, seed=judge_seed + 1)
            parts.append(replace(predictive, name="predictive", message=predictive.message + _at(new.inputs)))
        return _summed_up(parts, run, self.max_draws)

    def _prediction(self, rng: np.random.Generator) -> Prediction | None:
        if not all(np.isfinite(value).all() for value in self.draws.values()):
            return None
        points = {name: value.reshape(-1, *value.shape[2:]) for name, value in self.draws.items()}
        return self.problem._prediction(self.model, self.exact, points, rng)

    def _sample(self, draws: int, seed: int) -> PosteriorDraws:
        # Warm-up alone cannot find data in odd units. Chains forget their start, or never pass.
        near = self.chain.sample(16, np.random.default_rng(seed))
        settings: dict[str, Any] = {"draws": draws, "seed": seed, "sampler": self.sampler, "near": near}
        run = sample_posterior(self.source, chains=_CHAINS, target_accept=self.target_accept, **settings)
        may_repeat = not self.is_hopeless and _SMALL_STEPS * run.gradients <= _MAX_GRADIENTS
        if run.divergences and self.target_accept < _CAREFUL and may_repeat:
            self.target_accept = _CAREFUL
            return self._sample(draws, seed)
        return run


def draws_to_pass(dim: int, autocorrelation_time: float, tolerance: float, alpha: float) -> float:
    """The draws a chain at which about nine first rounds in ten pass.

    The tolerance must hold a probe's interval, at the quarter of alpha that the first round gives the
    posterior, and the scatter of the worst probe: about seven for each entry, and one for each pair.
    """
    standard_errors = -ndtri(alpha / 4) - ndtri(0.05 / (7 * dim + dim * (dim - 1) / 2))
    with np.errstate(over="ignore"):
        return float(np.round(autocorrelation_time * (standard_errors / tolerance) ** 2 / _CHAINS, -2))


def next_draws(needed: int, draws: int, gradients: int, max_draws: int) -> int | None:
    """The draws a chain to try next, within the work allowed; None if those are unlikely to settle it."""
    affordable = _MAX_GRADIENTS * draws // max(gradients, 1)
    if needed <= affordable:
        return needed
    # Each round at least doubles the draws.
    return affordable if max(2 * draws, needed / _OVERESTIMATE) <= min(affordable, max_draws) else None


def _summed_up(parts: list[Result], run: PosteriorDraws, max_draws: int) -> Result:
    chains, draws = next(iter(run.values.values())).shape[:2]
    details: dict[str, Any] = {"draws": chains * draws, "divergences": run.divergences, "method": run.method}
    if all("detectable" in part.details for part in parts):
        details["detectable"] = {
            kind: max(part.details["detectable"][kind] for part in parts) for kind in ("shift", "spread")
        }
    if all(parts):
        details["bound"] = max(part.details["bound"] for part in parts)
        matched = " and the ".join(part.name for part in parts)
        reason = f"{chains} × {draws:,} draws match the {matched}: {bound_text(details['bound'])}."
    else:
        culprits = [part for part in parts if part.verdict == combine(parts).verdict]
        reason = reason_of(culprits[0])
        asked = [part.details.get("draws_needed") or 0 for part in culprits]
        needed = max(asked) if all(asked) else None
        details["draws_needed"] = needed and next_draws(needed, draws, run.gradients, max_draws)
        if needed and not details["draws_needed"]:
            reason += f" At {run.gradients / (chains * draws):.0f} steps a draw, that is too much work."
    if run.divergences:
        reason += f" NUTS diverged {run.divergences:,} time{'s' * (run.divergences > 1)}."
    return combine(parts, reason, details=details)


def _at(new_inputs: Inputs) -> str:
    where = [
        f"{len(value)} rows of {name}" if np.ndim(value) else f"{name} = {value:g}"
        for name, value in new_inputs.items()
    ]
    return f" Checked at {' and '.join(where)}." if where else ""
