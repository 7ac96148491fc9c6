"""`conjucheck verify FILE.py`: runs each check of a derivation whose arguments the file defines."""

import argparse
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import Any

from conjucheck.cli.model_file import as_script, definitions
from conjucheck.cli.output import finish
from conjucheck.results.result import Result

Defined = Mapping[str, Any]


@dataclass(frozen=True)
class _Verifier:
    needs: tuple[str, ...]
    """The names of its first arguments, in order."""
    may_take: tuple[str, ...] = ()
    is_meant: Callable[[Defined], bool] = lambda defined: True
    """Whether those names are meant for this check, as a script may use them for something else."""


def _is_a_step(defined: Defined) -> bool:
    """Whether the claim is a Gibbs step: it leaves out a variable, and depends on one that it leaves out.

    A claim that only leaves one out may be an unfinished posterior, which must not fail as a step.
    """
    if not isinstance(claim := defined["claim"], Mapping):
        return False
    model = defined["model"]
    others = set(getattr(model, "named_vars", ())) - set(claim)
    is_partial = any(rv.name in others for rv in getattr(model, "free_RVs", ()))
    takes_another = any(
        argument.name in others or argument.kind is argument.VAR_KEYWORD
        for function in filter(callable, claim.values())
        for argument in inspect.signature(function).parameters.values()
    )
    return bool((is_partial and takes_another) or defined.get("integrate_out") or defined.get("given"))


def _is_the_joint_density(defined: Defined) -> bool:
    """Whether `logp` takes the model's variables. That of a CustomDist takes a value first."""
    try:
        first = next(iter(inspect.signature(defined["logp"]).parameters.values()))
    except (TypeError, ValueError, StopIteration):
        return False
    free = [rv.name for rv in getattr(defined["model"], "free_RVs", ())]
    is_unconstrained = first.name.endswith("__") and first.name.startswith(tuple(free))
    return first.kind is first.VAR_KEYWORD or first.name in free or is_unconstrained


_CHECKS = {
    "posterior": _Verifier(("model", "claim"), (), lambda defined: not _is_a_step(defined)),
    "conditional": _Verifier(("model", "claim"), ("given", "integrate_out"), _is_a_step),
    "predictive": _Verifier(("model", "predictive"), (), lambda defined: type(defined["predictive"]) is dict),
    "evidence": _Verifier(
        ("model", "log_evidence"), (), lambda defined: isinstance(defined["log_evidence"], Real)
    ),
    "formula": _Verifier(("build_model", "build_claim"), ("check",), lambda defined: "claim" not in defined),
    "mean_field": _Verifier(
        ("model", "q"),
        ("update",),
        lambda defined: isinstance(defined["q"], Mapping) and ("update" in defined or "elbo" not in defined),
    ),
    "elbo": _Verifier(("model", "q", "elbo")),
    "em": _Verifier(("model", "step", "latent"), (), lambda defined: callable(defined["step"])),
    "density": _Verifier(("model", "logp"), ("grad", "hess", "integrate_out"), _is_the_joint_density),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE.py", help="a Python file, which is run")
    parser.add_argument(
        "--check",
        action="append",
        choices=_CHECKS,
        metavar="NAME",
        help=f"run only this one of {', '.join(_CHECKS)}; may be repeated (default: all that are defined)",
    )
    parser.add_argument("--seed", type=int, default=0, help="chooses the points compared (default 0)")


def execute(arguments: argparse.Namespace) -> int:
    path: Path = arguments.file
    # The claim's functions are the user's code too, so they run under the same guard.
    with as_script(path):
        defined = definitions(path)
        names = list(dict.fromkeys(arguments.check or _meant(defined)))
        for name in names or ["posterior"]:
            if missing := [each for each in _CHECKS[name].needs if each not in defined]:
                raise ValueError(f"{path} does not define {' or '.join(missing)}; {_wanted(names)}")
        results = [_run(name, defined, arguments.seed) for name in names]
    titles = [f"{path.stem}: {name}" if len(names) > 1 else path.stem for name in names]
    results = [replace(result, name=title) for result, title in zip(results, titles, strict=True)]
    return finish(results, as_json=arguments.json, seed=arguments.seed)


def _meant(defined: Defined) -> list[str]:
    """The checks to run. If none seems meant, the first that could run says what is wrong with its input."""
    complete = [name for name, check in _CHECKS.items() if all(each in defined for each in check.needs)]
    return [name for name in complete if _CHECKS[name].is_meant(defined)] or complete[:1]


def _wanted(names: list[str]) -> str:
    choices = dict.fromkeys(" and ".join(_CHECKS[name].needs) for name in names or _CHECKS)
    return f"outside any `if __name__` block, it must set {('; and ' if names else '; or ').join(choices)}"


def _run(name: str, defined: Defined, seed: int) -> Result:
    check = _CHECKS[name]
    arguments = [defined[each] for each in check.needs]
    options = {each: defined[each] for each in check.may_take if each in defined}
    if name == "evidence" and "claim" in defined and not _is_a_step(defined):
        options["posterior"] = defined["claim"]
    if name == "formula":
        data, inputs = defined.get("data", ()), defined.get("inputs", {})
        if not isinstance(inputs, Mapping):
            raise ValueError(f"inputs must be a dict, but it is of type {type(inputs).__name__}")
        arguments += data if isinstance(data, tuple) else [data]
        options = {**inputs, **options}
    verify = getattr(import_module("conjucheck"), "verify" if name == "posterior" else f"verify_{name}")
    return verify(*arguments, **options, seed=seed)
