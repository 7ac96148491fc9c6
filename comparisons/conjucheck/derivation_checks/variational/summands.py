"""The terms of a log joint, as functions of the variables that q and its update name.

A key may be a Deterministic y = f(x), which brings a term log |dx/dy| of its own, or an entry of an array.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np

from conjucheck.bayes_identity.diagnosis.slips import term_titles
from conjucheck.bayes_identity.statement import Key, Names
from conjucheck.factor_graph.density import Density, at_entry, take
from conjucheck.factor_graph.incidence import Incidence
from conjucheck.factor_graph.terms import Batch, Terms, as_batch, names_in, summands
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.distributions.gaussian import Stacking
from conjucheck_arguments import Array


@dataclass(frozen=True, eq=False)
class Summand:
    names: Sequence[str]
    function: Callable[[Batch], Array]
    """Gives shape (points, points of a rule, entries)."""
    width: int
    """The size of the largest array that one evaluation makes."""
    cost: int = 1
    """In evaluations of the model."""
    incidence: Callable[[Sequence[str]], Incidence | None] = lambda names: None
    """Gives the entries of these variables that each entry of the term holds, if the graph tells."""
    title: str = ""
    """What a message calls it."""


def added(terms: Sequence[Summand]) -> Summand:
    """Their sum, entry by entry."""

    def incidence(names: Sequence[str]) -> Incidence | None:
        each = [term.incidence(names) for term in terms]
        return None if any(one is None for one in each) else reduce(add, each)

    return Summand(
        list(dict.fromkeys(name for term in terms for name in term.names)),
        lambda batch: reduce(add, (term.function(batch) for term in terms)),
        max(term.width for term in terms),
        sum(term.cost for term in terms),
        incidence,
        " and ".join(term.title for term in terms),
    )


def model_terms(density: Density, example: Points) -> dict[str, Summand]:
    """By the name of the variable or potential that each comes from. `example` gives the shapes."""
    joint, like, terms = density.joint, as_batch(take(example, slice(1))), {}
    titles, potentials = term_titles(joint.model), {each.name for each in joint.model.potentials}
    labels = {name for name, variable in density.variables.items() if variable.discrete}
    for key, graph in joint.terms.items():
        # A sum over labels is undone, to show their structure. The parts of a Gaussian's are not linear.
        is_split = key in labels or (
            key in potentials and bool(labels.intersection(names_in([graph], joint.values)))
        )
        graphs = (
            summands(graph, joint.values.values(), is_potential=key in potentials) if is_split else [graph]
        )
        function = Terms(graphs, joint.values)
        function(like)
        incidence = partial(function.incidence, like=like)
        terms[key] = Summand(function.names, function, function.width, incidence=incidence, title=titles[key])
    return terms


def flattened(batch: Batch, names: Collection[str]) -> tuple[tuple[int, ...], Points]:
    """The two axes in front of these variables, and their values with one axis in place of those."""
    front = np.broadcast_shapes(*(batch[name].shape[:2] for name in names))
    shapes = {name: batch[name].shape[2:] for name in names}
    return front, {k: np.broadcast_to(batch[k], front + x).reshape(-1, *x) for k, x in shapes.items()}


class Substitution:
    """Builds the model's variables from the values of some keys. A later key overrides an earlier one."""

    def __init__(self, names: Names, keys: Mapping[str, Key]) -> None:
        self._names, self._keys = names, dict[str, dict[str, Key]]()
        for text, key in keys.items():
            source = names.source(key.name)
            self._keys[source] = (self._keys.get(source, {}) if key.index else {}) | {text: key}

    def omitted(self) -> list[str]:
        """The variables with an entry that no key names."""
        covered = {
            name: np.zeros(each.shape, dtype=bool) for name, each in self._names.density.variables.items()
        }
        for source, keys in self._keys.items():
            for key in keys.values():
                covered[source][key.index] = True
        return [name for name, mask in covered.items() if not mask.all()]

    def in_model(self, points: Points) -> dict[str, Array]:
        return {source: self._built(source, points)[0] for source in self._keys}

    def terms(self, terms: Mapping[str, Summand]) -> dict[str, Summand]:
        """The model's terms in these keys, and the Jacobians."""
        found = {key: self._term(term) for key, term in terms.items()}
        for source, keys in self._keys.items():
            if (name := list(keys.values())[-1].name) != source:
                title, size = f"the Jacobian of {name}", int(np.prod(self._names.shape(source)))
                found[title] = Summand(list(keys), partial(self._jacobian, source), size, title=title)
        return found

    def _built(self, source: str, points: Points) -> tuple[Array, Array]:
        """One variable, and the log Jacobian of the last key's array."""
        name, array = source, self._names.start[source]

        def backward() -> tuple[Array, Array]:
            return (array, np.zeros(1)) if name == source else self._names.inverse(name).backward(array)

        for text, key in self._keys[source].items():
            if key.index:
                array = array if key.name == name else self._names.values(key.name, {source: backward()[0]})
                n = max(len(array), len(points[text]))
                array = np.array(np.broadcast_to(array, (n, *array.shape[1:])), dtype=float)
                array[at_entry(key.index)] = points[text]
            name, array = key.name, array if key.index else points[text]
        return backward()

    def _in_batch(self, source: str, batch: Batch) -> list[Array]:
        front, points = flattened(batch, self._keys[source])
        return [
            x.reshape((front if len(x) > 1 else (1, 1)) + x.shape[1:]) for x in self._built(source, points)
        ]

    def _jacobian(self, source: str, batch: Batch) -> Array:
        return self._in_batch(source, batch)[1][..., None]

    def _term(self, term: Summand) -> Summand:
        built = [name for name in term.names if self._keys.get(name, {name: Key(name)}) != {name: Key(name)}]

        def function(batch: Batch) -> Array:
            return term.function({**batch, **{name: self._in_batch(name, batch)[0] for name in built}})

        texts = [text for name in term.names for text in self._keys.get(name, [name])]
        return Summand(texts, function, term.width, term.cost, partial(self._incidence, term), term.title)

    def _incidence(self, term: Summand, texts: Sequence[str]) -> Incidence | None:
        """A Deterministic is taken to work entry by entry. If it does not, the rule fails its test."""
        keys = {text: key for own in self._keys.values() for text, key in own.items()}
        sources = {text: self._names.source(keys[text].name) for text in texts}
        layout = Stacking({source: self._names.shape(source) for source in sources.values()})
        columns, found = layout.split(np.arange(layout.size)), term.incidence(list(layout.shapes))
        picked = [np.ravel(columns[sources[text]][keys[text].index]) for text in texts]
        return None if found is None else found[:, np.concatenate(picked)]
