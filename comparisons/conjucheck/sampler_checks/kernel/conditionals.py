"""Where each entry lies in its full conditional, from the slope and curvature of the log density.

Any function of the state makes a valid probe, so a poor Gaussian fit costs only power.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from conjucheck.factor_graph.density import take
from conjucheck.factor_graph.simulation import Simulation
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array

_NUDGE = 1e-4
_FARTHEST = 4.0
_TRIAL_POINTS = 64


@dataclass
class _Block:
    """Entries that share no term of the log density, so that one evaluation serves them all."""

    entries: list[int] = field(default_factory=list)
    terms: list[np.ndarray] = field(default_factory=list)
    """For each entry, the terms that read it."""
    taken: set[int] = field(default_factory=set)


class ConditionalScores:
    """Of one continuous variable. A positive one, or a simplex, is taken in logs."""

    def __init__(self, simulation: Simulation, name: str, reference: Points, most_blocks: int) -> None:
        self._simulation, self._name = simulation, name
        values = reference[name]
        self._positive = bool((values >= 0).all())
        self._simplex = self._positive and values.ndim > 1 and np.allclose(values.sum(axis=-1), 1)
        self._blocks = self._divided(take(reference, slice(_TRIAL_POINTS)), most_blocks)
        self.entries = [entry for block in self._blocks for entry in block.entries]
        """The flat index of each entry that has a score."""

    @np.errstate(all="ignore")
    def __call__(self, state: Points, wanted: Collection[int]) -> Array:
        """(entry, chain). Only the rows of the `wanted` entries need be filled."""
        values = state[self._name].reshape(len(state[self._name]), -1)
        scores = np.zeros(values.shape)
        blocks = [block for block in self._blocks if any(entry in wanted for entry in block.entries)]
        terms = self._terms(state) if blocks else scores
        for block in blocks:
            up, down = (self._changes(block, nudge, state, terms) for nudge in (_NUDGE, -_NUDGE))
            scores[:, block.entries] = (down - up) / (2 * np.sqrt(-(up + down)))
        usable = np.isfinite(scores) & (np.abs(values) > 1e-100)
        return np.where(usable, scores.clip(-_FARTHEST, _FARTHEST), 0)[:, self.entries].T

    @np.errstate(all="ignore")
    def _divided(self, points: Points, most: int) -> list[_Block]:
        blocks, terms = [_Block() for _ in range(most)], self._terms(points)
        for entry in range(points[self._name][0].size):
            change = self._terms(self._nudged([entry], _NUDGE, points)) - terms
            read = np.flatnonzero((np.isfinite(change) & (change != 0)).any(axis=0))
            # An entry that a constraint ties to others cannot move on its own.
            if len(read) and np.isfinite(change).all(axis=1).any():
                for block in [each for each in blocks if each.taken.isdisjoint(read.tolist())][:1]:
                    block.entries.append(entry)
                    block.terms.append(read)
                    block.taken.update(read.tolist())
        return [block for block in blocks if block.entries]

    def _changes(self, block: _Block, nudge: float, state: Points, terms: Array) -> Array:
        """Of the log density, with the Jacobian of the logs: (chain, entry)."""
        columns, ends = np.concatenate(block.terms), np.cumsum([0, *map(len, block.terms)])
        sums = sparse.csr_array((np.ones(len(columns)), columns, ends), (len(block.entries), terms.shape[1]))
        change = (self._terms(self._nudged(block.entries, nudge, state)) - terms) @ sums.T
        if self._simplex:
            values = state[self._name]
            shares = values.reshape(len(values), -1)[:, block.entries]
            change -= values.shape[-1] * np.log1p(shares * np.expm1(nudge))
        return change + nudge * self._positive

    def _nudged(self, entries: list[int], nudge: float, state: Points) -> Points:
        values = state[self._name]
        moved: Array = values.reshape(len(values), -1).astype(float)
        size = np.abs(moved[:, entries])
        if self._positive:
            moved[:, entries] *= np.exp(nudge)
        else:
            moved[:, entries] += nudge * np.maximum(size, size.clip(1e-2, 1) ** 0.5)
        moved = moved.reshape(values.shape)
        return {**state, self._name: moved / moved.sum(axis=-1, keepdims=True) if self._simplex else moved}

    def _terms(self, state: Points) -> Array:
        names = self._simulation.blanket(self._name)
        return np.hstack([self._simulation.pointwise(name, state) for name in names])
