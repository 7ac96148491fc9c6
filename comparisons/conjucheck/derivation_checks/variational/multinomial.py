"""Counts that are split among sources, with a fixed sum: the latent counts of Poisson factorisation.

Independent Poisson counts with a given sum n are multinomial, and their log density is linear in the counts
but for a part with no parameter. So the K corners, at which one source has all n, tell both the chances p and
the expectation of a term:

    log density at corner k = n log p[k] + constant        E[term] = Σ_k p[k] · term(corner k) + constant
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse, stats
from scipy.sparse.csgraph import connected_components
from scipy.special import entr, gammaln, log_softmax

from conjucheck.derivation_checks.variational.labels import LabelsPart, counts_part
from conjucheck.derivation_checks.variational.nested import NoConditional
from conjucheck.derivation_checks.variational.parts import PROBES, Part, RuleTrial
from conjucheck.derivation_checks.variational.rules import Quadrature, evenly
from conjucheck.derivation_checks.variational.summands import Summand
from conjucheck.factor_graph.density import OUT_OF_RANGE, Density, Point, repeat
from conjucheck.factor_graph.incidence import by_unit, sole_units, sums_by
from conjucheck.factor_graph.terms import as_batch
from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.distributions.frozen import Frozen
from conjucheck_arguments import Array

_MISFIT = 1e-10


@dataclass(frozen=True, eq=False)
class Split:
    """An array of counts, in groups that each have a fixed total."""

    name: str
    shape: Size
    members: np.ndarray
    """Shape (groups, sources): the place of each count in the flat array."""
    totals: Array

    def array(self, counts: Array) -> Array:
        """From shape (n, groups, sources) to (n, *shape)."""
        return counts.reshape(len(counts), -1)[:, np.argsort(self.members, axis=None)].reshape(
            -1, *self.shape
        )

    @property
    def corners(self) -> Array:
        return np.eye(self.members.shape[1])[:, None] * self.totals[:, None]

    def draws(self, n: int, weights: np.ndarray | float, rng: np.random.Generator) -> Array:
        weights = np.broadcast_to(weights, self.members.shape)
        p = weights / weights.sum(axis=1, keepdims=True)
        return rng.multinomial(self.totals.astype(np.int64), p, (n, len(p))).astype(float)

    def groups_in(self, term: Summand) -> np.ndarray | None:
        """For each entry of a term, the one group that it holds, or −1."""
        found, groups = term.incidence([self.name]), len(self.members)
        return None if found is None else sole_units(by_unit(found[:, self.members.ravel()], groups))


class MultinomialPart(Part):
    discrete = True

    def __init__(self, split: Split, p: Array, rng: np.random.Generator) -> None:
        """`p` has shape (groups, sources)."""
        self._split, self._p, self._rng = split, p, rng
        self.name, self.names, self.shape, self.dimension = split.name, [split.name], split.shape, p.size

    def _points(self, counts: Array) -> Points:
        return {self.name: self._split.array(counts)}

    def probes(self, n: int, rng: np.random.Generator) -> Points:
        return self._points(self._split.draws(n, self._p > 0, rng))

    def at_scores(self, z: Array, rng: np.random.Generator) -> Points:
        return self._points(self._split.draws(len(z), self._p, rng))

    @cached_property
    def _marginals(self) -> LabelsPart | None:
        """Each count alone is binomial."""
        n, p = self._split.array(np.array([self._split.totals[:, None] + 0 * self._p, self._p]))
        return counts_part(
            self.name, Frozen(stats.binom, {"n": n.astype(np.int64), "p": p}), self.shape, self._rng
        )

    @property
    def entropy(self) -> float | None:  # type: ignore[override]
        if not (marginals := self._marginals):
            return None
        totals, factorials = self._split.totals, np.sum(marginals.chances * gammaln(marginals.values + 1))
        return float(totals @ entr(self._p).sum(axis=1) - gammaln(totals + 1).sum() + factorials)

    def trials(self, term: Summand, rng: np.random.Generator) -> Iterator[RuleTrial]:
        split = self._split
        if (groups := split.groups_in(term)) is not None:
            probes, corners = split.draws(PROBES, self._p > 0, rng), self._points(split.corners)
            totals = split.totals[:, None]
            shares = np.where(totals, probes.mean(axis=0) / np.maximum(totals, 1), self._p)
            null = evenly(self._points(probes)) - Quadrature(corners, shares[groups].T)
            yield RuleTrial(Quadrature(corners, self._p[groups].T), null)
        if sole_units(term.incidence(self.names)) is not None and self._marginals:
            yield from self._marginals.trials(term, rng)


class ConditionalSplit:
    """The distribution of such counts given the other variables, read off the terms that hold them."""

    def __init__(self, split: Split, allowed: np.ndarray, terms: Sequence[Summand]) -> None:
        """`allowed` has shape (groups, sources). It is false where a rate is always 0."""
        self.split, self.allowed, self.terms = split, allowed, terms
        self._groups = np.concatenate([split.groups_in(term) for term in terms])

    @classmethod
    def of(
        cls, name: str, density: Density, terms: Sequence[Summand], point: Point
    ) -> "ConditionalSplit | None":
        """None unless the terms allow each group one total, of the model's own numbers, at this point."""
        variable, terms = density.variables[name], [term for term in terms if name in term.names]
        incidences = (
            [term.incidence([name]) for term in terms] if variable.discrete and variable.shape else [None]
        )
        if any(each is None for each in incidences):
            return None
        incidence = sparse.vstack(incidences, format="csr")
        count, labels = connected_components(incidence.T @ incidence, directed=False)
        sources = np.diff(incidence.indptr).max()
        if sources < 2 or np.any(np.bincount(labels) != sources):
            return None
        members = np.argsort(labels, kind="stable").reshape(count, sources)
        numbers = np.unique(np.concatenate([[0, 1], *map(np.ravel, density.constants)]))
        numbers = numbers[(numbers >= 0) & (numbers % 1 == 0)]
        with suppress(*OUT_OF_RANGE):
            ones = _values(terms, point, {name: np.ones((1, *variable.shape))})[0]
            ruled_out = incidence[np.isneginf(ones) & (np.diff(incidence.indptr) == 1)].indices
            allowed = ~np.isin(members, ruled_out)
            allowed |= ~allowed.any(axis=1, keepdims=True)
            found = cls(Split(name, variable.shape, members, np.zeros(count)), allowed, terms)
            first = np.eye(sources)[allowed.argmax(axis=1)]
            is_possible = np.isfinite([found._logs(point, number * first[None])[0] for number in numbers])
            if np.all(is_possible.sum(axis=0) == 1):
                return cls(replace(found.split, totals=numbers[is_possible.argmax(axis=0)]), allowed, terms)
        return None

    def _logs(self, point: Point, counts: Array) -> Array:
        """Shape (n, groups)."""
        values = _values(self.terms, point, {self.split.name: self.split.array(counts)})
        return sums_by(self._groups, len(self.split.totals), values)

    def given(self, point: Point, rng: np.random.Generator) -> MultinomialPart:
        """Bayes' identity must hold at random splits, and none with another total may be possible."""
        split = self.split
        corners, probes = self._logs(point, split.corners), split.draws(PROBES, self.allowed, rng)
        log_p = log_softmax(corners / np.maximum(split.totals, 1), axis=0).T
        factorials = gammaln(probes + 1).sum(axis=2)
        evidence = self._logs(point, probes) - np.sum(probes * log_p, axis=2, where=probes > 0) + factorials
        expected = corners.max(axis=0) - split.totals * log_p.max(axis=1) + gammaln(split.totals + 1)
        size = 1 + factorials + np.abs(np.where(self.allowed.T, corners, 0)).max(axis=0)
        another = probes + (rng.integers(probes.shape[2], size=(PROBES, 1, 1)) == np.arange(probes.shape[2]))
        holds = np.isfinite(size) & (np.abs(evidence - expected) <= _MISFIT * size)
        if not holds.all() or np.isfinite(self._logs(point, another)).any():
            raise NoConditional(f"{split.name} has fixed sums, but is not multinomial given them")
        return MultinomialPart(split, np.exp(log_p), rng)


def _values(terms: Sequence[Summand], point: Point, counts: Points) -> Array:
    """Shape (n, entries of the terms), at n values of the counts."""
    batch = as_batch(repeat(point, 1)) | {name: x[None] for name, x in counts.items()}
    return np.concatenate([term.function(batch)[0] for term in terms], axis=1)
