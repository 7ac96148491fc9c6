"""Which problems a sampler is run on."""

from collections.abc import Iterable

from conjucheck.catalogue import PROBLEMS
from conjucheck.catalogue.problems import Problem, own_problem
from conjucheck_arguments import choice

Selection = str | Problem | Iterable[str | Problem] | None

_DEFAULT = ("coin", "bernoulli", "horse_kicks", "poll", "midge", "diabetes")
"""Narrow and skewed, bounded and on a simplex, a scale that spreads a mean, and strong correlations."""
_TAGS = list(dict.fromkeys(tag for problem in PROBLEMS.values() for tag in problem.tags))


def select(problems: Selection, tags: str | Iterable[str] | None) -> list[Problem]:
    """`problems` holds Problems, models, names, or tags that stand for their problems; `tags` narrows it."""
    if problems is None:
        problems = _DEFAULT if tags is None else list(PROBLEMS)
    chosen = list(dict.fromkeys(problem for item in _listed(problems) for problem in _resolved(item)))
    if tags is not None:
        wanted = {choice("tag", tag, _TAGS) for tag in _listed(tags)}
        chosen = [problem for problem in chosen if wanted.intersection(problem.tags)]
    if not chosen:
        raise ValueError("problems and tags select no problem, so there is nothing to check")
    return chosen


def _resolved(item: object) -> list[Problem]:
    if not isinstance(item, str):
        return [own_problem(item)]
    word = choice("problem", item, [*PROBLEMS, *_TAGS])
    return [problem for problem in PROBLEMS.values() if word in (problem.name, *problem.tags)]


def _listed(selection: Selection) -> Iterable[object]:
    return selection if isinstance(selection, Iterable) and not isinstance(selection, str) else [selection]
