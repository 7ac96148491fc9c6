"""Regions that chains never reach, and modes that they seldom cross between."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from conjucheck.sampler_checks.judge.draws import Coordinate, ScoredDraws
from conjucheck.sampler_checks.judge.errors import MIN_ESS, along_chains
from conjucheck.sampler_checks.judge.excursions import time_in_tails
from conjucheck.sampler_checks.judge.probes import Probe, Scores
from conjucheck_arguments import Array

LONG_CHAIN = 20_000
"""Draws a chain after which a region that no chain covers is the sampler's fault, and not bad luck."""
NOTABLE_DRAWS = 20
"""A gap is worth naming if it should hold this many effective draws."""

_LEAST_MASS = 0.01
_CANDIDATES = 4
_DRAWS_A_BIN = 200
_VALLEY_DEPTH = 3
_LEAST_STAY = 3


class Gap(NamedTuple):
    """The stretch of an entry's range that holds most exact mass and no draw."""

    coordinate: Coordinate
    low: float
    high: float
    mass: float
    chain: int | None


class Crossings(NamedTuple):
    coordinate: Coordinate
    cut: float
    number: int
    time: float
    """The autocorrelation time that so few crossings imply, were the sampler right."""


def widest_gap(scored: ScoredDraws, row: int, chain: int | None = None) -> Gap:
    part = ... if chain is None else chain
    coordinate = scored.coordinates[row]
    masses = _masses_between(scored.scores[row, part].ravel())
    place = int(masses.argmax())
    # An unconditional score rises with its value.
    low, high = np.concatenate([[-np.inf], np.sort(coordinate.column[part], axis=None), [np.inf]])[place:][:2]
    return Gap(coordinate, low, high, float(masses[place]), chain)


def _masses_between(scores: Scores) -> Array:
    return np.diff(special.ndtr(np.sort(scores), dtype=np.float64), prepend=0, append=1)


def find_unexplored(scored: ScoredDraws, chance: float) -> list[Gap]:
    """Gaps, if every long chain leaves one though some have crossed their own range hundreds of times.

    Chains in different modes, or one that sticks for a while, make the ESS of all together too small to
    prove anything. A chain that is only slow has a small ESS of its own, and is no witness.
    """
    _, chains, draws = scored.scores.shape
    if draws < LONG_CHAIN or scored.control is not None or scored.weights:
        return []
    rows = [row for row, coordinate in enumerate(scored.coordinates) if not coordinate.given]
    missed = {row: _masses_between(scored.scores[row]).max(axis=1).min() for row in rows}
    for row in sorted(rows, key=lambda row: -missed[row])[:_CANDIDATES]:
        column = scored.coordinates[row].column
        ess = draws / np.array([_time_to_cover(z[None]) for z in scored.scores[row]])
        witnessed = ess[(ess >= MIN_ESS) & (np.ptp(scored.scores[row], axis=1) > 0)].sum()
        if not scored.coordinates[row].variable.discrete:
            witnessed = min(witnessed, len(np.unique(column)) / chains)
        # The chance that so many independent draws leave so wide a gap anywhere, in any entry.
        by_luck = len(rows) * witnessed * (1 - missed[row]) ** (witnessed - 1) if witnessed > 1 else 1
        if missed[row] >= _LEAST_MASS and by_luck < chance:
            if (common := widest_gap(scored, row)).mass > missed[row] / 2:
                return [common]
            gaps = sorted(
                (widest_gap(scored, row, chain) for chain in range(chains)), key=lambda gap: gap.low
            )
            return [gaps[0], gaps[-1]]
    return []


def _time_to_cover(scores: Scores) -> float:
    return float(along_chains(scores[None], 1)[0][0]) + time_in_tails(scores, Probe("spread", "spread"))


def find_unproposed(scored: ScoredDraws) -> Gap | None:
    """A region with no weighted draw. Right weights cannot make up for it, and nothing in them shows it."""
    if scored.weights is None or scored.control is not None:
        return None
    rows = [row for row, each in enumerate(scored.coordinates) if not (each.given or each.variable.rounding)]
    row = max(rows, key=lambda row: _masses_between(scored.scores[row].ravel()).max(), default=None)
    gap = None if row is None else widest_gap(scored, row)
    return gap if gap and gap.mass > max(_LEAST_MASS, NOTABLE_DRAWS / scored.weights.ess) else None


def fewest_crossings(scored: ScoredDraws, rows: Iterable[int]) -> Crossings | None:
    """Within a mode, or a discrete value, scores vary freely. That hides how seldom the chains leave it."""
    entries = list(dict.fromkeys(scored.coordinates[row][:2] for row in rows))[:_CANDIDATES]
    found = (each for entry in entries for each in _crossings(scored, Coordinate(*entry)))
    return max(found, key=lambda crossings: (crossings.time, -crossings.number), default=None)


def _crossings(scored: ScoredDraws, coordinate: Coordinate) -> Iterator[Crossings]:
    """At each cut that is seldom crossed, and whose sides have the wrong shares."""
    variable, index, _ = coordinate
    exact, column = scored.exact_column(variable, index), coordinate.column
    cuts = _valleys(exact, variable.discrete)
    if variable.discrete and len(values := np.unique(exact)) > 1:
        step = min(int(np.searchsorted(values, np.median(exact))), len(values) - 2)
        middle = values[step : step + 2].mean()
        # Counts that move freely, but only on one side of their median, are not stuck.
        if column.min() < middle < column.max() or not np.diff(column).any():
            cuts = np.append(cuts, middle)
    for cut in cuts:
        above, mass = column > cut, np.mean(exact > cut)
        count = int(np.count_nonzero(np.diff(above)))
        rarer_side = min(np.count_nonzero(above), np.count_nonzero(~above))
        if (
            count < MIN_ESS
            and rarer_side >= _LEAST_STAY * count / 2
            and abs(above.mean() - mass) >= _LEAST_MASS
        ):
            time = 4 * mass * (1 - mass) * above.size / count if count else np.inf
            yield Crossings(coordinate, float(cut), count, min(time, above.shape[1]))


def _valleys(exact: Array, discrete: bool) -> Array:
    """Where the density is low against the peaks on both sides. Bins of equal mass are wide there."""
    spread = exact + discrete * np.linspace(-0.5, 0.5, len(exact))
    edges = np.sort(spread)[::_DRAWS_A_BIN]
    with np.errstate(all="ignore"):
        widths = np.diff(edges)
        peaks = np.maximum(np.minimum.accumulate(widths), np.minimum.accumulate(widths[::-1])[::-1])
        cuts = (edges[:-1] + widths / 2)[widths / peaks > _VALLEY_DEPTH]
    return np.unique(np.floor(cuts) + 0.5) if discrete else cuts
