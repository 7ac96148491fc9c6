"""Is a claim one of a model's conditionals: a step of a Gibbs sampler?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from conjucheck.bayes_identity.diagnosis.findings import point_text
from conjucheck.bayes_identity.given import GivenState
from conjucheck.bayes_identity.possible import made_possible, off_zero, repaired
from conjucheck.bayes_identity.statement import Statement, matched_net, restated
from conjucheck.bayes_identity.states import candidate_points, states_for
from conjucheck.bayes_identity.verdicts import Verification, verification_of
from conjucheck.factor_graph.density import (
    Density,
    Point,
    Variable,
    at_entry,
    count_of,
    join,
    only,
    point_of,
    repeat,
    table_of,
    take,
)
from conjucheck.results.finding import Finding
from conjucheck.results.result import Result, Verdict, conclude, reason_of
from conjucheck_analytic.distributions.bayes_net import BayesNet, Points, entry_name

_EXAMPLES = 16
_MOST_LISTED = 3


def conditional_result(
    statement: Statement, density: Density, claim: Any, given: Sequence[GivenState], rng: np.random.Generator
) -> Result:
    """`density` is in the statement's terms. The states come from the whole model, which costs less."""
    whole, claim, title = statement.names.density, restated(claim, statement), _title(statement)
    if not statement.others:
        return verification_of(density, matched_net(claim, density.variables), rng).result(title)
    with np.errstate(all="ignore"):
        candidates = candidate_points(whole, rng)
        candidates = join([repaired(whole, candidates, rng), candidates])
        likeliest = take(candidates, np.argsort(-whole(candidates)[0])[:_EXAMPLES])
        examples = join([likeliest, *(take(state.filled(likeliest), slice(1)) for state in given)])
        net = _read(claim, density, only(statement.stated(examples), statement.conditions))
        redrawn = partial(_redrawn, statement, net, take(likeliest, slice(1)), rng)
        asked = [state.possible(likeliest, redrawn) for state in given]
        possible = join([off_zero(whole, made_possible(whole, candidates, redrawn), candidates), *asked])
        if not count_of(possible):
            reason = (
                f"no value of {', '.join(statement.others)} was found at which the model has a density; "
                "check its data, and under a hard constraint give an `initval` or a state that meets it"
            )
            return conclude(Verdict.INCONCLUSIVE, reason, name="verify")
        found = states_for(whole, statement.others, possible, candidates, rng)
        states = statement.stated(join([take(found, slice(1)), *asked, take(found, slice(1, None))]))
    checked = verification_of(density, net, rng, states)
    result = _with_states(checked.result(title), checked, only(states, statement.conditions), len(given))
    return _with_entries(result, statement, net, states) if result.verdict == Verdict.FAIL else result


def _title(statement: Statement) -> str:
    arrays = {key.name for key in statement.claimed.values()}
    conditions = [
        f"the rest of {name}" if name in arrays or name in statement.integrated else name
        for name in statement.conditions
    ]
    names = ", ".join(statement.claimed)
    if not conditions:
        return f"the marginal of {names}"
    removed = [name if mask.all() else f"part of {name}" for name, mask in statement.integrated.items()]
    collapsed = f", with {', '.join(removed)} integrated out" if removed else ""
    return f"the conditional of {names} given {', '.join(conditions)}{collapsed}"


def _read(claim: Any, density: Density, examples: Points) -> BayesNet:
    """A function that works at no state is malformed. One that works at some is wrong at the others."""
    errors = []
    for i in range(count_of(examples)):
        example: dict[str, np.ndarray] = {
            name: values[[i]].astype(np.int64 if density.variables[name].discrete else np.float64)
            for name, values in examples.items()
        }
        try:
            return matched_net(claim, density.variables, example)
        except ValueError as error:
            errors.append(error)
    raise errors[0]


