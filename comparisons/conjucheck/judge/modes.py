"""Regions that chains never reach, and modes that they seldom cross between."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special

from conjucheck.judge.draws import Coordinate, ScoredDraws
from conjucheck.judge.errors import MIN_ESS, along_chains
from conjucheck.judge.probes import Scores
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
        ess = np.array([draws / along_chains(z[None, None], 1)[0][0] for z in scored.scores[row]])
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
    found = filter(None, (_crossings(scored, Coordinate(*entry)) for entry in entries))
    return max(found, key=lambda crossings: (crossings.number > 0, crossings.time), default=None)


def _crossings(scored: ScoredDraws, coordinate: Coordinate) -> Crossings | None:
    variable, index, _ = coordinate
    exact = scored.exact_column(variable, index)
    cut = _middle_step(exact) if variable.discrete else _valley(exact)
    if cut is None:
        return None
    above, mass = coordinate.column > cut, np.mean(exact > cut)
    count = int(np.count_nonzero(np.diff(above)))
    rarer_side = min(np.count_nonzero(above), np.count_nonzero(~above))
    if count >= MIN_ESS or rarer_side < _LEAST_STAY * count / 2 or abs(above.mean() - mass) < _LEAST_MASS:
        return None
    time = 4 * mass * (1 - mass) * above.size / count if count else np.inf
    return Crossings(coordinate, cut, count, min(time, above.shape[1]))


def _middle_step(exact: Array) -> float | None:
    values, counts = np.unique(exact, return_counts=True)
    below = np.cumsum(counts[:-1]) / len(exact)
    return float(values[np.abs(below - 0.5).argmin()]) if len(below) else None


def _valley(exact: Array) -> float | None:
    """Where the density is lowest against the peaks on both sides. Bins of equal mass are wide there."""
    edges = np.sort(exact)[::_DRAWS_A_BIN]
    with np.errstate(all="ignore"):
        widths = np.diff(edges)
        peaks = np.maximum(np.minimum.accumulate(widths), np.minimum.accumulate(widths[::-1])[::-1])
        depths = np.nan_to_num(widths / peaks)
    place = depths.argmax()
    return float(edges[place] + widths[place] / 2) if depths[place] > _VALLEY_DEPTH else None
