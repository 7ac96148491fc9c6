"""Shows where all the mass of a density lies, by branch and bound.

    mass of a cell ≤ volume · exp(upper bound of the log density on it)

Cells are cut until each is negligible or plain. On a plain cell the log density is close to a plane, so no
peak hides there, and its centre can speak for it. Bounds on the gradient g give the mean value form,

    f(x) ∈ f(centre) + g(cell) · (x − centre)

whose slack falls with the square of the cell's width. It holds where f has no jump.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from conjucheck_analytic.quadrature.integrand import Integrand
from conjucheck_analytic.quadrature.polynomials import Indices, Mask
from conjucheck_arguments import Array

_PLAIN, _STEEPEST = 4.0, 12.0
"""In nats: how far a plain cell may depart from a plane, and rise above its centre."""
_AT_A_TIME = 1024
"""The cells that one round makes, so that a round's work outweighs its overhead."""
_MOST_ROUNDS = 80


class Enclosure(NamedTuple):
    """Of a log density on n cells. The slopes are (n, d), and infinite if unknown."""

    low: Array
    high: Array
    at_centre: Array
    least_slopes: Array
    most_slopes: Array
    may_jump: Mask


Enclose = Callable[[Array, Array, Array, Indices], Enclosure]
"""Takes the lower corners, centres and upper corners, in the entries' own units, and the discrete states."""


class Cells(NamedTuple):
    """Their corners are on the line, and the masses are logs."""

    low: Array
    high: Array
    states: Indices
    least: Array
    estimate: Array
    most: Array
    is_plain: Mask
    axis: Indices
    """Across which to cut next."""

    def take(self, rows: Indices | Mask) -> "Cells":
        return Cells(*(field[rows] for field in self))  # type: ignore[arg-type]

    @property
    def centres(self) -> Array:
        return _between(self.low, self.high, 0.5)

    def matter(self, tolerance: float, log_mass: float) -> Mask:
        """All but those that together hold less than this share of the mass."""
        order, matters = np.argsort(self.most), np.empty(len(self.most), dtype=bool)
        matters[order] = np.logaddexp.accumulate(self.most[order]) > log_mass + np.log(tolerance)
        return matters


def _between(low: Array, high: Array, share: Array | float) -> Array:
    """Far out, a cell is cut by orders of magnitude."""
    return np.clip(np.sinh((1 - share) * np.arcsinh(low) + share * np.arcsinh(high)), low, high)


@np.errstate(all="ignore")
def branch_and_bound(
    enclose: Enclose,
    maps: Integrand,
    stretches: Sequence[Array],
    states: int,
    tolerance: float,
    budget: float,
) -> Cells:
    """Cells that cover the `stretches`, (n, 2) for each axis, in each state. Up to `budget` are looked at."""
    corners = np.array(list(product(*stretches)) * states)
    labels = np.repeat(np.arange(states), len(corners) // states)
    cells = _judged(enclose, maps, maps.to_line(corners[..., 0]), maps.to_line(corners[..., 1]), labels)
    for _ in range(int(max(_MOST_ROUNDS, 4 * budget / _AT_A_TIME))):
        rows = np.flatnonzero(cells.matter(tolerance, np.logaddexp.reduce(cells.least)) & ~cells.is_plain)
        if not len(rows) or budget < 0:
            break
        # Those that may hold most, and those that seem to. The latter raise the mass that is certain.
        count = _AT_A_TIME // 4
        rows = np.union1d(*(rows[np.argsort(-key[rows])[:count]] for key in (cells.most, cells.estimate)))
        pieces = 2 if len(rows) > count // 8 else 4 if maps.size > 1 else 16
        parents, rank = cells.take(np.repeat(rows, pieces)), np.tile(np.arange(pieces), len(rows))[:, None]
        is_cut = parents.axis[:, None] == np.arange(maps.size)
        low = np.where(is_cut & (rank > 0), _between(*parents[:2], rank / pieces), parents.low)
        high = np.where(
            is_cut & (rank < pieces - 1), _between(*parents[:2], (rank + 1) / pieces), parents.high
        )
        children, budget = _judged(enclose, maps, low, high, parents.states), budget - len(low)
        cells = Cells(
            *(np.concatenate([np.delete(a, rows, axis=0), b]) for a, b in zip(cells, children, strict=True))
        )
    return cells


def _judged(enclose: Enclose, maps: Integrand, low: Array, high: Array, states: Indices) -> Cells:
    first, centre, last = map(maps.from_line, (low, _between(low, high, 0.5), high))
    found = enclose(first, centre, last, states)
    slopes, steps = np.array([found.least_slopes, found.most_slopes]), np.array([first, last]) - centre
    changes = (slopes[:, None] * steps).reshape(4, *low.shape)
    is_smooth = ~found.may_jump & np.isfinite(found.at_centre + changes.sum(axis=(0, 2)))
    top = np.where(
        is_smooth, np.fmin(found.high, found.at_centre + changes.max(axis=0).sum(axis=1)), found.high
    )
    foot = np.where(
        is_smooth, np.fmax(found.low, found.at_centre + changes.min(axis=0).sum(axis=1)), found.low
    )
    bends = np.nan_to_num((slopes[1] - slopes[0]) * (last - first) / 2, nan=np.inf, posinf=np.inf)
    slack = np.where(is_smooth, bends.sum(axis=1), top - foot)
    is_plain = (slack <= _PLAIN) & (top - found.at_centre <= _STEEPEST)

    # The axis that is most to blame, or the widest if the gradient does not tell.
    blame, widths = bends + np.ptp(changes, axis=0) / 8, np.arcsinh(high) - np.arcsinh(low)
    tells = (
        np.isfinite(blame).all(axis=1) & (widths.max(axis=1) < 1) & (is_smooth | (blame.sum(axis=1) > _PLAIN))
    )
    volumes = np.log(last - first).sum(axis=1)
    masses = (
        np.where(volumes > -np.inf, np.fmax(x + volumes, -np.inf), -np.inf)
        for x in (foot, found.at_centre, top)
    )
    return Cells(
        low, high, states, *masses, is_plain, np.where(tells, blame.argmax(axis=1), widths.argmax(axis=1))
    )  # type: ignore[call-arg]
