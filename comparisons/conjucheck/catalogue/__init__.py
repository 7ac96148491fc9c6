"""The built-in families and problems, by name.

families     each closed form and its twin, with what the commands need to know of them
examples     data and a prior for each family, from `datasets` where several share them
problems     `Problem`: a PyMC model with its exact answer
weak_priors  the priors that `fit` falls back on
condense     a few weighted observations in place of many, for quick sampling
"""

from collections.abc import Iterable
from typing import Any

from conjucheck.catalogue.examples import EXAMPLES
from conjucheck.catalogue.families import FAMILIES as FAMILIES
from conjucheck.catalogue.families import Family
from conjucheck.catalogue.problems import FamilyProblem, Problem, StandaloneProblem, own_problem
from conjucheck_arguments import choice

PROBLEMS = {
    each.name: FamilyProblem(FAMILIES[each.family], each) if each.family else StandaloneProblem(each)
    for each in EXAMPLES
}

Selection = str | Problem | Iterable[str | Problem] | None

_DEFAULT_SELECTION = ("coin", "bernoulli", "horse_kicks", "poll", "midge", "diabetes", "bioassay", "funnel")
"""Narrow and skewed, bounded and on a simplex, a scale that spreads a mean, and strong correlations.

The first six are nearly Gaussian. The last two have the steep walls and the changing curvature that bring out
a fault in clipping, or in how a trajectory is built.
"""
_TAGS = list(dict.fromkeys(tag for problem in PROBLEMS.values() for tag in problem.tags))


def family(name: str) -> Family:
    if isinstance(name, str) and name in PROBLEMS and name not in FAMILIES:
        own = PROBLEMS[name].family
        raise ValueError(
            f"{name} is a problem, not a family. {f'Its family is {own}' if own else 'It has none'}"
        )
    return FAMILIES[choice("family", name, FAMILIES)]


def problem(name: str) -> Problem:
    """A built-in problem, with its `inputs`, its `exact()` Solution and its PyMC `model()`."""
    if isinstance(name, str) and name in FAMILIES and name not in PROBLEMS:
        examples = ", ".join(example.name for example in FAMILIES[name].problems)
        raise ValueError(f"{name} is a family, not a problem. Its problems are {examples}")
    return PROBLEMS[choice("problem", name, PROBLEMS)]


def resolved(given: Any) -> Any:
    """A name stands for its built-in problem, and anything else for itself."""
    return problem(given) if isinstance(given, str) else given


def select(problems: Selection, tags: str | Iterable[str] | None) -> list[Problem]:
    """`problems` holds Problems, models, names, or tags that stand for their problems; `tags` narrows it."""
    if problems is None:
        problems = _DEFAULT_SELECTION if tags is None else list(PROBLEMS)
    chosen = list(dict.fromkeys(problem for item in _listed(problems) for problem in _problems_of(item)))
    if tags is not None:
        wanted = {choice("tag", tag, _TAGS) for tag in _listed(tags)}
        chosen = [problem for problem in chosen if wanted.intersection(problem.tags)]
    if not chosen:
        raise ValueError("problems and tags select no problem, so there is nothing to check")
    return chosen


def _problems_of(item: object) -> list[Problem]:
    if not isinstance(item, str):
        return [own_problem(item)]
    word = choice("problem", item, [*PROBLEMS, *_TAGS])
    return [problem for problem in PROBLEMS.values() if word in (problem.name, *problem.tags)]


def _listed(selection: Selection) -> Iterable[object]:
    return selection if isinstance(selection, Iterable) and not isinstance(selection, str) else [selection]
