"""The log density of one variable's best factor: the log joint, averaged over the other factors."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from conjucheck.derivation_checks.variational.expectation import Averager, ExpectedTerms, Summand, error_of
from conjucheck.derivation_checks.variational.parts import Part
from conjucheck.factor_graph.density import Density, Point, Vectorised, point_of, repeat
from conjucheck.factor_graph.incidence import adds_up, swaps
from conjucheck.factor_graph.terms import Batch
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array
from conjucheck_arguments.values import EPS

_POINTS = 256
_INTERACTION = 1e3 * EPS
"""Relative to the size of the terms: less than this may be rounding."""
_ROUNDINGS = 16
"""The identity allows so many roundings of a density's size."""


class BestFactor:
    """`draws` are likely values of the variable. With `rows`, each of those has a factor of its own."""

    def __init__(
        self,
        density: Density,
        terms: Mapping[str, Summand],
        parts: Mapping[str, Part],
        name: str,
        draws: Array,
        rng: np.random.Generator,
        rows: tuple[int, ...] = (),
    ) -> None:
        self._density, self.name, self.draws = density, name, draws
        self.kept = f"{name}, row by row" if rows else name
        own = {key: term for key, term in terms.items() if name in term.names}
        if rows:
            own = {key: _row_by_row(term, name, self.kept, rows) for key, term in own.items()}
        others = [part for other, part in parts.items() if rows or other != name]
        self.averager = Averager(own, others, {self.kept: draws}, _POINTS, rng)
        self.expectation = self.averager.expectation(own, [self.kept])
        self._offsets = np.zeros(1)
        if not self.expectation.is_exact:
            # An error that is the same at every point does no harm.
            values = self.expectation({self.kept: draws})[0]
            self._offsets = np.mean(
                values - values.mean(axis=1, keepdims=True), axis=0, where=np.isfinite(values)
            )
        states = {**self.averager.states, name: self.averager.states[self.kept]}
        possible = np.flatnonzero(np.isfinite(density({k: states[k] for k in density.variables})[0]))
        self._state = (
            point_of(states, possible[0]) if len(possible) and name in density.joint.transforms else None
        )

    def at_draws(self, expectation: ExpectedTerms) -> Array:
        return expectation({self.kept: self.draws})[0].mean(axis=1)

    @property
    def density(self) -> Density:
        def at(point: Point, moved: int | None) -> tuple[float, float]:
            (value,), (size,) = self._at_each(repeat(point, 1))
            return float(value), float(size)

        alone = self._density.over([self.name], Vectorised(at, self._at_each))
        return replace(alone, rounded_constants=0, cost=self.expectation.cost)

    def _at_each(self, points: Points) -> tuple[Array, Array]:
        """The error of an inexact rule is passed on as a size that would cause as much rounding."""
        replicates, sizes = self.expectation({self.kept: points[self.name]})
        values = replicates.mean(axis=1)
        if self._state:  # a transform, such as an ordering, narrows the support and is in no term
            others = {k: self._state[k] for k in self._density.variables if k != self.name}
            values[np.isneginf(self._density.given(others)({self.name: points[self.name]})[0])] = -np.inf
        errors = error_of(replicates - self._offsets) + rounding_of_constants(self._density) * sizes
        return values, np.where(np.isfinite(values), sizes + errors / (_ROUNDINGS * EPS), 0)

    def adds_up(self, rows: tuple[int, ...]) -> bool:
        """Whether the rows do not interact."""
        pairs = (swaps(self.draws[i], self.draws[-1 - i], rows) for i in range(min(len(self.draws) // 2, 8)))
        return all(adds_up(lambda x: self._at_each({self.name: x}), each, _INTERACTION) for each in pairs)


def _row_by_row(term: Summand, name: str, kept: str, rows: tuple[int, ...]) -> Summand:
    count = math.prod(rows)
    function = partial(_each_row_replaced, term, name, kept, rows)
    return Summand([*term.names, kept], function, term.width * count, count, term.incidence)


def _each_row_replaced(term: Summand, name: str, kept: str, rows: tuple[int, ...], batch: Batch) -> Array:
    """The sum over the rows of the term, with that one row taken from `kept`."""
    count, ndim = math.prod(rows), batch[name].ndim - 2
    n = max(len(batch[each]) for each in (*term.names, kept))
    is_own = np.eye(count, dtype=bool).reshape(count, 1, *rows, *[1] * (ndim - len(rows)))
    mixed = np.where(is_own, batch[kept][:, None], batch[name][:, None])
    mixed = np.broadcast_to(mixed, (n, *mixed.shape[1:])).reshape(n * count, *mixed.shape[2:])
    others = {each: batch[each].repeat(count if len(batch[each]) > 1 else 1, axis=0) for each in term.names}
    found = term.function(others | {name: mixed})
    return found.reshape(n, count, *found.shape[1:]).sum(axis=1)
