"""Averages of normal scores whose right value is known, each with its own standard error.

Every probe is scaled so that right draws give it mean 0 and standard deviation 1.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from conjucheck.sampler_checks.judge.errors import Averages, Estimator
from conjucheck.sampler_checks.judge.weights import Weights, average
from conjucheck_arguments import Array

Scores = NDArray[np.float32]

LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
TAIL_LEVELS = (0.001, 0.01, 0.99, 0.999)
ROOT_2 = 2**0.5

_SHARES = {"mean": 7, "spread": 7, "quantile": 2, "tail": 0.5, "pair": 3, "pooled": 1}
"""How alpha is divided among the groups of probes. Faults show most often in the first two."""
_BATCH_VALUES = 2**18
_SCREENED_ROWS = 256
_SCREENED_TAIL = 2.0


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

    def worth_at_most(self, ess: Array | float, freedom: float) -> "ProbeEstimates":
        """With the errors that right draws would have, were they worth only `ess` independent ones."""
        fewer = ess < self.ess
        degrees = np.minimum(self.freedom, np.clip(np.divide(ess, 4), 1, max(freedom, 1)))
        return replace(
            self,
            error=np.where(fewer, np.maximum(self.error, np.power(ess, -0.5)), self.error),
            ess=np.minimum(self.ess, ess),
            freedom=np.where(fewer, degrees, self.freedom),
        )


_Planned = Iterator[tuple[Probe, float]]
"""Probes, each with the least autocorrelation time that it may claim."""


def _excess(z: Scores) -> Scores:
    return np.divide(z * z - 1, ROOT_2, dtype=np.float32)


def _size(z: Scores) -> Scores:
    """Products of squares would be too skewed for the central limit theorem to reach far."""
    return np.divide(np.abs(z) - (2 / np.pi) ** 0.5, (1 - 2 / np.pi) ** 0.5, dtype=np.float32)


_PAIRS: dict[str, tuple[Callable[[Scores], Scores], Callable[[Scores], Scores]]] = {
    "correlation": (np.asarray, np.asarray),
    "spread dependence": (_excess, np.asarray),
    "size dependence": (_size, _size),
}
"""The two functions whose product each kind of pair averages."""
_POOLED = ("shared spread", "mean", "spread", "correlation", "spread dependence")


def series_of(probe: Probe, scores: Scores, independent: int, weights: Weights | None = None) -> Scores:
    """What a probe averages: (chain, draw)."""
    if probe.group == "pooled":
        return _pooled_series(probe.kind, scores[:independent])
    z = scores[probe.coordinates[0]]
    if probe.group == "pair":
        first, second = _PAIRS[probe.kind]
        return first(z) * second(scores[probe.coordinates[1]])
    if probe.kind == "quantile":
        return ((z < float(special.ndtri(probe.level))) - np.float32(probe.level)) / share_sd(probe.level)
    # Centring keeps a shift from passing for a spread.
    return _excess(z - np.float32(average(z, weights))) if probe.group == "spread" else z


def share_sd(level: float) -> float:
    return (level * (1 - level)) ** 0.5


def estimate_probes(
    scores: Scores, independent: int, estimator: Estimator, weights: Weights | None = None
) -> ProbeEstimates:
    """Probe `scores` (coordinate, chain, draw), of which the first `independent` should be independent."""
    count, total = len(scores), scores[0].size
    probes: list[Probe] = []
    batches: list[Averages] = []

    def measure(planned: _Planned) -> None:
        """Series are made a few at a time, to bound memory."""
        while batch := list(islice(planned, max(1, _BATCH_VALUES // total))):
            probes.extend(probe for probe, _ in batch)
            series = np.stack([series_of(probe, scores, independent, weights) for probe, _ in batch])
            batches.append(estimator(series, np.maximum([time for _, time in batch], 1.0)))

    def latest_times() -> Array:
        return total / np.concatenate([batch.ess for batch in batches])[-count:]

    # Scores that never change show no autocorrelation, and are worth one draw a chain.
    measure((Probe("mean", "mean", (i,)), 1 if np.ptp(z) else z.shape[1]) for i, z in enumerate(scores))
    slow = latest_times()
    measure((Probe("spread", "spread", (i,)), slow[i] / 2) for i in range(count))
    slow_squares = latest_times()
    planned = [_quantiles(slow, slow_squares), _tails(scores, np.maximum(slow, slow_squares), weights)]
    if independent > 1:
        planned += [_pairs(scores[:independent], slow, slow_squares, weights)]
        planned += [_pooled(slow[:independent], slow_squares[:independent])]
    measure(chain(*planned))

    sizes = Counter(probe.group for probe in probes)
    # Tails and pairs were picked for looking worst, so they pay for all that they were picked from.
    sizes["tail"] = count * len(TAIL_LEVELS)
    if independent > 1:
        sizes["pair"] = 2 * independent * (independent - 1)
    whole = sum(_SHARES[group] for group in sizes)
    share = np.array([_SHARES[probe.group] / whole / sizes[probe.group] for probe in probes])
    mean, error, ess, freedom, rhat = np.hstack([np.array(batch) for batch in batches])
    mean[count : 2 * count] += slow / total / ROOT_2  # the variance that centring took away
    return ProbeEstimates(probes, mean, error, ess, freedom, rhat, share)


def _quantiles(slow: Array, slow_squares: Array) -> _Planned:
    for level in LEVELS:
        # Its squared correlation with the score.
        explained = np.exp(-(special.ndtri(level) ** 2)) / (2 * np.pi * share_sd(level) ** 2)
        for i, time in enumerate(explained * slow + (1 - explained) * slow_squares / 2):
            yield Probe("quantile", "quantile", (i,), level), time


def _tails(scores: Scores, slow: Array, weights: Weights | None) -> _Planned:
    """A tail that was never reached cannot show how long a visit lasts, so it gets the scores' whole time."""
    total = scores[0].size
    for level in TAIL_LEVELS:
        cut = float(special.ndtri(level))
        shares = np.array(
            [average(z < cut, weights) if weights else np.count_nonzero(z < cut) / total for z in scores]
        )
        off = np.abs(shares - level) > _SCREENED_TAIL * share_sd(level) * np.sqrt(slow / total)
        yield from ((Probe("tail", "quantile", (i,), level), slow[i]) for i in np.flatnonzero(off).tolist())


