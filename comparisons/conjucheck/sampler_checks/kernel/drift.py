"""Paired changes f(end) − f(start). A right kernel gives them mean zero, and small steps little noise."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from conjucheck.sampler_checks.judge.probes import LEVELS, ROOT_2, Probe, series_of
from conjucheck.sampler_checks.kernel.starts import Starts
from conjucheck_arguments import Array

_SHARES = {"mean": 6, "spread": 6, "density": 2, "variable": 1, "quantile": 2, "pair": 3}
"""How alpha is divided among the groups of probes."""
_ROUNDING = 1e-12
"""A mean squared change below this share of the variance is rounding, as when x becomes −x."""
_SCREENED_ROWS = 256


@dataclass(frozen=True)
class Drift:
    """An entry for each probe."""

    probes: Sequence[Probe]
    chains: int
    mean: Array
    error: Array
    """The root of the squared changes summed over independent groups, over the number of chains."""
    jump: Array
    """The largest change that one group might make, over the number of chains."""
    forgotten: Array
    """One less the correlation of end with start: 0 for chains that stay, and 1 for fresh draws."""
    width: Array
    """The probe's sd in a posterior."""

    def reach(self, chance: float | Array) -> Array:
        """The mean lies this far to one side of its expectation with at most this chance.

        Many small changes one way may be balanced by a few jumps back, which this run need not have met. So
        this is the Poisson bound for as many largest jumps as would give the same squares. With many
        changes it is the normal bound.
        """
        jumps = np.divide(self.error, self.jump, out=np.zeros_like(self.jump), where=self.jump > 0) ** 2
        return self.jump * (special.gammainccinv(jumps + 1, chance) - jumps)

    def of_group(self, *groups: str) -> NDArray[np.bool_]:
        return np.array([probe.group in groups for probe in self.probes])


@dataclass(frozen=True)
class DriftTests:
    drift: Drift
    starts: Starts
    step: int
    alpha: float
    """All that these tests may spend on false alarms."""

    @cached_property
    def margin(self) -> Array:
        """The most that Monte Carlo error explains."""
        probes, count = self.drift.probes, sum(bool(row.variable) for row in self.starts.rows)
        sizes = Counter(probe.group for probe in probes)
        if "pair" in sizes:  # They were picked for looking worst, and pay for all that they were picked from.
            sizes["pair"] = count * (count - 1) // 2
        whole = sum(_SHARES[group] for group in sizes)
        shares = np.array([_SHARES[probe.group] / whole / sizes[probe.group] for probe in probes])
        return self.drift.reach(self.alpha * shares / 2)

    @cached_property
    def strength(self) -> Array:
        size = np.abs(self.drift.mean)
        return np.divide(size, self.margin, out=np.zeros_like(size), where=self.margin > 0)

    def bound(self, chance: float) -> Array:
        """The largest drift left open: of a mean in sds, and of a spread as a share. Others can only fail."""
        drift = self.drift
        scale = drift.of_group("mean") + drift.of_group("spread") / ROOT_2
        return scale * (np.abs(drift.mean) + drift.reach(chance)) * (drift.forgotten > 0)

    def long_run(self, chance: float) -> Array:
        """The same in a long run. Chains that forget a share of their start drift by that share of it."""
        slope = self.drift.forgotten * self.drift.width
        return np.divide(self.bound(chance), slope, out=np.zeros_like(slope), where=slope > 0)


@np.errstate(invalid="ignore", over="ignore")
def measure(probes: Sequence[Probe], start: Array, end: Array, group: int, forgotten: Array) -> Drift:
    """`start` and `end` are scores (row, chain), and `forgotten` is as in `Starts.forgotten`."""
    chains = start.shape[1]
    figures = np.zeros((len(probes), 5))
    for row, probe in zip(figures, probes, strict=True):
        before, after = _series(probe, start), _series(probe, end)
        change = np.subtract(after, before, dtype=float)
        square, variance = change @ change / chains, (before.var() + after.var()) / 2
        # A log density is infinite at a value that has rounded to an edge, and then says nothing.
        if not (np.isfinite(square) and square > _ROUNDING * min(variance, 1) * (probe.group != "mean")):
            continue
        least = min((forgotten[i] for i in probe.coordinates), default=0)
        share = max(square / max(2 * variance, square / 2), least)
        width = np.sqrt(square / (2 * share))
        extent = float(max(before.max(), after.max()) - min(before.min(), after.min()))
        sums = change.reshape(-1, group).sum(axis=1) if group > 1 else change
        jump = max(extent * width / max(np.sqrt(variance), width), np.abs(sums).max())
        row[:] = sums.sum() / chains, np.sqrt(sums @ sums) / chains, jump / chains, share, width
    return Drift(probes, chains, *figures.T)


def plan_probes(starts: Starts, start: Array, end: Array) -> list[Probe]:
    scored = [i for i, row in enumerate(starts.rows) if row.variable]
    probes = [Probe(kind, kind, (i,)) for kind in ("mean", "spread") for i in scored]
    probes += [Probe("density", "mean", (i,)) for i in range(len(scored), len(starts.rows))]
    for name in starts.shapes:  # for a fault that is small in each entry but is in all
        rows = tuple(i for i in range(starts.independent) if starts.rows[i].variable == name)
        probes += [Probe("variable", kind, rows) for kind in ("mean", "spread") if len(rows) > 1]
    probes += [Probe("quantile", "quantile", (i,), level) for level in LEVELS for i in scored]
    if len(scored) > 1:
        pairs = {(min(pair), max(pair)) for pair in _worst_partners(start[scored], end[scored])}
        probes += [Probe("pair", "correlation", pair) for pair in sorted(pairs)]
    return probes


def _series(probe: Probe, scores: Array) -> Array:
    if probe.kind not in ("mean", "spread"):
        return series_of(probe, scores, len(probe.coordinates))  # type: ignore[arg-type, return-value]
    z = scores[list(probe.coordinates)]
    # Not centred, as the judge's spread is: each chain's value must depend on that chain alone.
    return (z if probe.kind == "mean" else (z * z - 1) / ROOT_2).mean(axis=0)


def _worst_partners(start: Array, end: Array) -> Iterator[tuple[int, int]]:
    """For each row, the other whose product with it has drifted most, for how far the two have moved."""
    change = (end - start).astype(np.float32)
    middle = ((end + start) / 2).astype(np.float32)
    moves = np.einsum("ij,ij->i", change, change) + np.float32(1e-30)
    for first in range(0, len(start), _SCREENED_ROWS):
        rows = slice(first, first + _SCREENED_ROWS)
        drifts = np.abs(change[rows] @ middle.T + middle[rows] @ change.T) / np.sqrt(
            moves[rows, None] + moves
        )
        np.fill_diagonal(drifts[:, first:], -1)
        yield from enumerate(drifts.argmax(axis=1).tolist(), first)
