"""Labels that form a Markov chain, summed by the forward–backward algorithm (Rabiner 1989).

Their log density is a sum of tables, one for each pair of neighbours. With log alpha[0, k] = 0,

    log alpha[t + 1, k] = logsumexp_j(log alpha[t, j] + table[t, j, k])

and beta runs the same way from the other end. Both cost steps × values². The tables are read off the density
itself, and then tried on fresh rows of labels, so a density that is no chain is never summed as one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from conjucheck.elimination.terms import EPS
from conjucheck_arguments import Array

_MOST_NUMBERS = 2e7
"""In all the probes together."""
_TRIALS = 24
"""So many random rows of labels, and as many rows of equal ones, must bear the tables out."""


def can_probe(counts: np.ndarray) -> bool:
    """`counts` holds the number of values that each label has."""
    return (len(counts) * float(counts.max())) ** 2 <= _MOST_NUMBERS


def neighbour_probes(counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows of labels: each pair of neighbours in each combination with the rest at 0, then the trials."""
    rows = []
    for t in range(len(counts) - 1):
        block = np.zeros((counts[t] * counts[t + 1], len(counts)), dtype=np.int64)
        block[:, t : t + 2] = np.indices((counts[t], counts[t + 1])).reshape(2, -1).T
        rows.append(block)
    alike = np.minimum(np.arange(min(counts.max(), _TRIALS))[:, None], counts - 1)
    return np.vstack([*rows, alike, rng.integers(counts, size=(_TRIALS, len(counts)))])


@dataclass(frozen=True)
class NeighbourTables:
    at_zero: float
    """The log density where every label is 0, from which the tables count."""
    tables: Sequence[Array]

    @classmethod
    @np.errstate(all="ignore")
    def read(
        cls, probes: np.ndarray, values: Array, counts: np.ndarray, size: float
    ) -> "NeighbourTables | None":
        """From the log density at the probes, whose terms have this `size`. None if it is no chain."""
        blocks = np.split(values - values[0], np.cumsum(counts[:-1] * counts[1:]))[:-1]
        tables = [block.reshape(-1, count) for block, count in zip(blocks, counts[1:], strict=True)]
        # A label's own effect is in both of its tables, so the second gives it up.
        tables[1:] = [table - table[:, :1] for table in tables[1:]]
        fitted = values[0] + sum(table[probes[:, t], probes[:, t + 1]] for t, table in enumerate(tables))
        holds = np.all((fitted == values) | (np.abs(fitted - values) <= 1e3 * EPS * size * len(counts)))
        return cls(float(values[0]), tables) if holds else None

    @property
    def log_total(self) -> float:
        """The log of the density's sum over all the labels."""
        return self.at_zero + float(logsumexp(_forward(self.tables)[-1]))

    @property
    def pair_chances(self) -> list[Array]:
        """The joint chances of each label and the next."""
        alphas, betas = _forward(self.tables), _forward([table.T for table in reversed(self.tables)])[::-1]
        return [softmax(alphas[t][:, None] + table + betas[t + 1]) for t, table in enumerate(self.tables)]


def _forward(tables: Sequence[Array]) -> list[Array]:
    logs: list[Array] = [np.zeros(len(tables[0]))]
    for table in tables:
        logs.append(np.logaddexp.reduce(logs[-1][:, None] + table, axis=0))
    return logs
