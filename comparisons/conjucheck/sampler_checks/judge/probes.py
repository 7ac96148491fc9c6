"""Probes: averages of normal scores z whose right value is known, each with its own standard error.

    mean       z
    spread     ((z − mean of z)² − 1) / √2
    quantile   (1[z < Φ⁻¹(p)] − p) / √(p (1 − p)), at central levels p and in the tails
    pair       products of z, z² or |z| in two coordinates
    pooled     sums of the above over all coordinates, or all pairs

Each is scaled so that right draws give it mean 0 and standard deviation 1. Alpha is divided among them by
Bonferroni's rule.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from conjucheck.sampler_checks.judge.errors import Averages, Estimator, Floats
from conjucheck.sampler_checks.judge.scores import ScoredDraws, Scores
from conjucheck.sampler_checks.judge.weights import Weights, average
from conjucheck_analytic.numerics.chunks import CHUNK, in_chunks
from conjucheck_arguments import Array

LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
ROOT_2 = 2**0.5
"""The standard deviation of z²."""

_TAIL_LEVELS = (0.001, 0.01, 0.99, 0.999)
_SHARES = {"mean": 7, "spread": 7, "quantile": 2, "tail": 0.5, "pair": 3, "pooled": 1}
"""How alpha is divided among the groups of probes. Faults show most often in the first two."""
_SCREENED_TAIL = 2.0
"""In standard errors. A tail whose share is nearer than this cannot be significant, and is not probed."""


class Probe(NamedTuple):
    group: str
    """The probes with which it shares a part of alpha."""
    kind: str
    """What it averages."""
    coordinates: tuple[int, ...] = ()
    """The rows of scores that it reads."""
    level: float = 0.0
    """Of a quantile."""

    def name(self, rows: Sequence[Any]) -> str:
        """`rows` holds, for each row of scores, something with a `name`."""
        names = [rows[i].name for i in self.coordinates]
        if self.group == "pooled":
            return f"{self.kind} over all entries"
        if self.kind == "quantile":
            return f"{100 * self.level:g}% quantile of {names[0]}"
        if self.kind == "spread dependence":
            return f"spread of {names[0]} against {names[1]}"
        return f"{self.kind} of {' and '.join(names)}"


@dataclass(frozen=True)
class Probed:
    """A table with a row for each probe. The means come first and the spreads next."""

    probes: list[Probe]

    def of_group(self, *groups: str) -> NDArray[np.bool_]:
        return np.array([probe.group in groups for probe in self.probes])


@dataclass(frozen=True)
class ProbeEstimates(Probed):
    mean: Array
    error: Array
    ess: Array
    freedom: Array
    rhat: Array
    share: Array
    """The part of alpha that each may spend."""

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


def estimate_probes(scored: ScoredDraws, estimator: Estimator) -> ProbeEstimates:
    """Means and spreads are probed first: their autocorrelation times are floors under those of the rest."""
    scores, independent, weights = scored.scores, scored.independent, scored.weights
    count, total = len(scores), scores[0].size
    probes: list[Probe] = []
    batches: list[Averages] = []

    def measure(planned: _Planned) -> None:
        """Series are made a few at a time, to bound memory. The estimator holds a second copy."""
        while batch := list(islice(planned, max(1, CHUNK // (2 * total)))):
            probes.extend(probe for probe, _ in batch)
            series = np.stack(
                [
                    series_of(probe, scores, independent, weights) - _right_mean(probe, scored)
                    for probe, _ in batch
                ]
            )
            batches.append(estimator(series, np.maximum([time for _, time in batch], 1.0)))

    def latest_times() -> Array:
        return total / np.concatenate([batch.ess for batch in batches])[-count:]

    # Scores that never change show no autocorrelation, and are worth one draw a chain.
    measure((Probe("mean", "mean", (i,)), 1 if np.ptp(z) else z.shape[1]) for i, z in enumerate(scores))
    times = latest_times()
    measure((Probe("spread", "spread", (i,)), times[i] / 2) for i in range(count))
    square_times = latest_times()
    planned = [_quantiles(times, square_times), _tails(scores, np.maximum(times, square_times), weights)]
    if independent > 1:
        planned += [_pairs(scored, times, square_times)]
        planned += [_pooled(times[:independent], square_times[:independent])]
    measure(chain(*planned))

    screened = {"tail": count * len(_TAIL_LEVELS), "pair": 2 * independent * (independent - 1)}
    mean, error, ess, freedom, rhat = np.hstack([np.array(batch) for batch in batches])
    mean[count : 2 * count] += times / total / ROOT_2  # the variance that centring took away
    return ProbeEstimates(probes, mean, error, ess, freedom, rhat, alpha_shares(probes, _SHARES, screened))


def _right_mean(probe: Probe, scored: ScoredDraws) -> float:
    """It is 0, unless the probe multiplies scores that are rightly dependent."""
    total, count = 0.0, scored.independent
    for rows, scores, weights in scored.references:
        if probe.group == "pair" and all(i in rows for i in probe.coordinates):
            own = probe._replace(coordinates=tuple(map(rows.index, probe.coordinates)))
            total += float(series_of(own, scores, len(rows)) @ weights)
        elif probe.group == "pooled" and probe.kind not in ("mean", "spread") and len(rows) > 1:
            share = len(rows) * (len(rows) - 1) / (count * (count - 1))
            total += float(series_of(probe, scores, len(rows)) @ weights) * share**0.5
    return total


def answer_errors(probes: Sequence[Probe], error: float) -> Array:
    """How far each probe may move if the exact answer's distribution functions are off by `error`."""
    return error / np.array(
        [min(share_sd(x.level), 1 / 3) if x.kind == "quantile" else 1 / 3 for x in probes]
    )


