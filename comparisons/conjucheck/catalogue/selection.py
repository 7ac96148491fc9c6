"""Which problems a sampler is run on."""

from collections.abc import Iterable

from conjucheck.catalogue import PROBLEMS
from conjucheck.catalogue.records import Problem
from conjucheck_arguments import choice

Selection = str | Problem | Iterable[str | Problem] | None

_DEFAULT = ("coin", "bernoulli", "horse_kicks", "poll", "midge", "diabetes")
"""Narrow and skewed, bounded and on a simplex, a scale that spreads a mean, and strong correlations."""


def select(problems: Selection, tags: str | Iterable[str] | None) -> list[Problem]:
    """`problems` holds names, or tags that stand for all their problems. `tags` narrows the choice."""
    tagged: dict[str, list[str]] = {}
    for problem in PROBLEMS.values():
        for tag in problem.tags:
            tagged.setdefault(tag, []).append(problem.name)

    if problems is None:
        problems = _DEFAULT if tags is None else list(PROBLEMS)
    words = [choice("problem", word, [*PROBLEMS, *tagged]) for word in _words(problems)]
    names = dict.fromkeys(name for word in words for name in tagged.get(word, [word]))
    chosen = [PROBLEMS[name] for name in names]
    if tags is not None:
        wanted = {choice("tag", tag, tagged) for tag in _words(tags)}
        chosen = [problem for problem in chosen if wanted.intersection(problem.tags)]
    if not chosen:
        raise ValueError("problems and tags select no problem, so there is nothing to check")
    return chosen


def _words(selection: Selection) -> list[object]:
    items = selection if isinstance(selection, Iterable) and not isinstance(selection, str) else [selection]
    return [item.name if isinstance(item, Problem) else item for item in items]
