"""Every family and every problem, by name. Each module of `entries` lists its own `FAMILIES`."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from conjucheck.catalogue import entries
from conjucheck.catalogue.problems import FamilyProblem
from conjucheck.catalogue.records import Family
from conjucheck_arguments import choice

FAMILIES: dict[str, Family] = {
    entry.name: entry
    for module in iter_modules(entries.__path__)
    for entry in import_module(f"{entries.__name__}.{module.name}").FAMILIES
}
PROBLEMS: dict[str, FamilyProblem] = {
    example.name: FamilyProblem(entry, example) for entry in FAMILIES.values() for example in entry.problems
}


def family(name: str) -> Family:
    if isinstance(name, str) and name in PROBLEMS and name not in FAMILIES:
        raise ValueError(f"{name} is a problem, not a family. Its family is {PROBLEMS[name].family}")
    return FAMILIES[choice("family", name, FAMILIES)]


def problem(name: str) -> FamilyProblem:
    """A built-in problem, with its `inputs`, its `exact()` Solution and its PyMC `model()`."""
    if isinstance(name, str) and name in FAMILIES and name not in PROBLEMS:
        examples = ", ".join(example.name for example in FAMILIES[name].problems)
        raise ValueError(f"{name} is a family, not a problem. Its problems are {examples}")
    return PROBLEMS[choice("problem", name, PROBLEMS)]


def resolved(given: Any) -> Any:
    """A name stands for its built-in problem, and anything else for itself."""
    return problem(given) if isinstance(given, str) else given
