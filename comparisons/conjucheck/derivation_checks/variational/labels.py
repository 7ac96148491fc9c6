"""Exact expectations over an array of independent discrete entries, without listing all of its values."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import entr, ndtr

from conjucheck.derivation_checks.variational.parts import Edges, Part, RuleTrial
from conjucheck.derivation_checks.variational.rules import Quadrature, evenly
from conjucheck.factor_graph.density import take
from conjucheck.factor_graph.incidence import Incidence, colouring
from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.distributions.label_chain import LabelChain
from conjucheck_arguments import Array

_MOST_POINTS = 8192
_MOST_NUMBERS = 2e7
_PROBES = 6


class LabelsPart(Part):
    discrete = True

    def __init__(self, name: str, values: Array, chances: Array) -> None:
        """Both have shape (values of one entry, *the variable's shape)."""
        self.name, self.names, self.shape = name, [name], values.shape[1:]
        self._values, self.chances = (each.reshape(len(each), -1) for each in (values, chances))
        self.dimension, self.entropy = self._values.shape[1], float(entr(chances).sum())
        self._units, self._likeliest = np.arange(self.dimension), self.chances.argmax(axis=0)
        self.mean = self._points(self._likeliest[None])
        self.plugged_in = f"the likeliest value of {name} was used in place of its chances"

    def _points(self, choices: np.ndarray) -> Points:
        return {self.name: self._values[choices, self._units].reshape(-1, *self.shape)}

    def _choices(self, n: int, rng: np.random.Generator) -> Array:
        """Each entry goes through its possible values, in a random order."""
        is_possible = self.chances > 0
        order = np.argsort(-(is_possible * (1 + rng.random(self.chances.shape))), axis=0)
        turns = np.arange(n)[:, None] % is_possible.sum(axis=0)
        return rng.permuted(np.take_along_axis(order, turns, axis=0), axis=0)

    def probes(self, n: int, rng: np.random.Generator) -> Points:
        return self._points(self._choices(n, rng))

    def at_scores(self, z: Array, rng: np.random.Generator) -> Points:
        ends = np.cumsum(self.chances, axis=0)
        return self._points(np.sum([ndtr(z) * ends[-1] > end for end in ends], axis=0))

    def trials(self, incidence: Edges, rng: np.random.Generator) -> Iterator[RuleTrial]:
        probes = self._choices(max(_PROBES, len(self._values)), rng)
        holders = self._holders(incidence())
        is_tabled = holders is not None and self._fits(float(len(self._values)) ** len(holders))
        if holders is not None and is_tabled and len(holders) <= 2:
            yield self._trial(*self._table(holders), probes)
        for order in (1, 2):
            if self._fits(float(np.sum(self.chances > 0) - self.dimension) ** order / order):
                yield self._trial(*self._changes((order - 1) * self.dimension), probes)
        if holders is not None and is_tabled and len(holders) > 2:
            yield self._trial(*self._table(holders), probes)

    def _fits(self, count: float) -> bool:
        return count <= _MOST_POINTS and count * self.dimension <= _MOST_NUMBERS

    def _trial(self, choices: np.ndarray, weights: Callable[[Array], Array], probes: Array) -> RuleTrial:
        """`weights` takes chances. Given certainty of a probe, the rule must give the term at that probe."""
        certain = (np.arange(len(self._values))[:, None] == probe for probe in probes)
        theirs = np.mean([weights(chances.astype(float)) for chances in certain], axis=0)
        points = self._points(choices)
        return RuleTrial(
            Quadrature(points, weights(self.chances)),
            evenly(self._points(probes)) - Quadrature(points, theirs),
        )

    def _holders(self, incidence: Incidence | None) -> np.ndarray | None:
        """Colours the entries so that no entry of the term holds two of one colour.

        The result (colours, entries of the term) tells which one it holds, or some other of that colour.
        """
        if incidence is None or not self._fits(
            float(len(self._values)) ** min(np.diff(incidence.indptr).max(initial=0), 64)
        ):
            return None
        self._colours, (rows, units) = colouring(incidence), incidence.nonzero()
        holders = np.unique(self._colours, return_index=True)[1][:, None].repeat(incidence.shape[0], axis=1)
        holders[self._colours[units], rows] = units
        return holders

    def _table(self, holders: np.ndarray) -> tuple[np.ndarray, Callable[[Array], Array]]:
        """Every combination of a value for each colour. Each entry of the term has weights of its own."""
        table = np.indices((len(self._values),) * len(holders)).reshape(len(holders), -1)

        def weights(chances: Array) -> Array:
            product = np.ones((table.shape[1], holders.shape[1]))
            for choices, units in zip(table, holders, strict=True):
                product *= chances[choices][:, units]
            return product

        return table[self._colours].T, weights

    def _changes(self, reach: int) -> tuple[Array, Callable[..., Array]]:
        """The likeliest value, and each change to it of one entry, or of two that are within `reach`."""
        is_other = np.arange(len(self._values))[:, None] != self._likeliest
        values, units = np.nonzero((self.chances > 0) & is_other)
        singles = np.tile(self._likeliest, (len(units), 1))
        singles[np.arange(len(units)), units] = values
        first, second = units[:0], units[:0]
        if reach:
            first, second = np.nonzero((units[:, None] < units) & (units <= units[:, None] + reach))
        pairs = singles[first]
        pairs[np.arange(len(pairs)), units[second]] = values[second]

        def weights(chances: Array, neighbours: Array | None = None) -> Array:
            """`neighbours` are the joint chances of each entry and the next, if they are dependent."""
            alone = chances[values, units]
            both = alone[first] * alone[second]
            if neighbours is not None:
                both = neighbours[units[first], values[first], values[second]]
            alone = alone - sum(np.bincount(each, both, len(units)) for each in (first, second))
            return np.concatenate([[1 - alone.sum() - both.sum()], alone, both])[:, None]

        return np.vstack([self._likeliest, singles, pairs]), weights


class ChainPart(LabelsPart):
    """Labels that form a Markov chain."""

    def __init__(self, name: str, chain: LabelChain, shape: Size) -> None:
        (chances,), (transitions,) = chain.chances, chain.transitions
        values = chain.low + np.arange(chances.shape[1])[:, None]
        super().__init__(name, values.reshape(-1, *shape), chances.T.reshape(-1, *shape))
        self._chain, self._neighbours, self.entropy = chain, chances[:-1, :, None] * transitions[1:], None

    def at_scores(self, z: Array, rng: np.random.Generator) -> Points:
        return {self.name: self._chain.from_normal(z).reshape(-1, *self.shape)}

    def trials(self, incidence: Edges, rng: np.random.Generator) -> Iterator[RuleTrial]:
        choices, weights = self._changes(1)
        null = self._trial(choices, weights, self._choices(_PROBES, rng)).null
        yield RuleTrial(Quadrature(self._points(choices), weights(self.chances, self._neighbours)), null)


class CombinationsPart(Part):
    """Labels with any dependence, and few enough combinations to list with their chances."""

    discrete = True

    def __init__(self, combinations: Points, chances: Array) -> None:
        self._rule, self._ends = Quadrature(combinations, chances[:, None]), np.cumsum(chances)
        self.names, self.dimension = list(combinations), 1
        self.name = self.names[0]

    def probes(self, n: int, rng: np.random.Generator) -> Points:
        return take(self._rule.points, rng.choice(np.flatnonzero(self._rule.weights), n))

    def at_scores(self, z: Array, rng: np.random.Generator) -> Points:
        return take(self._rule.points, np.searchsorted(self._ends, ndtr(z[:, 0]) * self._ends[-1]))

    def trials(self, incidence: Edges, rng: np.random.Generator) -> Iterator[RuleTrial]:
        """The rule is exact on any term, so its test is empty."""
        probes = evenly(self.probes(1, rng))
        yield RuleTrial(self._rule, probes - probes)