def _pairs(scores: Scores, slow: Array, slow_squares: Array, weights: Weights | None) -> _Planned:
    """For each coordinate and each kind of dependence, the partner that looks worst."""
    for kind, functions in _PAIRS.items():
        pairs = set(_worst_partners(scores, *functions, weights))
        if functions[0] is functions[1]:
            pairs = {(min(pair), max(pair)) for pair in pairs}
        first, second = (slow if function is np.asarray else slow_squares for function in functions)
        for i, j in sorted(pairs):
            yield Probe("pair", kind, (i, j)), 1 / (1 / first[i] + 1 / second[j])


def _worst_partners(
    scores: Scores,
    first: Callable[[Scores], Scores],
    second: Callable[[Scores], Scores],
    weights: Weights | None,
) -> Iterator[tuple[int, int]]:
    """A matrix product screens all pairs in less time than it takes to probe one for each coordinate."""
    flat = scores.reshape(len(scores), -1)
    partners = (second(flat) * weights.shares.astype(np.float32).ravel() if weights else second(flat)).T
    for start in range(0, len(flat), _SCREENED_ROWS):
        products = np.abs(first(flat[start : start + _SCREENED_ROWS]) @ partners)
        np.fill_diagonal(products[:, start:], -1)
        yield from enumerate(products.argmax(axis=1).tolist(), start)


def _pooled(slow: Array, slow_squares: Array) -> _Planned:
    """Sums over all coordinates or all pairs, for a fault that is small in each but is everywhere."""
    times = {"mean": slow.min(), "spread": slow_squares.mean()}
    for kind in _POOLED if len(slow) > 2 else _POOLED[:1]:
        yield Probe("pooled", kind), times.get(kind, min(slow.min(), slow_squares.min()) / 2)


def _pooled_series(kind: str, scores: Scores) -> Scores:
    count = len(scores)
    if kind in ("mean", "spread"):
        return (scores.sum(axis=0) if kind == "mean" else sum(map(_excess, scores))) / count**0.5
    first, second = _PAIRS.get(kind, (_excess, _excess))
    # The sum over pairs is the product of two sums, less each coordinate's product with itself.
    products = sum(map(first, scores)) * sum(map(second, scores)) - sum(first(z) * second(z) for z in scores)
    return products / ((1 + (first is second)) * count * (count - 1)) ** 0.5


def relative_spread(estimate: Array) -> Array:
    """A spread probe's value, as the relative error of the standard deviation."""
    return np.sqrt(np.maximum(1 + ROOT_2 * estimate, 0)) - 1
