"""Averages of normal scores whose right value is known, each with its own standard error.

Every probe is scaled so that right draws give it mean 0 and standard deviation 1.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from conjucheck.judge.errors import Estimator
from conjucheck_arguments import Array

Scores = NDArray[np.float32]

LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
ROOT_2 = 2**0.5

_SHARES = {"mean": 7, "spread": 7, "quantile": 2, "pair": 3, "pooled": 1}
"""How alpha is divided among the groups of probes. Faults show most often in the first two."""
_BATCH_VALUES = 2**15
_SCREENED_ROWS = 256


class Probe(NamedTuple):
    group: str
    kind: str
    coordinates: tuple[int, ...] = ()
    level: float = 0.0


@dataclass(frozen=True)
class ProbeEstimates:
    """What the probes found, an entry for each. The means come first and the spreads next."""

    probes: list[Probe]
    mean: Array
    error: Array
    ess: Array
    freedom: Array
    rhat: Array
    share: Array
    """The part of alpha that each may spend."""

    def of_group(self, *groups: str) -> NDArray[np.bool_]:
        return np.array([probe.group in groups for probe in self.probes])


_Planned = tuple[Probe, Scores, float]
"""A probe, its series (chain, draw), and the least autocorrelation time that it may claim."""


def estimate_probes(scores: Scores, independent: int, estimator: Estimator) -> ProbeEstimates:
    """Probe `scores` (coordinate, chain, draw), of which the first `independent` should be independent."""
    total = scores[0].size
    probes: list[Probe] = []
    figures: list[Array] = []

    def measure(planned: Iterator[_Planned]) -> Array:
        """Series are made a few at a time, to bound memory."""
        first = len(figures)
        while batch := list(islice(planned, max(1, _BATCH_VALUES // total))):
            named, series, least_time = zip(*batch, strict=True)
            probes.extend(named)
            figures.append(np.array(estimator(np.stack(series), np.array(least_time))))
        return np.hstack(figures[first:])

    centre, _, ess, *_ = measure((Probe("mean", "mean", (i,)), z, 1.0) for i, z in enumerate(scores))
    slow = total / ess
    slow_squares = total / measure(_spreads(scores, centre, slow))[2]
    measure(_quantiles(scores, slow, slow_squares))
    if independent > 1:
        measure(_pairs(scores[:independent], slow, slow_squares))
        measure(_pooled(scores[:independent], slow[:independent], slow_squares[:independent]))

    sizes = Counter(probe.group for probe in probes)
    if independent > 1:
        # The pairs were picked from all pairs for looking worst, so they pay for all.
        sizes["pair"] = 3 * independent * (independent - 1) // 2
    whole = sum(_SHARES[group] for group in sizes)
    share = np.array([_SHARES[probe.group] / whole / sizes[probe.group] for probe in probes])
    mean, error, ess, freedom, rhat = np.hstack(figures)
    return ProbeEstimates(probes, mean, error, ess, freedom, rhat, share)


def _spreads(scores: Scores, centre: Array, slow: Array) -> Iterator[_Planned]:
    for i, z in enumerate(scores):
        # Centring keeps a shift from passing for a spread, and takes the variance of the mean away.
        expected = float(1 - slow[i] / z.size)
        series = np.square(z - float(centre[i]))
        yield Probe("spread", "spread", (i,)), (series - expected) / ROOT_2, slow[i] / 2


def _quantiles(scores: Scores, slow: Array, slow_squares: Array) -> Iterator[_Planned]:
    for level in LEVELS:
        cut, sd = float(special.ndtri(level)), (level * (1 - level)) ** 0.5
        explained = np.exp(-(cut**2)) / (2 * np.pi * sd**2)  # its squared correlation with the score
        least_time = explained * slow + (1 - explained) * slow_squares / 2
        for i, z in enumerate(scores):
            series = ((z < cut) - np.float32(level)) / sd
            yield Probe("quantile", "quantile", (i,), level), series, least_time[i]


def _excess(z: Scores) -> Scores:
    return np.divide(z * z - 1, ROOT_2, dtype=np.float32)


def _pairs(scores: Scores, slow: Array, slow_squares: Array) -> Iterator[_Planned]:
    """For each coordinate, the partner most correlated with it and the one most tied to its spread."""
    correlated = {(min(pair), max(pair)) for pair in _worst_partners(scores, np.asarray)}
    for i, j in sorted(correlated):
        yield Probe("pair", "correlation", (i, j)), scores[i] * scores[j], _of_product(slow[i], slow[j])
    for i, j in _worst_partners(scores, _excess):
        least_time = _of_product(slow_squares[i], slow[j])
        yield Probe("pair", "spread dependence", (i, j)), _excess(scores[i]) * scores[j], least_time


def _of_product(time: float, other: float) -> float:
    return 1 / (1 / time + 1 / other)


def _worst_partners(scores: Scores, transform: Any) -> Iterator[tuple[int, int]]:
    """A matrix product screens all pairs in less time than it takes to probe one for each coordinate."""
    flat = scores.reshape(len(scores), -1)
    for start in range(0, len(flat), _SCREENED_ROWS):
        products = np.abs(transform(flat[start : start + _SCREENED_ROWS]) @ flat.T)
        np.fill_diagonal(products[:, start:], -1)
        yield from enumerate(products.argmax(axis=1).tolist(), start)


def _pooled(scores: Scores, slow: Array, slow_squares: Array) -> Iterator[_Planned]:
    """Sums over all coordinates or all pairs, for a fault that is small in each but is everywhere."""
    count = len(scores)
    z_sum, u_sum, zu_sum, uu_sum = np.zeros((4, *scores.shape[1:]), dtype=np.float32)
    for z in scores:
        u = _excess(z)
        z_sum += z
        u_sum += u
        zu_sum += z * u
        uu_sum += u * u
    pairs = count * (count - 1)
    least_time = min(slow.min(), slow_squares.min()) / 2
    yield Probe("pooled", "shared spread"), (u_sum**2 - uu_sum) / (2 * pairs) ** 0.5, least_time
    if count > 2:
        products = z_sum**2 - ROOT_2 * u_sum - count
        yield Probe("pooled", "mean"), z_sum / count**0.5, slow.min()
        yield Probe("pooled", "spread"), u_sum / count**0.5, slow_squares.mean()
        yield Probe("pooled", "correlation"), products / (2 * pairs) ** 0.5, least_time
        yield Probe("pooled", "spread dependence"), (z_sum * u_sum - zu_sum) / pairs**0.5, least_time


def relative_spread(estimate: Any) -> Any:
    """A spread probe's value, as the relative error of the standard deviation."""
    return np.sqrt(np.maximum(1 + ROOT_2 * estimate, 0)) - 1
