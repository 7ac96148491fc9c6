"""Lets a claim's functions take Deterministics, and arrays that hold the claim's earlier entries."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from conjucheck.bayes_identity.statement import Statement
from conjucheck.claims.conditional import FunctionOf, arguments_of
from conjucheck.claims.reading import is_distribution
from conjucheck_arguments import Array


def restated(claim: Any, statement: Statement) -> Any:
    """The claim, with functions that take only the statement's own variables."""
    if not isinstance(claim, Mapping):
        return claim
    return {
        text: entry if is_distribution(entry) else _rewritten(statement, text, entry)
        for text, entry in claim.items()
    }


def _rewritten(statement: Statement, text: str, function: Callable[..., Any]) -> Callable[..., Any]:
    place = list(statement.keys).index(text)
    known, later = list(statement.keys)[:place], list(statement.keys)[place:]
    recipes = {}
    for argument in inspect.signature(function).parameters.values():
        if argument.default is argument.empty or argument.name in known:
            parents = _parents(statement, text, argument.name, known)
            if parents is not None and parents != [argument.name]:
                recipes[argument.name] = parents
    if not recipes:
        return function
    taken = [name for name in arguments_of(text, function, [*known, *recipes], later) if name not in recipes]

    def rewritten(**given: Array) -> Any:
        made = {name: _value(statement, name, parents, given) for name, parents in recipes.items()}
        return function(**{name: given[name] for name in taken}, **made)

    needed = [*taken, *(parent for parents in recipes.values() for parent in parents)]
    return FunctionOf(list(dict.fromkeys(needed)), rewritten)


def _value(statement: Statement, name: str, parents: Sequence[str], given: Mapping[str, Array]) -> Any:
    names = statement.names
    own, _ = statement.in_model({parent: np.asarray(given[parent])[None] for parent in parents})
    value = np.array(names.values(name, {**names.start, **own})[0])
    is_discrete = name in names.whole.variables and names.whole.variables[name].discrete
    return (value.astype(np.int64) if is_discrete else value)[()]


def _parents(statement: Statement, text: str, argument: str, known: Sequence[str]) -> list[str] | None:
    """The `known` variables that make up an argument. None leaves it to the reader of claims."""
    names = statement.names
    if argument not in (*names.deterministics, *names.whole.variables):
        return None
    if argument in statement.keys and argument not in known:
        return None
    parents = []
    for source in names.parents(argument):
        keys = {each: key for each, key in statement.keys.items() if statement.sources[key.name] == source}
        earlier = [each for each in keys if each in known]
        is_gone = source in statement.integrated
        if not earlier and (is_gone or not any(key.index for key in keys.values())):
            through = f", which depends on {source}" if source != argument else ""
            cause = "is integrated out" if is_gone else "is not an earlier variable"
            raise ValueError(f"the claim for {text} takes {argument}{through}, which {cause}")
        if [keys[each].name for each in earlier] == [argument] and argument in known:
            return [argument]
        parents += earlier
    return parents
