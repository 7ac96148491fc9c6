"""Labels that form a Markov chain, summed by the forward–backward algorithm (Rabiner 1989).

Their log density is a sum of tables, one for each pair of neighbours. With log beta[last, k] = 0,

    log beta[t, j] = logsumexp_k(table[t, j, k] + log beta[t + 1, k])

and alpha runs the same way from the first label. Both cost steps × values². With a maximum in place of the
sum, they give the likeliest path (Viterbi 1967).
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
from scipy.special import logsumexp, ndtr, softmax

from conjucheck_analytic.distributions.base import Distribution, Size
from conjucheck_analytic.distributions.counts import Categorical
from conjucheck_arguments import Array

_TIE = 1e-9


@dataclass(frozen=True, eq=False)
class LabelChain(Distribution):
    """At each of n points, `tables` (n, labels, values, values) weighs each label given the one before it.

    They hold logs. For the first label, every row of the table is the same. The values count from `low`.
    """

    tables: Array
    low: Array
    layout: Size

    discrete = True

    @property
    def shape(self) -> Size:
        return (len(self.tables), *self.layout)

    @np.errstate(invalid="ignore")
    def _passes(self, add: np.ufunc, *, forward: bool) -> Array:
        """(n, labels, values): the weight of the labels up to each one, or of those after it."""
        logs, last = np.zeros(self.tables.shape[:3]), self.tables.shape[1] - 1
        if forward:
            logs[:, 0] = self.tables[:, 0, 0]
            for t in range(last):
                logs[:, t + 1] = add.reduce(logs[:, t, :, None] + self.tables[:, t + 1], axis=1)
        else:
            for t in range(last, 0, -1):
                logs[:, t - 1] = add.reduce(self.tables[:, t] + logs[:, t, None], axis=2)
        return logs

    @cached_property
    def _beta(self) -> Array:
        return self._passes(np.logaddexp, forward=False)

    @property
    def log_mass(self) -> Array:
        return logsumexp(self.tables[:, 0, 0] + self._beta[:, 0], axis=1)

    @cached_property
    @np.errstate(invalid="ignore")
    def transitions(self) -> Array:
        """The chances of each label given the one before. After an impossible one they are all 0."""
        return np.nan_to_num(softmax(self.tables + self._beta[:, :, None], axis=3))

    @cached_property
    def chances(self) -> Array:
        """(n, labels, values)"""
        return softmax(self._passes(np.logaddexp, forward=True) + self._beta, axis=2)

    def marginal(self) -> Categorical:
        return Categorical(self.chances.reshape(*self.shape, -1), float(self.low[0]))

    @np.errstate(invalid="ignore")
    def mode(self) -> Array:
        """NaN where two paths tie."""
        best = self._passes(np.maximum, forward=True) + self._passes(np.maximum, forward=False)
        is_tied = np.sum(best >= best.max(axis=2, keepdims=True) - _TIE, axis=2) > 1
        return np.where(is_tied, np.nan, self.low + best.argmax(axis=2)).reshape(self.shape)

    def segment(self, place: slice, layout: Size, before: Array | None) -> "LabelChain":
        """Some labels in a row, given the value (n,) of the one before. Later ones are summed out."""
        tables = self.tables[:, place].copy()
        tables[:, -1] += self._beta[:, place.stop - 1, None]
        if before is not None:
            tables = np.array(np.broadcast_to(tables, (len(before), *tables.shape[1:])))
            rows = np.clip(np.nan_to_num(before - self.low[place.start - 1]), 0, tables.shape[2] - 1)
            tables[:, 0] = tables[np.arange(len(tables)), 0, rows.astype(int), None]
        return LabelChain(tables, self.low[place], layout)

    def _steps(self, values: Array) -> tuple[Array, np.ndarray]:
        """Each label's number from 0, and the index of the row that follows from the label before it."""
        labels = values.reshape(len(values), prod(self.layout)) - self.low
        before = np.clip(np.nan_to_num(np.roll(labels, 1, axis=1)), 0, self.tables.shape[2] - 1).astype(int)
        points = np.arange(len(labels))[:, None] % len(self.tables)
        return labels, np.array(np.broadcast_arrays(points, np.arange(labels.shape[1]), before))

    @np.errstate(invalid="ignore")
    def logpdf(self, values: Array) -> Array:
        labels, rows = self._steps(values)
        is_valid = (labels >= 0) & (labels < self.tables.shape[2]) & (labels == np.round(labels))
        logs = self.tables[*rows, np.where(is_valid, labels, 0).astype(int)]
        return np.where(is_valid, logs, -np.inf).sum(axis=1) - self.log_mass

    def sample(self, size: Size, rng: np.random.Generator) -> Array:
        return self.from_normal(rng.standard_normal(size))

    @np.errstate(invalid="ignore", divide="ignore")
    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        labels, rows = self._steps(values)
        return Categorical(self.transitions[*rows]).to_normal(labels, rng)

    def inverts(self, entries: int, *, has_parents: bool) -> bool:
        return True

    def from_normal(self, z: Array) -> Array:
        shares, ends = ndtr(z).reshape(len(z), prod(self.layout)), np.cumsum(self.transitions, axis=3)
        labels, points = np.zeros(shares.shape, dtype=int), np.arange(len(z)) % len(self.tables)
        for t in range(shares.shape[1]):
            row = ends[points, t, labels[:, t - 1]]
            labels[:, t] = np.sum((row < shares[:, t, None] * row[:, -1:]) | (row == 0), axis=1)
        return (self.low + labels).reshape(z.shape)
