"""Is a derivation right for any prior and data? Many slips vanish at m=0, kappa=1 or W=I."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from conjucheck.bayes_identity.posterior import (
    generator,
    posterior_verification,
)
from conjucheck.bayes_identity.verdicts import Verification
from conjucheck.claims.named import number_text
from conjucheck.derivation_checks.cases import Case, cases
from conjucheck.factor_graph.joint import density_of
from conjucheck.results.result import Result, Verdict, conclude, reason_of

Outcome = Verification | Result
"""A Verification puts off the diagnosis, which only the simplest failing case needs."""


def verify_formula(
    build_model: Callable[..., Any],
    build_claim: Callable[..., Any],
    /,
    *data: Any,
    check: Callable[..., Result] | None = None,
    seed: int = 0,
    **inputs: Any,
) -> Result:
    """Verify a derivation on many priors and data sets, and report the smallest that fails.

    Both functions are called as `f(*data, **inputs)`. The data and inputs given are one valid example. The
    other data sets are 0, 1, 2, 3 and 7 of its rows, and the other inputs are seeded changes to its numbers.
    Its columns, vectors and matrices are also tried one shorter and one longer.
    A case that either function refuses, or for which the claim has no valid parameters, is left out aloud.

    `check(model, claim, seed=seed)` judges each case in place of `verify`. For a Gibbs step it is
    `verify_conditional`, or a `functools.partial` of that with `integrate_out`.
    """
    if check is not None and not callable(check):
        if not callable(build_model) or "check" not in inspect.signature(build_model).parameters:
            raise ValueError(f"check must be a function such as cc.verify_conditional, but it is {check!r}")
        check, inputs = None, {**inputs, "check": check}
    for name, function in (("build_model", build_model), ("build_claim", build_claim)):
        if not callable(function):
            raise ValueError(f"{name} must be a function, but it is of type {type(function).__name__}")
        try:
            inspect.signature(function).bind(*data, **inputs)
        except TypeError as error:
            raise ValueError(f"{name} does not take the data and inputs given: {error}") from None

    def attempt(case: Case) -> Outcome:
        claim, model = build_claim(*case.data, **case.inputs), build_model(*case.data, **case.inputs)
        if check is None:
            return posterior_verification(model, claim, seed)
        if not isinstance(result := check(model, claim, seed=seed), Result):
            raise ValueError(f"check must return a Result, but it returns a {type(result).__name__}")
        return result

    def if_defined(case: Case) -> Outcome | None:
        try:
            with warnings.catch_warnings(action="ignore"):  # such as NumPy's, at the mean of no data
                return attempt(case)
        except (ValueError, ArithmeticError, IndexError):
            return None
        except Exception:
            if case.is_resized:  # a function that was written for one dimension may break in any way
                return None
            raise

    planned = list(cases(data, inputs, generator(seed)))
    # A fault in the example itself is the user's to see, not a case to leave out.
    example = Case(len(data[0]) if data else None, tuple(map(np.asarray, data)), inputs)
    attempt(example)
    arguments = list(inspect.signature(build_model).parameters)
    passed: list[Case] = []
    left_out: list[Case] = []
    for case in planned:
        tried = if_defined(case)
        if tried is not None and tried.verdict == Verdict.FAIL:
            return _failure(*_shrunk(case, tried, inputs, if_defined), inputs, arguments)
        if tried and tried.verdict == Verdict.PASS:
            passed.append(case)
        elif not case.is_resized:
            left_out.append(case)
    shapes = [
        _shapes(case, build_model, arguments)
        for case in [example, *passed]
        if case is example or case.is_resized
    ]
    fixed = {
        name: shape
        for name, shape in shapes[0].items()
        if set(shape) - {example.n} and all(other.get(name) == shape for other in shapes)
    }
    return _summary(passed, left_out, inputs, fixed)


def _shapes(case: Case, build_model: Callable[..., Any], arguments: list[str]) -> dict[str, tuple[int, ...]]:
    """Of the data, the inputs and the model's variables."""
    variables = density_of(build_model(*case.data, **case.inputs)).variables
    shapes = {name: np.shape(value) for name, value in _numbers(case, arguments).items()}
    return shapes | {name: variable.shape for name, variable in variables.items()}


def _numbers(case: Case, arguments: list[str]) -> dict[str, Any]:
    named = {**dict(zip(arguments, case.data, strict=False)), **case.inputs}
    return {name: value for name, value in named.items() if np.asarray(value).dtype.kind in "biuf"}


def _changed(case: Case, example: Mapping[str, Any]) -> list[str]:
    return [name for name, value in case.inputs.items() if value is not example[name]]


def _shrunk(
    case: Case,
    failing: Outcome,
    example: Mapping[str, Any],
    attempt: Callable[[Case], Outcome | None],
) -> tuple[Case, Outcome]:
    """Puts back each input that the fail does not need."""
    for name in () if case.is_resized else _changed(case, example):
        simpler = replace(case, inputs={**case.inputs, name: example[name]})
        if (tried := attempt(simpler)) is not None and tried.verdict == Verdict.FAIL:
            case, failing = simpler, tried
    return case, failing


def _failure(case: Case, failing: Outcome, example: Mapping[str, Any], arguments: list[str]) -> Result:
    result = failing if isinstance(failing, Result) else failing.result("the posterior")
    shown = [f"{name}={number_text(value)}" for name, value in _numbers(case, arguments).items()]
    where = ", ".join([f"N={case.n}"] * (case.n is not None) + shown)
    if case.is_resized:
        where += " (the slip hides at the example's dimension)"
    elif changed := _changed(case, example):
        where += f" (the slip hides at the example's {', '.join(changed)})"
    details = {**result.details, "case": {"n": case.n, "data": list(case.data), "inputs": _numbers(case, [])}}
    return replace(result, message=f"{result.verdict}: with {where}: {reason_of(result)}", details=details)


def _summary(
    passed: list[Case], left_out: list[Case], example: Mapping[str, Any], fixed: Mapping[str, tuple[int, ...]]
) -> Result:
    details = {"cases": len(passed), "left_out": len(left_out), "fixed_shapes": fixed}
    sizes = sorted({case.n for case in passed if case.n is not None})
    reason = f"the formula holds in {len(passed)} cases"
    if sizes:
        reason += f", with N = {', '.join(map(str, sizes))}"
    if left_out:
        lost = sorted({case.n for case in left_out if case.n is not None}.difference(sizes))
        reason += f"; {len(left_out)} more were left out, as the model or the claim is not defined there"
        reason += f"; no case with N = {', '.join(map(str, lost))} could be checked" if lost else ""
    if fixed:
        listed = ", ".join(f"{name} {shape}" for name, shape in fixed.items())
        reason += f". These shapes stayed fixed, as the functions allow no other: {listed}"
    varied = [case for case in passed if _changed(case, example) and not case.is_resized]
    could_vary = any(_changed(case, example) for case in left_out)
    if len(passed) < 4 or (could_vary and len(varied) < 3):
        reason += ". That is too few; hold fixed inside the functions any input that has a narrow range"
        return conclude(Verdict.INCONCLUSIVE, reason, name="verify", details=details)
    return conclude(Verdict.PASS, reason, name="verify", details=details)
