"""Where chains seldom or never go: gaps with no draws, valleys between modes, and slow tails."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from conjucheck.results.finding import Finding
from conjucheck.sampler_checks.judge.errors import MIN_ESS, along_chains
from conjucheck.sampler_checks.judge.probes import Probe, series_of
from conjucheck.sampler_checks.judge.scores import Coordinate, ScoredDraws, Scores
from conjucheck.sampler_checks.judge.weights import Weights
from conjucheck.sampler_checks.judge.wording import digits_apart, percent
from conjucheck_arguments import Array

LONG_CHAIN = 20_000
"""Draws a chain after which a region that no chain covers is the sampler's fault, and not bad luck."""
NOTABLE_DRAWS = 20
"""A gap is worth naming if it should hold this many effective draws."""

_LEAST_MASS = 0.01
"""The smallest share of the posterior that counts as a region of its own."""
_CANDIDATES = 4
"""The entries that are examined, from the most suspect on."""
_DRAWS_A_BIN, _VALLEY_DEPTH = 200, 3
"""A valley is a bin of so many exact draws whose density is so many times below the peaks beside it."""
_LEAST_STAY = 3
"""The mean visit to the far side of a cut, in draws, below which it is a tail and no mode."""
_BINS = 24
"""Across the range of the draws: about a quarter of an sd each."""
_GRID, _SPACING = np.linspace(-6, 6, 601, retstep=True)
_MASSES = np.exp(-(_GRID**2) / 2) * _SPACING / np.sqrt(2 * np.pi)
"""The standard normal distribution on that grid."""


class Gap(NamedTuple):
    """The stretch of an entry's range that holds most exact mass and no draw."""

    coordinate: Coordinate
    low: float
    high: float
    mass: float
    chain: int | None

    def finding(self) -> Finding:
        digits = digits_apart(self.low, self.high) if np.isfinite(self.high - self.low) else 4
        low, high = f"{self.low:.{digits}g}", f"{self.high:.{digits}g}"
        where = f"between {low} and {high}"
        where = f"below {high}" if self.low == -np.inf else f"above {low}" if self.high == np.inf else where
        draws = "the draws" if self.chain is None else f"the draws of chain {self.chain}"
        text = f"{self.coordinate.name} is {where} in none of {draws}, exact {percent(self.mass)}"
        return self.coordinate.finding("gap", text, f"share {where}", 0.0, self.mass)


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
    return float(along_chains(scores[None], 1).time[0]) + time_in_tails(scores, Probe("spread", "spread"))


def find_unproposed(scored: ScoredDraws) -> Gap | None:
    """A region with no weighted draw. Right weights cannot make up for it, and nothing in them shows it."""
    if scored.weights is None or scored.control is not None:
        return None
    rows = [row for row, each in enumerate(scored.coordinates) if not (each.given or each.variable.rounding)]
    row = max(rows, key=lambda row: _masses_between(scored.scores[row].ravel()).max(), default=None)
    gap = None if row is None else widest_gap(scored, row)
    return gap if gap and gap.mass > max(_LEAST_MASS, NOTABLE_DRAWS / scored.weights.ess) else None


class Crossings(NamedTuple):
    """How often the chains cross one value of an entry."""

    coordinate: Coordinate
    cut: float
    number: int
    time: float
    """The autocorrelation time that so few crossings imply, were the sampler right."""


def fewest_crossings(scored: ScoredDraws, rows: Iterable[int]) -> Crossings | None:
    """The cut between modes, or between discrete values, that the chains cross least often.

    Scores vary freely on either side of it, so their autocorrelation hides how seldom that is.
    """
    found = (each for entry in scored.entries(rows)[:_CANDIDATES] for each in _crossings(scored, entry))
    return max(found, key=lambda crossings: (crossings.time, -crossings.number), default=None)


def _crossings(scored: ScoredDraws, coordinate: Coordinate) -> Iterator[Crossings]:
    """At each cut that is seldom crossed, and whose sides have the wrong shares."""
    variable, exact, column = coordinate.variable, scored.exact_column(coordinate), coordinate.column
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


def time_in_tails(scores: Scores, probe: Probe, weights: Weights | None = None) -> float:
    """What the tails add to the time of a probe of one coordinate, whose `scores` are (chain, draw).

    An estimate from autocorrelations gives a tail the weight that the run happened to give it. So a run that
    lacks the rare long excursions looks too narrow and, at once, quick to mix. Here each tail has its right
    mass. Let the scores z have the density φ, and let the probe f have mean 0 and variance 1. There are two
    ways to be slow:

        4 ∫ F(z)² / (δ²(z) φ(z)) dz     a diffusion with mean square step δ², where F(z) = ∫ f φ up to z
        2 ∫ f(z)² s(z) φ(z) dz          stays of mean length s, as when a proposal's tails are too light

    A random walk on a heavy tail is of the first kind: its steps in z shrink as it goes out. The result is
    about 0 for light tails. Beyond the farthest draw, the chain is taken to move as it does there.
    """
    z = scores.astype(np.float64)
    if not np.diff(z).any():
        return 0.0
    edges = np.linspace(z.min(), z.max(), _BINS + 1)
    bins = np.minimum((z - edges[0]) / (edges[1] - edges[0]), _BINS - 1).astype(np.intp)
    visits = np.bincount(bins.ravel(), weights.shares.ravel() * z.size if weights else None, _BINS)
    middle = np.searchsorted(np.cumsum(visits), z.size * np.array([0.25, 0.75]))

    def slowness(moves: Array) -> Array:
        """Draws for each unit of movement, along the grid, beyond those in the middle half of the draws."""
        # A move counts half at each of its ends, so even a single visit has its way in and its way out.
        halves = moves.ravel() / 2
        moved = np.add(*(np.bincount(ends.ravel(), halves, _BINS) for ends in (bins[:, 1:], bins[:, :-1])))
        seen, centre = (moved > 0) & (visits > 0), slice(middle[0], middle[1] + 1)
        if not seen[centre].any():
            return np.zeros(len(_GRID))
        places = (edges[1:] + edges[:-1])[seen] / 2
        return (
            np.interp(_GRID, places, visits[seen] / moved[seen]) - visits[centre].sum() / moved[centre].sum()
        )

    f = series_of(probe._replace(coordinates=(0,)), _GRID.astype(np.float32)[None, None], 1)[0]
    f = f - f @ _MASSES
    flux = np.cumsum(f * _MASSES) * _SPACING
    # Steps are taken in the draws' own sd, so that draws which are merely too narrow do not seem slow.
    diffusion = 4 * (flux**2 / _MASSES) @ slowness(np.square(np.diff(z)) / z.var())
    stays = 2 * (f**2 * _MASSES) @ slowness(np.diff(z) != 0)
    return float(np.clip(max(diffusion, stays), 0, z.shape[1]))
