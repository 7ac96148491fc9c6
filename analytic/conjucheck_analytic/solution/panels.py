"""What a plot shows, as plain data: matplotlib draws it in notebooks, and the report as SVG."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

PALETTE = (
    "#1b2a41",
    "#2a7fb8",
    "#d1495b",
    "#2a9d78",
    "#e29a21",
    "#8257b5",
    "#8c6d5a",
    "#d070ad",
    "#7a8794",
    "#9aa327",
)
EXACT, SAMPLED, CONTRAST = 0, 1, 2


@dataclass(frozen=True)
class Series:
    """One set of marks.

    For "bars", `x` holds the edges of the bins, so it is one longer than `y`. A "band" fills from `y`
    up to `upper`. Series with a label appear in the legend; `colour` is a place in the palette.
    """

    kind: Literal["line", "dashed", "points", "bars", "band"]
    x: ArrayLike
    y: ArrayLike
    label: str = ""
    colour: int = EXACT
    upper: ArrayLike | None = None


@dataclass(frozen=True)
class Panel:
    """One pair of axes. All text is plain: it is never read as TeX or HTML.

    `rows` names the heights 0, 1, 2 and so on, which then run from the top down.
    """

    title: str
    xlabel: str
    ylabel: str
    series: tuple[Series, ...]
    log_x: bool = False
    log_y: bool = False
    rows: tuple[str, ...] = ()


def interval_series(
    lower: ArrayLike, upper: ArrayLike, rows: ArrayLike, label: str, colour: int = EXACT
) -> Series:
    """A level line from `lower` to `upper` in each of `rows`."""
    lower, upper, rows = np.broadcast_arrays(*map(np.atleast_1d, (lower, upper, rows)))
    ends = np.column_stack([lower, upper, np.full(len(rows), np.nan)])
    return Series("line", ends.ravel(), np.repeat(rows, 3), label, colour)