def _redrawn(
    statement: Statement, net: BayesNet, usual: Points, rng: np.random.Generator, point: Point
) -> Points:
    """Copies of a point, with the claim's variables as at a `usual` one, and as the claim draws them."""
    state = point_of(only(statement.stated(repeat(point, 1)), statement.conditions), 0)
    own = join([only(statement.stated(usual), list(net.conditionals)), net.given(state).sample(2, rng)])
    return repeat(point, 3) | statement.in_model(repeat(state, 3) | own)[0]


def _with_entries(result: Result, statement: Statement, net: BayesNet, states: Points) -> Result:
    """Adds what only a claim about entries can get wrong."""
    entries = {text: key for text, key in statement.claimed.items() if key.index}
    reason, findings = reason_of(result), result.details["findings"]
    for text, key in entries.items():
        if key.name in statement.conditions and "state" in result.details:
            moved = repeat(point_of(states, result.details["states"] - 1), count_of(states))
            moved[key.name][at_entry(key.index)] = states[text]
            logs = net.conditionals[text].logpdf(moved[text][:_EXAMPLES], take(moved, slice(_EXAMPLES)))
            if not np.allclose(logs, logs[0], rtol=1e-9, atol=1e-9, equal_nan=True):
                words = f"{text}: the claim changes with the current value of {text}, which it must leave out"
                reason = f"{words}. {reason}"
                findings = [Finding(text, "dependence", words).record(), *findings]
                break
    if len({key.name for key in entries.values()}) < len(entries):
        reason += ". Entries in one claim are drawn together; check separate steps in separate calls"
    return _reworded(result, result.verdict, reason, findings=findings)


def _with_states(result: Result, checked: Verification, states: Points, given: int) -> Result:
    """Adds the state at which the claim fails, or what those at which it holds have covered.

    After the first state come those `given` by the user.
    """
    tried, reason = len(checked.agreements), reason_of(result)
    if result.verdict == Verdict.FAIL:
        if not tried:
            return result
        state = point_of(states, tried - 1)
        if point_text(state) not in reason:
            reason = f"given {point_text(state)}: {reason}"
        place = f"given[{tried - 2}]" if 1 < tried <= 1 + given else f"state {tried} of {count_of(states)}"
        reason += f" ({place})"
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
    if len(counts) > _MOST_LISTED:
        counts = [
            f"{len(np.unique(table_of(only(held, discrete)), axis=0))} values of the discrete variables"
        ]
    reason += f". It was tried at {holds.sum()} state{'s' * bool(holds.sum() > 1)}"
    reason += f", with {' and '.join(counts)}" if counts else ""
    reason += f", {given} of them given" if given else ""
    if constant:
        reason += f"; {', '.join(constant)} never varied, as no other possible value was found"
    limit = "floating point" + " or the closed form" * any(found.unknown for found in checked.agreements)
    if not holds.all():
        reason += f"; {np.sum(~holds)} more were beyond {limit}"
    for i in np.flatnonzero(~holds[1 : 1 + given])[:1]:
        verdict, reason = Verdict.INCONCLUSIVE, f"given[{i}] is beyond {limit}; elsewhere {reason}"
    for name in discrete:
        if unchecked := _only_among(name, checked.density.variables[name], states[name][~holds], held[name]):
            verdict = Verdict.INCONCLUSIVE
            reason = f"every state with {unchecked} is beyond {limit}; elsewhere {reason}"
    return _reworded(result, verdict, reason, states=int(holds.sum()), never_varied=constant)


def _only_among(name: str, variable: Variable, left_out: np.ndarray, held: np.ndarray) -> str | None:
    """An entry's value that only the states left out have."""
    for value in left_out:
        for index in np.argwhere(np.atleast_1d(~np.any(held == value, axis=0))):
            entry = tuple(map(int, index[: value.ndim]))
            return f"{entry_name(name, entry, variable.labels)}={value[entry]:g}"
    return None


def _reworded(result: Result, verdict: Verdict, reason: str, **details: Any) -> Result:
    return replace(
        result, verdict=verdict, message=f"{verdict}: {reason}", details={**result.details, **details}
    )