def alpha_shares(probes: Sequence[Probe], shares: Mapping[str, float], screened: Mapping[str, int]) -> Array:
    """Each probe's part of alpha, when the groups have these `shares` and divide them evenly.

    Probes that were picked for looking worst pay for all that were `screened` in their group.
    """
    sizes = Counter(probe.group for probe in probes) | Counter(screened)
    total = sum(shares[group] for group in sizes)
    return np.array([shares[probe.group] / total / sizes[probe.group] for probe in probes])


def probe_table(names: Sequence[str], **columns: NDArray[Any]) -> list[dict[str, Any]]:
    """What `details["probes"]` holds."""
    rows = zip(names, *(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(["probe", *columns], row, strict=True)) for row in rows]


def _quantiles(times: Array, square_times: Array) -> _Planned:
    for level in LEVELS:
        # Its squared correlation with the score.
        explained = np.exp(-(special.ndtri(level) ** 2)) / (2 * np.pi * share_sd(level) ** 2)
        for i, time in enumerate(explained * times + (1 - explained) * square_times / 2):
            yield Probe("quantile", "quantile", (i,), level), time


def _tails(scores: Scores, times: Array, weights: Weights | None) -> _Planned:
    """A tail that was never reached cannot show how long a visit lasts, so it gets the scores' whole time."""
    total = scores[0].size
    for level in _TAIL_LEVELS:
        cut = float(special.ndtri(level))
        shares = np.array(
            [average(z < cut, weights) if weights else np.count_nonzero(z < cut) / total for z in scores]
        )
        off = np.abs(shares - level) > _SCREENED_TAIL * share_sd(level) * np.sqrt(times / total)
        yield from ((Probe("tail", "quantile", (i,), level), times[i]) for i in np.flatnonzero(off).tolist())


def _pairs(scored: ScoredDraws, times: Array, square_times: Array) -> _Planned:
    """For each coordinate and each kind of dependence, the partner that looks worst."""
    flat, weights = scored.scores[: scored.independent].reshape(scored.independent, -1), scored.weights
    for kind, (first, second) in _PAIRS.items():
        # A matrix product screens all pairs in less time than it takes to probe one for each coordinate.
        partners = (second(flat) * weights.shares.astype(np.float32).ravel() if weights else second(flat)).T
        right = sparse.lil_array((len(flat), len(flat)), dtype=np.float32)
        for rows, scores, shares in scored.references:
            total = 1 if weights else flat.shape[1]
            right[np.ix_(rows, rows)] = total * first(scores) @ (second(scores) * shares.astype(np.float32)).T
        products = (first(flat[rows]) @ partners - right[rows] for rows in in_chunks(len(flat), len(flat)))
        own, other = (times if function is np.asarray else square_times for function in (first, second))
        for i, j in worst_pairs(products, symmetric=first is second):
            yield Probe("pair", kind, (i, j)), 1 / (1 / own[i] + 1 / other[j])


def worst_pairs(chunks: Iterable[Floats], symmetric: bool) -> list[tuple[int, int]]:
    """Each row of a square matrix, given in chunks of rows, with the other column where it is largest."""
    partners: list[int] = []
    for sizes in map(np.abs, chunks):
        np.fill_diagonal(sizes[:, len(partners) :], -1)
        partners += sizes.argmax(axis=1).tolist()
    return sorted({(min(pair), max(pair)) if symmetric else pair for pair in enumerate(partners)})


def _pooled(times: Array, square_times: Array) -> _Planned:
    """Sums over all coordinates or all pairs, for a fault that is small in each but is everywhere."""
    of_products = min(times.min(), square_times.min()) / 2
    yield Probe("pooled", "shared spread"), of_products
    if len(times) > 2:
        yield Probe("pooled", "mean"), times.min()
        yield Probe("pooled", "spread"), square_times.mean()
        yield Probe("pooled", "correlation"), of_products
        yield Probe("pooled", "spread dependence"), of_products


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


def _excess(z: Scores) -> Scores:
    return np.divide(z * z - 1, ROOT_2, dtype=np.float32)


def _size(z: Scores) -> Scores:
    """|z|, standardised. Products of squares would be too skewed for the central limit theorem."""
    return np.divide(np.abs(z) - (2 / np.pi) ** 0.5, (1 - 2 / np.pi) ** 0.5, dtype=np.float32)


_PAIRS: dict[str, tuple[Callable[[Scores], Scores], Callable[[Scores], Scores]]] = {
    "correlation": (np.asarray, np.asarray),
    "spread dependence": (_excess, np.asarray),
    "size dependence": (_size, _size),
}
"""The two functions whose product each kind of pair averages."""


def _pooled_series(kind: str, scores: Scores) -> Scores:
    count = len(scores)
    if kind in ("mean", "spread"):
        return (scores.sum(axis=0) if kind == "mean" else sum(map(_excess, scores))) / count**0.5
    first, second = _PAIRS.get(kind, (_excess, _excess))
    # The sum over pairs is the product of two sums, less each coordinate's product with itself.
    products = sum(map(first, scores)) * sum(map(second, scores)) - sum(first(z) * second(z) for z in scores)
    return products / ((1 + (first is second)) * count * (count - 1)) ** 0.5


def share_sd(level: float) -> float:
    """Of whether a draw lies below the quantile at this level."""
    return (level * (1 - level)) ** 0.5


def relative_spread(estimate: Array) -> Array:
    """A spread probe's value, as the relative error of the standard deviation."""
    return np.sqrt(np.maximum(1 + ROOT_2 * estimate, 0)) - 1
