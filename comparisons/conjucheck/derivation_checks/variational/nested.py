"""A part whose distribution depends on another: q(mu | Lambda) q(Lambda), or a scale given its label.

By the tower rule, E[f] = E[E[f | parent]]. So each point of the parent's rule is replaced by the child's rule
at that point. That is exact if the child's rule is at each of them, and the parent's is on the inner mean.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial, reduce
from itertools import count, islice

import numpy as np

from conjucheck.derivation_checks.variational.parts import Part, RuleTrial
from conjucheck.derivation_checks.variational.rules import Quadrature, evenly, summed
from conjucheck.derivation_checks.variational.summands import Summand
from conjucheck.factor_graph.density import Point, join, only, point_of, repeat
from conjucheck.factor_graph.incidence import Incidence, by_unit
from conjucheck_analytic.distributions.bayes_net import Conditional, Points
from conjucheck_arguments import Array

_MOST_POINTS = 512
"""Of the parent's rule. Each takes a distribution of its own."""


class NoConditional(ValueError):
    """At one value of the variables that it is conditioned on."""


def with_child(
    parts: Sequence[Part],
    parents: Collection[str],
    child: Callable[[Point], Part],
    rng: np.random.Generator,
    factor: Conditional | None = None,
) -> list[Part]:
    """Adds a part that depends on some variables, and so joins the parts that hold those.

    Its `factor`, if it has one, makes many draws at once.
    """
    joined = [part for part in parts if set(part.names).intersection(parents)]
    if not joined:
        return [*parts, child({})]
    parent = reduce(lambda first, second: NestedPart(first, (), lambda _: second, rng), joined)
    return [
        *(part for part in parts if part not in joined),
        NestedPart(parent, [*parents], child, rng, factor),
    ]


class NestedPart(Part):
    def __init__(
        self,
        parent: Part,
        parents: Sequence[str],
        child: Callable[[Point], Part],
        rng: np.random.Generator,
        factor: Conditional | None = None,
    ) -> None:
        """The child depends on the `parents`, which are among the parent part's variables."""
        self._parent, self._parents, self._child = parent, parents, child
        self._factor, self._rng = factor, rng
        self._children: dict[bytes, Part] = {}
        self._example = self._at(point_of(parent.probes(1, rng), 0))
        self.names, self.name = [*parent.names, *self._example.names], self._example.name
        self.dimension = parent.dimension + self._example.dimension
        self.discrete = parent.discrete or self._example.discrete

    def _at(self, point: Point) -> Part:
        key = b"".join(np.asarray(point[name], dtype=float).tobytes() for name in self._parents)
        if key not in self._children:
            self._children[key] = self._child(only(point, self._parents))
        return self._children[key]

    def probes(self, n: int, rng: np.random.Generator) -> Points:
        points = self._parent.probes(n, rng)
        return {**points, **join([self._at(point_of(points, i)).probes(1, rng) for i in range(n)])}

    def at_scores(self, z: Array, rng: np.random.Generator) -> Points:
        first, rest = np.hsplit(z, [self._parent.dimension])
        points = self._parent.at_scores(first, rng)
        if not self._parents:
            return {**points, **self._example.at_scores(rest, rng)}
        if self._factor:
            return {**points, self.name: self._factor.sample(len(z), rng, points)}
        children = [self._at(point_of(points, i)).at_scores(rest[[i]], rng) for i in range(len(z))]
        return {**points, **join(children)}

    def slips(self) -> Iterator[tuple[str, Part]]:
        def slipped(place: int, point: Point) -> Part:
            return list(self._at(point).slips())[place][1]

        for place, (words, _) in enumerate(self._example.slips()):
            yield words, NestedPart(self._parent, self._parents, partial(slipped, place), self._rng)
        for words, parent in self._parent.slips():
            yield words, NestedPart(parent, self._parents, self._child, self._rng)

    def trials(self, term: Summand, rng: np.random.Generator) -> Iterator[RuleTrial]:
        if not set(term.names).intersection(self._example.names):
            yield from self._parent.trials(term, rng)
            return
        outer = replace(term, names=[*term.names, *self._parents], incidence=partial(self._incidence, term))
        for place in count():
            inner = cache(partial(_trial, term, place, rng))
            try:
                inner(self._example)
            except NoConditional:
                return
            for trial in self._parent.trials(outer, rng):
                with suppress(NoConditional):
                    if len(trial.rule) <= _MOST_POINTS:
                        yield self._composed(trial, inner)

    def _composed(self, outer: RuleTrial, inner: Callable[[Part], RuleTrial]) -> RuleTrial:
        def nested(
            rule: Quadrature | None, own: Callable[[RuleTrial], Quadrature | None]
        ) -> list[Quadrature]:
            return [
                Quadrature(repeat(point, 1), weights[None]) * found
                for point, weights in (rule or ())
                if (found := own(inner(self._at(point))))
            ]

        rule = nested(outer.rule, lambda trial: trial.rule)
        used = evenly(join([repeat(point, 1) for point, _ in outer.rule]))
        nulls = nested(outer.null, lambda trial: trial.rule) + nested(used, lambda trial: trial.null)
        return RuleTrial(
            summed(rule),
            summed(nulls) if nulls else None,
            outer.is_numerical or inner(self._example).is_numerical,
        )

    def _incidence(self, term: Summand, names: Sequence[str]) -> Incidence | None:
        """Guesses that each row of the child goes with one entry of the parent. The rule's test will tell."""
        own, through = term.incidence(names), term.incidence(self._example.names)
        if own is None or through is None or through.shape[1] % own.shape[1]:
            return own
        return own + by_unit(through, own.shape[1])


def _trial(term: Summand, place: int, rng: np.random.Generator, child: Part) -> RuleTrial:
    for trial in islice(child.trials(term, rng), place, None):
        return trial
    raise NoConditional
