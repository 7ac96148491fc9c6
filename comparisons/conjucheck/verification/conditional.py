"""Is a claim one of a model's full conditionals: a step of a Gibbs sampler?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from conjucheck.pymc_bridge.density import Density, count_of, only, point_of, take
from conjucheck.pymc_bridge.joint import density_of
from conjucheck.results.result import Result, Verdict, conclude, reason_of
from conjucheck.verification.diagnosis.findings import point_text
from conjucheck.verification.identity.matching import matched_chain, names_in, require_known
from conjucheck.verification.identity.states import candidate_points, states_for
from conjucheck.verification.posterior import generator, verify
from conjucheck.verification.verdicts import Verification, verification_of
from conjucheck_analytic.factors.chain import Chain, Points, entry_name

_EXAMPLES = 16


def verify_conditional(model: Any, claim: Any, *, seed: int = 0) -> Result:
    """Check a Gibbs step: the distribution of the claim's variables given all of the model's others.

    The claim's functions may name any of those others, as in `{"mu": lambda lam: stats.norm(...)}`. They are
    tried at many states, rare ones too, and one state at which the claim is wrong is a fail.
    """
    density, names, rng = density_of(model), names_in(claim), generator(seed)
    require_known(names, model)
    others = [name for name in density.variables if name not in names]
    if not others:
        return verify(model, claim, seed=seed)
    with np.errstate(all="ignore"):
        candidates = candidate_points(density, rng)
        chain = _read(claim, density, others, candidates)
        states = states_for(density, chain, candidates, rng)
    if not count_of(states):
        reason = (
            f"no value of {', '.join(others)} was found at which the model has a density; check its data, "
            "and under a hard constraint give an `initval` that meets it"
        )
        return conclude(Verdict.INCONCLUSIVE, reason, name="verify")
    checked = verification_of(density, chain, rng, states)
    result = checked.result(f"the conditional of {', '.join(names)} given {', '.join(others)}")
    return _with_states(result, checked, only(states, others))


def _read(claim: Any, density: Density, others: Sequence[str], candidates: Points) -> Chain:
    """A function that works at no state is malformed. One that works at some is wrong at the others."""
    errors = []
    for i in np.argsort(-density(candidates)[0])[:_EXAMPLES]:
        example: dict[str, np.ndarray] = {
            name: candidates[name][[i]].astype(np.int64 if density.variables[name].discrete else np.float64)
            for name in others
        }
        try:
            return matched_chain(claim, density.variables, example)
        except ValueError as error:
            errors.append(error)
    raise errors[0]


def _with_states(result: Result, checked: Verification, states: Points) -> Result:
    """Adds the state at which the claim fails, or what the states at which it holds have covered."""
    tried, reason = len(checked.agreements), reason_of(result)
    if result.verdict == Verdict.FAIL:
        if not tried:
            return result
        state = point_of(states, tried - 1)
        if point_text(state) not in reason:
            reason = f"given {point_text(state)}: {reason}"
        reason += f" (state {tried} of {count_of(states)})"
        return _reworded(result, result.verdict, reason, states=tried, state=state)

    holds = np.array([found.holds for found in checked.agreements])
    held, verdict = take(states, holds), result.verdict
    if verdict == Verdict.INCONCLUSIVE:
        return _reworded(result, verdict, f"at {np.sum(~holds)} of {tried} states, {reason}", states=tried)
    discrete = [name for name in states if checked.density.variables[name].discrete]
    constant = [name for name, values in held.items() if np.all(values == values[0])]
    counts = [
        f"{len(np.unique(held[name], axis=0))} values of {name}" for name in discrete if name not in constant
    ]
    reason += f". It was tried at {holds.sum()} state{'s' * bool(holds.sum() > 1)}"
    reason += f", with {' and '.join(counts)}" if counts else ""
    if constant:
        reason += f"; {', '.join(constant)} never varied, as no other possible value was found"
    if not holds.all():
        reason += f"; {np.sum(~holds)} more were beyond floating point"
    for name in discrete:
        if unchecked := _only_among(name, states[name][~holds], held[name]):
            verdict = Verdict.INCONCLUSIVE
            reason = (
                f"floating point left no state with {unchecked} that could be checked; elsewhere {reason}"
            )
    return _reworded(result, verdict, reason, states=int(holds.sum()), never_varied=constant)


def _only_among(name: str, left_out: np.ndarray, held: np.ndarray) -> str | None:
    """An entry's value that only the states left out have."""
    for value in left_out:
        for index in np.argwhere(np.atleast_1d(~np.any(held == value, axis=0))):
            entry = tuple(map(int, index[: value.ndim]))
            return f"{entry_name(name, entry)}={value[entry]:g}"
    return None


def _reworded(result: Result, verdict: Verdict, reason: str, **details: Any) -> Result:
    return replace(
        result, verdict=verdict, message=f"{verdict}: {reason}", details={**result.details, **details}
    )
