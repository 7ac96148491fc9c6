"""Every family and every problem, by name. Each module of `entries` lists its own `FAMILIES`."""

from dataclasses import replace
from importlib import import_module
from pkgutil import iter_modules

from conjucheck.catalogue import entries
from conjucheck.catalogue.records import Family, Problem
from conjucheck_arguments import choice

FAMILIES: dict[str, Family] = {
    entry.name: replace(
        entry, problems=tuple(replace(listed, family=entry.name) for listed in entry.problems)
    )
    for module in iter_modules(entries.__path__)
    for entry in import_module(f"{entries.__name__}.{module.name}").FAMILIES
}
PROBLEMS: dict[str, Problem] = {
    listed.name: listed for entry in FAMILIES.values() for listed in entry.problems
}


def family(name: str) -> Family:
    if isinstance(name, str) and name in PROBLEMS and name not in FAMILIES:
        raise ValueError(f"{name} is a problem, not a family. Its family is {PROBLEMS[name].family}")
    return FAMILIES[choice("family", name, FAMILIES)]


def problem(name: str) -> Problem:
    """A built-in problem, with its `inputs`, its `exact()` Solution and its PyMC `model()`."""
    return PROBLEMS[choice("problem", name, PROBLEMS)]
